"""The norm: a linear model of reference samples, in the tangent space at their mean.

It predicts the point that is expected for a sample's class, covariates and site. A
prediction error has the variance ``(1 + h) Σ``, where Σ is the covariance of the noise
and h is the sample's leverage. Divided by ``√(1 + h)``, the errors of new samples and
of held-out reference samples therefore have the same distribution, in any design.

The scans of one subject have a correlation ρ, so they inform the fit less than
independent samples would. A prediction with the weights w on the reference samples then
has ``h = (1 - ρ) |w|² + ρ |Zᵀ w|²``, where Z has an indicator for each subject.
"""

import copy
from typing import Any, NamedTuple, Self

import numpy as np

from geomstats_msvm._typing import Array, Space
from geomstats_msvm.design.covariates import CovariateEncoder
from geomstats_msvm.design.labels import encode_categories
from geomstats_msvm.design.regression import BlockRegression
from geomstats_msvm.design.term import is_in_mixed_set
from geomstats_msvm.learning.classes import make_class_mean_matrix
from geomstats_msvm.learning.point_sets import (
    COARSE_MEAN_TOL,
    exclude_strays,
    validate_point_set,
)
from geomstats_msvm.numerics.strays import detect_outliers

# If an eigenvalue of a subject's block of I - H is under this, the subject alone
# determines a coefficient, and the other subjects cannot predict it.
_MIN_RESIDUAL_VARIANCE = 1e-8
# At a correlation of 1, a difference within a subject would have no variance.
_MAX_SCAN_CORRELATION = 0.999


class HeldOutSubject(NamedTuple):
    """What converts a subject's residuals to those of a fit without that subject.

    With C the `residual_covariance` and e the subject's rows of `Norm.residuals`, the
    prediction errors are ``C⁻¹ e``, and the scatter matrix loses ``eᵀ C⁻¹ e``.
    """

    #: The subject's rows in `Norm.residuals`, [n_scans].
    row_indices: Array
    #: The subject's block of I - H, for the hat matrix H, [n_scans, n_scans].
    residual_covariance: Array
    #: Maps e to prediction errors that are divided by √(1 + h), [n_scans, n_scans].
    error_operator: Array
    #: The residual degrees of freedom without the subject.
    residual_df: int


class NormPrediction(NamedTuple):
    """The expected tangent coordinates of new samples, and the errors from them."""

    #: [n_samples, dim].
    expected_coordinates: Array
    #: The observed minus the expected coordinates, over √(1 + h), [n_samples, dim].
    errors: Array


