"""One term of a design: its independent observations, permutations and sign flips.

An *observation* is the mean of one subject's samples at one level of the term. Without
subjects, each sample is an observation. A *block* is a set of observations that share
an intercept and are compared only with each other: a subject who is measured at several
levels, or else a group, or else the whole study.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from geomstats_msvm._typing import Array, Seed
from geomstats_msvm.design.regression import BlockRegression
from geomstats_msvm.design.validation import validate_resample_count
from geomstats_msvm.exceptions import SampleWarning, emit_warning
from geomstats_msvm.numerics.blocks import split_range

# The number of random numbers in a temporary array.
_CHUNK_SIZE = 2**16


class UntestableTermError(ValueError):
    """A term has no contrast, or leaves no residual degrees of freedom."""


class SampleLayout(NamedTuple):
    """The individual, group and class of each sample, as indices from 0."""

    individuals: Array
    groups: Array
    classes: Array


class UnitNames(NamedTuple):
    """What results and messages call an individual and a group, such as "tank"."""

    individual: str = "sample"
    group: str = "group"


_DEFAULT_UNIT_NAMES = UnitNames()


class _BlockAssignment(NamedTuple):
    """How the included samples form blocks. Each array has shape [n_included]."""

    #: The group's index or, if the block is a subject, n_samples + the subject's index.
    blocks: Array
    #: A subject's samples that share a condition are averaged into one observation.
    conditions: Array
    #: Whether the sample's block contributes to the test.
    is_compared: Array


class Term:
    """The columns to test, with their observations, blocks and nuisance columns.

    Parameters
    ----------
    columns : ndarray, shape=[n_samples, n_columns]
        The term's columns of the design matrix.
    nuisance_columns : ndarray, shape=[n_samples, n_nuisance_columns]
        The columns to adjust for.
    levels : ndarray of int, shape=[n_samples]
        The level of the term for each sample, such as its class.
    layout : SampleLayout
    included_indices : ndarray of int
        The samples that may take part.
    unit_names : UnitNames

    Attributes
    ----------
    observation_indices : ndarray, shape=[n_samples]
        Each sample's observation, or -1 if the sample is excluded or incomparable.
    first_sample_indices, levels, blocks : ndarray, shape=[n_observations]
        The first sample, level and block of each observation, sorted by block.
    is_matched : ndarray of bool, shape=[n_observations]
        Whether the block is a matched set: a subject, or a group in which at most one
        class has several observations, such as a matched pair.
    sampling_units : ndarray, shape=[n_observations]
        Which observations flip sign together: a matched set, or a single observation.
    sampling_unit_name : str
        The name of the groups if they are all matched sets, or else of the individuals.
    columns, nuisance_columns : ndarray, shape=[n_observations, ...]
        The parameters of the same names, averaged within observations.
    nuisance_regression : BlockRegression
        The regression on the blocks and the nuisance columns.
    contrasts : ndarray, shape=[n_observations, df]
        An orthonormal basis of the residuals of `columns` in that regression.
    """

    def __init__(
        self,
        *,
        columns: Array,
        nuisance_columns: Array,
        levels: Array,
        layout: SampleLayout,
        included_indices: Array,
        unit_names: UnitNames = _DEFAULT_UNIT_NAMES,
    ) -> None:
        self._unit_names = unit_names
        self._sample_columns = columns
        self._sample_nuisance_columns = nuisance_columns
        self._sample_levels = levels
        self._layout = layout

        assignment = _assign_blocks(levels, nuisance_columns, layout, included_indices)
        if not assignment.is_compared.any():
            raise ValueError(
                "groups allows no relabelling: classes are compared within each group, "
                "and every group holds a single class. If a group is a tank, a litter "
                "or the repeated scans of one individual, pass it as subjects instead."
            )
        self._set_observations(assignment, included_indices)

        self.columns = self.average_samples(columns)
        self.nuisance_columns = self.average_samples(nuisance_columns)
        self.nuisance_regression = BlockRegression(self.blocks, self.nuisance_columns)
        residual_columns = self.nuisance_regression.compute_residuals(self.columns)
        self.contrasts = BlockRegression(self.blocks, residual_columns).basis

    def _set_observations(
        self, assignment: _BlockAssignment, included_indices: Array
    ) -> None:
        """Group the samples into observations, and those into sampling units."""
        n_samples = len(self._sample_levels)
        sample_indices = included_indices[assignment.is_compared]
        sample_blocks = assignment.blocks[assignment.is_compared]
        conditions = assignment.conditions[assignment.is_compared]
        individuals = self._layout.individuals[sample_indices]

        # An observation is a distinct (block, individual, condition), in that order.
        sort_keys = (sample_blocks * n_samples + individuals) * n_samples + conditions
        observations = np.unique_all(sort_keys)
        observation_indices = observations.inverse_indices
        self.observation_indices = np.full(n_samples, -1)
        self.observation_indices[sample_indices] = observation_indices
        sample_weights = 1 / observations.counts[observation_indices]
        self._averaging_matrix = csr_array(
            (sample_weights, (observation_indices, sample_indices)),
            shape=(len(observations.counts), n_samples),
        )
        self.first_sample_indices = sample_indices[observations.indices]
        self.levels = self._sample_levels[self.first_sample_indices]
        observation_blocks = sample_blocks[observations.indices]
        _, self.blocks = np.unique(observation_blocks, return_inverse=True)

        # Adding 1 prepends an empty class, so that a second largest count exists.
        classes = self._layout.classes[self.first_sample_indices]
        class_counts = cross_tabulate(self.blocks, 1 + classes)
        is_matched_group = np.sort(class_counts)[:, -2] == 1
        is_subject_block = observation_blocks >= n_samples
        self.is_matched = is_matched_group[self.blocks] | is_subject_block
        starts_block = np.diff(self.blocks, prepend=-1) > 0
        self.sampling_units = np.cumsum(starts_block | ~self.is_matched) - 1
        are_units_groups = self.is_matched.all() and not is_subject_block.any()
        self.sampling_unit_name = (
            self._unit_names.group if are_units_groups else self._unit_names.individual
        )

    @classmethod
    def build_if_testable(
        cls,
        *,
        columns: Array,
        nuisance_columns: Array,
        levels: Array,
        layout: SampleLayout,
        included_indices: Array,
        unit_names: UnitNames = _DEFAULT_UNIT_NAMES,
    ) -> Term | None:
        """Build a term, or return None if it has no contrast or leaves no residual."""
        if len(included_indices) == 0:
            return None
        assignment = _assign_blocks(levels, nuisance_columns, layout, included_indices)
        if not assignment.is_compared.any():
            return None
        term = cls(
            columns=columns,
            nuisance_columns=nuisance_columns,
            levels=levels,
            layout=layout,
            included_indices=included_indices,
            unit_names=unit_names,
        )
        n_contrasts = term.contrasts.shape[1]
        return term if 0 < n_contrasts < term.nuisance_regression.residual_df else None

    def __len__(self) -> int:
        """Return the number of observations."""
        return len(self.levels)

    @property
    def n_sampling_units(self) -> int:
        """The number of independent sampling units."""
        return int(self.sampling_units[-1]) + 1

    @property
    def has_nuisance(self) -> bool:
        """Whether there is more to adjust for than the overall mean."""
        return bool(self.blocks.any() or self.nuisance_regression.n_slopes)

    @cached_property
    def nuisance_basis(self) -> Array:
        """An orthonormal basis of the nuisance effects that sign flips can introduce.

        Its shape is [n_observations, n_effects]. It omits the intercepts of matched
        sets, whose residuals flip together and so keep a mean of zero.
        """
        unmatched_blocks = np.unique(self.blocks[~self.is_matched])
        block_indicators = self.blocks[:, None] == unmatched_blocks
        block_basis = block_indicators / np.sqrt(block_indicators.sum(axis=0))
        return np.hstack([block_basis, self.nuisance_regression.basis])

    def restrict_to_samples(self, sample_mask: Array) -> Term | None:
        """Build this term for a subset of the samples, or None if it is untestable."""
        included_indices = np.flatnonzero(sample_mask & (self.observation_indices >= 0))
        is_nonzero_column = self._sample_columns[included_indices].any(axis=0)
        return self.build_if_testable(
            columns=self._sample_columns[:, is_nonzero_column],
            nuisance_columns=self._sample_nuisance_columns,
            levels=self._sample_levels,
            layout=self._layout,
            included_indices=included_indices,
            unit_names=self._unit_names,
        )

    def average_samples(self, values: Array) -> Array:
        """Average values, [n_samples, ...], into an array [n_observations, ...]."""
        return self._averaging_matrix @ values

    def remove_nuisance_effects(self, values: Array) -> Array:
        """Subtract the block and nuisance effects from values, [n_samples, n_features].

        The effects are fitted jointly with the term, as in an analysis of covariance.
        Fitted alone, they would absorb part of the term's effect.
        """
        observation_means = self.average_samples(values)
        all_columns = np.hstack([self.nuisance_columns, self.columns])
        joint_regression = BlockRegression(self.blocks, all_columns)
        slopes = joint_regression.compute_slopes(observation_means)

        # The block intercepts are the block means of what the slopes leave.
        intercept_regression = BlockRegression(self.blocks, all_columns[:, :0])
        effects = observation_means - all_columns @ slopes
        effects -= intercept_regression.compute_residuals(effects)
        effects = (effects - effects.mean(axis=0))[self.observation_indices]

        nuisance_means = self.nuisance_columns.mean(axis=0)
        nuisance_slopes = slopes[: len(nuisance_means)]
        effects += (self._sample_nuisance_columns - nuisance_means) @ nuisance_slopes
        return values - effects

    def generate_permutations(self, n_permutations: int, random_state: Seed) -> Array:
        """Generate random permutations of the observations within blocks.

        The result has shape [1 + n_permutations, n_observations]. Its first row is the
        identity.
        """
        n_observations = len(self)
        validate_resample_count(
            n_permutations, "n_permutations", minimum=1, n_samples=n_observations
        )
        rng = np.random.default_rng(random_state)
        index_dtype = np.min_scalar_type(n_observations)
        permutations = np.empty((1 + n_permutations, n_observations), dtype=index_dtype)
        permutations[0] = np.arange(n_observations)
        batch_size = max(_CHUNK_SIZE // n_observations, 1)
        for batch_slice in split_range(n_permutations, batch_size):
            batch = permutations[1:][batch_slice]
            # An offset under 1 cannot move an observation out of its block.
            batch[:] = np.argsort(self.blocks + rng.random(batch.shape) / 2, axis=1)
        return permutations

    def generate_sign_flips(self, n_permutations: int, random_state: Seed) -> Array:
        """Generate a random sign for each sampling unit, `n_permutations` times.

        The result has shape [1 + n_permutations, n_observations]. Its first row is all
        ones.
        """
        validate_resample_count(
            n_permutations, "n_permutations", minimum=1, n_samples=len(self)
        )
        rng = np.random.default_rng(random_state)
        flip_shape = (1 + n_permutations, self.n_sampling_units)
        flip_bits = rng.integers(0, 2, flip_shape, dtype=np.int8)
        flip_bits[0] = 0
        return 1 - 2 * flip_bits[:, self.sampling_units]


def cross_tabulate(
    row_indices: Array, column_indices: Array, min_columns: int = 0
) -> Array:
    """Count the items that have each pair of a row index and a column index."""
    n_columns = max(column_indices.max() + 1, min_columns)
    counts = np.zeros((row_indices.max() + 1, n_columns), dtype=int)
    np.add.at(counts, (row_indices, column_indices), 1)
    return counts


def is_in_mixed_set(set_indices: Array, levels: Array) -> Array:
    """Return a mask of the samples whose set contains more than one level."""
    reference_levels = np.empty(set_indices.max() + 1, dtype=int)
    reference_levels[set_indices] = levels
    differs_from_reference = levels != reference_levels[set_indices]
    is_mixed_set = np.bincount(set_indices, weights=differs_from_reference) > 0
    return is_mixed_set[set_indices]


def factorize_rows(matrix: Array) -> Array:
    """Return the index of each row among the sorted distinct rows."""
    _, row_indices = np.unique(matrix, axis=0, return_inverse=True)
    return row_indices.ravel()


def warn_incomparable_samples(sample_indices: Array) -> None:
    """Warn that these samples, if any, are excluded for lack of a comparison."""
    if len(sample_indices):
        cause = (
            ": no sample of another class shares their group, or can be compared with "
            "their subject."
        )
        emit_warning(SampleWarning("The analysis leaves out ", sample_indices, cause))


def _assign_blocks(
    levels: Array,
    nuisance_columns: Array,
    layout: SampleLayout,
    included_indices: Array,
) -> _BlockAssignment:
    """Assign each included sample to a block. The arguments are those of `Term`."""
    n_samples = len(levels)
    individuals = layout.individuals[included_indices]
    included_levels = levels[included_indices]

    # An individual who is in several groups counts in the first of them.
    individual_groups = np.full(individuals.max() + 1, n_samples)
    np.minimum.at(individual_groups, individuals, layout.groups[included_indices])
    subject_blocks = n_samples + individuals
    changes_level = is_in_mixed_set(individuals, included_levels)
    blocks = np.where(changes_level, subject_blocks, individual_groups[individuals])
    is_compared = is_in_mixed_set(blocks, included_levels)
    if is_compared.all() or not changes_level.any():
        return _BlockAssignment(
            blocks=blocks, conditions=included_levels, is_compared=is_compared
        )

    # A subject who stays at one level still helps to estimate the nuisance effects,
    # as a control shows the effect of a second visit.
    nuisance_levels = factorize_rows(nuisance_columns[included_indices])
    informs_nuisance = ~is_compared & is_in_mixed_set(individuals, nuisance_levels)
    return _BlockAssignment(
        blocks=np.where(informs_nuisance, subject_blocks, blocks),
        conditions=np.where(informs_nuisance, nuisance_levels, included_levels),
        is_compared=is_compared | informs_nuisance,
    )
