"""The batched geodesics of distributions and of invariant metrics."""

import pickle

import numpy as np
import pytest
from geomstats.datasets.utils import load_leaves
from geomstats.geometry.invariant_metric import InvariantMetric
from geomstats.geometry.nfold_manifold import NFoldManifold
from geomstats.geometry.positive_lower_triangular_matrices import (
    InvariantPositiveLowerTriangularMatricesMetric,
    PositiveLowerTriangularMatrices,
)
from geomstats.geometry.spd_matrices import LieCholeskyMetric, SPDMatrices
from geomstats.geometry.special_euclidean import SpecialEuclidean
from geomstats.geometry.special_orthogonal import SpecialOrthogonal
from geomstats.information_geometry.beta import BetaDistributions
from geomstats.information_geometry.dirichlet import DirichletDistributions
from geomstats.information_geometry.gamma import GammaDistributions
from numpy.testing import assert_allclose
from scipy.linalg import expm
from scipy.spatial.transform import Rotation
from scipy.special import polygamma
from spaces import equip_space, make_gaussian_samples, make_spd_samples

import geomstats_msvm as gm
from geomstats_msvm.exceptions import SampleError
from geomstats_msvm.numerics.manifold.geometry_kernels.distributions import (
    compute_trigamma_excess,
)
from geomstats_msvm.numerics.manifold.geometry_kernels.shooting import ShootingKernel
from geomstats_msvm.numerics.manifold.operations import Operations
from geomstats_msvm.numerics.manifold.tangent_space import TangentSpace


def make_parameters(n_samples, dim, log_mean=0.5, log_std=0.4):
    rng = np.random.default_rng(0)
    return np.exp(rng.normal(log_mean, log_std, size=(n_samples, dim)))


def make_group_case(space, metric_class=InvariantMetric, **metric_options):
    """Equip a matrix group, and return it with four points near the identity."""
    coefs = np.random.default_rng(0).normal(scale=0.25, size=(4, space.dim))
    X = expm(np.tensordot(coefs, space.lie_algebra.basis, axes=1))
    return equip_space(space, metric_class, **metric_options), X


def compute_logs(space, X):
    """Return the tangent space at the first point, with the logs of the others."""
    operations = Operations(space)
    assert isinstance(operations.component_batches[0].kernel, ShootingKernel)
    rows = operations.encode_points(X)
    return TangentSpace(operations, rows[0], rows[1:])


def compute_distances(space, X):
    return np.linalg.norm(compute_logs(space, X).coordinates, axis=1)


ANISOTROPIC_MATRIX = np.diag([1.0, 2, 3])
CASES = {
    "leaves": (BetaDistributions(), load_leaves()[0][::45]),
    "dirichlet": (DirichletDistributions(3), make_parameters(4, 3)),
    "gamma": (GammaDistributions(), make_parameters(4, 2)),
    "left rotations": make_group_case(
        SpecialOrthogonal(3), metric_mat_at_identity=ANISOTROPIC_MATRIX
    ),
    "right rotations": make_group_case(
        SpecialOrthogonal(3), metric_mat_at_identity=ANISOTROPIC_MATRIX, left=False
    ),
    "poses": make_group_case(
        SpecialEuclidean(2), metric_mat_at_identity=ANISOTROPIC_MATRIX
    ),
    "triangular": make_group_case(
        PositiveLowerTriangularMatrices(2),
        InvariantPositiveLowerTriangularMatricesMetric,
        metric_mat_at_identity=ANISOTROPIC_MATRIX,
    ),
    "cholesky": (
        equip_space(SPDMatrices(2), LieCholeskyMetric),
        make_spd_samples(4, 2, scale=0.5).X,
    ),
}


@pytest.mark.parametrize("case_name", CASES)
def test_shooting_kernel_logs_match_geomstats(case_name):
    space, X = CASES[case_name]
    expected_logs = np.array([space.metric.log(point, X[0]) for point in X[1:]])
    tangent_space = compute_logs(space, X)
    logs = tangent_space.coordinates

    expected_gram_matrix = [
        space.metric.inner_product(expected_logs, log, X[0]) for log in expected_logs
    ]
    assert_allclose(logs @ logs.T, expected_gram_matrix, atol=1e-3)
    # A geodesic's initial velocity is its log in geomstats' coordinates.
    decode_rows = tangent_space.operations.decode_rows
    forward_points = decode_rows(tangent_space.exp(1e-4 * logs))
    backward_points = decode_rows(tangent_space.exp(-1e-4 * logs))
    assert_allclose((forward_points - backward_points) / 2e-4, expected_logs, atol=1e-3)
    assert_allclose(decode_rows(tangent_space.exp(logs)), X[1:], atol=1e-7)


