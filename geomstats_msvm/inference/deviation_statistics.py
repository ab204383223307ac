"""The tail probability of each component's prediction error, given the controls.

A component's squared error over its variance has about an F distribution. That only
puts all components on one scale: the p-values come from the held-out controls.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import digamma, fdtrc, polygamma

from geomstats_msvm._typing import Array
from geomstats_msvm.inference.deviation_components import Components
from geomstats_msvm.inference.norm import HeldOutSubject, Norm

# A variance under this fraction of the median variance of its kind is rounding error.
_CONSTANT_VARIANCE_RTOL = 1e-20
# James and Stein's estimator needs this many variances to improve on them.
_MIN_POOLED_COMPONENTS = 4


class _Kind(NamedTuple):
    """The components of one kind, and what they share."""

    component_indices: Array
    #: The degrees of freedom of one squared error.
    effective_dim: float
    min_variance: float


class _Variances(NamedTuple):
    """The expected squared errors of a kind's components, with degrees of freedom."""

    values: Array
    df: float


class ComponentStatistics:
    """The variances of the components in the controls, and the noise of each site.

    Parameters
    ----------
    norm : Norm
    components : Components
    pool_variances : bool
        Whether to shrink the variances of each kind towards their mean.
    """

    def __init__(
        self, norm: Norm, components: Components, *, pool_variances: bool
    ) -> None:
        self._norm = norm
        self._components = components
        self._pool_variances = pool_variances
        self._sums_of_squares = self._sum_squared_norms(norm.residuals)
        mean_squares = self._sums_of_squares / norm.residual_df

        # Each held-out scan's squared errors, relative to the mean squares.
        relative_squares = np.array(
            [
                squares / np.where(mean_squares > 0, mean_squares, 1.0)
                for subject in norm.held_out_subjects
                for squares in self._compute_held_out_squares(subject)
            ]
        )
        self._kinds = [
            _describe_kind(
                components.kinds == kind, components, mean_squares, relative_squares
            )
            for kind in np.unique(components.kinds)
        ]
        self._variances = self._estimate_variances(
            self._sums_of_squares, norm.residual_df
        )
        self._held_out_rows = np.concatenate(
            [subject.row_indices for subject in norm.held_out_subjects]
        )
        self._noise_levels = relative_squares.mean(axis=1)
        self._site_scales = self._estimate_site_scales(excluded_rows=np.empty(0))

    def compute_tails(self, error: Array, group_index: int) -> Array:
        """Compute the tail probabilities, [n_components], of a new sample's error."""
        squares = self._components.compute_squared_norms(error)
        return self._convert_to_tails(
            squares / self._site_scales[group_index], self._variances
        )

    def generate_held_out_tails(self, subject: HeldOutSubject) -> Iterator[Array]:
        """Yield those of each of a control's scans, from a fit without that control."""
        cholesky_factor = np.linalg.cholesky(subject.residual_covariance)
        whitened_residuals = (
            solve_triangular(cholesky_factor, np.eye(len(cholesky_factor)), lower=True)
            @ self._norm.residuals[subject.row_indices]
        )
        variances = self._estimate_variances(
            self._sums_of_squares - self._sum_squared_norms(whitened_residuals),
            subject.residual_df,
        )
        site_scales = self._estimate_site_scales(excluded_rows=subject.row_indices)
        scan_scales = site_scales[self._norm.group_indices[subject.row_indices]]
        scan_squares = self._compute_held_out_squares(subject)
        for squares, scale in zip(scan_squares, scan_scales, strict=True):
            yield self._convert_to_tails(squares / scale, variances)

    def _sum_squared_norms(self, errors: Array) -> Array:
        squares = map(self._components.compute_squared_norms, errors)
        return sum(squares, start=np.zeros(len(self._components.dims)))

    def _compute_held_out_squares(self, subject: HeldOutSubject) -> list[Array]:
        errors = subject.error_operator @ self._norm.residuals[subject.row_indices]
        return [self._components.compute_squared_norms(error) for error in errors]

    def _estimate_variances(
        self, sums_of_squares: Array, residual_df: int
    ) -> list[_Variances]:
        """Estimate the variances of each kind."""
        kind_variances = []
        for kind in self._kinds:
            mean_squares = sums_of_squares[kind.component_indices] / residual_df
            is_varying = mean_squares > kind.min_variance
            values = np.maximum(mean_squares, kind.min_variance)
            df = kind.effective_dim * residual_df
            if self._pool_variances and is_varying.sum() >= _MIN_POOLED_COMPONENTS:
                values[is_varying], df = _shrink_variances(values[is_varying], df)
            kind_variances.append(_Variances(values=values, df=df))
        return kind_variances

    def _estimate_site_scales(self, excluded_rows: Array) -> Array:
        """Estimate each site's variance relative to the pooled one, [n_groups]."""
        is_included = ~np.isin(self._held_out_rows, excluded_rows)
        return _shrink_relative_means(
            self._noise_levels[is_included],
            self._norm.group_indices[self._held_out_rows[is_included]],
            n_groups=len(self._norm.group_names),
        )

    def _convert_to_tails(self, squares: Array, variances: list[_Variances]) -> Array:
        tails = np.empty(len(squares))
        for kind, (values, df) in zip(self._kinds, variances, strict=True):
            ratios = squares[kind.component_indices] / values
            tails[kind.component_indices] = fdtrc(kind.effective_dim, df, ratios)
        return tails


