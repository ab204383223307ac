"""Probabilities for a classifier that has only scores."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV

from geomstats_msvm._typing import Array
from geomstats_msvm.design.study_design import StudyDesign


class ScoreCalibrator:
    """Convert class scores to probabilities with equal priors, by temperature scaling.

    The class with the largest score keeps the largest probability.

    Parameters
    ----------
    design : StudyDesign
    held_out_scores : ndarray, shape=[n_repeats, n_samples, n_classes]
        The cross-validated scores of the design's samples.
    """

    def __init__(self, design: StudyDesign, held_out_scores: Array) -> None:
        n_repeats, _, n_classes = held_out_scores.shape
        scores = np.vstack(list(held_out_scores[:, design.is_comparable]))
        labels = np.tile(design.class_indices[design.is_comparable], n_repeats)
        # scikit-learn bounds the temperature, so the scores must have no unit.
        self._score_scale = np.ptp(scores, axis=1).mean() or 1.0

        # Each score is used once with each label. As in Platt's method, the other
        # labels get the weight of one subject, so that a small study is never certain.
        subject_counts = design.count_units_per_class(design.individuals)[labels]
        label_weights = np.eye(n_classes)[labels] * subject_counts[:, None]
        label_weights += 1 / n_classes
        label_weights /= label_weights.sum(axis=1, keepdims=True)
        label_weights /= np.bincount(labels)[labels, None]
        repeated_scores = np.repeat(scores / self._score_scale, n_classes, axis=0)
        all_labels = np.tile(np.arange(n_classes), len(labels))

        # The scores are already held out, so there is nothing to split.
        every_row = np.arange(len(all_labels))
        self._calibrated = CalibratedClassifierCV(
            _ScorePassthrough(), method="temperature", cv=[(every_row, every_row)]
        ).fit(repeated_scores, all_labels, sample_weight=label_weights.ravel())

    def predict_proba(self, scores: Array) -> Array:
        """Return probabilities for `scores`. Both have shape [n_samples, n_classes]."""
        return self._calibrated.predict_proba(scores / self._score_scale)


class _ScorePassthrough(ClassifierMixin, BaseEstimator):
    """A classifier whose input is already its class scores."""

    __metadata_request__fit = {"sample_weight": True}

    def fit(self, X: Array, y: Array, sample_weight: Array | None = None) -> Self:
        self.classes_ = np.unique(y)
        return self

    def decision_function(self, X: Array) -> Array:
        return X[:, 1] - X[:, 0] if len(self.classes_) == 2 else X

    def predict(self, X: Array) -> Array:
        return X.argmax(axis=1)
