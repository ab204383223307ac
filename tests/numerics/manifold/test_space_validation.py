"""Which spaces are rejected, and spaces that need a special parametrisation."""

import os
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from geomstats.geometry import hypersphere
from geomstats.geometry.discrete_curves import DiscreteCurvesStartingAtOrigin
from geomstats.geometry.discrete_surfaces import DiscreteSurfaces, L2SurfacesMetric
from geomstats.geometry.euclidean import Euclidean, EuclideanMetric
from geomstats.geometry.functions import HilbertSphere
from geomstats.geometry.heisenberg import HeisenbergVectors
from geomstats.geometry.hypersphere import Hypersphere, HypersphereMetric
from geomstats.geometry.invariant_metric import InvariantMetric
from geomstats.geometry.matrices import Matrices
from geomstats.geometry.minkowski import Minkowski
from geomstats.geometry.nfold_manifold import NFoldManifold
from geomstats.geometry.poincare_ball import PoincareBall
from geomstats.geometry.pre_shape import PreShapeSpace
from geomstats.geometry.product_manifold import ProductManifold
from geomstats.geometry.rank_k_psd_matrices import (
    PSDBuresWassersteinMetric,
    PSDMatrices,
)
from geomstats.geometry.riemannian_metric import RiemannianMetric
from geomstats.geometry.sasaki_metric import TangentBundle
from geomstats.geometry.special_euclidean import SpecialEuclidean
from geomstats.geometry.special_orthogonal import SpecialOrthogonal
from geomstats.geometry.stiefel import Stiefel
from geomstats.information_geometry.fisher_rao_metric import FisherRaoMetric
from geomstats.information_geometry.normal import NormalDistributions
from geomstats.information_geometry.poisson import PoissonDistributions
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation
from spaces import (
    ESTIMATORS,
    equip_space,
    import_stratified_module,
    make_gaussian_samples,
    make_mrep_samples,
    make_samples_near,
    make_spd_samples,
    make_sphere_samples,
)

import geomstats_msvm as gm
from geomstats_msvm.numerics.manifold.operations import Operations

HAS_ANGLE_CLASSES = hasattr(hypersphere, "CircleAngles")
N_SAMPLES = 8
LABELS = np.arange(N_SAMPLES) % 2


def make_normal_points(*point_shape):
    return np.random.default_rng(0).normal(size=(N_SAMPLES, *point_shape))


def assert_rejected(space, X, expected_pattern, error_class=ValueError):
    """Assert that a classifier, a transformer and screening raise the same error."""
    with pytest.raises(error_class, match=expected_pattern):
        gm.ManifoldDWD(space).fit(X, LABELS)
    with pytest.raises(error_class, match=expected_pattern):
        gm.TangentCoordinates(space).fit(X)
    with pytest.raises(error_class, match=expected_pattern):
        gm.screen_samples(space, X)


def test_operations_reject_pre_shape_space_and_suggest_its_quotient():
    space = PreShapeSpace(5, 2)
    X = make_normal_points(5, 2)
    assert_rejected(space, X, r"\.quotient, or shape_space\(5, 2\)")
    space.equip_with_group_action("rotations").equip_with_quotient()
    assert_rejected(space, space.projection(X), r"\.quotient")


def test_operations_reject_graph_space_with_quotient():
    graph_module = import_stratified_module("graph_space")
    space = graph_module.GraphSpace(3)
    quotient_space = space.equip_with_group_action().equip_with_quotient()
    X = make_normal_points(3, 3)
    assert_rejected(
        quotient_space, X, "has no log, exp, inner_product.*Align", TypeError
    )
    assert_rejected(space, X, "has a quotient, but its own distances ignore it")


def test_operations_reject_stratified_space_whose_points_are_not_arrays():
    spider_module = import_stratified_module("spider")
    expected_pattern = "space must be a geomstats manifold.*Spider"
    assert_rejected(
        spider_module.Spider(3), make_normal_points(2), expected_pattern, TypeError
    )


