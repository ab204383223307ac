"""Convert a decision function's scores into signed distances and predicted classes.

A subproblem's *weight norm* is the rate at which the difference of two classes' scores
grows with the distance from their boundary: |w| for a linear classifier.
"""

from collections.abc import Callable
from itertools import combinations

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.learning.decision_functions import (
    BoundaryCrossing,
    DecisionFunction,
    Evaluation,
    NearestControlPoint,
)
from geomstats_msvm.numerics.blocks import split_range

# The most scores that one-vs-one holds at a time: 128 MiB.
_MAX_SCORES_IN_MEMORY = 2**24


def _invert_weight_norms(weight_norms: Array | float) -> Array:
    """Return the factors from scores to distances; 0 where there is no boundary."""
    return 1 / np.where(weight_norms, weight_norms, np.inf)


def _take_argmax(distances: Evaluation) -> Evaluation:
    return distances._replace(values=distances.values.argmax(axis=1))


class JointPredictor:
    """Predictions from one score for each class."""

    def __init__(self, decision_function: DecisionFunction, weight_norm: float) -> None:
        self.decision_function = decision_function
        self._distance_scale = _invert_weight_norms(weight_norm)

    def compute_distances(
        self, rows: Array, reduction: Callable = np.min
    ) -> Evaluation:
        """Return the scores as centred distances, of shape [n_rows, n_classes].

        `reduction` matters only to `OneVsOnePredictor`.
        """
        scores = self.decision_function.compute_scores(rows)
        distances = scores.values * self._distance_scale
        return scores._replace(values=distances - distances.mean(axis=1, keepdims=True))

    def predict_classes(self, rows: Array) -> Evaluation:
        """Return the index of the class with the highest score for each row."""
        return _take_argmax(self.compute_distances(rows))

    def compute_crossing(self, start_class: int, end_class: int) -> BoundaryCrossing:
        """Return the geodesic from one class to another."""
        return self.decision_function.compute_crossing(start_class, end_class)


class OneVsOnePredictor:
    """Predictions from two scores for each class pair.

    A class's decision value is the minimum of its signed distances to its boundaries
    with the other classes. It is positive only if the class wins all its pairs.

    Attributes
    ----------
    class_score_indices : ndarray of int, shape=[n_classes, n_classes - 1]
        The indices of each class's scores in the decision function.
    """

    def __init__(
        self, decision_function: DecisionFunction, weight_norms: Array, n_classes: int
    ) -> None:
        self.decision_function = decision_function
        self._n_classes = n_classes
        self._distance_scales = _invert_weight_norms(weight_norms).repeat(2)

        # Entry [a, b] is the index of the score of class a in its pair with class b.
        self._score_indices = np.zeros((n_classes, n_classes), dtype=int)
        first_classes, second_classes = np.triu_indices(n_classes, k=1)
        pair_indices = np.arange(len(first_classes))
        self._score_indices[first_classes, second_classes] = 2 * pair_indices
        self._score_indices[second_classes, first_classes] = 2 * pair_indices + 1

        is_off_diagonal = ~np.eye(n_classes, dtype=bool)
        class_indices = self._score_indices[is_off_diagonal]
        competing_indices = self._score_indices.T[is_off_diagonal]
        self.class_score_indices = class_indices.reshape(n_classes, -1)
        self._competing_score_indices = competing_indices.reshape(n_classes, -1)

    def compute_distances(
        self, rows: Array, reduction: Callable = np.min
    ) -> Evaluation:
        """Return each class's signed distances to the others, reduced to one value.

        The result has shape [n_rows, n_classes].
        """
        distances = np.empty((len(rows), self._n_classes))
        anchor_squared_dists = np.empty(len(rows))
        block_length = _MAX_SCORES_IN_MEMORY // len(self._distance_scales)
        for block in split_range(len(rows), block_length):
            scores = self.decision_function.compute_scores(rows[block])
            anchor_squared_dists[block] = scores.anchor_squared_dists
            scaled_scores = (scores.values * self._distance_scales).T
            distances[block] = reduction(
                scaled_scores[self.class_score_indices]
                - scaled_scores[self._competing_score_indices],
                axis=1,
            ).T
        return Evaluation(values=distances, anchor_squared_dists=anchor_squared_dists)

    def predict_classes(self, rows: Array) -> Evaluation:
        """Return the index of the class with the largest decision value."""
        if isinstance(self.decision_function, NearestControlPoint):
            return self._predict_by_elimination(self.decision_function, rows)
        return _take_argmax(self.compute_distances(rows))

    def _predict_by_elimination(
        self, decision_function: NearestControlPoint, rows: Array
    ) -> Evaluation:
        """Predict from O(n_classes) pairs, since each costs two geodesic distances.

        Sequential elimination finds the only class that can win all its pairs. Rows
        for which that candidate ties or loses a pair are then evaluated in full.
        """
        anchor_squared_dists = np.empty(len(rows))

        def compare_classes(row_indices: Array, class_a: int, class_b: int) -> Array:
            """Return signed distances to the boundary, positive for `class_a`."""
            score_indices = self._score_indices[[class_a, class_b], [class_b, class_a]]
            pair_function = NearestControlPoint(
                operations=decision_function.operations,
                control_points=decision_function.control_points[score_indices],
                offsets=decision_function.offsets[score_indices],
            )
            scores = pair_function.compute_scores(rows[row_indices])
            # The pair (0, 1) holds the anchor, and every row is evaluated on it.
            if score_indices[0] == 0:
                anchor_squared_dists[row_indices] = scores.anchor_squared_dists
            return scores.values @ [1, -1] * self._distance_scales[score_indices[0]]

        candidates = np.zeros(len(rows), dtype=int)
        previous_candidates = np.zeros(len(rows), dtype=int)
        is_ambiguous = np.zeros(len(rows), dtype=bool)
        for competitor in range(1, self._n_classes):
            for candidate in np.unique(candidates):
                row_indices = np.flatnonzero(candidates == candidate)
                distances = compare_classes(row_indices, candidate, competitor)
                is_ambiguous[row_indices[distances == 0]] = True
                replaced_indices = row_indices[distances < 0]
                candidates[replaced_indices] = competitor
                previous_candidates[replaced_indices] = candidate

        # Each candidate has won against all later classes and the one that it replaced.
        for competitor, candidate in combinations(range(self._n_classes), 2):
            is_pending = (candidates == candidate) & (previous_candidates != competitor)
            row_indices = np.flatnonzero(is_pending)
            if len(row_indices):
                distances = compare_classes(row_indices, candidate, competitor)
                is_ambiguous[row_indices] |= distances <= 0

        if is_ambiguous.any():
            all_distances = self.compute_distances(rows[is_ambiguous]).values
            candidates[is_ambiguous] = all_distances.argmax(axis=1)
        return Evaluation(values=candidates, anchor_squared_dists=anchor_squared_dists)

    def compute_crossing(self, start_class: int, end_class: int) -> BoundaryCrossing:
        """Return the geodesic of the subproblem of two classes."""
        return self.decision_function.compute_crossing(
            self._score_indices[start_class, end_class],
            self._score_indices[end_class, start_class],
        )
