"""Robust Procrustes superimposition, with missing landmarks, strays and reflections.

Specimens have shape [n_samples, n_landmarks, dim], with NaN for a missing landmark.
"""

from typing import NamedTuple

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.geometry.procrustes import compute_sizes
from geomstats_msvm.geometry.rotations import find_nearest_rotations

# A specimen is a mirror image if reflection divides its distance by at least this. In
# 33 clean real sets no specimen reached 2, while mirror images typically give 5 to 40.
_MIN_MIRROR_RATIO = 2.0
# A smaller distance, computed from its cosine, is rounding error.
_DISTANCE_ATOL = 1e-6
# The reference has size 1, so this change is far below any measurement error.
_REFERENCE_ATOL = 1e-6
_MAX_ITERATIONS = 200


class Superimposition(NamedTuple):
    """Specimens that are superimposed on a reference shape."""

    #: The transformed specimens, shape=[n_samples, n_landmarks, dim].
    landmarks: Array
    #: Kendall's distance from the reference, shape=[n_samples]. It is infinite for a
    #: specimen that has too few landmarks to determine its pose.
    distances: Array
    #: Which specimens were reflected, shape=[n_samples].
    is_mirrored: Array


class _CentredLandmarks(NamedTuple):
    """A subset of each specimen's landmarks, centred on the subset's centroid."""

    #: Shape [n_samples, n_landmarks, dim], with zeros outside the subset.
    landmarks: Array
    #: Shape [n_samples, 1, dim].
    centroids: Array
    #: Shape [n_samples, 1, 1].
    sizes: Array


def superimpose_landmarks(
    landmarks: Array, reference: Array, may_mirror: bool = True
) -> Superimposition:
    """Translate, scale and rotate each specimen onto a reference shape.

    The fit uses the landmarks that both have. If `may_mirror`, a specimen is also
    reflected if that at least halves its distance from the reference.
    """
    dim = reference.shape[1]
    is_shared = np.isfinite(landmarks[..., :1]) & np.isfinite(reference[:, :1])
    n_shared = is_shared.sum(axis=1, keepdims=True)
    source = _centre_subset(landmarks, is_shared, n_shared)
    target = _centre_subset(reference, is_shared, n_shared)
    has_pose = (n_shared >= dim) & (source.sizes * target.sizes > 0)
    source_sizes = np.where(has_pose, source.sizes, 1.0)
    target_sizes = np.where(has_pose, target.sizes, 1.0)
    has_pose = has_pose[:, 0, 0]

    # Fit each specimen twice: as it is, and with its first axis negated.
    reflection = _make_reflection_signs(dim)[:, None]
    cross_products = source.landmarks.mT @ target.landmarks
    cross_products /= source_sizes * target_sizes
    fit = find_nearest_rotations(
        np.stack([cross_products, reflection * cross_products])
    )
    direct_rotations, mirrored_rotations = fit.rotations
    angles = np.arccos(fit.inner_products.clip(max=1))
    direct_distances, mirrored_distances = np.maximum(angles, _DISTANCE_ATOL)

    is_nearer_mirrored = direct_distances >= _MIN_MIRROR_RATIO * mirrored_distances
    is_mirrored = may_mirror & has_pose & is_nearer_mirrored
    orthogonal_maps = np.where(
        is_mirrored[:, None, None], reflection * mirrored_rotations, direct_rotations
    )
    linear_maps = orthogonal_maps * target_sizes / source_sizes
    distances = np.where(is_mirrored, mirrored_distances, direct_distances)
    return Superimposition(
        landmarks=(landmarks - source.centroids) @ linear_maps + target.centroids,
        distances=np.where(has_pose, distances, np.inf),
        is_mirrored=is_mirrored,
    )


def find_mirrored_specimens(landmarks: Array, reference: Array) -> Array:
    """Return a mask of the specimens that `superimpose_landmarks` reflects."""
    return superimpose_landmarks(landmarks, reference).is_mirrored


