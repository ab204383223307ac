import pickle

import numpy as np
import pytest
import sklearn
from geomstats.geometry.hyperboloid import Hyperboloid
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from scipy.stats import special_ortho_group
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from spaces import (
    make_gaussian_samples,
    make_mrep_samples,
    make_samples_near,
    make_spd_samples,
    make_sphere_samples,
)

import geomstats_msvm as gm
from geomstats_msvm.learning.kernel import discriminant


@pytest.fixture(params=["exact", "low-rank"])
def select_solver(request, monkeypatch):
    if request.param == "low-rank":
        monkeypatch.setattr(discriminant, "_MAX_EXACT_SAMPLES", 0)
        monkeypatch.setattr(discriminant, "_N_REFERENCES", 50)
        monkeypatch.setattr(discriminant, "_MAX_HELD_OUT_SAMPLES", 800)


with_both_solvers = pytest.mark.usefixtures("select_solver")


def make_shifted_classes(class_sizes, dim, shift, seed=0):
    """Return standard normal classes, where class k has the mean ``k * shift``."""
    y = np.repeat(range(len(class_sizes)), class_sizes)
    noise = np.random.default_rng(seed).normal(size=(len(y), dim))
    return noise + shift * y[:, None], y


def make_hyperboloid_samples():
    space = Hyperboloid(3)
    X, y = make_samples_near(space, np.eye(4)[0], n_samples=90, n_classes=3)
    return space, X, y


@parametrize_with_checks([gm.KernelDiscriminant()])
def test_kernel_discriminant_passes_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("space", "X", "y"),
    [
        make_sphere_samples(90, 5, n_classes=3),
        make_spd_samples(90, 4, n_classes=3),
        make_mrep_samples(90, 3),
        make_hyperboloid_samples(),
    ],
    ids=["sphere", "SPD", "m-reps", "hyperboloid"],
)
def test_kernel_discriminant_predict_proba_agrees_with_predict_on_manifold(space, X, y):
    X_before = X.copy()
    X_train, X_test = np.split(X, [60])
    y_train, y_test = np.split(y, [60])

    model = gm.KernelDiscriminant(space).fit(X_train, y_train)
    model = pickle.loads(pickle.dumps(model))
    probabilities = model.predict_proba(X_test)

    assert_array_equal(X, X_before)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_array_equal(probabilities.argmax(axis=1), model.predict(X_test))
    assert sum(model.kernel_weights_.values()) == pytest.approx(1)
    # With isotropic noise, the nearest mean is about optimal.
    baseline = gm.GeodesicMeanDifference(space).fit(X_train, y_train)
    assert model.score(X_test, y_test) > baseline.score(X_test, y_test) - 0.11


@with_both_solvers
@pytest.mark.parametrize(
    ("class_weight", "prior_odds"), [("balanced", 1), (None, 1 / 4), ({1: 8}, 2)]
)
def test_kernel_discriminant_approximates_true_posterior(class_weight, prior_odds):
    X_train, y_train = make_shifted_classes([800, 200], dim=2, shift=1.0)
    X_test, _ = make_shifted_classes([200, 200], dim=2, shift=1.0, seed=1)
    model = gm.KernelDiscriminant(class_weight=class_weight).fit(X_train, y_train)
    true_posterior = expit(X_test.sum(axis=1) - 1 + np.log(prior_odds))
    assert np.abs(model.predict_proba(X_test)[:, 1] - true_posterior).mean() < 0.05


@with_both_solvers
def test_kernel_discriminant_learns_nonlinear_boundary():
    X = np.random.default_rng(0).uniform(-1, 1, (600, 2))
    y = X.prod(axis=1) > 0
    model = gm.KernelDiscriminant().fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > 0.93
    assert model.kernel_weights_["linear"] < 0.01


@with_both_solvers
@pytest.mark.parametrize(("cluster_size", "noise_std"), [(10, 0.02), (25, 0)])
def test_kernel_discriminant_does_not_treat_tight_clusters_as_repeated_scans(
    cluster_size, noise_std
):
    cluster_centres = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    X = np.tile(cluster_centres, (cluster_size, 1))
    y = X.sum(axis=1) % 2
    noise = noise_std * np.random.default_rng(0).normal(size=X.shape)
    model = gm.KernelDiscriminant().fit(X + noise, y)
    assert_allclose(model.predict_proba(cluster_centres)[:, 1], [0, 1, 1, 0], atol=0.1)


