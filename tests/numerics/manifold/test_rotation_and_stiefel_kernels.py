"""The kernels of rotations, rigid motions, orthonormal frames and subspaces.

Most cases are near the cut locus, where geomstats cannot serve as the reference.
"""

import pickle

import numpy as np
import pytest
from geomstats.geometry.grassmannian import Grassmannian
from geomstats.geometry.nfold_manifold import NFoldManifold
from geomstats.geometry.special_euclidean import SpecialEuclidean
from geomstats.geometry.special_orthogonal import SpecialOrthogonal
from geomstats.geometry.stiefel import Stiefel
from numpy.testing import assert_allclose
from scipy.linalg import block_diag, expm
from scipy.spatial.transform import Rotation
from scipy.stats import special_ortho_group
from spaces import make_gaussian_samples, make_samples_near

import geomstats_msvm as gm
from geomstats_msvm.numerics.manifold.operations import Operations
from geomstats_msvm.numerics.manifold.tangent_space import CommonAxes, TangentSpace
from geomstats_msvm.numerics.manifold.transport import transport_rows

ANGLES = [0.0, 1e-9, 1.0, np.pi - 1e-2, np.pi - 1e-5, np.pi - 1e-9, np.pi]


def compute_round_trip(space, base_point, points):
    """Return the norms of the points' logs, and the exponentials of those logs."""
    operations = Operations(space)
    (base_row,) = operations.encode_points([base_point])
    tangent_space = TangentSpace(operations, base_row, operations.encode_points(points))
    logs = tangent_space.coordinates
    return np.linalg.norm(logs, axis=1), operations.decode_rows(tangent_space.exp(logs))


def make_rotation_samples(n_samples):
    """Return a `Rotation` with samples around nearly a half turn, and their labels."""
    rotation_vecs, y = make_gaussian_samples(n_samples, 3)
    central_rotation = Rotation.from_rotvec([0, 3.0, 0])
    return central_rotation * Rotation.from_rotvec(0.5 * rotation_vecs), y


def make_homogeneous_matrices(rotations, translations):
    matrices = np.tile(np.eye(4), (len(rotations), 1, 1))
    matrices[:, :3, :3] = rotations.as_matrix()
    matrices[:, :3, 3] = translations
    return matrices


@pytest.mark.parametrize("angle", ANGLES)
def test_quaternion_kernel_round_trips_up_to_a_half_turn(angle):
    base_rotation = Rotation.random(random_state=0)
    rotation_axes = np.vstack([np.eye(3), [0.6, 0, -0.8]])
    rotations = base_rotation * Rotation.from_rotvec(angle * rotation_axes)

    log_norms, matrices = compute_round_trip(
        SpecialOrthogonal(3), base_rotation, rotations
    )
    assert_allclose(log_norms, angle, atol=1e-14)
    assert_allclose(matrices, rotations.as_matrix(), atol=1e-14)

    log_norms, rotation_vecs = compute_round_trip(
        SpecialOrthogonal(3, "vector"), base_rotation, rotations
    )
    assert_allclose(log_norms, angle, atol=1e-14)
    residual_rotations = Rotation.from_rotvec(rotation_vecs) * rotations.inv()
    assert residual_rotations.magnitude().max() < 1e-14

    base_motion = block_diag(base_rotation.as_matrix(), 1)
    motions = make_homogeneous_matrices(rotations, [3, 0, 4])
    log_norms, matrices = compute_round_trip(SpecialEuclidean(3), base_motion, motions)
    assert_allclose(log_norms**2, 2 * angle**2 + 25)
    assert_allclose(matrices, motions, atol=1e-14)


@pytest.mark.parametrize("first_angle", ANGLES)
@pytest.mark.parametrize("second_angle", [0.4, np.pi - 2e-5, np.pi])
def test_stiefel_kernel_round_trips_rotations_up_to_two_half_turns(
    first_angle, second_angle
):
    base_point, schur_vectors = special_ortho_group.rvs(5, 2, random_state=0)
    unit_generator = np.array([[0, -1], [1, 0]])
    block_log = block_diag(
        first_angle * unit_generator, second_angle * unit_generator, 0
    )
    point = base_point @ expm(schur_vectors @ block_log @ schur_vectors.T)
    log_norms, round_trip_points = compute_round_trip(
        SpecialOrthogonal(5), base_point, [point]
    )
    assert_allclose(log_norms, np.hypot(first_angle, second_angle))
    assert_allclose(round_trip_points[0], point, atol=1e-11)


