"""Matrix logarithms by a Chebyshev series, against matrices with known logs."""

import numpy as np
import pytest
from geomstats.geometry.nfold_manifold import NFoldManifold
from geomstats.geometry.spd_matrices import SPDMatrices
from numpy.testing import assert_allclose
from spaces import make_spd_samples

import geomstats_msvm as gm
from geomstats_msvm.numerics.manifold.geometry_kernels.matrix_log import (
    compute_series_logs,
)
from geomstats_msvm.numerics.manifold.operations import Operations
from geomstats_msvm.numerics.manifold.tangent_space import TangentSpace


def make_matrices_and_logs(size, log_condition_numbers, log_scale=0.0):
    """Return SPD matrices with these log condition numbers, and their logs."""
    rng = np.random.default_rng(0)
    n_matrices = len(log_condition_numbers)
    eigenvectors = np.linalg.qr(rng.normal(size=(n_matrices, size, size))).Q
    unit_spectra = rng.uniform(-0.5, 0.5, (n_matrices, 1, size))
    unit_spectra[..., :2] = -0.5, 0.5
    log_eigenvalues = log_scale + unit_spectra * np.reshape(
        log_condition_numbers, (-1, 1, 1)
    )
    matrices = (eigenvectors * np.exp(log_eigenvalues)) @ eigenvectors.mT
    matrix_logs = (eigenvectors * log_eigenvalues) @ eigenvectors.mT
    return matrices, matrix_logs


@pytest.mark.parametrize("size", [2, 8, 40])
@pytest.mark.parametrize("log_scale", [0.0, -60.0])
def test_compute_series_logs_is_accurate_at_every_condition_number(size, log_scale):
    for log_condition_number in [0, 1e-9, 1e-3, *np.linspace(0.1, 10, 45)]:
        matrices, expected_logs = make_matrices_and_logs(
            size, [log_condition_number] * 3, log_scale
        )
        series = compute_series_logs(matrices)
        assert not series.is_skipped.any()
        assert_allclose(series.logs, expected_logs, rtol=0, atol=2e-11)


def test_affine_spd_kernel_log_recomputes_matrices_that_the_series_skips():
    log_condition_numbers = np.linspace(0, 20, 120)
    matrices, matrix_logs = make_matrices_and_logs(6, log_condition_numbers)
    assert 20 < compute_series_logs(matrices).is_skipped.sum() < 100

    component_scales = np.array([1.0, 1e-9, 1e5])[:, None, None]
    operations = Operations(NFoldManifold(SPDMatrices(6), 3))
    (base_row,) = operations.encode_points([component_scales * np.eye(6)])
    rows = operations.encode_points(component_scales * matrices.reshape(40, 3, 6, 6))
    coordinates = TangentSpace(operations, base_row, rows).coordinates.reshape(120, -1)

    scaled_logs = matrix_logs * np.where(np.eye(6), 1, np.sqrt(2))
    expected_coordinates = scaled_logs[:, np.tri(6, dtype=bool)]
    max_errors = np.abs(coordinates - expected_coordinates).max(axis=1)
    # The stored matrix determines its smallest eigenvalue only to this accuracy.
    assert np.all(max_errors < 2e-11 + 1e-15 * np.exp(log_condition_numbers))


def test_affine_spd_kernel_log_matches_geomstats_on_large_sample():
    space, X, _ = make_spd_samples(150, 8, scale=5.0)
    transformer = gm.TangentCoordinates(space).fit(X)
    features = transformer.transform(X)
    base_point = transformer.base_point_
    logs = space.metric.log(X, base_point)
    assert space.metric.norm(logs.mean(axis=0), base_point) < 1e-9
    expected_products = space.metric.inner_product(logs, logs[0], base_point)
    assert_allclose(features @ features[0], expected_products, atol=1e-10)
    assert_allclose(transformer.transform(X[:1]), features[:1], atol=1e-10)


def test_affine_spd_kernel_log_handles_matrices_that_whitening_makes_singular():
    matrices, _ = make_matrices_and_logs(6, [25.0] * 80)
    operations = Operations(SPDMatrices(6))
    rows = operations.encode_points(matrices)
    logs = TangentSpace(operations, rows[0], rows).coordinates
    expected_squares = operations.compute_squared_distances(rows, rows[0])
    assert_allclose(np.sum(logs**2, axis=1), expected_squares, rtol=1e-6, atol=1e-8)
    assert np.isfinite(gm.frechet_mean(SPDMatrices(6), matrices, tol=1e-4)).all()
