r"""Each sample's squared distance from its true mean, which the data only estimate.

The mean depends on the sample's class, covariates and site. Let M be the projection
that gives the residuals of that regression, and G their Gram matrix. A residual mixes
the errors of all the samples that determine its fitted value, so the diagonal of G is
too small in a small class, and one outlier enlarges the residuals of its whole class.

The *squared errors* undo that mixing. They are the diagonal of the matrix D that has a
block for each sampling unit, and for which M D M equals G within those blocks. Each is
unbiased for its own sample's variance, whatever the means and the other variances are.
In few dimensions some are negative. Without a design, their mean in a class is its
sample variance.
"""

from typing import NamedTuple

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.design.regression import RANK_TOLERANCE, BlockRegression
from geomstats_msvm.design.study_design import StudyDesign
from geomstats_msvm.design.term import Term, is_in_mixed_set
from geomstats_msvm.inference.mean_statistics import solve_within_unit_matrix
from geomstats_msvm.learning.point_sets import TangentPointSet
from geomstats_msvm.numerics.manifold.tangent_space import TangentSpace

# A residual sum of squares under this fraction of the total one is rounding error.
_RESIDUAL_RTOL = 1e-20
# Under this fraction, a geodesic sum of squares is too imprecise to correct anything.
_DISTANCE_RTOL = 1e-10

# Fewer observations than this about their own mean do not determine their variances.
_MIN_STRATUM_SIZE = 3


class _Residuals(NamedTuple):
    """Residuals from the fitted means. Excluded samples have zeros."""

    #: Of the observations, shape=[n_observations, n_columns].
    observations: Array
    #: Of the samples, shape=[n_samples, n_columns].
    samples: Array


class MeanModel:
    """The regression of a term's observations on classes, covariates and sites.

    Unlike the term, it has no intercept for a subject or a matched set. That would
    leave the two members of a pair with opposite residuals, and so equal dispersions.

    Parameters
    ----------
    design : StudyDesign
    term : Term
        The term of the design's classes.

    Attributes
    ----------
    term : Term
    blocks : ndarray of int, shape=[n_observations]
        Which observations share an intercept.
    strata : ndarray of int, shape=[n_observations]
        Which observations share both a block and a class.
    sampling_units : ndarray of int, shape=[n_observations]
        Which observations may have correlated errors.
    additive_regression : BlockRegression
        On the blocks, the term's nuisance columns, and then the class indicators.
    regression : BlockRegression
        The one whose residuals are used. If the strata are large enough, each has its
        own mean, since the classes' means may differ more at one site than at another.
    """

    def __init__(self, design: StudyDesign, term: Term) -> None:
        self.term = term
        self._is_included = term.observation_indices >= 0
        self._sample_nuisance_columns = design.nuisance_columns

        first_samples = term.first_sample_indices
        groups = design.layout.groups
        # Groups that subjects cross are already among the nuisance columns.
        are_groups_crossed = is_in_mixed_set(design.individuals, groups).any()
        has_intercept = (design.has_sites | ~term.is_matched) & ~are_groups_crossed
        block_keys = np.where(has_intercept, groups[first_samples], -1)
        _, self.blocks = np.unique(block_keys, return_inverse=True)
        strata = np.unique_all(self.blocks * term.columns.shape[1] + term.levels)
        self.strata = strata.inverse_indices
        columns = np.hstack([term.nuisance_columns, term.columns])
        self.additive_regression = BlockRegression(self.blocks, columns)
        has_stratum_means = strata.counts.min() >= _MIN_STRATUM_SIZE
        self._intercept_indices = self.strata if has_stratum_means else self.blocks
        self.regression = BlockRegression(self._intercept_indices, columns)

        starts_unit = np.diff(term.sampling_units, prepend=-1) != 0
        starts_individual = np.diff(design.individuals[first_samples], prepend=-1) != 0
        starts_unit |= has_intercept & starts_individual
        self.sampling_units = np.cumsum(starts_unit) - 1

    def estimate_squared_errors(self, coordinates: Array) -> Array:
        """Estimate the squared errors, [n_samples], from orthonormal coordinates."""
        return self._unmix_residuals(self._compute_residuals(coordinates))

    def estimate_factor_squared_errors(
        self, coordinates: Array, column_factors: Array, n_factors: int
    ) -> Array:
        """Estimate the squared errors in each factor, [n_samples, n_factors].

        A sample's squared residuals in all the factors get one correction. It is
        computed with every factor scaled to the same variance, so units do not matter.
        """
        residuals = self._compute_residuals(coordinates)
        squares = _sum_squares_by_factor(residuals.samples, column_factors, n_factors)
        factor_weights = _divide_or_fill(1.0, squares.sum(axis=0), fill_value=0.0)
        for values in residuals:
            values *= np.sqrt(factor_weights)[column_factors]
        corrections = _divide_or_fill(
            self._unmix_residuals(residuals), squares @ factor_weights, fill_value=0.0
        )
        return squares * corrections[:, None]

    def compute_curvature_corrections(
        self, point_set: TangentPointSet, *, by_factor: bool
    ) -> Array:
        """Compute the multipliers that convert squared errors to geodesic ones.

        The tangent space at the overall mean distorts distances more, the farther a
        class lies from that mean. So the squared distances of each class in each block
        are also measured at its own mean, and the multiplier is the ratio of their
        sums. The result has shape [n_samples, n_factors if `by_factor` else 1].
        """
        operations = point_set.operations
        n_factors = operations.n_factors if by_factor else 1
        corrections = np.ones((len(point_set.rows), n_factors))
        if operations.is_flat:
            return corrections

        sample_strata = self.strata[self.term.observation_indices]
        for stratum in np.unique(self.strata):
            is_member = self._is_included & (sample_strata == stratum)
            corrections[is_member] = _compute_distance_ratios(
                point_set, is_member, by_factor=by_factor
            )
        return corrections

    def _compute_residuals(self, coordinates: Array) -> _Residuals:
        term = self.term
        observations = term.average_samples(coordinates)
        residuals = self.regression.compute_residuals(observations)
        noise_floors = _RESIDUAL_RTOL * np.einsum(
            "ij,ij->j", observations, observations
        )
        # This array is as large as the data.
        del observations
        residuals[:, np.einsum("ij,ij->j", residuals, residuals) <= noise_floors] = 0

        sample_residuals = residuals[term.observation_indices]
        sample_residuals[~self._is_included] = 0
        if self._is_included.sum() > len(term):
            deviations = self._compute_repeat_deviations(coordinates)
            sample_residuals[self._is_included] += deviations
        return _Residuals(observations=residuals, samples=sample_residuals)

    def _compute_repeat_deviations(self, coordinates: Array) -> Array:
        """Compute each included sample's deviation from its observation.

        With these, a squared error is that of one scan, however many a subject has.
        They are adjusted for the covariates, and rescaled for what that removes.
        """
        observation_indices = self.term.observation_indices[self._is_included]
        nuisance_columns = self._sample_nuisance_columns[self._is_included]
        regression = BlockRegression(observation_indices, nuisance_columns)
        deviations = regression.compute_residuals(coordinates[self._is_included])
        repeat_counts = np.bincount(observation_indices)[observation_indices]
        residual_df = np.maximum(1 - regression.leverages, RANK_TOLERANCE)
        deviations *= np.sqrt((1 - 1 / repeat_counts) / residual_df)[:, None]
        return deviations

    def _unmix_residuals(self, residuals: _Residuals) -> Array:
        """Convert residuals to squared errors, of shape [n_samples]."""
        indicators = np.eye(self._intercept_indices.max() + 1)[self._intercept_indices]
        intercept_basis = indicators / np.sqrt(indicators.sum(axis=0))
        basis = np.hstack([intercept_basis, self.regression.basis])
        observation_squares = np.vecdot(residuals.observations, residuals.observations)
        # The solver takes fourth powers, which could overflow or underflow.
        scale = observation_squares.mean() or 1
        unit_matrix = solve_within_unit_matrix(
            self.sampling_units, residuals.observations / np.sqrt(scale), basis
        )
        offsets = scale * unit_matrix.diagonal() - observation_squares
        sample_offsets = offsets[self.term.observation_indices] * self._is_included
        return np.vecdot(residuals.samples, residuals.samples) + sample_offsets


