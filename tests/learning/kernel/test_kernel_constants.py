"""Each tuned constant of `KernelDiscriminant` improves on its neutral value."""

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import balanced_accuracy_score, log_loss

import geomstats_msvm as gm
from geomstats_msvm.learning.kernel import discriminant, kernels, mixture, scoring

pytestmark = pytest.mark.filterwarnings("ignore::geomstats_msvm.StrayWarning")
MIN_IMPROVEMENT = 0.003


def sample_isotropic_noise(rng, y):
    return rng.normal(size=(len(y), 20)) + 0.35 * y[:, None]


def sample_weak_signal(rng, y):
    return rng.normal(size=(len(y), 20)) + 0.2 * y[:, None]


def sample_nearly_constant_columns(rng, y):
    rare_events = rng.random((len(y), 8)) < 0.04
    nearly_constant = rare_events + 1e-3 * rng.normal(size=(len(y), 8))
    informative = rng.normal(size=(len(y), 10)) + 0.6 * y[:, None]
    return np.hstack([informative, nearly_constant])


def sample_rings_with_dominant_noise(rng, y):
    angles = rng.uniform(0, 2 * np.pi, len(y))
    rings = (1 + y[:, None]) * np.column_stack([np.cos(angles), np.sin(angles)])
    dominant_noise = 8 * rng.normal(size=(len(y), 2))
    fixed_rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 4))).Q
    return np.hstack([rings, dominant_noise]) @ fixed_rotation


def sample_repeated_scans(rng, y):
    subject_indices = np.arange(len(y)) // 3
    subject_means = rng.normal(size=(len(y), 20))
    return subject_means[subject_indices] + 0.1 * rng.normal(size=(len(y), 20))


def score_accuracy(model, X, y):
    return balanced_accuracy_score(y, model.predict(X))


def score_log_likelihood(model, X, y):
    return -log_loss(y, model.predict_proba(X))


def compute_mean_test_score(sample_points, class_size, scorer):
    y_train = np.repeat([0, 1], class_size)
    y_test = np.repeat([0, 1], 300)
    test_scores = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        model = gm.KernelDiscriminant().fit(sample_points(rng, y_train), y_train)
        test_scores.append(scorer(model, sample_points(rng, y_test), y_test))
    return np.mean(test_scores)


def find_no_repeated_scans(squared_dists, labels):
    return np.zeros((2, 0), dtype=int)


@pytest.mark.parametrize(
    ("module", "attribute", "neutral_value", "sample_points", "class_size", "scorer"),
    [
        pytest.param(
            mixture,
            "_TEMPERATURE",
            1.0,
            sample_isotropic_noise,
            12,
            score_log_likelihood,
            id="averaging-beats-selecting",
        ),
        pytest.param(
            mixture,
            "_TEMPERATURE",
            1e9,
            sample_rings_with_dominant_noise,
            40,
            score_log_likelihood,
            id="weighting-beats-uniform-average",
        ),
        pytest.param(
            scoring,
            "_MIN_RELATIVE_SLOPE",
            0.0,
            sample_weak_signal,
            8,
            score_accuracy,
            id="minimum-slope",
        ),
        pytest.param(
            kernels,
            "_MAX_AXIS_VARIANCE_RATIO",
            1e9,
            sample_rings_with_dominant_noise,
            40,
            score_accuracy,
            id="whitening",
        ),
        pytest.param(
            kernels,
            "_VARIANCE_FLOOR",
            1e-12,
            sample_nearly_constant_columns,
            15,
            score_log_likelihood,
            id="variance-floor",
        ),
        pytest.param(
            discriminant,
            "find_repeated_scans",
            find_no_repeated_scans,
            sample_repeated_scans,
            30,
            score_log_likelihood,
            id="repeated-scans",
        ),
    ],
)
def test_kernel_discriminant_scores_worse_with_neutral_constant(
    monkeypatch, module, attribute, neutral_value, sample_points, class_size, scorer
):
    tuned_score = compute_mean_test_score(sample_points, class_size, scorer)
    monkeypatch.setattr(module, attribute, neutral_value)
    neutral_score = compute_mean_test_score(sample_points, class_size, scorer)
    assert tuned_score > neutral_score + MIN_IMPROVEMENT


def test_temperature_scaling_improves_likelihood_of_heavy_tailed_scores(monkeypatch):
    X, y = load_digits(return_X_y=True)

    def compute_test_score():
        model = gm.KernelDiscriminant().fit(X[::5], y[::5])
        return score_log_likelihood(model, X[1::5], y[1::5])

    scaled_score = compute_test_score()
    monkeypatch.setattr(scoring, "_MIN_INVERSE_TEMPERATURE", 1.0)
    assert scaled_score > compute_test_score() + 0.01
