"""The direction test's two statistics, as functions of a permutation of the labels.

Each statistic is a *gap*: the difference between the classes' mean scores. Labels are
permuted over *observations*, each of which is the samples of one subject in one class.

Users list samples class by class. Here they are sorted by value instead, so that the
true labels are exchangeable with permuted ones even if a model depends on row order.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from geomstats_msvm._typing import Array
from geomstats_msvm.design.folds import assign_folds_within_blocks
from geomstats_msvm.design.regression import BlockRegression
from geomstats_msvm.design.study_design import StudyDesign
from geomstats_msvm.design.term import Term, cross_tabulate, factorize_rows
from geomstats_msvm.exceptions import collect_warnings
from geomstats_msvm.inference.models import (
    Metadata,
    compute_class_scores,
    fit_clone,
    transform_to_last_step,
)
from geomstats_msvm.inference.preparation import get_input_points
from geomstats_msvm.learning.classifiers import (
    GeodesicMeanDifference,
    TangentDWD,
    TangentSVM,
)
from geomstats_msvm.learning.point_sets import map_to_tangent_space, validate_point_set
from geomstats_msvm.learning.selection import (
    FactorRanking,
    select_factors,
    select_factors_without_validation,
)
from geomstats_msvm.learning.training_set import (
    make_euclidean_clone,
    map_without_labels,
    resolve_training_options,
)
from geomstats_msvm.numerics.blocks import use_block_threads

# A standard error under this fraction of its possible size is rounding error.
_ZERO_ERROR_RTOL = 1e-10
# K folds retain sqrt(1 - 1/K) of the signal, so many pay only where a fold is cheap.
_MAX_CHEAP_FOLDS = 10
_MAX_EXPENSIVE_FOLDS = 5
# A class is tiny beside one that is more than this many times larger. The larger
# class's term of the variance is raised to at least the tiny one's over this ratio;
# otherwise a low variance in the larger class would inflate the statistic.
_TINY_CLASS_RATIO = 3
# A lone observation in a fold is clustered with at least this many of another class,
# given at least this many folds. With fewer of either, clustering costs much power.
_MIN_CLUSTERED_COUNT = 3
_MIN_CLUSTERED_FOLDS = 10
# With more tangent coordinates than this in all, cross-validating the selection of
# factors costs more than ten fits, and is skipped.
_MAX_VALIDATED_ENTRIES = 200_000


def can_refit_in_tangent_space(model: Any) -> bool:
    """Return whether a permutation needs only a Euclidean fit to tangent coordinates.

    That is not assumed of a subclass.
    """
    return type(model) in (TangentDWD, TangentSVM, GeodesicMeanDifference)


@dataclass(frozen=True, eq=False, kw_only=True)
class _SortedSamples:
    """A model's input, sorted by observation, without the excluded samples."""

    X: Any
    metadata: Metadata
    observation_indices: Array


def _sort_samples(X: Any, design: StudyDesign, term: Term) -> _SortedSamples:
    is_included = term.observation_indices[design.sample_order] >= 0
    indices = design.sample_order[is_included]
    indices = indices[np.argsort(term.observation_indices[indices], kind="stable")]
    return _SortedSamples(
        X=_safe_indexing(X, indices),
        metadata=design.get_metadata(indices),
        observation_indices=term.observation_indices[indices],
    )


class TrainingGap:
    """The gap between training scores, averaged over class pairs (DiProPerm)."""

    def __init__(self, model: Any, X: Any, design: StudyDesign, term: Term) -> None:
        self._model = model
        self._samples = _sort_samples(X, design, term)
        self._classes = design.classes
        self._true_labels = term.columns.argmax(axis=1)

    def __call__(self, permutation: Array) -> float:
        """Compute the statistic for a permutation of the observations' labels."""
        samples = self._samples
        labels = self._true_labels[permutation][samples.observation_indices]
        with collect_warnings():
            y = self._classes[labels]
            fitted = fit_clone(self._model, samples.X, y, samples.metadata)
            scores = compute_class_scores(fitted, samples.X, samples.metadata)
        centred_scores = scores[np.arange(len(labels)), labels] - scores.mean(axis=1)
        class_means = np.bincount(labels, centred_scores) / np.bincount(labels)
        return float(2 * class_means.sum() / (len(self._classes) - 1))


