"""Validation of the arguments that several tests and resampling functions share."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation
from sklearn.utils import indexable

from geomstats_msvm._typing import Array
from geomstats_msvm.exceptions import format_value
from geomstats_msvm.numerics.manifold.validation import validate_points

# The limit on n_resamples * n_samples. A table of this size takes 2 GB or more.
_MAX_RESAMPLE_TABLE_SIZE = 2_000_000_000
_MAX_RESAMPLES = 10_000_000


def validate_count(value: Any, name: str, minimum: int) -> None:
    """Raise ValueError unless `value` is an integer of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or value < minimum:
        raise ValueError(
            f"{name} must be a whole number of at least {minimum}; got "
            f"{format_value(value)}."
        )


def validate_resample_count(
    n_resamples: int, name: str, *, minimum: int, n_samples: int
) -> None:
    """Raise ValueError if `n_resamples` is too small, or too large for memory."""
    validate_count(n_resamples, name, minimum)
    maximum = min(_MAX_RESAMPLES, _MAX_RESAMPLE_TABLE_SIZE // n_samples)
    if n_resamples > maximum:
        raise ValueError(
            f"{name} is limited to {maximum:,} for {n_samples:,} samples; got "
            f"{n_resamples:,}."
        )


def validate_samples(X: Any, space: Any = None) -> Any:
    """Return `X` in an indexable form, or raise ValueError if it has no samples.

    SciPy rotations are converted to points of `space`.
    """
    first_sample = X[0] if isinstance(X, list) and X else None
    if isinstance(X, Rotation) or isinstance(first_sample, Rotation):
        return validate_points(X, "X", getattr(space, "shape", None))

    is_nonempty_array = hasattr(X, "shape") and len(X.shape) > 0 and 0 not in X.shape
    is_nonempty_sequence = isinstance(X, list | tuple) and len(X) > 0
    if not is_nonempty_array and not is_nonempty_sequence:
        raise ValueError(
            "X must be an array, a table or a list, with an entry for each sample and "
            f"not empty; got {type(X).__name__}. Of a reader's result, pass the array "
            "that it holds."
        )
    return indexable(X)[0]


def resolve_class_pair(classes: Any, known_classes: Array) -> tuple[Any, Any]:
    """Return the two labels in `classes` or, if it is None, the two known classes."""
    known_labels = known_classes.tolist()
    requested_labels = known_labels if classes is None else classes
    pair = np.array(requested_labels, dtype=object).ravel()
    are_known = all(label in known_labels for label in pair)
    if len(pair) != 2 or pair[0] == pair[1] or not are_known:
        raise ValueError(
            f"classes must name two of the labels {known_labels}, as in "
            f"classes={tuple(known_labels[:2])}; got {format_value(classes)}."
        )
    return pair[0], pair[1]
