"""Validated points, their Fréchet mean, and their coordinates in its tangent space.

The records are immutable: each function here returns a new record.
Tangent coordinates take as much memory as the points. To free them, rebind the name,
as in ``point_set = point_set.without_tangent_space()``.
"""

import warnings
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from geomstats_msvm._typing import Array, Space
from geomstats_msvm.exceptions import StrayWarning, emit_warning
from geomstats_msvm.numerics.manifold.geometry_kernels.euclidean import EuclideanKernel
from geomstats_msvm.numerics.manifold.mean import (
    MeanResult,
    approximate_mean,
    compute_frechet_mean,
)
from geomstats_msvm.numerics.manifold.operations import Operations
from geomstats_msvm.numerics.manifold.tangent_space import TangentSpace
from geomstats_msvm.numerics.manifold.validation import resolve_space, validate_weights
from geomstats_msvm.numerics.span import Span
from geomstats_msvm.numerics.strays import (
    OutlierAnalysis,
    detect_outliers,
    find_first_duplicate_in_set,
    find_original_indices,
)

#: The tolerance of a mean that is a result, or the base point of a linear model.
EXACT_MEAN_TOL = 1e-10
#: The tolerance of a mean that need only lie near the centre of the data.
COARSE_MEAN_TOL = 0.1
# Excluding the worst strays moves the mean, which can reveal others that they masked.
_MAX_STRAY_ROUNDS = 4
# Rows that agree to this fraction of their largest entry differ by rounding only.
_EQUAL_ROWS_RTOL = 1e-13
# A component whose range is under this fraction of its magnitude is constant.
_CONSTANT_COMPONENT_RTOL = 1e-12


@dataclass(frozen=True, eq=False, kw_only=True)
class PointSet:
    """Validated points with positive weights.

    Attributes
    ----------
    space : Manifold or None
        The space, completed from the data if a class was given.
    operations : Operations
        The logs, exponentials and distances of the space.
    rows : ndarray, shape=[n_rows, row_size]
        The points with a positive weight, in the encoding of `operations`.
    weights : ndarray, shape=[n_rows]
    is_kept : ndarray of bool, shape=[n_samples]
        Whether each input sample has a positive weight, and so a row.
    is_far, is_stray : ndarray of bool, shape=[n_rows]
        The outliers, and the isolated ones among them; all False until
        `exclude_strays`. The mean ignores the strays.
    mean_tol : float or None
        The tolerance of the Fréchet mean. With None, the base point of the tangent
        space is a closed-form approximation of the mean.
    has_full_basis : bool
        Whether the tangent basis must span all directions, as new points require, or
        only the logs of `rows`.
    mean : MeanResult or None
        The Fréchet mean, if it has been computed; see `compute_mean`.
    """

    space: Space | None
    operations: Operations
    rows: Array
    weights: Array
    is_kept: Array
    is_far: Array
    is_stray: Array
    mean_tol: float | None
    has_full_basis: bool
    mean: MeanResult | None = None

    @property
    def stray_indices(self) -> Array:
        """The indices of the strays among the input samples."""
        return np.flatnonzero(self.is_kept)[self.is_stray]

    @property
    def non_stray_selector(self) -> Array | slice:
        """A mask of the rows that are not strays or, to avoid a copy, a full slice."""
        return ~self.is_stray if self.is_stray.any() else slice(None)

    def get_base_fields(self) -> dict[str, Any]:
        """Return the fields of `PointSet` by name, without those of a subclass."""
        return {field.name: getattr(self, field.name) for field in fields(PointSet)}

    def without_tangent_space(self) -> PointSet:
        """Return a record that holds no reference to tangent coordinates."""
        return PointSet(**self.get_base_fields())

    def compute_mean(self) -> MeanResult:
        """Return the weighted Fréchet mean of the rows that are not strays."""
        if self.mean is not None:
            return self.mean
        result = compute_frechet_mean(
            self.operations,
            self.rows,
            self.weights,
            tol=self.mean_tol or EXACT_MEAN_TOL,
            subset=self.non_stray_selector,
        )
        warn_if_mean_not_converged(result)
        return result


@dataclass(frozen=True, eq=False, kw_only=True)
class TangentPointSet(PointSet):
    """Points with their logs at their mean, in ``tangent_space.coordinates``."""

    tangent_space: TangentSpace

    @cached_property
    def span(self) -> Span:
        """The linear span of the tangent coordinates."""
        return Span(self.tangent_space.coordinates)

    @property
    def features(self) -> Array:
        """The coordinates in `span`, of shape [n_rows, at most n_rows]."""
        return self.span.reduced_coordinates


@dataclass(frozen=True, eq=False, kw_only=True)
class ScreenedPointSet(TangentPointSet):
    """Points whose outliers and duplicates are known; see `exclude_strays`.

    Attributes
    ----------
    outliers : OutlierAnalysis
        The distance of each row from the centre of its set.
    original_indices : ndarray of int, shape=[n_rows]
        For each row, the first row that it duplicates, or else its own index.
    """

    outliers: OutlierAnalysis
    original_indices: Array

    def merge_duplicate_weights(self, labels: Array) -> Array:
        """Return weights in which a row's duplicates within its class count once.

        The first of the duplicates takes their summed weight. Strays have weight 0.
        """
        first_indices = find_first_duplicate_in_set(self.original_indices, labels)
        weights = self.weights * ~self.is_stray
        return np.bincount(first_indices, weights, minlength=len(labels))


