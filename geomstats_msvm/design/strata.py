"""The sampling units over which each term of a formula is tested.

The units of a nested design form a chain of *strata*, from the coarsest to the finest,
such as sites, tanks and fish. A term is tested over the stratum in which it is
replicated, within the units of the next coarser stratum.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.design.formula import Effect
from geomstats_msvm.design.formula_factors import EvaluatedFactor
from geomstats_msvm.design.nesting import FormulaModel, ModelTerm
from geomstats_msvm.design.ordering import rank_samples, renumber_sets
from geomstats_msvm.design.partitions import (
    count_levels,
    cross_levels,
    is_nested_in,
    is_same_partition,
)
from geomstats_msvm.design.study_design import StudyDesign
from geomstats_msvm.design.term import (
    SampleLayout,
    Term,
    UnitNames,
    UntestableTermError,
)
from geomstats_msvm.design.testability import (
    MIN_SAMPLING_UNITS,
    build_term,
    build_term_over_units,
    is_between_unit_slope,
    validate_no_unit_identifier,
)


class EffectTerm(NamedTuple):
    """An effect, with the term that tests it."""

    effect: Effect
    term: Term


@dataclass(frozen=True, eq=False)
class _Stratum:
    """One level of nesting: its name, and the unit of each sample."""

    name: str
    units: Array
    #: The term of the formula that declares it. It is None for the subjects.
    unit_term: ModelTerm | None = None


class NestedDesign:
    """A formula's terms with the strata of its unit terms and of the design's subjects.

    The constructor raises ValueError if two strata are crossed.
    """

    def __init__(
        self, model: FormulaModel, design: StudyDesign, subject_name: str
    ) -> None:
        self._model = model
        self._design = design
        strata = [_Stratum(term.name, term.levels, term) for term in model.unit_terms]
        if design.subjects is not None:
            strata.append(_Stratum(subject_name, design.subjects))
        self._strata = _sort_strata(strata)

    def build_terms(self, excluded_indices: Array) -> list[EffectTerm]:
        """Build the terms, in the formula's order, without the excluded samples.

        Raise ValueError if a fixed term is untestable. Such a unit term is omitted.
        """
        fixed_effects = self._model.build_fixed_effects()
        effect_terms = []
        for model_term, effect in zip(
            self._model.fixed_terms, fixed_effects, strict=True
        ):
            term = self._build_fixed_term(model_term, effect, excluded_indices)
            if effect.has_classes:
                self._validate_implicit_slopes(effect, term)
            effect_terms.append(EffectTerm(effect, term))

        fixed_columns = np.empty((len(self._design.y), 0))
        if fixed_effects:
            fixed_columns = fixed_effects[0].full_model_columns
        for stratum_index in range(len(self._strata)):
            effect_term = self._build_unit_term(
                stratum_index, fixed_columns, excluded_indices
            )
            if effect_term is not None:
                effect_terms.append(effect_term)
        if not effect_terms:
            raise UntestableTermError(
                "formula has no fixed term, and its units have too few replicates to "
                "be tested."
            )
        term_names = self._model.term_names
        return sorted(effect_terms, key=lambda pair: term_names.index(pair.effect.name))

    def _build_fixed_term(
        self, model_term: ModelTerm, effect: Effect, excluded_indices: Array
    ) -> Term:
        if not self._strata:
            return build_term(self._design, effect, excluded_indices)

        stratum_index = self._select_stratum(model_term)
        layout, unit_names = self._build_layout(stratum_index)
        if model_term.is_categorical:
            # A block with one unit of each level is then recognised as a matched set.
            layout = layout._replace(classes=model_term.levels)
        term = build_term_over_units(
            effect, layout, excluded_indices, unit_names=unit_names
        )
        if term.n_sampling_units < MIN_SAMPLING_UNITS:
            unit_name = term.sampling_unit_name
            raise UntestableTermError(
                f"The term {effect.name!r} is tested over the levels of {unit_name!r}. "
                f"There are {term.n_sampling_units}, too few to reach p = 0.05 "
                f"whatever the data; it needs {MIN_SAMPLING_UNITS}. If they are no "
                "sample of units but a fixed factor that is crossed with the term, "
                "such as sex, give that factor a main effect, as in 'a * b' or 'a + b'."
            )
        return term

    def _select_stratum(self, model_term: ModelTerm) -> int:
        """Return the index of the stratum over which a fixed term is tested.

        It is the coarsest stratum in whose units one of the term's factors is constant.
        A term that varies within all units is tested within those of the other terms,
        or else within the finest.
        """
        all_factors = [
            factor for term in self._model.fixed_terms for factor in term.factors
        ]
        for factors in (model_term.factors, all_factors):
            for stratum_index, stratum in enumerate(self._strata):
                if any(_is_between_units(factor, stratum.units) for factor in factors):
                    return self._resolve_crossing(stratum_index, model_term)
        return self._resolve_crossing(len(self._strata) - 1, model_term)

    def _resolve_crossing(self, stratum_index: int, model_term: ModelTerm) -> int:
        """Select the parent of a stratum that only crosses its parent with the term.

        The units of ``site:diet`` are no replicates of a diet within a site.
        """
        if stratum_index == 0 or not model_term.is_categorical:
            return stratum_index
        parent_units = self._strata[stratum_index - 1].units
        crossed_units = cross_levels([parent_units, model_term.levels])
        is_crossing = is_same_partition(
            crossed_units, self._strata[stratum_index].units
        )
        return stratum_index - 1 if is_crossing else stratum_index

    def _build_unit_term(
        self, stratum_index: int, fixed_columns: Array, excluded_indices: Array
    ) -> EffectTerm | None:
        """Build the test of whether a stratum's units differ, over the next stratum."""
        unit_term = self._strata[stratum_index].unit_term
        if unit_term is None:
            return None
        columns = unit_term.build_columns()
        effect = Effect(
            name=unit_term.name,
            variables=unit_term.variables,
            columns=columns,
            nuisance_columns=fixed_columns,
            full_model_columns=columns,
            is_random=True,
        )
        layout, unit_names = self._build_layout(stratum_index + 1, n_levels_to_block=2)
        try:
            term = build_term_over_units(
                effect, layout, excluded_indices, unit_names=unit_names
            )
        except UntestableTermError:
            return None
        if term.n_sampling_units < MIN_SAMPLING_UNITS:
            return None
        return EffectTerm(effect, term)

    def _build_layout(
        self, stratum_index: int, n_levels_to_block: int = 1
    ) -> tuple[SampleLayout, UnitNames]:
        """Build the layout whose individuals are a stratum's units.

        The index after the finest stratum stands for the samples. The groups are the
        units of the stratum that is `n_levels_to_block` coarser, if there is one.
        """
        design = self._design
        n_samples = len(design.y)
        single_set = np.zeros(n_samples, dtype=int)
        strata = [*self._strata, _Stratum("sample", np.arange(n_samples))]
        stratum = strata[stratum_index]
        block_stratum = _Stratum("group", single_set)
        if stratum_index >= n_levels_to_block:
            block_stratum = strata[stratum_index - n_levels_to_block]

        # The numbering depends on the samples' values, and not on the units' labels.
        sample_ranks = rank_samples(design.X) * len(design.classes)
        sample_ranks += design.canonical_class_indices
        layout = SampleLayout(
            individuals=renumber_sets(stratum.units, sample_ranks),
            groups=renumber_sets(block_stratum.units, sample_ranks),
            classes=single_set,
        )
        return layout, UnitNames(individual=stratum.name, group=block_stratum.name)

    def _validate_implicit_slopes(self, effect: Effect, term: Term) -> None:
        """Raise ValueError if a numeric column identifies units within the classes."""
        for model_term in self._model.fixed_terms:
            for factor in model_term.factors:
                if not factor.is_implicit_slope:
                    continue
                validate_no_unit_identifier(
                    factor.variables.iloc[:, 0].to_numpy(),
                    term,
                    description=f"table: column {factor.name!r}",
                    hint=(
                        f"Write '(1 | {factor.name})' to test {effect.name!r} over "
                        f"those units, or 'I({factor.name})' if the samples are "
                        "independent."
                    ),
                )


def _sort_strata(strata: list[_Stratum]) -> list[_Stratum]:
    """Sort the distinct strata from coarse to fine; raise ValueError if two cross."""
    sorted_strata = sorted(strata, key=lambda stratum: count_levels(stratum.units))
    distinct_strata = sorted_strata[:1]
    for outer, inner in pairwise(sorted_strata):
        if not is_nested_in(inner.units, outer.units):
            raise ValueError(
                f"The units {outer.name!r} and {inner.name!r} are crossed: neither is "
                "nested in the other. Crossed random effects are not supported. If one "
                "is a fixed factor, give it a main effect. If its labels restart "
                "within the other, write '(1 | outer / inner)'. Otherwise fit a mixed "
                "model, such as lme4's, to the features of TangentCoordinates."
            )
        if not is_same_partition(inner.units, outer.units):
            distinct_strata.append(inner)
    return distinct_strata


def _is_between_units(factor: EvaluatedFactor, units: Array) -> bool:
    """Return whether a factor is constant within units or, if numeric, mostly so."""
    if factor.slope_columns is None:
        return is_nested_in(units, factor.levels)
    columns = factor.slope_columns
    return is_between_unit_slope(columns, nuisance_columns=columns[:, :0], units=units)