class Norm:
    """Least squares of tangent coordinates on classes, covariates and sites.

    Strays are excluded, and duplicates count once.

    Parameters
    ----------
    space : Manifold or None
    X : array-like, shape=[n_samples, *space.shape]
        The reference samples. They may already be adjusted for `covariates` and
        `groups`, if the new samples are adjusted by the same fitted transformers.
    class_indices : ndarray of int, shape=[n_samples], optional
        Numbered from 0. Each class has a mean of its own.
    covariates : array-like or DataFrame, optional
    groups : array-like, shape=[n_samples], optional
        Blocks with an effect of their own, such as sites.
    subjects : array-like, shape=[n_samples], optional
        Samples with the same value are held out together.

    Attributes
    ----------
    space : Manifold or None
    tangent_space : TangentSpace
        At the mean of the reference samples. It holds no coordinates.
    stray_indices, used_indices : ndarray of int
        The samples that were excluded as strays, and those in the regression.
    class_indices, group_indices : ndarray of int, shape=[n_used]
        The latter index `group_names`.
    residuals : ndarray, shape=[n_used, dim]
    residual_df : int
    held_out_subjects : list of HeldOutSubject
        The subjects that the others can predict.
    group_names : list
        The groups that have a sample in the regression.
    """

    def __init__(
        self,
        space: Space | None,
        X: Any,
        *,
        class_indices: Array | None = None,
        covariates: Any = None,
        groups: Any = None,
        subjects: Any = None,
    ) -> None:
        point_set = validate_point_set(
            space, X, mean_tol=COARSE_MEAN_TOL, has_full_basis=True
        )
        n_samples = len(point_set.rows)
        if class_indices is None:
            class_indices = np.zeros(n_samples, dtype=int)
        self._n_classes = class_indices.max() + 1
        self._encoder = None
        columns = np.eye(self._n_classes)[class_indices]
        if covariates is not None:
            self._encoder = CovariateEncoder(covariates, n_samples)
            columns = np.hstack([columns, self._encoder.matrix])
        self._has_groups = groups is not None
        group_names, group_indices = self._encode_groups(groups, n_samples)
        if subjects is None:
            subjects = np.arange(n_samples)
        subject_indices = encode_categories(subjects, "subjects", n_samples).indices

        screened = exclude_strays(point_set, class_indices)
        coordinates = screened.tangent_space.coordinates
        is_stray = screened.is_stray.copy()
        is_used = screened.merge_duplicate_weights(class_indices) > 0
        if covariates is not None or groups is not None:
            # The effects of covariates and sites can mask a stray.
            is_stray[is_used] = _find_residual_strays(
                coordinates[is_used],
                BlockRegression(group_indices[is_used], columns[is_used]),
                class_indices[is_used],
            )
            is_used &= ~is_stray

        self.space = point_set.space
        self.tangent_space = screened.tangent_space.copy_without_coordinates()
        self.stray_indices = np.flatnonzero(is_stray)
        self.used_indices = np.flatnonzero(is_used)
        self.class_indices = class_indices[is_used]
        used_groups, self.group_indices = np.unique(
            group_indices[is_used], return_inverse=True
        )
        self.group_names = group_names[used_groups].tolist()
        self._fit_design(columns[is_used])
        self._fit_coordinates(coordinates)
        self._fit_subjects(subject_indices[is_used])

    def _encode_groups(self, groups: Any, n_samples: int) -> tuple[Array, Array]:
        """Return the groups' names and each sample's index, or else a single group."""
        if not self._has_groups:
            return np.zeros(1, dtype=int), np.zeros(n_samples, dtype=int)
        return encode_categories(groups, "groups", n_samples)

    def _fit_design(self, columns: Array) -> None:
        regression = BlockRegression(self.group_indices, columns)
        self._regression = regression
        self._block_sizes = np.bincount(self.group_indices)
        self._mean_matrix = make_class_mean_matrix(
            self.group_indices, weights=np.ones(len(columns))
        )
        self._block_columns = self._mean_matrix @ columns
        self.residual_df = regression.residual_df

    def _fit_coordinates(self, coordinates: Array) -> None:
        # Indexing copies the coordinates, so it is skipped if all of them are used.
        if len(self.used_indices) < len(coordinates):
            coordinates = coordinates[self.used_indices]
        self._block_means = self._mean_matrix @ coordinates
        self._slopes = self._regression.compute_slopes(coordinates)
        self.residuals = self._regression.compute_residuals(coordinates)

    def _fit_subjects(self, subject_indices: Array) -> None:
        """Estimate the correlation between scans, and the variances that it affects."""
        regression = self._regression
        _, subject_indices = np.unique(subject_indices, return_inverse=True)
        # The subjects' part of the noise has the covariance F Fᵀ, for this factor F.
        subject_factor = np.empty((len(subject_indices), 0))
        correlation = 0.0
        if np.bincount(subject_indices).max() > 1:
            indicators = np.eye(subject_indices.max() + 1)[subject_indices]
            correlation = _estimate_scan_correlation(
                regression, self.residuals, indicators
            )
            subject_factor = np.sqrt(correlation) * indicators

        # A row of `_slope_noise` or `_block_noise` holds an estimate's weights on
        # independent sources of noise. A block mean also has 1 / size of a scan's own.
        self._scan_variance = 1 - correlation
        self._slope_noise = regression.compute_slopes(
            np.hstack([np.sqrt(1 - correlation) * regression.basis, subject_factor])
        )
        self._block_noise = np.pad(
            self._mean_matrix @ subject_factor, [(0, 0), (regression.n_slopes, 0)]
        )
        self.held_out_subjects = _hold_out_subjects(
            regression,
            block_indices=self.group_indices,
            subject_indices=subject_indices,
            scan_variance=self._scan_variance,
            subject_noise=regression.compute_residuals(subject_factor),
        )

    def refit_coordinates(self, coordinates: Array) -> Self:
        """Return a copy that models other coordinates of the same reference samples.

        They have shape [n_samples, dim]. Use the copy through `predict_coordinates`.
        """
        norm = copy.copy(self)
        norm._fit_coordinates(coordinates)
        return norm

    def predict(
        self,
        X: Any,
        *,
        class_indices: Array | None = None,
        covariates: Any = None,
        groups: Any = None,
    ) -> NormPrediction:
        """Compute the expected coordinates of new samples, and their errors.

        The effect of a new group is estimated from its samples in `X`. If it has only
        one, that sample is compared with the average group.
        """
        rows = self.tangent_space.operations.encode_points(X)
        return self.predict_coordinates(
            self.tangent_space.log(rows),
            class_indices=class_indices,
            covariates=covariates,
            groups=groups,
        )

    def predict_coordinates(
        self,
        coordinates: Array,
        *,
        class_indices: Array | None = None,
        covariates: Any = None,
        groups: Any = None,
    ) -> NormPrediction:
        """Do as `predict` does, for coordinates of shape [n_samples, dim]."""
        n_samples = len(coordinates)
        if class_indices is None:
            class_indices = np.zeros(n_samples, dtype=int)
        columns = np.eye(self._n_classes)[class_indices]
        if self._encoder is not None:
            columns = np.hstack([columns, self._encoder.encode(covariates, n_samples)])

        expected_coordinates = np.empty_like(coordinates)
        variances = np.empty(n_samples)
        group_names, group_indices = self._encode_groups(groups, n_samples)
        for group_index, group_name in enumerate(group_names.tolist()):
            members = np.flatnonzero(group_indices == group_index)
            if group_name in self.group_names or len(members) == 1:
                centre = self._get_fitted_centre(group_name)
            else:
                centre = self._estimate_centre(coordinates[members], columns[members])
            offsets = columns[members] - centre.columns
            expected_coordinates[members] = centre.coordinates + offsets @ self._slopes
            noise_weights = centre.noise_weights + offsets @ self._slope_noise
            variances[members] = centre.error_variances + np.vecdot(
                noise_weights, noise_weights
            )
        errors = (coordinates - expected_coordinates) / np.sqrt(variances)[:, None]
        return NormPrediction(expected_coordinates=expected_coordinates, errors=errors)

    def _get_fitted_centre(self, group_name: Any) -> _GroupCentre:
        """Return the centre of a fitted group, or else that of all the groups."""
        if group_name in self.group_names:
            block_weights = np.zeros(len(self.group_names))
            block_weights[self.group_names.index(group_name)] = 1.0
        else:
            block_weights = self._block_sizes / self._block_sizes.sum()
        mean_variance = np.sum(block_weights**2 / self._block_sizes)
        return _GroupCentre(
            coordinates=block_weights @ self._block_means,
            columns=block_weights @ self._block_columns,
            error_variances=1 + self._scan_variance * mean_variance,
            noise_weights=block_weights @ self._block_noise,
        )

    def _estimate_centre(self, coordinates: Array, columns: Array) -> _GroupCentre:
        """Estimate the centre of a new group from its samples that are not strays."""
        residuals = coordinates - columns @ self._slopes
        residuals -= np.median(residuals, axis=0)
        is_inlier = ~_find_strays(residuals, np.zeros(len(residuals), dtype=int))
        if is_inlier.sum() < 2:
            is_inlier[:] = True
        # A sample is nearer to a mean that includes it than to an independent one.
        mean_variances = np.where(is_inlier, -1, 1) / is_inlier.sum()
        return _GroupCentre(
            coordinates=coordinates[is_inlier].mean(axis=0),
            columns=columns[is_inlier].mean(axis=0),
            error_variances=1 + mean_variances,
            noise_weights=0.0,
        )


