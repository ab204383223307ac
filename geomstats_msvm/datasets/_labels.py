"""The labels of a simulated study."""

from typing import Any

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.exceptions import format_value


def make_two_class_labels(n_samples: Any) -> Array:
    """Return zeros followed by ones, given the two class sizes or their total."""
    class_sizes = np.asarray(n_samples)
    is_integer = class_sizes.dtype.kind in "iu"
    if is_integer and class_sizes.ndim == 0:
        first_size = class_sizes // 2
        class_sizes = np.array([first_size, class_sizes - first_size])
    if not is_integer or class_sizes.shape != (2,) or class_sizes.min() < 1:
        raise ValueError(
            "n_samples must be two positive integers, or their total, "
            f"not {format_value(n_samples)}."
        )
    return np.repeat([0, 1], class_sizes)