@pytest.mark.parametrize(
    ("X", "expected_suggestion"),
    [
        (1e-20 * make_spd_samples(8, 4).X, r"SPDMatrices\(4\)"),
        (make_spd_samples(8, 3).X, r"Pass SPDMatrices\(3\)"),
        (
            make_spd_samples(16, 3).X.reshape(8, 2, 3, 3),
            r"NFoldManifold\(SPDMatrices\(3\), 2\)",
        ),
        (1e-20 * make_normal_points(3, 3), r"shape_space\(3, 3\)"),
        (make_normal_points(6, 2), r"shape_space\(6, 2\)"),
        (
            make_sphere_samples(32, 2).X.reshape(8, 4, 3),
            r"NFoldManifold\(Hypersphere\(2\), 4\)",
        ),
        (make_mrep_samples(8, 3).X, "MRepSpace"),
        (Rotation.random(8, 0), r"Pass SpecialOrthogonal\(3\)"),
        (make_normal_points(4, 5), r"X.reshape\(len\(X\), -1\)"),
    ],
)
def test_get_euclidean_shape_rejects_matrices_and_suggests_space(
    X, expected_suggestion
):
    assert_rejected(None, X, expected_suggestion)


def test_euclidean_kernel_treats_matrices_as_flattened_vectors():
    X = make_normal_points(4, 5)
    X_flat = X.reshape(N_SAMPLES, -1)
    assert_allclose(
        gm.TangentDWD(Matrices(4, 5)).fit(X, LABELS).decision_function(X),
        gm.TangentDWD().fit(X_flat, LABELS).decision_function(X_flat),
    )


class UndeclaredMinkowskiMetric(EuclideanMetric):
    def inner_product(self, tangent_vec_a, tangent_vec_b, base_point=None):
        return np.sum(tangent_vec_a * tangent_vec_b * [-1, 1, 1], axis=-1)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "space",
    [
        Minkowski(3),
        ProductManifold([Euclidean(1), Minkowski(2)], point_ndim=1),
        equip_space(Euclidean(3), EuclideanMetric, metric_matrix=np.diag([1.0, -1, 1])),
        equip_space(Euclidean(3), UndeclaredMinkowskiMetric),
    ],
)
def test_operations_reject_indefinite_metric(space):
    assert_rejected(space, make_normal_points(3), "is indefinite")


def test_operations_reject_psd_matrices_of_low_rank():
    matrix_factors = make_normal_points(3, 2)
    X = matrix_factors @ matrix_factors.mT
    assert_rejected(PSDMatrices(3, 2), X, "rank 2 < 3.*shrinkage")
    bures_wasserstein_space = equip_space(PSDMatrices(3, 2), PSDBuresWassersteinMetric)
    assert_rejected(bures_wasserstein_space, X, "rank 2 < 3")


def test_generic_kernel_rejects_metric_whose_geodesics_leave_the_space():
    class ChordalMetric(HypersphereMetric):
        def exp(self, tangent_vec, base_point):
            return base_point + tangent_vec

        def log(self, point, base_point):
            return point - base_point

    space = equip_space(Hypersphere(2), ChordalMetric)
    X = make_sphere_samples(N_SAMPLES, 2).X
    assert_rejected(space, X, "geodesics of ChordalMetric leave Hypersphere")


def assert_accepted(space, X):
    """Assert that the remedy in an error message leads to a fitted classifier."""
    scores = gm.ManifoldDWD(space).fit(X, LABELS).decision_function(X)
    assert scores[LABELS == 1].mean() > scores[LABELS == 0].mean()


def test_generic_kernel_reports_log_that_metric_cannot_compute():
    class IncompleteMetric(EuclideanMetric):
        def log(self, point, base_point):
            raise NotImplementedError

    space = equip_space(Euclidean(3), IncompleteMetric)
    expected_pattern = "IncompleteMetric cannot compute log.*defines log, exp"
    assert_rejected(space, make_normal_points(3), expected_pattern, NotImplementedError)


def test_operations_reject_heisenberg_group():
    assert_rejected(HeisenbergVectors(), make_normal_points(3), r"Pass Euclidean\(3\)")


def test_operations_reject_plain_graph_space_and_suggest_matrices():
    space = import_stratified_module("graph_space").GraphSpace(3)
    X = make_normal_points(3, 3)
    assert_rejected(space, X, r"numbering of the nodes.*Matrices\(3, 3\)")
    assert_accepted(Matrices(3, 3), X)


def test_operations_reject_group_action_without_quotient():
    space = DiscreteCurvesStartingAtOrigin(2, 6).equip_with_group_action("rotations")
    assert_rejected(space, make_normal_points(5, 2), "has a group action")


