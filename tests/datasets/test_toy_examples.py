import numpy as np
import pytest
from geomstats.geometry.euclidean import Euclidean
from geomstats.geometry.hypersphere import Hypersphere
from geomstats.geometry.product_manifold import ProductManifold
from scipy.optimize import linprog

from geomstats_msvm import make_cylinder_example, make_sphere_example

SPHERE = Hypersphere(2)


def compute_sphere_mean(points):
    """Compute the Fréchet mean by fixed-point iteration."""
    mean = points.mean(axis=0)
    mean /= np.linalg.norm(mean)
    for _ in range(50):
        mean = SPHERE.metric.exp(SPHERE.metric.log(points, mean).mean(axis=0), mean)
    return mean


def is_separable_in_tangent_space(X, y, base_point):
    """Test by linear programming whether a line separates the classes' logs."""
    tangent_basis = np.linalg.svd(base_point[None]).Vh[1:]
    features = SPHERE.metric.log(X, base_point) @ tangent_basis.T
    signed_rows = (1 - 2 * y)[:, None] * np.c_[features, np.ones(len(y))]
    solution = linprog(
        np.zeros(3), A_ub=signed_rows, b_ub=-np.ones(len(y)), bounds=(None, None)
    )
    return solution.success


def compute_class_means(X, y):
    return np.array([X[y == label].mean(axis=0) for label in (0, 1)])


@pytest.mark.parametrize("seed", range(10))
def test_make_sphere_example_is_separable_at_class_mean_but_not_overall_mean(seed):
    X, y = make_sphere_example(random_state=seed)
    assert SPHERE.belongs(X).all()
    assert is_separable_in_tangent_space(X, y, compute_sphere_mean(X[y == 0]))
    assert not is_separable_in_tangent_space(X, y, compute_sphere_mean(X))


@pytest.mark.parametrize("seed", range(10))
def test_make_cylinder_example_is_misclassified_only_when_unrolled(seed):
    X, y = make_cylinder_example(random_state=seed)
    cylinder = ProductManifold([Hypersphere(1), Euclidean(1)], point_ndim=1)
    assert cylinder.belongs(X).all()

    X_unrolled = np.c_[np.arctan2(X[:, 1], X[:, 0]), X[:, 2]]
    unrolled_distances = [
        np.linalg.norm(X_unrolled - mean, axis=1)
        for mean in compute_class_means(X_unrolled, y)
    ]
    assert (np.argmin(unrolled_distances, axis=0) != y).any()

    class_means = compute_class_means(X, y)
    class_means[:, :2] /= np.linalg.norm(class_means[:, :2], axis=1, keepdims=True)
    geodesic_distances = [cylinder.metric.dist(X, mean) for mean in class_means]
    assert (np.argmin(geodesic_distances, axis=0) == y).all()


def test_make_sphere_example_splits_total_between_classes():
    _, y = make_sphere_example(7)
    assert np.bincount(y).tolist() == [3, 4]


@pytest.mark.parametrize("n_samples", [1, (0, 3), (2, 3, 4), 2.5, "ten"])
def test_make_cylinder_example_rejects_invalid_n_samples(n_samples):
    with pytest.raises(ValueError, match="n_samples"):
        make_cylinder_example(n_samples)
