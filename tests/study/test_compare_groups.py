"""compare_groups agrees with its separate steps, and adjusts for confounders."""

import pickle
from functools import partial
from typing import NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from geomstats.geometry.spd_matrices import SPDMatrices
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation
from sklearn import config_context
from sklearn.linear_model import LinearRegression
from study_helpers import get_unwrapped_summary, run_study

import geomstats_msvm as gm
from geomstats_msvm.design.study_design import StudyDesign
from geomstats_msvm.inference import screened_samples


class ConfoundedData(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    age: np.ndarray
    site: np.ndarray


def make_confounded_data(n_sites, class_effect):
    """Make age and site correlate with the class and each other, and shift X."""
    rng = np.random.default_rng(0)
    site = np.arange(120) % n_sites
    is_odd_site = site % 2
    class_probabilities = np.where(is_odd_site, 0.75, 0.25)
    y = (rng.permutation(120) / 120 < class_probabilities).astype(int)
    y[: 2 * n_sites] = np.repeat([0, 1], n_sites)
    age = rng.normal(1.5 * y + 3 * is_odd_site)
    X = rng.normal(size=(120, 8)) + 5 * np.outer(age, rng.normal(size=8))
    parity_effects = 20 * np.outer(is_odd_site, rng.normal(size=8))
    site_effects = rng.normal(size=(n_sites, 8))[site]
    X += parity_effects + site_effects
    X[:, 0] += class_effect * y
    return ConfoundedData(X=X, y=y, age=age, site=site)


@pytest.fixture
def gaussian_classes():
    return gm.make_gaussian_classes((12, 16), 10, gap=1.5, random_state=0)


def add_sample_names(y):
    return pd.Series(y, index=[f"s{index}" for index in range(len(y))])


@pytest.mark.default_repeats
def test_compare_groups_matches_public_functions(gaussian_classes):
    X, y = gaussian_classes
    covariate = np.random.default_rng(0).normal(size=28)
    study = run_study(X, y, covariates=covariate, random_state=3)

    direction_test = gm.direction_permutation_test(
        gm.TangentDWD(), X, y, 19, covariates=covariate, random_state=3
    )
    assert_allclose(
        study.direction_test.null_distribution, direction_test.null_distribution
    )
    mean_test = gm.mean_test(None, X, y, 19, covariates=covariate, random_state=3)
    assert_allclose(study.mean_test.null_distribution, mean_test.null_distribution)
    assert_allclose(study.corrected_p_values, mean_test.factor_test.p_values_fwer)
    for performance, classifier in [
        (study.performance, gm.KernelDiscriminant()),
        (study.model_performance, gm.ManifoldDWD()),
        (study.kernel_performance, gm.KernelDiscriminant()),
        (study.baseline, gm.GeodesicMeanDifference()),
    ]:
        expected_performance = gm.estimate_performance(
            classifier, X, y, n_repeats=10, covariates=covariate, random_state=3
        )
        assert_allclose(performance.auc, expected_performance.auc)
        assert_allclose(performance.scores, expected_performance.scores)
    assert pickle.loads(pickle.dumps(study)).summary() == study.summary()


@pytest.mark.parametrize("n_sites", [2, 20])
def test_compare_groups_finds_no_effect_after_adjusting_for_confounders(n_sites):
    X, y, age, site = make_confounded_data(n_sites, class_effect=0)
    unadjusted_study = run_study(X, y)
    assert unadjusted_study.differs
    assert unadjusted_study.performance.balanced_accuracy.low > 0.5

    study = run_study(X, y, covariates={"age": age}, groups=site)
    assert study.finding.startswith("There is no evidence")
    assert f"adjusted for age and {n_sites} groups" in study.finding
    for performance in (study.performance, study.baseline):
        assert abs(performance.balanced_accuracy.value - 0.5) < 0.12
    assert np.abs(np.diff(study.means.control_points_, axis=0)).max() < 0.8


@pytest.mark.parametrize("n_sites", [2, 20])
def test_compare_groups_means_match_analysis_of_covariance(n_sites):
    X, y, age, site = make_confounded_data(n_sites, class_effect=4)
    study = run_study(X, y, covariates=age, groups=site)
    design_matrix = np.column_stack([y, age, np.eye(n_sites)[site]])
    expected_difference = LinearRegression().fit(design_matrix, X).coef_[:, 0]
    first_mean, second_mean = study.means.control_points_
    assert_allclose(second_mean - first_mean, expected_difference, atol=1e-8)
    assert study.differs
    assert study.model_performance.balanced_accuracy.low > 0.5
    assert gm.factor_shares(study.model)[0] > 0.8
    assert study.tables()["findings"].index[0] == 0


def test_group_comparison_model_predicts_new_sites_from_raw_covariates():
    X, y, age, site = make_confounded_data(20, class_effect=8)
    is_training = site < 14
    # The second column is a function of the site, and so redundant.
    covariates = pd.DataFrame({"age": age, "field": 0.1 * (site % 3)})
    study = run_study(
        X[is_training],
        y[is_training],
        covariates=covariates[is_training],
        groups=site[is_training],
    )
    with config_context(enable_metadata_routing=True):
        predictions = study.model.predict(X, covariates=covariates, groups=site)
        all_adjusted = study.model[:2].transform(X, groups=site, covariates=covariates)
    assert np.mean(predictions[~is_training] == y[~is_training]) > 0.8

    design_matrix = np.column_stack([age, np.eye(20)[site]])[is_training]
    regression = LinearRegression().fit(design_matrix, X[is_training])
    expected_residuals = X[is_training] - regression.predict(design_matrix)
    adjusted_points = all_adjusted[is_training]
    centred_points = adjusted_points - adjusted_points.mean(axis=0)
    assert_allclose(centred_points, expected_residuals, atol=1e-8)


@pytest.mark.parametrize("other_sites", [["a", "b"], ["a", "a"]])
def test_compare_groups_drops_site_with_one_class(gaussian_classes, other_sites):
    X, y = gaussian_classes
    sample_sites = ["single class"] * 2 + other_sites * 13
    with pytest.warns(UserWarning, match="leaves out samples '0', '1'"):
        study = run_study(X, y, groups=sample_sites)
    assert len(study.performance.y) == 26
    assert "leaves out 2 samples" in study.methods()


def test_compare_groups_counts_each_subject_once_and_in_one_fold():
    rng = np.random.default_rng(0)
    subjects = np.repeat(np.arange(16), [2, 8] * 8)
    X = rng.normal(size=(16, 30))[subjects] + rng.normal(0, 0.2, (80, 30))
    y = subjects // 8
    assert run_study(X, y).differs

    study = run_study(X, y, subjects=subjects)
    assert not study.differs
    assert pd.Series(study.performance.folds).groupby(subjects).nunique().max() == 1
    subject_means = pd.DataFrame(X).groupby(subjects).mean()
    assert_allclose(study.means.control_points_[0], subject_means[:8].mean())


def test_group_comparison_pair_is_the_most_different_pair():
    y = np.repeat(["a", "b", "c"], 10)
    class_offsets = np.repeat([0, -3, 3], 10)
    X = np.random.default_rng(0).normal(size=(30, 4)) + class_offsets[:, None]
    study = run_study(X, y)
    assert study.finding == "At least two of the classes a, b and c differ (p < 0.05)."
    assert study.pair == ("b", "c")
    assert run_study(X, y, classes=["c", "a"]).pair == ("c", "a")


def test_compare_groups_is_invariant_to_sample_order_and_n_jobs(gaussian_classes):
    X, y = gaussian_classes
    permutation = np.random.default_rng(0).permutation(28)
    study = run_study(X, y)
    shuffled_study = run_study(X[permutation], y[permutation], n_jobs=2)
    expected_scores = study.performance.scores[permutation]
    assert_allclose(shuffled_study.performance.scores, expected_scores, rtol=1e-6)
    assert shuffled_study.summary() == study.summary()


def test_compare_groups_reports_generated_seed_that_reproduces_it(gaussian_classes):
    X, y = gaussian_classes
    study = run_study(X, y, random_state=None)
    assert f"seed was {study.setup.seed}." in study.methods()
    repeated_study = run_study(X, y, random_state=study.setup.seed)
    assert_array_equal(repeated_study.performance.scores, study.performance.scores)


def test_compare_groups_warns_once_about_outlier_and_can_exclude_it(gaussian_classes):
    X, y = gaussian_classes
    named_labels = add_sample_names(y)
    X[5] += 100
    with pytest.warns(UserWarning, match="s5") as warning_records:
        study = run_study(X, named_labels)
    assert len(warning_records) == 1
    assert study.tables()["flagged"].index.tolist() == ["s5"]
    assert "Screening flagged 1 sample" in get_unwrapped_summary(study)
    reduced_study = run_study(X, named_labels, exclude="s5")
    assert "excluded on request: s5." in reduced_study.methods()


def test_compare_groups_error_identifies_sample_by_name(gaussian_classes):
    X, y = gaussian_classes
    X[5, 0] = np.nan
    with pytest.raises(ValueError, match="sample 's5'"):
        run_study(X, add_sample_names(y), exclude="s0")


def test_compare_groups_aligns_medial_files_and_matches_labels_by_name(tmp_path):
    X, y = gm.make_ellipsoids((8, 8), random_state=0)
    rotation_matrices = Rotation.random(16, random_state=0).as_matrix()
    rotated_models = X.copy()
    for vector_columns in (slice(0, 3), slice(4, 7), slice(7, 10)):
        rotated_models[..., vector_columns] = X[..., vector_columns] @ rotation_matrices
    named_labels = add_sample_names(y)
    for sample_name, model in zip(named_labels.index, rotated_models, strict=True):
        gm.write_medial_model(tmp_path / f"{sample_name}.m3d", model)
    alignment = gm.MedialAlignment(gm.MRepSpace, renumber=False)
    run_medial_study = partial(run_study, space=gm.MRepSpace, preparation=alignment)

    file_study = run_medial_study(gm.read_medial_population(tmp_path), named_labels)
    array_study = run_medial_study(X, y)

    matched_labels = file_study.tables()["scores"].loc[named_labels.index, "Class"]
    assert_allclose(matched_labels, array_study.performance.y)
    assert_allclose(
        file_study.factor_test.statistics, array_study.factor_test.statistics, atol=1e-3
    )
    assert isinstance(array_study.model[0], gm.MedialAlignment)


def test_compare_groups_sets_space_on_clone_of_model():
    time_series = np.random.default_rng(0).normal(size=(24, 3, 100))
    time_series[12:, 0] += time_series[12:, 2]
    X = [np.corrcoef(channels) for channels in time_series]
    y = np.arange(24) // 12
    model = gm.KernelDiscriminant()
    study = run_study(X, y, SPDMatrices(3), model=model, factor_names=["A", "B", "C"])
    assert model.space is None
    assert isinstance(study.model[-1].space, SPDMatrices)
    assert study.tables()["findings"]["With"].to_dict() == {"A": "C"}
    assert "direction" not in study.figures()


@pytest.mark.parametrize(
    ("invalid_argument", "expected_message"),
    [
        ({"data": "directory"}, "data must be what read_landmarks"),
        ({"data": np.empty((0, 10))}, "data must hold at least one sample"),
        ({"n_permutations": 10}, "at least 19"),
        ({"correction": "holm"}, "correction must be 'fwer' or 'fdr'"),
        ({"factor_names": ["a"]}, "must list 10 names"),
        ({"model": gm.ManifoldDWD}, "model must be a classifier"),
        ({"covariates": np.arange(28) < 12}, "determines the label"),
    ],
)
def test_compare_groups_rejects_invalid_argument(
    gaussian_classes, invalid_argument, expected_message
):
    X, y = gaussian_classes
    arguments = {"data": X, "y": y} | invalid_argument
    with pytest.raises(ValueError, match=expected_message):
        run_study(**arguments)


@pytest.mark.parametrize("n_sites", [2, 3, 20])
@pytest.mark.default_repeats
def test_compare_groups_treats_groups_as_estimate_performance_does(n_sites):
    X, y, age, site = make_confounded_data(n_sites, class_effect=3)
    expected_performance = gm.estimate_performance(
        gm.ManifoldDWD(), X, y, n_repeats=3, groups=site, covariates=age
    )
    study = run_study(X, y, groups=site, covariates=age)
    assert expected_performance.auc.value > 0.7
    assert_allclose(study.model_performance.auc, expected_performance.auc)
    assert pd.Series(expected_performance.folds).groupby(site).nunique().max() == 1


def test_compare_groups_builds_one_design_and_screens_once(gaussian_classes):
    X, y = gaussian_classes
    compute_screening = screened_samples.compute_screening
    with (
        mock.patch.object(
            screened_samples, "compute_screening", wraps=compute_screening
        ) as screening_spy,
        mock.patch.object(
            StudyDesign, "__init__", autospec=True, side_effect=StudyDesign.__init__
        ) as design_spy,
    ):
        run_study(X, y, groups=np.arange(28) % 2).summary()
    assert screening_spy.call_count == 1
    assert design_spy.call_count == 1


def test_compare_groups_excludes_stray_but_keeps_far_subgroup():
    X, y = gm.make_gaussian_classes((30, 30), 50, gap=0.5, random_state=0)
    X[3] *= 20
    X[-3:, 0] += 100
    with pytest.warns(gm.ScreeningWarning):
        study = run_study(X, y)
    treatments = study.tables()["flagged"]["Treatment"].to_dict()
    assert treatments == {"3": "excluded", "57": "kept", "58": "kept", "59": "kept"}
    assert study.model[-1].strays_.tolist() == [3]
    assert "excluded from the tests and fits" in study.methods()
