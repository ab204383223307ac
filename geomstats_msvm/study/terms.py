"""Tests of each term of a study's design, and of the classes at each level of one."""

from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from geomstats_msvm._typing import Array
from geomstats_msvm.design.covariates import is_categorical
from geomstats_msvm.design.formula import (
    Effect,
    FormulaTerm,
    build_effects,
    build_interaction_columns,
)
from geomstats_msvm.design.study_design import StudyDesign
from geomstats_msvm.design.term import Term, UntestableTermError
from geomstats_msvm.design.testability import build_class_term, build_term
from geomstats_msvm.inference.anova import Anova
from geomstats_msvm.inference.mean import (
    MeanTester,
    MeanTestResult,
    estimate_pair_distances,
    fit_adjusted_means,
)
from geomstats_msvm.inference.monte_carlo import ALPHA
from geomstats_msvm.learning.geodesic import SeparatingGeodesic
from geomstats_msvm.study.phrases import format_covariate_name, format_number

# The terms that appear only in a table need no finer p-values than this allows.
_MAX_SECONDARY_PERMUTATIONS = 999
# A numeric variable with more values than this is cut into this many quantile bins.
_N_LEVEL_BINS = 3


class Interaction(NamedTuple):
    """Whether the difference between the classes changes across a second variable.

    Attributes
    ----------
    variable : str
        The name of that variable.
    test : MeanTestResult
        The test of its interaction with the classes.
    levels : pandas.DataFrame or None
        For each level, its ``n_samples``, the family-wise ``p_value`` of the classes
        within it, its class ``means``, and the distances between them as ``pairs``. It
        is None if the interaction was neither requested nor significant.
    is_requested : bool
        Whether the variable was passed as ``by``. Otherwise it is the groups.
    """

    variable: str
    test: MeanTestResult
    levels: pd.DataFrame | None
    is_requested: bool


class TermTests(NamedTuple):
    """The test of each term, and the details of any interaction among them."""

    anova: Anova
    interaction: Interaction | None


class _ModelVariables(NamedTuple):
    """A table of the classes, covariates and groups, with the names of two columns."""

    table: pd.DataFrame
    class_column: str
    group_column: str


def run_term_tests(
    mean_tester: MeanTester, by_name: str | None, groups: Array | None
) -> TermTests:
    """Test the classes, then each covariate, the groups and any interaction.

    The interaction is that of the classes with `by_name`, which names a covariate or
    the groups. If `by_name` is None, it is that with the groups, if they are sites.
    """
    design = mean_tester.design
    excluded_indices = mean_tester.screened_samples.excluded_indices
    class_term = build_class_term(design, excluded_indices)
    table, class_column, group_column = _tabulate_variables(design, by_name, groups)
    second_column = by_name or group_column
    effects = _build_model_effects(table, class_column, second_column)

    # Building every term first reports an untestable `by` before any test runs.
    interaction_name = f"{class_column}:{second_column}"
    requested_name = None if by_name is None else interaction_name
    other_terms = []
    for effect in effects[1:]:
        is_group_effect = effect.name == group_column
        try:
            term = build_term(
                design, effect, excluded_indices, is_group_effect=is_group_effect
            )
        except UntestableTermError:
            # A term that the caller did not request is omitted from the table.
            if effect.name == requested_name:
                raise
        else:
            other_terms.append((effect, term))

    class_effect = replace(
        design.class_effect, full_model_columns=effects[0].full_model_columns
    )
    results = {class_column: mean_tester.test_term(class_effect, class_term)}

    secondary_tester = make_secondary_tester(mean_tester)
    for effect, term in other_terms:
        tester = mean_tester if effect.name == requested_name else secondary_tester
        results[effect.name] = tester.test_term(effect, term)

    interaction_test = results.get(interaction_name)
    if interaction_test is None:
        return TermTests(anova=Anova(results), interaction=None)
    levels = None
    if by_name is not None or interaction_test.p_value <= ALPHA:
        levels = _test_within_levels(mean_tester, class_term, table[second_column])
    interaction = Interaction(
        variable=second_column,
        test=interaction_test,
        levels=levels,
        is_requested=by_name is not None,
    )
    return TermTests(anova=Anova(results), interaction=interaction)


def get_level_geodesic(
    level_means: Any, class_pair: tuple[Any, Any]
) -> SeparatingGeodesic | None:
    """Return the geodesic between two class means of a level; None if it lacks one."""
    if level_means is None or not set(class_pair) <= set(level_means.classes_.tolist()):
        return None
    first_class, second_class = class_pair
    return level_means.separating_geodesic(first_class, second_class)


