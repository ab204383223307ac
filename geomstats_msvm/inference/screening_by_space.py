"""Screening for the input errors that are specific to one type of space."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from geomstats.geometry.hypersphere import Hypersphere
from geomstats.geometry.pre_shape import KendallShapeMetric
from geomstats.geometry.spd_matrices import SPDMatrices

from geomstats_msvm._typing import Array, Space
from geomstats_msvm.design.covariates import make_rounding_error, standardise_columns
from geomstats_msvm.exceptions import format_truncated_list
from geomstats_msvm.geometry.medial.correspondence import find_mirrored_models
from geomstats_msvm.geometry.medial_spaces import MedialSpace
from geomstats_msvm.geometry.shapes import EQUAL_SIZE_RTOL, ShapeMetric, centroid_size
from geomstats_msvm.geometry.superimposition import (
    compute_reference_shape,
    superimpose_landmarks,
)
from geomstats_msvm.geometry.tensor_flips import find_flipped_fields
from geomstats_msvm.inference.edges import is_covariance_space
from geomstats_msvm.numerics.manifold.geometry_kernels.covariance_validation import (
    convert_to_correlations,
)
from geomstats_msvm.numerics.strays import FAR_THRESHOLD

#: A description of what was measured, by the index of each flagged sample.
type Evidence = dict[int, str]

# A covariate that correlates with the centroid size this strongly is a function of it.
_MIN_SIZE_CORRELATION = 0.999

# What digitising programs write for each coordinate of a missing landmark.
_MISSING_LANDMARK_CODES = (-1, 0, 999, -999, 9999, -9999)
# A landmark's relative error is its distance from the reference shape over its median
# distance. Correct landmarks of the real data sets reach 11.
_MAX_RELATIVE_ERROR = 12.0
# The limit for two landmarks that fit better when they are exchanged.
_MAX_RELATIVE_ERROR_IF_EXCHANGED = 8.0
# The limit for a landmark whose coordinates all equal a missing-landmark code.
_MAX_RELATIVE_ERROR_IF_CODED = 3.0
# Undoing an exchange must divide the errors of both landmarks by this much,
_MIN_PAIR_IMPROVEMENT = 3.0
# or else the distance of the whole shape from the reference by this much.
_MIN_SHAPE_IMPROVEMENT = 2.0
# The accuracy of superimposition, on a shape of centroid size 1.
_LANDMARK_ERROR_ATOL = 1e-6

# Real correlation matrices of full rank reach 1e-5; filters and rounding give less.
_MIN_CORRELATION_EIGENVALUE = 1e-8
# With fewer channels, there are too few correlations to define a typical strength.
_MIN_CHANNELS_FOR_SIGNAL_CHECK = 4
# A channel has no signal if its correlations are under this fraction of the typical.
_MAX_SILENT_FRACTION = 0.02
# In a diagonal matrix the correlations are rounding errors, and no channel stands out.
_CORRELATION_ATOL = 1e-12

# Two unit quaternions with this cosine are rotations that differ by 90°.
_NEAR_ROTATION_COSINE = np.cos(np.pi / 4)
# Quaternions have a majority sign if this fraction are that near to one rotation.
_MIN_NEAR_FRACTION = 0.8


class ShapeErrors(NamedTuple):
    """The mirror images, and the specimens that have a misplaced landmark."""

    mirrored: Evidence
    misplaced: Evidence


def _is_tensor_field_space(space: Space) -> bool:
    base_manifold = getattr(space, "base_manifold", None)
    return isinstance(base_manifold, SPDMatrices) and base_manifold.n == 3


def _is_shape_space(space: Space) -> bool:
    return isinstance(getattr(space, "metric", None), ShapeMetric | KendallShapeMetric)


def validate_size_covariates(space: Space, points: Any, table: pd.DataFrame) -> None:
    """Raise ValueError if a column of `table` is the size of already scaled shapes.

    Such sizes differ by rounding only, so adjusting for them would be meaningless.
    """
    if not _is_shape_space(space) or table.empty:
        return
    centroid_sizes = centroid_size(points)
    if not 0 < centroid_sizes.std() < EQUAL_SIZE_RTOL * centroid_sizes.mean():
        return
    size_scores = standardise_columns(centroid_sizes)
    for column_name, column in table.select_dtypes(float).items():
        correlation = np.mean(standardise_columns(column.to_numpy()) * size_scores)
        if abs(correlation) > _MIN_SIZE_CORRELATION:
            raise make_rounding_error(f"column {column_name!r}")


def find_mirrored_and_misplaced(
    space: Space, points: Array, landmark_names: Any
) -> ShapeErrors:
    """Screen landmarks, medial models or tensor fields; other spaces have no errors."""
    if _is_shape_space(space):
        default_names = range(1, points.shape[1] + 1)
        return _screen_landmarks(points, landmark_names or default_names)
    mirrored: Evidence = {}
    if isinstance(space, MedialSpace):
        mirrored_models = find_mirrored_models(points)
        mirrored = _describe_mirrored(mirrored_models.indices, mirrored_models.ratios)
    elif _is_tensor_field_space(space):
        for sample_index, axis_name, correlation in find_flipped_fields(points):
            mirrored[sample_index] = (
                f"has its tensors flipped in {axis_name}, so that their off-diagonal "
                f"maps correlate by {correlation:.2f} with the others'"
            )
    return ShapeErrors(mirrored=mirrored, misplaced={})


def _describe_mirrored(sample_indices: Array, distance_ratios: Array) -> Evidence:
    return {
        index: f"lies {ratio:.3g} times as near to the mean shape when mirrored"
        for index, ratio in zip(sample_indices.tolist(), distance_ratios, strict=True)
    }


def _screen_landmarks(landmarks: Array, landmark_names: Any) -> ShapeErrors:
    """Compare `landmarks`, of shape [n_samples, n_landmarks, dim], with a reference."""
    reference_shape = compute_reference_shape(landmarks)
    superimposed = superimpose_landmarks(landmarks, reference_shape)
    shape_distances = superimposed.distances
    median_distance = np.median(shape_distances)
    far_distance = FAR_THRESHOLD * median_distance

    landmark_errors = np.linalg.norm(superimposed.landmarks - reference_shape, axis=-1)
    error_floor = max(np.median(landmark_errors), _LANDMARK_ERROR_ATOL)
    typical_errors = np.maximum(np.median(landmark_errors, axis=0), error_floor)
    relative_errors = landmark_errors / typical_errors
    # Each landmark is checked separately, as one of many hardly moves the whole shape.
    misplaced = _find_displaced_landmarks(relative_errors, landmark_names)
    misplaced |= _find_missing_codes(landmarks, relative_errors, landmark_names)

    is_distant = shape_distances > _MIN_SHAPE_IMPROVEMENT * median_distance
    has_large_error = relative_errors.max(axis=1) > _MAX_RELATIVE_ERROR_IF_EXCHANGED
    for index in np.flatnonzero(is_distant | has_large_error).tolist():
        specimen = superimposed.landmarks[index]
        pair = _find_best_exchange(specimen, reference_shape)
        exchanged_specimen = specimen.copy()
        exchanged_specimen[pair] = specimen[pair[::-1]]
        corrected = superimpose_landmarks(exchanged_specimen[None], reference_shape)

        residuals = np.linalg.norm(corrected.landmarks[0] - reference_shape, axis=-1)
        remaining_errors = (residuals / typical_errors)[pair]
        error_limits = np.maximum(
            _MAX_RELATIVE_ERROR_IF_EXCHANGED, _MIN_PAIR_IMPROVEMENT * remaining_errors
        )
        corrects_pair = np.all(relative_errors[index, pair] > error_limits)
        max_distance = min(
            shape_distances[index] / _MIN_SHAPE_IMPROVEMENT, far_distance
        )
        corrects_shape = is_distant[index] and corrected.distances[0] <= max_distance
        if corrects_pair or corrects_shape:
            misplaced[index] = (
                f"seems to have landmarks {landmark_names[pair[0]]} and "
                f"{landmark_names[pair[1]]} exchanged"
            )

    # A specimen that is far from the reference even when mirrored has another error.
    is_mirrored = superimposed.is_mirrored & (shape_distances <= far_distance)
    unmirrored = superimpose_landmarks(
        landmarks[is_mirrored], reference_shape, may_mirror=False
    )
    distance_ratios = unmirrored.distances / shape_distances[is_mirrored]
    mirrored = _describe_mirrored(np.flatnonzero(is_mirrored), distance_ratios)
    return ShapeErrors(mirrored=mirrored, misplaced=misplaced)


def _find_displaced_landmarks(relative_errors: Array, landmark_names: Any) -> Evidence:
    """Find the rows of [n_samples, n_landmarks] whose largest error is too large."""
    max_errors = relative_errors.max(axis=1)
    worst_landmarks = relative_errors.argmax(axis=1)
    return {
        index: f"has landmark {landmark_names[worst_landmarks[index]]} off its mean "
        f"position by {max_errors[index]:.3g} times the usual"
        for index in np.flatnonzero(max_errors > _MAX_RELATIVE_ERROR).tolist()
    }


def _find_missing_codes(
    landmarks: Array, relative_errors: Array, landmark_names: Any
) -> Evidence:
    """Find displaced landmarks whose coordinates all equal a missing-landmark code."""
    is_coded = np.isin(landmarks[..., 0], _MISSING_LANDMARK_CODES)
    is_suspect = is_coded & (relative_errors > _MAX_RELATIVE_ERROR_IF_CODED)
    evidence = {}
    for sample_index, landmark_index in np.argwhere(is_suspect).tolist():
        position = landmarks[sample_index, landmark_index]
        # A position that most specimens share is their origin, and not a code.
        is_shared = np.mean(landmarks[:, landmark_index] == position) >= 0.5
        if np.ptp(position) == 0 and not is_shared:
            evidence[sample_index] = (
                f"has landmark {landmark_names[landmark_index]} at {position[0]:g} on "
                "every axis, as if it were missing"
            )
    return evidence


def _find_best_exchange(specimen: Array, reference_shape: Array) -> list[int]:
    """Return the worst landmark and the best one to exchange it with, sorted."""
    worst_index = int(np.linalg.norm(specimen - reference_shape, axis=-1).argmax())
    # Half the change in the squared distance that an exchange with each one causes.
    distance_changes = np.vecdot(
        specimen - specimen[worst_index], reference_shape - reference_shape[worst_index]
    )
    return sorted([worst_index, int(distance_changes.argmin())])


def find_near_singular_covariances(space: Space, points: Array) -> Evidence:
    """Find tiny eigenvalues of the correlations, which do not depend on any units."""
    base_manifold = getattr(space, "base_manifold", space)
    if _is_tensor_field_space(space) or not isinstance(base_manifold, SPDMatrices):
        return {}
    n_samples, n_channels = len(points), points.shape[-1]
    correlations = convert_to_correlations(points)
    correlations = correlations.reshape(n_samples, -1, n_channels, n_channels)
    try:
        # This is cheaper than the eigenvalues, and succeeds if all are large enough.
        eigenvalue_shift = _MIN_CORRELATION_EIGENVALUE * np.eye(n_channels)
        np.linalg.cholesky(correlations - eigenvalue_shift)
    except np.linalg.LinAlgError:
        is_small = np.linalg.eigvalsh(correlations) < _MIN_CORRELATION_EIGENVALUE
        small_counts = is_small.sum(axis=-1).max(axis=-1)
        return {
            index: f"has {small_counts[index]} of its {n_channels} eigenvalues under "
            f"{_MIN_CORRELATION_EIGENVALUE:g}, as a correlation matrix"
            for index in np.flatnonzero(small_counts).tolist()
        }
    return {}


def find_silent_channels(space: Space, points: Array, channel_names: Any) -> Evidence:
    """Find channels that correlate with no other, as flat ones do after shrinkage."""
    n_channels = points.shape[-1]
    if not is_covariance_space(space) or n_channels < _MIN_CHANNELS_FOR_SIGNAL_CHECK:
        return {}
    off_diagonals = convert_to_correlations(points) - np.eye(n_channels)
    channel_strengths = np.linalg.norm(off_diagonals, axis=-1)
    typical_strengths = np.quantile(channel_strengths, 0.75, axis=1, keepdims=True)
    min_strengths = _MAX_SILENT_FRACTION * typical_strengths - _CORRELATION_ATOL
    is_silent = channel_strengths < min_strengths
    channel_labels = np.array(channel_names or range(n_channels), dtype=str)
    evidence = {}
    for index in np.flatnonzero(is_silent.any(axis=1)).tolist():
        silent_labels = format_truncated_list(channel_labels[is_silent[index]].tolist())
        evidence[index] = f"has no signal in channel {silent_labels}"
    return evidence


def find_negated_quaternions(space: Space, points: Array) -> Evidence:
    """Find points of 3-spheres that lie opposite the majority, as -q does to q."""
    factor_spaces = getattr(space, "factors", [getattr(space, "base_manifold", space)])
    for factor_space in factor_spaces:
        if not isinstance(factor_space, Hypersphere) or factor_space.shape != (4,):
            return {}
    # The shape is [n_factors, n_samples, 4].
    quaternions = points.reshape(len(points), -1, 4).swapaxes(0, 1)
    scatter_matrices = quaternions.mT @ quaternions
    principal_axes = np.linalg.eigh(scatter_matrices).eigenvectors[..., -1]
    cosines = np.vecdot(quaternions, principal_axes[:, None])
    majority_signs = np.copysign(1, cosines.sum(axis=1, keepdims=True))
    cosines *= majority_signs
    near_fractions = np.mean(np.abs(cosines) > _NEAR_ROTATION_COSINE, axis=1)
    is_concentrated = near_fractions >= _MIN_NEAR_FRACTION
    negated_counts = np.sum(cosines[is_concentrated] < -_NEAR_ROTATION_COSINE, axis=0)
    return {
        index: f"has {negated_counts[index]} of {len(quaternions)} vectors opposite "
        "the others'"
        for index in np.flatnonzero(negated_counts).tolist()
    }
