"""Measure the false findings of `manifold_anova` in nested designs.

    python tests/benchmarks/nested_error_rates.py [--studies 400] [--rows 0 1 ...]

No tested term has an effect. The tanks, which are the sampling units, do: their
standard deviation equals that of the fish within a tank. The tanks are passed as
``subjects``. That gives the same test as "diet / tank", which takes twice as long
since it also tests the tanks.
"""

import warnings
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from calibration_runner import ALPHA, N_PERMUTATIONS
from calibration_studies import REAL_NOISE_FILES, SIMULATED_NOISES, get_noise
from common import DEFAULT_DATA_DIRECTORY, make_parser, print_header, print_row

import geomstats_msvm as gm

NOISE_NAMES = [*SIMULATED_NOISES, *REAL_NOISE_FILES]


class NestedStudy(NamedTuple):
    """The arguments of `manifold_anova`, and the term that has no effect."""

    X: np.ndarray
    formula: str
    table: dict
    null_term: str = "diet"
    subjects: str | None = "tank"


def simulate_tanks(tank_counts, noise, rng, *, size_range=(3, 3), std_ratio=1.0):
    """Simulate tanks whose number of fish is uniform on `size_range`, inclusive.

    `std_ratio` scales the effects and the noise in the first diet.
    """
    n_tanks = sum(tank_counts)
    tank_sizes = rng.integers(*size_range, size=n_tanks, endpoint=True)
    tanks = np.repeat(np.arange(n_tanks), tank_sizes)
    diets = np.repeat([0, 1], tank_counts)[tanks]
    X = noise(rng, len(tanks)) + noise(rng, n_tanks)[tanks]
    X[diets == 0] *= std_ratio
    return NestedStudy(X, "diet", {"diet": diets, "tank": tanks})


def simulate_two_levels(noise, rng):
    """Simulate one or two digitisations of each fish."""
    X, _, table, *_ = simulate_tanks((6, 6), noise, rng, size_range=(2, 4))
    fish = np.repeat(np.arange(len(X)), rng.integers(1, 3, len(X)))
    table = {name: column[fish] for name, column in table.items()}
    X = X[fish] + noise(rng, len(fish)) / 2
    return NestedStudy(X, "diet", table)


def simulate_split_plot(noise, rng):
    """Simulate both sexes in each tank, with an effect of sex that varies by tank."""
    X, _, table, *_ = simulate_tanks((6, 6), noise, rng, size_range=(2, 6))
    sexes = np.arange(len(X)) % 2
    sex_effects = noise(rng, 12) + rng.normal(size=X.shape[1])
    X += sexes[:, None] * sex_effects[table["tank"]]
    return NestedStudy(X, "diet * sex", table | {"sex": sexes}, null_term="diet:sex")


def simulate_equal_tanks(noise, rng):
    """Simulate an effect of diet and none of the tanks, to test the row of tanks."""
    X, _, table, *_ = simulate_tanks((6, 6), noise, rng, size_range=(1, 6))
    X = noise(rng, len(X)) + np.outer(table["diet"], rng.normal(size=X.shape[1]))
    return NestedStudy(X, "diet / tank", table, null_term="diet:tank", subjects=None)


simulate_unequal_tanks = partial(simulate_tanks, size_range=(1, 6))
SIMULATORS = {
    "4 and 4 tanks of 6 fish": partial(simulate_tanks, (4, 4), size_range=(6, 6)),
    "4 and 4 tanks of 1 to 6": partial(simulate_unequal_tanks, (4, 4)),
    "6 and 6 tanks of 6": partial(simulate_tanks, (6, 6), size_range=(6, 6)),
    "20 and 20 tanks of 2": partial(simulate_tanks, (20, 20), size_range=(2, 2)),
    "4 and 20 tanks of 1 to 6, 1.5 : 1": partial(
        simulate_unequal_tanks, (4, 20), std_ratio=1.5
    ),
    "Two levels: 6 and 6 tanks, fish, digitisations": simulate_two_levels,
    "Diet × sex, with sex within 6 and 6 tanks": simulate_split_plot,
    "The row of the tanks, where they do not differ": simulate_equal_tanks,
}


def measure_false_finding_rate(simulate, noise, n_studies):
    n_false_findings = 0
    for seed in range(n_studies):
        rng = np.random.default_rng(seed)
        study = simulate(noise, rng)
        anova = gm.manifold_anova(
            None,
            study.X,
            study.formula,
            study.table,
            N_PERMUTATIONS,
            subjects=study.subjects,
            random_state=rng,
        )
        n_false_findings += anova[study.null_term].p_value <= ALPHA
    return n_false_findings / n_studies


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--studies", type=int, default=400)
    parser.add_argument("--rows", nargs="+", type=int, default=range(len(SIMULATORS)))
    parser.add_argument("--noises", nargs="+", choices=NOISE_NAMES, default=NOISE_NAMES)
    parser.add_argument("--data", type=Path, default=DEFAULT_DATA_DIRECTORY)
    options = parser.parse_args()
    # Heavy tails produce outliers, which the tests rightly report.
    warnings.simplefilter("ignore", UserWarning)

    print_header(["Design", *options.noises])
    noises = [get_noise(name, options.data) for name in options.noises]
    for row_index in options.rows:
        label, simulate = list(SIMULATORS.items())[row_index]
        rates = [
            measure_false_finding_rate(simulate, noise, options.studies)
            for noise in noises
        ]
        print_row([label, *(f"{100 * rate:.1f}" for rate in rates)])


if __name__ == "__main__":
    main()