def validate_point_set(
    space: Space | None,
    X: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    mean_tol: float | None = EXACT_MEAN_TOL,
    has_full_basis: bool = False,
) -> PointSet:
    """Validate and encode the points X, and drop those whose weight is zero."""
    space = resolve_space(space, X)
    operations = Operations.from_points(space, X)
    rows = operations.encode_points(X)
    weights = validate_weights(sample_weight, len(rows), "sample_weight")
    is_kept = weights > 0
    if not is_kept.all():
        rows = rows[is_kept]
        weights = weights[is_kept]
    return PointSet(
        space=space,
        operations=operations,
        rows=rows,
        weights=weights,
        is_kept=is_kept,
        is_far=np.zeros(len(rows), dtype=bool),
        is_stray=np.zeros(len(rows), dtype=bool),
        mean_tol=mean_tol,
        has_full_basis=has_full_basis,
    )


def map_to_tangent_space(point_set: PointSet) -> TangentPointSet:
    """Compute the logs of the rows at their mean, unless the sample has them."""
    if isinstance(point_set, TangentPointSet):
        return point_set
    if point_set.mean_tol is None:
        base_point = approximate_mean(point_set.operations, point_set.rows)
    else:
        frechet_mean = point_set.compute_mean()
        point_set = replace(point_set, mean=frechet_mean)
        base_point = frechet_mean.row
    tangent_space = TangentSpace(
        point_set.operations,
        base_point,
        point_set.rows,
        full_basis=point_set.has_full_basis,
    )
    if _are_rows_equal(point_set.rows):
        # The logs are then rounding errors, which no model should fit.
        tangent_space.coordinates[:] = 0.0
    return TangentPointSet(**point_set.get_base_fields(), tangent_space=tangent_space)


def _are_rows_equal(rows: Array) -> bool:
    atol = _EQUAL_ROWS_RTOL * np.abs(rows[0]).max()
    return all(np.abs(row - rows[0]).max() <= atol for row in rows)


def exclude_strays(
    point_set: PointSet, set_indices: Array, *, detect_only: bool = False
) -> ScreenedPointSet:
    """Find the outliers within each set of rows, and exclude strays from the mean.

    Detection alternates with recomputing the mean until the strays no longer change.

    Parameters
    ----------
    point_set : PointSet
        As `validate_point_set` returns it.
    set_indices : ndarray of int, shape=[n_rows]
        The class or group of each row, numbered from 0.
    detect_only : bool
        Whether to return the analysis but mark no row as far or stray.
    """
    current = map_to_tangent_space(point_set)
    # Next to a gross outlier all other rows look like duplicates of each other, so
    # the first round assumes that there are none.
    no_duplicates = np.arange(len(set_indices))
    original_indices = no_duplicates
    for round_number in range(1, _MAX_STRAY_ROUNDS + 1):
        outliers = detect_outliers(
            current.tangent_space.coordinates, set_indices, original_indices
        )
        is_stray = outliers.is_stray & (not detect_only)
        is_stable = np.array_equal(is_stray, current.is_stray)
        if round_number == _MAX_STRAY_ROUNDS or (is_stable and round_number > 1):
            break
        if not is_stable:
            # Free the old coordinates before the new ones are allocated.
            del current
            point_set = point_set.without_tangent_space()
            point_set = replace(point_set, is_stray=is_stray, mean=None)
            current = map_to_tangent_space(point_set)
        original_indices = find_original_indices(
            current.tangent_space.coordinates, current.rows
        )
        if is_stable and np.array_equal(original_indices, no_duplicates):
            break
    is_far = outliers.is_far & (not detect_only)
    current = replace(current, is_far=is_far, is_stray=is_stray)
    return ScreenedPointSet(
        **current.get_base_fields(),
        tangent_space=current.tangent_space,
        outliers=outliers,
        original_indices=original_indices,
    )


def balance_factors(point_set: PointSet) -> PointSet:
    """Weight each non-constant component of the metric by one over its variance.

    The weights change the tangent coordinates, which are dropped, but not the mean.
    """
    frechet_mean = point_set.compute_mean()
    operations = point_set.operations
    component_weights = []
    for batch, encoded, variances in zip(
        operations.component_batches,
        operations.split_by_batch(point_set.rows),
        frechet_mean.component_variances,
        strict=True,
    ):
        encoded = encoded[point_set.non_stray_selector]
        ranges = np.ptp(encoded, axis=0).max(axis=-1)
        magnitudes = np.abs(encoded[0]).max(axis=-1)
        if batch.kernel.is_flat and type(batch.kernel) is not EuclideanKernel:
            # The values are logarithms, whose rounding error does not shrink near 0.
            magnitudes = np.maximum(magnitudes, 1.0)
        is_varying = (ranges > _CONSTANT_COMPONENT_RTOL * magnitudes) & (variances > 0)
        component_weights.append(1 / np.where(is_varying, variances, 1.0))
    return replace(
        point_set.without_tangent_space(),
        operations=operations.reweight_components(component_weights),
        mean=frechet_mean,
    )


def warn_if_mean_not_converged(result: MeanResult) -> None:
    """Emit a ``ConvergenceWarning`` if a Fréchet mean did not reach its tolerance."""
    if not result.converged:
        warnings.warn(
            f"The Fréchet mean did not converge in {result.n_iter} steps. The points "
            "may be too widely spread to have one mean.",
            ConvergenceWarning,
            stacklevel=2,
        )


def warn_about_strays(stray_indices: Array) -> None:
    """Emit a `StrayWarning` that lists the samples that a fit excluded, if any."""
    if len(stray_indices):
        cause = ", as far from all other samples. Check the source of each."
        emit_warning(StrayWarning("X: excluded ", stray_indices, cause))