def test_invariant_kernel_log_is_gradient_of_distance_for_full_metric_matrix():
    # geomstats' own geodesics assume a diagonal matrix, so they are no reference here.
    space, X = make_group_case(
        PositiveLowerTriangularMatrices(2),
        InvariantPositiveLowerTriangularMatricesMetric,
        metric_mat_at_identity=ANISOTROPIC_MATRIX + 0.5,
    )
    tangent_space = compute_logs(space, X[:2])
    step_rows = tangent_space.exp(1e-6 * tangent_space.coordinates)
    log = (tangent_space.operations.decode_rows(step_rows)[0] - X[0]) / 1e-6
    for direction in space.lie_algebra.basis:
        forward, backward = compute_distances(
            space, np.array([X[1], X[0] + 1e-4 * direction, X[0] - 1e-4 * direction])
        )
        expected_slope = -2 * space.metric.inner_product(log, direction, X[0])
        assert_allclose((forward**2 - backward**2) / 2e-4, expected_slope, atol=1e-5)


def test_compute_trigamma_excess_matches_scipy_and_keeps_digits_for_large_values():
    values = np.logspace(-6, 2, 50)
    excesses, slopes = compute_trigamma_excess(values)
    assert_allclose(excesses, polygamma(1, values) - 1 / values, rtol=1e-11)
    assert_allclose(slopes, polygamma(2, values) + 1 / values**2, rtol=1e-11)
    assert_allclose(compute_trigamma_excess(np.array([1e14])), [[5e-29], [-1e-42]])


def test_invariant_kernel_with_identity_matrix_measures_angles_up_to_half_turn():
    angles = np.array([0, 1e-6, 0.5, 2.0, 3.1])
    X = Rotation.from_rotvec(angles[:, None] * [0.6, 0, 0.8]).as_matrix()
    space = equip_space(SpecialOrthogonal(3), InvariantMetric)
    assert_allclose(compute_distances(space, X), np.sqrt(2) * angles[1:], rtol=1e-7)


def test_gamma_kernel_matches_normal_distributions_for_large_shapes():
    shapes, means = 1e8 * np.array([1, 4, 0.1]), np.array([1, 1.001, 0.9999])
    stds = 1 / np.sqrt(shapes)
    squared_offsets = np.log(means[1:]) ** 2 / 2 + (stds[1:] - stds[0]) ** 2
    expected = np.sqrt(2) * np.arccosh(1 + squared_offsets / (2 * stds[0] * stds[1:]))
    distances = compute_distances(
        GammaDistributions(), np.column_stack([shapes, means])
    )
    assert_allclose(distances, expected, rtol=1e-5)


@pytest.mark.parametrize(("log_mean", "log_std"), [(-3, 1), (0, 1.5), (6, 0.5)])
@pytest.mark.parametrize(
    "space", [BetaDistributions(), DirichletDistributions(4), GammaDistributions()]
)
def test_distribution_kernel_distances_are_symmetric_for_dispersed_parameters(
    space, log_mean, log_std
):
    operations = Operations(space)
    rows = operations.encode_points(make_parameters(8, space.dim, log_mean, log_std))
    bases = np.roll(rows, 1, axis=0)
    assert_allclose(
        operations.compute_log_inner_products(rows, rows, bases),
        operations.compute_log_inner_products(bases, bases, rows),
        rtol=1e-6,
    )


def test_shooting_kernel_log_does_not_depend_on_other_samples_in_batch():
    X = make_parameters(20, 2, log_std=1.0)
    batch_logs = compute_logs(BetaDistributions(), X).coordinates
    single_log = compute_logs(BetaDistributions(), X[:2]).coordinates
    assert_allclose(single_log, batch_logs[:1], atol=1e-8)


def test_gamma_kernel_decisions_do_not_depend_on_unit_and_survive_pickling():
    log_parameters, y = make_gaussian_samples(12, 2)
    X = np.exp(log_parameters / 2)
    model = gm.ManifoldDWD(GammaDistributions()).fit(X, y)
    scaled_model = gm.ManifoldDWD(GammaDistributions()).fit(X * [1, 1e-9], y)
    scaled_model = pickle.loads(pickle.dumps(scaled_model))
    assert_allclose(
        scaled_model.decision_function(X * [1, 1e-9]),
        model.decision_function(X),
        atol=1e-6,
    )


def test_shooting_kernel_adds_squared_distances_of_factors():
    X = make_parameters(12, 2).reshape(4, 3, 2)
    factor_distances = [
        compute_distances(BetaDistributions(), X[:, k]) for k in range(3)
    ]
    assert_allclose(
        compute_distances(NFoldManifold(BetaDistributions(), 3), X),
        np.linalg.norm(factor_distances, axis=0),
    )


def test_distribution_kernel_rejects_zero_parameter():
    X = make_parameters(4, 2)
    X[2, 1] = 0
    with pytest.raises(SampleError, match="sample 2: it has the parameter 0"):
        gm.frechet_mean(BetaDistributions(), X)


def test_invariant_kernel_reports_points_that_no_unique_geodesic_joins():
    space = equip_space(SpecialOrthogonal(3), InvariantMetric)
    with pytest.raises(FloatingPointError, match="no geodesic was found"):
        compute_logs(space, np.array([np.eye(3), np.diag([-1.0, -1, 1])]))
