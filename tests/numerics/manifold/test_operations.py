"""`Operations` and `TangentSpace`, against geomstats' metrics and closed forms."""

from typing import Any, NamedTuple

import numpy as np
import pytest
from geomstats.geometry import full_rank_correlation_matrices as full_rank
from geomstats.geometry.discrete_curves import DiscreteCurvesStartingAtOrigin
from geomstats.geometry.euclidean import Euclidean
from geomstats.geometry.grassmannian import Grassmannian
from geomstats.geometry.hypersphere import Hypersphere, HypersphereMetric
from geomstats.geometry.matrices import Matrices
from geomstats.geometry.nfold_manifold import NFoldManifold, NFoldMetric
from geomstats.geometry.poincare_half_space import PoincareHalfSpace
from geomstats.geometry.positive_reals import PositiveReals
from geomstats.geometry.product_manifold import ProductManifold
from geomstats.geometry.scalar_product_metric import ScalarProductMetric
from geomstats.geometry.spd_matrices import (
    SPDAffineMetric,
    SPDBuresWassersteinMetric,
    SPDEuclideanMetric,
    SPDLogEuclideanMetric,
    SPDMatrices,
)
from geomstats.geometry.special_euclidean import SpecialEuclidean
from geomstats.geometry.special_orthogonal import SpecialOrthogonal
from geomstats.geometry.stiefel import Stiefel
from geomstats.information_geometry.normal import NormalDistributions
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation
from spaces import (
    equip_space,
    force_generic_kernel,
    make_correlation_space,
    make_kendall_space,
    make_mrep_samples,
    make_power_space,
    make_samples_near,
    make_spd_samples,
    make_sphere_samples,
)

import geomstats_msvm as gm
from geomstats_msvm.numerics.manifold.geometry_kernels.generic import GenericKernel
from geomstats_msvm.numerics.manifold.operations import Operations
from geomstats_msvm.numerics.manifold.tangent_space import CommonAxes, TangentSpace

