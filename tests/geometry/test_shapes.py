import pickle

import numpy as np
import pytest
from geomstats.geometry.nfold_manifold import NFoldManifold
from numpy.testing import assert_allclose
from sklearn.base import clone
from spaces import make_kendall_space
from specimens import apply_random_poses, make_specimens

import geomstats_msvm as gm

parametrize_dim = pytest.mark.parametrize("dim", [2, 3])
parametrize_size = pytest.mark.parametrize("size", [False, True])


def compute_centroid_sizes(X):
    return np.linalg.norm(X - X.mean(axis=-2, keepdims=True), axis=(-2, -1))


def test_centroid_size_of_rectangle_is_its_diagonal_in_any_position():
    rectangle = np.array([[0, 0], [6, 0], [6, 8], [0, 8]])
    assert_allclose(gm.centroid_size([rectangle, 2 * rectangle - 7]), [10, 20])


@parametrize_dim
@parametrize_size
def test_shape_space_has_kendall_distance_plus_log_size(dim, size):
    X, _ = make_specimens(8, 6, dim)
    base_point, points = X[0], X[1:]
    kendall_space = make_kendall_space(6, dim)
    preshapes = kendall_space.projection(X)
    expected = kendall_space.metric.squared_dist(preshapes[1:], preshapes[0])
    if size:
        size_ratios = compute_centroid_sizes(points) / compute_centroid_sizes(
            base_point
        )
        expected += np.log(size_ratios) ** 2

    metric = gm.shape_space(6, dim, size).metric
    assert_allclose(metric.squared_dist(points, base_point), expected)
    tangent_vecs = metric.log(points, base_point)
    assert_allclose(metric.squared_norm(tangent_vecs, base_point), expected)
    assert metric.dist(metric.exp(tangent_vecs, base_point), points).max() < 1e-12
    (midpoint,) = metric.geodesic(base_point, points[0])(0.5)
    assert_allclose(metric.squared_dist(midpoint, X[:2]), expected[0] / 4)


@pytest.mark.parametrize(
    ("dim", "size", "expected_dim"),
    [(2, False, 8), (2, True, 9), (3, False, 11), (3, True, 12)],
)
def test_shape_space_dim_excludes_pose_and_optionally_size(dim, size, expected_dim):
    assert gm.shape_space(6, dim, size).dim == expected_dim


@parametrize_dim
@parametrize_size
def test_shape_space_recognises_points_and_tangent_vectors(dim, size):
    X, _ = make_specimens(8, 6, dim)
    space = gm.shape_space(6, dim, size)
    constant_rows = np.ones((6, dim))
    assert space.belongs(X).all()
    assert not space.belongs(constant_rows)
    assert space.is_tangent(space.metric.log(X[1:], X[0]), X[0]).all()
    assert not space.is_tangent(constant_rows, X[0])


@parametrize_dim
def test_shape_space_norm_of_any_displacement_matches_geomstats(dim):
    X, _ = make_specimens(2, 6, dim)
    kendall_space = make_kendall_space(6, dim)
    base_point = kendall_space.projection(X[0])
    vectors = np.random.default_rng(0).normal(size=(4, 6, dim))
    tangent_vecs = kendall_space.to_tangent(vectors, base_point)
    expected = kendall_space.metric.squared_norm(tangent_vecs, base_point)
    metric = gm.shape_space(6, dim).metric
    assert_allclose(metric.squared_norm(3 * vectors, 3 * base_point + 1), expected)


def test_shape_space_with_many_landmarks_has_small_pickle():
    assert len(pickle.dumps(gm.shape_space(300, 3))) < 1000


@parametrize_size
def test_shape_space_parallel_transport_preserves_geodesic_velocity(size):
    (start, end), _ = make_specimens(2, 5, 3)
    metric = gm.shape_space(5, 3, size).metric
    transported = metric.parallel_transport(
        metric.log(end, start), start, end_point=end
    )
    assert_allclose(transported, -metric.log(start, end), atol=1e-7)


