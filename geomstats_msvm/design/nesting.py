"""A formula's terms, split into fixed terms and nested sampling units.

A term of a formula is a *unit term* if its levels are sampling units, such as tanks.
That is so if it is written ``(1 | tank)``, if it is nested by notation, as in
``diet / tank``, or if its levels are nested in another term's by their values.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from geomstats_msvm._typing import Array
from geomstats_msvm.design.covariates import standardise_columns
from geomstats_msvm.design.formula import Effect, FormulaTerm, build_effects
from geomstats_msvm.design.formula_factors import EvaluatedFactor, evaluate_factors
from geomstats_msvm.design.formula_parser import make_random_slope_error, parse_terms
from geomstats_msvm.design.partitions import (
    count_levels,
    cross_levels,
    has_replicates,
    is_nested_in,
    is_same_partition,
)
from geomstats_msvm.design.term import is_in_mixed_set
from geomstats_msvm.exceptions import SampleWarning, emit_warning


@dataclass(frozen=True, eq=False)
class ModelTerm:
    """One term of a formula, as a product of evaluated factors."""

    factors: tuple[EvaluatedFactor, ...]

    @property
    def name(self) -> str:
        """The factors' names, joined by colons."""
        return ":".join(factor.name for factor in self.factors)

    @property
    def is_categorical(self) -> bool:
        """Whether all the factors are categorical."""
        return all(factor.is_categorical for factor in self.factors)

    @cached_property
    def keys(self) -> frozenset[bytes]:
        """The identities of the factors, which do not depend on their spelling."""
        return frozenset(factor.key for factor in self.factors)

    @cached_property
    def levels(self) -> Array:
        """Each sample's index among the combinations of the factors' values."""
        return cross_levels([factor.levels for factor in self.factors])

    @cached_property
    def cells(self) -> Array:
        """Each sample's index among the combinations of the categorical factors."""
        partitions = [factor.levels for factor in self.factors if factor.is_categorical]
        return cross_levels([np.zeros_like(self.levels), *partitions])

    @property
    def variables(self) -> pd.DataFrame:
        """The factors' variables, each of them once."""
        variables = pd.concat([factor.variables for factor in self.factors], axis=1)
        return variables.loc[:, ~variables.columns.duplicated()]

    def build_columns(self) -> Array:
        """Build an indicator for each cell, times each product of the slope columns.

        No indicator is dropped, so the columns do not depend on the other terms.
        """
        n_samples = len(self.cells)
        columns = np.eye(count_levels(self.cells))[self.cells]
        for factor in self.factors:
            if factor.slope_columns is not None:
                products = columns[:, :, None] * factor.slope_columns[:, None]
                columns = products.reshape(n_samples, -1)
        return standardise_columns(columns)

    def convert_to_categories(self) -> Self:
        """Return the term with a category for each distinct value of each factor."""
        return type(self)(
            tuple(factor.convert_to_categories() for factor in self.factors)
        )


class FormulaModel(NamedTuple):
    """A formula's terms, split into those with fixed effects and sampling units."""

    #: The names of all the terms, in the formula's order.
    term_names: list[str]
    fixed_terms: list[ModelTerm]
    unit_terms: list[ModelTerm]

    def build_fixed_effects(self) -> list[Effect]:
        """Build the effect of each fixed term."""
        if not self.fixed_terms:
            return []
        formula_terms = {
            term.name: FormulaTerm(
                variables=term.variables,
                columns=term.build_columns(),
                factor_keys=term.keys,
            )
            for term in self.fixed_terms
        }
        return build_effects(formula_terms)

    def factorize_categories(self) -> Array:
        """Return each sample's index among the combinations of the fixed categories."""
        single_level = np.zeros_like((self.fixed_terms + self.unit_terms)[0].levels)
        return cross_levels([single_level, *(term.cells for term in self.fixed_terms)])


def parse_formula(
    formula: str, columns: Mapping[str, Any], n_samples: int
) -> FormulaModel:
    """Evaluate a formula on the columns of a table, and find its unit terms."""
    parsed_terms = parse_terms(formula, list(columns))
    term_factors = evaluate_factors(formula, parsed_terms, columns, n_samples)
    terms = [ModelTerm(factors) for factors in term_factors]
    random_terms = [
        term
        for term, parsed_term in zip(terms, parsed_terms, strict=True)
        if parsed_term.is_random
    ]
    other_terms = [term for term in terms if term not in random_terms]

    nested_terms = [term for term in other_terms if _is_nested(term, other_terms)]
    other_terms = [term for term in other_terms if term not in nested_terms]
    random_terms = _drop_fixed_parents(random_terms, other_terms)
    unit_terms = random_terms + [term.convert_to_categories() for term in nested_terms]
    unit_crossings = [
        term for term in other_terms if _is_unit_interaction(term, unit_terms)
    ]
    model = FormulaModel(
        term_names=[term.name for term in terms],
        fixed_terms=[term for term in other_terms if term not in unit_crossings],
        unit_terms=unit_terms + unit_crossings,
    )
    if len(model.unit_terms) == len(random_terms) == 1:
        _warn_reused_labels(random_terms[0], model.fixed_terms)
    return model


