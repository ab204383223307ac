"""Kernel ridge regressions on class indicators, with exact held-out predictions."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from geomstats_msvm._typing import Array
from geomstats_msvm.design.term import is_in_mixed_set
from geomstats_msvm.learning.kernel.kernels import (
    KERNEL_NAMES,
    ReferenceMatrices,
    get_ridges,
)
from geomstats_msvm.numerics.blocks import map_blocks
from geomstats_msvm.numerics.manifold.geometry_kernels.base import dot

# The eigenvalues of a block of I − P lie in [0, 1]. One under this is rounding error.
_NULL_EIGENVALUE_ATOL = 1e-8


class RidgeFit(NamedTuple):
    """The regression of the centred class indicators Y on one kernel, with one ridge.

    It predicts ``kernel_matrix @ coefficients + intercept``.
    """

    #: [n_references, n_classes]
    coefficients: Array
    #: [n_classes]
    intercept: Array
    #: Yᵀ times the fitted values, [n_classes, n_classes].
    explained_scatter: Array
    #: Predictions from fits that excluded the sample, [n_held_out, n_classes].
    held_out_predictions: Array


class _ResidualOperator(NamedTuple):
    """The matrix R = I − H for the hat matrix H, which maps targets to residuals.

    It is stored as ``identity_scale · I + root_scale · root @ root.T − P``. P is the
    hat matrix of the unpenalised columns: the intercept, and any removed effects.
    """

    identity_scale: float
    root_scale: float
    #: [n_samples, rank]
    root: Array
    #: An orthonormal basis of the centred removed effects, [n_samples, n_effects].
    effect_basis: Array

    def compute_residuals(self, centred_targets: Array) -> Array:
        """Compute ``R @ centred_targets``, for targets that P maps to zero."""
        root_product = ((centred_targets.T @ self.root) @ self.root.T).T
        return self.identity_scale * centred_targets + self.root_scale * root_product

    def compute_diagonal(self) -> Array:
        """Compute the diagonal of R, which is 1 − leverage."""
        root_diagonal = dot(self.root, self.root)
        diagonal = self.identity_scale + self.root_scale * root_diagonal
        return diagonal - 1 / len(self.root) - dot(self.effect_basis, self.effect_basis)

    def compute_diagonal_blocks(self, unit_samples: Array) -> Array:
        """Compute R[S, S] for each row S of `unit_samples`, [n_units, unit_size]."""
        root_rows = self.root[unit_samples]
        root_blocks = root_rows @ root_rows.swapaxes(1, 2)
        identity_block = self.identity_scale * np.eye(unit_samples.shape[1])
        effect_rows = self.effect_basis[unit_samples]
        blocks = identity_block + self.root_scale * root_blocks - 1 / len(self.root)
        return blocks - effect_rows @ effect_rows.swapaxes(1, 2)


def fit_exact_regressions(
    references: ReferenceMatrices,
    labels: Array,
    sampling_units: Array,
    effect_basis: Array | None = None,
) -> list[list[RidgeFit]]:
    """Fit each kernel with each of its ridges, and hold out each sampling unit in turn.

    The references are all the samples, and `labels` and `sampling_units` have shape
    [n_samples]. The result is indexed by kernel, and then by ridge. Each regression has
    an unpenalised coefficient for each column of `effect_basis`, which is that of
    `RemovedEffects`.
    """
    if effect_basis is None:
        effect_basis = np.empty((len(labels), 0))
    targets = _project_out(effect_basis, make_centred_indicators(labels))
    held_out_predictor = _HeldOutPredictor(
        targets, labels, sampling_units, effect_basis
    )

    def fit_kernel(kernel_index: int) -> list[RidgeFit]:
        kernel_name = KERNEL_NAMES[kernel_index]
        kernel_matrix = references.kernel_matrices[kernel_index]
        column_means = kernel_matrix.mean(axis=0)
        variance = kernel_matrix.diagonal().mean() - column_means.mean()
        ridges = get_ridges(kernel_name, variance)
        if kernel_name == "linear":
            operators = _iter_spectral_operators(
                references.principal_scores, ridges, effect_basis
            )
        else:
            operators = _iter_cholesky_operators(
                kernel_matrix, column_means, ridges, effect_basis
            )

        effect_kernel = effect_basis.T @ kernel_matrix
        ridge_fits = []
        for ridge, operator in zip(ridges, operators, strict=True):
            residuals = operator.compute_residuals(targets)
            centred_residuals = residuals - residuals.mean(axis=0)
            coefficients = _project_out(effect_basis, centred_residuals) / ridge
            held_out_predictions = held_out_predictor.predict(operator, residuals)
            # A nonlinear kernel's output can still depend on the removed effects, as
            # through the variance of a site. New samples will have that part too.
            held_out_predictions += effect_basis @ (effect_kernel @ coefficients)
            ridge_fit = RidgeFit(
                coefficients=coefficients,
                intercept=-column_means @ coefficients,
                explained_scatter=targets.T @ (targets - residuals),
                held_out_predictions=held_out_predictions,
            )
            ridge_fits.append(ridge_fit)
        return ridge_fits

    return map_blocks(fit_kernel, range(len(KERNEL_NAMES)))


def make_centred_indicators(labels: Array) -> Array:
    """Return the one-hot labels minus their means, of shape [n_samples, n_classes]."""
    class_proportions = np.bincount(labels) / len(labels)
    return np.eye(len(class_proportions))[labels] - class_proportions


def find_required_units(sampling_units: Array, labels: Array) -> Array:
    """Return a mask, [n_units], of the sampling units that hold an entire class."""
    class_spans_units = is_in_mixed_set(labels, sampling_units)
    n_units = sampling_units.max() + 1
    return np.bincount(sampling_units[~class_spans_units], minlength=n_units) > 0


def _project_out(basis: Array, values: Array) -> Array:
    """Subtract from each column its projection on an orthonormal `basis`."""
    return values - basis @ (basis.T @ values) if basis.size else values


def _iter_spectral_operators(
    principal_scores: Array, ridges: Array, effect_basis: Array
) -> Iterator[_ResidualOperator]:
    """Yield R for each ridge, from the linear kernel's eigendecomposition."""
    if effect_basis.size:
        residual_scores = _project_out(effect_basis, principal_scores)
        _, rotation = np.linalg.eigh(residual_scores.T @ residual_scores)
        principal_scores = residual_scores @ rotation
    eigenvalues = dot(principal_scores.T, principal_scores.T)
    for ridge in ridges:
        root = principal_scores / np.sqrt(eigenvalues + ridge)
        yield _ResidualOperator(
            identity_scale=1.0, root_scale=-1.0, root=root, effect_basis=effect_basis
        )


