"""The power of mean_test on small studies sampled from the real sets, and its speed.

    python tests/benchmarks/mean_power.py DATA_DIRECTORY power|speed [--studies 25]

Each study takes n samples from each of two real classes. The same number of studies
with shuffled labels gives each test the threshold at which 5% of them are rejected.
"""

import time
import tracemalloc
import warnings
from functools import partial
from itertools import combinations

import numpy as np
from common import make_parser, measure_seconds, print_header, print_row
from real_sets import SET_NAMES, load_real_set

import geomstats_msvm as gm

CLASS_SIZES = (6, 8, 12, 16, 24)
N_PERMUTATIONS = 199
CANDIDATE_LEVELS = np.arange(1, 40) / 200


def generate_class_pairs(data_directory):
    """Yield up to three pairs of classes from each set, of 24 samples or more."""
    rng = np.random.default_rng(0)
    for set_name in SET_NAMES:
        space, X, y, _ = load_real_set(set_name, data_directory)
        labels, counts = np.unique(y, return_counts=True)
        label_pairs = list(combinations(labels[counts >= max(CLASS_SIZES)], 2))
        for first_label, second_label in rng.permutation(label_pairs)[:3]:
            yield space, X[y == first_label], X[y == second_label]


def run_procrustes_anova(space, X, y, rng):
    """Permute the distance between the two means, in the tangent space."""
    features = gm.TangentCoordinates(space).fit_transform(X)
    permuted_labels = [rng.permutation(y) for _ in range(N_PERMUTATIONS)]
    signs = 2 * np.array([y, *permuted_labels]) - 1
    distances = np.linalg.norm(signs @ features, axis=1)
    return np.mean(distances >= distances[0] * (1 - 1e-9))


def run_mean_test(space, X, y, rng):
    return gm.mean_test(space, X, y, N_PERMUTATIONS, random_state=rng).p_value


def run_direction_test(space, X, y, rng):
    model = gm.TangentDWD(space)
    return gm.direction_permutation_test(model, X, y, 39, random_state=rng).p_value


def measure_power(run_test, class_pairs, class_size, n_studies):
    """Return the power at a measured level of 5%, and the level at p = 0.05."""
    y = np.repeat([0, 1], class_size)
    real_p_values, null_p_values = [], []
    for study_index, class_pair in enumerate(class_pairs * n_studies):
        space, first_points, second_points = class_pair
        rng = np.random.default_rng([class_size, study_index])
        first_sample = rng.permutation(first_points)[:class_size]
        second_sample = rng.permutation(second_points)[:class_size]
        X_real = np.concatenate([first_sample, second_sample])
        pooled_points = np.concatenate([first_points, second_points])
        X_null = rng.permutation(pooled_points)[: 2 * class_size]
        real_p_values.append(run_test(space, X_real, y, rng))
        null_p_values.append(run_test(space, X_null, y, rng))
    powers = np.less_equal.outer(real_p_values, CANDIDATE_LEVELS).mean(axis=0)
    levels = np.less_equal.outer(null_p_values, CANDIDATE_LEVELS).mean(axis=0)
    return np.interp(0.05, levels, powers), np.mean(np.less_equal(null_p_values, 0.05))


def print_power_table(options):
    tests = {"Procrustes ANOVA": run_procrustes_anova, "`mean_test`": run_mean_test}
    if options.direction:
        tests = {"Direction test": run_direction_test}
    class_pairs = list(generate_class_pairs(options.data_directory))
    print(f"{len(class_pairs)} pairs of classes")
    print_header(["Test", "Class size", "Power at a measured 5%", "Level at p = 0.05"])
    for name, run_test in tests.items():
        for class_size in options.sizes:
            power, level = measure_power(
                run_test, class_pairs, class_size, options.studies
            )
            print_row([name, class_size, f"{power:.3f}", f"{level:.1%}"])


def print_speed_table():
    rng = np.random.default_rng(0)
    print_header(["Samples", "Dimension", "Classes", "Seconds", "Peak GiB"])
    for n_samples, dim, n_classes in [
        (200, 500, 2),
        (200, 5000, 2),
        (200, 50_000, 2),
        (80, 216, 4),
        (400, 500, 50),
        (1000, 500, 2),
        (10_000, 500, 2),
    ]:
        X = rng.normal(size=(n_samples, dim))
        y = np.arange(n_samples) % n_classes
        # Tracing slows the many small allocations of the smaller cases.
        if n_samples > 1000:
            tracemalloc.start()
        run_test = partial(gm.mean_test, None, X, y, verbose=False)
        seconds = measure_seconds(run_test, time.perf_counter)
        _, peak_bytes = tracemalloc.get_traced_memory()
        peak_text = f"{peak_bytes / 2**30:.1f}" if tracemalloc.is_tracing() else ""
        print_row([n_samples, dim, n_classes, f"{seconds:.2f}", peak_text])


if __name__ == "__main__":
    parser = make_parser(__doc__, requires_data=True)
    parser.add_argument("table", choices=["power", "speed"])
    parser.add_argument("--studies", type=int, default=25)
    parser.add_argument("--sizes", type=int, nargs="+", default=CLASS_SIZES)
    parser.add_argument("--direction", action="store_true", help="measure that test")
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    if options.table == "power":
        print_power_table(options)
    else:
        print_speed_table()
