"""Read the closed outlines of TPS files."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from geomstats_msvm._typing import Array
from geomstats_msvm.exceptions import (
    SampleWarning,
    collect_warnings,
    emit_warning,
    format_truncated_list,
    format_value,
)
from geomstats_msvm.geometry.outlines import (
    DEFAULT_N_POINTS,
    resample_outline,
    validate_point_count,
)
from geomstats_msvm.io.landmarks import tps
from geomstats_msvm.io.landmarks.files import parse_source, validate_encoding
from geomstats_msvm.io.landmarks.metadata import (
    build_label_table,
    derive_specimen_names,
)
from geomstats_msvm.io.landmarks.specimen import Specimen
from geomstats_msvm.io.paths import Paths, derive_sample_names, find_files

_EXTENSIONS = (".tps",)
# A curve seems open if the gap between its ends exceeds this fraction of its length ...
_MAX_GAP_FRACTION = 0.2
# ... and also this multiple of its longest edge, which a coarse polygon's does not.
_MAX_GAP_TO_EDGE_RATIO = 3

type _BlockChoice = int | Literal["joined"] | None


@dataclass(frozen=True, eq=False, repr=False)
class OutlinePopulation:
    """Resampled closed outlines, as :func:`read_outlines` returns them.

    Attributes
    ----------
    outlines : ndarray, shape=[n_samples, n_points, 2]
        Points of `OutlineSpace`, in the units of the files.
    names : ndarray of str, shape=[n_samples]
        Specimens that share an ID, such as replicate digitisations, share a name.
    labels : pandas.DataFrame or None
        If a dict was read, its keys in the column ``"label"``, indexed by the names.
    scales : ndarray, shape=[n_samples]
        Each specimen's ``SCALE=``, or NaN if it has none. It has not been applied.
    paths : ndarray of Path, shape=[n_samples]
        The file of each specimen.
    notes : tuple of str
        The reader's warnings.
    """

    outlines: Array
    names: Array
    labels: pd.DataFrame | None
    scales: Array
    paths: Array
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        n_samples, n_points, _ = self.outlines.shape
        return f"OutlinePopulation({n_samples} outlines of {n_points} points)"


def read_outlines(
    paths: Paths | Mapping[Any, Paths],
    n_points: int = DEFAULT_N_POINTS,
    *,
    block: _BlockChoice = None,
    encoding: str | None = None,
) -> OutlinePopulation:
    r"""Read one closed outline for each specimen of TPS files, and resample it.

    A specimen's blocks are the ``POINTS=`` lists of its ``OUTLINES=`` or, if it has
    none, of its ``CURVES=``. Their lengths may differ. Landmarks are ignored.

    Parameters
    ----------
    paths : file, directory, pattern, list of files, or dict of these
        As for :func:`read_landmarks`. The keys of a dict become the labels.
    n_points : int, default=128
        As for :func:`resample_outlines`.
    block : int or "joined", optional
        For specimens with several blocks, the number of the one to read, from 1.
        ``"joined"`` connects the nearest ends of all the blocks into one outline.
    encoding : str, optional
        The encoding of the files, such as ``"cp1252"``. The default is UTF-8 or UTF-16.

    Returns
    -------
    population : OutlinePopulation

    Raises
    ------
    ValueError
        If a file is corrupt or ambiguous. The message names the file and the line.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> lines = ["LM=0", "OUTLINES=1", "POINTS=3", "0 0", "40 0", "0 30", "ID=leaf"]
    >>> with TemporaryDirectory() as directory:
    ...     with open(f"{directory}/leaves.tps", "w") as file:
    ...         print("\n".join(lines), file=file)
    ...     population = read_outlines(directory)
    >>> population.names.tolist(), population.outlines.shape
    (['leaf'], (1, 128, 2))
    """
    validate_point_count(n_points)
    validate_encoding(encoding)
    _validate_block_choice(block)
    parse_text = partial(
        tps.parse_tps_outlines, select_points=partial(_select_points, block=block)
    )
    with collect_warnings(reemit=True) as reader_warnings:
        files, file_labels = find_files(paths, _EXTENSIONS)
        specimens_by_file = [parse_source(file, parse_text, encoding) for file in files]
        specimens = [specimen for group in specimens_by_file for specimen in group]
        outlines = [_resample_specimen(specimen, n_points) for specimen in specimens]
        file_names = derive_sample_names(files, _EXTENSIONS)
        names = derive_specimen_names(specimens_by_file, file_names)
        _warn_of_open_curves(specimens, names)

    specimen_counts = [len(group) for group in specimens_by_file]
    path_labels = None if file_labels is None else file_labels.repeat(specimen_counts)
    return OutlinePopulation(
        outlines=np.array(outlines),
        names=names,
        labels=build_label_table(specimens, names, path_labels),
        scales=np.array([specimen.scale for specimen in specimens]),
        paths=np.array(files).repeat(specimen_counts),
        notes=tuple(str(warning) for warning in reader_warnings),
    )


def _validate_block_choice(block: Any) -> None:
    is_number = np.issubdtype(type(block), np.integer) and block >= 1
    is_joined = isinstance(block, str) and block == "joined"
    if not (block is None or is_number or is_joined):
        raise ValueError(
            "block must be an integer of at least 1, 'joined' or None; got "
            f"{format_value(block)}."
        )


def _select_points(blocks: list[Array], location: str, block: _BlockChoice) -> Array:
    """Return the points of the outline, from the blocks of one specimen."""
    if block == "joined":
        return _join_curves(blocks)
    if block is None and len(blocks) > 1:
        raise ValueError(
            f"the specimen at {location} has {len(blocks)} blocks of POINTS=. Pass "
            "block=1 to read the first, or block='joined' if they form one outline."
        )
    block_number = block or 1
    if block_number > len(blocks):
        raise ValueError(
            f"block is {block}, but the last block of POINTS= of the specimen at "
            f"{location} is number {len(blocks)}."
        )
    return blocks[block_number - 1]


def _join_curves(curves: list[Array]) -> Array:
    """Continue the first curve with the nearest end of another, until all are used."""
    joined_points, *remaining_curves = curves
    while remaining_curves:
        end_points = np.array([curve[[0, -1]] for curve in remaining_curves])
        gaps = np.linalg.norm(end_points - joined_points[-1], axis=-1)
        curve_index, is_reversed = divmod(int(gaps.argmin()), 2)
        curve = remaining_curves.pop(curve_index)
        joined_points = np.vstack(
            [joined_points, curve[::-1] if is_reversed else curve]
        )
    return joined_points


def _resample_specimen(specimen: Specimen, n_points: int) -> Array:
    try:
        return resample_outline(specimen.landmarks, n_points)
    except ValueError as error:
        raise ValueError(f"{specimen.location}: the outline {error}") from None


def _seems_open(points: Array) -> bool:
    edge_lengths = np.linalg.norm(np.diff(points, axis=0), axis=1)
    max_gap = max(
        _MAX_GAP_FRACTION * edge_lengths.sum(),
        _MAX_GAP_TO_EDGE_RATIO * edge_lengths.max(),
    )
    return bool(np.linalg.norm(points[-1] - points[0]) > max_gap)


def _warn_of_open_curves(specimens: list[Specimen], names: Array) -> None:
    is_open = np.array([_seems_open(specimen.landmarks) for specimen in specimens])
    if is_open.any():
        emit_warning(
            SampleWarning(
                f"The curves of {format_truncated_list(names[is_open].tolist())} end "
                "far from their start, and were closed by a straight line. Read open "
                "curves with read_landmarks."
            )
        )