class HeldOutGap:
    """The gap between held-out scores, in standard errors.

    Attributes
    ----------
    folds : ndarray of int, shape=[n_observations]
        The fold of each observation under the true labels.
    """

    @use_block_threads()
    def __init__(self, model: Any, X: Any, design: StudyDesign, term: Term) -> None:
        self._term = term
        self._true_labels = term.columns.argmax(axis=1)
        samples = _sort_samples(X, design, term)
        self._scorer: _TangentScorer | _ModelScorer
        if can_refit_in_tangent_space(model):
            self._scorer = _TangentScorer(model, samples, design.classes, term)
        else:
            self._scorer = _ModelScorer(model, samples, design.classes, term)
        self.folds = self._assign_folds(design.classes)

    def _assign_folds(self, classes: Array) -> Array:
        """Assign the observations to as many folds as retains the most signal.

        More folds train on more observations, but each fold spends a degree of freedom
        on each covariate. The folds depend on the data only, not on `random_state`.
        """
        term = self._term
        n_slopes = term.nuisance_regression.n_slopes
        max_folds = min(self._scorer.max_folds, np.bincount(self._true_labels).min())
        fold_counts = np.arange(2, max_folds + 1)
        residual_dfs = (
            term.nuisance_regression.residual_df - (fold_counts - 1) * n_slopes
        )
        if residual_dfs.max() < 2:
            raise ValueError(
                f"covariates has {n_slopes} independent columns, too many to fit "
                f"within each half of {len(term)} observations. Use fewer."
            )
        n_folds = fold_counts[np.argmax(residual_dfs * np.sqrt(1 - 1 / fold_counts))]

        sort_keys = np.random.default_rng(0).random(len(term))
        folds = assign_folds_within_blocks(term.blocks, term.levels, sort_keys, n_folds)
        for fold in np.unique(folds):
            training_labels = self._true_labels[folds != fold]
            missing_classes = np.delete(classes, training_labels).tolist()
            if missing_classes:
                raise ValueError(
                    f"Class {missing_classes[0]!r} of y lies in too few groups or "
                    "subjects to be both trained on and held out. Leave that class out."
                )
        return folds

    # NumPy and SciPy each have BLAS threads, which on small matrices block each other.
    @use_block_threads()
    def __call__(self, permutation: Array) -> float:
        """Compute the statistic for a permutation of the observations' labels."""
        labels = self._true_labels[permutation]
        # The folds are permuted with the labels, so that they stay stratified.
        folds = self.folds[permutation]
        class_sizes = np.bincount(labels)
        indicators = np.eye(len(class_sizes))[labels]

        contributions = np.empty(len(labels))
        max_score = 0.0
        for fold in np.unique(folds):
            is_held_out = folds == fold
            with collect_warnings():
                scores = self._scorer.score_fold(labels, is_held_out)
            max_score = max(max_score, np.abs(scores).max())
            centred_scores = scores - scores.mean(axis=1, keepdims=True)
            columns = np.hstack([indicators[is_held_out], centred_scores])
            residuals = _remove_nuisance_effects(columns, self._term, is_held_out)
            label_residuals, score_residuals = np.hsplit(residuals, 2)
            products = label_residuals * score_residuals
            contributions[is_held_out] = products @ (1 / class_sizes)

        standard_error = self._estimate_standard_error(contributions, labels, folds)
        if standard_error <= _ZERO_ERROR_RTOL * max_score / len(labels):
            return 0.0
        return float(contributions.sum() / standard_error)

    def _estimate_standard_error(
        self, contributions: Array, labels: Array, folds: Array
    ) -> float:
        """Estimate the standard error of the sum, from independent clusters."""
        cluster_sums = np.bincount(self._find_clusters(labels, folds), contributions)
        class_sizes = np.bincount(labels)
        class_variances = np.bincount(labels, contributions**2)
        # Entry [a, b] is whether class b is tiny beside class a.
        is_tiny = _TINY_CLASS_RATIO * class_sizes < class_sizes[:, None]
        min_variances = (class_variances * is_tiny).max(axis=1) / _TINY_CLASS_RATIO
        added_variance = np.maximum(min_variances - class_variances, 0).sum()
        return np.sqrt(np.sum(cluster_sums**2) + added_variance)

    def _find_clusters(self, labels: Array, folds: Array) -> Array:
        """Return each observation's cluster, which is usually its sampling unit.

        Scores are centred within each block of a fold. If one class has a single
        observation there and another has many, that spreads the single one's noise over
        the others, and separate squares would underestimate a high variance. Such a set
        of observations is therefore one cluster, provided that there are enough folds.
        """
        term = self._term
        set_indices = factorize_rows(np.column_stack([term.blocks, folds]))
        class_counts = cross_tabulate(set_indices, labels)
        is_merged = np.any(class_counts == 1, axis=1)
        is_merged &= class_counts.max(axis=1) >= _MIN_CLUSTERED_COUNT
        is_merged &= len(np.unique(folds)) >= _MIN_CLUSTERED_FOLDS
        is_clustered = is_merged[set_indices] & ~term.is_matched
        return np.where(is_clustered, len(term) + set_indices, term.sampling_units)


