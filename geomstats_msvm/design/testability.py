"""Construction of a design's terms and sign flips, with checks that a test can run."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln

from geomstats_msvm._typing import Array, Seed
from geomstats_msvm.design.formula import Effect, factorize_levels
from geomstats_msvm.design.partitions import count_levels, is_consecutive, is_nested_in
from geomstats_msvm.design.regression import BlockRegression
from geomstats_msvm.design.study_design import StudyDesign
from geomstats_msvm.design.term import (
    SampleLayout,
    Term,
    UnitNames,
    UntestableTermError,
    cross_tabulate,
    warn_incomparable_samples,
)
from geomstats_msvm.exceptions import SampleWarning, emit_warning

# With fewer distinct permutations or sign flips than this, no data reach p = 0.05.
_MIN_OUTCOMES = 20
#: The fewest sampling units whose 2**(n - 1) patterns of signs reach that number.
MIN_SAMPLING_UNITS = 1 + math.ceil(math.log2(_MIN_OUTCOMES))
# Ties that all fall within classes show nesting if chance explains them this rarely.
_MAX_CHANCE_NESTING_PROBABILITY = 1e-4


def build_class_term(design: StudyDesign, excluded_indices: ArrayLike = ()) -> Term:
    """Build the term of the classes, without the samples at `excluded_indices`.

    Raise ValueError if the classes are too small, or confounded with nuisance effects.
    """
    n_classes = len(design.classes)
    included_indices = np.setdiff1d(np.arange(len(design.y)), excluded_indices)
    term = Term(
        columns=design.class_effect.columns,
        nuisance_columns=design.nuisance_columns,
        levels=design.canonical_class_indices,
        layout=design.layout,
        included_indices=included_indices,
        unit_names=_get_unit_names(design),
    )
    class_indices = term.columns.argmax(axis=1)

    block_class_counts = cross_tabulate(term.blocks, class_indices, n_classes)
    log_n_relabellings = _compute_log_relabelling_count(block_class_counts)
    _validate_outcome_count(design, term, log_n_relabellings, "relabellings")
    class_counts = block_class_counts.sum(axis=0)
    if class_counts.min() < 2:
        smallest_class = design.classes.tolist()[class_counts.argmin()]
        raise ValueError(
            f"Class {smallest_class!r} of y is too small for a test of means: it has "
            "at most one independent observation that can be compared with another "
            "class and is no stray. Leave that class out."
        )
    design.validate_no_confounding(
        blocks=term.blocks,
        nuisance_columns=term.nuisance_columns,
        class_indices=class_indices,
    )
    if term.nuisance_regression.residual_df < n_classes:
        raise ValueError(
            f"covariates has {term.nuisance_regression.n_slopes} independent columns, "
            f"too many for {len(term)} observations. Use fewer."
        )

    _validate_numeric_covariates(design, term)
    _warn_extrapolated_covariates(design, term, class_indices)
    is_incomparable = term.observation_indices[included_indices] < 0
    warn_incomparable_samples(included_indices[is_incomparable])
    return term


def build_term(
    design: StudyDesign,
    effect: Effect,
    excluded_indices: ArrayLike = (),
    *,
    is_group_effect: bool = False,
) -> Term:
    """Build the term of any effect, without the samples at `excluded_indices`.

    If `is_group_effect`, the effect is that of the design's groups, which then do not
    form blocks. Raise UntestableTermError if the effect cannot be tested.
    """
    layout = design.layout
    if is_group_effect:
        layout = layout._replace(groups=np.zeros_like(layout.groups))
    return build_term_over_units(
        effect, layout, excluded_indices, unit_names=_get_unit_names(design)
    )


def build_term_over_units(
    effect: Effect,
    layout: SampleLayout,
    excluded_indices: ArrayLike,
    *,
    unit_names: UnitNames,
) -> Term:
    """Build a term as `build_term` does, over the units of any `layout`."""
    individuals = layout.individuals
    levels = factorize_levels(effect.variables)
    has_repeats = count_levels(individuals) < len(individuals)
    if has_repeats and not effect.is_categorical:
        is_between_individuals = is_between_unit_slope(
            effect.columns, nuisance_columns=effect.nuisance_columns, units=individuals
        )
        if is_between_individuals:
            levels = individuals

    term = Term.build_if_testable(
        columns=effect.columns,
        nuisance_columns=effect.nuisance_columns,
        levels=levels,
        layout=layout,
        included_indices=np.setdiff1d(np.arange(len(levels)), excluded_indices),
        unit_names=unit_names,
    )
    if term is None:
        observation_name = "observations"
        if has_repeats:
            observation_name = f"levels of {unit_names.individual!r}"
        raise UntestableTermError(
            f"The term {effect.name!r} cannot be tested: it is constant, the other "
            f"terms determine it, or too few {observation_name} are left beside them."
        )
    return term


def generate_test_sign_flips(
    design: StudyDesign, term: Term, n_permutations: int, random_state: Seed
) -> Array:
    """Generate a term's sign flips, or raise ValueError if too few are distinct."""
    # Flipping every sign changes no statistic, so n units have 2**(n - 1) patterns.
    log_n_patterns = term.sampling_units[-1] * np.log(2)
    _validate_outcome_count(design, term, log_n_patterns, "patterns of signs")
    return term.generate_sign_flips(n_permutations, random_state)


