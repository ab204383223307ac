"""Out-of-fold scores and predictions: from models fitted without the sample."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from geomstats_msvm._typing import Array, Seed
from geomstats_msvm.design.folds import Fold
from geomstats_msvm.design.resampling import make_folds
from geomstats_msvm.design.study_design import StudyDesign
from geomstats_msvm.design.term import warn_incomparable_samples
from geomstats_msvm.design.validation import resolve_class_pair
from geomstats_msvm.exceptions import (
    NewGroupWarning,
    StrayWarning,
    collect_warnings,
    emit_warning,
    merge_warnings,
)
from geomstats_msvm.inference import models
from geomstats_msvm.inference.parallel import parallel_map
from geomstats_msvm.inference.preparation import add_adjustment_steps


class CrossValidationResult(NamedTuple):
    """The out-of-fold results of a model, followed by those of its baselines.

    `scores` has shape [n_models, n_repeats, n_samples, n_classes]. `predictions` holds
    class indices, and has shape [n_models, n_repeats, n_samples].
    """

    scores: Array
    predictions: Array


class _FoldResult(NamedTuple):
    """Scores, [n_models, n_test, n_classes], and class indices, [n_models, n_test]."""

    scores: Array
    predictions: Array
    warnings: list


def out_of_fold_scores(
    model: Any,
    X: Any,
    y: ArrayLike,
    cv: Any = 5,
    groups: ArrayLike | None = None,
    classes: tuple[Any, Any] | None = None,
    n_jobs: int | None = None,
    random_state: Seed = 0,
    verbose: bool = True,
    *,
    covariates: Any = None,
    subjects: ArrayLike | None = None,
) -> Array:
    """Score each sample by a model that was fitted without it.

    With more dimensions than samples, training scores look separated even when the
    labels are noise. These scores overlap as much as those of new samples will.

    Parameters
    ----------
    model : estimator
        Any classifier, or a pipeline or parameter search around one. Every step is
        fitted inside the fold, and ``model`` itself is not changed.
    X : array-like, shape=[n_samples, ...]
        The samples, in any form that the model takes.
    y : array-like, shape=[n_samples]
        The labels.
    cv : int, splitter or list of folds
        The number of stratified folds, which is lowered to the size of the smallest
        class. Or anything that scikit-learn takes as ``cv`` and that tests each sample
        once, such as ``LeaveOneGroupOut()``.
    groups : array-like, shape=[n_samples], optional
        Blocks with an effect of their own, such as sites or matched pairs. Each is
        centred by :class:`GroupCentering` and stays in one fold, so the scores are
        those for a new group.
    classes : pair of labels, optional
        Score the second of these against the first. Samples of every class are scored.
    n_jobs : int, optional
        The number of joblib workers. It does not change the result.
    random_state : int or numpy.random.Generator, optional
        The seed of the folds, when ``cv`` is a number.
    verbose : bool
        Show a progress bar once the run has taken five seconds.
    covariates : array-like or DataFrame, shape=[n_samples, n_covariates], optional
        Variables whose effect is learned from the training samples and removed, by
        :class:`CovariateAdjustment`. Text columns are categories.
    subjects : array-like, shape=[n_samples], optional
        Samples of one individual stay in the same fold.

    Returns
    -------
    scores : ndarray, shape=[n_samples] or [n_samples, n_classes]
        For a pair of classes, the decision value: positive where the model prefers the
        second. For this package's classifiers of two classes it is the signed distance
        to the boundary. For more classes, one column each; the largest is the
        prediction. A model without ``decision_function`` returns its probabilities.

    Examples
    --------
    >>> from geomstats_msvm import TangentDWD, make_gaussian_classes
    >>> X, y = make_gaussian_classes((10, 15), 500, gap=0.6, random_state=0)
    >>> scores = out_of_fold_scores(TangentDWD(), X, y)
    >>> float(np.mean((scores > 0) == y))
    1.0
    """
    design = models.make_design(
        model, X, y, groups=groups, subjects=subjects, covariates=covariates
    )
    pair_columns = get_pair_columns(classes, design)
    folds = make_folds(design, cv, random_state)
    result = cross_validate_models(model, design, folds, n_jobs, verbose)
    return compute_score_contrast(result.scores[0, 0], pair_columns)


def get_pair_columns(classes: Any, design: StudyDesign) -> list[int] | None:
    """Return the score columns of the pair `classes`, by default of the only two.

    The result is None if `classes` is None and there are more than two classes.
    """
    if classes is None:
        return [0, 1] if len(design.classes) == 2 else None
    return models.get_class_indices(resolve_class_pair(classes, design.classes), design)


def compute_score_contrast(scores: Array, pair_columns: list[int] | None) -> Array:
    """Return the second column minus the first or, without a pair, all the scores."""
    if pair_columns is None:
        return scores
    first_column, second_column = pair_columns
    return scores[:, second_column] - scores[:, first_column]


def cross_validate_models(
    model: Any,
    design: StudyDesign,
    folds: list[Fold],
    n_jobs: int | None,
    verbose: bool,
    baselines: Sequence[Any] = (),
) -> CrossValidationResult:
    """Compute each sample's out-of-fold class scores and predicted class.

    `folds` may hold several repeats, each of which tests every sample once. The
    `baselines` are classifiers that replace the last step of a pipeline.
    """
    models.validate_classifier(model)
    model = add_adjustment_steps(model, design)
    evaluate_fold = partial(_evaluate_fold, model, baselines, design)
    with models.report_original_indices(model, design):
        fold_results = list(
            parallel_map(evaluate_fold, folds, n_jobs, verbose, description="Folds")
        )

    fold_warnings = [warning for result in fold_results for warning in result.warnings]
    for warning in merge_warnings(fold_warnings):
        emit_warning(warning)
    warn_incomparable_samples(np.flatnonzero(~design.is_comparable))

    # Restore the order of the samples within each repeat.
    n_samples = len(design.y)
    test_indices = np.concatenate([test for _, test in folds]).reshape(-1, n_samples)
    repeat_starts = n_samples * np.arange(len(test_indices))
    positions = test_indices.argsort() + repeat_starts[:, None]
    scores = np.hstack([result.scores for result in fold_results])
    predictions = np.hstack([result.predictions for result in fold_results])
    return CrossValidationResult(
        scores=scores[:, positions], predictions=predictions[:, positions]
    )


def _evaluate_fold(
    model: Any, baselines: Sequence[Any], design: StudyDesign, fold: Fold
) -> _FoldResult:
    train_indices, test_indices = fold
    with collect_warnings(train_indices) as train_warnings:
        fitted_models = models.fit_with_baselines(
            model,
            baselines,
            _safe_indexing(design.X, train_indices),
            design.y[train_indices],
            design.get_metadata(train_indices),
        )
    if models.is_search(model[-1] if isinstance(model, Pipeline) else model):
        # A search's warnings use indices within its own folds, which cannot be mapped.
        train_warnings.clear()

    scores = []
    predictions = []
    with collect_warnings(test_indices) as test_warnings:
        X = _safe_indexing(design.X, test_indices)
        metadata = design.get_metadata(test_indices)
        if baselines:
            # Apply the shared transformers once.
            pipeline = fitted_models[0]
            X = models.apply_transformers(pipeline[:-1], X, metadata)
            fitted_models[0] = pipeline[-1]
        for fitted in fitted_models:
            classifier, X_test = models.transform_to_last_step(fitted, X, metadata)
            class_scores = models.compute_class_scores(classifier, X_test, {})
            labels = models.predict_from_scores(classifier, X_test, class_scores)
            scores.append(class_scores)
            predictions.append(models.get_class_indices(labels, design))

    # The folds that train on a stray already report it, and held-out groups are new by
    # construction.
    reported_warnings = train_warnings + [
        warning
        for warning in test_warnings
        if not isinstance(warning, StrayWarning | NewGroupWarning)
    ]
    return _FoldResult(
        scores=np.array(scores),
        predictions=np.array(predictions),
        warnings=reported_warnings,
    )