@pytest.mark.parametrize("angle", ANGLES)
def test_stiefel_kernel_of_rank_one_matches_sphere(angle):
    point = np.array([[np.cos(angle)], [0.6 * np.sin(angle)], [0.8 * np.sin(angle)]])
    log_norms, round_trip_points = compute_round_trip(
        Stiefel(3, 1), np.eye(3, 1), [point]
    )
    assert_allclose(log_norms, angle, atol=1e-12)
    assert_allclose(round_trip_points[0], point, atol=1e-11)


@pytest.mark.parametrize(("size", "rank"), [(3, 2), (4, 2), (5, 3), (10, 3)])
def test_stiefel_kernel_round_trips_uniformly_distributed_points(size, rank):
    points = special_ortho_group.rvs(size, 100, random_state=0)[..., :rank]
    base_point = points[0]
    points[1] = -base_point
    points[2] = base_point[:, ::-1]
    _, round_trip_points = compute_round_trip(Stiefel(size, rank), base_point, points)
    assert_allclose(round_trip_points, points, atol=1e-8)


def test_sphere_angles_kernel_averages_planar_rotations_across_the_branch_cut():
    space = SpecialOrthogonal(2, "vector")
    assert_allclose(gm.frechet_mean(space, [[3.0], [-2.8]]), 0.1 - np.pi)


def test_tangent_coordinates_of_rotations_are_rotation_vectors_from_the_mean():
    rotations, _ = make_rotation_samples(10)
    transformer = gm.TangentCoordinates(SpecialOrthogonal(3)).fit(rotations)
    mean_rotation = Rotation.from_matrix(transformer.base_point_)
    expected_features = (mean_rotation.inv() * rotations).as_rotvec()
    assert_allclose(transformer.transform(rotations), expected_features, atol=1e-12)
    assert_allclose(expected_features.mean(axis=0), 0, atol=1e-9)


@pytest.mark.parametrize("point_type", ["matrix", "vector"])
def test_validate_points_accepts_scipy_rotations(point_type):
    rotations, y = make_rotation_samples(12)
    space = SpecialOrthogonal(3, point_type)
    X = rotations.as_matrix() if point_type == "matrix" else rotations.as_rotvec()
    expected_scores = gm.ManifoldDWD(space).fit(X, y).decision_function(X)
    for scipy_input in (rotations, list(rotations)):
        model = pickle.loads(pickle.dumps(gm.ManifoldDWD(space).fit(scipy_input, y)))
        assert_allclose(model.decision_function(scipy_input), expected_scores)
        assert not len(gm.screen_samples(space, scipy_input).outliers)

    product_space = NFoldManifold(space, 3)
    rotation_triples = [rotations[start : start + 3] for start in range(0, 12, 3)]
    assert_allclose(
        gm.frechet_mean(product_space, rotation_triples),
        gm.frechet_mean(product_space, X.reshape((4, *product_space.shape))),
    )


def test_balance_factors_makes_rigid_motions_independent_of_length_unit():
    rotations, y = make_rotation_samples(20)
    translations = make_gaussian_samples(20, 3, seed=1).X
    X_metres = make_homogeneous_matrices(rotations, translations)
    X_millimetres = make_homogeneous_matrices(rotations, 1000 * translations)
    model = gm.ManifoldDWD(SpecialEuclidean(3), balance_factors=True)
    assert_allclose(
        model.fit(X_metres, y).decision_function(X_metres),
        model.fit(X_millimetres, y).decision_function(X_millimetres),
        atol=1e-8,
    )
    transformer = gm.TangentCoordinates(SpecialEuclidean(3)).fit(X_metres)
    assert transformer.factors_.tolist() == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize(
    ("space", "base_point"),
    [
        (SpecialOrthogonal(3), np.eye(3)),
        (SpecialOrthogonal(4), np.eye(4)),
        (Grassmannian(5, 2), np.diag([1.0, 1, 0, 0, 0])),
    ],
)
def test_transport_rows_matches_parallel_transport_of_geomstats(space, base_point):
    X = make_samples_near(space, base_point, 3, scale=0.7).X
    start_point, end_point, point = X
    metric = space.metric
    transported_vec = metric.parallel_transport(
        metric.log(point, start_point), start_point, end_point=end_point
    )
    operations = Operations(space)
    rows = operations.encode_points(X)
    transported_rows = transport_rows(
        operations, rows[2:], start_rows=rows[:1], end_row=rows[1]
    )
    assert_allclose(
        operations.decode_rows(transported_rows)[0],
        metric.exp(transported_vec, end_point),
        atol=1e-9,
    )


