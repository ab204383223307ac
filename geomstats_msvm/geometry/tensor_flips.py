"""Detection of subjects whose tensors are reflected relative to the others'."""

from typing import NamedTuple

import numpy as np
from sklearn.utils.extmath import randomized_svd

from geomstats_msvm._typing import Array

# The row and column of the components xy, xz and yz.
_OFF_DIAGONAL_INDICES = [(0, 1), (0, 2), (1, 2)]
# The signs by which a flip in x, y or z (rows) multiplies those components (columns).
_SIGNS_AFTER_FLIP = np.array([[-1, -1, 1], [-1, 1, -1], [1, -1, -1]])
# Fewer subjects have no majority.
_MIN_SUBJECTS = 3
# This many voxels determine a correlation to about 0.01.
_MAX_VOXELS = 10_000
# A component shows anatomy if the median subject correlates with the others this much,
_MIN_CORRELATION = 0.3
# and by this many standard errors of the correlation of pure noise.
_MIN_STANDARD_ERRORS = 5
# Anatomy is about equally strong in all subjects. Random tilts also change a
# component's sign, but the lower quartile of their magnitudes is 0.28 of the upper.
_MIN_QUARTILE_RATIO = 0.7


class FlippedField(NamedTuple):
    """A subject's index, the axis that is flipped, and the evidence for it.

    ``correlation`` is that of the subject's affected components with the mean of the
    other subjects. It is negative, and undoing the flip makes it positive.
    """

    subject: int
    axis: str
    correlation: float


def find_flipped_fields(tensors: Array) -> list[FlippedField]:
    """Find the subjects whose tensors have one axis negated.

    A wrong sign in the b-vectors turns each tensor D into F D F, where F negates one
    axis. That preserves FA and all diffusivities, but negates two of the three
    off-diagonal components, whose maps then correlate negatively with those of the
    other subjects. The most common pattern of signs is taken as correct, so up to half
    of the subjects can be detected. Where the anatomy does not distinguish two axes,
    the first is reported.

    `tensors`, shape=[n_subjects, n_voxels, 3, 3], must be registered and positive
    definite.
    """
    if len(tensors) < _MIN_SUBJECTS:
        return []
    voxel_stride = 1 + tensors.shape[1] // _MAX_VOXELS
    correlations = _correlate_components(tensors[:, ::voxel_stride])
    correlations *= _find_most_common_signs(correlations)

    flipped_fields = []
    for subject_index in np.flatnonzero((correlations < 0).any(axis=1)):
        subject_correlations = correlations[subject_index]
        corrected_correlations = subject_correlations * _SIGNS_AFTER_FLIP
        candidate_axes = np.flatnonzero((corrected_correlations >= 0).all(axis=1))
        if candidate_axes.size == 0:
            continue
        negative_correlations = subject_correlations[subject_correlations < 0]
        flipped_fields.append(
            FlippedField(
                subject=int(subject_index),
                axis="xyz"[candidate_axes[0]],
                correlation=float(negative_correlations.mean()),
            )
        )
    return flipped_fields


def _correlate_components(tensors: Array) -> Array:
    """Correlate the maps of xy, xz and yz between subjects, shape=[n_subjects, 3].

    Each component is first divided by the roots of its two diagonal entries.
    """
    root_diagonals = np.sqrt(np.einsum("svii->isv", tensors))
    correlations = []
    for row, column in _OFF_DIAGONAL_INDICES:
        maps = tensors[:, :, row, column] / root_diagonals[row] / root_diagonals[column]
        correlations.append(_correlate_with_other_subjects(maps))
    return np.column_stack(correlations)


def _find_most_common_signs(correlations: Array) -> Array:
    """Return the most common row of signs. The earliest subject's row wins a tie."""
    signs = np.sign(correlations)
    _, first_indices, counts = np.unique(
        signs, axis=0, return_index=True, return_counts=True
    )
    return signs[first_indices[counts == counts.max()].min()]


def _correlate_with_other_subjects(maps: Array) -> Array:
    """Correlate each map, shape=[n_subjects, n_voxels], with the others' pattern.

    The result has shape [n_subjects], and is 0 where its sign is not informative.
    """
    n_subjects, n_voxels = maps.shape
    # Unlike the mean, the leading singular vector does not vanish if half are flipped.
    subject_loadings, _, _ = randomized_svd(maps, n_components=1, random_state=0)
    subject_signs = np.sign(subject_loadings)
    aligned_sum = (subject_signs * maps).sum(axis=0)
    leave_one_out_sums = aligned_sum - subject_signs * maps

    min_norm = np.finfo(float).tiny
    sum_norms = np.linalg.norm(leave_one_out_sums, axis=1).clip(min=min_norm)
    amplitudes = np.vecdot(maps, leave_one_out_sums) / sum_norms
    correlations = amplitudes / np.linalg.norm(maps, axis=1).clip(min=min_norm)

    min_correlation = max(_MIN_CORRELATION, _MIN_STANDARD_ERRORS / np.sqrt(n_voxels))
    is_weak = np.median(np.abs(correlations)) < min_correlation
    lower_quartile, upper_quartile = np.quantile(np.abs(amplitudes), [0.25, 0.75])
    is_uneven = lower_quartile < _MIN_QUARTILE_RATIO * upper_quartile
    if is_weak or is_uneven:
        return np.zeros(n_subjects)
    return np.where(np.abs(amplitudes) > lower_quartile / 2, correlations, 0)
