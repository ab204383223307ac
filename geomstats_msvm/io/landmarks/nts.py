"""Parse the NTS format of NTSYSpc, which Landmark Editor's ``.dta`` files also use.

A file stores one matrix: a header line, any row labels, any column labels, and then the
values, among which line breaks have no meaning.
"""

import re
from dataclasses import dataclass

import numpy as np

from geomstats_msvm.io.landmarks.dimension import (
    DIMENSIONS,
    infer_dimension,
    resolve_dimension,
)
from geomstats_msvm.io.landmarks.parsing import parse_decimals
from geomstats_msvm.io.landmarks.specimen import Specimen

EXTENSIONS = (".nts", ".dta")
#: Matches text that identifies the format.
SIGNATURE = re.compile(
    r"^[ \t]*+1\s(.*\bdim *=|\s*+\d++L\s++\d++L?\s++[01]\b)",
    re.IGNORECASE | re.MULTILINE,
)

_COMMENT_PATTERN = re.compile(r"^[ \t]*+[\"'].*", re.MULTILINE)
# A space in this pattern stands for any delimiters within the line.
_HEADER_PATTERN = re.compile(
    (
        r"[\s,;]*+1"  # A rectangular matrix.
        r" (?P<n_rows>[1-9]\d*+)(?P<row_label_position>[LBE]?)"
        r" (?P<n_columns>[1-9]\d*+)(?P<has_column_labels>L?)"
        r"(?: (?P<has_missing_values>[01]))?(?![^\s,;])"
        r"(?P<options>.*)"
    ).replace(" ", r"[ \t,;]++"),
    re.IGNORECASE,
)
_DIM_PATTERN = re.compile(r"(?i)\bdim[ \t]*=[ \t]*(?P<dim>\w*)")
_MISSING_CODE_PATTERN = re.compile(
    r"(?i)[\s,;]*+(?P<code>[+-]?\d++([.,]\d*+)?(e[+-]?\d++)?)(?![^\s,;])"
)
_NUMERIC_ROW_PATTERN = re.compile(r"(?i)[-+.,;\deNA]++(\s++[-+.,;\deNA]++)+")


@dataclass(frozen=True, kw_only=True)
class _Header:
    """The description of the matrix."""

    n_rows: int
    n_columns: int
    #: "L" if the row labels precede the matrix, "B" or "E" if each is at the beginning
    #: or the end of its row, and "" if there are none.
    row_label_position: str
    n_column_labels: int
    missing_code: float
    dim: int | None
    #: The text after the fields, which is usually a comment.
    trailing_text: str

    @property
    def n_labels(self) -> int:
        """The number of row labels and column labels."""
        return self.n_column_labels + (self.n_rows if self.row_label_position else 0)

    @property
    def n_tokens(self) -> int:
        """The number of labels and values."""
        return self.n_labels + self.n_rows * self.n_columns


def parse_nts(text: str, dim: int | None) -> list[Specimen]:
    """Parse a matrix whose rows are specimens, or the landmarks of one specimen.

    ``dim`` is used if neither the header nor the values determine the dimension.
    """
    text = _COMMENT_PATTERN.sub("", text)
    header_match = _HEADER_PATTERN.match(text)
    if header_match is None:
        raise ValueError(
            "an NTS file starts with a header such as '1 81L 144 0 dim=3'."
        )
    header = _parse_header(header_match)
    tokens = _split_tokens(text[header_match.end() :], header)
    row_labels, value_tokens = _separate_labels(tokens, header)
    rows = parse_decimals(
        value_tokens, lambda index: f"row {index // header.n_columns + 1}"
    ).reshape(header.n_rows, header.n_columns)
    rows[rows == header.missing_code] = np.nan

    has_row_per_landmark = header.n_columns in DIMENSIONS
    if has_row_per_landmark:
        return [Specimen(landmarks=rows, landmark_names=row_labels)]
    dim = header.dim or resolve_dimension(header.n_columns, infer_dimension(rows), dim)
    landmarks = rows.reshape(header.n_rows, -1, dim)
    specimen_names = row_labels or [""] * header.n_rows
    return [
        Specimen(landmarks=landmarks[index], location=f"row {index + 1}", name=name)
        for index, name in enumerate(specimen_names)
    ]


