"""How the generic kernel calls a metric, and how a fast kernel replaces it."""

import re
import time
from itertools import count
from unittest.mock import patch

import numpy as np
import pytest
from geomstats.geometry.diffeo import Diffeo
from geomstats.geometry.euclidean import Euclidean, EuclideanMetric
from geomstats.geometry.hypersphere import Hypersphere, HypersphereMetric
from geomstats.geometry.manifold import Manifold
from geomstats.geometry.poincare_ball import PoincareBall
from geomstats.geometry.pullback_metric import PullbackDiffeoMetric
from geomstats.geometry.riemannian_metric import RiemannianMetric
from numpy.testing import assert_allclose
from spaces import (
    equip_space,
    force_generic_kernel,
    make_gaussian_samples,
    make_samples_near,
    make_sphere_samples,
)

import geomstats_msvm as gm
from geomstats_msvm.numerics.manifold import metric_calls, registry
from geomstats_msvm.numerics.manifold.component_batch import make_single_batch
from geomstats_msvm.numerics.manifold.geometry_kernels.euclidean import EuclideanKernel
from geomstats_msvm.numerics.manifold.operations import Operations


def test_generic_kernel_shows_progress_and_duration_for_slow_metric(capsys):
    class SlowMetric(HypersphereMetric):
        def log(self, point, base_point):
            time.sleep(0.005 * len(np.atleast_2d(point)))
            return super().log(point, base_point)

    space, X, _ = make_sphere_samples(50, 2)
    operations = Operations(equip_space(Hypersphere(2), SlowMetric))
    rows = operations.encode_points(X)
    squared_distances = operations.compute_squared_distances(rows[1:], rows[0])
    assert_allclose(squared_distances, space.metric.squared_dist(X[1:], X[0]))
    expected_pattern = r"SlowMetric.log \(at this rate a fit takes about \d+:\d+\).*/49"
    assert re.search(expected_pattern, capsys.readouterr().err)


def test_generic_kernel_batches_calls_silently_for_fast_metric(capsys, monkeypatch):
    monkeypatch.setattr(metric_calls, "perf_counter", count(step=1e-6).__next__)
    space = PoincareBall(10)
    metric = space.metric
    X = make_samples_near(space, np.zeros(10), 40).X
    transformer = gm.TangentCoordinates(space).fit(X)
    with patch.object(metric, "inner_product", wraps=metric.inner_product) as inner_spy:
        transformer.transform(X)
    assert inner_spy.call_count <= 2

    operations = Operations(space)
    rows = operations.encode_points(X)
    with patch.object(metric, "log", wraps=metric.log) as log_spy:
        squared_norms = operations.compute_log_inner_products(
            rows[::-1], rows[::-1], rows
        )
    assert log_spy.call_count <= 3
    assert_allclose(squared_norms, metric.squared_dist(X, X[::-1]))
    assert not capsys.readouterr().err


def test_generic_kernel_passes_one_base_point_at_a_time_to_user_metric():
    class SingleBaseMetric(HypersphereMetric):
        def log(self, point, base_point):
            assert base_point.ndim == 1
            return super().log(point, base_point)

    fast_space, X, y = make_sphere_samples(12, 2)
    user_space = equip_space(Hypersphere(2), SingleBaseMetric)
    adjusted_points = gm.CovariateAdjustment(user_space).fit_transform(X, covariates=y)
    expected_points = gm.CovariateAdjustment(fast_space).fit_transform(X, covariates=y)
    assert_allclose(adjusted_points, expected_points, atol=1e-7)


class SinglePointSphereMetric(RiemannianMetric):
    """Its methods raise an error for most batches."""

    def inner_product(self, tangent_vec_a, tangent_vec_b, base_point=None):
        return float(tangent_vec_a @ tangent_vec_b)

    def log(self, point, base_point):
        cosine = min(point @ base_point, 1.0)
        return (point - cosine * base_point) / np.sinc(np.arccos(cosine) / np.pi)

    def exp(self, tangent_vec, base_point):
        angle = np.sqrt(tangent_vec @ tangent_vec)
        return np.cos(angle) * base_point + np.sinc(angle / np.pi) * tangent_vec


class WholeBatchNormMetric(HypersphereMetric):
    """For a batch, its results have the right shape and wrong values."""

    def log(self, point, base_point):
        sine_vec = self._space.to_tangent(point, base_point)
        return sine_vec / np.sinc(np.arcsin(min(np.linalg.norm(sine_vec), 1)) / np.pi)

    def exp(self, tangent_vec, base_point):
        angle = np.linalg.norm(tangent_vec)
        return np.cos(angle) * base_point + np.sinc(angle / np.pi) * tangent_vec


class FirstAxisMetric(HypersphereMetric):
    """Its inner product is wrong, without an error, for a batch of three vectors."""

    def inner_product(self, tangent_vec_a, tangent_vec_b, base_point=None):
        return np.sum(tangent_vec_a * tangent_vec_b, axis=0)


class BatchOnlyMetric(HypersphereMetric):
    def inner_product(self, tangent_vec_a, tangent_vec_b, base_point=None):
        return np.einsum("nk,nk->n", tangent_vec_a, tangent_vec_b)


