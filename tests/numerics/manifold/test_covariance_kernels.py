"""The Bures-Wasserstein kernel, the correlation kernels, and pullback metrics."""

import pickle
from unittest.mock import patch

import numpy as np
import pytest
from geomstats.datasets.utils import load_connectomes
from geomstats.geometry import full_rank_correlation_matrices as full_rank
from geomstats.geometry.discrete_curves import DiscreteCurvesStartingAtOrigin
from geomstats.geometry.spd_matrices import (
    SPDBuresWassersteinMetric,
    SPDEuclideanMetric,
    SPDMatrices,
)
from numpy.testing import assert_allclose
from scipy.linalg import eigvalsh
from scipy.optimize import minimize
from scipy.stats import ortho_group
from spaces import (
    equip_space,
    make_correlation_samples,
    make_correlation_space,
    make_power_space,
    make_spd_samples,
)

import geomstats_msvm as gm
from geomstats_msvm.numerics.manifold.operations import Operations
from geomstats_msvm.numerics.manifold.tangent_space import TangentSpace

CORRELATION_METRICS = [
    None,
    full_rank.OffLogMetric,
    full_rank.LogScaledMetric,
    full_rank.EuclideanCholeskyMetric,
    full_rank.LogEuclideanCholeskyMetric,
    full_rank.PolyHyperbolicCholeskyMetric,
]


def make_bures_wasserstein_space(size):
    return equip_space(SPDMatrices(size), SPDBuresWassersteinMetric)


@pytest.mark.parametrize("condition_number", [1e2, 1e6, 1e10])
def test_bures_wasserstein_kernel_matches_closed_form_if_commuting(condition_number):
    eigenvectors = ortho_group.rvs(6, random_state=0)
    base_eigenvalues = np.geomspace(1, 1 / condition_number, 6)
    eigenvalue_ratios = np.arange(1, 7)
    base_point = eigenvectors * base_eigenvalues @ eigenvectors.T
    point = eigenvectors * (base_eigenvalues * eigenvalue_ratios) @ eigenvectors.T
    operations = Operations(make_bures_wasserstein_space(6))
    rows = operations.encode_points([base_point, point])

    tangent_space = TangentSpace(operations, rows[0], rows[1:])
    root_differences = np.sqrt(base_eigenvalues) * (np.sqrt(eigenvalue_ratios) - 1)
    assert_allclose(
        np.linalg.norm(tangent_space.coordinates),
        np.linalg.norm(root_differences),
        rtol=1e-7,
    )

    (round_trip_point,) = operations.decode_rows(
        tangent_space.exp(tangent_space.coordinates)
    )
    assert_allclose(
        np.linalg.eigvalsh(round_trip_point)[0], np.linalg.eigvalsh(point)[0], rtol=1e-3
    )


def test_bures_wasserstein_kernel_accepts_singular_result_of_exp_as_base_point():
    operations = Operations(make_bures_wasserstein_space(3))
    rows = operations.encode_points([np.eye(3), np.eye(3) - 0.25])
    tangent_space = TangentSpace(operations, rows[0], rows[1:])
    (singular_row,) = tangent_space.exp(2 * tangent_space.coordinates)
    squared_distances = operations.compute_squared_distances(rows[:1], singular_row)
    assert_allclose(squared_distances, 1, atol=1e-6)


def test_bures_wasserstein_kernel_is_equivariant_to_units():
    _, X, y = make_spd_samples(20, 4)
    model = gm.ManifoldDWD(make_bures_wasserstein_space(4))
    expected_scores = model.fit(X, y).decision_function(X)
    scaled_scores = model.fit(1e-26 * X, y).decision_function(1e-26 * X)
    assert_allclose(1e13 * scaled_scores, expected_scores, atol=1e-7)


@pytest.mark.parametrize(("size", "scale"), [(2, 2.0), (5, 2.0), (5, 8.0), (8, 8.0)])
def test_affine_quotient_kernel_matches_distance_to_nearest_rescaling(size, scale):
    X = make_correlation_samples(5, size, scale=scale).X
    operations = Operations(make_correlation_space(size))
    rows = operations.encode_points(X)
    tangent_space = TangentSpace(operations, rows[0], rows[1:])

    def compute_squared_distance(log_scales, point):
        rescaled_point = point * np.exp(log_scales + log_scales[:, None])
        return np.sum(np.log(eigvalsh(rescaled_point, X[0])) ** 2)

    expected_squares = [
        minimize(compute_squared_distance, np.zeros(size), point).fun for point in X[1:]
    ]
    logs = tangent_space.coordinates
    assert_allclose(np.sum(logs**2, axis=1), expected_squares, rtol=1e-5)
    assert_allclose(operations.decode_rows(tangent_space.exp(logs)), X[1:], atol=1e-8)


