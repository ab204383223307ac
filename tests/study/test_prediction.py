"""A study classifies new samples, and recognises those that are atypical."""

import warnings
from dataclasses import fields, replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from spaces import ESTIMATORS

import geomstats_msvm as gm
from geomstats_msvm.design.study_design import StudyDesign
from geomstats_msvm.inference import typicality_scorer
from geomstats_msvm.inference.calibration import ScoreCalibrator
from geomstats_msvm.study.data_types.base import DataType
from geomstats_msvm.study.new_samples import gather_new_samples

run_study = partial(gm.compare_groups, n_permutations=19, verbose=False)


def make_anisotropic_classes(n_samples, n_features, seed):
    """Make two classes with decaying eigenvalues, which differ in mean and scale."""
    y = np.arange(n_samples) % 2
    noise = np.random.default_rng(seed).normal(size=(n_samples, n_features))
    X = noise / np.sqrt(np.arange(1, n_features + 1))
    return X * (1 + y[:, None] / 2) + 0.5 * y[:, None], y


def make_multisite_cohort(seed):
    X, y = make_anisotropic_classes(60, 6, seed)
    age = np.random.default_rng(seed).uniform(20, 80, 60)
    site = np.arange(60) // 20
    return X + y[:, None] + (age + 9 * site)[:, None], y, {"age": age}, site


def compute_rejection_rate(study, new_points):
    with warnings.catch_warnings(action="ignore"):
        return np.mean(study.predict(new_points)["typicality"] <= 0.05)


def test_group_comparison_predict_and_evaluate_match_kernel_by_name():
    X_train, y_train = make_anisotropic_classes(40, 6, seed=0)
    X_test, y_test = make_anisotropic_classes(30, 6, seed=1)
    class_names = np.array(["well", "ill"])
    column_names = list("abcdef")
    study = run_study(pd.DataFrame(X_train, columns=column_names), class_names[y_train])
    sample_names = [f"p{index}" for index in range(30)]
    new_table = pd.DataFrame(X_test, index=sample_names, columns=column_names)

    predictions = study.predict(new_table[column_names[::-1]])
    kernel = gm.KernelDiscriminant().fit(X_train, class_names[y_train])
    assert predictions.index.equals(new_table.index)
    assert predictions.columns.tolist() == ["label", "ill", "well", "typicality"]
    assert_allclose(
        predictions[["ill", "well"]], kernel.predict_proba(X_test), atol=1e-9
    )

    true_labels = pd.Series(class_names[y_test], index=sample_names)
    performance = study.evaluate(new_table, true_labels[::-1])
    expected_accuracy = balanced_accuracy_score(true_labels, predictions["label"])
    expected_auc = roc_auc_score(y_test, predictions["ill"])
    assert performance.balanced_accuracy.value == pytest.approx(expected_accuracy)
    assert performance.auc.value == pytest.approx(expected_auc)

    with pytest.raises(ValueError, match="lacks the feature 'f'"):
        study.predict(new_table[column_names[:-1]])


def test_group_comparison_predict_requires_and_removes_covariates_and_sites():
    X, y, covariates, site = make_multisite_cohort(seed=0)
    study = run_study(X, y, covariates=covariates, groups=site)
    site_table = study.tables()["sites"]
    assert site_table["Samples"].tolist() == [20] * 3
    assert site_table["KernelDiscriminant"].min() > 0.8

    X, y, covariates, site = make_multisite_cohort(seed=1)
    assert np.mean(study.predict(X, covariates, site)["label"] == y) > 0.9
    with pytest.warns(gm.NewGroupWarning):
        new_site_predictions = study.predict(X + 5, covariates, site + 9)
    assert np.mean(new_site_predictions["label"] == y) > 0.9
    with pytest.raises(ValueError, match=r"covariates must give \['age'\]"):
        study.predict(X, groups=site)
    with pytest.raises(ValueError, match="groups must give"):
        study.predict(X, covariates)