class SinglePointSphere(Manifold):
    def __init__(self):
        super().__init__(dim=2, shape=(3,), equip=False)

    def belongs(self, point, atol=1e-12):
        return abs(np.linalg.norm(point) - 1) <= atol

    def projection(self, point):
        return point / np.linalg.norm(point)

    def to_tangent(self, vector, base_point):
        return vector - (vector @ base_point) * base_point

    def is_tangent(self, vector, base_point, atol=1e-12):
        return abs(vector @ base_point) <= atol

    def random_point(self, n_samples=1, bound=1.0):
        return Hypersphere(2).random_point(n_samples)


@pytest.mark.parametrize(
    "space",
    [
        equip_space(Hypersphere(2), SinglePointSphereMetric),
        equip_space(Hypersphere(2), WholeBatchNormMetric),
        equip_space(Hypersphere(2), FirstAxisMetric),
        equip_space(Hypersphere(2), BatchOnlyMetric),
        equip_space(SinglePointSphere(), SinglePointSphereMetric),
    ],
)
def test_generic_kernel_matches_fast_kernel_for_unvectorised_methods(space):
    fast_space, X, y = make_sphere_samples(12, 2, scale=0.3)
    X = X.round(6)
    fast_model = gm.ManifoldDWD(fast_space).fit(X, y)
    model = gm.ManifoldDWD(space).fit(X, y)
    assert_allclose(
        model.decision_function(X), fast_model.decision_function(X), atol=1e-5
    )
    features = gm.TangentCoordinates(space).fit_transform(X)
    expected_features = gm.TangentCoordinates(fast_space).fit_transform(X)
    assert_allclose(
        features @ features.T, expected_features @ expected_features.T, atol=1e-8
    )


def test_metric_caller_detects_wrong_broadcast_after_correct_batch():
    space = equip_space(Hypersphere(2), FirstAxisMetric)
    caller = metric_calls.MetricCaller(space, space.metric)
    symmetric_vecs = np.diag([1.0, 2, 3])
    for vecs in (symmetric_vecs, symmetric_vecs, np.arange(9.0).reshape(3, 3)):
        results = caller.call_on_points(space.metric.inner_product, [vecs, vecs], 1)
        assert_allclose(results[:, 0], np.vecdot(vecs, vecs))


def test_generic_kernel_calls_vectorised_user_metric_on_batches():
    space, X, _ = make_sphere_samples(200, 2)
    operations = Operations(force_generic_kernel(space))
    rows = operations.encode_points(X)
    operations.compute_squared_distances(rows, rows[0])
    with patch.object(space.metric, "log", wraps=space.metric.log) as log_spy:
        operations.compute_squared_distances(rows, rows[0])
    assert log_spy.call_count < 50


def test_pullback_parametrisation_accepts_unvectorised_diffeomorphism():
    class RadialDiffeo(Diffeo):
        def __call__(self, base_point):
            return base_point * np.linalg.norm(base_point)

        def inverse(self, image_point):
            return image_point / np.sqrt(np.linalg.norm(image_point))

    space = equip_space(
        Euclidean(3),
        PullbackDiffeoMetric,
        diffeo=RadialDiffeo(),
        image_space=Euclidean(3),
    )
    X = make_gaussian_samples(10, 3).X
    images = X * np.linalg.norm(X, axis=1, keepdims=True)
    transformer = gm.TangentCoordinates(space).fit(X)
    features = transformer.transform(X)
    assert_allclose(features, images - images.mean(axis=0))
    assert_allclose(transformer.inverse_transform(features), X)


@pytest.mark.parametrize(("method_name", "power"), [("dist", 1), ("squared_dist", 2)])
def test_generic_kernel_rejects_user_distance_that_differs_from_log(method_name, power):
    def make_space(norm_order):
        def measure(self, point_a, point_b):
            return np.linalg.norm(point_a - point_b, norm_order, axis=-1) ** power

        metric_class = type("UserMetric", (EuclideanMetric,), {method_name: measure})
        return equip_space(Euclidean(5), metric_class)

    X, y = make_gaussian_samples(10, 5)
    assert_allclose(
        gm.TangentDWD(make_space(norm_order=2)).fit(X, y).decision_function(X),
        gm.TangentDWD().fit(X, y).decision_function(X),
    )
    with pytest.raises(ValueError, match=f"UserMetric.{method_name} disagrees"):
        gm.TangentDWD(make_space(norm_order=1)).fit(X, y)


def test_register_builder_replaces_generic_kernel(monkeypatch):
    class UserMetric(EuclideanMetric):
        pass

    monkeypatch.setattr(
        registry, "_BUILDER_BY_METRIC", dict(registry._BUILDER_BY_METRIC)
    )

    @registry.register_builder(UserMetric)
    def build_weighted_batches(space, metric):
        return [make_single_batch(EuclideanKernel((3,)), weight=4.0)]

    X = make_gaussian_samples(5, 3).X
    space = equip_space(Euclidean(3), UserMetric)
    features = gm.TangentCoordinates(space).fit_transform(X)
    assert_allclose(features, 2 * (X - X.mean(axis=0)))
