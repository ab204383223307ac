"""Greedy positioning of text labels beside markers, without overlaps."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from geomstats_msvm._typing import Array

# The width and height of one character, as multiples of the font size.
_CHARACTER_SIZE = np.array([0.7, 1.0])
# The gap between a label and its marker, in points.
_MARKER_GAP = 3.0
# The eight directions from a marker in which its label may lie.
_DIRECTIONS = np.array(
    [(0, 1), (0, -1), (1, 1), (1, -1), (1, 0), (-1, 1), (-1, -1), (-1, 0)]
)
# A layout engine may later rescale the axes but not the text, so labels must not
# overlap at any of these scales.
_AXES_SCALES = np.array([0.9, 1.15, 1.4])
# This many labels, those of highest priority, may cover the markers of others.
_N_PRIORITY_LABELS = 3


class LabelPosition(NamedTuple):
    """The marker that a label is anchored to, and its offset from it in points."""

    marker_index: int
    offset: Array


def compute_label_positions(
    markers: Array,
    labels: Array,
    *,
    priority_order: Array,
    font_size: float,
    area_size: Array,
    allow_overlap: bool,
) -> dict[int, LabelPosition]:
    """Choose the least crowded position for each label in turn, or omit the label.

    Parameters
    ----------
    markers : ndarray, shape=[n_markers, n_labels, 2]
        The positions of each label's markers, in points. A label is anchored to its
        last marker if possible, and otherwise to its first.
    labels : ndarray of str, shape=[n_labels]
    priority_order : ndarray of int
        The indices of the labels to position, the most important first.
    font_size : float
    area_size : ndarray, shape=[2]
        The labels stay in the box from the origin to this corner, in points.
    allow_overlap : bool
        Whether to position every label, even one that does not fit.

    Returns
    -------
    positions : dict
        The position of each label that is not omitted, by the label's index.
    """
    finite_markers = markers[np.isfinite(markers).all(axis=2)]
    text_shapes = np.column_stack([np.char.str_len(labels), np.ones(len(labels))])
    half_sizes = font_size / 2 * _CHARACTER_SIZE * text_shapes

    # A candidate position is a pair of an anchor marker and a direction from it.
    anchor_markers = [-1] if len(markers) == 1 else [-1, 0]
    anchor_indices = np.repeat(anchor_markers, len(_DIRECTIONS))
    directions = np.tile(_DIRECTIONS, (len(anchor_markers), 1))
    gaps = _MARKER_GAP * directions / np.linalg.norm(directions, axis=1, keepdims=True)

    positions: dict[int, LabelPosition] = {}
    label_centres = np.zeros((len(labels), len(_AXES_SCALES), 2))
    for rank, label_index in enumerate(priority_order):
        half_size = half_sizes[label_index]
        anchors = markers[anchor_indices, label_index]
        offsets = directions * half_size + gaps
        centres = anchors + offsets
        scaled_centres = _AXES_SCALES[:, None] * anchors[:, None] + offsets[:, None]

        previous_indices = list(positions)
        avoids_labels = _are_boxes_disjoint(
            scaled_centres,
            half_size,
            other_centres=label_centres[previous_indices],
            other_half_sizes=half_sizes[previous_indices],
        )
        outer_extents = np.abs(centres - area_size / 2) + half_size
        is_inside = (outer_extents <= area_size / 2).all(axis=1)
        is_feasible = avoids_labels & is_inside

        # In these units, a marker touches a label if their distance is at most 1.
        padded_half_size = half_size + _MARKER_GAP / 2
        marker_distances = cdist(
            centres / padded_half_size, finite_markers / padded_half_size, "chebyshev"
        )
        is_unobstructed = is_feasible & (marker_distances.min(axis=1) > 1)

        may_cover_markers = rank < _N_PRIORITY_LABELS and is_feasible.any()
        if not (allow_overlap or may_cover_markers or is_unobstructed.any()):
            continue
        # lexsort compares the last key first: feasible, then unobstructed, then
        # anchored to the last marker, then least crowded.
        crowding = (marker_distances.clip(min=2) ** -2).sum(axis=1)
        anchor_ranks = np.where(is_unobstructed, anchor_indices, 0)
        sort_keys = [crowding, anchor_ranks, ~is_unobstructed, ~is_feasible]
        best_index = np.lexsort(sort_keys)[0]
        positions[label_index] = LabelPosition(
            marker_index=anchor_indices[best_index], offset=offsets[best_index]
        )
        label_centres[label_index] = scaled_centres[best_index]
    return positions


def _are_boxes_disjoint(
    centres: Array, half_size: Array, *, other_centres: Array, other_half_sizes: Array
) -> Array:
    """Return whether each candidate box avoids all the other boxes at every scale.

    `centres` has shape [n_candidates, n_scales, 2], and `other_centres` has shape
    [n_others, n_scales, 2]. The result has shape [n_candidates].
    """
    separations = np.abs(centres[:, None] - other_centres)
    is_separated = separations > other_half_sizes[:, None] + half_size
    return (is_separated[..., 0] | is_separated[..., 1]).all(axis=(1, 2))
