"""Transformers that remove the effect of sites or covariates, and return points."""

import warnings
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from geomstats_msvm._typing import Array, Space
from geomstats_msvm.design.covariates import CovariateEncoder
from geomstats_msvm.design.labels import encode_categories
from geomstats_msvm.design.regression import BlockRegression, compute_residual_rank
from geomstats_msvm.design.rows import align_estimator_arguments
from geomstats_msvm.design.term import is_in_mixed_set
from geomstats_msvm.exceptions import (
    NewGroupWarning,
    SampleWarning,
    collect_warnings,
    emit_warning,
)
from geomstats_msvm.learning.point_sets import (
    COARSE_MEAN_TOL,
    PointSet,
    ScreenedPointSet,
    exclude_strays,
    validate_point_set,
    warn_about_strays,
    warn_if_mean_not_converged,
)
from geomstats_msvm.learning.transformer import PointTransformer
from geomstats_msvm.learning.validation import encode_new_points
from geomstats_msvm.numerics.blocks import use_block_threads
from geomstats_msvm.numerics.manifold.mean import compute_frechet_mean
from geomstats_msvm.numerics.manifold.tangent_space import TangentSpace
from geomstats_msvm.numerics.manifold.transport import transport_rows
from geomstats_msvm.numerics.strays import detect_outliers

# A residual below this fraction of the largest coordinate is rounding error. It is set
# to zero, so that an exact fit has no outliers.
_RESIDUAL_RTOL = 1e-12


