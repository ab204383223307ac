"""Class labels and weights, and the subproblems into which a fit is split."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from geomstats_msvm._typing import Array
from geomstats_msvm.design.labels import encode_labels
from geomstats_msvm.exceptions import format_value
from geomstats_msvm.numerics.solvers.margins import MarginIndex

# One-vs-one needs a fit for each class pair: 19,900 fits at this limit.
_MAX_CLASSES = 200


class EncodedClasses(NamedTuple):
    """The classes of the samples that have a positive weight.

    `class_labels` are the sorted labels, and `labels` each sample's index among them.
    `class_weights` has shape [n_classes], or is None for ``"balanced"``.
    """

    class_labels: Array
    labels: Array
    class_weights: Array | None


def encode_classes(
    y: ArrayLike | None, is_kept: Array, class_weight: str | Mapping | None
) -> EncodedClasses:
    """Validate y and `class_weight`, and encode the labels where `is_kept` is True."""
    all_class_labels, all_labels = encode_labels(y, len(is_kept))
    class_labels = all_class_labels
    labels = all_labels[is_kept]
    if not is_kept.all():
        kept_classes, labels = np.unique(labels, return_inverse=True)
        class_labels = all_class_labels[kept_classes]

    if len(class_labels) < 2:
        scope = "" if is_kept.all() else " among the samples with a positive weight"
        raise ValueError(
            f"y holds only one class{scope}, {class_labels.tolist()[0]!r}. "
            "A classifier needs samples of at least 2 classes."
        )
    validate_class_count(len(class_labels))

    class_weights = None
    if not isinstance(class_weight, str):
        class_weights = _encode_class_weights(
            class_weight or {}, all_class_labels.tolist(), class_labels.tolist()
        )
    return EncodedClasses(
        class_labels=class_labels, labels=labels, class_weights=class_weights
    )


def validate_class_count(n_classes: int) -> None:
    """Raise ValueError if there are more classes than a classifier accepts."""
    if n_classes > _MAX_CLASSES:
        raise ValueError(
            f"y holds {n_classes} classes, and the limit is {_MAX_CLASSES}. "
            "Check that it gives each sample's class, not its identifier."
        )


def _encode_class_weights(
    class_weight: Mapping, all_labels: list, kept_labels: list
) -> Array:
    """Return the weight of each of `kept_labels`, which is 1 if it has no entry."""
    unknown_labels = [label for label in class_weight if label not in all_labels]
    # A cross-validation fold may lack a class. So an unknown key is an error only if
    # some label has no weight, which suggests a misspelling.
    if unknown_labels and any(label not in class_weight for label in all_labels):
        raise ValueError(
            f"class_weight names {format_value(unknown_labels[0])}, but the labels are "
            f"{all_labels}."
        )
    weights = np.array([class_weight.get(label, 1) for label in kept_labels], float)
    if not np.all(np.isfinite(weights) & (weights > 0)):
        raise ValueError(
            f"class_weight must hold positive numbers; got {class_weight}."
        )
    return weights


@dataclass(frozen=True, eq=False, kw_only=True)
class Subproblem:
    """The classes that one solver call separates: a class pair, or all the classes.

    Attributes
    ----------
    class_indices : list of int
    row_indices : ndarray of int, shape=[n_members], or slice
        The rows of those classes that have a positive weight.
    margin_index : MarginIndex
        One margin for each member and each competing class. Its labels are positions
        in `class_indices`.
    weights : ndarray, shape=[n_members]
    margin_weights : ndarray, shape=[n_margins]
        The weight of each margin's sample times that of the sample's class.
    """

    class_indices: list[int]
    row_indices: Array | slice
    margin_index: MarginIndex
    weights: Array
    margin_weights: Array

    def get_submatrix(self, class_matrix: Array) -> Array:
        """Return the part of an [n_classes, n_classes] matrix for these classes."""
        return class_matrix[self.class_indices][:, self.class_indices]


class WeightedClasses:
    """The class and the weight of each training row, and the subproblems to solve.

    Parameters
    ----------
    labels : ndarray of int, shape=[n_rows]
    weights : ndarray, shape=[n_rows]
        A row with weight 0 is in no subproblem.
    class_weights : ndarray, shape=[n_classes], or None
        None balances the classes within each subproblem.
    is_far : ndarray of bool, shape=[n_rows]
        The outliers.
    is_one_vs_one : bool
        Whether each class pair is a subproblem, if there are more than two classes.

    Attributes
    ----------
    is_joint : bool
        Whether there is a single subproblem.
    inlier_weights : ndarray, shape=[n_rows]
        `weights` with 0 for outliers, which must not set the scale of C or margins.
    """

    def __init__(
        self,
        *,
        labels: Array,
        weights: Array,
        class_weights: Array | None,
        is_far: Array,
        is_one_vs_one: bool,
    ) -> None:
        self.labels = labels
        self.weights = weights
        self.class_weights = class_weights
        self.inlier_weights = weights * ~is_far
        self._class_totals = np.bincount(labels, weights)
        self.n_classes = len(self._class_totals)
        self.is_joint = not is_one_vs_one or self.n_classes == 2

    @cached_property
    def mean_matrix(self) -> Array:
        """The weight of each row in each class mean, of shape [n_classes, n_rows]."""
        return make_class_mean_matrix(self.labels, self.weights)

    @property
    def is_pairwise(self) -> bool:
        """Whether the `subproblems` are the `class_pairs`."""
        return not self.is_joint or self.n_classes == 2

    @cached_property
    def class_pairs(self) -> list[Subproblem]:
        """One subproblem for each class pair, in the order of ``combinations``."""
        pairs = combinations(range(self.n_classes), 2)
        return [self._make_subproblem(pair) for pair in pairs]

    @cached_property
    def subproblems(self) -> list[Subproblem]:
        """The subproblems whose solutions make up the classifier."""
        if self.is_pairwise:
            return self.class_pairs
        return [self._make_subproblem(range(self.n_classes))]

    def _make_subproblem(self, classes: Sequence[int]) -> Subproblem:
        class_indices = list(classes)
        class_positions = np.full(self.n_classes, -1)
        class_positions[class_indices] = range(len(class_indices))
        local_labels = class_positions[self.labels]
        is_member = (local_labels >= 0) & (self.weights > 0)
        # Indexing with a slice does not copy the data.
        row_indices = slice(None) if is_member.all() else np.flatnonzero(is_member)

        if self.class_weights is None:
            class_totals = self._class_totals[class_indices]
            class_weights = class_totals.mean() / class_totals
        else:
            class_weights = self.class_weights[class_indices]
        margin_index = MarginIndex(local_labels[row_indices], len(class_indices))
        weights = self.weights[row_indices]
        margin_weights = (
            weights[margin_index.sample_indices]
            * class_weights[margin_index.true_classes]
        )
        return Subproblem(
            class_indices=class_indices,
            row_indices=row_indices,
            margin_index=margin_index,
            weights=weights,
            margin_weights=margin_weights,
        )


def make_class_mean_matrix(labels: Array, weights: Array) -> Array:
    """Return M, of shape [n_classes, n_rows], such that M @ X are the class means."""
    class_totals = np.bincount(labels, weights)
    mean_matrix = np.zeros((len(class_totals), len(labels)))
    mean_matrix[labels, np.arange(len(labels))] = weights / class_totals[labels]
    return mean_matrix


def average_off_diagonal(matrix: Array) -> float:
    """Return the mean off-diagonal entry of a square matrix whose diagonal is zero."""
    return float(matrix.sum()) / (matrix.size - len(matrix))
