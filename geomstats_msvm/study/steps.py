"""The steps that every kind of study shares: seed, preparation, progress."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from tqdm import tqdm

from geomstats_msvm._progress import make_progress_bar
from geomstats_msvm._typing import Array, Seed
from geomstats_msvm.study.data_types.base import DataType

# The default number of sign flips is lower for large data, to bound the time.
_MAX_SMALL_DATA_SIZE = 200_000
_N_PERMUTATIONS_SMALL_DATA = 9999
_N_PERMUTATIONS_LARGE_DATA = 999

# The stages differ too much in length for an estimate of the remaining time.
_PROGRESS_FORMAT = "Step {n} of {total} |{bar:14}| {elapsed} {desc}"


class PreparedPoints(NamedTuple):
    """Points after a preparation, and that preparation, or None for "passthrough"."""

    points: Array
    fitted_preparation: Any


def resolve_seed(random_state: Seed) -> int:
    """Return an integer seed, which the report can state, for any `random_state`."""
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(np.random.default_rng(random_state).integers(2**31))


def choose_permutation_count(points: Array) -> int:
    """Return the default number of sign flips for these points."""
    if points.size > _MAX_SMALL_DATA_SIZE:
        return _N_PERMUTATIONS_LARGE_DATA
    return _N_PERMUTATIONS_SMALL_DATA


def fit_preparation_and_data_type(
    raw_points: Array, preparation: Any, data_type: DataType
) -> PreparedPoints:
    """Fit a clone of `preparation` and then `data_type` to all the points."""
    data_type.validate_points(raw_points)
    if preparation == "passthrough":
        fitted_preparation = None
        prepared_points = raw_points
    else:
        fitted_preparation = clone(preparation)
        prepared_points = fitted_preparation.fit_transform(raw_points)
    data_type.fit(raw_points, prepared_points, fitted_preparation)
    return PreparedPoints(points=prepared_points, fitted_preparation=fitted_preparation)


def make_stage_bar(n_stages: int, *, verbose: bool) -> tqdm:
    """Return a progress bar for `start_stage`. Use it as a context manager."""
    return make_progress_bar(
        verbose=verbose, total=n_stages, bar_format=_PROGRESS_FORMAT, leave=False
    )


def start_stage(progress_bar: tqdm, description: str) -> None:
    """Advance the progress bar to the next stage."""
    progress_bar.set_description_str(description, refresh=False)
    progress_bar.update()
    progress_bar.refresh()