def _iter_cholesky_operators(
    kernel_matrix: Array, column_means: Array, ridges: Array, effect_basis: Array
) -> Iterator[_ResidualOperator]:
    """Yield R for each ridge, from the inverse of a Cholesky factor.

    For a few ridges, this is faster than an eigendecomposition. The operators share
    one buffer, so each is valid only until the next is yielded.
    """
    centred_matrix = kernel_matrix - column_means
    centred_matrix -= (column_means - column_means.mean())[:, None]
    centred_matrix = _project_out(effect_basis, centred_matrix)
    centred_matrix = _project_out(effect_basis, centred_matrix.T).T
    buffer = np.empty(centred_matrix.shape)
    for ridge in ridges:
        buffer[:] = centred_matrix
        buffer.flat[:: len(buffer) + 1] += ridge
        cholesky_factor, _ = lapack.dpotrf(buffer.T, lower=1, overwrite_a=1)
        inverse_factor, _ = lapack.dtrtri(cholesky_factor, lower=1, overwrite_c=1)
        yield _ResidualOperator(
            identity_scale=0.0,
            root_scale=ridge,
            root=inverse_factor.T,
            effect_basis=effect_basis,
        )


class _UnitBatch(NamedTuple):
    """The sampling units of one size."""

    #: [n_units, unit_size]
    sample_indices: Array
    #: The projections on what the removed effects fit exactly in each unit, such as
    #: the mean of a group that is held out whole, [n_units, unit_size, unit_size].
    null_projections: Array
    #: The errors of the unpenalised columns alone, [n_units, unit_size, n_classes].
    null_model_errors: Array
    #: The units' blocks of the map that removes the effects, of the same shape as
    #: `null_projections`.
    removal_blocks: Array


