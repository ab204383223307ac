"""Consistent handedness and numbering of a study's medial models, object by object."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.geometry.medial.frames import (
    build_models,
    compute_centroids,
    compute_frames,
    mirror_models,
)
from geomstats_msvm.geometry.medial.grids import MedialGrid
from geomstats_msvm.geometry.medial.handedness import Handedness
from geomstats_msvm.geometry.medial.model import MREP_COLUMNS, infer_grid
from geomstats_msvm.geometry.medial.numbering import Numbering
from geomstats_msvm.geometry.medial.symmetries import Symmetries
from geomstats_msvm.geometry.procrustes import find_median_size_index

# Reflection and misnumbering can cancel, which puts up to half of a study's mirror
# images in the shared pose. If far more are there, handedness is part of the shape.
_MAX_MIRRORED_FRACTION_IN_POSE = 0.75


@dataclass(frozen=True)
class Mismatches:
    """How models differ from the training models, shape=[n_samples, n_objects]."""

    #: Each object's distance from its mean, divided by that of its mirror image. It is
    #: 1 where the handedness cannot be determined.
    mirror_ratios: Array
    #: The symmetry that corrects each object, after any reflection; 0 for none.
    symmetry_indices: Array

    @property
    def is_mirrored(self) -> Array:
        """Which models contain a mirror image, shape=[n_samples]."""
        return self.mirror_ratios.max(axis=1) > 1

    @property
    def is_partly_mirrored(self) -> Array:
        """Which complexes contain both mirrored and unmirrored objects."""
        return self.is_mirrored & (self.mirror_ratios.min(axis=1) < 1)


class MirroredModels(NamedTuple):
    """The mirror images among some models, in arrays of shape [n_mirrored]."""

    indices: Array
    #: As in `Mismatches.mirror_ratios`.
    ratios: Array


class Correspondence:
    """The handedness and the numbering that most training models have.

    Parameters
    ----------
    models, radius_scale, use_pose
        As for `Numbering`, but with the rows of all objects.
    grid : MedialGrid

    Attributes
    ----------
    numberings : list of Numbering
        One for each object.
    is_overruled_by_pose : ndarray of bool, shape=[n_samples]
        The training models that stay unchanged only because of their pose.
    """

    def __init__(
        self, models: Array, grid: MedialGrid, radius_scale: Array, use_pose: bool
    ) -> None:
        self._grid = grid
        self._use_pose = use_pose
        self._radius_scales = [
            column.ravel() for column in self._split_objects(radius_scale[:, None])
        ]
        is_mrep = models.shape[-1] == MREP_COLUMNS
        self._symmetries = [
            Symmetries(object_grid, is_mrep) for object_grid in grid.objects.values()
        ]
        self._handednesses = self._fit_handednesses(models)
        self.numberings = self._fit_numberings(models)

        self.is_overruled_by_pose = np.zeros(len(models), dtype=bool)
        is_mirrored = self._compute_mirror_ratios(models).max(axis=1) > 1
        if is_mirrored.any():
            if self._are_confirmed_by_pose(models[is_mirrored]):
                # Handedness is then a difference in shape, and not an input error.
                self.is_overruled_by_pose = is_mirrored
                self._handednesses = []
            else:
                models = mirror_selected_models(models, is_mirrored)
                self.numberings = self._fit_numberings(models)

        self._anchor = self._select_anchor() if use_pose else None
        if self._anchor is not None:
            self.numberings = self._fit_numberings(self._align_by_anchor(models))
        for numbering in self.numberings:
            self.is_overruled_by_pose |= numbering.is_overruled_by_pose

    def find_mismatches(self, models: Array) -> Mismatches:
        """Find which models are mirrored, and how each object is misnumbered."""
        mirror_ratios = self._compute_mirror_ratios(models)
        models = mirror_selected_models(models, mirror_ratios.max(axis=1) > 1)
        models = self._align_by_anchor(models)
        indices_by_object = [
            numbering.find_best_symmetries(object_models)
            for numbering, object_models in zip(
                self.numberings, self._split_objects(models), strict=True
            )
        ]
        return Mismatches(
            mirror_ratios=mirror_ratios,
            symmetry_indices=np.transpose(indices_by_object),
        )

    def renumber_models(self, models: Array, symmetry_indices: Array) -> Array:
        """Apply symmetries, shape=[n_samples, n_objects], to a copy of the models."""
        renumbered_models = models.copy()
        # Each object's array is a view of renumbered_models.
        for index, object_models in enumerate(self._split_objects(renumbered_models)):
            is_misnumbered = symmetry_indices[:, index] > 0
            misnumbered_models = object_models[is_misnumbered]
            frames = self._symmetries[index].renumber_frames(
                compute_frames(misnumbered_models),
                symmetry_indices[is_misnumbered, index],
            )
            object_models[is_misnumbered] = build_models(
                frames,
                n_rows=object_models.shape[1],
                centroids=compute_centroids(misnumbered_models),
            )
        return renumbered_models

    def get_symmetry_names(self, symmetry_indices: Array) -> Array:
        """Return the names of symmetries, shape=[n_samples, n_objects]."""
        names_by_object = [
            symmetries.names[symmetry_indices[:, index]]
            for index, symmetries in enumerate(self._symmetries)
        ]
        return np.transpose(names_by_object)

    def compute_relative_symmetries(
        self, symmetry_indices: Array, target_indices: list[int]
    ) -> Array:
        """Compute the symmetries that lead to another numbering than the usual one.

        `symmetry_indices`, shape=[n_samples, n_objects], lead to the usual numbering.
        The results lead to the numbering that `target_indices`, one for each object,
        would correct.
        """
        indices_by_object = []
        for index, symmetries in enumerate(self._symmetries):
            # This maps each symmetry to its composition with the target's, one to one.
            composed_with_target = symmetries.compositions[:, target_indices[index]]
            inverse_map = np.argsort(composed_with_target)
            indices_by_object.append(inverse_map[symmetry_indices[:, index]])
        return np.transpose(indices_by_object)

    def _split_objects(self, models: Array) -> list[Array]:
        """Return a view of each object's rows."""
        return list(self._grid.split(models).values())

    def _fit_handednesses(self, models: Array) -> list[Handedness]:
        # The same model breaks a tie for all objects, in any order of the samples.
        initial_index = find_median_size_index(compute_frames(models))
        return [
            Handedness(
                compute_frames(object_models), self._symmetries[index], initial_index
            )
            for index, object_models in enumerate(self._split_objects(models))
        ]

    def _fit_numberings(self, models: Array) -> list[Numbering]:
        return [
            Numbering(
                object_models,
                symmetries=self._symmetries[index],
                radius_scale=self._radius_scales[index],
                use_pose=self._use_pose,
            )
            for index, object_models in enumerate(self._split_objects(models))
        ]

    def _compute_mirror_ratios(self, models: Array) -> Array:
        """Compute `Mismatches.mirror_ratios`, shape=[n_samples, n_objects]."""
        models_by_object = self._split_objects(models)
        mirror_ratios = np.ones((len(models), len(models_by_object)))
        for index, handedness in enumerate(self._handednesses):
            frames = compute_frames(models_by_object[index])
            mirror_ratios[:, index] = handedness.compute_mirror_ratios(frames)
        return mirror_ratios

    def _are_confirmed_by_pose(self, mirrored_models: Array) -> bool:
        """Return whether most mirror images lie in the shared pose as numbered."""
        is_confirmed = [
            self.numberings[index].is_confirmed_by_pose(object_models)
            for index, object_models in enumerate(self._split_objects(mirrored_models))
        ]
        return bool(np.mean(is_confirmed) > _MAX_MIRRORED_FRACTION_IN_POSE)

    def _select_anchor(self) -> _Anchor | None:
        """Select the first object that can be an anchor, if any object needs one."""
        if all(numbering.detects_all for numbering in self.numberings):
            return None
        for index, numbering in enumerate(self.numberings):
            if numbering.detects_all_by_shape:
                return _Anchor(object_index=index, numbering=numbering)
        return None

    def _align_by_anchor(self, models: Array) -> Array:
        """Move each complex rigidly, so that the anchor has one pose in all of them."""
        if self._anchor is None:
            return models
        anchor_models = self._split_objects(models)[self._anchor.object_index]
        rotations = self._anchor.numbering.find_rotations_to_mean(anchor_models)
        offsets = compute_centroids(models) - compute_centroids(anchor_models)
        return build_models(
            compute_frames(models) @ rotations,
            n_rows=models.shape[1],
            centroids=offsets @ rotations,
        )


class _Anchor(NamedTuple):
    """An object whose shape reveals its numbering, and so gives a complex its pose."""

    object_index: int
    numbering: Numbering


def mirror_selected_models(models: Array, is_selected: Array) -> Array:
    """Return a copy of the models in which the selected ones are reflected."""
    return np.where(is_selected[:, None, None], mirror_models(models), models)


def find_mirrored_models(models: Array) -> MirroredModels:
    """Find the mirror images among models of one object, in any pose and numbering.

    If no grid fits the models, the result is empty.
    """
    try:
        grid = infer_grid(models)
    except ValueError:
        return MirroredModels(indices=np.zeros(0, dtype=int), ratios=np.ones(0))
    correspondence = Correspondence(
        models, grid, radius_scale=np.ones(models.shape[1]), use_pose=True
    )
    mirror_ratios = correspondence.find_mismatches(models).mirror_ratios[:, 0]
    indices = np.flatnonzero(mirror_ratios > 1)
    return MirroredModels(indices=indices, ratios=mirror_ratios[indices])