def test_affine_quotient_kernel_log_converges_for_nearly_singular_points():
    X = make_correlation_samples(20, 8, scale=14.0).X
    operations = Operations(make_correlation_space(8))
    rows = operations.encode_points(X)
    tangent_space = TangentSpace(operations, rows[0], rows)
    round_trip_rows = tangent_space.exp(tangent_space.coordinates)
    assert_allclose(operations.decode_rows(round_trip_rows), X, atol=1e-6)

    # No rescaling D shortens the log if the diagonal of log(B⁻¹ D X D) is zero.
    row_indices, column_indices = np.tril_indices(8)
    triangles = np.zeros_like(X)
    triangles[:, row_indices, column_indices] = tangent_space.coordinates
    whitened_logs = (triangles + triangles.mT) / np.where(np.eye(8), 2, np.sqrt(2))
    base_factor = np.linalg.cholesky(X[0])
    gradients = np.einsum(
        "ij,njk,ki->ni", base_factor, whitened_logs, np.linalg.inv(base_factor)
    )
    assert np.abs(gradients).max() < 1e-4


@pytest.mark.parametrize("metric", CORRELATION_METRICS)
def test_correlation_kernels_support_classification_and_adjustment(metric):
    space = make_correlation_space(4, metric)
    X, y = make_correlation_samples(24, 4)
    model = pickle.loads(pickle.dumps(gm.ManifoldDWD(space).fit(X, y)))
    reversed_model = gm.ManifoldDWD(space).fit(X[::-1], y[::-1])
    assert_allclose(
        model.decision_function(X), reversed_model.decision_function(X), atol=1e-7
    )

    geodesic = model.separating_geodesic()
    times = [-0.2, 0.3]
    assert_allclose(geodesic.project(geodesic.points(times)), times, atol=1e-5)

    adjusted_points = gm.CovariateAdjustment(space).fit_transform(X, covariates=y)
    assert space.belongs(adjusted_points, atol=1e-7).all()
    features = gm.TangentCoordinates(space).fit(X).transform(adjusted_points)
    assert_allclose(features[y == 0].mean(0), features[y == 1].mean(0), atol=1e-8)


@pytest.mark.parametrize("metric", CORRELATION_METRICS)
def test_validate_correlations_lists_each_invalid_sample(metric):
    X = make_correlation_samples(5, 4).X
    X[1] *= 2
    X[3, 0, 1:] = 0.999
    X[3, 1:, 0] = 0.999
    with pytest.raises(
        ValueError, match=r"(?s)1: .*from_covariance.*3: .*not positive"
    ):
        gm.frechet_mean(make_correlation_space(4, metric), X)


def test_log_scaled_metric_round_trips_where_geomstats_finds_negative_scales():
    space = make_correlation_space(28, full_rank.LogScaledMetric)
    # geomstats loads these matrices with halved off-diagonal entries.
    X = 2 * load_connectomes()[0][:6] - np.eye(28)
    user_diffeo = space.metric.diffeo
    transformer = gm.TangentCoordinates(space).fit(X)
    assert_allclose(
        transformer.inverse_transform(transformer.transform(X)), X, atol=1e-9
    )
    assert isinstance(user_diffeo.unique_diag_mat, full_rank.SPDScalingFinder)


def test_pullback_parametrisation_maps_each_sample_once_in_a_fit():
    space = make_correlation_space(4, full_rank.OffLogMetric)
    X, y = make_correlation_samples(30, 4)
    diffeo_class = type(space.metric.diffeo)
    with patch.object(
        diffeo_class, "__call__", autospec=True, side_effect=diffeo_class.__call__
    ) as diffeo_spy:
        gm.ManifoldDWD(space).fit(X, y)
    assert sum(len(call.args[1]) for call in diffeo_spy.call_args_list) == len(X)


def test_pullback_parametrisation_rejects_coordinates_outside_the_image():
    space = make_power_space(SPDEuclideanMetric, scale=1 / 4)
    transformer = gm.TangentCoordinates(space).fit(make_spd_samples(5, 3).X)
    with pytest.raises(FloatingPointError, match="boundary of the space"):
        transformer.inverse_transform(np.full((1, 6), -100.0))


def test_pullback_parametrisation_rejects_curve_with_repeated_point():
    X = np.random.default_rng(0).normal(size=(4, 5, 2))
    X[2, 3] = X[2, 2]
    with pytest.raises(ValueError, match="sample 2: .*repeats a point"):
        gm.frechet_mean(DiscreteCurvesStartingAtOrigin(2, 6), X)