class GroupCentering(PointTransformer):
    """Move each site, session or subject so that all have the same mean.

    A point x of a group with Fréchet mean m becomes ``exp(b, Γ log(m, x))``, where b is
    the common mean and Γ is parallel transport from m to b. On spheres this rotates the
    group. On SPD matrices it is the congruence ``E x Eᵀ`` with ``E = (b m⁻¹)^½``. The
    distances within a group stay the same.

    A group that `fit` saw is moved from the mean that it had there. A new group is
    moved from the mean of its samples in that call of `transform`, with a warning that
    this assumes the usual mix of classes. The labels never affect the result, and a
    stray sample does not affect its group's mean.

    Parameters
    ----------
    space : Manifold, optional
        A geomstats manifold with a metric. None means Euclidean space.

    Attributes
    ----------
    base_point_ : ndarray, shape=[*space.shape]
        The common mean: that of the groups' means, weighted by their sizes.
    means_ : dict
        The mean of each group that had two or more samples, by its label.
    strays_ : ndarray of int
        The indices of the samples that are isolated outliers within their group.
    space_ : Manifold or None
        The space that was used.

    References
    ----------
    Yair, Ben-Chen and Talmon (2019). Parallel transport on the cone manifold of SPD
    matrices for domain adaptation. IEEE Transactions on Signal Processing 67.

    Examples
    --------
    >>> from geomstats.geometry.positive_reals import PositiveReals
    >>> X, sites = [[1.0], [4.0], [4.0], [16.0]], ["a", "a", "b", "b"]
    >>> centering = GroupCentering(PositiveReals())
    >>> centering.fit_transform(X, groups=sites).ravel().round(9)
    array([2., 8., 2., 8.])
    >>> centering.transform([[8.0]], groups=["b"]).ravel().round(9)
    array([4.])
    """

    __metadata_request__fit = {"groups": True}
    __metadata_request__transform = {"groups": True}

    def __init__(self, space: Space | None = None) -> None:
        self.space = space

    @use_block_threads()
    def fit(self, X: ArrayLike, y: Any = None, groups: ArrayLike | None = None) -> Self:
        """Estimate the mean of each group, and the common mean.

        Parameters
        ----------
        X : array-like, shape=[n_samples, *space.shape]
        y : array-like, shape=[n_samples], optional
            Used only to warn if centring would remove the classes' whole difference.
        groups : array-like, shape=[n_samples]
            The site, session or subject of each sample.

        Returns
        -------
        self
        """
        _validate_metadata(self, "groups", groups)
        y, groups = align_estimator_arguments(X, y=y, groups=groups)
        point_set = validate_point_set(self.space, X, mean_tol=COARSE_MEAN_TOL)
        operations = point_set.operations
        group_names, group_indices = encode_categories(
            groups, "groups", len(point_set.rows)
        )
        _validate_groups(group_indices, y)

        point_set = exclude_strays(point_set, group_indices).without_tangent_space()
        warn_about_strays(point_set.stray_indices)
        group_means = _compute_group_means(point_set, group_indices)
        group_weights = np.bincount(group_indices, weights=~point_set.is_stray)
        common_mean = compute_frechet_mean(operations, group_means, group_weights)
        warn_if_mean_not_converged(common_mean)

        # Centring a group of one would replace its sample with the common mean.
        has_several_samples = np.bincount(group_indices) > 1
        fitted_names = group_names[has_several_samples].tolist()
        fitted_means = group_means[has_several_samples]
        mean_points = operations.decode_rows(np.vstack([common_mean.row, fitted_means]))

        validate_data(self, X, skip_check_array=True)
        self._operations = operations
        self._base_row = common_mean.row
        self._mean_rows = dict(zip(fitted_names, fitted_means, strict=True))
        self.base_point_ = mean_points[0]
        self.means_ = dict(zip(fitted_names, mean_points[1:], strict=True))
        self.strays_ = point_set.stray_indices
        self.space_ = point_set.space
        return self

    @use_block_threads()
    def transform(self, X: ArrayLike, groups: ArrayLike | None = None) -> Array:
        """Move each group to the common mean.

        Parameters
        ----------
        X : array-like, shape=[n_samples, *space.shape]
        groups : array-like, shape=[n_samples]
            The mean of a new group cannot be estimated from a single sample. Such a
            sample is returned unchanged, with a warning.

        Returns
        -------
        points : ndarray, shape=[n_samples, *space.shape]
        """
        check_is_fitted(self)
        _validate_metadata(self, "groups", groups)
        (groups,) = align_estimator_arguments(X, groups=groups)
        operations = self._operations
        rows = encode_new_points(self, operations, X).copy()
        group_names, group_indices = encode_categories(groups, "groups", len(rows))
        for group_index, group_name in enumerate(group_names.tolist()):
            members = np.flatnonzero(group_indices == group_index)
            if group_name in self._mean_rows:
                group_mean = self._mean_rows[group_name]
            elif len(members) > 1:
                group_mean = self._estimate_new_group_mean(rows, members, group_name)
            else:
                cause = (
                    f" is the only one of group {group_name!r}, so it is not moved. "
                    "Pass a new group's samples together."
                )
                emit_warning(SampleWarning("groups: ", members, cause))
                continue
            rows[members] = transport_rows(
                operations, rows[members], group_mean[None], self._base_row
            )
        return operations.decode_rows(rows)

    def fit_transform(
        self, X: ArrayLike, y: Any = None, groups: ArrayLike | None = None
    ) -> Array:
        """Fit to the points, and move them; see `fit`."""
        return self.fit(X, y, groups).transform(X, groups)

    def _estimate_new_group_mean(
        self, rows: Array, members: Array, group_name: Any
    ) -> Array:
        """Compute the mean of ``rows[members]``, and warn that the group is new."""
        points = self._operations.decode_rows(rows[members])
        point_set = validate_point_set(self.space_, points, mean_tol=COARSE_MEAN_TOL)
        single_group = np.zeros_like(members)
        with collect_warnings(members, reemit=True):
            point_set = exclude_strays(point_set, single_group).without_tangent_space()
            warn_about_strays(point_set.stray_indices)
            group_mean = _compute_group_means(point_set, single_group)[0]
        cause = (
            " are centred on their own mean, since fit did not see group "
            f"{group_name!r}. That assumes the same mix of classes as in the groups "
            "that it saw. If the group holds one class, its difference is removed."
        )
        emit_warning(NewGroupWarning("groups: ", members, cause))
        return group_mean


class _Residuals(NamedTuple):
    """The residuals of the first regression, with that regression's covariates."""

    #: Tangent coordinates at the mean, [n_samples, dim].
    coordinates: Array
    #: The centred covariates, [n_samples, n_columns].
    covariate_matrix: Array


