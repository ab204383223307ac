"""Detection of models whose grid was numbered from another corner.

There are two sources of evidence. A model's *shape* may fit the others only in another
numbering. And if the models share a *pose*, an atom that lies where the others have
their last atom cannot be the first. `symmetries.py` defines templates and misfits.
"""

from typing import NamedTuple

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.geometry.medial.frames import compute_centroids, compute_frames
from geomstats_msvm.geometry.medial.symmetries import Symmetries, is_clearly_worse
from geomstats_msvm.geometry.procrustes import (
    compute_procrustes_mean,
    find_best_rotations,
    find_median_size_index,
    rotate_onto,
)

# Shape reveals a wrong numbering if that increases the misfit by this many times the
# median misfit, and by this many standard deviations of the increase.
_DETECTION_THRESHOLD = 3.0
# A few models can agree by chance, so this / n_samples is added to the threshold.
_SMALL_SAMPLE_PENALTY = 25.0
# A model within this angle of the others shares their pose. Renumbering rotates a model
# by 90° or more, and under 1% of random rotations are this small.
_MAX_POSE_ANGLE = np.radians(30)
# Numberings whose scale errors agree to this many decimals are tied.
_SCALE_ERROR_DECIMALS = 9


class _PoseMatch(NamedTuple):
    """How models match the shared pose, in arrays of shape [n_samples]."""

    #: The symmetry that puts each model in the pose, or 0 if none does.
    symmetry_indices: Array
    #: Whether any symmetry does.
    is_in_pose: Array


class Numbering:
    """The numbering on which the models of one object agree.

    Parameters
    ----------
    models : ndarray, shape=[n_samples, n_rows, n_columns]
        The training models.
    symmetries : Symmetries
    radius_scale : ndarray, shape=[n_rows]
        The typical length in each row. It decides between numberings that are about
        equally common, because a metric made for one does not suit another.
    use_pose : bool
        Whether a model that lies in a shared pose, as numbered, keeps its numbering.

    Attributes
    ----------
    is_overruled_by_pose : ndarray of bool, shape=[n_samples]
        The models that keep their numbering although their shape suggests another.
    detectable_names : list of str
        The wrong numberings that shape or pose would reveal.
    detects_all : bool
        Whether shape or pose would reveal every wrong numbering.
    detects_all_by_shape : bool
        Whether shape alone would.
    """

    def __init__(
        self, models: Array, symmetries: Symmetries, radius_scale: Array, use_pose: bool
    ) -> None:
        self._symmetries = symmetries
        frames = compute_frames(models)
        self._shape = _fit_majority_shape(frames, symmetries, radius_scale)
        is_misnumbered = self._shape.find_best_symmetries(frames) > 0

        self._pose: _SharedPose | None = None
        if use_pose:
            pose = _SharedPose(
                models[~is_misnumbered], self._shape.template, symmetries
            )
            if pose.match_models(models).is_in_pose.mean() > 0.5:
                self._pose = pose

        is_confirmed = self.is_confirmed_by_pose(models)
        self.is_overruled_by_pose = is_misnumbered & is_confirmed
        if self.is_overruled_by_pose.any():
            # The shapes really differ by a symmetry, so that indicates no input error.
            confirmed_frames = frames[is_confirmed]
            template = compute_procrustes_mean(confirmed_frames, self._shape.template)
            self._shape = _MeanShape(confirmed_frames, template, symmetries)

        # Symmetry 0 is the identity, which is not a wrong numbering.
        is_detectable_by_shape = self._shape.is_detectable[1:]
        is_detectable = is_detectable_by_shape | (self._pose is not None)
        self.detectable_names = symmetries.names[1:][is_detectable].tolist()
        self.detects_all = is_detectable.all()
        self.detects_all_by_shape = is_detectable_by_shape.all()

    def find_best_symmetries(self, models: Array) -> Array:
        """Return the index of the symmetry that corrects each model's numbering."""
        pose_match = self._match_pose(models)
        symmetry_indices = pose_match.symmetry_indices
        is_unconfirmed = ~pose_match.is_in_pose | (symmetry_indices > 0)
        symmetry_indices[is_unconfirmed] = self._shape.find_best_symmetries(
            compute_frames(models[is_unconfirmed]),
            default_indices=symmetry_indices[is_unconfirmed],
        )
        return symmetry_indices

    def find_rotations_to_mean(self, models: Array) -> Array:
        """Find the rotations, shape=[n_samples, 3, 3], of the renumbered models."""
        frames = self._symmetries.renumber_frames(
            compute_frames(models), self.find_best_symmetries(models)
        )
        return find_best_rotations(frames, self._shape.template).rotations

    def is_confirmed_by_pose(self, models: Array) -> Array:
        """Return which models lie in the shared pose without being renumbered."""
        pose_match = self._match_pose(models)
        return pose_match.is_in_pose & (pose_match.symmetry_indices == 0)

    def _match_pose(self, models: Array) -> _PoseMatch:
        if self._pose is None:
            return _PoseMatch(
                symmetry_indices=np.zeros(len(models), dtype=int),
                is_in_pose=np.zeros(len(models), dtype=bool),
            )
        return self._pose.match_models(models)