@pytest.mark.parametrize(
    "model",
    [
        gm.TangentSVM(),
        make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced")),
    ],
    ids=["scores", "probabilities"],
)
def test_group_comparison_predict_and_evaluate_use_given_model(model):
    X, y, covariates, site = make_multisite_cohort(seed=0)
    study = run_study(X, y, covariates=covariates, groups=site, model=model)
    assert study.performance is study.model_performance

    new_X, new_y, new_covariates, new_site = make_multisite_cohort(seed=1)
    columns = np.column_stack([covariates["age"], np.eye(3)[site]])
    new_columns = np.column_stack([new_covariates["age"], np.eye(3)[new_site]])
    regression = LinearRegression().fit(columns, X)
    refitted = clone(model).fit(X - regression.predict(columns), y)
    new_residuals = new_X - regression.predict(new_columns)
    predictions = study.predict(new_X, new_covariates, new_site)
    assert_array_equal(predictions["label"], refitted.predict(new_residuals))
    assert_array_equal(predictions["label"], predictions[[0, 1]].idxmax(axis=1))
    performance = study.evaluate(new_X, new_y, new_covariates, new_site)
    expected_auc = roc_auc_score(new_y, refitted.decision_function(new_residuals))
    assert performance.auc.value == pytest.approx(expected_auc)
    assert roc_auc_score(new_y, predictions[1]) == pytest.approx(expected_auc)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_score_calibrator_recovers_log_odds_with_equal_priors(unit):
    y = (np.arange(4000) % 4 == 0).astype(int)
    log_odds = np.random.default_rng(0).normal(4 * y - 2, 2)
    scores = unit * np.outer(log_odds, [-0.5, 0.5])
    calibrator = ScoreCalibrator(StudyDesign(scores / unit, y), scores[None])
    assert_allclose(calibrator.predict_proba(scores)[:, 1], expit(log_odds), atol=0.015)


def test_score_calibrator_is_not_certain_after_few_correct_predictions():
    y = np.arange(12) % 3
    scores = np.eye(3)[y]
    calibrator = ScoreCalibrator(StudyDesign(scores, y), scores[None])
    # Each class has four subjects, and one more of random class.
    assert_allclose(calibrator.predict_proba(np.eye(3)).diagonal(), (4 + 1 / 3) / 5)


def test_group_comparison_typicality_is_calibrated_with_covariates_and_sites():
    rng = np.random.default_rng(0)
    y, site = np.arange(330) % 2, np.arange(330) // 2 % 3
    ages = rng.uniform(20, 80, 330)
    X = rng.normal(size=(330, 200)) + rng.normal(size=(3, 200))[site]
    X += (0.5 * y + ages / 20)[:, None]
    study = run_study(X[:30], y[:30], covariates=ages[:30], groups=site[:30])
    typicalities = study.predict(X[30:], ages[30:], site[30:])["typicality"]
    assert typicalities.mean() == pytest.approx(0.5, abs=0.15)
    assert np.mean(typicalities <= 0.05) < 0.1


@pytest.fixture(scope="module")
def multisite_study():
    X, y, covariates, site = make_multisite_cohort(seed=0)
    table = pd.DataFrame(X, columns=list("abcdef"))
    return run_study(
        table, y, covariates=covariates, groups=np.array(list("ABC"))[site]
    )


def test_group_comparison_predict_accepts_single_sample_and_values(multisite_study):
    X, _, covariates, _ = make_multisite_cohort(seed=1)
    X = (X + 50 - covariates["age"][:, None])[:3]
    expected = multisite_study.predict(X, {"age": [50] * 3}, ["A"] * 3)
    assert_frame_equal(multisite_study.predict(X, {"age": 50}, "A"), expected)
    for covariates in (50, {"age": 50}, pd.Series({"age": 50, "unused": "text"})):
        assert_frame_equal(multisite_study.predict(X[0], covariates, "A"), expected[:1])
    table_row = pd.Series(X[0], index=list("abcdef"), name="p1")[::-1]
    named = multisite_study.predict(table_row, 50, "A")
    assert named.index.tolist() == ["p1"]
    assert_frame_equal(named.reset_index(drop=True), expected[:1])
    with pytest.raises(ValueError, match="new_data must hold at least one sample"):
        multisite_study.predict(X[:0], 50, "A")


def test_group_comparison_predict_checks_range_of_covariates(multisite_study):
    X = make_multisite_cohort(seed=1)[0][:2]
    with pytest.raises(ValueError, match="'age', sample '1': -9999 lies far outside"):
        multisite_study.predict(X, {"age": [50, -9999]}, "A")
    with pytest.warns(gm.SampleWarning) as records:
        multisite_study.predict(X, {"age": [50, 144]}, "A")
    assert sum("144 lies far outside" in str(item.message) for item in records) == 1