class _GroupCentre(NamedTuple):
    """A group's mean, and what determines the variance of a difference from it."""

    coordinates: Array
    columns: Array
    #: The part of that variance, over Σ, which is independent of the slopes' errors.
    error_variances: Array | float
    #: The mean's weights on the sources of noise that it shares with the slopes.
    noise_weights: Array | float


def _find_strays(residuals: Array, set_indices: Array) -> Array:
    """Return a mask of the strays among residuals that include no duplicate."""
    _, set_indices = np.unique(set_indices, return_inverse=True)
    return detect_outliers(residuals, set_indices, np.arange(len(residuals))).is_stray


def _find_residual_strays(
    coordinates: Array, regression: BlockRegression, class_indices: Array
) -> Array:
    """Return a mask of the samples whose residuals are strays within their class."""
    return _find_strays(regression.compute_residuals(coordinates), class_indices)


def _estimate_scan_correlation(
    regression: BlockRegression, residuals: Array, indicators: Array
) -> float:
    """Estimate the correlation between a subject's scans, by the method of moments.

    The expected squares of the residuals, and of their sums within subjects, are linear
    in the variances within and between subjects. The result is 0 if the design cannot
    tell those apart, as when each subject is a block.
    """
    residual_products = indicators.T @ regression.compute_residuals(indicators)
    cross_term = np.trace(residual_products)
    moment_matrix = [
        [regression.residual_df, cross_term],
        [cross_term, np.vdot(residual_products, residual_products)],
    ]
    if np.linalg.matrix_rank(moment_matrix, rtol=_MIN_RESIDUAL_VARIANCE) < 2:
        return 0.0
    subject_sums = indicators.T @ residuals
    moments = [np.vdot(residuals, residuals), np.vdot(subject_sums, subject_sums)]
    within, between = np.maximum(np.linalg.solve(moment_matrix, moments), 0)
    return min(float(between / (within + between or 1.0)), _MAX_SCAN_CORRELATION)


