"""Read the specimens of one file or DataFrame, in any supported format."""

import codecs
import csv
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from geomstats_msvm._coordinate_columns import format_column_names
from geomstats_msvm.io.landmarks import (
    morphologika,
    nts,
    shapeworks,
    slicer,
    table,
    tps,
)
from geomstats_msvm.io.landmarks.dimension import DIMENSIONS
from geomstats_msvm.io.landmarks.specimen import Specimen
from geomstats_msvm.io.text import (
    decode_text,
    escape_invalid_bytes,
    has_invalid_bytes,
    read_bytes,
    validate_decoded,
    validate_entry_count,
)

#: The path that stands for a DataFrame in error messages and in specimen names.
DATA_FRAME_PATH = Path("table")


@dataclass(frozen=True, kw_only=True)
class ReaderOptions:
    """The arguments of `read_landmarks` that apply to each file."""

    include_curves: bool
    missing_codes: ArrayLike | None
    dim: int | None
    encoding: str | None

    def __post_init__(self) -> None:
        if self.dim is not None and not (
            isinstance(self.dim, int | np.integer) and self.dim in DIMENSIONS
        ):
            raise ValueError(
                f"dim must be the integer 2 or 3, or None, not {self.dim}."
            )
        validate_encoding(self.encoding)


def validate_encoding(encoding: str | None) -> None:
    """Raise a ValueError unless ``encoding`` is None or the name of a codec."""
    if encoding is not None:
        try:
            codecs.lookup(encoding)
        except LookupError:
            raise ValueError(
                f"encoding is '{encoding}', not a name such as 'cp1252'."
            ) from None


def read_specimens(
    source: Path | pd.DataFrame, options: ReaderOptions
) -> list[Specimen]:
    """Read the specimens of ``source``, with NaN for their missing landmarks."""
    suffix = "" if isinstance(source, pd.DataFrame) else source.suffix.lower()

    def parse_text(text: str) -> list[Specimen]:
        specimens = _parse_specimens(text, suffix, options)
        _validate_dimension(specimens, options.dim)
        _mark_missing_landmarks(specimens, options.missing_codes)
        return specimens

    return parse_source(source, parse_text, options.encoding)


def parse_source(
    source: Path | pd.DataFrame,
    parse_text: Callable[[str], list[Specimen]],
    encoding: str | None,
) -> list[Specimen]:
    """Decode ``source``, and return the specimens that ``parse_text`` finds in it.

    Error messages and the specimens' locations start with the path.
    """
    path = DATA_FRAME_PATH if isinstance(source, pd.DataFrame) else source
    text = ""
    try:
        if isinstance(source, pd.DataFrame):
            text = _convert_to_csv(source)
        else:
            # Concatenated files can have a byte order mark in the middle.
            text = decode_text(read_bytes(path), encoding).replace("\ufeff", "")
        validate_entry_count(text, delimiters="\n")
        specimens = parse_text(text)
        if not text.isascii():
            _validate_names_and_labels(specimens)
    except (ValueError, csv.Error) as error:
        message = escape_invalid_bytes(str(error))
        if has_invalid_bytes(text):
            message += (
                f" The file is not {encoding or 'UTF-8'} text. Pass its "
                "encoding, such as encoding='cp1252' for Western European Windows."
            )
        raise ValueError(f"{path}: {message}") from None

    for specimen in specimens:
        if specimen.location:
            specimen.location = f"{path}, {specimen.location}"
        else:
            specimen.location = str(path)
    return specimens


def _convert_to_csv(data_frame: pd.DataFrame) -> str:
    """Return a DataFrame as CSV, with its index unless that only numbers the rows."""
    index = data_frame.index
    has_id_index = index.name is not None or index.dtype != int
    data_frame = data_frame.set_axis(format_column_names(data_frame), axis=1)
    # A blank cell turns a column of integer IDs into floats. This restores them.
    return data_frame.convert_dtypes().to_csv(index=has_id_index, lineterminator="\n")


def _parse_specimens(text: str, suffix: str, options: ReaderOptions) -> list[Specimen]:
    """Parse ``text`` in the format that the file's suffix or content indicates."""
    if suffix == ".json":
        return slicer.parse_markups_json(text)
    if suffix == ".fcsv":
        return slicer.parse_fcsv(text)
    if suffix == shapeworks.EXTENSION:
        return shapeworks.parse_particles(text)
    if tps.SIGNATURE.search(text):
        return tps.parse_tps(text, options.include_curves)
    if morphologika.SIGNATURE.search(text):
        return morphologika.parse_morphologika(text)
    if suffix in nts.EXTENSIONS or nts.SIGNATURE.search(text):
        return nts.parse_nts(text, options.dim)
    return table.parse_table(text, options.dim)


def _validate_names_and_labels(specimens: list[Specimen]) -> None:
    """Raise a ValueError if text that the reader returns has an invalid byte."""
    for specimen in specimens:
        labels = specimen.labels
        texts = [specimen.name, *specimen.landmark_names, *labels, *labels.values()]
        validate_decoded(" ".join(texts))


def _validate_dimension(specimens: list[Specimen], dim: int | None) -> None:
    """Raise a ValueError if the file contradicts the dimension that the user stated."""
    file_dim = specimens[0].landmarks.shape[1]
    if dim is not None and file_dim != dim:
        raise ValueError(
            f"dim={dim}, but the file shows its landmarks to be {file_dim}-D."
        )


def _mark_missing_landmarks(
    specimens: list[Specimen], missing_codes: ArrayLike | None
) -> None:
    """Set all the coordinates of each missing landmark to NaN, in place.

    A landmark is missing if any coordinate is NaN, or if all equal one missing code.
    """
    uses_default_codes = missing_codes is None
    if uses_default_codes:
        missing_codes = specimens[0].missing_codes
    code_array = np.array(missing_codes, dtype=float).reshape(-1, 1, 1)

    for specimen in specimens:
        landmarks = specimen.landmarks
        is_coded = (landmarks == code_array).all(axis=2).any(axis=0)
        if uses_default_codes and (landmarks[is_coded] == -1).any():
            other_coordinates = np.nan_to_num(landmarks[~is_coded])
            are_integers = (other_coordinates == other_coordinates.round()).all()
            if are_integers and (other_coordinates < 0).any():
                raise ValueError(
                    f"the specimen at {specimen.location} has a landmark at -1, -1 "
                    "among other negative integers. Pass missing=-1 if that marks a "
                    "missing landmark, or missing=[] if it was measured."
                )
        landmarks[is_coded | np.isnan(landmarks).any(axis=1)] = np.nan
