"""The typicality of a new sample, relative to the held-out members of its class."""

import numpy as np
from scipy.special import stdtr

from geomstats_msvm._typing import Array
from geomstats_msvm.inference.norm import HeldOutSubject, Norm
from geomstats_msvm.numerics.span import Span

# The ridge, as a multiple of the mean eigenvalue of the residuals' covariance.
_RELATIVE_RIDGE = 0.3


class TypicalityScorer:
    """Rank a sample's distance from the norm among those of held-out subjects.

    The distance is the Mahalanobis distance of the prediction error, with a ridge. It
    is large if a sample deviates in a direction in which the members do not. Each
    subject's distance from a fit without it has a closed form.

    Parameters
    ----------
    norm : Norm

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(40, 5))
    >>> norm = Norm(None, X)
    >>> errors = norm.predict([X.mean(axis=0), [9.0] * 5]).errors
    >>> TypicalityScorer(norm).score_errors(errors).round(3)
    array([1., 0.])
    """

    def __init__(self, norm: Norm) -> None:
        self._span = Span(norm.residuals)
        svd = np.linalg.svd(self._span.reduced_coordinates, full_matrices=False)
        self._principal_axes = svd.Vh
        scatter_eigenvalues = svd.S**2
        residual_df = max(norm.residual_df, 1)
        self._variances = scatter_eigenvalues / residual_df
        max_rank = min(residual_df, norm.residuals.shape[1])
        self._ridge = _RELATIVE_RIDGE * (self._variances.sum() or 1.0) / max_rank

        squared_distances = np.zeros(len(norm.residuals))
        weights = np.zeros(len(norm.residuals))
        for subject in norm.held_out_subjects:
            rows = subject.row_indices
            squared_distances[rows] = self._compute_held_out_distances(
                subject, svd.U[rows] * svd.S, scatter_eigenvalues
            )
            # A subject counts once in each class, whatever its number of scans.
            classes = norm.class_indices[rows]
            weights[rows] = 1 / np.bincount(classes)[classes]

        self._references_by_class = {}
        for class_index in np.unique(norm.class_indices).tolist():
            is_reference = (norm.class_indices == class_index) & (weights > 0)
            self._references_by_class[class_index] = (
                squared_distances[is_reference],
                weights[is_reference],
            )

    def _compute_held_out_distances(
        self, subject: HeldOutSubject, scores: Array, scatter_eigenvalues: Array
    ) -> Array:
        """Compute the squared distances of a subject's scans from a fit without them.

        `scores` are their residuals on the principal axes. Woodbury's identity removes
        them from the inverse of the regularised scatter matrix.
        """
        regularised = scatter_eigenvalues + subject.residual_df * self._ridge
        products = (scores / regularised) @ scores.T
        correction = products @ np.linalg.solve(
            subject.residual_covariance - products, products
        )
        operator = subject.error_operator
        error_products = operator @ (products + correction) @ operator.T
        return subject.residual_df * error_products.diagonal()

    def score_errors(self, errors: Array, class_indices: Array | None = None) -> Array:
        """Return, for each sample, the proportion of its class that lies farther out.

        `errors` are those of `Norm.predict`. The result has shape [n_samples]. It is
        NaN for a class of which fewer than two samples could be held out.
        """
        if class_indices is None:
            class_indices = np.zeros(len(errors), dtype=int)
        scores = self._span.project(errors) @ self._principal_axes.T
        # Outside the span of the residuals, the covariance is the ridge alone.
        outside_span = np.vecdot(errors, errors) - np.vecdot(scores, scores)
        within_span = np.square(scores) @ (1 / (self._variances + self._ridge))
        squared_distances = within_span + np.maximum(outside_span, 0) / self._ridge

        typicalities = np.full(len(errors), np.nan)
        for class_index, (references, weights) in self._references_by_class.items():
            if len(references) > 1:
                is_in_class = class_indices == class_index
                typicalities[is_in_class] = _estimate_tail_probabilities(
                    squared_distances[is_in_class], references, weights
                )
        return typicalities


def _estimate_tail_probabilities(
    values: Array, references: Array, weights: Array
) -> Array:
    """Estimate the probability that a new member's squared distance exceeds `values`.

    A new member exceeds the k-th largest of n references with probability k / (n + 1).
    That is interpolated. Beyond the largest reference it falls as the predictive
    distribution of log-normal references does, so that a small class is calibrated too.
    """
    order = np.argsort(references)
    references, weights = references[order], weights[order]
    n_subjects = weights.sum()
    ranks = n_subjects - weights.cumsum() + (weights + 1) / 2
    probabilities = np.interp(values, references, ranks / (n_subjects + 1), left=1.0)

    is_beyond = values > references[-1]
    log_references = np.log(references[references > 0])
    if len(np.unique(log_references)) < 2:
        return np.where(is_beyond, 0.0, probabilities)
    log_scale = log_references.std(ddof=1) * np.sqrt(1 + 1 / n_subjects)
    log_values = np.log(np.append(values[is_beyond], references[-1]))
    t_values = (log_values - log_references.mean()) / log_scale
    tails = stdtr(max(n_subjects - 1, 1), -t_values)
    probabilities[is_beyond] *= tails[:-1] / tails[-1]
    return probabilities