class _MeanShape:
    """The template of correctly numbered frames, and the symmetries that it reveals.

    `is_detectable`, shape=[n_symmetries], marks those that clearly increase the misfit.
    """

    def __init__(self, frames: Array, template: Array, symmetries: Symmetries) -> None:
        self.template = template
        self._symmetries = symmetries
        misfits = symmetries.compute_misfits(frames, template).direct
        threshold = _DETECTION_THRESHOLD + _SMALL_SAMPLE_PENALTY / len(frames)
        self.is_detectable = is_clearly_worse(
            changed_misfits=misfits,
            baseline_misfits=misfits[:, 0],
            min_relative_increase=threshold,
            min_effect_size=threshold,
        )

    def find_best_symmetries(
        self, frames: Array, default_indices: Array | int = 0
    ) -> Array:
        """Return the index of the symmetry of least misfit for each frame.

        A frame keeps its default if the shape cannot distinguish the two.
        """
        misfits = self._symmetries.compute_misfits(frames, self.template).direct
        best_indices = misfits.argmin(axis=1)
        # Find the symmetry that, applied after the default one, gives the best one.
        compositions = self._symmetries.compositions[default_indices]
        relative_indices = (compositions == best_indices[:, None]).argmax(axis=1)
        is_distinguishable = self.is_detectable[relative_indices]
        return np.where(is_distinguishable, best_indices, default_indices)


class _SharedPose:
    """The typical position and orientation of correctly numbered models."""

    def __init__(self, models: Array, template: Array, symmetries: Symmetries) -> None:
        self._symmetries = symmetries
        self._template = rotate_onto(template, compute_frames(models).mean(axis=0))
        centroids = compute_centroids(models)
        self._centroid = np.median(centroids, axis=0)
        squared_radii = np.square(models[..., :3] - centroids).sum(axis=-1)
        # A model in the pose lies within the typical root-mean-square radius.
        self._max_shift = np.sqrt(np.median(squared_radii.mean(axis=1)))

    def match_models(self, models: Array) -> _PoseMatch:
        """Find the symmetry, if there is one, that puts each model in this pose."""
        frames = compute_frames(models)
        cross_products = self._symmetries.compute_cross_products(frames, self._template)
        # The trace is the inner product with the template, without any rotation.
        best_indices = np.einsum("nsii->ns", cross_products).argmax(axis=1)

        frames = self._symmetries.renumber_frames(frames, best_indices)
        rotations = find_best_rotations(frames, self._template).rotations
        angle_cosines = (np.einsum("nii->n", rotations) - 1) / 2
        shifts = np.linalg.norm(compute_centroids(models) - self._centroid, axis=(1, 2))
        has_orientation = angle_cosines > np.cos(_MAX_POSE_ANGLE)
        is_in_pose = has_orientation & (shifts < self._max_shift)
        return _PoseMatch(
            symmetry_indices=np.where(is_in_pose, best_indices, 0),
            is_in_pose=is_in_pose,
        )


class _Candidate(NamedTuple):
    """The mean shape in one of the common numberings."""

    shape: _MeanShape
    #: The standard deviation, over rows, of mean log(spoke length / radius_scale).
    scale_error: float
    n_renumbered: int


def _fit_majority_shape(
    frames: Array, symmetries: Symmetries, radius_scale: Array
) -> _MeanShape:
    """Fit the mean shape, in the numbering that most frames have.

    If other numberings are at least half as common, the one whose spoke lengths best
    match `radius_scale` is chosen.
    """
    template = symmetries.compute_template(
        frames,
        initial_template=frames[find_median_size_index(frames)],
        may_mirror=False,
    )
    best_indices = symmetries.compute_misfits(frames, template).direct.argmin(axis=1)
    matched_frames = symmetries.renumber_frames(frames, best_indices)
    symmetry_counts = np.bincount(best_indices)

    candidates = []
    for symmetry_index in np.flatnonzero(2 * symmetry_counts >= symmetry_counts.max()):
        inverse_order = np.argsort(symmetries.permutations[symmetry_index])
        shape = _MeanShape(
            matched_frames[:, inverse_order], template[inverse_order], symmetries
        )
        correcting_indices = shape.find_best_symmetries(frames)
        corrected_frames = symmetries.renumber_frames(frames, correcting_indices)
        candidates.append(
            _Candidate(
                shape=shape,
                scale_error=_compute_scale_error(corrected_frames, radius_scale),
                n_renumbered=int(np.count_nonzero(correcting_indices)),
            )
        )
    best_candidate = min(
        candidates,
        key=lambda candidate: (candidate.scale_error, candidate.n_renumbered),
    )
    return best_candidate.shape


def _compute_scale_error(frames: Array, radius_scale: Array) -> float:
    """Measure how far the spoke lengths are from a multiple of `radius_scale`."""
    spoke_vectors = frames[:, -len(radius_scale) :]
    length_ratios = np.linalg.norm(spoke_vectors, axis=-1) / radius_scale
    return np.std(np.log(length_ratios).mean(axis=0)).round(_SCALE_ERROR_DECIMALS)
