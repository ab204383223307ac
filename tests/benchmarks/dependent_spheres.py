"""Section 5.3 of Sen (2008): spheres that are dependent, and unlike each other.

python tests/benchmarks/dependent_spheres.py [--repeats 20] [--spheres 5000]
"""

import warnings

import numpy as np
from common import make_parser, print_header, print_row
from geomstats.geometry.hypersphere import Hypersphere
from geomstats.geometry.nfold_manifold import NFoldManifold
from sklearn.exceptions import ConvergenceWarning

import geomstats_msvm as gm

CLASS_SIZES = (4, 12)
VARIANCES = (0.06, 0.04)
# Hall's thresholds for the squared gap, for one tangent coordinate of a typical sphere.
DWD_THRESHOLD = (
    np.sqrt(CLASS_SIZES[1] / CLASS_SIZES[0]) * VARIANCES[0] / CLASS_SIZES[0]
    - VARIANCES[1] / CLASS_SIZES[1]
)
NEIGHBOUR_THRESHOLD = VARIANCES[0] - VARIANCES[1]
THRESHOLD_MULTIPLES = (0.5, 0.8, 1.25, 2)


def make_settings(n_spheres):
    """Return the keyword arguments of `make_sphere_classes`, by setting."""
    unequal_scales = {"scales": np.geomspace(0.15, 1.5, n_spheres)}
    return {
        "Independent and alike": {},
        "Unlike": unequal_scales,
        "Neighbours correlated": unequal_scales | {"correlation": 0.9},
        "A shared factor": {"shared": 0.3},
        "A few dominate": {"scales": 1 / np.arange(1, n_spheres + 1)},
    }


def measure_simplex_deviation(setting_name, n_spheres, seed):
    setting = make_settings(n_spheres)[setting_name]
    X, y = gm.make_sphere_classes(
        CLASS_SIZES, n_spheres, 0.2, VARIANCES, random_state=seed, **setting
    )
    space = NFoldManifold(Hypersphere(2), n_spheres)
    return gm.high_dimension_diagnostic(space, X, y).simplex_deviation


def print_simplex_table(n_repeats):
    sphere_counts = (10, 100, 1000, 10_000)
    print_header(["Spheres", *(f"d = {count:,}" for count in sphere_counts)])
    for setting_name in make_settings(1):
        cells = [setting_name]
        for n_spheres in sphere_counts:
            deviations = [
                measure_simplex_deviation(setting_name, n_spheres, seed)
                for seed in range(n_repeats)
            ]
            cells.append(f"{np.mean(deviations):.1%}")
        print_row(cells)


def predict_nearest_neighbour(space, X, y, X_new):
    cosines = np.clip(np.einsum("nsk,msk->nms", X_new, X, optimize=True), -1, 1)
    squared_distances = (np.arccos(cosines) ** 2).sum(axis=2)
    return y[squared_distances.argmin(axis=1)]


def predict_published_dwd(space, X, y, X_new):
    model = gm.ManifoldDWD(space, C=1e3, shrinkage=0, class_weight=None, debias=False)
    # With no shrinkage, a fit may be stopped as its points drift over the spheres.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(X, y).predict(X_new)


def predict_default_dwd(space, X, y, X_new):
    return gm.ManifoldDWD(space).fit(X, y).predict(X_new)


def measure_error(predict_labels, squared_gap, n_spheres, setting, seed):
    space = NFoldManifold(Hypersphere(2), n_spheres)
    # The gap lies along one of a sphere's two coordinates.
    gap = np.sqrt(2 * squared_gap)
    rng = np.random.default_rng(seed)
    X, y = gm.make_sphere_classes(
        CLASS_SIZES, n_spheres, gap, VARIANCES, random_state=rng, **setting
    )
    X_new, y_new = gm.make_sphere_classes(
        (20, 20), n_spheres, gap, VARIANCES, random_state=rng, **setting
    )
    return np.mean(predict_labels(space, X, y, X_new) != y_new)


def print_threshold_table(n_repeats, n_spheres):
    columns = {}
    for name, predict_labels, threshold, multiples in [
        ("Published DWD", predict_published_dwd, DWD_THRESHOLD, THRESHOLD_MULTIPLES),
        ("1-NN", predict_nearest_neighbour, NEIGHBOUR_THRESHOLD, THRESHOLD_MULTIPLES),
        ("Default DWD", predict_default_dwd, DWD_THRESHOLD, THRESHOLD_MULTIPLES[:1]),
    ]:
        for multiple in multiples:
            columns[f"{name}, {multiple}"] = predict_labels, multiple * threshold
    print_header(["Spheres", *columns])
    for setting_name, setting in make_settings(n_spheres).items():
        cells = [setting_name]
        for predict_labels, squared_gap in columns.values():
            errors = [
                measure_error(predict_labels, squared_gap, n_spheres, setting, seed)
                for seed in range(n_repeats)
            ]
            cells.append(f"{np.mean(errors):.2f}")
        print_row(cells)


if __name__ == "__main__":
    parser = make_parser(__doc__)
    parser.add_argument("--repeats", type=int, default=20)
    parser.add_argument("--spheres", type=int, default=5000)
    options = parser.parse_args()
    print_simplex_table(options.repeats)
    print_threshold_table(options.repeats, options.spheres)
