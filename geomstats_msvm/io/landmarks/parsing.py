"""Parse the lines, numbers and coordinate rows that the landmark formats share."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from geomstats_msvm._missing_values import MISSING_VALUE_MARKERS
from geomstats_msvm._typing import Array
from geomstats_msvm.geometry.medial.model import MAX_MAGNITUDE
from geomstats_msvm.io.text import parse_number

# Outside a table, an empty field results from a misplaced delimiter or a title line.
# "null" can be a label, but where a number is required it can only be a missing value.
_MISSING_NUMBER_MARKERS = (MISSING_VALUE_MARKERS - {""}) | {"null"}
# A number such as 1,050, whose comma could be a decimal mark or a thousands separator.
_THOUSANDS_PATTERN = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
# The same for a point, as in 1.050.
_POINT_THOUSANDS_PATTERN = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}")
_SMALL_INTEGER_PATTERN = re.compile(r"[+-]?\d{1,3}")
# The empty cells that a spreadsheet adds to a line, and the DOS end-of-file character.
_PADDING_CHARACTERS = ",; \t\x1a"
_UNICODE_MINUS = "\N{MINUS SIGN}"


class Line(NamedTuple):
    """A non-blank line of a file, with its line number counted from 1."""

    number: int
    text: str


def split_lines(text: str) -> list[Line]:
    """Return the non-blank lines, without leading or trailing delimiters."""
    lines = []
    for line_number, raw_line in enumerate(text.split("\n"), start=1):
        stripped_line = raw_line.strip().strip(_PADDING_CHARACTERS)
        if stripped_line:
            lines.append(Line(line_number, stripped_line))
    return lines


def parse_decimals(tokens: list[str], locate_token: Callable[[int], str]) -> Array:
    """Parse numbers that may have decimal commas. A missing-value marker becomes NaN.

    Parameters
    ----------
    tokens : list of str
    locate_token : callable
        Maps the index of a token to its location in the file, for error messages.

    Returns
    -------
    values : ndarray, shape=[n_tokens]
    """
    tokens = [
        "nan" if token.lower() in _MISSING_NUMBER_MARKERS else token for token in tokens
    ]
    joined_tokens = "".join(tokens)
    if "," in joined_tokens:
        _validate_decimal_commas(tokens, locate_token, has_point="." in joined_tokens)
        tokens = [token.replace(",", ".") for token in tokens]
    elif "." in joined_tokens:
        _validate_decimal_points(tokens, locate_token)
    if _UNICODE_MINUS in joined_tokens:
        tokens = [token.replace(_UNICODE_MINUS, "-") for token in tokens]

    # NumPy converts all the tokens at once, but it accepts "1_0" and "inf", and does
    # not report which token is invalid. The loop below runs only in those cases.
    with suppress(ValueError):
        values = np.array(tokens, dtype=float)
        if "_" not in joined_tokens and not (np.abs(values) > MAX_MAGNITUDE).any():
            return values
    for index, token in enumerate(tokens):
        field_name = f"a value on {locate_token(index)}"
        if token != "nan" and abs(parse_number(token, field_name)) > MAX_MAGNITUDE:
            raise ValueError(f"{field_name} is {token[:40]!r}, which is too large.")
    return np.array(tokens, dtype=float)


def _validate_decimal_commas(
    tokens: list[str], locate_token: Callable[[int], str], has_point: bool
) -> None:
    """Raise a ValueError if the commas in ``tokens`` could be thousands separators."""
    comma_tokens = [token for token in tokens if "," in token]
    n_numbers = len(tokens) - tokens.count("nan")
    could_be_integers = len(comma_tokens) < n_numbers and all(
        _THOUSANDS_PATTERN.fullmatch(token) for token in comma_tokens
    )
    if has_point or could_be_integers:
        first_token = comma_tokens[0]
        raise ValueError(
            f"{locate_token(tokens.index(first_token))} contains "
            f"{first_token[:40]!r}, whose comma may not be a decimal mark. Write "
            "numbers with a decimal point and no thousands separator, as in 1234.5."
        )


def _validate_decimal_points(
    tokens: list[str], locate_token: Callable[[int], str]
) -> None:
    """Raise a ValueError for pixel counts such as 980, 640 and 1.050.

    The points are taken for thousands separators if all are followed by three digits,
    and several other numbers are integers over ten times all those with a point.
    """
    if not all(
        _POINT_THOUSANDS_PATTERN.fullmatch(token) for token in tokens if "." in token
    ):
        return
    point_tokens = [token for token in tokens if "." in token]
    largest_value = max(abs(float(token)) for token in point_tokens)
    integers = {
        int(token) for token in tokens if _SMALL_INTEGER_PATTERN.fullmatch(token)
    }
    # One or two large integers could be codes for missing values.
    if sum(abs(integer) > 10 * largest_value for integer in integers) > 2:
        raise ValueError(
            f"{locate_token(tokens.index(point_tokens[0]))} contains "
            f"{point_tokens[0]!r} among much larger integers, so its point may be a "
            "thousands separator. Remove the separators, or add a fourth decimal digit."
        )


def parse_cells(cells: pd.DataFrame) -> Array:
    """Parse a table of text that is indexed by location. A blank cell becomes NaN."""

    def locate_cell(flat_index: int) -> str:
        row_index, column_index = divmod(flat_index, cells.shape[1])
        return f"{cells.index[row_index]} ({cells.columns[column_index]})"

    tokens = [cell or "nan" for cell in cells.to_numpy().ravel().tolist()]
    return parse_decimals(tokens, locate_cell).reshape(cells.shape)


def parse_coordinate_rows(lines: Sequence[Line]) -> Array:
    """Parse one landmark from each line, into an array of shape [n_lines, 2 or 3]."""
    rows = [line.text.replace(";", " ").replace(", ", " ").split() for line in lines]
    # A comma without a space is a delimiter only if the line has no other delimiter.
    rows = [row[0].split(",") if len(row) == 1 else row for row in rows]

    row_lengths = [len(row) for row in rows]
    dim = 3 if row_lengths.count(3) > row_lengths.count(2) else 2
    if row_lengths.count(dim) < len(rows):
        is_invalid = np.array(row_lengths) != dim
        invalid_line = lines[is_invalid.argmax()]
        expected_count = dim if dim in row_lengths else "2 or 3"
        raise ValueError(
            f"line {invalid_line.number} is {invalid_line.text[:60]!r}, but must "
            f"contain the {expected_count} coordinates of a landmark."
        )

    tokens = [token for row in rows for token in row]
    values = parse_decimals(tokens, lambda index: f"line {lines[index // dim].number}")
    return values.reshape(-1, dim)