def test_grassmann_kernel_transports_axes_between_orthogonal_subspaces():
    operations = Operations(Grassmannian(3, 1))
    rows = operations.encode_points([np.diag(axis) for axis in np.eye(3)])
    tangent_space = TangentSpace(
        operations, rows[0], rows[1:], common_axes=CommonAxes(rows[1])
    )
    logs = tangent_space.coordinates
    assert_allclose(logs @ logs.T, np.pi**2 / 2 * np.eye(2), atol=1e-12)


def replace_sample_2(X, point):
    X = X.copy()
    X[2] = point
    return X


ROTATIONS, _ = make_rotation_samples(4)
SO3_POINTS = ROTATIONS.as_matrix()
SO4_POINTS = special_ortho_group.rvs(4, 4, random_state=0)
SE3_POINTS = make_homogeneous_matrices(ROTATIONS, [1, 2, 3])
STIEFEL_POINTS = SO3_POINTS[..., :2]
GRASSMANN_POINTS = STIEFEL_POINTS @ STIEFEL_POINTS.mT


@pytest.mark.parametrize(
    ("space", "X"),
    [
        (SpecialOrthogonal(3), SO3_POINTS),
        (SpecialOrthogonal(4), SO4_POINTS),
        (SpecialEuclidean(3), SE3_POINTS),
        (Stiefel(3, 2), STIEFEL_POINTS),
        (Grassmannian(3, 2), GRASSMANN_POINTS),
    ],
)
def test_encode_points_projects_rounded_points_and_rejects_others(space, X):
    operations = Operations(space)
    projected_points = operations.decode_rows(operations.encode_points(X.round(5)))
    assert space.belongs(projected_points, atol=1e-10).all()
    assert_allclose(projected_points, X, atol=2e-5)
    for invalid_point in (1.01 * X[2], 0.0, np.nan):
        with pytest.raises(ValueError, match=r"^X: sample 2: it [^\n]*$"):
            operations.encode_points(replace_sample_2(X, invalid_point))


@pytest.mark.parametrize(
    ("space", "X", "invalid_point", "expected_reason"),
    [
        (SpecialOrthogonal(3), SO3_POINTS, -SO3_POINTS[2], "reflection"),
        (SpecialOrthogonal(4), SO4_POINTS, SO4_POINTS[2, [1, 0, 2, 3]], "reflection"),
        (SpecialOrthogonal(3, "vector"), np.ones((4, 3)), np.degrees(1), "radians"),
        (SpecialEuclidean(3), SE3_POINTS, SE3_POINTS[2].T, "transpose"),
        (Grassmannian(3, 2), GRASSMANN_POINTS, np.eye(3), "rank 2"),
    ],
)
def test_encode_points_names_common_input_errors(
    space, X, invalid_point, expected_reason
):
    with pytest.raises(ValueError, match=f"sample 2: .*{expected_reason}"):
        gm.frechet_mean(space, replace_sample_2(X, invalid_point))


def test_manifold_dwd_converges_on_real_postures_a_half_turn_apart(shared_data):
    with np.load(shared_data / "drill-rotations/drill.npz") as drill_data:
        X, y = drill_data["X"], drill_data["y"]
    model = gm.ManifoldDWD(NFoldManifold(SpecialOrthogonal(3), 3))
    scores = model.fit(X, y).decision_function(X)
    reversed_fit_scores = model.fit(X[::-1], y[::-1]).decision_function(X)
    assert model.n_iter_ < 100
    assert_allclose(scores, reversed_fit_scores, atol=1e-6)
