"""The terms of a trend: its slope, its curvature, the covariates and an interaction."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from geomstats_msvm._typing import Array
from geomstats_msvm.design.formula import (
    Effect,
    FormulaTerm,
    build_effects,
    build_interaction_columns,
)
from geomstats_msvm.design.partitions import count_levels
from geomstats_msvm.design.study_design import MAX_SITES, StudyDesign
from geomstats_msvm.design.term import Term, UntestableTermError
from geomstats_msvm.design.testability import build_term, is_between_unit_slope
from geomstats_msvm.inference.anova import Anova
from geomstats_msvm.inference.mean import MeanTester, MeanTestResult
from geomstats_msvm.inference.trend import fit_trend_line, scale_to_unit_range
from geomstats_msvm.study.phrases import format_covariate_name
from geomstats_msvm.study.terms import (
    Interaction,
    make_secondary_tester,
    make_unique_name,
    split_into_levels,
)
from geomstats_msvm.study.trend.variables import TrendDesign

WITHIN_SUBJECTS = "within subjects"
BETWEEN_SUBJECTS = "between subjects"


class TrendTests(NamedTuple):
    """The tests of a trend.

    `comparison` is `WITHIN_SUBJECTS` or `BETWEEN_SUBJECTS` for the main term, or None
    if the variable does not vary within any subject.
    """

    anova: Anova
    main_term: Term
    comparison: str | None
    within_test: MeanTestResult | None
    between_test: MeanTestResult | None
    curvature_test: MeanTestResult | None
    interaction: Interaction | None


def run_trend_tests(mean_tester: MeanTester, trend_design: TrendDesign) -> TrendTests:
    """Test the slope, then its other component, its curvature and the other terms."""
    design, _, x, by_name = trend_design
    excluded_indices = mean_tester.screened_samples.excluded_indices
    table, group_column = _tabulate_variables(trend_design)
    slope_effect, *other_effects = _build_model_effects(table, design, by_name)
    components = _split_by_subject(slope_effect, design)
    comparison = next(iter(components))
    main_effect = components[comparison]
    curvature_effect = _build_curvature_effect(main_effect, x.name)

    # An untestable slope or `by` is an error, raised before any test runs.
    main_term = _build_main_term(design, main_effect, excluded_indices)
    requested_effects = [(main_effect, main_term)]
    if by_name is not None:
        interaction_effect = other_effects.pop()
        interaction_term = build_term(design, interaction_effect, excluded_indices)
        requested_effects.append((interaction_effect, interaction_term))
    results = {
        effect.name: mean_tester.test_term(effect, term)
        for effect, term in requested_effects
    }

    secondary_tester = make_secondary_tester(mean_tester)
    for effect in [*list(components.values())[1:], curvature_effect, *other_effects]:
        with suppress(UntestableTermError):
            is_group_effect = effect.name == group_column
            term = build_term(
                design, effect, excluded_indices, is_group_effect=is_group_effect
            )
            results[effect.name] = secondary_tester.test_term(effect, term)

    interaction = None
    if by_name is not None:
        interaction = Interaction(
            variable=by_name,
            test=results[interaction_effect.name],
            levels=_fit_within_levels(mean_tester, main_term, table[by_name], x),
            is_requested=True,
        )
    return TrendTests(
        anova=Anova(results),
        main_term=main_term,
        comparison=comparison,
        within_test=results.get(f"{x.name} {WITHIN_SUBJECTS}"),
        between_test=results.get(f"{x.name} {BETWEEN_SUBJECTS}"),
        curvature_test=results.get(curvature_effect.name),
        interaction=interaction,
    )


def _tabulate_variables(trend_design: TrendDesign) -> tuple[pd.DataFrame, str | None]:
    """Tabulate the variable, the covariates, and the groups if they are few or `by`.

    Return that table, and the name of any column of groups.
    """
    design, variables, x, by_name = trend_design
    table = x.to_frame()
    for column_key, column in design.covariate_table.items():
        table[format_covariate_name(column_key)] = column
    if by_name is not None and by_name not in table:
        group_column = by_name
    elif 1 < count_levels(design.layout.groups) <= MAX_SITES:
        group_column = make_unique_name("group", table)
    else:
        return table, None
    table[group_column] = pd.Categorical(variables.groups)
    return table, group_column


def _build_model_effects(
    table: pd.DataFrame, design: StudyDesign, by_name: str | None
) -> list[Effect]:
    """Build the slope, each other column's effect, and last any interaction."""
    x_name = table.columns[0]
    term_columns = [[column_name] for column_name in table]
    if by_name is not None:
        term_columns.append([x_name, by_name])
    formula_terms = {
        ":".join(column_names): FormulaTerm(
            variables=table[column_names],
            columns=build_interaction_columns(table[column_names]),
        )
        for column_names in term_columns
    }
    slope_effect, *other_effects = build_effects(formula_terms)
    slope_effect = replace(
        slope_effect,
        columns=scale_to_unit_range(table[[x_name]].to_numpy()),
        nuisance_columns=design.nuisance_columns,
    )
    return [slope_effect, *other_effects]


