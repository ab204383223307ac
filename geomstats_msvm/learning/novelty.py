"""A warning for new points that lie far outside the training data."""

from functools import cached_property

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.exceptions import StrayWarning, emit_warning
from geomstats_msvm.numerics.manifold.tangent_space import TangentSpace
from geomstats_msvm.numerics.strays import (
    NEIGHBOUR_RADIUS_RATIO,
    OutlierAnalysis,
    subsample_by_rank,
)


class NoveltyDetector:
    """A union of balls around the class centres and the members of far subgroups.

    A new point outside all the balls would be a stray in every class.

    Parameters
    ----------
    tangent_space : TangentSpace
        The training points, under the unweighted metric of the space.
    outliers : OutlierAnalysis
        The outlier analysis of those points, within their classes.
    labels : ndarray of int, shape=[n_rows]
        The class index of each training point.
    is_model_reweighted : bool
        Whether the model measures distances in another metric, as it does with
        ``balance_factors=True``.
    """

    def __init__(
        self,
        tangent_space: TangentSpace,
        outliers: OutlierAnalysis,
        labels: Array,
        is_model_reweighted: bool,
    ) -> None:
        is_in_subgroup = outliers.is_far & ~outliers.is_stray
        subgroup_indices = subsample_by_rank(
            outliers.relative_distances, is_in_subgroup
        )
        subgroup_vectors = tangent_space.coordinates[subgroup_indices]
        class_centres = outliers.centres[labels[subgroup_indices]]
        subgroup_dists = np.linalg.norm(subgroup_vectors - class_centres, axis=1)
        subgroup_radii = NEIGHBOUR_RADIUS_RATIO * subgroup_dists

        self._tangent_space = tangent_space.copy_without_coordinates()
        self._is_model_reweighted = is_model_reweighted
        self._centre_vectors = np.vstack([outliers.centres, subgroup_vectors])
        self._radii = np.concatenate([outliers.far_radii, subgroup_radii])

    @cached_property
    def centres(self) -> Array:
        """The centres of the balls as rows; the first n_classes are the classes'."""
        return self._tangent_space.exp(self._centre_vectors)

    def warn_about_novel_points(
        self, rows: Array, anchor: Array, anchor_squared_dists: Array
    ) -> None:
        """Emit a `StrayWarning` that lists the rows outside all the balls.

        Parameters
        ----------
        rows : ndarray, shape=[n_rows, row_size]
        anchor : ndarray, shape=[row_size]
            Any point from which the model has already measured the rows.
        anchor_squared_dists : ndarray, shape=[n_rows]
            Those squared distances. By the triangle inequality they place most rows
            inside a ball, with no further distance computed.
        """
        operations = self._tangent_space.operations
        candidates = np.arange(len(rows))
        if not self._is_model_reweighted:
            centre_dists = np.sqrt(
                operations.compute_squared_distances(self.centres, anchor)
            )
            inner_radius = np.max(self._radii - centre_dists)
            candidates = candidates[np.sqrt(anchor_squared_dists) > inner_radius]
        for centre, radius in zip(self.centres, self._radii, strict=True):
            if not len(candidates):
                return
            squared_dists = operations.compute_squared_distances(
                rows[candidates], centre
            )
            candidates = candidates[squared_dists > radius**2]
        if len(candidates):
            cause = (
                ": far outside the training data, so the prediction is unreliable. "
                "Check the units, the order of the coordinates, and the type of sample."
            )
            emit_warning(StrayWarning("X: ", candidates, cause))