@pytest.mark.parametrize("group_action", ["rotations", "reparametrizations"])
def test_operations_reject_quotient_of_curves_and_suggest_landmarks(group_action):
    space = DiscreteCurvesStartingAtOrigin(2, 6).equip_with_group_action(group_action)
    X = make_normal_points(5, 2)
    assert_rejected(space.equip_with_quotient(), X, "equal arc lengths.*shape_space")
    assert_accepted(gm.shape_space(5, 2), X)
    assert_accepted(DiscreteCurvesStartingAtOrigin(2, 6), X)


def test_operations_reject_tangent_bundle_whose_log_does_not_invert_exp():
    sphere, base_points, _ = make_sphere_samples(N_SAMPLES, 2)
    tangent_vecs = sphere.to_tangent(make_normal_points(3), base_points)
    X = np.stack([base_points, tangent_vecs], axis=1)
    space = TangentBundle(sphere)
    round_trip = space.metric.exp(space.metric.log(X[1], X[0]), X[0])
    assert np.abs(round_trip - X[1]).max() > 1e-3
    assert_rejected(space, X, "not the inverse of its exp.*ProductManifold")
    product_space = ProductManifold([sphere, Euclidean(3)], point_ndim=1)
    assert_accepted(product_space, X.reshape(len(X), -1))


def test_operations_reject_elastic_surfaces_and_suggest_other_spaces():
    faces = np.array([[0, 1, 2], [0, 1, 3], [0, 2, 3], [1, 2, 3]])
    X = np.eye(4, 3) + 0.1 * make_normal_points(4, 3)
    expected_pattern = r"shape_space\(4, 3\).*L2SurfacesMetric"
    assert_rejected(DiscreteSurfaces(faces), X, expected_pattern, TypeError)
    assert_accepted(gm.shape_space(4, 3), X)
    assert_accepted(equip_space(DiscreteSurfaces(faces), L2SurfacesMetric), X)


def test_operations_reject_numerical_fisher_metric_and_suggest_default_metric():
    space = equip_space(PoissonDistributions(), FisherRaoMetric, support=(0, 20))
    X = np.exp(make_normal_points(1))
    assert_rejected(space, X, "default metric of PoissonDistributions", TypeError)
    assert_accepted(PoissonDistributions(), X)


def test_operations_reject_metric_matrix_that_geomstats_ignores():
    space = equip_space(
        SpecialOrthogonal(3), InvariantMetric, metric_mat_at_identity=np.eye(3) + 1
    )
    basis = space.lie_algebra.basis
    assert space.metric.inner_product(basis[0], basis[1], space.identity) == 0
    X = Rotation.random(N_SAMPLES, 0).as_matrix()
    assert_rejected(space, X, "ignores this metric_mat_at_identity")

    vector_space = SpecialEuclidean(2, "vector")
    vector_space.metric.metric_mat_at_identity = np.diag([1.0, 2, 3])
    assert_rejected(vector_space, make_normal_points(3), "ignores this metric_mat")


def test_stiefel_kernel_accepts_square_rotations_and_names_reflections():
    space = Stiefel(3, 3)
    X = Rotation.from_rotvec(0.3 * make_normal_points(3)).as_matrix()
    assert_allclose(
        gm.ManifoldDWD(space).fit(X, LABELS).decision_function(X),
        gm.ManifoldDWD(SpecialOrthogonal(3)).fit(X, LABELS).decision_function(X),
        atol=1e-5,
    )
    X[5, :, 0] *= -1
    assert_rejected(space, X, "sample 5: it is not a rotation.*reverse one axis")


def test_operations_reject_metric_without_log_or_log_solver():
    space = equip_space(Euclidean(3), RiemannianMetric)
    expected_pattern = "neither a formula for its log nor a log_solver"
    assert_rejected(space, make_normal_points(3), expected_pattern, TypeError)


def test_operations_reject_hilbert_sphere_only_if_its_logs_are_too_short():
    domain = np.linspace(0, 1, 6)
    space = HilbertSphere(domain)
    X = 1 + 0.01 * make_normal_points(6)
    X /= np.sqrt(np.trapezoid(X**2, domain))[:, None]
    angles = np.arccos(np.trapezoid(X[1:] * X[0], domain))
    log_norm = space.metric.norm(space.metric.log(X[1], X[0]), X[0])
    if log_norm < angles[0] / 10:
        assert_rejected(space, X, "wrong length.*Hypersphere")
    else:
        operations = Operations(space)
        rows = operations.encode_points(X)
        assert_allclose(
            operations.compute_squared_distances(rows[1:], rows[0]), angles**2
        )