def _compute_distance_ratios(
    point_set: TangentPointSet, is_member: Array, *, by_factor: bool
) -> Array:
    """Divide some samples' geodesic sum of squares about their mean by the tangent one.

    The result has shape [n_factors if `by_factor` else 1].
    """
    operations = point_set.operations
    tangent_space = point_set.tangent_space

    def sum_squares(vectors: Array, space: TangentSpace) -> Array:
        column_sums = np.einsum("ij,ij->j", vectors, vectors)
        if not by_factor:
            return column_sums.sum(keepdims=True)
        return np.bincount(space.factor_indices, column_sums, operations.n_factors)

    deviations = tangent_space.coordinates[is_member]
    noise_floors = _DISTANCE_RTOL * sum_squares(deviations, tangent_space)
    centre = deviations.mean(axis=0)
    deviations -= centre
    tangent_sums = sum_squares(deviations, tangent_space)
    tangent_sums[tangent_sums <= noise_floors] = 0
    # This array may be as large as the data.
    del deviations

    centre_row = tangent_space.exp(centre[None])[0]
    local_space = TangentSpace(operations, centre_row, point_set.rows[is_member])
    # Centring these logs accounts for the step from centre_row to the Fréchet mean.
    local_space.coordinates -= local_space.coordinates.mean(axis=0)
    geodesic_sums = sum_squares(local_space.coordinates, local_space)
    return _divide_or_fill(geodesic_sums, tangent_sums, fill_value=1.0)


def _sum_squares_by_factor(
    vectors: Array, column_factors: Array, n_factors: int
) -> Array:
    """Sum the squares of each row over each factor's columns, [n_rows, n_factors]."""
    return np.array(
        [np.bincount(column_factors, row**2, minlength=n_factors) for row in vectors]
    )


def _divide_or_fill(
    numerators: Array | float, divisors: Array, fill_value: float
) -> Array:
    """Divide, and return `fill_value` where the divisor is zero."""
    quotients = np.full(np.shape(divisors), fill_value)
    return np.divide(numerators, divisors, out=quotients, where=divisors > 0)