class CovariateAdjustment(PointTransformer):
    """Move each point to where it would be with average covariates.

    Least squares in the tangent space at the mean b gives slopes B, and so the point
    ``m = exp(b, z B)`` that is expected for centred covariates z. A point x becomes
    ``exp(b, Γ log(m, x))``, where Γ is parallel transport from m to b. On a curved
    space that leaves a slight trend, which a second regression removes: in the training
    data, the logs of the results at b are uncorrelated with every covariate. In flat
    space the result is the usual residual plus the mean.

    The labels never affect the result, and a stray sample does not affect the slopes.

    Parameters
    ----------
    space : Manifold, optional
        A geomstats manifold with a metric. None means Euclidean space.

    Attributes
    ----------
    base_point_ : ndarray, shape=[*space.shape]
        The Fréchet mean of the training data.
    strays_ : ndarray of int
        The indices of the samples whose residuals are isolated outliers.
    space_ : Manifold or None
        The space that was used.

    References
    ----------
    Snoek, Miletić and Scholte (2019). How to control for confounds in decoding analyses
    of neuroimaging data. NeuroImage 184.

    Examples
    --------
    A size that doubles every ten years:

    >>> from geomstats.geometry.positive_reals import PositiveReals
    >>> adjustment = CovariateAdjustment(PositiveReals())
    >>> adjustment = adjustment.fit([[1.0], [2.0], [4.0]], covariates=[10, 20, 30])
    >>> adjustment.transform([[8.0], [12.0]], covariates=[40, 40]).ravel().round(9)
    array([2., 3.])
    """

    __metadata_request__fit = {"covariates": True, "groups": False}
    __metadata_request__transform = {"covariates": True}

    def __init__(self, space: Space | None = None) -> None:
        self.space = space

    def fit(
        self, X: ArrayLike, y: Any = None, covariates: Any = None, *, groups: Any = None
    ) -> Self:
        """Estimate the covariates' effect.

        Parameters
        ----------
        X : array-like, shape=[n_samples, *space.shape]
        y : array-like, shape=[n_samples], optional
            Used only to warn if adjusting would remove the classes' whole difference.
        covariates : array-like or DataFrame, shape=[n_samples, ...]
            Numbers, such as age. A column of text holds categories, such as sex.
        groups : array-like, shape=[n_samples], optional
            Sites that `GroupCentering` will remove next. The slopes are then estimated
            within the sites, so that a site's effect is not attributed to a covariate.

        Returns
        -------
        self
        """
        self._fit_regressions(X, y, covariates, groups)
        return self

    @use_block_threads()
    def fit_transform(
        self, X: ArrayLike, y: Any = None, covariates: Any = None, *, groups: Any = None
    ) -> Array:
        """Fit to the points, and adjust them; see `fit`."""
        residuals = self._fit_regressions(X, y, covariates, groups)
        return self._compute_adjusted_points(residuals)

    @use_block_threads()
    def transform(self, X: ArrayLike, covariates: Any = None) -> Array:
        """Remove the effect that `fit` estimated.

        Parameters
        ----------
        X : array-like, shape=[n_samples, *space.shape]
        covariates : array-like or DataFrame
            The same columns as in `fit`.

        Returns
        -------
        points : ndarray, shape=[n_samples, *space.shape]
        """
        check_is_fitted(self)
        _validate_metadata(self, "covariates", covariates)
        (covariates,) = align_estimator_arguments(X, covariates=covariates)
        rows = encode_new_points(self, self._tangent_space.operations, X)
        covariate_matrix = self._encoder.encode(covariates, len(rows))
        residuals = _compute_residuals(
            self._tangent_space, rows, covariate_matrix, self._slopes
        )
        return self._compute_adjusted_points(residuals)

    @use_block_threads()
    def _fit_regressions(
        self, X: ArrayLike, y: Any, covariates: Any, groups: Any
    ) -> _Residuals:
        """Fit both regressions, and return the training residuals of the first."""
        _validate_metadata(self, "covariates", covariates)
        y, covariates, groups = align_estimator_arguments(
            X, y=y, covariates=covariates, groups=groups
        )
        point_set = validate_point_set(self.space, X, has_full_basis=True)
        n_samples = len(point_set.rows)
        encoder = CovariateEncoder(covariates, n_samples)
        covariate_matrix = encoder.matrix
        if groups is None:
            group_indices = np.zeros(n_samples, dtype=int)
        else:
            group_indices = encode_categories(groups, "groups", n_samples).indices
        _validate_covariates(covariate_matrix, y)

        # A gross outlier would bias the slopes, and so mask its own residual. Exclude
        # those first, and then find the outliers among the residuals.
        screened = exclude_strays(point_set, group_indices)
        is_inlier = ~_find_residual_strays(screened, covariate_matrix, group_indices)
        stray_indices = np.flatnonzero(~is_inlier)

        tangent_space = screened.tangent_space
        regression = BlockRegression(
            group_indices[is_inlier], covariate_matrix[is_inlier]
        )
        slopes = regression.compute_slopes(tangent_space.coordinates[is_inlier])
        residuals = _compute_residuals(
            tangent_space, point_set.rows, covariate_matrix, slopes
        )

        warn_about_strays(stray_indices)
        validate_data(self, X, skip_check_array=True)
        self._tangent_space = tangent_space.copy_without_coordinates()
        self._encoder = encoder
        self._slopes = slopes
        self._residual_slopes = regression.compute_slopes(
            residuals.coordinates[is_inlier]
        )
        self.base_point_ = point_set.operations.decode_rows(
            tangent_space.base_row[None]
        )[0]
        self.strays_ = stray_indices
        self.space_ = point_set.space
        return residuals

    def _compute_adjusted_points(self, residuals: _Residuals) -> Array:
        """Subtract the second regression's trend, and map the result to the space."""
        tangent_space = self._tangent_space
        detrended = (
            residuals.coordinates - residuals.covariate_matrix @ self._residual_slopes
        )
        return tangent_space.operations.decode_rows(tangent_space.exp(detrended))