def _is_nested(term: ModelTerm, terms: list[ModelTerm]) -> bool:
    """Return whether a term is nested in another, by notation or by its values."""
    main_effect_keys = {other.factors[0].key for other in terms if len(other.keys) == 1}
    for outer_term in terms:
        if outer_term.keys < term.keys:
            inner_factors = [
                factor for factor in term.factors if factor.key not in outer_term.keys
            ]
            are_categorical = all(factor.is_categorical for factor in inner_factors)
            is_crossed = term.keys - outer_term.keys <= main_effect_keys
            if are_categorical and not is_crossed and _has_no_slope_within_cells(term):
                return True
        elif term.is_categorical and is_nested_in(term.levels, outer_term.levels):
            is_finer = count_levels(term.levels) > count_levels(outer_term.levels)
            if is_finer or not outer_term.is_categorical:
                return True
    return False


def _has_no_slope_within_cells(term: ModelTerm) -> bool:
    """Return whether a term's numeric factors are constant within each of its cells.

    In ``dose / tank``, they are if each tank has its own label. Raise ValueError if
    the labels may restart at each dose.
    """
    if is_nested_in(term.cells, term.levels):
        return True
    slope_names = [factor.name for factor in term.factors if factor.is_implicit_slope]
    if slope_names and has_replicates(term.levels):
        raise ValueError(
            f"formula: the term {term.name!r} is ambiguous, since {slope_names[0]!r} "
            f"has few distinct values. Write '(1 | {term.name})' if its combinations "
            f"are units, such as tanks, or 'I({slope_names[0]})' for a slope in each "
            "category."
        )
    return False


def _drop_fixed_parents(
    random_terms: list[ModelTerm], fixed_terms: list[ModelTerm]
) -> list[ModelTerm]:
    """Drop the random terms that are also fixed, as diet is in ``(1 | diet / tank)``.

    Raise ValueError if such a term is the parent of no other random term.
    """
    kept_terms = []
    for random_term in random_terms:
        is_fixed = any(
            term.is_categorical and is_same_partition(term.levels, random_term.levels)
            for term in fixed_terms
        )
        if not is_fixed:
            kept_terms.append(random_term)
        elif not any(random_term.keys < term.keys for term in random_terms):
            raise ValueError(
                f"formula: the levels of '(1 | {random_term.name})' are those of a "
                "fixed term, so that term has one unit in each level and cannot be "
                "tested. Name units that are replicated within its levels."
            )
    return kept_terms


def _is_unit_interaction(term: ModelTerm, unit_terms: list[ModelTerm]) -> bool:
    """Return whether a term is an interaction with units, which makes it random too.

    Raise ValueError if it has a slope.
    """
    for unit_term in unit_terms:
        if term.keys & unit_term.keys and is_nested_in(term.cells, unit_term.levels):
            for factor in term.factors:
                if not factor.is_categorical:
                    raise make_random_slope_error(factor.name, unit_term.name)
            return True
    return False


def _warn_reused_labels(unit_term: ModelTerm, fixed_terms: list[ModelTerm]) -> None:
    """Warn if the labels of a random term may restart in each level of a fixed one.

    Tanks 1 to 6 in each diet have the same layout as six sites with both diets.
    """
    units = unit_term.levels
    if any(is_nested_in(units, term.levels) for term in fixed_terms):
        return
    for term in fixed_terms:
        if not term.is_categorical or len(term.factors) > 1:
            continue
        is_crossed = is_in_mixed_set(units, term.levels).mean() > 0.5
        if is_crossed and has_replicates(cross_levels([units, term.levels])):
            unit_name = unit_term.name
            message = (
                f"The same labels of {unit_name!r} occur in several levels of "
                f"{term.name!r}. Each label is read as one unit, within which "
                f"{term.name!r} is tested. If the labels restart in each level, write "
                f"'{term.name} / {unit_name}'. To confirm the reading, write "
                f"'(1 | {unit_name} / {term.name})'."
            )
            emit_warning(SampleWarning(message))
            return
