"""The Fréchet mean, against its first-order condition and closed forms."""

import numpy as np
import pytest
from geomstats.geometry.euclidean import Euclidean, EuclideanMetric
from geomstats.geometry.grassmannian import Grassmannian
from geomstats.geometry.hypersphere import Hypersphere
from geomstats.geometry.nfold_manifold import NFoldManifold
from geomstats.geometry.poincare_ball import PoincareBall
from geomstats.geometry.spd_matrices import SPDBuresWassersteinMetric, SPDMatrices
from geomstats.geometry.special_orthogonal import SpecialOrthogonal
from geomstats.geometry.stiefel import Stiefel
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation
from sklearn.exceptions import ConvergenceWarning
from spaces import (
    ManifoldSamples,
    equip_space,
    force_generic_kernel,
    make_kendall_space,
    make_mrep_samples,
    make_samples_near,
    make_spd_samples,
    make_sphere_samples,
)
from threadpoolctl import threadpool_info, threadpool_limits

from geomstats_msvm import ManifoldDWD, frechet_mean, shape_space
from geomstats_msvm.numerics.manifold.mean import approximate_mean, compute_frechet_mean
from geomstats_msvm.numerics.manifold.operations import Operations


def make_shape_samples(ambient_dim):
    space = make_kendall_space(6, ambient_dim)
    base_point = space.projection(
        np.random.default_rng(0).normal(size=(6, ambient_dim))
    )
    X, y = make_samples_near(space, base_point, 20, scale=0.6)
    return ManifoldSamples(space=space, X=X, y=y)


def make_dispersed_samples(space, base_point):
    X, y = make_samples_near(space, base_point, 10, scale=0.8)
    return ManifoldSamples(space=space, X=X, y=y)


def make_bures_wasserstein_samples(size, is_generic=False):
    samples = make_spd_samples(20, size)
    equip_space(samples.space, SPDBuresWassersteinMetric)
    if is_generic:
        force_generic_kernel(samples.space)
    return samples


SAMPLE_FACTORIES = {
    "sphere": lambda: make_sphere_samples(30, 2, scale=1.0),
    "spd 3": lambda: make_spd_samples(20, 3, scale=5.0),
    "spd 6": lambda: make_spd_samples(20, 6, scale=8.0),
    "kendall 2": lambda: make_shape_samples(2),
    "kendall 3": lambda: make_shape_samples(3),
    "m-reps": lambda: make_mrep_samples(20, 3),
    "generic": lambda: make_bures_wasserstein_samples(3, is_generic=True),
    "bures-wasserstein": lambda: make_bures_wasserstein_samples(5),
    "rotations": lambda: make_dispersed_samples(
        SpecialOrthogonal(3), np.diag([1.0, -1, -1])
    ),
    "grassmannian": lambda: make_dispersed_samples(
        Grassmannian(5, 2), np.diag([0.0, 1, 0, 1, 0])
    ),
    "stiefel": lambda: make_dispersed_samples(Stiefel(5, 2), np.eye(5, 2)),
}


@pytest.mark.parametrize("space_name", SAMPLE_FACTORIES)
def test_frechet_mean_has_zero_gradient_and_ignores_sample_order(space_name):
    space, X, _ = SAMPLE_FACTORIES[space_name]()
    metric = space.metric
    weights = np.random.default_rng(0).uniform(0.1, 2, len(X))
    mean_point = frechet_mean(space, X, weights)
    logs = metric.log(X, mean_point)
    gradient_norm = metric.norm(np.average(logs, axis=0, weights=weights), mean_point)
    assert gradient_norm < 1e-8 * metric.norm(logs, mean_point).mean()

    reversed_mean = frechet_mean(space, X[::-1], 7 * weights[::-1])
    assert metric.norm(metric.log(reversed_mean, mean_point), mean_point) < 1e-8


def test_frechet_mean_of_tensor_field_is_voxelwise_across_blocks():
    tensor_fields = make_spd_samples(6 * 3000, 3).X.reshape(6, 3000, 3, 3)
    mean_field = frechet_mean(NFoldManifold(SPDMatrices(3), 3000), tensor_fields)
    for voxel_index in (0, 1499, 1500, 2999):
        expected_mean = frechet_mean(SPDMatrices(3), tensor_fields[:, voxel_index])
        assert_allclose(mean_field[voxel_index], expected_mean, atol=1e-8)


def test_frechet_mean_weights_angles_across_the_branch_cut():
    angles = np.radians([170.0, -160.0])
    X = np.column_stack([np.cos(angles), np.sin(angles)])
    assert_allclose(frechet_mean(Hypersphere(1), X, [2, 1]), [-1, 0], atol=1e-12)


def test_frechet_mean_of_antipodal_points_is_on_their_equator():
    mean_point = frechet_mean(Hypersphere(2), [[0, 0, 1], [0, 0, -1]])
    assert abs(mean_point[2]) < 1e-9


def test_frechet_mean_is_equivariant_to_units():
    space, X, _ = make_spd_samples(10, 4)
    scaled_mean = frechet_mean(space, 1e-26 * X)
    assert_allclose(1e26 * scaled_mean, frechet_mean(space, X), atol=1e-10)


def test_frechet_mean_warns_at_max_iter():
    space, X, _ = make_sphere_samples(30, 2, scale=1.0)
    with pytest.warns(ConvergenceWarning, match="mean did not converge"):
        frechet_mean(space, X, max_iter=1)


