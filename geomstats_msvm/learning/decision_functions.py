"""Fitted decision functions: class scores, and the geodesic between two classes.

A decision function has one score for each class of each subproblem: ``n_scores`` is
``n_classes`` after a joint fit, and ``2 * n_pairs`` after one-vs-one.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.numerics.manifold.operations import Operations
from geomstats_msvm.numerics.manifold.tangent_space import TangentSpace


class Evaluation(NamedTuple):
    """Scores or class indices of some rows, and a by-product of computing them.

    `anchor_squared_dists`, of shape [n_rows], are the rows' squared distances from the
    decision function's ``anchor``. The novelty detector reuses them.
    """

    values: Array
    anchor_squared_dists: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class BoundaryCrossing:
    """The geodesic t -> exp(t * direction), which crosses a decision boundary.

    Attributes
    ----------
    tangent_space : TangentSpace
        The tangent space at t = 0.
    direction : ndarray, shape=[n_coordinates]
        A unit vector, or zero if the two classes have no boundary.
    boundary_time : float
        The value of t on the boundary.
    class_times : ndarray, shape=[2]
        The values of t that represent the two classes.
    joins_means : bool
        Whether the geodesic passes through the two class means.
    """

    tangent_space: TangentSpace
    direction: Array
    boundary_time: float
    class_times: Array
    joins_means: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class NearestControlPoint:
    """The scores ``offsets[i] - d²(x, control_points[i])``.

    `control_points` has shape [n_scores, row_size], and `offsets` shape [n_scores].
    """

    operations: Operations
    control_points: Array
    offsets: Array
    are_class_means: bool = False

    @property
    def anchor(self) -> Array:
        """The reference point of `Evaluation`: the first control point."""
        return self.control_points[0]

    def compute_scores(self, rows: Array) -> Evaluation:
        """Return the scores, of shape [n_rows, n_scores]."""
        squared_dists = self.operations.compute_cross_squared_distances(
            rows, self.control_points
        )
        return Evaluation(
            values=self.offsets - squared_dists,
            anchor_squared_dists=squared_dists[:, 0],
        )

    def compute_crossing(self, start: int, end: int) -> BoundaryCrossing:
        """Return the geodesic from control point `start` to control point `end`."""
        points = self.control_points
        tangent_space = TangentSpace(self.operations, points[start], points[[end]])
        end_vector = tangent_space.coordinates[0]
        length = float(np.linalg.norm(tangent_space.coordinates))
        if length == 0 or np.array_equal(points[start], points[end]):
            direction = np.zeros_like(end_vector)
            boundary_time = 0.0
        else:
            direction = end_vector / length
            offset_difference = self.offsets[start] - self.offsets[end]
            boundary_time = (length + offset_difference / length) / 2
        return BoundaryCrossing(
            tangent_space=tangent_space,
            direction=direction,
            boundary_time=boundary_time,
            class_times=np.array([0.0, length]),
            joins_means=self.are_class_means,
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class TangentHyperplanes:
    """The scores ``normals[i] @ log(x) + intercepts[i] + offsets[i]``.

    Attributes
    ----------
    tangent_space : TangentSpace
    normals : ndarray, shape=[n_scores, n_coordinates]
    intercepts, offsets : ndarray, shape=[n_scores]
    score_classes : ndarray of int, shape=[n_scores]
        The class that each score belongs to.
    class_mean_projections : ndarray, shape=[n_classes, n_scores]
        The product of each class's mean coordinates with each normal.
    """

    tangent_space: TangentSpace
    normals: Array
    intercepts: Array
    offsets: Array
    score_classes: Array
    class_mean_projections: Array

    @property
    def operations(self) -> Operations:
        """The operations of the space."""
        return self.tangent_space.operations

    @property
    def anchor(self) -> Array:
        """The reference point of `Evaluation`: the base point."""
        return self.tangent_space.base_row

    def compute_scores(self, rows: Array) -> Evaluation:
        """Return the scores, of shape [n_rows, n_scores]."""
        logs = self.tangent_space.log(rows)
        total_intercepts = self.intercepts + self.offsets
        return Evaluation(
            values=logs @ self.normals.T + total_intercepts,
            anchor_squared_dists=np.vecdot(logs, logs),
        )

    def compute_crossing(self, start: int, end: int) -> BoundaryCrossing:
        """Return the geodesic from the base point, normal to two scores' boundary."""
        normal = self.normals[end] - self.normals[start]
        # If the normal is zero, so is everything that is divided by its norm.
        normal_norm = np.linalg.norm(normal) or np.inf
        total_intercepts = self.intercepts + self.offsets
        intercept_difference = total_intercepts[start] - total_intercepts[end]
        projections = self.class_mean_projections[self.score_classes[[start, end]]]
        return BoundaryCrossing(
            tangent_space=self.tangent_space,
            direction=normal / normal_norm,
            boundary_time=intercept_difference / normal_norm,
            class_times=(projections[:, end] - projections[:, start]) / normal_norm,
        )


DecisionFunction = NearestControlPoint | TangentHyperplanes
