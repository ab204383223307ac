"""The record that the parser of each landmark format returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from geomstats_msvm._typing import Array

#: The numbers that digitising programs write for each coordinate of a missing landmark.
DEFAULT_MISSING_CODES = (9999, -9999, -999)


@dataclass(kw_only=True)
class Specimen:
    """One specimen as stored in its file. Fields that the file lacks keep the default.

    Attributes
    ----------
    landmarks : ndarray, shape=[n_landmarks, dim]
    location : str
        The position in the file, such as "line 12", for error messages.
    name : str
        The specimen's ID.
    scale : float
        The factor that converts the coordinates to physical units.
    labels : dict of str to str
        The text of each additional variable, by column name.
    landmark_names : sequence of str
    edges : sequence of (int, int)
        The wireframe and the curves, as pairs of landmark indices.
    curve_lengths : tuple of int
        The number of points of each curve. These points are the last landmarks.
    missing_codes : tuple of float
        The coordinates that mark a missing landmark in this format.
    """

    landmarks: Array
    location: str = ""
    name: str = ""
    scale: float = np.nan
    labels: dict[str, str] = field(default_factory=dict)
    landmark_names: Sequence[str] = ()
    edges: Sequence[tuple[int, int]] = ()
    curve_lengths: tuple[int, ...] = ()
    missing_codes: tuple[float, ...] = DEFAULT_MISSING_CODES


def are_serial_numbers(specimen_ids: Sequence[str]) -> bool:
    """Return whether the IDs only count specimens from 0 or 1, as tpsDig's do."""
    distinct_ids = set(specimen_ids)
    if not all(specimen_id.isdecimal() for specimen_id in distinct_ids):
        return False
    if distinct_ids.isdisjoint({"0", "1"}):
        return False
    if len(distinct_ids) == len(specimen_ids):
        return True
    # In concatenated files the count restarts at 0. Any other duplicate ID denotes
    # an individual that was digitised more than once.
    id_numbers = [float(specimen_id) for specimen_id in specimen_ids]
    return all(
        current > previous or current == 0 for previous, current in pairwise(id_numbers)
    )