def _parse_header(header_match: re.Match[str]) -> _Header:
    """Parse the header, whose missing-value code may precede or follow ``dim=``."""
    n_columns = int(header_match["n_columns"])
    options = header_match["options"]
    dim = None
    if dim_match := _DIM_PATTERN.search(options):
        if dim_match["dim"] not in ("2", "3") or n_columns % int(dim_match["dim"]):
            raise ValueError(
                "an NTS file starts with a header whose dim= is 2 or 3 and divides the "
                f"{n_columns} columns, but this has {dim_match[0][:40]!r}."
            )
        dim = int(dim_match["dim"])
        options = options[: dim_match.start()] + options[dim_match.end() :]

    missing_code = np.nan
    code_match = _MISSING_CODE_PATTERN.match(options)
    # Some programs write a code after a 0, which declares that no value is missing.
    if code_match and header_match["has_missing_values"] == "1":
        (missing_code,) = parse_decimals([code_match["code"]], lambda _: "the header")
        options = options[code_match.end() :]
    return _Header(
        n_rows=int(header_match["n_rows"]),
        n_columns=n_columns,
        row_label_position=header_match["row_label_position"].upper(),
        n_column_labels=n_columns if header_match["has_column_labels"] else 0,
        missing_code=missing_code,
        dim=dim,
        trailing_text=options,
    )


def _split_tokens(body: str, header: _Header) -> list[str]:
    """Split the text below the header into as many tokens as the header declares."""
    tokens = _split_fields(body)
    if len(tokens) == header.n_tokens:
        return tokens

    if len(tokens) > header.n_tokens and header.row_label_position == "L":
        # Row labels may contain spaces if each has its own line.
        lines = [line.strip() for line in body.split("\n") if line.strip()]
        row_labels = lines[: header.n_rows]
        other_tokens = _split_fields("\n".join(lines[header.n_rows :]))
        is_complete = header.n_rows + len(other_tokens) == header.n_tokens
        if is_complete and not any(map(_NUMERIC_ROW_PATTERN.fullmatch, row_labels)):
            return row_labels + other_tokens
    if not tokens:
        # The whole matrix may be on the line of the header.
        tokens = _split_fields(header.trailing_text)
        if len(tokens) == header.n_tokens:
            return tokens

    row_description = str(header.n_columns)
    if header.dim is not None:
        row_description = f"{header.n_columns // header.dim} × {header.dim}"
    raise ValueError(
        f"the header declares {header.n_labels} labels and {header.n_rows} rows of "
        f"{row_description} numbers, but {len(tokens)} follow. A label that contains a "
        "space needs its own line."
    )


def _split_fields(text: str) -> list[str]:
    """Split at white space, at semicolons, and at commas that are not decimal marks."""
    has_decimal_points = "." in text
    comma_delimiter = "," if has_decimal_points else ", "
    return text.replace(";", " ").replace(comma_delimiter, " ").split()


def _separate_labels(tokens: list[str], header: _Header) -> tuple[list[str], list[str]]:
    """Return the row labels and the values, without the column labels."""
    if header.row_label_position in ("", "L"):
        n_row_labels = header.n_labels - header.n_column_labels
        return tokens[:n_row_labels], tokens[header.n_labels :]

    value_tokens = tokens[header.n_column_labels :]
    first_label_index = 0 if header.row_label_position == "B" else header.n_columns
    label_slice = slice(first_label_index, None, header.n_columns + 1)
    row_labels = value_tokens[label_slice]
    del value_tokens[label_slice]
    return row_labels, value_tokens
