"""Write a report's figures, tables and methods to separate files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from geomstats_msvm.study.export_directory import replace_export
from geomstats_msvm.visualization.report import render_figure

# The resolution that journals require of a bitmap.
_PRINT_DPI = 300
# A spreadsheet evaluates a cell that starts with one of these as a formula.
_FORMULA_PREFIXES = ("=", "+", "-", "@")


def export_report(
    output_directory: Path,
    *,
    figures: Mapping[str, Any],
    tables: Mapping[str, pd.DataFrame],
    methods_text: str,
    figure_format: str,
) -> list[Path]:
    """Write one file for each figure and each table, named by its key, and the methods.

    An earlier export in `output_directory` is replaced as `replace_export` describes.
    """
    file_contents = {}
    for name, figure in figures.items():
        file_contents[f"{name}.{figure_format}"] = render_figure(
            figure, figure_format=figure_format, dpi=_PRINT_DPI
        )
    for name, table in tables.items():
        file_contents[f"{name}.csv"] = _encode_csv(table)
    file_contents["methods.txt"] = f"{methods_text}\n".encode()
    return replace_export(output_directory, file_contents)


def _encode_csv(table: pd.DataFrame) -> bytes:
    escaped_table = table.map(_escape_formula)
    escaped_table = escaped_table.rename(index=_escape_formula, columns=_escape_formula)
    # Excel reads a file as UTF-8 only if it starts with a byte order mark.
    return escaped_table.to_csv(lineterminator="\n").encode("utf-8-sig")


def _escape_formula(cell: Any) -> Any:
    """Prefix an apostrophe to text that looks like a formula, such as "-/-"."""
    if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_PREFIXES):
        return f"'{cell}"
    return cell