def make_angle_space(dim):
    if HAS_ANGLE_CLASSES:
        angle_classes = [
            hypersphere.CircleAngles,
            hypersphere.SphereSphericalCoordinates,
        ]
        return angle_classes[dim - 1]()
    return Hypersphere(dim, intrinsic=True)


def convert_to_angles(unit_vecs):
    longitudes = np.arctan2(unit_vecs[..., 1], unit_vecs[..., 0])
    if unit_vecs.shape[-1] == 2:
        return longitudes[..., None]
    return np.stack([np.arccos(unit_vecs[..., 2]), longitudes % (2 * np.pi)], axis=-1)


@pytest.mark.parametrize("dim", [1, 2])
def test_sphere_angles_kernel_matches_unit_vectors_and_rejects_degrees(dim):
    space, X, y = make_sphere_samples(12, dim)
    angles = convert_to_angles(X)
    vector_model = gm.ManifoldDWD(space).fit(X, y)
    angle_model = gm.ManifoldDWD(make_angle_space(dim)).fit(angles, y)
    assert_allclose(
        angle_model.decision_function(angles),
        vector_model.decision_function(X),
        atol=1e-9,
    )
    assert_allclose(
        angle_model.control_points_,
        convert_to_angles(vector_model.control_points_),
        atol=1e-9,
    )
    with pytest.raises(ValueError, match="Pass radians"):
        angle_model.predict(np.degrees(angles))


@pytest.mark.skipif(HAS_ANGLE_CLASSES, reason="Hypersphere has no intrinsic option")
def test_sphere_angles_kernel_rejects_dimension_above_two():
    space = Hypersphere(3, intrinsic=True)
    assert_rejected(space, make_normal_points(3), r"Pass Hypersphere\(3\)")


@pytest.mark.parametrize("estimator_class", ESTIMATORS)
def test_normal_distribution_kernel_is_invariant_to_origin_and_unit(estimator_class):
    space = NormalDistributions(1)
    X, y = make_samples_near(space, np.array([0.0, 1.0]), 12, scale=1.0)
    expected_scores = estimator_class(space).fit(X, y).decision_function(X)
    for X_moved in (X + [100, 0], X + [1e6, 0], 1e-12 * X):
        scores = estimator_class(space).fit(X_moved, y).decision_function(X_moved)
        assert_allclose(scores, expected_scores, atol=1e-6)


def test_normal_distribution_kernel_rejects_zero_standard_deviation():
    X = np.abs(make_gaussian_samples(N_SAMPLES, 2).X)
    X[5, 1] = 0
    expected_pattern = "sample 5: it has the standard deviation 0"
    assert_rejected(NormalDistributions(1), X, expected_pattern)
    product_space = NFoldManifold(NormalDistributions(1), 1)
    assert_rejected(product_space, X[:, None], expected_pattern)


BACKEND_SCRIPT = """
import sys

import geomstats.backend as gs
import numpy as np
from geomstats.geometry.poincare_ball import PoincareBall
from geomstats.geometry.spd_matrices import SPDMatrices

import geomstats_msvm as gm

spaces = [PoincareBall(2), SPDMatrices(4), gm.MRepSpace]
for space, points in zip(spaces, np.load(sys.argv[1]).values(), strict=True):
    X = gs.array(points)
    print(*gm.TangentDWD(space).fit(X, gs.arange(8) % 2).decision_function(X))
    print(gm.TangentCoordinates(space).fit_transform(X).var(axis=0).sum())
"""


def run_backend_script(backend_name, points_path):
    environment_overrides = {
        "GEOMSTATS_BACKEND": backend_name,
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    process = subprocess.run(
        [sys.executable, "-c", BACKEND_SCRIPT, points_path],
        env=os.environ | environment_overrides,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    return np.array(process.stdout.split(), dtype=float)


@pytest.mark.skipif(not find_spec("torch"), reason="PyTorch is not installed")
def test_operations_match_between_numpy_and_pytorch_backends(tmp_path):
    points_path = tmp_path / "points.npz"
    np.savez(
        points_path,
        make_samples_near(PoincareBall(2), np.array([0.2, 0.1]), N_SAMPLES).X,
        make_spd_samples(N_SAMPLES, 4).X,
        make_mrep_samples(N_SAMPLES, 2).X,
    )
    assert_allclose(
        run_backend_script("numpy", points_path),
        run_backend_script("pytorch", points_path),
        atol=1e-7,
    )
