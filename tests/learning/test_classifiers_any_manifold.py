"""The classifiers and TangentCoordinates on many spaces, and under autograd."""

import os
import subprocess
import sys

import numpy as np
import pytest
from geomstats.geometry.discrete_curves import DiscreteCurvesStartingAtOrigin
from geomstats.geometry.euclidean import Euclidean
from geomstats.geometry.full_rank_correlation_matrices import (
    OffLogMetric,
    PolyHyperbolicCholeskyMetric,
)
from geomstats.geometry.grassmannian import Grassmannian
from geomstats.geometry.hpd_matrices import HPDLogEuclideanMetric, HPDMatrices
from geomstats.geometry.hyperboloid import Hyperboloid
from geomstats.geometry.nfold_manifold import NFoldManifold
from geomstats.geometry.poincare_ball import PoincareBall
from geomstats.geometry.poincare_half_space import PoincareHalfSpace
from geomstats.geometry.product_manifold import ProductManifold
from geomstats.geometry.spd_matrices import SPDBuresWassersteinMetric, SPDMatrices
from geomstats.geometry.special_euclidean import SpecialEuclidean
from geomstats.geometry.special_orthogonal import SpecialOrthogonal
from geomstats.geometry.stiefel import Stiefel
from geomstats.information_geometry.normal import NormalDistributions
from numpy.testing import assert_allclose
from spaces import (
    ESTIMATORS,
    equip_space,
    force_generic_kernel,
    make_correlation_space,
    make_mrep_samples,
    make_samples_near,
    make_spd_samples,
)

import geomstats_msvm as gm

ARC = np.column_stack([np.linspace(0.3, 2, 7), np.linspace(0.1, 1, 7) ** 2])
SPACE_FACTORIES = {
    "hyperboloid": lambda: (Hyperboloid(2), [np.sqrt(2), 1, 0]),
    "ball": lambda: (PoincareBall(2), [0.2, 0.1]),
    "half-space": lambda: (PoincareHalfSpace(2), [0.3, 1.5]),
    "bures": lambda: (
        equip_space(SPDMatrices(4), SPDBuresWassersteinMetric),
        np.eye(4),
    ),
    "hpd": lambda: (HPDMatrices(2), np.array([[2, 0.5j], [-0.5j, 1]])),
    "rotation matrices": lambda: (SpecialOrthogonal(3), np.eye(3)),
    "rotation vectors": lambda: (SpecialOrthogonal(3, "vector"), [0.1, 0.2, 0.3]),
    "rigid motions": lambda: (SpecialEuclidean(3), np.eye(4)),
    "grassmannian": lambda: (Grassmannian(3, 1), np.diag([1, 0, 0])),
    "poses": lambda: (SpecialEuclidean(2, "vector"), [0.3, 1.0, 2.0]),
    "off-log": lambda: (make_correlation_space(4, OffLogMetric), np.eye(4)),
    "hemispheres": lambda: (
        make_correlation_space(3, PolyHyperbolicCholeskyMetric),
        np.eye(3),
    ),
    "log-hpd": lambda: (
        equip_space(HPDMatrices(2), HPDLogEuclideanMetric),
        np.eye(2) + 0j,
    ),
    "stiefel": lambda: (Stiefel(4, 2), np.eye(4, 2)),
    "curves": lambda: (DiscreteCurvesStartingAtOrigin(2, 8), ARC),
    "normals": lambda: (NormalDistributions(1), [0.5, 2.0]),
    "product": lambda: (
        ProductManifold([Euclidean(1), PoincareBall(2)], point_ndim=1),
        [1.0, 0.2, 0.1],
    ),
    "n-fold": lambda: (NFoldManifold(PoincareBall(2), 2), [[0.2, 0.1], [0, 0.3]]),
}


