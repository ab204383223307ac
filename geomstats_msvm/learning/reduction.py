"""Reduce a training set to what the control-point solvers need.

Those solvers work on the points, restricted to the selected factors. They need the
tangent coordinates only in their compact form, for an initial linear fit.
"""

from dataclasses import dataclass, replace

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.learning.point_sets import PointSet, TangentPointSet
from geomstats_msvm.learning.training_set import TrainingSet
from geomstats_msvm.numerics.manifold.operations import Operations
from geomstats_msvm.numerics.span import Span


@dataclass(frozen=True, eq=False, kw_only=True)
class ReducedSample(PointSet):
    """A sample whose `rows` and `operations` cover only the selected factors.

    Attributes
    ----------
    features : ndarray, shape=[n_rows, at most n_rows]
        The selected tangent coordinates, in a basis of their span.
    full_operations : Operations
        The operations of the whole space.
    full_mean_row : ndarray, shape=[full_row_size]
    column_indices : ndarray of int, shape=[row_size], or None
        The positions of `rows` within full rows, or None if they have the same size.
    """

    features: Array
    full_operations: Operations
    full_mean_row: Array
    column_indices: Array | None

    def expand_rows(self, rows: Array) -> Array:
        """Return rows of the whole space, with the unselected factors at their mean."""
        if self.column_indices is None:
            return rows
        full_rows = np.tile(self.full_mean_row, (len(rows), 1))
        full_rows[:, self.column_indices] = rows
        return full_rows


def reduce_training_set(
    training_set: TrainingSet[TangentPointSet],
) -> TrainingSet[ReducedSample]:
    """Drop the unselected factors, and the tangent coordinates."""
    tangent_space = training_set.point_set.tangent_space
    columns = training_set.selected_columns
    features = Span(tangent_space.coordinates[:, columns]).reduced_coordinates

    point_set = training_set.point_set.without_tangent_space()
    full_operations = point_set.operations
    column_indices = None
    if isinstance(columns, np.ndarray) and full_operations.is_product:
        subset = full_operations.select_factors(tangent_space.factor_indices[columns])
        column_indices = subset.column_indices
        point_set = replace(
            point_set,
            operations=subset.operations,
            rows=point_set.rows[:, column_indices],
        )
    elif isinstance(columns, np.ndarray):
        # The factors, such as landmarks, cannot be split off. Zero the unselected
        # coordinates instead, which moves those factors to the mean.
        rows = tangent_space.exp(tangent_space.coordinates * columns)
        point_set = replace(point_set, rows=rows)

    reduced_sample = ReducedSample(
        **point_set.get_base_fields(),
        features=features,
        full_operations=full_operations,
        full_mean_row=tangent_space.base_row,
        column_indices=column_indices,
    )
    return training_set.with_point_set(reduced_sample)
