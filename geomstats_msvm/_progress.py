"""Progress bars that obey both ``verbose`` and the variable ``TQDM_DISABLE``."""

from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def make_progress_bar(
    iterable: Iterable | None = None, *, verbose: bool, **tqdm_options: Any
) -> tqdm:
    """Return a tqdm bar, which is shown if ``verbose`` and not ``TQDM_DISABLE``."""
    if not verbose:
        return tqdm(iterable, disable=True, **tqdm_options)
    # Passing disable=False would override the environment variable.
    return tqdm(iterable, **tqdm_options)
