"""estimate_performance agrees with scikit-learn, and its intervals cover."""

import numpy as np
import pytest
from scipy.stats import binomtest, norm
from sklearn.metrics import (
    balanced_accuracy_score,
    confusion_matrix,
    recall_score,
    roc_auc_score,
)
from sklearn.model_selection import PredefinedSplit, cross_val_predict

import geomstats_msvm as gm
from geomstats_msvm.design.study_design import StudyDesign
from geomstats_msvm.inference.performance import _compute_auc, summarise_predictions

MODEL = gm.GeodesicMeanDifference()


def test_estimate_performance_matches_scikit_learn_metrics():
    X, y = gm.make_gaussian_classes((12, 20), 20, 0.3, random_state=0)
    y = np.array(["b", "a"])[y]
    result = gm.estimate_performance(MODEL, X, y)
    cv = PredefinedSplit(result.folds)
    predictions = cross_val_predict(MODEL, X, y, cv=cv)
    scores = cross_val_predict(MODEL, X, y, cv=cv, method="decision_function")
    np.testing.assert_array_equal(result.predictions, predictions)
    np.testing.assert_allclose(result.scores, scores)
    np.testing.assert_array_equal(result.confusion, confusion_matrix(y, predictions))
    accuracy = result.balanced_accuracy
    assert accuracy.value == pytest.approx(balanced_accuracy_score(y, predictions))
    assert result.auc.value == pytest.approx(roc_auc_score(y, scores))
    assert 0 < accuracy.low < accuracy.value < accuracy.high < 1
    assert f"{accuracy.low:.2f} to" in str(result)

    assert result.positive_class == "b"
    expected_recalls = recall_score(y, predictions, average=None)
    recalls = [result.specificity.value, result.sensitivity.value]
    np.testing.assert_allclose(recalls, expected_recalls)
    curve = result.roc_curve
    area = np.trapezoid(curve.sensitivities, curve.false_positive_rates)
    assert area == pytest.approx(result.auc.value, abs=0.005)
    assert np.all(
        (curve.low <= curve.sensitivities) & (curve.sensitivities <= curve.high)
    )


def summarise_scores(y, scores, folds=(), **options):
    design = StudyDesign(scores, y)
    predictions = scores.argmax(axis=1)
    return summarise_predictions(
        design, folds, scores[None], predictions[None], **options
    )


def test_summarise_predictions_gives_wilson_interval_for_external_sensitivity():
    y = np.repeat([0, 1], [100, 300])
    is_error = np.arange(400) % 5 == 0
    result = summarise_scores(y, np.eye(2)[y ^ is_error], positive_class=0)
    for estimate, n_trials in [(result.sensitivity, 100), (result.specificity, 300)]:
        expected = binomtest(n_trials * 4 // 5, n_trials).proportion_ci(method="wilson")
        np.testing.assert_allclose(estimate, [0.8, *expected], atol=1e-3)


def test_summarise_predictions_compares_each_of_three_classes_with_others():
    y = np.repeat([0, 1, 2], [10, 20, 30])
    scores = np.eye(3)[y] + np.random.default_rng(0).normal(size=(60, 3))
    result = summarise_scores(y, scores)
    rates = confusion_matrix(y, scores.argmax(axis=1), normalize="true")
    assert result.sensitivities[1].value == pytest.approx(rates[1, 1])
    assert result.specificities[1].value == pytest.approx(1 - rates[[0, 2], 1].mean())
    assert result.sensitivity is result.specificity is result.roc_curve is None


def test_summarise_predictions_roc_band_covers_binormal_curve():
    rng = np.random.default_rng(0)
    y = np.arange(60) % 2
    is_covered = []
    for _ in range(60):
        curve = summarise_scores(y, np.outer(rng.normal(y), [0, 1])).roc_curve
        true_curve = norm.cdf(norm.ppf(curve.false_positive_rates) + 1)
        is_covered.append((curve.low <= true_curve) & (true_curve <= curve.high))
    assert 0.92 < np.mean(is_covered) < 0.995


def test_summarise_predictions_raises_upper_bound_for_smaller_training_folds():
    y = np.arange(40) % 2
    scores = np.outer(np.random.default_rng(0).normal(y), [0, 1])
    indices = np.arange(40)
    whole = summarise_scores(y, scores, folds=[(indices, indices)]).auc
    halved = summarise_scores(y, scores, folds=[(indices[:20], indices)]).auc
    assert halved.low == whole.low
    assert norm.ppf(halved.high) == pytest.approx(3 * norm.ppf(whole.high))


def test_multiclass_auc_counts_ties_as_half():
    rng = np.random.default_rng(0)
    y = np.arange(30) % 3
    scores = rng.integers(0, 3, (30, 3)).astype(float)
    expected = [
        roc_auc_score(
            y[y != omitted] == positive,
            (scores[:, positive] - scores[:, negative])[y != omitted],
        )
        for negative, positive, omitted in [(0, 1, 2), (0, 2, 1), (1, 2, 0)]
    ]
    assert _compute_auc(y, scores).value == pytest.approx(np.mean(expected))


@pytest.mark.parametrize("shift", [0.0, 1.5])
def test_estimate_performance_intervals_cover_true_performance(shift):
    y = np.repeat([0, 1], 20)
    is_covered = []
    for seed in range(60):
        X = np.random.default_rng(seed).normal(size=(40, 10))
        X[y == 1, 0] += shift
        result = gm.estimate_performance(MODEL, X, y)
        mean_decisions = MODEL.fit(X, y).decision_function(
            np.outer([0, shift], np.eye(10)[0])
        )
        accuracy = norm.cdf(mean_decisions * [-1, 1]).mean()
        auc = norm.cdf((mean_decisions[1] - mean_decisions[0]) / np.sqrt(2))
        interval = result.balanced_accuracy
        is_covered.append(
            [
                interval.low <= accuracy <= interval.high,
                result.auc.low <= auc <= result.auc.high,
            ]
        )
    assert (np.mean(is_covered, axis=0) >= 0.9).all()


def test_estimate_performance_with_repeated_scans_neither_leaks_nor_narrows():
    X, y = gm.make_gaussian_classes((15, 15), 100, 0.0, random_state=0)
    subjects = np.tile(np.arange(30), 4)
    scans = X[subjects] + 0.01 * np.random.default_rng(0).normal(size=(120, 100))
    assert gm.estimate_performance(MODEL, scans, y[subjects]).auc.low > 0.7
    result = gm.estimate_performance(MODEL, scans, y[subjects], subjects=subjects)
    single_scan_auc = gm.estimate_performance(MODEL, X, y).auc
    assert result.auc.low < 0.5
    assert result.auc.high - result.auc.low == pytest.approx(
        single_scan_auc.high - single_scan_auc.low, 0.15
    )


def test_estimate_performance_rejects_confidence_in_percent():
    with pytest.raises(ValueError, match="confidence must lie between 0 and 1"):
        gm.estimate_performance(MODEL, np.eye(4), [0, 0, 1, 1], confidence=95)