FAST_SPACES = {
    "euclidean": lambda: Euclidean(4),
    "matrices": lambda: Matrices(2, 3),
    "positive reals": PositiveReals,
    "circle": lambda: Hypersphere(1),
    "sphere 2": lambda: Hypersphere(2),
    "sphere 7": lambda: Hypersphere(7),
    "spd 2": lambda: SPDMatrices(2),
    "spd 3": lambda: SPDMatrices(3),
    "spd 5": lambda: SPDMatrices(5),
    "log-euclidean 3": lambda: equip_space(SPDMatrices(3), SPDLogEuclideanMetric),
    "log-euclidean 4": lambda: equip_space(SPDMatrices(4), SPDLogEuclideanMetric),
    "half-space": lambda: PoincareHalfSpace(3),
    "normals": lambda: NormalDistributions(1),
    "independent normals": lambda: NormalDistributions(3, "diagonal"),
    "kendall 2": lambda: make_kendall_space(5, 2),
    "kendall 3": lambda: make_kendall_space(6, 3),
    "m-reps": lambda: gm.MRepSpace(3, [0.5, 1, 2]),
    "s-reps": lambda: gm.SRepSpace(3, [0.5, 1, 2]),
    "n-fold of spheres": lambda: equip_space(
        NFoldManifold(Hypersphere(2), 3), NFoldMetric, scales=np.array([1.0, 2, 5])
    ),
    "n-fold of spd 3": lambda: NFoldManifold(SPDMatrices(3), 4),
    "n-fold of spd 4": lambda: NFoldManifold(SPDMatrices(4), 2),
    "product": lambda: ProductManifold(
        [Hypersphere(2), Euclidean(2), Hypersphere(2), PositiveReals()], point_ndim=1
    ),
    "so 2": lambda: SpecialOrthogonal(2),
    "so 3": lambda: SpecialOrthogonal(3),
    "so 5": lambda: SpecialOrthogonal(5),
    "so 3 vectors": lambda: SpecialOrthogonal(3, "vector"),
    "n-fold of so 3": lambda: NFoldManifold(SpecialOrthogonal(3), 2),
    "se 2": lambda: SpecialEuclidean(2),
    "se 3": lambda: SpecialEuclidean(3),
    "se 2 vectors": lambda: SpecialEuclidean(2, "vector"),
    "se 3 vectors": lambda: SpecialEuclidean(3, "vector"),
    "n-fold of se 3": lambda: NFoldManifold(SpecialEuclidean(3), 2),
    "grassmannian 3 1": lambda: Grassmannian(3, 1),
    "grassmannian 5 3": lambda: Grassmannian(5, 3),
    "stiefel 6 2": lambda: Stiefel(6, 2),
    "stiefel 5 3": lambda: Stiefel(5, 3),
    "bures-wasserstein": lambda: equip_space(SPDMatrices(4), SPDBuresWassersteinMetric),
    "power-affine": lambda: make_power_space(SPDAffineMetric),
    "power-euclidean": lambda: make_power_space(SPDEuclideanMetric),
    "curves": lambda: DiscreteCurvesStartingAtOrigin(2, 6),
    "off-log 2": lambda: make_correlation_space(2, full_rank.OffLogMetric),
    "off-log 3": lambda: make_correlation_space(3, full_rank.OffLogMetric),
    "off-log 5": lambda: make_correlation_space(
        5, full_rank.OffLogMetric, alpha=2.0, beta=0.5, gamma=0.1
    ),
    "log-scaled 3": lambda: make_correlation_space(3, full_rank.LogScaledMetric),
    "log-scaled 5": lambda: make_correlation_space(
        5, full_rank.LogScaledMetric, alpha=2.0, delta=0.5, zeta=0.1
    ),
    "cholesky": lambda: make_correlation_space(4, full_rank.EuclideanCholeskyMetric),
    "log-cholesky": lambda: make_correlation_space(
        4, full_rank.LogEuclideanCholeskyMetric
    ),
    "hemispheres": lambda: make_correlation_space(
        4, full_rank.PolyHyperbolicCholeskyMetric
    ),
    "n-fold of pullbacks": lambda: NFoldManifold(
        make_correlation_space(3, full_rank.OffLogMetric), 2
    ),
    "n-fold of products": lambda: NFoldManifold(
        ProductManifold([Hypersphere(2), Hypersphere(2)], point_ndim=1), 3
    ),
}


class EncodedSample(NamedTuple):
    space: Any
    X: np.ndarray
    operations: Operations
    rows: np.ndarray


@pytest.fixture(params=FAST_SPACES)
def encoded_sample(request):
    space = FAST_SPACES[request.param]()
    # geomstats' random_point uses NumPy's global generator.
    np.random.seed(0)  # noqa: NPY002
    X = make_samples_near(space, space.random_point(), 8, scale=0.6).X
    operations = Operations(space)
    return EncodedSample(
        space=space, X=X, operations=operations, rows=operations.encode_points(X)
    )


def compute_gram_matrix(tangent_space):
    return tangent_space.coordinates @ tangent_space.coordinates.T


def count_generic_batches(operations):
    return sum(
        isinstance(batch.kernel, GenericKernel)
        for batch in operations.component_batches
    )


def test_operations_and_tangent_space_match_geomstats(encoded_sample):
    space, X, operations, rows = encoded_sample
    metric = space.metric
    assert count_generic_batches(operations) == 0
    # geomstats inverts the off-log map iteratively, with a larger error.
    round_trip_atol = 1e-7 if isinstance(metric, full_rank.OffLogMetric) else 1e-12
    assert_allclose(operations.decode_rows(rows), X, atol=round_trip_atol)
    assert_allclose(
        operations.compute_squared_distances(rows[1:], rows[0]),
        metric.squared_dist(X[1:], X[0]),
        rtol=1e-7,
    )

    tangent_space = TangentSpace(operations, rows[0], rows[1:])
    logs = metric.log(X[1:], X[0])
    expected_gram = [metric.inner_product(logs, log, X[0]) for log in logs]
    assert_allclose(compute_gram_matrix(tangent_space), expected_gram, atol=1e-8)

    coordinates = tangent_space.coordinates
    combined_rows = tangent_space.exp(coordinates[:1] - coordinates[1:2] / 2)
    expected_point = metric.exp(logs[0] - logs[1] / 2, X[0])
    assert_allclose(operations.decode_rows(combined_rows)[0], expected_point, atol=1e-7)


