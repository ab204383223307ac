"""The significance level, and the number of permutations that decides a test at it."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

#: The significance level of every conclusion that the package draws.
ALPHA = 0.05
#: A default number of permutations is multiplied by at most this.
MAX_COUNT_MULTIPLIER = 10
# The Monte Carlo error of a p-value, in standard errors: the normal quantile of 99%.
_N_STANDARD_ERRORS = 2.58
# Permutations are added only up to this many signs or indices in all, to bound memory.
_MAX_TABLE_SIZE = 200_000_000


class _TestOutcome(Protocol):
    @property
    def decisive_p_values(self) -> ArrayLike: ...


def is_undecided(p_values: ArrayLike, n_permutations: int) -> bool:
    """Return whether any p-value is within its Monte Carlo error of `ALPHA`."""
    standard_error = np.sqrt(ALPHA * (1 - ALPHA) / n_permutations)
    distances = np.abs(np.subtract(p_values, ALPHA))
    return bool(np.any(distances <= _N_STANDARD_ERRORS * standard_error))


def run_with_enough_permutations[Outcome: _TestOutcome](
    run_test: Callable[[int], Outcome],
    n_permutations: int,
    *,
    is_count_fixed: bool,
    n_observations: int,
) -> Outcome:
    """Call ``run_test(n_permutations)``, and again with more if that is undecided.

    The outcome's ``decisive_p_values`` are those on which its conclusions rest.
    """
    outcome = run_test(n_permutations)
    if is_count_fixed or not is_undecided(outcome.decisive_p_values, n_permutations):
        return outcome
    affordable_multiplier = _MAX_TABLE_SIZE // ((1 + n_permutations) * n_observations)
    multiplier = min(MAX_COUNT_MULTIPLIER, affordable_multiplier)
    if multiplier < 2:
        return outcome
    return run_test(multiplier * (1 + n_permutations) - 1)
