"""Spaces and seeded samples that several test files share."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from geomstats.geometry.full_rank_correlation_matrices import (
    FullRankCorrelationMatrices,
)
from geomstats.geometry.hypersphere import Hypersphere
from geomstats.geometry.pre_shape import PreShapeSpace
from geomstats.geometry.scalar_product_metric import ScalarProductMetric
from geomstats.geometry.spd_matrices import SPDMatrices, SPDPowerMetric
from scipy.linalg import expm

import geomstats_msvm as gm

MARGIN_ESTIMATORS = [
    gm.TangentSVM,
    gm.TangentDWD,
    gm.IterativeTangentSVM,
    gm.IterativeTangentDWD,
    gm.ManifoldSVM,
    gm.ManifoldDWD,
]
ESTIMATORS = [gm.GeodesicMeanDifference, *MARGIN_ESTIMATORS]


class Samples(NamedTuple):
    """Points and their class labels."""

    X: np.ndarray
    y: np.ndarray


class ManifoldSamples(NamedTuple):
    """A space, points of it, and their class labels."""

    space: Any
    X: np.ndarray
    y: np.ndarray


def import_stratified_module(module_name):
    """Import a module such as "spider", which geomstats' main branch has moved."""
    if find_spec("geomstats.metric_geometry"):
        return import_module(f"geomstats.metric_geometry.{module_name}")
    return import_module(f"geomstats.geometry.stratified.{module_name}")


def equip_space(space, metric, **metric_options):
    """Equip `space` with the metric class `metric`, and return it."""
    space.equip_with_metric(metric, **metric_options)
    return space


def force_generic_kernel(space):
    """Subclass the metric and override its log, so that no fast kernel applies."""
    metric_class = type(space.metric)

    def log(self, point, base_point):
        return super(type(self), self).log(point, base_point)

    space.metric.__class__ = type("Subclass", (metric_class,), {"log": log})
    return space


def make_kendall_space(n_landmarks, dim):
    """Return geomstats' quotient of the pre-shape space by rotations."""
    pre_shape_space = PreShapeSpace(n_landmarks, dim)
    pre_shape_space.equip_with_group_action("rotations")
    return pre_shape_space.equip_with_quotient()


def make_power_space(metric, scale=4.0, size=3):
    """Return SPD matrices with the power metric of exponent ``1 / sqrt(scale)``."""
    image_space = equip_space(SPDMatrices(size), metric)
    image_space.metric = ScalarProductMetric(image_space, scale)
    return equip_space(SPDMatrices(size), SPDPowerMetric, image_space=image_space)


def make_correlation_space(size, metric=None, **metric_options):
    """Return correlation matrices with `metric`, or with geomstats' default metric."""
    space = FullRankCorrelationMatrices(size, equip=False)
    space.equip_with_metric(metric, **metric_options)
    return space


def make_gaussian_samples(n_samples, dim, n_classes=2, class_separation=1.0, seed=0):
    """Sample isotropic Gaussian classes, each with a total variance of 1."""
    rng = np.random.default_rng(seed)
    y = np.arange(n_samples) % n_classes
    class_means = class_separation * rng.normal(size=(n_classes, dim)) / np.sqrt(dim)
    residuals = rng.normal(size=(n_samples, dim)) / np.sqrt(dim)
    return Samples(X=class_means[y] + residuals, y=y)


def make_sphere_samples(n_samples, dim, n_classes=2, scale=0.6, seed=0):
    """Project Gaussian classes around the first axis onto the unit sphere."""
    offsets, y = make_gaussian_samples(n_samples, dim + 1, n_classes, seed=seed)
    ambient_points = scale * offsets + np.eye(dim + 1)[0]
    X = ambient_points / np.linalg.norm(ambient_points, axis=1)[:, None]
    return ManifoldSamples(space=Hypersphere(dim), X=X, y=y)


def make_spd_samples(n_samples, size, n_classes=2, scale=2.0, seed=0):
    """Sample SPD matrices whose matrix logarithms are Gaussian."""
    log_entries, y = make_gaussian_samples(n_samples, size * size, n_classes, seed=seed)
    matrix_logs = scale * log_entries.reshape(-1, size, size)
    matrices = expm((matrix_logs + matrix_logs.mT) / 2)
    return ManifoldSamples(space=SPDMatrices(size), X=(matrices + matrices.mT) / 2, y=y)


def make_correlation_samples(n_samples, size, n_classes=2, scale=2.0, seed=0):
    """Rescale the matrices of `make_spd_samples` to a unit diagonal."""
    _, covariances, y = make_spd_samples(n_samples, size, n_classes, scale, seed)
    return Samples(X=FullRankCorrelationMatrices.from_covariance(covariances), y=y)


def make_mrep_samples(n_samples, n_atoms, seed=0):
    """Sample m-reps in two classes around one template atom."""
    offsets, y = make_gaussian_samples(n_samples, 10 * n_atoms, seed=seed)
    space = gm.MRepSpace(n_atoms, radius_scale=np.linspace(0.5, 2, n_atoms))
    template_atom = np.array([0, 0, 0, 2, 0, 0.6, 0.8, 0, 0.6, -0.8])
    X = space.projection(template_atom + offsets.reshape(-1, n_atoms, 10))
    return ManifoldSamples(space=space, X=X, y=y)


def make_samples_near(space, base_point, n_samples, n_classes=2, scale=0.2, seed=0):
    """Sample any space by its exp, at a mean distance `scale` from `base_point`."""
    rng = np.random.default_rng(seed)
    y = np.arange(n_samples) % n_classes

    def sample_ambient_vectors(n_vectors):
        ambient_vectors = rng.normal(size=(n_vectors, *space.shape))
        if np.iscomplexobj(base_point):
            return ambient_vectors + 1j * rng.normal(size=ambient_vectors.shape)
        return ambient_vectors

    class_means = 2 * sample_ambient_vectors(n_classes)
    residuals = sample_ambient_vectors(n_samples)
    tangent_vecs = space.to_tangent(class_means[y] + residuals, base_point)
    mean_norm = np.mean(np.real(space.metric.norm(tangent_vecs, base_point)))
    X = space.metric.exp(tangent_vecs * scale / mean_norm, base_point)
    return Samples(X=X, y=y)