@with_both_solvers
def test_kernel_discriminant_is_invariant_to_units_sample_order_and_label_names():
    X, y = make_gaussian_samples(200, 6, n_classes=3)
    expected = gm.KernelDiscriminant().fit(X, y).predict_proba(X)
    sample_order = np.lexsort((X[:, 0], y))
    reversed_labels = np.array(["c", "b", "a"])[y]
    X_rescaled = 1e-9 * (X + 5)

    model = gm.KernelDiscriminant()
    model.fit(X_rescaled[sample_order], reversed_labels[sample_order])

    assert_allclose(model.predict_proba(X_rescaled)[:, ::-1], expected, atol=1e-5)


def test_kernel_discriminant_is_invariant_to_specimen_poses():
    deformations, y = make_gaussian_samples(40, 18)
    X = np.random.default_rng(1).normal(size=(6, 3)) + deformations.reshape(40, 6, 3)
    X_posed = 3 * X @ special_ortho_group.rvs(3, 40, random_state=0) + 1
    model = gm.KernelDiscriminant(gm.shape_space(6, 3))
    expected = model.fit(X, y).predict_proba(X)
    assert_allclose(model.fit(X_posed, y).predict_proba(X), expected, atol=1e-6)


def test_kernel_discriminant_finds_signal_in_column_with_small_units():
    signal, y = make_shifted_classes([60, 60], dim=1, shift=4.0)
    large_noise = 1e3 * np.random.default_rng(1).normal(size=120)
    X = np.column_stack([1e-4 * signal, large_noise, 1e-4 * signal[::-1] ** 2])
    model = gm.KernelDiscriminant().fit(X[::2], y[::2])
    assert model.score(X[1::2], y[1::2]) > 0.9


@pytest.mark.parametrize("class_sizes", [(1, 20), (2, 2), (4, 16), (2, 2, 30)])
def test_kernel_discriminant_learns_tiny_classes_in_high_dimension(class_sizes):
    X_train, y_train = make_shifted_classes(class_sizes, dim=2000, shift=0.5)
    test_sizes = [30] * len(class_sizes)
    X_test, y_test = make_shifted_classes(test_sizes, dim=2000, shift=0.5, seed=1)
    assert gm.KernelDiscriminant().fit(X_train, y_train).score(X_test, y_test) > 0.9


@with_both_solvers
def test_kernel_discriminant_excludes_stray():
    X, y = make_shifted_classes([20, 20], dim=100, shift=0.4)
    clean_model = gm.KernelDiscriminant().fit(X[1:], y[1:])
    X[0, 7] = 9999

    model = gm.KernelDiscriminant().fit(X, y)

    assert clean_model.strays_.tolist() == []
    assert model.strays_.tolist() == [0]
    expected = clean_model.predict_proba(X[1:])
    assert_allclose(model.predict_proba(X[1:]), expected, atol=1e-6)


@with_both_solvers
def test_kernel_discriminant_keeps_far_subgroup_and_far_class():
    X, y = make_shifted_classes([30, 30, 1], dim=5, shift=1.0)
    X[:3] += 50
    X[-1] -= 50
    model = gm.KernelDiscriminant().fit(X, y)
    assert len(model.strays_) == 0
    assert model.predict(X[[0, -1]] + 0.1).tolist() == [0, 2]


@with_both_solvers
@pytest.mark.parametrize("noise_std", [0, 0.7])
def test_kernel_discriminant_is_not_overconfident_on_repeated_scans_of_noise(noise_std):
    X, y = make_shifted_classes([15, 15], dim=20, shift=0.0)
    subject_indices = np.repeat(np.arange(30), 4)
    noise = noise_std * np.random.default_rng(1).normal(size=(120, 20))
    scans = X[subject_indices] + noise
    X_test, y_test = make_shifted_classes([200, 200], dim=20, shift=0.0, seed=2)
    # Exact duplicates are detected without subjects=.
    subjects = [f"s{index}" for index in subject_indices] if noise_std else None

    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(gm.KernelDiscriminant())
        pipeline.fit(scans, y[subject_indices], subjects=subjects)

    assert log_loss(y_test, pipeline.predict_proba(X_test)) < 0.8


def test_kernel_discriminant_rejects_invalid_subjects_and_keeps_previous_fit():
    X, y = make_gaussian_samples(20, 3)
    model = gm.KernelDiscriminant().fit(X, y)
    expected = model.decision_function(X)
    with pytest.raises(ValueError, match="subjects must .* each of the 20 samples"):
        model.fit(X[:, :2], y, subjects=range(5))
    with pytest.raises(ValueError, match="subjects: samples 1, 3, .* is missing"):
        model.fit(X, y, subjects=[0, None] * 10)
    assert_array_equal(model.decision_function(X), expected)
