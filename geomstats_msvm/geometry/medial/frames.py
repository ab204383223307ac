"""Rigid alignment of medial models.

A model is aligned by its *frame*, an array of shape [n_vectors, 3]: the centred
positions of its atoms or spokes, followed by its spokes as vectors. The squared
distance between frames equals, to first order, that of the m-rep or s-rep metric. A
rotation acts linearly on a frame, so the optimal one has a closed form.

Models have shape [n_samples, n_rows, 10] for m-reps, or [n_samples, n_rows, 7] for
s-reps.
"""

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.geometry.procrustes import (
    compute_procrustes_mean,
    compute_sizes,
    find_median_size_index,
    rotate_onto,
)
from geomstats_msvm.geometry.vectors import normalise_vectors


class MeanPose:
    """The Procrustes mean of training models, in their average pose.

    With `scale`, alignment scales each model to their geometric mean size.
    """

    def __init__(self, models: Array, scale: bool) -> None:
        frames = compute_frames(models)
        self._target_size: float | None = None
        if scale:
            self._target_size = np.exp(np.log(compute_sizes(frames)).mean())
        self._centroid = compute_centroids(models).mean(axis=0)
        mean_frame = compute_procrustes_mean(
            self._scale_frames(frames),
            initial_mean=frames[find_median_size_index(frames)],
        )
        self._mean_frame = rotate_onto(mean_frame, target=frames.mean(axis=0))

    def align(self, models: Array) -> Array:
        """Translate, rotate and, with `scale`, rescale models onto the mean."""
        frames = self._scale_frames(compute_frames(models))
        frames = rotate_onto(frames, target=self._mean_frame)
        return build_models(frames, n_rows=models.shape[1], centroids=self._centroid)

    def _scale_frames(self, frames: Array) -> Array:
        if self._target_size is None:
            return frames
        return frames * self._target_size / compute_sizes(frames)


def compute_frames(models: Array) -> Array:
    """Compute the frame of each model, shape=[n_samples, n_vectors, 3]."""
    centred_positions = models[..., :3] - compute_centroids(models)
    lengths = models[..., 3:4]
    directions = models[..., 4:]
    n_spokes_per_row = directions.shape[2] // 3
    spoke_vectors = np.split(lengths * directions, n_spokes_per_row, axis=2)
    return np.concatenate([centred_positions, *spoke_vectors], axis=1)


def build_models(frames: Array, n_rows: int, centroids: Array) -> Array:
    """Build the models that have these frames and centroids."""
    n_vectors_per_row = frames.shape[1] // n_rows
    centred_positions, *spoke_vectors = np.split(frames, n_vectors_per_row, axis=1)
    positions = centroids + centred_positions
    lengths = np.linalg.norm(spoke_vectors[0], axis=-1, keepdims=True)
    directions = [normalise_vectors(vectors) for vectors in spoke_vectors]
    return np.concatenate([positions, lengths, *directions], axis=-1)


def compute_centroids(models: Array) -> Array:
    """Compute the mean position of each model, shape=[n_samples, 1, 3]."""
    return models[..., :3].mean(axis=1, keepdims=True)


def mirror_models(models: Array) -> Array:
    """Reflect m-reps or s-reps in the plane x = 0, without renumbering them."""
    column_signs = np.ones(models.shape[-1])
    column_signs[0] = -1  # The position's x.
    column_signs[4::3] = -1  # Each direction's x.
    return models * column_signs
