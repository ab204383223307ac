"""Degenerate inputs, each of which needs one safeguard of the manifold operations."""

import numpy as np
import pytest
from geomstats.geometry.hypersphere import Hypersphere
from geomstats.geometry.spd_matrices import SPDBuresWassersteinMetric, SPDMatrices
from numpy.testing import assert_allclose
from scipy.stats import ortho_group
from spaces import equip_space

import geomstats_msvm as gm
from geomstats_msvm.numerics.manifold.operations import Operations
from geomstats_msvm.numerics.manifold.transport import transport_rows


def make_bures_wasserstein_operations(matrix_size):
    return Operations(equip_space(SPDMatrices(matrix_size), SPDBuresWassersteinMetric))


def transport_point(operations, point, start_point, end_point):
    rows = operations.encode_points([point, start_point, end_point])
    transported_rows = transport_rows(operations, rows[:1], rows[1:2], rows[2])
    return operations.decode_rows(transported_rows)[0]


def test_frechet_mean_converges_for_points_all_over_sphere():
    rng = np.random.default_rng(29)
    noise = 3.0 * rng.normal(size=(30, 3))
    class_offsets = 0.5 * rng.normal(size=(2, 3))
    X = noise + class_offsets[np.arange(30) % 2] + [0, 0, 1]
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    sphere = Hypersphere(2)

    tangent_vecs = sphere.metric.log(X, gm.frechet_mean(sphere, X))

    assert_allclose(tangent_vecs.mean(axis=0), 0, atol=1e-8)


def test_frechet_mean_of_square_on_equator_is_pole():
    X = np.vstack([np.eye(3)[:2], -np.eye(3)[:2]])
    mean_point = gm.frechet_mean(Hypersphere(2), X)
    assert_allclose(np.abs(mean_point), [0, 0, 1], atol=1e-8)


def test_transport_rows_to_antipode_keeps_point_on_equator():
    transported = transport_point(
        Operations(Hypersphere(2)),
        point=[1.0, 0, 0],
        start_point=[0, 0, 1.0],
        end_point=[0, 0, -1.0],
    )
    assert_allclose(transported[2], 0, atol=1e-12)
    assert_allclose(np.linalg.norm(transported), 1, atol=1e-12)


def test_transport_rows_by_pole_ladder_avoids_boundary_of_space():
    transported = transport_point(
        make_bures_wasserstein_operations(2),
        point=3.0**2 * np.eye(2),
        start_point=np.eye(2),
        end_point=1.1**2 * np.eye(2),
    )
    # Among multiples of the identity, transport translates the square roots.
    assert_allclose(transported, 3.1**2 * np.eye(2), atol=1e-9)


def test_bures_wasserstein_distance_is_accurate_at_condition_number_1e11():
    eigenvectors = ortho_group.rvs(30, 2, random_state=0)
    X = eigenvectors * np.logspace(0, -11, 30) @ eigenvectors.mT
    operations = make_bures_wasserstein_operations(30)
    rows = operations.encode_points(X)

    squared_dists = operations.compute_squared_distances(rows[1:], rows[0])

    first_root, second_root = np.linalg.cholesky(X)
    nuclear_norm = np.linalg.norm(first_root.T @ second_root, "nuc")
    expected = np.trace(X.sum(axis=0)) - 2 * nuclear_norm
    assert_allclose(squared_dists, expected, rtol=1e-11)


def test_encode_points_rejects_correlation_of_one_up_to_accumulated_rounding():
    correlation = 1 - 2e-14
    with pytest.raises(ValueError, match="perfectly correlated"):
        Operations(SPDMatrices(2)).encode_points([[[1, correlation], [correlation, 1]]])


def test_encode_points_does_not_report_one_infinite_variance_as_fisher_z():
    with pytest.raises(ValueError, match=r"infinity at entry \(0, 0\)"):
        Operations(SPDMatrices(2)).encode_points([np.diag([np.inf, 1])])