def test_shape_space_survives_clone_and_pickle():
    X, y = make_specimens(20, 5, 2)
    model = clone(gm.TangentDWD(gm.shape_space(5, 2, size=True))).fit(X, y)
    restored_model = pickle.loads(pickle.dumps(model))
    assert repr(restored_model.space) == "shape_space(5, 2, size=True)"
    assert_allclose(restored_model.decision_function(X), model.decision_function(X))


def test_shape_space_random_points_belong():
    space = gm.shape_space(5, 2, size=True)
    assert space.belongs(space.random_point(3)).all()


def test_shape_space_works_as_factor_of_product():
    X, _ = make_specimens(20, 5, 2)
    space = gm.shape_space(5, 2, size=True)
    specimen_pairs = X.reshape(10, 2, 5, 2)
    product_mean = gm.frechet_mean(NFoldManifold(space, 2), specimen_pairs)
    factor_mean = gm.frechet_mean(space, specimen_pairs[:, 1])
    assert space.metric.dist(product_mean[1], factor_mean) < 1e-8


@parametrize_dim
@parametrize_size
@pytest.mark.parametrize("noise_std", [1e-7, 0.1, 0.5])
def test_shape_space_tangent_coordinates_agree_with_metric(dim, size, noise_std):
    X, _ = make_specimens(40, 6, dim, noise_std=noise_std)
    space = gm.shape_space(6, dim, size)
    transformer = gm.TangentCoordinates(space).fit(X)
    mean = transformer.base_point_
    tangent_vecs = space.metric.log(X, mean)
    assert space.metric.norm(tangent_vecs.mean(axis=0), mean) < 1e-7 * noise_std

    features = transformer.transform(X)
    expected_products = space.metric.inner_product(tangent_vecs, tangent_vecs[0], mean)
    assert_allclose(
        features @ features[0], expected_products, atol=1e-7 * expected_products.max()
    )
    assert space.metric.dist(transformer.inverse_transform(features), X).max() < 1e-9


@parametrize_size
@pytest.mark.parametrize("estimator_class", [gm.TangentDWD, gm.ManifoldDWD])
def test_shape_space_decisions_do_not_depend_on_units_or_poses(estimator_class, size):
    X, y = make_specimens(30, 6, 3)
    X_moved = 1e-6 * apply_random_poses(X, seed=1)
    model = estimator_class(gm.shape_space(6, 3, size))
    original_scores = model.fit(X, y).decision_function(X)
    moved_scores = model.fit(X_moved, y).decision_function(X_moved)
    assert_allclose(original_scores, moved_scores, atol=1e-4 * np.ptp(original_scores))


def test_shape_space_size_is_last_factor_and_varies_along_geodesic():
    X, y = make_specimens(60, 5, 2, noise_std=0.02, log_size_difference=0.5)
    space = gm.shape_space(5, 2, size=True)
    factor_indices = gm.TangentCoordinates(space).fit(X).factors_
    assert factor_indices.tolist() == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5]

    model = gm.GeodesicMeanDifference(space).fit(X, y)
    assert gm.factor_shares(model)[5] > 0.99
    geodesic = model.separating_geodesic()
    end_sizes = compute_centroid_sizes(geodesic.points(geodesic.ends))
    log_sizes = np.log(compute_centroid_sizes(X))
    assert_allclose(
        np.log(end_sizes), [log_sizes[y == label].mean() for label in (0, 1)]
    )


def test_shape_space_balancing_gives_shape_and_size_unit_variance():
    X, _ = make_specimens(30, 5, 3, log_size_difference=2)
    space = gm.shape_space(5, 3, size=True)
    features = gm.TangentCoordinates(space, balance_factors=True).fit_transform(X)
    variances = features.var(axis=0)
    assert_allclose([variances[:-1].sum(), variances[-1]], 1)


@pytest.mark.parametrize(
    ("n_landmarks", "dim", "size", "message"),
    [
        (2, 2, False, "n_landmarks"),
        (3, 72, False, "dim must"),
        (5, 2, "yes", "size must"),
    ],
)
def test_shape_space_rejects_invalid_arguments(n_landmarks, dim, size, message):
    with pytest.raises(ValueError, match=message):
        gm.shape_space(n_landmarks, dim, size)
