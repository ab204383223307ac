"""Tests of the permutations that are added when a p-value is near 0.05."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import t as student_t

import geomstats_msvm as gm
from geomstats_msvm.inference import direction
from geomstats_msvm.inference.monte_carlo import (
    is_undecided,
    run_with_enough_permutations,
)

Y = np.repeat([0, 1], 20)


def make_samples(p_value):
    """Return one coordinate for which Student's test has exactly this p-value."""
    noise = np.random.default_rng(0).normal(size=(2, 20))
    noise = (noise - noise.mean(axis=1, keepdims=True)).ravel()
    standard_error = noise.std(ddof=2) * np.sqrt(2 / 20)
    return (noise + Y * student_t.isf(p_value / 2, df=38) * standard_error)[:, None]


def test_is_undecided_narrows_with_number_of_permutations():
    assert is_undecided([0.5, 0.06], 999)
    assert is_undecided(0.04, 999)
    assert not is_undecided([0.04, 0.06], 9999)


@pytest.mark.parametrize(
    ("run_test", "default_count"),
    [(gm.mean_test, 9999), (gm.factor_permutation_test, 999)],
)
def test_default_count_grows_only_if_p_value_is_undecided(run_test, default_count):
    def count_flips(p_value, *count):
        result = run_test(None, make_samples(p_value), Y, *count, random_state=0)
        return len(result.null_distribution)

    assert count_flips(0.05) == 10 * default_count + 9
    assert count_flips(0.05, default_count) == default_count
    assert count_flips(0.01) == count_flips(0.2) == default_count


def test_run_with_enough_permutations_limits_size_of_table_of_signs():
    def run_test(count):
        return SimpleNamespace(count=count, decisive_p_values=[0.05])

    def count_permutations(n_observations):
        return run_with_enough_permutations(
            run_test, 9999, is_count_fixed=False, n_observations=n_observations
        ).count

    assert count_permutations(5000) == 39_999
    assert count_permutations(50_000) == 9999


@pytest.mark.parametrize(
    ("exceedance_period", "n_permutations", "expected_count"),
    [(20, None, 9999), (25, None, 3999), (100, None, 999), (20, 999, 999)],
)
def test_direction_permutation_test_adds_batches_while_undecided(
    monkeypatch, exceedance_period, n_permutations, expected_count
):
    # The first statistic is the observed one, and one in each period ties with it.
    gaps = iter(np.arange(10_000) % exceedance_period == 0)
    monkeypatch.setattr(direction, "HeldOutGap", lambda *_: lambda _: float(next(gaps)))
    result = gm.direction_permutation_test(
        gm.TangentDWD(), make_samples(0.5), Y, n_permutations
    )
    assert len(result.null_distribution) == expected_count
    assert result.p_value == pytest.approx(1 / exceedance_period)
