"""Each tuned constant or heuristic of the classifiers does better than its absence."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import balanced_accuracy_score
from spaces import make_spd_samples

import geomstats_msvm as gm
from geomstats_msvm.learning import offsets
from geomstats_msvm.numerics.manifold.operations import Operations


def sample_with_unequal_norms(rng, y):
    """Sample two classes in which 15% of the samples have much less noise."""
    noise_scales = np.where(rng.random(len(y)) < 0.15, 0.2, 1)
    return noise_scales[:, None] * rng.normal(size=(len(y), 1000)) + 0.12 * y[:, None]


def compute_mean_accuracy_with_unequal_norms():
    y_train = np.repeat([0, 1], [5, 20])
    y_test = np.repeat([0, 1], 300)
    accuracies = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        model = gm.TangentDWD().fit(sample_with_unequal_norms(rng, y_train), y_train)
        predictions = model.predict(sample_with_unequal_norms(rng, y_test))
        accuracies.append(balanced_accuracy_score(y_test, predictions))
    return np.mean(accuracies)


@pytest.mark.filterwarnings("ignore::geomstats_msvm.StrayWarning")
def test_trimming_in_boundary_shift_improves_accuracy(monkeypatch):
    trimmed_accuracy = compute_mean_accuracy_with_unequal_norms()
    monkeypatch.setattr(offsets, "_TRIM_FRACTION", 1e-9)
    assert trimmed_accuracy > compute_mean_accuracy_with_unequal_norms() + 0.003


def test_auto_C_stays_near_scale_C_for_weak_signal():
    C_ratios = []
    for seed in range(10):
        X, y = gm.make_gaussian_classes((15, 15), 10, gap=0.3, random_state=seed)
        scale_C = 10 / X.var(axis=0).sum()
        C_ratios.append(gm.TangentSVM().fit(X, y).C_ / scale_C)
    assert np.abs(np.log(C_ratios)).max() < np.log(2.5)


def test_one_vs_one_predict_skips_most_distances(monkeypatch):
    space, X, y = make_spd_samples(100, 3, n_classes=10)
    model = gm.ManifoldDWD(space).fit(X, y)
    expected = model.decision_function(X).argmax(axis=1)

    distance_counts = []
    compute_distances = Operations.compute_cross_squared_distances

    def count_distances(operations, rows, base_rows):
        distance_counts.append(len(rows) * len(base_rows))
        return compute_distances(operations, rows, base_rows)

    monkeypatch.setattr(Operations, "compute_cross_squared_distances", count_distances)
    assert_array_equal(model.predict(X), expected)
    n_control_points = 10 * 9
    assert 0 < sum(distance_counts) < 0.6 * len(X) * n_control_points


def test_one_vs_one_default_tol_saves_iterations_and_keeps_predictions():
    space, X, y = make_spd_samples(60, 3, n_classes=3, scale=1.0)
    default_model = gm.ManifoldDWD(space, tol="auto").fit(X, y)
    accurate_model = gm.ManifoldDWD(space, tol=1e-5).fit(X, y)
    assert default_model.n_iter_ < accurate_model.n_iter_
    assert_array_equal(default_model.predict(X), accurate_model.predict(X))