def test_gather_new_samples_selects_study_voxels_of_single_field():
    population, _, _ = gm.make_tensor_fields(shape=(8, 8, 4), random_state=0)
    data_type = DataType(
        space=population.space,
        point_shape=population.tensors.shape[1:],
        grid=population,
    )
    tensors = np.tile(np.eye(3), (*population.mask.shape, 1, 1))
    tensors[population.mask] = population.tensors[0]
    grid = {item.name: getattr(population, item.name) for item in fields(gm.VoxelGrid)}
    field = gm.TensorField(
        **grid | {"mask": np.ones_like(population.mask)},
        tensors=tensors.reshape(-1, 3, 3),
        bad=~population.mask.ravel(),
        diffusivity=1.0,
    )
    points = gather_new_samples(field, data_type).points
    assert_array_equal(points, population.tensors[:1])
    with pytest.raises(ValueError, match="new_data has bad tensors"):
        gather_new_samples(replace(field, bad=~field.bad), data_type)


@pytest.mark.parametrize("representation", ["mrep", "srep"])
def test_gather_new_samples_converts_single_medial_model(representation):
    model = gm.MedialModel(gm.make_ellipsoids(random_state=0)[0][0])
    expected_point = getattr(model, representation)
    data_type = DataType(space=None, point_shape=expected_point.shape)
    assert_array_equal(gather_new_samples(model, data_type).points, [expected_point])


def test_group_comparison_predict_rejects_other_species_and_input_errors(
    shared_data, monkeypatch
):
    ape_arrays = np.load(shared_data / "kendall-landmarks/apes.npz")
    X, y = ape_arrays["X"].astype(float), ape_arrays["y"].astype(str)
    is_chimpanzee = np.char.startswith(y, "pan")
    assert 0 < is_chimpanzee.sum() < len(y) / 2
    X_train, y_train = X[~is_chimpanzee][::2], y[~is_chimpanzee][::2]
    X_test = X[~is_chimpanzee][1::2]

    study = run_study(X_train, y_train, gm.shape_space(8, 2))
    assert compute_rejection_rate(study, X_test) < 0.15
    assert compute_rejection_rate(study, X_test * [-1, 1]) == 1
    assert compute_rejection_rate(study, X_test[:, [3, 0, 6, 1, 2, 7, 5, 4]]) == 1
    chimpanzee_rate = compute_rejection_rate(study, X[is_chimpanzee])
    assert chimpanzee_rate > 0.6

    # With so large a ridge the distance is Euclidean, which rejects fewer.
    monkeypatch.setattr(typicality_scorer, "_RELATIVE_RIDGE", 1e6)
    study = run_study(X_train, y_train, gm.shape_space(8, 2))
    assert compute_rejection_rate(study, X[is_chimpanzee]) < chimpanzee_rate - 0.1


@pytest.mark.parametrize("estimator_class", [*ESTIMATORS, gm.KernelDiscriminant])
def test_classifier_predict_warns_about_novel_samples(estimator_class):
    rng = np.random.default_rng(0)
    y = np.arange(80) % 2
    X = rng.normal(size=(8, 2)) + 0.03 * rng.normal(size=(80, 8, 2))
    X[y == 1, 0] += 0.2
    model = estimator_class(gm.shape_space(8, 2)).fit(X[:40], y[:40])
    X_test = X[40:]
    with warnings.catch_warnings(action="error"):
        model.predict(X_test)

    X_test[3] = X_test[3, ::-1]
    X_test[7] *= [-1, 1]
    with pytest.warns(gm.StrayWarning, match="outside the training data") as records:
        model.predict(X_test)
    assert records[0].message.samples.tolist() == [3, 7]


def test_compare_groups_performance_target_depends_on_design():
    X, y = make_anisotropic_classes(40, 6, seed=0)
    pair_indices = np.arange(40) // 2
    subject_study = run_study(X, y, subjects=pair_indices)
    assert "new subject, from one sample" in subject_study.performance.target
    assert "new pair" in run_study(X, y, groups=pair_indices).performance.target
    assert "new site" in run_study(X, y, groups=pair_indices // 4).performance.target


@pytest.mark.default_repeats
def test_compare_groups_repeats_folds_to_reduce_variance_of_auc():
    X, y = make_anisotropic_classes(30, 6, seed=3)
    single_aucs, repeated_aucs = [], []
    for seed in range(8):
        performance = gm.estimate_performance(gm.ManifoldDWD(), X, y, random_state=seed)
        single_aucs.append(performance.auc.value)
        repeated_aucs.append(
            run_study(X, y, random_state=seed).model_performance.auc.value
        )
    assert np.std(repeated_aucs) < 0.6 * np.std(single_aucs)
