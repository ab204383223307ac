"""Formatting of the lists, counts, names and numbers in a report's sentences."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.base import clone

from geomstats_msvm.inference.performance import Estimate

# From this magnitude on, three significant digits would need an exponent.
_MIN_MAGNITUDE_WITHOUT_DECIMALS = 999.5
# An interval spans at least this many units of its last digit.
_MIN_INTERVAL_UNITS = 5
# Long enough that scikit-learn never abbreviates an estimator's parameters.
_MAX_REPR_LENGTH = 10_000


def join_with_and(items: Iterable[Any]) -> str:
    """Join one or more items as in "a, b and c"."""
    item_texts = [str(item) for item in items]
    if len(item_texts) == 1:
        return item_texts[0]
    return f"{', '.join(item_texts[:-1])} and {item_texts[-1]}"


def format_count(count: int, noun: str) -> str:
    """Format a count with its noun, as in "1 sample" or "1,200 samples"."""
    inflected_noun = noun if count == 1 else f"{noun}s"
    return f"{count:,} {inflected_noun}"


def format_estimator(estimator: Any) -> str:
    """Format an estimator on one line, with its non-default parameters except space."""
    if hasattr(estimator, "space"):
        estimator = clone(estimator).set_params(space=None)
    multiline_text = estimator.__repr__(N_CHAR_MAX=_MAX_REPR_LENGTH)
    return " ".join(multiline_text.split()).removesuffix("()")


def format_covariate_name(column_key: Any) -> str:
    """Return a column's name, or "covariate 1" for the unnamed column 0."""
    if isinstance(column_key, int):
        return f"covariate {column_key + 1}"
    return str(column_key)


def format_estimate_numbers(estimate: Estimate) -> list[str]:
    """Format a value and the ends of its interval with equally many decimals.

    The largest of them gets three significant digits, or two if it is under 1. Up to
    two more are added if the interval would span under five units of the last digit.
    """
    magnitudes = np.abs(estimate)
    max_magnitude = magnitudes[np.isfinite(magnitudes)].max(initial=0) or 1
    exponent = int(np.floor(np.log10(max_magnitude)))
    n_decimals = 1 - exponent if exponent < 0 else max(2 - exponent, 0)
    width = estimate.high - estimate.low
    if 0 < width < np.inf:
        n_width_decimals = int(np.ceil(np.log10(_MIN_INTERVAL_UNITS / width)))
        n_decimals = int(np.clip(n_width_decimals, n_decimals, n_decimals + 2))
    return [f"{number:z,.{n_decimals}f}" for number in estimate]


def format_estimate(estimate: Estimate, interval_name: str = "") -> str:
    """Format an estimate as in "0.85 (0.70 to 0.93)", with any name of its interval."""
    value, low, high = format_estimate_numbers(estimate)
    prefix = f"{interval_name} " if interval_name else ""
    return f"{value} ({prefix}{low} to {high})"


def format_number(value: Any) -> str:
    """Format a float to three significant digits, and any other value with `str`."""
    if isinstance(value, Estimate):
        return format_estimate(value)
    if not isinstance(value, float | np.floating):
        return str(value)
    if np.isnan(value):
        return "–"
    if abs(float(value)) >= _MIN_MAGNITUDE_WITHOUT_DECIMALS:
        return f"{value:,.0f}"
    return f"{value:.3g}"