def test_fast_geometry_kernel_matches_generic_kernel(encoded_sample):
    space, X, operations, rows = encoded_sample
    generic_operations = Operations(force_generic_kernel(space))
    assert len(generic_operations.component_batches) == 1
    assert count_generic_batches(generic_operations) == 1
    generic_rows = generic_operations.encode_points(X)
    assert_allclose(
        compute_gram_matrix(TangentSpace(operations, rows[0], rows)),
        compute_gram_matrix(
            TangentSpace(generic_operations, generic_rows[0], generic_rows)
        ),
        atol=1e-7,
    )


def test_tangent_coordinates_ignore_sample_order(encoded_sample):
    space, X = encoded_sample.space, encoded_sample.X
    if "kendall" in type(space.metric).__name__.lower():
        pytest.skip("the rotation of a mean shape is arbitrary")
    features = gm.TangentCoordinates(space).fit(X).transform(X)
    reversed_fit_features = gm.TangentCoordinates(space).fit(X[::-1]).transform(X)
    assert_allclose(features, reversed_fit_features, atol=1e-7)


def test_group_centering_transports_group_isometrically_to_base_point(encoded_sample):
    space, X, operations, rows = encoded_sample
    centering = gm.GroupCentering(space)
    centred_points = centering.fit_transform(X, groups=np.arange(8) // 4)
    centred_rows = operations.encode_points(centred_points)
    group_mean_row, base_row = operations.encode_points(
        [centering.means_[0], centering.base_point_]
    )
    space_before = TangentSpace(operations, group_mean_row, rows[:4])
    space_after = TangentSpace(operations, base_row, centred_rows[:4])
    # The pole ladder is exact only on symmetric spaces.
    assert_allclose(
        compute_gram_matrix(space_after), compute_gram_matrix(space_before), atol=5e-3
    )
    assert np.linalg.norm(space_after.coordinates.mean(axis=0)) < 5e-3


def test_common_axes_are_orthonormal(encoded_sample):
    operations, rows = encoded_sample.operations, encoded_sample.rows
    default_space = TangentSpace(operations, rows[0], rows)
    aligned_space = TangentSpace(
        operations, rows[0], rows, common_axes=CommonAxes(rows[1])
    )
    assert_allclose(
        compute_gram_matrix(aligned_space),
        compute_gram_matrix(default_space),
        atol=1e-10,
    )
    round_trip_rows = aligned_space.exp(aligned_space.coordinates)
    for row, round_trip_row in zip(rows, round_trip_rows, strict=True):
        assert (
            operations.compute_squared_distances(round_trip_row[None], row)[0] < 1e-18
        )


@pytest.mark.parametrize("make_samples", [make_sphere_samples, make_spd_samples])
@pytest.mark.parametrize("size", [2, 3, 4])
def test_common_axes_match_parallel_transport(make_samples, size):
    space, X, _ = make_samples(3, size)
    metric = space.metric
    operations = Operations(space)
    rows = operations.encode_points(X)
    transported_vec = metric.parallel_transport(
        metric.log(X[2], X[0]), X[0], end_point=X[1]
    )
    transported_rows = operations.encode_points(metric.exp(transported_vec, X[1])[None])

    common_axes = CommonAxes(rows[0])
    start_space = TangentSpace(operations, rows[0], rows[2:], common_axes=common_axes)
    end_space = TangentSpace(
        operations, rows[1], transported_rows, common_axes=common_axes
    )
    assert_allclose(end_space.coordinates, start_space.coordinates, atol=1e-9)


def test_build_component_batches_respects_geometry_of_metric_subclass():
    class DoubledMetric(HypersphereMetric):
        def inner_product(self, tangent_vec_a, tangent_vec_b, base_point=None):
            return 4 * super().inner_product(tangent_vec_a, tangent_vec_b, base_point)

    operations = Operations(equip_space(Hypersphere(2), DoubledMetric))
    rows = operations.encode_points(np.eye(3))
    assert_allclose(operations.compute_squared_distances(rows[1:], rows[0]), np.pi**2)


def test_compute_squared_distances_supports_product_with_scaled_factor():
    scaled_sphere = Hypersphere(2)
    scaled_sphere.metric = ScalarProductMetric(scaled_sphere, 9.0)
    operations = Operations(
        ProductManifold([Euclidean(1), scaled_sphere], point_ndim=1)
    )
    rows = operations.encode_points([[0, 1, 0, 0], [2, 0, 1, 0]])
    squared_distances = operations.compute_squared_distances(rows[1:], rows[0])
    assert_allclose(squared_distances, 4 + 9 * np.pi**2 / 4)


def test_compute_pairwise_squared_distances_matches_geomstats():
    space, X, _ = make_mrep_samples(5, 3)
    operations = Operations(space)
    squared_distances = operations.compute_pairwise_squared_distances(
        operations.encode_points(X)
    )
    expected_squares = [space.metric.squared_dist(X, point) for point in X]
    assert_allclose(squared_distances, expected_squares, atol=1e-10)


def test_select_factors_measures_only_those_factors():
    sphere, points, _ = make_sphere_samples(12, 2)
    X = points.reshape(4, 3, 3)
    operations = Operations(NFoldManifold(sphere, 3))
    subset = operations.select_factors(np.array([0, 2]))
    rows = operations.encode_points(X)[:, subset.column_indices]
    expected_squares = sum(
        sphere.metric.squared_dist(X[1:, index], X[0, index]) for index in (0, 2)
    )
    assert_allclose(
        subset.operations.compute_squared_distances(rows[1:], rows[0]), expected_squares
    )


def test_reweight_components_scales_squared_distances_of_a_copy():
    operations = Operations(NFoldManifold(Euclidean(1), 2))
    rows = operations.encode_points([[[0.0], [0.0]], [[1.0], [2.0]]])
    reweighted_operations = operations.reweight_components([np.array([3.0, 10.0])])
    assert_allclose(
        reweighted_operations.compute_squared_distances(rows, rows[0]), [0, 43]
    )
    assert_allclose(operations.compute_squared_distances(rows, rows[0]), [0, 5])


@pytest.mark.parametrize("angle", [0.0, 1e-7, 1.0, np.pi - 1e-7, np.pi])
def test_sphere_kernel_distance_is_accurate_near_zero_and_pi(angle):
    operations = Operations(Hypersphere(2))
    point = [np.sin(angle).round(15), 0, np.cos(angle)]
    rows = operations.encode_points([[0, 0, 1], point])
    squared_distances = operations.compute_squared_distances(rows[1:], rows[0])
    assert_allclose(np.sqrt(squared_distances), angle, atol=1e-15)


@pytest.mark.parametrize("size", [3, 6])
def test_affine_spd_kernel_is_accurate_at_condition_number_1e10(size):
    rng = np.random.default_rng(0)
    eigenvectors = np.linalg.qr(rng.normal(size=(size, size))).Q
    eigenvalues = np.geomspace(1, 1e-10, size)
    base_point = (eigenvectors * eigenvalues) @ eigenvectors.T
    point = (eigenvectors * eigenvalues[::-1]) @ eigenvectors.T
    operations = Operations(SPDMatrices(size))
    rows = operations.encode_points([base_point, point])

    expected_square = np.sum(np.log(eigenvalues / eigenvalues[::-1]) ** 2)
    squared_distances = operations.compute_squared_distances(rows[1:], rows[0])
    assert_allclose(squared_distances, expected_square, rtol=1e-5)
    logs = TangentSpace(operations, rows[0], rows[1:]).coordinates
    assert_allclose(np.sum(logs**2), expected_square, rtol=1e-5)


LOG_EIGENVALUE_GAPS = st.sampled_from(
    [0.0, 1e-15, 1e-12, 1e-8, 1e-5, 1e-2, 1.0, 3.0, 9.0]
)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(LOG_EIGENVALUE_GAPS, LOG_EIGENVALUE_GAPS, st.floats(-60, 5), st.integers(0, 99))
def test_affine_spd_3x3_kernel_is_accurate_at_repeated_eigenvalues(
    low_gap, high_gap, log_scale, seed
):
    log_eigenvalues = log_scale + np.array([0, low_gap, low_gap + high_gap])
    eigenvectors = Rotation.random(random_state=seed).as_matrix()
    point = (eigenvectors * np.exp(log_eigenvalues)) @ eigenvectors.T
    operations = Operations(SPDMatrices(3))
    rows = operations.encode_points([np.eye(3), point])
    tangent_space = TangentSpace(operations, rows[0], rows[1:])

    matrix_log = (eigenvectors * log_eigenvalues) @ eigenvectors.T
    scaled_log = matrix_log * np.where(np.eye(3), 1, np.sqrt(2))
    # The stored matrix determines its smallest eigenvalue only to this accuracy.
    log_atol = 1e-10 + 1e-15 * np.exp(low_gap + high_gap)
    assert_allclose(
        tangent_space.coordinates[0], scaled_log[np.tril_indices(3)], atol=log_atol
    )
    assert_allclose(
        operations.compute_squared_distances(rows[1:], rows[0]),
        log_eigenvalues @ log_eigenvalues,
        atol=200 * log_atol,
    )
    (round_trip_row,) = tangent_space.exp(tangent_space.coordinates)
    assert_allclose(round_trip_row, rows[1], atol=1e-10 * np.exp(log_eigenvalues[2]))


def test_affine_spd_kernel_supports_size_one():
    operations = Operations(SPDMatrices(1))
    rows = operations.encode_points([[[1.0]], [[np.e]]])
    assert_allclose(operations.compute_squared_distances(rows[1:], rows[0]), 1.0)


def test_tangent_space_component_indices_subdivide_factor_indices():
    space, X, _ = make_mrep_samples(4, 3)
    # Change only the first spoke direction of atom 1.
    changed_point = X[0].copy()
    changed_point[1, 4:7] = X[1, 1, 4:7]
    operations = Operations(space)
    rows = operations.encode_points([X[0], changed_point])
    tangent_space = TangentSpace(operations, rows[0], rows[1:])

    component_dims = np.bincount(tangent_space.component_indices)
    assert sorted(component_dims) == [1] * 3 + [2] * 6 + [3] * 3
    is_changed = np.abs(tangent_space.coordinates[0]) > 1e-9
    assert len(set(tangent_space.component_indices[is_changed])) == 1
    assert set(tangent_space.factor_indices[is_changed]) == {1}


@pytest.mark.parametrize("first_angle", [0.0, 1e-9, 0.7, np.pi / 2 - 1e-9, np.pi / 2])
def test_grassmann_kernel_distance_matches_principal_angles(first_angle):
    principal_angles = np.array([first_angle, 0.3])
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(5, 5))).Q
    base_basis = axes[:, :2]
    basis = base_basis * np.cos(principal_angles) + axes[:, 2:4] * np.sin(
        principal_angles
    )
    operations = Operations(Grassmannian(5, 2))
    rows = operations.encode_points([base_basis @ base_basis.T, basis @ basis.T])
    tangent_space = TangentSpace(operations, rows[0], rows[1:])

    # geomstats measures the change of the projector, in which each angle occurs twice.
    logs = tangent_space.coordinates
    assert_allclose(np.sum(logs**2), 2 * principal_angles @ principal_angles)
    (round_trip_point,) = operations.decode_rows(tangent_space.exp(logs))
    assert_allclose(round_trip_point, basis @ basis.T, atol=1e-12)
