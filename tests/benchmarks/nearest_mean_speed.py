"""Time the nearest mean beside geomstats', and every classifier on Beta distributions.

    python tests/benchmarks/nearest_mean_speed.py

Times are CPU time on one thread. geomstats' mean stops early by default, so it is also
timed at this package's tolerance. An error is the norm of the mean log at the first
class's mean, relative to that class's standard deviation.
"""

from functools import partial

import numpy as np
from common import measure_best_seconds, print_header, print_row
from geomstats.datasets.utils import load_connectomes, load_leaves
from geomstats.geometry.euclidean import Euclidean
from geomstats.geometry.hypersphere import Hypersphere
from geomstats.geometry.positive_reals import PositiveReals
from geomstats.geometry.product_manifold import ProductManifold
from geomstats.geometry.spd_matrices import SPDBuresWassersteinMetric, SPDMatrices
from geomstats.information_geometry.beta import BetaDistributions
from geomstats.learning.mdm import RiemannianMinimumDistanceToMean
from threadpoolctl import threadpool_limits

import geomstats_msvm as gm
from geomstats_msvm.learning.point_sets import EXACT_MEAN_TOL

CLASSIFIERS = [
    gm.GeodesicMeanDifference,
    gm.TangentSVM,
    gm.TangentDWD,
    gm.IterativeTangentSVM,
    gm.IterativeTangentDWD,
    gm.ManifoldSVM,
    gm.ManifoldDWD,
    gm.KernelDiscriminant,
]


def compute_mean_error(metric, points, mean_point):
    logs = metric.log(points, mean_point)
    variance = metric.squared_norm(logs, mean_point).mean()
    return metric.norm(logs.mean(axis=0), mean_point) / np.sqrt(variance)


def print_nearest_mean_times(title, space, X, y):
    first_class = X[y == y.min()]
    variance = space.metric.squared_dist(
        first_class, gm.frechet_mean(space, first_class)
    ).mean()
    accurate_peer = RiemannianMinimumDistanceToMean(space)
    # geomstats stops when the squared mean log is below epsilon times the dimension.
    accurate_peer.mean_estimator.set(epsilon=EXACT_MEAN_TOL**2 * variance / space.dim)
    models = {
        "`GeodesicMeanDifference`": gm.GeodesicMeanDifference(space),
        "geomstats, by default": RiemannianMinimumDistanceToMean(space),
        "geomstats, at the same tolerance": accurate_peer,
    }
    calls = {name: partial(model.fit, X, y) for name, model in models.items()}
    seconds = measure_best_seconds(calls, n_runs=5)
    print_header([title, "Fit, ms", "Error of the mean"])
    for name, model in models.items():
        is_peer = isinstance(model, RiemannianMinimumDistanceToMean)
        means = model.mean_estimates_ if is_peer else model.control_points_
        error = compute_mean_error(space.metric, first_class, means[0])
        print_row([name, f"{1e3 * seconds[name]:.1f}", f"{error:.0e}"])


def print_leaves_times():
    X, y = load_leaves()
    calls = {
        classifier.__name__: partial(classifier(BetaDistributions()).fit, X, y)
        for classifier in CLASSIFIERS
    }
    print_header(["172 leaves in 5 classes", "Fit, seconds"])
    for name, seconds in measure_best_seconds(calls, n_runs=1).items():
        print_row([f"`{name}`", f"{seconds:.1f}"])


def main():
    X, _, y = load_connectomes()
    space = SPDMatrices(28, equip=False).equip_with_metric(SPDBuresWassersteinMetric)
    print_nearest_mean_times("86 connectomes, Bures-Wasserstein", space, X, y)

    X, y = gm.make_ellipsoids(82, (9, 3), random_state=0, noise=0.01)
    atom_factors = [Euclidean(3), PositiveReals(), Hypersphere(2), Hypersphere(2)]
    atom_space = ProductManifold(atom_factors, point_ndim=1)
    space = ProductManifold([atom_space] * 27, point_ndim=2)
    print_nearest_mean_times("82 m-reps of 27 atoms", space, X, y)

    print_leaves_times()


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
