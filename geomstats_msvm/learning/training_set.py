"""The preprocessing that every classifier applies before it fits a decision function.

In order: validate the input, exclude strays, merge duplicates, balance the factors,
and select factors.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from geomstats_msvm._typing import Array
from geomstats_msvm.design.labels import encode_categories
from geomstats_msvm.design.rows import align_estimator_arguments
from geomstats_msvm.learning.classes import WeightedClasses, encode_classes
from geomstats_msvm.learning.defaults import get_fixed_factor_count, resolve_switch
from geomstats_msvm.learning.novelty import NoveltyDetector
from geomstats_msvm.learning.point_sets import (
    EXACT_MEAN_TOL,
    PointSet,
    TangentPointSet,
    balance_factors,
    exclude_strays,
    map_to_tangent_space,
    validate_point_set,
)
from geomstats_msvm.learning.selection import select_factors
from geomstats_msvm.learning.validation import validate_parameters
from geomstats_msvm.numerics.strays import merge_sampling_units


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """A classifier's switches, with every ``"auto"`` resolved.

    `n_selected_factors` is None unless ``select_factors`` is a number.
    """

    debias: bool
    excludes_strays: bool
    balances_factors: bool
    selects_factors: bool
    n_selected_factors: int | None
    is_one_vs_one: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainingSet[PointSetType: PointSet]:
    """The preprocessed input of a classifier's ``fit``.

    Attributes
    ----------
    point_set : PointSet
        The points with a positive weight.
    options : TrainingOptions
    class_labels : ndarray, shape=[n_classes]
        The sorted labels, as the user wrote them.
    labels : ndarray of int, shape=[n_rows]
        The index of each row's class in `class_labels`.
    class_weights : ndarray, shape=[n_classes], or None
        None stands for ``class_weight="balanced"``.
    weights : ndarray, shape=[n_rows]
        The sample weights, with duplicates merged and 0 for strays.
    sampling_units : ndarray of int, shape=[n_rows]
        Equal for the rows of one subject, and for duplicates.
    selected_factors : ndarray of int, shape=[n_selected]
    selected_columns : ndarray of bool, shape=[n_coordinates], or slice
        The tangent coordinates of those factors; ``slice(None)`` if all are selected.
    novelty_detector : NoveltyDetector
    """

    point_set: PointSetType
    options: TrainingOptions
    class_labels: Array
    labels: Array
    class_weights: Array | None
    weights: Array
    sampling_units: Array
    selected_factors: Array
    selected_columns: Array | slice
    novelty_detector: NoveltyDetector

    @property
    def uses_all_factors(self) -> bool:
        """Whether factor selection dropped nothing."""
        return isinstance(self.selected_columns, slice)

    @cached_property
    def classes(self) -> WeightedClasses:
        """The weighted classes, and their subproblems."""
        return WeightedClasses(
            labels=self.labels,
            weights=self.weights,
            class_weights=self.class_weights,
            is_far=self.point_set.is_far,
            is_one_vs_one=self.options.is_one_vs_one,
        )

    def with_point_set[NewType: PointSet](
        self, point_set: NewType
    ) -> TrainingSet[NewType]:
        """Return the training set with another representation of the same points."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        values["point_set"] = point_set
        return TrainingSet(**values)


def resolve_training_options(classifier: Any) -> TrainingOptions:
    """Validate a classifier's parameters, and resolve each "auto" to `debias`."""
    validate_parameters(vars(classifier))
    debias = getattr(classifier, "debias", True)
    factor_selection = getattr(classifier, "select_factors", False)
    multi_class = getattr(classifier, "multi_class", "joint")
    return TrainingOptions(
        debias=debias,
        excludes_strays=resolve_switch(classifier.strays, debias),
        balances_factors=classifier.balance_factors,
        selects_factors=resolve_switch(factor_selection, debias),
        n_selected_factors=get_fixed_factor_count(factor_selection),
        is_one_vs_one=debias if multi_class == "auto" else multi_class == "ovo",
    )


def prepare_training_set(
    classifier: Any,
    X: ArrayLike,
    y: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    subjects: ArrayLike | None = None,
    mean_tol: float | None = EXACT_MEAN_TOL,
    has_full_basis: bool = False,
) -> TrainingSet[TangentPointSet]:
    """Apply all the preprocessing; `mean_tol` and `has_full_basis` are `PointSet`'s."""
    training_set = build_training_set(
        classifier,
        X,
        y,
        sample_weight=sample_weight,
        subjects=subjects,
        mean_tol=mean_tol,
        has_full_basis=has_full_basis,
    )
    point_set = map_to_tangent_space(training_set.point_set)
    return _apply_factor_selection(training_set.with_point_set(point_set))


