import numpy as np
import pytest
from geomstats.geometry.hypersphere import Hypersphere
from numpy.testing import assert_allclose, assert_array_equal

from geomstats_msvm import make_gaussian_classes, make_sphere_classes

parametrize_generator = pytest.mark.parametrize(
    "make_classes", [make_gaussian_classes, make_sphere_classes]
)


def assert_tangent_gaussian(points, mean_longitude, variance):
    """Assert the mean and covariance of the points' logs at a point of the equator."""
    mean = np.array([np.cos(mean_longitude), np.sin(mean_longitude), 0])
    tangent_vecs = Hypersphere(2).metric.log(points.reshape(-1, 3), mean)
    expected_covariance = variance * (np.eye(3) - np.outer(mean, mean))
    assert_allclose(tangent_vecs.mean(axis=0), 0, atol=0.02)
    assert_allclose(np.cov(tangent_vecs.T), expected_covariance, atol=0.06 * variance)


def test_make_gaussian_classes_has_requested_moments():
    variances = (20, 4, 1)
    X, y = make_gaussian_classes(
        n_samples=(200, 300, 100),
        n_features=400,
        gap=1.5,
        variances=variances,
        n_informative=100,
        random_state=0,
    )
    assert np.bincount(y).tolist() == [200, 300, 100]
    for label, variance in enumerate(variances):
        assert X[y == label, :100].mean() == pytest.approx(1.5 * label, abs=0.1)
        assert X[y == label, 100:].mean() == pytest.approx(0, abs=0.1)
        assert X[y == label, 100:].var() == pytest.approx(variance, rel=0.03)


def test_make_sphere_classes_has_requested_moments_in_tangent_space():
    X, y = make_sphere_classes(
        n_samples=(100, 100),
        n_spheres=200,
        gap=0.7,
        variances=(0.04, 0.25),
        n_informative=150,
        random_state=0,
    )
    assert_allclose(np.linalg.norm(X, axis=-1), 1)
    assert_tangent_gaussian(X[y == 0], mean_longitude=0, variance=0.04)
    assert_tangent_gaussian(X[y == 1, :150], mean_longitude=0.7, variance=0.25)
    assert_tangent_gaussian(X[y == 1, 150:], mean_longitude=0, variance=0.25)


def test_make_sphere_classes_applies_scales_and_dependence():
    scales = np.array([1, 2, 0.5, 1])
    X, y = make_sphere_classes(
        n_samples=(20_000, 20_000),
        n_spheres=4,
        gap=0.1,
        variances=1e-4,
        random_state=0,
        scales=scales,
        correlation=0.6,
        shared=0.25,
    )
    mean_longitudes = np.arcsin(X[y == 1, :, 1]).mean(axis=0)
    assert_allclose(mean_longitudes, 0.1 * scales, atol=1e-3)
    lags = np.abs(np.subtract.outer(range(4), range(4)))
    correlations = np.cov(X[..., 2].T / scales[:, None]) / 1e-4
    assert_allclose(correlations, 0.75 * 0.6**lags + 0.25, atol=0.03)


@parametrize_generator
def test_class_generator_output_is_determined_by_random_state(make_classes):
    X, _ = make_classes((3, 4), 5, random_state=1)
    X_same_seed, _ = make_classes((3, 4), 5, random_state=1)
    X_other_seed, _ = make_classes((3, 4), 5, random_state=2)
    assert_array_equal(X, X_same_seed)
    assert not np.allclose(X, X_other_seed)


@parametrize_generator
@pytest.mark.parametrize(
    ("n_samples", "n_factors", "options", "message"),
    [
        (10, 5, {}, "n_samples"),
        ((3, 0), 5, {}, "n_samples"),
        ((3, 3), 0, {}, "n_features|n_spheres"),
        ((3, 3), 5, {"gap": np.nan}, "gap"),
        ((3, 3), 5, {"variances": (1, 2, 3)}, "variances"),
        ((3, 3), 5, {"variances": -1}, "variances"),
        ((3, 3), 5, {"n_informative": 6}, "n_informative"),
    ],
)
def test_class_generator_names_invalid_argument(
    make_classes, n_samples, n_factors, options, message
):
    with pytest.raises(ValueError, match=message):
        make_classes(n_samples, n_factors, **options)


@pytest.mark.parametrize(
    ("name", "value"), [("scales", [1, 2]), ("correlation", 1.5), ("shared", -1)]
)
def test_make_sphere_classes_names_invalid_dependence_argument(name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        make_sphere_classes((2, 2), 4, **{name: value})