def is_between_unit_slope(
    columns: Array, *, nuisance_columns: Array, units: Array
) -> bool:
    """Return whether numeric columns vary more between units than within them.

    For example, size differs slightly between two digitisations of one specimen, but
    much more between specimens.
    """

    def compute_residual_sum_of_squares(blocks: Array) -> float:
        residuals = BlockRegression(blocks, nuisance_columns).compute_residuals(columns)
        return float(np.vdot(residuals, residuals))

    total_sum_of_squares = compute_residual_sum_of_squares(np.zeros_like(units))
    return compute_residual_sum_of_squares(units) < total_sum_of_squares / 2


def validate_no_unit_identifier(
    values: Array, term: Term, *, description: str, hint: str
) -> None:
    """Raise ValueError if a numeric variable reveals units within a term's classes.

    A tank's number or temperature is shared by its fish, and by none of another class.
    A slope would not remove the tanks' effects. `values` has shape [n_samples].
    Warn if the classes' ranges are disjoint and the values may be a measurement.
    """
    distinct_values = np.unique_all(values[term.first_sample_indices])
    value_indices = distinct_values.inverse_indices
    _, class_indices = np.unique(term.levels, return_inverse=True)
    if not is_nested_in(value_indices, class_indices):
        return
    value_classes = class_indices[distinct_values.indices]
    value_counts = distinct_values.counts
    if np.median(value_counts) < 2 or np.bincount(value_classes).min() < 2:
        return

    if _has_disjoint_ranges(distinct_values.values, value_classes):
        # The ages of a young and an old class are nested too, but less regularly.
        has_equal_counts = np.ptp(value_counts) == 0
        is_identifier = has_equal_counts or is_consecutive(distinct_values.values)
        is_ambiguous = True
    else:
        class_fractions = np.bincount(class_indices) / len(term)
        n_ties = len(term) - len(value_counts)
        chance_probability = np.square(class_fractions).sum() ** n_ties
        is_identifier = chance_probability < _MAX_CHANCE_NESTING_PROBABILITY
        is_ambiguous = False

    message = (
        f"{description} has {len(value_counts)} repeated values, each in a single "
        "class, so it may identify units such as tanks or litters, whose samples are "
        f"not independent. {hint}"
    )
    if is_identifier:
        raise ValueError(message)
    if is_ambiguous:
        emit_warning(SampleWarning(message))


def _get_unit_names(design: StudyDesign) -> UnitNames:
    return UnitNames(individual="sample" if design.subjects is None else "subject")


def _validate_numeric_covariates(design: StudyDesign, term: Term) -> None:
    """Raise ValueError if a numeric covariate identifies units within the classes."""
    for column_name, column in design.covariate_table.select_dtypes(float).items():
        validate_no_unit_identifier(
            column.to_numpy(),
            term,
            description=f"covariates: column {column_name!r}",
            hint=(
                "Pass those units as subjects. If the samples are independent, write "
                "I(column) in a formula of manifold_anova."
            ),
        )


def _compute_log_relabelling_count(counts: Array) -> float:
    """Compute the log of the number of distinct relabellings within blocks.

    `counts` has the number of observations of each class in each block, and shape
    [n_blocks, n_classes].
    """
    block_sizes = counts.sum(axis=1)
    log_multinomial = gammaln(block_sizes + 1).sum() - gammaln(counts + 1).sum()
    # Exchanging two classes with equal counts in every block changes no statistic.
    _, n_exchangeable_classes = np.unique(counts, axis=1, return_counts=True)
    return log_multinomial - gammaln(n_exchangeable_classes + 1).sum()


def _validate_outcome_count(
    design: StudyDesign, term: Term, log_n_outcomes: float, outcome_name: str
) -> None:
    """Raise ValueError if a null distribution has too few outcomes for p = 0.05."""
    if log_n_outcomes > np.log(_MIN_OUTCOMES - 0.5):
        return
    if design.subjects is not None:
        hint = (
            "There are too few subjects. For a conclusion about these individuals "
            "alone, pass them as groups instead."
        )
    elif design.groups is not None:
        hint = (
            f"Only {term.blocks[-1] + 1} of the groups hold(s) more than one "
            "class. If a group is the repeated scans of one individual, pass it as "
            "subjects instead."
        )
    else:
        hint = "The classes need more samples."
    raise ValueError(
        f"The design allows only {np.exp(log_n_outcomes):.0f} distinct {outcome_name}, "
        f"too few to reach p = 0.05 whatever the data. {hint}"
    )


def _warn_extrapolated_covariates(
    design: StudyDesign, term: Term, class_indices: Array
) -> None:
    """Warn of each single-column covariate whose class ranges do not overlap."""
    sources = design.nuisance_sources
    for source, values in zip(sources, term.nuisance_columns.T, strict=True):
        if sources.count(source) == 1 and _has_disjoint_ranges(values, class_indices):
            message = (
                f"{source} has no value in common between the classes. The test "
                "holds only if its effect is linear across the gap between them."
            )
            emit_warning(SampleWarning(message))


def _has_disjoint_ranges(values: Array, class_indices: Array) -> bool:
    """Return whether no two classes have overlapping ranges of `values`."""
    value_order = np.argsort(values)
    is_class_boundary = np.diff(class_indices[value_order]) != 0
    boundary_gaps = np.diff(values[value_order])[is_class_boundary]
    return len(boundary_gaps) == class_indices.max() and bool(np.all(boundary_gaps > 0))
