"""Orthogonal Procrustes alignment.

A *configuration* is an array of shape [n_vectors, dim] whose rows rotate together, such
as the centred landmarks of one specimen.
"""

from typing import NamedTuple

import numpy as np

from geomstats_msvm._typing import Array

# The mean has converged when an iteration changes it by no more than rounding error.
_MEAN_RTOL = 1e-13
# Similar shapes need under ten iterations. This bounds the time for unrelated ones.
_MAX_ITERATIONS = 200


class RotationFit(NamedTuple):
    """The solutions of a batch of orthogonal Procrustes problems."""

    #: Rotation matrices that act from the right, shape=[..., dim, dim].
    rotations: Array
    #: The inner product of each rotated configuration with its target, shape=[...].
    inner_products: Array


def compute_sizes(configurations: Array) -> Array:
    """Compute the Frobenius norm of each configuration, shape=[..., 1, 1]."""
    return np.linalg.norm(configurations, axis=(-2, -1), keepdims=True)


def find_best_rotations(configurations: Array, target: Array) -> RotationFit:
    """Find the rotations R that minimise ``|configurations @ R - target|``.

    The solution is a singular value decomposition of the cross product, with
    reflections excluded. Both arguments have shape [..., n_vectors, dim], and their
    leading axes broadcast.
    """
    cross_products = configurations.mT @ target
    left_vectors, singular_values, right_vectors = np.linalg.svd(cross_products)
    # Where the best orthogonal matrix is a reflection, negate the weakest axis.
    determinant_signs = np.sign(np.linalg.det(left_vectors @ right_vectors))
    left_vectors[..., -1] *= determinant_signs[..., None]
    singular_values[..., -1] *= determinant_signs
    return RotationFit(
        rotations=left_vectors @ right_vectors,
        inner_products=singular_values.sum(axis=-1),
    )


def rotate_onto(configurations: Array, target: Array) -> Array:
    """Rotate each configuration to minimise its distance from the target."""
    return configurations @ find_best_rotations(configurations, target).rotations


def find_median_size_index(configurations: Array) -> int:
    """Return the index of the configuration of median size.

    The choice depends on neither the order nor the poses of the configurations.
    """
    indices_by_size = np.argsort(compute_sizes(configurations).ravel())
    return indices_by_size[len(configurations) // 2]


def compute_procrustes_mean(configurations: Array, initial_mean: Array) -> Array:
    """Compute the mean of configurations, shape=[n_samples, n_vectors, dim].

    This is Gower's (1975) generalised Procrustes analysis: it alternates between
    rotating the configurations onto the mean and averaging them.
    """
    mean = initial_mean
    for _ in range(_MAX_ITERATIONS):
        previous_mean = mean
        mean = rotate_onto(configurations, previous_mean).mean(axis=0)
        if compute_sizes(mean - previous_mean) <= _MEAN_RTOL * compute_sizes(mean):
            break
    return mean
