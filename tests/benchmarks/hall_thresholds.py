"""Where the error changes in Figures 5 and 6 of Hall, Marron and Neeman (2005).

python tests/benchmarks/hall_thresholds.py [--repeats 100] [--dim 1000]
"""

from typing import NamedTuple

import numpy as np
from common import make_parser, print_header, print_row
from sklearn.neighbors import KNeighborsClassifier

import geomstats_msvm as gm

# A C this large is a hard margin on these data.
PUBLISHED_PARAMETERS = {"C": 1e3, "class_weight": None, "debias": False}
PUBLISHED_MODELS = {
    "nearest mean": gm.GeodesicMeanDifference(debias=False),
    "TangentSVM": gm.TangentSVM(**PUBLISHED_PARAMETERS),
    "ManifoldSVM": gm.ManifoldSVM(shrinkage=0, **PUBLISHED_PARAMETERS),
    "TangentDWD": gm.TangentDWD(**PUBLISHED_PARAMETERS),
    "ManifoldDWD": gm.ManifoldDWD(shrinkage=0, **PUBLISHED_PARAMETERS),
    "nearest neighbour": KNeighborsClassifier(1),
}
DEFAULT_MODELS = [
    gm.GeodesicMeanDifference(),
    gm.TangentSVM(),
    gm.TangentDWD(),
    gm.IterativeTangentSVM(),
    gm.IterativeTangentDWD(),
    gm.ManifoldSVM(),
    gm.ManifoldDWD(),
    gm.KernelDiscriminant(),
]
N_TEST_SAMPLES_PER_CLASS = 50
GAP_TOLERANCE = 0.006


class Setting(NamedTuple):
    class_sizes: tuple[int, int]
    variances: tuple[float, float]


FIGURE_5 = Setting(class_sizes=(16, 16), variances=(20, 4))
FIGURE_6 = Setting(class_sizes=(2, 5), variances=(1, 1))
FOUR_AGAINST_16 = Setting(class_sizes=(4, 16), variances=(1, 1))


def measure_class_errors(model, setting, gap, dim, n_repeats):
    """Return each class's error on new samples, averaged over simulated studies."""
    test_sizes = (N_TEST_SAMPLES_PER_CLASS, N_TEST_SAMPLES_PER_CLASS)
    error_counts = np.zeros(2)
    for seed in range(n_repeats):
        rng = np.random.default_rng(seed)
        X, y = gm.make_gaussian_classes(
            setting.class_sizes,
            n_features=dim,
            gap=gap,
            variances=setting.variances,
            random_state=rng,
        )
        X_new, y_new = gm.make_gaussian_classes(
            test_sizes,
            n_features=dim,
            gap=gap,
            variances=setting.variances,
            random_state=rng,
        )
        error_counts += np.bincount(y_new, model.fit(X, y).predict(X_new) != y_new)
    return error_counts / (n_repeats * N_TEST_SAMPLES_PER_CLASS)


def find_change_point(model, setting, dim, n_repeats):
    """Bisect for the gap at which half of the first class is misclassified."""
    lower_gap, upper_gap = 0.0, 6.0
    while upper_gap - lower_gap > GAP_TOLERANCE:
        gap = (lower_gap + upper_gap) / 2
        if measure_class_errors(model, setting, gap, dim, n_repeats)[0] > 0.5:
            lower_gap = gap
        else:
            upper_gap = gap
    return (lower_gap + upper_gap) / 2


def print_change_points(dim, n_repeats):
    print_header(["Classifier", "Change point, Figure 5", "Change point, Figure 6"])
    for name, model in PUBLISHED_MODELS.items():
        cells = [name, f"{find_change_point(model, FIGURE_5, dim, n_repeats):.2f}"]
        if name == "nearest neighbour":
            # With equal variances the nearest neighbour has no change point.
            cells.append("none")
        else:
            cells.append(f"{find_change_point(model, FIGURE_6, dim, n_repeats):.2f}")
        print_row(cells)


def print_small_class_errors(dim, n_repeats):
    print_header(
        ["Classifier", "Figure 6 at 0.4: small class", "Large class", "4 against 16"]
    )
    models = {
        f"{name}, as published": model for name, model in PUBLISHED_MODELS.items()
    }
    models |= {f"{type(model).__name__}, defaults": model for model in DEFAULT_MODELS}
    for name, model in models.items():
        class_errors = measure_class_errors(model, FIGURE_6, 0.4, dim, n_repeats)
        unbalanced_errors = measure_class_errors(
            model, FOUR_AGAINST_16, 0.15, dim=20_000, n_repeats=max(n_repeats // 10, 1)
        )
        errors = [*class_errors, unbalanced_errors.mean()]
        print_row([name, *(f"{error:.3f}" for error in errors)])


if __name__ == "__main__":
    parser = make_parser(__doc__)
    parser.add_argument("--repeats", type=int, default=100)
    parser.add_argument("--dim", type=int, default=1000)
    options = parser.parse_args()
    print_change_points(options.dim, options.repeats)
    print_small_class_errors(options.dim, options.repeats)
