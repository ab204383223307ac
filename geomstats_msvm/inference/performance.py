"""Cross-validated accuracy, AUC, sensitivity and specificity, with intervals."""

from dataclasses import dataclass, field
from itertools import combinations
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import confusion_matrix

from geomstats_msvm._typing import Array, Seed
from geomstats_msvm.design.folds import Fold
from geomstats_msvm.design.resampling import make_repeated_folds
from geomstats_msvm.design.study_design import StudyDesign
from geomstats_msvm.design.term import cross_tabulate
from geomstats_msvm.design.validation import validate_count
from geomstats_msvm.exceptions import format_value
from geomstats_msvm.inference.intervals import Estimate, IntervalEstimator, Metric
from geomstats_msvm.inference.models import make_design
from geomstats_msvm.inference.roc import RocCurve, compute_roc_curve
from geomstats_msvm.inference.scores import (
    compute_score_contrast,
    cross_validate_models,
    get_pair_columns,
)


@dataclass(frozen=True, eq=False)
class Performance:
    """The result of :func:`estimate_performance`. Print it for a summary.

    Attributes
    ----------
    balanced_accuracy : Estimate
        The mean over the classes of the fraction that is predicted correctly, with
        ``value``, ``low`` and ``high``. Chance is one over the number of classes.
    auc : Estimate
        The area under the ROC curve; with more classes, its mean over the pairs.
        Chance is 0.5.
    sensitivities, specificities : dict of Estimate
        By label: the fraction of that class that is predicted as it, and the mean over
        the other classes of the fraction that is not.
    roc_curves : dict of RocCurve
        By label: the curve of that class against the others, with the arrays
        ``false_positive_rates``, ``sensitivities``, ``low`` and ``high``.
    positive_class : label or None
        With two classes, the one that `sensitivity`, `specificity` and `roc_curve`
        refer to: the second in sorted order, or in a study's ``classes``.
    confusion : ndarray, shape=[n_classes, n_classes]
        The number of samples with each true class (row) and predicted class (column).
    classes : ndarray, shape=[n_classes]
        The sorted labels.
    confidence : float
        The level of the intervals.
    y, predictions : ndarray, shape=[n_samples]
        Each sample's label, and the one that was predicted without it.
    scores : ndarray, shape=[n_samples] or [n_samples, n_classes]
        The result of :func:`out_of_fold_scores`.
    folds : ndarray, shape=[n_samples]
        The fold in which each sample was tested, numbered from 0. With repeats, this,
        the predictions, the scores and the confusion are those of the first.
    hits : ndarray, shape=[n_samples]
        The fraction of the ``n_repeats`` in which each sample was predicted correctly.
    target : str
        The new data that the estimates apply to: a new subject, site or pair.
    """

    balanced_accuracy: Estimate
    auc: Estimate
    confusion: Array
    classes: Array
    confidence: float
    y: Array = field(repr=False)
    predictions: Array = field(repr=False)
    scores: Array = field(repr=False)
    folds: Array = field(repr=False)
    hits: Array = field(repr=False)
    n_repeats: int
    target: str
    sensitivities: dict[Any, Estimate] = field(repr=False)
    specificities: dict[Any, Estimate] = field(repr=False)
    roc_curves: dict[Any, RocCurve] = field(repr=False)
    positive_class: Any

    @property
    def sensitivity(self) -> Estimate | None:
        """The sensitivity to `positive_class`, or None with more than two classes."""
        return self.sensitivities.get(self.positive_class)

    @property
    def specificity(self) -> Estimate | None:
        """The specificity for `positive_class`, or None with more than two classes."""
        return self.specificities.get(self.positive_class)

    @property
    def roc_curve(self) -> RocCurve | None:
        """The curve of `positive_class`, or None with more than two classes."""
        return self.roc_curves.get(self.positive_class)

    def __str__(self) -> str:
        sentences = [
            f"Balanced accuracy {self.balanced_accuracy}, where chance is "
            f"{1 / len(self.classes):.2f}. AUC {self.auc}."
        ]
        if self.positive_class is not None:
            sentences.append(
                f"For class {self.positive_class}, sensitivity {self.sensitivity} and "
                f"specificity {self.specificity}."
            )
        sentences.append(
            f"These are {100 * self.confidence:g}% intervals, for {self.target}."
        )
        return " ".join(sentences)