def _compute_group_means(point_set: PointSet, group_indices: Array) -> Array:
    """Compute each group's Fréchet mean without its strays, [n_groups, row_length]."""
    mean_rows = []
    for group_index in range(group_indices.max() + 1):
        is_member = ~point_set.is_stray & (group_indices == group_index)
        group_mean = compute_frechet_mean(
            point_set.operations, point_set.rows, subset=is_member
        )
        warn_if_mean_not_converged(group_mean)
        mean_rows.append(group_mean.row)
    return np.array(mean_rows)


def _find_residual_strays(
    point_set: ScreenedPointSet, covariate_matrix: Array, group_indices: Array
) -> Array:
    """Regress without the known strays, and return a mask of the residuals' strays."""
    coordinates = point_set.tangent_space.coordinates
    is_inlier = ~point_set.is_stray
    regression = BlockRegression(group_indices[is_inlier], covariate_matrix[is_inlier])
    slopes = regression.compute_slopes(coordinates[is_inlier])
    residuals = coordinates - covariate_matrix @ slopes
    residual_atol = _RESIDUAL_RTOL * np.abs(coordinates[is_inlier]).max()
    residuals[np.abs(residuals) < residual_atol] = 0
    return detect_outliers(
        residuals, group_indices, point_set.original_indices
    ).is_stray


def _compute_residuals(
    tangent_space: TangentSpace, rows: Array, covariate_matrix: Array, slopes: Array
) -> _Residuals:
    """Compute each row's logarithm at its predicted point, transported to the mean."""
    operations = tangent_space.operations
    predicted_coordinates = covariate_matrix @ slopes
    if operations.is_flat:
        coordinates = tangent_space.log(rows) - predicted_coordinates
    else:
        transported_rows = transport_rows(
            operations,
            rows,
            tangent_space.exp(predicted_coordinates),
            tangent_space.base_row,
        )
        coordinates = tangent_space.log(transported_rows)
    return _Residuals(coordinates=coordinates, covariate_matrix=covariate_matrix)


def _validate_metadata(estimator: BaseEstimator, name: str, value: Any) -> None:
    """Raise ValueError if the required argument `name` was not passed."""
    if value is None:
        raise ValueError(
            f"{type(estimator).__name__} needs {name}= both to fit and to transform. "
            "In a pipeline, call sklearn.set_config(enable_metadata_routing=True) and "
            f"pass {name}= to fit and to predict. scikit-learn's named scorers do not "
            "pass it on, so cross-validate with estimate_performance or scoring=None."
        )


def _validate_groups(group_indices: Array, y: Any) -> None:
    """Raise if every group has one sample, and warn if the groups determine y."""
    if np.bincount(group_indices).max() == 1:
        raise ValueError(
            "groups has a different value for each sample, so there is nothing to "
            "centre. Pass each sample's site or session."
        )
    labels = _encode_optional_labels(y, len(group_indices))
    if labels is not None and not is_in_mixed_set(group_indices, labels).any():
        _warn_about_confounding("groups")


def _validate_covariates(covariate_matrix: Array, y: Any) -> None:
    """Raise if the covariates leave no residual, and warn if they determine y."""
    n_samples, n_columns = covariate_matrix.shape
    single_block = np.zeros(n_samples, dtype=int)
    if BlockRegression(single_block, covariate_matrix).residual_df < 1:
        raise ValueError(
            f"covariates has {n_columns} columns, counting each category, which "
            f"explain all {n_samples} samples exactly and would leave nothing. Use "
            "fewer covariates."
        )
    labels = _encode_optional_labels(y, n_samples)
    if labels is None:
        return
    n_classes = labels.max() + 1
    # Covariates cannot determine more classes than they have columns, plus one.
    if n_classes > n_columns + 1:
        return
    class_indicators = np.eye(n_classes)[labels]
    if compute_residual_rank(single_block, covariate_matrix, class_indicators) == 0:
        _warn_about_confounding("covariates")


def _encode_optional_labels(y: Any, n_samples: int) -> Array | None:
    """Return each sample's class index, or None unless y holds two or more classes."""
    if y is None or getattr(y, "ndim", 1) != 1:
        return None
    labels = encode_categories(y, "y", n_samples)
    return labels.indices if len(labels.categories) > 1 else None


def _warn_about_confounding(parameter_name: str) -> None:
    warnings.warn(
        f"The {parameter_name} determine the label, so removing their effect removes "
        "the difference between the classes too. These data cannot tell the two apart.",
        stacklevel=2,
    )