@pytest.mark.parametrize("name", SPACE_FACTORIES)
def test_decision_function_and_tangent_coordinates_match_metric_distances(name):
    space, base_point = SPACE_FACTORIES[name]()
    X, y = make_samples_near(space, np.array(base_point) * 1.0, 8)
    X_original = X.copy()
    metric = space.metric
    for estimator_class in ESTIMATORS:
        model = estimator_class(space, debias=False).fit(X, y)
        assert model.score(X, y) >= 0.75
        geodesic = model.separating_geodesic()
        assert_allclose(geodesic.project(geodesic.points([0.1])), 0.1, atol=1e-5)
    # The last model is ManifoldDWD, whose boundary bisects its control points.
    first_point, second_point = model.control_points_
    first_squared_dists = np.real(metric.squared_dist(X, first_point))
    second_squared_dists = np.real(metric.squared_dist(X, second_point))
    separation = np.real(metric.dist(first_point, second_point))
    expected = (first_squared_dists - second_squared_dists) / (2 * separation)
    assert_allclose(model.decision_function(X), expected, atol=1e-6)
    assert model.n_iter_ <= 15

    transformer = gm.TangentCoordinates(space).fit(X)
    features = transformer.transform(X)
    assert features.shape == (8, space.dim)
    distances = np.real(metric.dist(X, transformer.base_point_))
    assert_allclose(np.linalg.norm(features, axis=1), distances, atol=1e-6)
    assert_allclose(transformer.inverse_transform(features), X, atol=1e-5)
    np.testing.assert_array_equal(X, X_original)


def test_manifold_dwd_with_generic_kernel_matches_fast_kernel():
    space, X, y = make_spd_samples(12, 6)
    expected = gm.ManifoldDWD(space).fit(X, y).decision_function(X)
    force_generic_kernel(space)
    assert_allclose(
        gm.ManifoldDWD(space).fit(X, y).decision_function(X), expected, atol=1e-4
    )


def run_under_autograd(script):
    """Run a script in a new process, since geomstats picks its back end at import."""
    python_path = os.pathsep.join(sys.path)
    result = subprocess.run(
        [sys.executable, "-c", "import numpy as np, geomstats_msvm as gm" + script],
        env=os.environ | {"GEOMSTATS_BACKEND": "autograd", "PYTHONPATH": python_path},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


def test_classifiers_under_autograd_backend_match_numpy_backend():
    decisions, min_ball_accuracy = run_under_autograd("""
from geomstats.geometry.poincare_ball import PoincareBall
from spaces import ESTIMATORS, make_mrep_samples, make_samples_near
space, X, y = make_mrep_samples(10, 2)
print(*gm.ManifoldDWD(space).fit(X, y).decision_function(X))
X, y = make_samples_near(PoincareBall(2), np.array([0.2, 0.1]), 8)
models = [estimator_class(PoincareBall(2)) for estimator_class in ESTIMATORS]
print(min(model.fit(X, y).score(X, y) for model in models))
""")
    space, X, y = make_mrep_samples(10, 2)
    expected = gm.ManifoldDWD(space).fit(X, y).decision_function(X)
    assert_allclose(np.array(decisions.split(), float), expected, atol=1e-10)
    assert float(min_ball_accuracy) >= 0.75


def test_tangent_coordinates_of_correlation_matrices_under_autograd():
    """geomstats aligns correlation matrices only under autograd, and approximately."""
    (output,) = run_under_autograd("""
from spaces import make_correlation_samples, make_correlation_space
space = make_correlation_space(3)
X = make_correlation_samples(4, 3).X
np.random.seed(0)
transformer = gm.TangentCoordinates(space).fit(X)
try:
    expected = space.metric.dist(X, transformer.base_point_)
except NotImplementedError:
    print("no log")
else:
    norms = np.linalg.norm(transformer.transform(X), axis=1)
    print(np.abs(norms / expected - 1).max())
""")
    if output == "no log":
        pytest.skip("this geomstats cannot take logs of correlation matrices")
    assert float(output) < 1e-5
