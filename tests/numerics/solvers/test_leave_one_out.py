"""The closed forms of `WithinClassScatter` equal refits without each sample."""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose

import geomstats_msvm as gm
from geomstats_msvm.numerics.solvers import leave_one_out
from geomstats_msvm.numerics.solvers.leave_one_out import WithinClassScatter


def refit_without_sample(X, y, weights, ridge, sample_index):
    """Return the sample's margin and its unexplained squared norm."""
    training_weights = weights.copy()
    training_weights[sample_index] = 0
    class_means = np.array(
        [
            np.average(X, axis=0, weights=training_weights * (y == label))
            for label in (0, 1)
        ]
    )
    residuals = X - class_means[y]
    scatter_matrix = residuals.T * training_weights @ residuals
    precision = np.linalg.inv(scatter_matrix + ridge * np.eye(X.shape[1]))

    direction = precision @ (class_means[1] - class_means[0])
    score = (X[sample_index] - class_means.mean(axis=0)) @ direction
    margin = score if y[sample_index] == 1 else -score

    is_classmate = y == y[sample_index]
    weight_fraction = training_weights[is_classmate].sum() / weights[is_classmate].sum()
    residual = residuals[sample_index]
    return margin, weight_fraction * ridge * residual @ precision @ residual


@pytest.mark.parametrize("ridge", [0.01, 30.0])
@pytest.mark.parametrize("dim", [1, 4, 30])
def test_within_class_scatter_matches_refits(dim, ridge):
    rng = np.random.default_rng(dim)
    y = np.repeat([0, 1], [5, 8])
    X = rng.normal(size=(13, dim)) + y[:, None]
    weights = rng.uniform(0.3, 2, 13)
    weights /= weights.mean()
    refits = [refit_without_sample(X, y, weights, ridge, index) for index in range(13)]
    expected_margins, expected_squared_norms = np.transpose(refits)

    scatter = WithinClassScatter(X, y, weights)

    margins = scatter.compute_leave_one_out_margins([ridge])[0]
    squared_norms = scatter.compute_unexplained_squared_norms(ridge)
    assert_allclose(margins, expected_margins, rtol=1e-7)
    assert_allclose(squared_norms, expected_squared_norms, rtol=1e-7)


@pytest.mark.parametrize("ridge", [3.0, 300.0])
def test_unexplained_squared_norms_from_probes_match_class_totals(monkeypatch, ridge):
    y = np.repeat([0, 1], [10, 90])
    X = np.random.default_rng(0).normal(size=(100, 200)) * (2 - y[:, None])
    scatter = WithinClassScatter(X, y, weights=np.ones(100))
    exact_norms = scatter.compute_unexplained_squared_norms(ridge)

    monkeypatch.setattr(leave_one_out, "_MAX_DIRECT_DIM", 10)
    estimated_norms = scatter.compute_unexplained_squared_norms(ridge)

    expected_totals = np.bincount(y, weights=exact_norms)
    assert_allclose(np.bincount(y, weights=estimated_norms), expected_totals, rtol=0.05)


@pytest.mark.parametrize("nuisance_scale", [1, 100])
def test_leave_one_out_margins_skip_only_ridges_with_little_effect(nuisance_scale):
    y = np.arange(30) % 2
    X = np.random.default_rng(0).normal(size=(30, 200)) + 0.2 * y[:, None]
    X[:, :5] *= nuisance_scale
    scatter = WithinClassScatter(X, y, weights=np.ones(30))
    ridges = X.var(axis=0).sum() * np.array([1, 0.1, 0.01, 0.001])

    margins_by_ridge = scatter.compute_leave_one_out_margins(ridges)

    for ridge, margins in zip(ridges, margins_by_ridge, strict=True):
        expected_margins = scatter.compute_leave_one_out_margins([ridge])[0]
        assert np.corrcoef(margins, expected_margins)[0, 1] > 0.99


def test_leave_one_out_margins_skip_ridges_in_high_dimension():
    X, y = gm.make_gaussian_classes((10, 10), 2000, random_state=0)
    with mock.patch.object(
        WithinClassScatter,
        "_fit_leave_one_out",
        autospec=True,
        side_effect=WithinClassScatter._fit_leave_one_out,
    ) as fit_spy:
        gm.TangentDWD().fit(X, y)
    assert 0 < fit_spy.call_count < 4