def build_training_set(
    classifier: Any,
    X: ArrayLike,
    y: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    subjects: ArrayLike | None = None,
    mean_tol: float | None = EXACT_MEAN_TOL,
    has_full_basis: bool = False,
) -> TrainingSet[PointSet]:
    """Validate the input, exclude isolated outliers (strays) and merge duplicates.

    This is the preprocessing up to factor selection, so all the factors are kept.
    """
    options = resolve_training_options(classifier)
    y, sample_weight, subjects = align_estimator_arguments(
        X, y=y, sample_weight=sample_weight, subjects=subjects
    )
    point_set = validate_point_set(
        classifier.space,
        X,
        sample_weight,
        mean_tol=mean_tol,
        has_full_basis=has_full_basis,
    )
    encoded_classes = encode_classes(y, point_set.is_kept, classifier.class_weight)
    labels = encoded_classes.labels
    subject_indices = _encode_subjects(subjects, point_set.is_kept)

    screened = exclude_strays(
        point_set, labels, detect_only=not options.excludes_strays
    )
    novelty_detector = NoveltyDetector(
        screened.tangent_space,
        screened.outliers,
        labels,
        is_model_reweighted=options.balances_factors,
    )
    duplicate_pairs = np.array([np.arange(len(labels)), screened.original_indices])
    return TrainingSet(
        point_set=balance_factors(screened) if options.balances_factors else screened,
        options=options,
        class_labels=encoded_classes.class_labels,
        labels=labels,
        class_weights=encoded_classes.class_weights,
        weights=screened.merge_duplicate_weights(labels),
        sampling_units=merge_sampling_units(duplicate_pairs, subject_indices),
        selected_factors=np.arange(point_set.operations.n_factors),
        selected_columns=slice(None),
        novelty_detector=novelty_detector,
    )


def map_without_labels(classifier: Any, X: ArrayLike) -> TangentPointSet:
    """Apply only the preprocessing that uses no labels, and map to the tangent space.

    A permutation test does this once, and then fits `make_euclidean_clone` many times.
    """
    point_set = validate_point_set(classifier.space, X)
    if classifier.balance_factors:
        point_set = balance_factors(point_set)
    return map_to_tangent_space(point_set)


def make_euclidean_clone(classifier: Any) -> Any:
    """Return a clone for tangent features, with no preprocessing and no debiasing."""
    options = resolve_training_options(classifier)
    euclidean_clone = clone(classifier).set_params(
        space=None, balance_factors=False, strays=False, debias=False, verbose=False
    )
    if hasattr(classifier, "select_factors"):
        # "auto" would follow the new value of debias.
        multi_class = "ovo" if options.is_one_vs_one else "joint"
        euclidean_clone.set_params(select_factors=False, multi_class=multi_class)
    return euclidean_clone


def _encode_subjects(subjects: ArrayLike | None, is_kept: Array) -> Array:
    """Return the subject index of each kept sample; by default all are distinct."""
    if subjects is None:
        return np.arange(np.count_nonzero(is_kept))
    return encode_categories(subjects, "subjects", len(is_kept)).indices[is_kept]


def _apply_factor_selection(
    training_set: TrainingSet[TangentPointSet],
) -> TrainingSet[TangentPointSet]:
    """Return the training set with the factors that its options select."""
    point_set = training_set.point_set
    options = training_set.options
    if not options.selects_factors:
        return training_set
    # A far subgroup inflates the within-class variance of the factors that distinguish
    # it, so automatic selection would drop exactly those.
    has_far_subgroup = (point_set.is_far & ~point_set.is_stray).any()
    if has_far_subgroup and options.n_selected_factors is None:
        return training_set

    column_factors = point_set.tangent_space.factor_indices
    selected_factors = select_factors(
        point_set.tangent_space.coordinates,
        column_factors,
        training_set.labels,
        training_set.weights,
        training_set.sampling_units,
        n_selected=options.n_selected_factors,
    )
    if selected_factors is None:
        return training_set
    return replace(
        training_set,
        selected_factors=selected_factors,
        selected_columns=np.isin(column_factors, selected_factors),
    )
