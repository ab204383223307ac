"""The effects of covariates and groups that an earlier step removed from the samples.

Such a step was fitted to the training samples, so their residuals depend on each other:
those of a site sum to zero. A held-out sample then resembles the other class, unless
the regressions are fitted and held out with the same effects removed from the targets.
"""

from typing import Any, NamedTuple

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.design.covariates import CovariateEncoder
from geomstats_msvm.design.labels import encode_categories
from geomstats_msvm.design.regression import BlockRegression

# An effect was removed if it explains less than this fraction of what chance would.
# Curvature leaves a little.
_MAX_EXPLAINED_RATIO = 0.2
# About this many coordinates suffice to tell.
_N_CHECKED_COLUMNS = 256
# Dividing by 1 − leverage would turn a sample with extreme covariates into an outlier.
_MAX_LEVERAGE = 0.75


class RemovedEffects(NamedTuple):
    """The groups and the encoded covariates of the samples in a fit."""

    #: [n_samples], or None if no groups were centred.
    group_indices: Array | None
    #: [n_samples, n_columns]
    covariate_matrix: Array

    def compute_basis(self) -> Array:
        """Compute an orthonormal basis of the centred effects, [n_samples, rank]."""
        columns = self.covariate_matrix
        if self.group_indices is not None:
            is_member = self.group_indices[:, None] == np.unique(self.group_indices)
            columns = np.hstack([columns, is_member])
        return BlockRegression(np.zeros(len(columns), dtype=int), columns).basis


def rescale_to_held_out(
    coordinates: Array,
    effect_basis: Array,
    group_indices: Array | None,
    sampling_units: Array,
) -> None:
    """Convert residuals, in place, to those from a fit without their sampling unit.

    Training residuals are shorter than those of new samples, and a nonlinear kernel
    would take that for a difference between the classes.
    """
    if not effect_basis.size:
        return
    for sampling_unit in np.unique(sampling_units):
        members = np.flatnonzero(sampling_units == sampling_unit)
        leverages, axes = np.linalg.eigh(
            effect_basis[members] @ effect_basis[members].T
        )
        inverse_removal = axes / (1 - np.minimum(leverages, _MAX_LEVERAGE)) @ axes.T
        if group_indices is not None:
            is_in_group = group_indices == group_indices[members[0]]
            n_units = len(np.unique(sampling_units[is_in_group]))
            inverse_removal *= _compute_group_scale(n_units)
        coordinates[members] = inverse_removal @ coordinates[members]
    coordinates -= coordinates.mean(axis=0)


def _compute_group_scale(n_units: int) -> float:
    """Compute the factor on a difference from the mean of the rest of a group.

    It would be 1 for a new sample of a known group, and 1 − 1 / n_units for one of a
    new group, which is centred on itself. A pair is always new, so this is the latter
    for two units, and tends to the midpoint for many.
    """
    return 1 - 0.5 / (n_units - 1) if n_units > 1 else 1.0


def find_removed_effects(
    coordinates: Array, is_used: Array, *, covariates: Any, groups: Any
) -> RemovedEffects:
    """Return those of the effects that the coordinates lack, for the rows `is_used`.

    Metadata routing also passes groups that serve only to assign folds. Those were not
    centred, so they are ignored.
    """
    n_samples, dim = coordinates.shape
    values = coordinates[:, :: max(dim // _N_CHECKED_COLUMNS, 1)]
    single_block = np.zeros(n_samples, dtype=int)
    covariate_matrix = np.empty((n_samples, 0))
    used_group_indices = None
    if groups is not None:
        group_indices = encode_categories(groups, "removed_groups", n_samples).indices
        if _is_removed(values, is_used, group_indices, covariate_matrix):
            used_group_indices = group_indices[is_used]
    if covariates is not None:
        encoded_covariates = CovariateEncoder(covariates, n_samples).matrix
        if _is_removed(values, is_used, single_block, encoded_covariates):
            covariate_matrix = encoded_covariates
    return RemovedEffects(
        group_indices=used_group_indices, covariate_matrix=covariate_matrix[is_used]
    )


def _is_removed(values: Array, is_used: Array, blocks: Array, columns: Array) -> bool:
    """Return whether the blocks and columns explain far less than chance would."""
    # The earlier step may or may not have excluded the same strays and duplicates.
    for rows in (is_used, slice(None)):
        regression = BlockRegression(blocks[rows], columns[rows])
        total_df = len(blocks[rows]) - 1
        total_squares = np.square(values[rows] - values[rows].mean(axis=0)).sum()
        residual_squares = np.square(regression.compute_residuals(values[rows])).sum()
        chance_squares = total_squares * (1 - regression.residual_df / total_df)
        is_effect = 0 < regression.residual_df < total_df
        explained_squares = total_squares - residual_squares
        if is_effect and explained_squares < _MAX_EXPLAINED_RATIO * chance_squares:
            return True
    return False