def _describe_kind(
    is_member: Array,
    components: Components,
    mean_squares: Array,
    relative_squares: Array,
) -> _Kind:
    """Estimate a kind's effective dimension ν, for which Var(χ²/ν) = 2/ν.

    It is under the number of coordinates if they differ in variance or have long tails.
    """
    is_varying = is_member & (mean_squares > 0)
    effective_dim = float(components.dims[is_member].max())
    typical_variance = np.median(mean_squares[is_varying]) if is_varying.any() else 1.0
    if effective_dim > 1 and is_varying.any():
        variance = relative_squares.var(axis=0, ddof=1)[is_varying].mean()
        effective_dim = max(2 / max(variance, 2 / effective_dim), 1.0)
    return _Kind(
        component_indices=np.flatnonzero(is_member),
        effective_dim=effective_dim,
        min_variance=float(_CONSTANT_VARIANCE_RTOL * typical_variance),
    )


def _shrink_variances(variances: Array, df: float) -> _Variances:
    """Shrink the log variances towards their mean, by James and Stein's estimator.

    They keep the proportion of their dispersion that sampling error does not explain.
    So equal variances are pooled, and very different ones hardly change.
    """
    n_variances = len(variances)
    log_variances = np.log(variances) - _compute_log_variance_bias(df)
    log_mean = log_variances.mean()
    chance_dispersion = (n_variances - 3) * polygamma(1, df / 2)
    dispersion = max(np.square(log_variances - log_mean).sum(), chance_dispersion)
    weight = 1 - chance_dispersion / dispersion
    shrunk_df = df / (weight + (1 - weight) / n_variances)
    shrunk_logs = log_mean + weight * (log_variances - log_mean)
    return _Variances(
        values=np.exp(shrunk_logs + _compute_log_variance_bias(shrunk_df)), df=shrunk_df
    )


def _compute_log_variance_bias(df: float) -> float:
    """Compute the expectation of log(χ² / df)."""
    return digamma(df / 2) - np.log(df / 2)


def _shrink_relative_means(values: Array, group_indices: Array, n_groups: int) -> Array:
    """Estimate each group's mean over the grand mean, in a random-effects model.

    The result is 1 if the groups differ no more than their members' variance explains.
    """
    counts = np.bincount(group_indices, minlength=n_groups)
    n_values, n_present = len(values), np.count_nonzero(counts)
    if not 1 < n_present < n_values or not values.any():
        return np.ones(n_groups)
    deviations = values / values.mean() - 1
    means = np.bincount(group_indices, deviations, n_groups) / np.maximum(counts, 1)
    within_variance = np.square(deviations - means[group_indices]).sum() / (
        n_values - n_present
    )
    excess = counts @ means**2 - (n_present - 1) * within_variance
    if excess <= 0:
        return np.ones(n_groups)
    between_variance = excess / (n_values - counts @ counts / n_values)
    weights = counts * between_variance / (counts * between_variance + within_variance)
    return 1 + weights * means