def _hold_out_subjects(
    regression: BlockRegression,
    *,
    block_indices: Array,
    subject_indices: Array,
    scan_variance: float,
    subject_noise: Array,
) -> list[HeldOutSubject]:
    """List the subjects whose samples a fit without them can predict.

    `scan_variance` is 1 - ρ. `subject_noise` holds each residual's weights on the
    subjects' own noise.
    """
    # A block that holds one subject absorbs that subject's effect. Its samples are then
    # independent, and could not be predicted if they were all held out.
    single_samples = subject_indices.max() + 1 + np.arange(len(subject_indices))
    shares_block = is_in_mixed_set(block_indices, subject_indices)
    sampling_units = np.where(shares_block, subject_indices, single_samples)

    block_sizes = np.bincount(block_indices)
    held_out_subjects = []
    for sampling_unit in np.unique(sampling_units):
        row_indices = np.flatnonzero(sampling_units == sampling_unit)
        blocks = block_indices[row_indices]
        basis = regression.basis[row_indices]
        hat_matrix = (blocks[:, None] == blocks) / block_sizes[blocks] + basis @ basis.T
        residual_covariance = np.eye(len(row_indices)) - hat_matrix
        residual_df = regression.residual_df - len(row_indices)
        smallest_variance = np.linalg.eigvalsh(residual_covariance)[0]
        if residual_df < 1 or smallest_variance < _MIN_RESIDUAL_VARIANCE:
            continue
        precision = np.linalg.inv(residual_covariance)
        subject_weights = precision @ subject_noise[row_indices]
        error_variances = scan_variance * precision.diagonal() + np.vecdot(
            subject_weights, subject_weights
        )
        held_out_subjects.append(
            HeldOutSubject(
                row_indices=row_indices,
                residual_covariance=residual_covariance,
                error_operator=precision / np.sqrt(error_variances)[:, None],
                residual_df=residual_df,
            )
        )
    return held_out_subjects