def estimate_performance(
    model: Any,
    X: Any,
    y: ArrayLike,
    cv: Any = 5,
    groups: ArrayLike | None = None,
    n_jobs: int | None = None,
    random_state: Seed = 0,
    verbose: bool = True,
    *,
    covariates: Any = None,
    subjects: ArrayLike | None = None,
    confidence: float = 0.95,
    n_repeats: int = 1,
) -> Performance:
    """Estimate balanced accuracy and AUC by cross-validation, with intervals.

    Both are computed from the held-out predictions and scores of all folds together.
    Each is a sum of one term for each sample, whose variance is estimated with the
    samples of a subject taken together (for the AUC, this is DeLong's method). The
    folds share training samples, so that variance is doubled. The interval is
    Wilson's, for the number of independent trials that would have that variance. Its
    upper end is raised, since the final model has more training samples than a fold.

    Parameters
    ----------
    model, X, y, cv, groups, n_jobs, random_state, verbose, covariates, subjects
        As in :func:`out_of_fold_scores`.
    confidence : float
        The level of the intervals, between 0 and 1.
    n_repeats : int
        The number of random splits to average over, so that the seed matters less.

    Returns
    -------
    performance : Performance
        The estimates, the confusion matrix, and each sample's held-out results.

    References
    ----------
    DeLong, DeLong and Clarke-Pearson (1988). Comparing the areas under two or more
    correlated receiver operating characteristic curves: a nonparametric approach.

    Wilson (1927). Probable inference, the law of succession, and statistical inference.

    Examples
    --------
    >>> from geomstats_msvm import TangentDWD, make_gaussian_classes
    >>> X, y = make_gaussian_classes((20, 30), 100, gap=0.8, random_state=0)
    >>> performance = estimate_performance(TangentDWD(), X, y)
    >>> performance.confusion
    array([[20,  0],
           [ 0, 30]])
    >>> print(performance.balanced_accuracy)
    1.00 (0.86 to 1.00)
    """
    if not isinstance(confidence, Real) or not 0 < float(confidence) < 1:
        raise ValueError(
            f"confidence must lie between 0 and 1; got {format_value(confidence)}."
        )
    design = make_design(
        model, X, y, groups=groups, subjects=subjects, covariates=covariates
    )
    validate_count(n_repeats, "n_repeats", 1)
    folds = make_repeated_folds(design, cv, n_repeats, random_state)
    result = cross_validate_models(model, design, folds, n_jobs, verbose)
    return summarise_predictions(
        design, folds, result.scores[0], result.predictions[0], confidence
    )