def _tabulate_variables(
    design: StudyDesign, by_name: str | None, groups: Array | None
) -> _ModelVariables:
    covariate_columns = {
        format_covariate_name(column_key): column
        for column_key, column in design.covariate_table.items()
    }
    table = pd.DataFrame(covariate_columns, index=design.covariate_table.index)
    class_column = make_unique_name("class", table)
    if by_name and by_name not in table:
        group_column = by_name
    else:
        group_column = make_unique_name("group", table)
    if group_column == by_name or design.has_sites:
        table[group_column] = pd.Categorical(groups)
    table.insert(0, class_column, design.class_effect.variables["class"])
    return _ModelVariables(
        table=table, class_column=class_column, group_column=group_column
    )


def make_unique_name(name: str, table: pd.DataFrame) -> str:
    """Append primes to `name` until no column of `table` has it."""
    while name in table:
        name += "'"
    return name


def _build_model_effects(
    table: pd.DataFrame, class_column: str, second_column: str
) -> list[Effect]:
    """Build each column's main effect, then any interaction with `second_column`."""
    term_columns = [[column_name] for column_name in table]
    if second_column in table:
        term_columns.append([class_column, second_column])
    formula_terms = {
        ":".join(column_names): FormulaTerm(
            variables=table[column_names],
            columns=build_interaction_columns(table[column_names]),
        )
        for column_names in term_columns
    }
    return build_effects(formula_terms)


def make_secondary_tester(mean_tester: MeanTester) -> MeanTester:
    """Return a faster tester, with fewer sign flips and no cluster enhancement."""
    # A shallow copy shares the arrays that the tester derived from the samples.
    secondary_tester = copy(mean_tester)
    secondary_tester.n_permutations = min(
        mean_tester.n_permutations, _MAX_SECONDARY_PERMUTATIONS
    )
    secondary_tester.neighbours = None
    return secondary_tester


def _test_within_levels(
    mean_tester: MeanTester, class_term: Term, values: pd.Series
) -> pd.DataFrame:
    """Test the classes within each level of a variable; see `Interaction.levels`."""
    values = split_into_levels(values)
    level_names = values.cat.categories
    level_masks = [(values == level_name).to_numpy() for level_name in level_names]
    sign_flips = class_term.generate_sign_flips(
        mean_tester.n_permutations, mean_tester.random_state
    )
    p_values = mean_tester.test_subsets(class_term, sign_flips, level_masks)

    screened_samples = mean_tester.screened_samples
    y = mean_tester.design.y
    level_means = []
    level_pairs = []
    for level_mask in level_masks:
        level_term = class_term.restrict_to_samples(level_mask)
        class_means = None
        pairs = None
        if level_term is not None:
            class_means = fit_adjusted_means(level_term, screened_samples, y)
            pairs = estimate_pair_distances(
                level_term, screened_samples, class_means, y
            )
        level_means.append(class_means)
        level_pairs.append(pairs)
    columns = {
        "n_samples": np.sum(level_masks, axis=1),
        "p_value": p_values,
        "means": level_means,
        "pairs": pd.Series(level_pairs, dtype=object).to_numpy(),
    }
    return pd.DataFrame(columns, index=level_names.rename(values.name))


def split_into_levels(values: pd.Series) -> pd.Series:
    """Return a variable as categories, with many numbers cut into quantile bins."""
    if not is_categorical(values) and values.nunique() > _N_LEVEL_BINS:
        values = _bin_by_quantiles(values).rename(values.name)
    return values.astype("category")


def _bin_by_quantiles(values: pd.Series) -> pd.Series:
    """Replace each number with the range of its quantile bin, such as "20 to 35"."""
    bins = pd.qcut(values, _N_LEVEL_BINS, duplicates="drop")
    values_by_bin = values.groupby(bins, observed=True)
    lower_bounds = values_by_bin.transform("min")
    upper_bounds = values_by_bin.transform("max")
    range_names = pd.Series(
        [
            f"{format_number(lower_bound)} to {format_number(upper_bound)}"
            for lower_bound, upper_bound in zip(lower_bounds, upper_bounds, strict=True)
        ]
    )
    sorted_names = range_names[values.argsort()].unique()
    return range_names.astype(pd.CategoricalDtype(sorted_names))
