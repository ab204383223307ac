"""The table of the covariates and groups in each class: a paper's "Table 1"."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from geomstats_msvm.design.covariates import is_categorical
from geomstats_msvm.study.phrases import format_covariate_name, format_number
from geomstats_msvm.study.results import ComparisonResults

# A variable with more categories gets one row, as one each would fill the page.
_MAX_CATEGORY_ROWS = 12


class _Summary(NamedTuple):
    """One variable or category, summarised in each class by one or two statistics."""

    name: str
    #: A column for each statistic, such as "mean" and "SD", and a row for each class.
    statistics: pd.DataFrame
    #: The mean and variance that define the standardised difference, or None.
    moments: pd.DataFrame | None


def make_covariate_table(study: ComparisonResults) -> pd.DataFrame | None:
    """Tabulate a row for each statistic, or return None if there is no variable."""
    rows = []
    for summary in _summarise_variables(study):
        table = summary.statistics.T
        table.index = [f"{summary.name}, {statistic}" for statistic in table.index]
        differences = np.full(len(table), np.nan)
        differences[0] = _compute_standardised_difference(summary, study.pair)
        table[_format_difference_heading(study.pair)] = differences
        rows.append(table)
    return pd.concat(rows).rename_axis("Variable") if rows else None


def make_compact_covariate_table(study: ComparisonResults) -> pd.DataFrame:
    """Tabulate a row for each variable or category, with cells such as "52 (6.1)"."""
    rows = {}
    for summary in _summarise_variables(study):
        row_name = f"{summary.name}, {_format_pair(list(summary.statistics))}"
        cells: dict[Any, Any] = {
            label: _format_pair([format_number(value) for value in values])
            for label, values in summary.statistics.iterrows()
        }
        difference = _compute_standardised_difference(summary, study.pair)
        cells["Standardised difference"] = round(difference, 2) + 0.0
        rows[row_name] = cells
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("Variable")


def _format_pair(texts: list[str]) -> str:
    return texts[0] if len(texts) == 1 else f"{texts[0]} ({texts[1]})"


def _format_difference_heading(class_pair: tuple[Any, Any]) -> str:
    first_class, second_class = class_pair
    return f"Standardised difference from {first_class} to {second_class}"


def _summarise_variables(study: ComparisonResults) -> Iterator[_Summary]:
    """Summarise each covariate and the groups, counting a subject once in a class."""
    design = study.setup.design
    variables = {
        format_covariate_name(column_key): column.reset_index(drop=True)
        for column_key, column in design.covariate_table.items()
    }
    named_columns = list(variables.items())
    if study.setup.variables.groups is not None:
        groups = pd.Series(study.setup.variables.groups, dtype="category")
        named_columns.append(("group", groups))

    class_labels = pd.Series(design.y)
    observation_keys = [class_labels, pd.Series(design.individuals)]
    for name, column in named_columns:
        if not is_categorical(column):
            subject_means = column.groupby(observation_keys).mean()
            summaries = [_summarise_numbers(name, subject_means)]
        elif column.nunique() > _MAX_CATEGORY_ROWS:
            counts = column.groupby(class_labels).nunique()
            summaries = [_Summary(name, counts.to_frame("categories"), moments=None)]
        else:
            indicators = pd.get_dummies(column).groupby(observation_keys).max()
            summaries = [
                _summarise_category(f"{name}: {category}", is_member)
                for category, is_member in indicators.items()
            ]
        for summary in summaries:
            statistics = summary.statistics.reindex(study.setup.class_order)
            yield summary._replace(statistics=statistics.astype(float))


def _summarise_numbers(name: str, values: pd.Series) -> _Summary:
    """Summarise `values`, which are indexed by class and subject."""
    moments = values.groupby(level=0).agg(["mean", "var"])
    statistics = pd.DataFrame({"mean": moments["mean"], "SD": np.sqrt(moments["var"])})
    return _Summary(name=name, statistics=statistics, moments=moments)


def _summarise_category(name: str, is_member: pd.Series) -> _Summary:
    """Summarise a mask that is indexed by class and subject."""
    members_by_class = is_member.groupby(level=0)
    fractions = members_by_class.mean()
    return _Summary(
        name=name,
        statistics=pd.DataFrame({"n": members_by_class.sum(), "%": 100 * fractions}),
        moments=pd.DataFrame({"mean": fractions, "var": fractions * (1 - fractions)}),
    )


def _compute_standardised_difference(
    summary: _Summary, class_pair: tuple[Any, Any]
) -> float:
    """Divide the difference of two class means by the root of their mean variance."""
    if summary.moments is None:
        return np.nan
    pair_moments = summary.moments.reindex(list(class_pair))
    first_mean, second_mean = pair_moments["mean"]
    mean_variance = pair_moments["var"].mean()
    if not mean_variance > 0:
        return np.nan
    return (second_mean - first_mean) / np.sqrt(mean_variance)