def _split_by_subject(effect: Effect, design: StudyDesign) -> dict[str | None, Effect]:
    """Split a slope into its components within and between subjects.

    The first component is the one along which the variable varies more. A variable that
    is constant within every subject has a single component, whose key is None.
    """
    x = effect.variables.iloc[:, 0]
    values_by_subject = x.groupby(design.individuals)
    if values_by_subject.nunique().max() == 1:
        return {None: effect}

    subject_means = values_by_subject.transform("mean")
    mean_columns = (subject_means.to_frame().to_numpy() - x.mean()) / np.ptp(x)
    between_effect = replace(
        effect,
        name=f"{x.name} {BETWEEN_SUBJECTS}",
        variables=subject_means.to_frame(),
        columns=mean_columns,
    )
    within_effect = replace(effect, name=f"{x.name} {WITHIN_SUBJECTS}")
    varies_more_between = is_between_unit_slope(
        effect.columns,
        nuisance_columns=effect.nuisance_columns,
        units=design.individuals,
    )
    if not varies_more_between:
        return {WITHIN_SUBJECTS: within_effect, BETWEEN_SUBJECTS: between_effect}
    # `build_term` compares a subject with itself only if the column varies mostly so.
    within_effect = replace(
        within_effect,
        variables=(x - subject_means).to_frame(),
        columns=effect.columns - mean_columns,
    )
    return {BETWEEN_SUBJECTS: between_effect, WITHIN_SUBJECTS: within_effect}


def _build_curvature_effect(slope_effect: Effect, x_name: str) -> Effect:
    """Build the quadratic term, which is adjusted for the slope."""
    squared_columns = slope_effect.columns**2
    return Effect(
        name=f"{x_name} (quadratic)",
        variables=slope_effect.variables,
        columns=squared_columns,
        nuisance_columns=np.hstack(
            [slope_effect.nuisance_columns, slope_effect.columns]
        ),
        full_model_columns=np.hstack(
            [slope_effect.full_model_columns, squared_columns]
        ),
    )


def _build_main_term(
    design: StudyDesign, effect: Effect, excluded_indices: Array
) -> Term:
    try:
        return build_term(design, effect, excluded_indices)
    except UntestableTermError as error:
        raise ValueError(
            "x cannot be tested: the covariates or groups determine it, or there are "
            "too few subjects. If each group has a single value of x, as a tank has a "
            "dose, pass the groups as subjects."
        ) from error


def _fit_within_levels(
    mean_tester: MeanTester, main_term: Term, by_values: pd.Series, x: pd.Series
) -> pd.DataFrame:
    """Fit and test the slope within each level of `by`."""
    level_values = split_into_levels(by_values)
    level_names = level_values.cat.categories
    level_masks = [(level_values == name).to_numpy() for name in level_names]
    sign_flips = main_term.generate_sign_flips(
        mean_tester.n_permutations, mean_tester.random_state
    )
    point_set = mean_tester.screened_samples.point_set
    level_terms = [main_term.restrict_to_samples(mask) for mask in level_masks]
    lines = [
        None if term is None else fit_trend_line(term, point_set, x.to_numpy())
        for term in level_terms
    ]
    columns = {
        "n_samples": np.sum(level_masks, axis=1),
        "p_value": mean_tester.test_subsets(main_term, sign_flips, level_masks),
        "line": lines,
        "sample_mask": level_masks,
    }
    return pd.DataFrame(columns, index=level_names.rename(by_values.name))