def test_frechet_mean_stops_early_if_logs_are_noisy():
    rng = np.random.default_rng(0)

    class NoisyMetric(EuclideanMetric):
        def log(self, point, base_point):
            return point - base_point + 1e-3 * rng.normal(size=point.shape)

    X = rng.normal(size=(10, 3))
    with pytest.warns(ConvergenceWarning, match=r"in [2-6]\d (steps|iterations)"):
        mean_point = frechet_mean(equip_space(Euclidean(3), NoisyMetric), X)
    assert_allclose(mean_point, X.mean(axis=0), atol=1e-2)


def test_compute_frechet_mean_of_subset_reports_its_variance():
    space, X, y = make_mrep_samples(12, 3)
    operations = Operations(space)
    rows = operations.encode_points(X)
    result = compute_frechet_mean(operations, rows, subset=y == 1, initial_row=rows[0])
    (mean_point,) = operations.decode_rows(result.row[None])
    logs = space.metric.log(X[y == 1], mean_point)
    assert result.converged
    assert space.metric.norm(logs.mean(axis=0), mean_point) < 1e-8
    assert_allclose(result.variance, space.metric.squared_norm(logs, mean_point).mean())


def test_approximate_mean_on_sphere_is_normalised_extrinsic_mean():
    space, X, _ = make_sphere_samples(10, 2)
    operations = Operations(space)
    mean_row = approximate_mean(operations, operations.encode_points(X))
    expected_point = X.sum(axis=0) / np.linalg.norm(X.sum(axis=0))
    assert_allclose(operations.decode_rows(mean_row[None])[0], expected_point)


def test_manifold_dwd_is_independent_of_thread_limit_and_restores_it():
    space, X, y = make_spd_samples(200, 24, scale=4.0)
    scores_by_limit = {}
    for thread_limit in (1, 2):
        with threadpool_limits(thread_limit):
            initial_thread_info = threadpool_info()
            model = ManifoldDWD(space).fit(X, y)
            scores_by_limit[thread_limit] = model.decision_function(X)
            assert threadpool_info() == initial_thread_info
    assert_array_equal(scores_by_limit[1], scores_by_limit[2])


def make_tied_points(space_name, n_points):
    """Return a space and points that an isometry permutes, so that none is central."""
    angles = 2 * np.pi * np.arange(n_points) / n_points
    offsets = 0.3 * np.column_stack([np.cos(angles), np.sin(angles)])
    if space_name == "generic":
        return PoincareBall(2), offsets
    if space_name == "stiefel":
        rotation_vecs = np.column_stack([offsets, np.zeros(n_points)])
        return Stiefel(3, 2), Rotation.from_rotvec(rotation_vecs).as_matrix()[..., :2]
    # Each shape is a regular polygon with a different vertex moved outwards.
    vertex_angles = 2 * np.pi * np.arange(6) / 6
    polygon = np.column_stack([np.cos(vertex_angles), np.sin(vertex_angles)])
    radii = 1 + 0.5 * np.eye(6)[:: 6 // n_points]
    return shape_space(6, 2), radii[..., None] * polygon


@pytest.mark.parametrize("n_points", [2, 3])
@pytest.mark.parametrize("space_name", ["generic", "stiefel", "shape"])
def test_approximate_mean_averages_tied_points_in_any_order(space_name, n_points):
    space, X = make_tied_points(space_name, n_points)
    operations = Operations(space)
    rows = operations.encode_points(X)
    frechet_mean = compute_frechet_mean(operations, rows).row
    for shift in range(n_points):
        mean_row = approximate_mean(operations, np.roll(rows, shift, axis=0))
        squared_error = operations.compute_squared_distances(
            mean_row[None], frechet_mean
        )
        # The logs of geomstats' Poincaré ball have errors of about 1e-9.
        assert squared_error < 1e-16


def make_bures_wasserstein_space(size):
    return equip_space(SPDMatrices(size), SPDBuresWassersteinMetric)


@pytest.mark.parametrize("unit", [1.0, 1e-24])
@pytest.mark.parametrize(
    ("space", "scale", "max_iter"),
    [
        (SPDMatrices(3), 0.5, 3),
        (SPDMatrices(3), 6.0, 9),
        (make_bures_wasserstein_space(8), 6.0, 5),
    ],
)
def test_newton_steps_converge_to_mean_in_few_iterations(space, scale, max_iter, unit):
    X = make_spd_samples(40, space.n, scale=scale).X
    operations = Operations(space)
    result = compute_frechet_mean(operations, operations.encode_points(unit * X))
    assert result.converged
    assert result.n_iter <= max_iter
    mean_point = operations.decode_rows(result.row[None])[0] / unit
    mean_log = space.metric.log(X, mean_point).mean(axis=0)
    assert space.metric.norm(mean_log, mean_point) < 1e-9


@pytest.mark.parametrize("smallest_variance", [1e-6, 1e-20])
def test_bures_wasserstein_mean_of_commuting_matrices_averages_their_roots(
    smallest_variance,
):
    rng = np.random.default_rng(0)
    variances = rng.lognormal(sigma=3, size=(10, 4)) * np.geomspace(
        1, smallest_variance, 4
    )
    operations = Operations(make_bures_wasserstein_space(4))
    rows = operations.encode_points(variances[..., None] * np.eye(4))
    result = compute_frechet_mean(operations, rows)
    assert result.converged
    assert_allclose(
        operations.decode_rows(result.row[None])[0].diagonal(),
        np.sqrt(variances).mean(axis=0) ** 2,
    )
