"""The norm's held-out errors are exact, and the typicality is calibrated on them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import geomstats_msvm as gm
from geomstats_msvm.inference import norm as norm_module
from geomstats_msvm.inference.norm import Norm
from geomstats_msvm.inference.typicality_scorer import TypicalityScorer


def make_cohort(rng, n_subjects, *, n_features=200, n_scans=1, first_site=0):
    """Make two classes of unequal variance, with effects of age and of three sites."""
    subjects = np.repeat(np.arange(n_subjects), n_scans)
    y = subjects % 2
    sites = first_site + subjects // 2 % 3
    age = rng.permutation(np.linspace(20, 80, n_subjects))[subjects]
    noise = rng.normal(size=(n_subjects, n_features))[subjects]
    noise += 0.5 * rng.normal(size=noise.shape)
    X = noise / np.arange(1, n_features + 1) ** 0.3 * (1 + y[:, None] / 4)
    X += (y + age / 20)[:, None] + np.sin(np.outer(sites, np.arange(n_features)))
    return X, {"class_indices": y, "covariates": age, "groups": sites}, subjects


def score_samples(norm, X, **design):
    errors = norm.predict(X, **design).errors
    return TypicalityScorer(norm).score_errors(errors, design.get("class_indices"))


def test_norm_predict_matches_least_squares_and_its_prediction_variance():
    rng = np.random.default_rng(0)
    X, design, _ = make_cohort(rng, 30, n_features=4)
    X_new, new_design, _ = make_cohort(rng, 8, n_features=4)
    matrix, new_matrix = (
        np.column_stack([np.eye(3)[d["groups"]], d["class_indices"], d["covariates"]])
        for d in (design, new_design)
    )
    weights = new_matrix @ np.linalg.pinv(matrix)
    standard_errors = np.sqrt(1 + np.square(weights).sum(axis=1, keepdims=True))

    errors = Norm(None, X, **design).predict(X_new, **new_design).errors
    assert_allclose(errors, (X_new - weights @ X) / standard_errors, atol=1e-10)


def test_norm_predict_standardises_errors_given_correlation_between_scans():
    rng = np.random.default_rng(0)
    subjects = np.repeat(np.arange(12), np.arange(12) % 4 + 1)
    subjects = np.append(subjects, np.arange(12, 16))
    design = {"covariates": rng.normal(size=16)[subjects], "groups": subjects % 2}
    X = 0.9 * rng.normal(size=(16, 5000))[subjects]
    X += np.sqrt(1 - 0.9**2) * rng.normal(size=X.shape)
    control_design = {name: values[:-4] for name, values in design.items()}
    new_design = {name: values[-4:] for name, values in design.items()}

    norm = Norm(None, X[:-4], subjects=subjects[:-4], **control_design)
    errors = [norm.predict(X[-4:], **new_design).errors]
    for subject in norm.held_out_subjects:
        errors.append(subject.error_operator @ norm.residuals[subject.row_indices])
    assert_allclose(np.vstack(errors).var(axis=1), 1, atol=0.07)


@pytest.mark.parametrize("n_features", [5, 100])
def test_typicality_scorer_references_equal_distances_from_refitted_norm(
    n_features, monkeypatch
):
    monkeypatch.setattr(norm_module, "_estimate_scan_correlation", lambda *_: 0.6)
    X, design, subjects = make_cohort(
        np.random.default_rng(0), 18, n_features=n_features, n_scans=2
    )
    scorer = TypicalityScorer(Norm(None, X, subjects=subjects, **design))

    is_held_out = subjects == 0
    training_design = {name: values[~is_held_out] for name, values in design.items()}
    test_design = {name: values[is_held_out] for name, values in design.items()}
    refitted = Norm(
        None, X[~is_held_out], subjects=subjects[~is_held_out], **training_design
    )
    errors = refitted.predict(X[is_held_out], **test_design).errors
    covariance = refitted.residuals.T @ refitted.residuals / refitted.residual_df
    covariance += scorer._ridge * np.eye(n_features)
    expected = np.vecdot(errors, np.linalg.solve(covariance, errors.T).T)
    assert_allclose(scorer._references_by_class[0][0][:2], expected)


@pytest.mark.parametrize(
    ("n_subjects", "n_scans", "first_site", "n_features"),
    [
        (40, 1, 0, 3),
        (40, 1, 3, 100),
        (30, 2, 0, 100),
        (30, 2, 3, 100),
        (14, 1, 0, 100),
    ],
)
def test_typicality_scorer_is_calibrated_on_new_members(
    n_subjects, n_scans, first_site, n_features
):
    rng = np.random.default_rng(0)
    typicalities = []
    for _ in range(20):
        X, design, subjects = make_cohort(
            rng, n_subjects, n_features=n_features, n_scans=n_scans
        )
        norm = Norm(None, X, subjects=subjects, **design)
        X_new, new_design, _ = make_cohort(
            rng, 60, n_features=n_features, first_site=first_site
        )
        typicalities.append(score_samples(norm, X_new, **new_design))
    assert 0.025 < np.mean(np.array(typicalities) <= 0.05) < 0.08
    assert np.mean(typicalities) == pytest.approx(0.5, abs=0.08)


def test_typicality_scorer_ignores_previous_adjustment_of_flat_samples():
    rng = np.random.default_rng(0)
    X, design, _ = make_cohort(rng, 40)
    X_new, new_design, _ = make_cohort(rng, 20)
    expected = score_samples(Norm(None, X, **design), X_new, **new_design)

    centering = gm.GroupCentering().fit(X, groups=design["groups"])
    X = centering.transform(X, design["groups"])
    X_new = centering.transform(X_new, new_design["groups"])
    assert_allclose(
        score_samples(Norm(None, X, **design), X_new, **new_design), expected
    )


@pytest.mark.parametrize("first_site", [0, 3])
def test_typicality_scorer_rejects_scrambled_sample_but_not_its_site(first_site):
    rng = np.random.default_rng(0)
    X, design, _ = make_cohort(rng, 40)
    X_new, new_design, _ = make_cohort(rng, 30, first_site=first_site)
    X_new[0] = 50 * rng.permutation(X_new[0])
    typicalities = score_samples(Norm(None, X, **design), X_new, **new_design)
    assert typicalities[0] < 1e-6
    assert np.mean(typicalities[1:] <= 0.05) < 0.2


def test_norm_excludes_duplicate_and_stray_that_sites_mask():
    rng = np.random.default_rng(0)
    X, design, _ = make_cohort(rng, 40)
    X += 100 * design["groups"][:, None]
    X[5] += 10 * rng.normal(size=200)
    X[13], design["covariates"][13] = X[1], design["covariates"][1]
    norm = Norm(None, X, **design)
    assert norm.stray_indices.tolist() == [5]
    assert set(range(40)) - set(norm.used_indices) == {5, 13}


def test_typicality_scorer_is_calibrated_for_new_matched_pairs():
    rng = np.random.default_rng(0)
    pairs = np.arange(460) // 2
    y = np.arange(460) % 2
    typicalities = []
    for _ in range(4):
        X = rng.normal(size=(460, 30)) + 5 * rng.normal(size=(230, 30))[pairs]
        norm = Norm(
            None,
            X[:360],
            class_indices=y[:360],
            groups=pairs[:360],
            subjects=pairs[:360],
        )
        typicalities.append(
            score_samples(norm, X[360:], class_indices=y[360:], groups=pairs[360:])
        )
    assert np.mean(typicalities) == pytest.approx(0.5, abs=0.06)
