"""The plain-text summary of a group comparison."""

import textwrap
from collections.abc import Sequence

import pandas as pd

from geomstats_msvm.study.phrases import format_number
from geomstats_msvm.study.results import ComparisonResults
from geomstats_msvm.study.study_results import StudyResults
from geomstats_msvm.study.tables import make_display_tables
from geomstats_msvm.study.wording import (
    describe_finding,
    describe_main_results,
    describe_samples,
)

_LINE_WIDTH = 88
_MAX_TABLE_ROWS = 10
_SUMMARY_TABLE_NAMES = (
    "classes",
    "covariates_by_class",
    "terms",
    "distance",
    "pairs",
    "levels",
    "volume_tests",
    "dispersions",
    "performance",
    "sensitivities",
    "sites",
    "findings",
    "clusters",
)


def format_summary(study: ComparisonResults) -> str:
    """Return the report's main sentences, tables and warnings as plain text."""
    tables = make_display_tables(study)
    # The sentences state the predictor's other rates, and the table must fit a line.
    tables["performance"] = tables["performance"][["Balanced accuracy", "AUC"]]
    return assemble_summary(
        study,
        paragraphs=[describe_finding(study), *describe_main_results(study)],
        tables=tables,
        table_names=_SUMMARY_TABLE_NAMES,
    )


def assemble_summary(
    study: StudyResults,
    *,
    paragraphs: Sequence[str],
    tables: dict[str, pd.DataFrame],
    table_names: Sequence[str],
) -> str:
    """Follow `paragraphs` with the samples, the named tables and any warnings."""
    blocks = [wrap_text(text) for text in [*paragraphs, describe_samples(study)]]
    for table_name in table_names:
        if table_name in tables and len(tables[table_name]):
            blocks.append(format_table(tables[table_name], table_name))
    if len(study.screening.flagged):
        blocks.append(study.screening.summary())
    blocks += [wrap_text(f"Warning: {note}") for note in study.notes]
    return "\n\n".join(blocks)


def format_table(table: pd.DataFrame, table_name: str) -> str:
    """Format the first rows of a table, and say where the others are."""
    first_rows = table.head(_MAX_TABLE_ROWS).reset_index(allow_duplicates=True)
    table_text = first_rows.map(format_number).to_string(index=False)
    n_omitted = len(table) - _MAX_TABLE_ROWS
    if n_omitted > 0:
        table_text += f"\nand {n_omitted:,} more in tables()[{table_name!r}]"
    return table_text


def wrap_text(text: str) -> str:
    """Wrap a paragraph to the width of a summary."""
    return textwrap.fill(text, _LINE_WIDTH, break_on_hyphens=False)
