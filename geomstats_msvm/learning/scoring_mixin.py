"""A classifier's ``score``, with the labels matched to the samples as in ``fit``."""

from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin

from geomstats_msvm.design.rows import align_estimator_arguments


class AlignedScoreMixin(ClassifierMixin):
    """scikit-learn's `ClassifierMixin`, which by itself matches rows by position."""

    def score(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the accuracy of the predictions for X, given its true labels y."""
        y, sample_weight = align_estimator_arguments(
            X, y=y, sample_weight=sample_weight
        )
        return super().score(X, y, sample_weight)