def compute_reference_shape(landmarks: Array) -> Array:
    """Compute a robust mean shape by generalised Procrustes analysis (Gower, 1975).

    The mean has shape [n_landmarks, dim]. It is centred, has size 1 and the handedness
    of most specimens, and is NaN for a landmark that no superimposed specimen has.
    """
    reference = _select_central_specimen(landmarks)
    for _ in range(_MAX_ITERATIONS):
        superimposition = superimpose_landmarks(landmarks, reference)
        if not np.isfinite(superimposition.distances).any():
            break
        previous_reference = reference
        reference = _compute_weighted_mean(superimposition)
        if np.allclose(
            reference, previous_reference, rtol=0, atol=_REFERENCE_ATOL, equal_nan=True
        ):
            break

    n_mirrored = superimposition.is_mirrored.sum()
    if n_mirrored == 0:
        return reference
    # A nearly symmetric specimen is a mirror image of neither handedness, so compare
    # the counts for both.
    reflected_reference = reference * _make_reflection_signs(reference.shape[1])
    if n_mirrored > find_mirrored_specimens(landmarks, reflected_reference).sum():
        return reflected_reference
    return reference


def standardise_landmarks(landmarks: Array) -> Array:
    """Centre each specimen and scale it to size 1, ignoring its missing landmarks."""
    n_observed = np.isfinite(landmarks).sum(axis=-2, keepdims=True).clip(min=1)
    centroids = np.nansum(landmarks, axis=-2, keepdims=True) / n_observed
    centred_landmarks = landmarks - centroids
    sizes = compute_sizes(np.nan_to_num(centred_landmarks))
    return centred_landmarks / np.maximum(sizes, np.finfo(float).tiny)


def _compute_weighted_mean(superimposition: Superimposition) -> Array:
    """Average the superimposed specimens, and standardise the result.

    Beyond the median distance, a specimen's weight is inversely proportional to its
    distance, so that a stray has bounded influence.
    """
    distances = superimposition.distances
    has_pose = np.isfinite(distances)
    median_distance = np.median(distances[has_pose])
    weights = np.where(has_pose, 1 / np.maximum(distances, median_distance), 0.0)

    landmarks = superimposition.landmarks
    weighted_sums = np.tensordot(weights, np.nan_to_num(landmarks), axes=1)
    total_weights = weights @ np.isfinite(landmarks[..., 0])
    total_weights = np.where(total_weights > 0, total_weights, np.nan)
    return standardise_landmarks(weighted_sums / total_weights[:, None])


def _select_central_specimen(landmarks: Array) -> Array:
    """Return a typical one of the most complete specimens, standardised.

    Specimens are compared by their landmarks' distances from the centroid, so the
    choice does not depend on their order, pose or handedness.
    """
    n_observed = np.isfinite(landmarks[..., 0]).sum(axis=1)
    candidates = standardise_landmarks(landmarks[n_observed == n_observed.max()])
    radii = np.linalg.norm(np.nan_to_num(candidates), axis=-1)
    total_deviations = np.abs(radii - np.median(radii, axis=0)).sum(axis=1)
    return candidates[total_deviations.argmin()]


def _centre_subset(
    landmarks: Array, is_included: Array, n_included: Array
) -> _CentredLandmarks:
    """Centre the landmarks selected by a mask of shape [n_samples, n_landmarks, 1]."""
    included_landmarks = np.where(is_included, landmarks, 0.0)
    n_landmarks = is_included.shape[1]
    coordinate_sums = np.ones((1, n_landmarks)) @ included_landmarks
    centroids = coordinate_sums / np.maximum(n_included, 1)
    centred_landmarks = (included_landmarks - centroids) * is_included
    return _CentredLandmarks(
        landmarks=centred_landmarks,
        centroids=centroids,
        sizes=compute_sizes(centred_landmarks),
    )


def _make_reflection_signs(dim: int) -> Array:
    """Return the signs, shape=[dim], that negate the first coordinate."""
    signs = np.ones(dim)
    signs[0] = -1
    return signs