class _TangentScorer:
    """Held-out scores from Euclidean fits to the observations' tangent coordinates.

    The tangent space at the mean of all samples uses no labels, so it is computed once.
    """

    def __init__(
        self, model: Any, samples: _SortedSamples, classes: Array, term: Term
    ) -> None:
        options = resolve_training_options(model)
        point_set = map_without_labels(model, samples.X)
        # The strays are already excluded, and debiasing offsets cancel within a fold.
        self._model = make_euclidean_clone(model)
        self._classes = classes
        self._term = term
        self._features = _average_by_observation(
            point_set.features, samples.observation_indices
        )

        self._column_factors = point_set.tangent_space.factor_indices
        self._n_selected = options.n_selected_factors
        self._coordinates: Array | None = None
        self._ranking: FactorRanking | None = None
        self.max_folds = _MAX_CHEAP_FOLDS
        if not options.selects_factors or not self._column_factors.any():
            return
        self._coordinates = _average_by_observation(
            point_set.tangent_space.coordinates, samples.observation_indices
        )
        # The ranking needs the memory of the samples' coordinates.
        del point_set
        if self._coordinates.size > _MAX_VALIDATED_ENTRIES and not self._n_selected:
            residuals = _remove_nuisance_effects(
                self._coordinates, term, np.arange(len(term))
            )
            self._ranking = FactorRanking.from_unlabelled(
                residuals, self._column_factors
            )
            self.max_folds = _MAX_EXPENSIVE_FOLDS

    def score_fold(self, labels: Array, is_held_out: Array) -> Array:
        """Return the held-out observations' scores, [n_held_out, n_classes]."""
        train_indices = np.flatnonzero(~is_held_out)
        test_indices = np.flatnonzero(is_held_out)
        features = self._select_features(labels, is_held_out)
        fitted = clone(self._model).fit(
            self._get_adjusted_rows(features, train_indices),
            self._classes[labels[train_indices]],
        )
        return fitted.mean_decisions(self._get_adjusted_rows(features, test_indices))

    def _select_features(self, labels: Array, is_held_out: Array) -> Array:
        """Return all observations' features, selected without the held-out labels."""
        if self._coordinates is None:
            return self._features
        if self._ranking is not None:
            factors = select_factors_without_validation(
                self._ranking, labels, is_held_out
            )
        else:
            train_indices = np.flatnonzero(~is_held_out)
            factors = select_factors(
                self._get_adjusted_rows(self._coordinates, train_indices),
                self._column_factors,
                labels[train_indices],
                weights=np.ones(len(train_indices)),
                sampling_units=self._term.sampling_units[train_indices],
                n_selected=self._n_selected,
            )
        if factors is None:
            return self._features
        return self._coordinates[:, np.isin(self._column_factors, factors)]

    def _get_adjusted_rows(self, values: Array, indices: Array) -> Array:
        if not self._term.has_nuisance:
            return values[indices]
        return _remove_nuisance_effects(values[indices], self._term, indices)


class _ModelScorer:
    """Held-out scores from refitting any model to the samples themselves."""

    max_folds = _MAX_EXPENSIVE_FOLDS

    def __init__(
        self, model: Any, samples: _SortedSamples, classes: Array, term: Term
    ) -> None:
        self._model = model
        self._samples = samples
        self._classes = classes
        self._term = term
        # Nuisance effects are removed from points in their tangent space.
        self._tangent_space = None
        input_points = get_input_points(model, samples.X) if term.has_nuisance else None
        if input_points is not None:
            point_set = validate_point_set(input_points.space, input_points.points)
            self._tangent_space = map_to_tangent_space(point_set).tangent_space

    def score_fold(self, labels: Array, is_held_out: Array) -> Array:
        """Return the held-out observations' mean scores, [n_held_out, n_classes]."""
        is_test_sample = is_held_out[self._samples.observation_indices]
        train = self._get_adjusted_samples(np.flatnonzero(~is_test_sample))
        y_train = self._classes[labels[train.observation_indices]]
        fitted = fit_clone(self._model, train.X, y_train, train.metadata)

        test = self._get_adjusted_samples(np.flatnonzero(is_test_sample))
        classifier, X_test = transform_to_last_step(fitted, test.X, test.metadata)
        if hasattr(classifier, "mean_decisions"):
            scores = classifier.mean_decisions(X_test)
        else:
            scores = compute_class_scores(classifier, X_test, {})
        return _average_by_observation(scores, test.observation_indices)

    def _get_adjusted_samples(self, indices: Array) -> _SortedSamples:
        """Return some samples, minus the nuisance effects estimated among them."""
        samples = self._samples
        observation_indices = samples.observation_indices[indices]
        tangent_space = self._tangent_space
        if tangent_space is None:
            X = _safe_indexing(samples.X, indices)
        else:
            residuals = _remove_nuisance_effects(
                tangent_space.coordinates[indices], self._term, observation_indices
            )
            X = tangent_space.operations.decode_rows(tangent_space.exp(residuals))
            if isinstance(samples.X, pd.DataFrame):
                X = pd.DataFrame(X, columns=samples.X.columns)
        metadata = {name: values[indices] for name, values in samples.metadata.items()}
        return _SortedSamples(
            X=X, metadata=metadata, observation_indices=observation_indices
        )


def _remove_nuisance_effects(values: Array, term: Term, observations: Array) -> Array:
    """Return the residuals of rows regressed on their blocks and covariates.

    `observations` selects each row's observation: a mask, or indices that may repeat.
    """
    regression = BlockRegression(
        term.blocks[observations], term.nuisance_columns[observations]
    )
    return regression.compute_residuals(values)


def _average_by_observation(values: Array, observation_indices: Array) -> Array:
    """Average the rows of each observation; `observation_indices` must be sorted."""
    _, starts, counts = np.unique(
        observation_indices, return_index=True, return_counts=True
    )
    return np.add.reduceat(values, starts) / counts[:, None]