def summarise_predictions(
    design: StudyDesign,
    folds: list[Fold],
    scores: Array,
    predictions: Array,
    confidence: float = 0.95,
    *,
    positive_class: Any = None,
) -> Performance:
    """Compute the performance from held-out scores and predicted classes.

    Parameters
    ----------
    design : StudyDesign
    folds : list of (train, test)
        The folds of all the repeats. An empty list means that the samples are an
        external cohort, whose errors are independent.
    scores : ndarray, shape=[n_repeats, n_samples, n_classes]
    predictions : ndarray of int, shape=[n_repeats, n_samples]
        Class indices.
    confidence : float
    positive_class : label, optional
        Of two classes, by default the second. It is ignored with more.
    """
    n_repeats = len(scores)
    sample_folds = np.zeros(len(design.y), int)
    for fold, (_, test_indices) in enumerate(folds[: len(folds) // n_repeats]):
        sample_folds[test_indices] = fold

    is_used = design.is_comparable
    labels = design.class_indices[is_used]
    hit_rates = np.mean(predictions == design.class_indices, axis=0)
    repeat_aucs = [_compute_auc(labels, repeat[is_used]) for repeat in scores]
    mean_auc = repeat_aucs[0]._replace(
        value=float(np.mean([auc.value for auc in repeat_aucs])),
        influences=np.mean([auc.influences for auc in repeat_aucs], axis=0),
    )

    intervals = IntervalEstimator(design, folds, confidence)
    n_classes = len(design.classes)
    all_classes = np.arange(n_classes)
    chance = 1 / n_classes
    accuracy = _average_over_classes(labels, hit_rates[is_used], all_classes, chance)
    sensitivities, specificities, roc_curves = {}, {}, {}
    for class_index, label in enumerate(design.classes.tolist()):
        positive_rates = np.mean(predictions[:, is_used] == class_index, axis=0)
        is_positive_class = all_classes == class_index
        sensitivity = _average_over_classes(
            labels, positive_rates, all_classes[is_positive_class], chance
        )
        specificity = _average_over_classes(
            labels, 1 - positive_rates, all_classes[~is_positive_class], 1 - chance
        )
        sensitivities[label] = intervals.estimate(sensitivity)
        specificities[label] = intervals.estimate(specificity)
        roc_curves[label] = compute_roc_curve(
            labels, scores[:, is_used], class_index, intervals
        )

    if positive_class is None:
        positive_class = design.classes.tolist()[-1]
    target = _describe_target(design) if folds else "samples like this external cohort"
    return Performance(
        balanced_accuracy=intervals.estimate(accuracy),
        auc=intervals.estimate(mean_auc),
        confusion=confusion_matrix(labels, predictions[0, is_used]),
        classes=design.classes,
        confidence=confidence,
        y=design.y,
        predictions=design.classes[predictions[0]],
        scores=compute_score_contrast(scores[0], get_pair_columns(None, design)),
        folds=sample_folds,
        hits=hit_rates,
        n_repeats=n_repeats,
        target=target,
        sensitivities=sensitivities,
        specificities=specificities,
        roc_curves=roc_curves,
        positive_class=positive_class if n_classes == 2 else None,
    )


def _describe_target(design: StudyDesign) -> str:
    """Describe the new data that the held-out samples represent."""
    if design.groups is None or not design.groups.any():
        if design.subjects is None:
            return "a new subject"
        return "a new subject, from one sample"
    if design.sampling_unit_name != "group":
        return "a new subject from the same sites or groups"
    if not design.has_blocks:
        return "a new group, from one sample"
    if cross_tabulate(design.groups, design.class_indices).max() == 1:
        return "telling which is which in a new pair or matched set, seen together"
    return "a new site or group, seen together and with a like mix of classes"


def _average_over_classes(
    labels: Array, sample_rates: Array, class_indices: Array, chance: float
) -> Metric:
    """Average `sample_rates` within each of the given classes, and then over them."""
    class_sizes = np.bincount(labels)
    class_rates = np.bincount(labels, sample_rates) / class_sizes
    weights = np.isin(labels, class_indices) / (
        len(class_indices) * class_sizes[labels]
    )
    return Metric(
        value=class_rates[class_indices].mean(),
        influences=weights * (sample_rates - class_rates[labels]),
        class_indices=class_indices,
        chance=chance,
    )


def _compute_auc(labels: Array, scores: Array) -> Metric:
    """Compute the mean AUC over class pairs, with DeLong's influence values."""
    class_pairs = list(combinations(range(scores.shape[1]), 2))
    pair_aucs = []
    influences = np.zeros(len(labels))
    for first, second in class_pairs:
        for positive, negative in [(first, second), (second, first)]:
            contrasts = scores[:, positive] - scores[:, negative]
            is_positive = labels == positive
            win_rates = _compute_win_rates(
                contrasts[is_positive], contrasts[labels == negative]
            )
            influences[is_positive] += (win_rates - win_rates.mean()) / len(win_rates)
        # Both orders of the pair give the same AUC.
        pair_aucs.append(win_rates.mean())
    return Metric(
        value=float(np.mean(pair_aucs)),
        influences=influences / len(class_pairs),
        class_indices=np.arange(scores.shape[1]),
        chance=0.5,
    )


def _compute_win_rates(positive_scores: Array, negative_scores: Array) -> Array:
    """Return the fraction of negative scores below each positive; a tie counts half."""
    negative_scores = np.sort(negative_scores)
    n_below = np.searchsorted(negative_scores, positive_scores, side="left")
    n_at_or_below = np.searchsorted(negative_scores, positive_scores, side="right")
    return (n_below + n_at_or_below) / 2 / len(negative_scores)