class _HeldOutPredictor:
    """Predicts each sampling unit from the other units, without refitting.

    For a fit without the samples S, their errors are ``inv(R[S, S]) @ (R @ Y)[S]``. The
    prediction is the kernel's part alone: the errors of a fit that has only the
    unpenalised columns, minus those errors. Otherwise, leaving out a unit would move
    the intercept away from its class, and a weak signal would seem reversed.
    """

    def __init__(
        self,
        targets: Array,
        labels: Array,
        sampling_units: Array,
        effect_basis: Array,
    ) -> None:
        self._is_required = find_required_units(sampling_units, labels)[sampling_units]
        unit_sizes = np.bincount(sampling_units)[sampling_units]
        unit_sizes[self._is_required] = 1
        null_model = _ResidualOperator(
            identity_scale=1.0,
            root_scale=0.0,
            root=np.empty((len(labels), 0)),
            effect_basis=effect_basis,
        )
        self._batches = []
        sort_order = np.argsort(sampling_units)
        for unit_size in np.unique(unit_sizes):
            batch_samples = sort_order[unit_sizes[sort_order] == unit_size]
            unit_samples = batch_samples.reshape(-1, unit_size)
            self._batches.append(_make_unit_batch(unit_samples, null_model, targets))

    def predict(self, operator: _ResidualOperator, residuals: Array) -> Array:
        """Compute the held-out predictions, of shape [n_samples, n_classes]."""
        predictions = np.empty_like(residuals)
        for batch in self._batches:
            unit_samples = batch.sample_indices
            if unit_samples.shape[1] == 1:
                blocks = self._compute_diagonal(operator)[unit_samples, None]
                errors = residuals[unit_samples] / (blocks + batch.null_projections)
            else:
                blocks = operator.compute_diagonal_blocks(unit_samples)
                errors = np.linalg.solve(
                    blocks + batch.null_projections, residuals[unit_samples]
                )
            kernel_parts = batch.null_model_errors - errors
            predictions[unit_samples] = batch.removal_blocks @ kernel_parts
        return predictions

    def _compute_diagonal(self, operator: _ResidualOperator) -> Array:
        diagonal = operator.compute_diagonal()
        if self._is_required.any():
            # A class with one unit cannot be held out. Assume that a new member would
            # have the median leverage of the other samples, if there are any.
            other_entries = diagonal[~self._is_required]
            median_entry = np.median(other_entries) if len(other_entries) else 1.0
            diagonal[self._is_required] = median_entry
        return diagonal


def _make_unit_batch(
    unit_samples: Array,
    null_model: _ResidualOperator,
    targets: Array,
) -> _UnitBatch:
    """Compute what all the regressions share, for units of shape [n_units, size]."""
    blocks = null_model.compute_diagonal_blocks(unit_samples)
    eigenvalues, eigenvectors = np.linalg.eigh(blocks)
    null_vectors = eigenvectors * (eigenvalues < _NULL_EIGENVALUE_ATOL)[:, None]
    null_projections = null_vectors @ null_vectors.mT
    effect_rows = null_model.effect_basis[unit_samples]
    removal_blocks = np.eye(unit_samples.shape[1]) - effect_rows @ effect_rows.mT
    return _UnitBatch(
        sample_indices=unit_samples,
        null_projections=null_projections,
        null_model_errors=np.linalg.solve(
            blocks + null_projections, targets[unit_samples]
        ),
        removal_blocks=removal_blocks,
    )
