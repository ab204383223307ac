"""Typical errors in a spreadsheet are detected, and its names reach the results."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from geomstats.geometry.spd_matrices import SPDMatrices
from numpy.testing import assert_allclose, assert_array_equal
from study_helpers import get_unwrapped_summary, make_noise

import geomstats_msvm as gm

LABELS = np.arange(40) % 2

run_study = partial(gm.compare_groups, n_permutations=199, verbose=False)
run_mean_test = partial(gm.mean_test, None, n_permutations=19)
estimate_dwd_performance = partial(gm.estimate_performance, gm.TangentDWD())

for_each_analysis = pytest.mark.parametrize(
    "run_analysis",
    [run_study, run_mean_test, estimate_dwd_performance],
    ids=["compare_groups", "mean_test", "estimate_performance"],
)


def make_landmarks():
    return make_noise((8, 2), seed=1) + 0.02 * make_noise((40, 8, 2))


def read_as_table(landmarks, landmark_names=None):
    """Pass landmarks through a table of coordinates, as from a spreadsheet."""
    n_samples, n_landmarks, _ = landmarks.shape
    landmark_names = landmark_names or range(1, n_landmarks + 1)
    coordinate_table = pd.DataFrame(
        landmarks.reshape(n_samples, -1),
        index=[f"s{index}" for index in range(n_samples)],
        columns=[f"{name}_{axis}" for name in landmark_names for axis in "xy"],
    )
    return gm.read_landmarks(coordinate_table)


@for_each_analysis
@pytest.mark.parametrize(
    ("covariate_mean", "invalid_value", "invalid_indices"),
    [(50, 999, [7]), (100, -9999, [3, 8]), (50, 620, [7])],
)
def test_analysis_rejects_outlying_covariate_by_column_and_sample(
    run_analysis, covariate_mean, invalid_value, invalid_indices
):
    test_scores = covariate_mean + 10 * make_noise(40)
    test_scores[invalid_indices] = invalid_value
    expected_message = f"column 'score'.*{invalid_value}"
    with pytest.raises(gm.SampleError, match=expected_message) as error_info:
        run_analysis(make_noise((40, 5)), LABELS, covariates={"score": test_scores})
    assert error_info.value.samples.tolist() == invalid_indices


@pytest.mark.parametrize("log_std", [0.5, 1.0, 1.5, 2.0])
def test_covariate_adjustment_accepts_skewed_covariate(log_std):
    X = make_noise((40, 2))
    for seed in range(100):
        lesion_volumes = np.exp(log_std * make_noise(40, seed=seed))
        if seed % 2:
            lesion_volumes[:10] = 0
        adjustment = gm.CovariateAdjustment()
        assert adjustment.fit(X, covariates=lesion_volumes) is adjustment


def test_compare_groups_treats_numbered_sites_as_categories():
    site_numbers = np.repeat([1, 2, 3], 20)
    y = np.arange(60) % 20 < np.where(site_numbers == 2, 17, 3)
    X = make_noise((60, 20)) + 2 * (site_numbers == 2)[:, None]
    covariates = {"site": site_numbers, "age": make_noise(60, seed=1)}
    study = run_study(X, y, covariates=covariates)
    assert not study.differs
    assert "site as 3 categories and age as a" in get_unwrapped_summary(study)


@pytest.mark.parametrize("n_decimals", [6, 17])
def test_compare_groups_rejects_size_of_scaled_shapes_as_covariate(n_decimals):
    X = make_landmarks()
    X = (X / gm.centroid_size(X)[:, None, None]).round(n_decimals)
    population = read_as_table(X)
    log_sizes = np.log(gm.centroid_size(X))
    with pytest.raises(ValueError, match="'size' varies by rounding alone"):
        run_study(population, LABELS, covariates={"size": log_sizes})
    assert "already scaled" in run_study(population, LABELS).summary()


@for_each_analysis
def test_analysis_treats_samples_with_same_name_as_one_subject(run_analysis):
    subjects = np.arange(40) // 2
    X = make_noise((20, 30))[subjects] + 0.1 * make_noise((40, 30), seed=1)
    y = subjects % 2
    named_table = pd.DataFrame(X, index=[f"s{subject}" for subject in subjects])
    for result in (run_analysis(named_table, y), run_analysis(X, y, subjects=subjects)):
        if run_analysis is estimate_dwd_performance:
            assert result.auc.low < 0.5
        elif run_analysis is run_study:
            assert result.mean_test.p_value > 0.05
        else:
            assert result.p_value > 0.05


@for_each_analysis
@pytest.mark.parametrize("ambiguous_label", ["n/a", "?", "-", "Control"])
def test_analysis_rejects_ambiguous_label(run_analysis, ambiguous_label):
    y = np.array(["control", "patient"], dtype=object)[LABELS]
    y[[4, 6]] = ambiguous_label
    with pytest.raises(ValueError, match=r"4'?, '?6"):
        run_analysis(make_noise((40, 5)), y)


def test_compare_groups_reports_samples_outside_selected_classes():
    y = np.array(["control", "patient"], dtype=object)[LABELS]
    y[4] = "n/a"
    study = run_study(make_noise((40, 5)), y, classes=["control", "patient"])
    assert "1 sample of other classes or of none: 4." in get_unwrapped_summary(study)


@for_each_analysis
@pytest.mark.parametrize(
    "sample_index", [pd.RangeIndex(40, name="id"), [f"s{index}" for index in range(40)]]
)
def test_analysis_matches_shuffled_labels_by_index(run_analysis, sample_index):
    X = pd.DataFrame(make_noise((40, 5)) + 3 * LABELS[:, None], index=sample_index)
    shuffled_labels = pd.Series(LABELS, index=sample_index).sample(
        frac=1, random_state=0
    )
    result = run_analysis(X, shuffled_labels)
    if run_analysis is run_mean_test:
        assert result.p_value <= 0.05
    elif run_analysis is run_study:
        assert result.performance.auc.value == 1
    else:
        assert result.auc.value == 1


def test_tangent_dwd_fit_rejects_labels_in_another_order():
    with pytest.raises(ValueError, match="another order"):
        gm.TangentDWD().fit(pd.DataFrame(make_noise((40, 5))), pd.Series(LABELS)[::-1])


def test_group_centering_emits_new_group_warning_about_class_mix():
    X = make_noise((40, 5))
    site_numbers = np.arange(40) // 10
    centering = gm.GroupCentering().fit(X, groups=site_numbers)
    with pytest.warns(gm.NewGroupWarning, match="group 9.*same mix of classes"):
        centering.transform(X[:10] + 2, groups=[9] * 10)
    with warnings.catch_warnings(action="error"):
        centering.transform(X, groups=site_numbers)
        performance = estimate_dwd_performance(X, LABELS, groups=site_numbers)
    assert "mix of classes" in str(performance)


@pytest.mark.parametrize(
    ("landmark_names", "exchanged_names", "moved_name"),
    [(None, "2 and 6", "4"), (list("abcdefgh"), "b and f", "d")],
)
def test_compare_groups_uses_same_landmark_names_in_warnings_and_tables(
    landmark_names, exchanged_names, moved_name
):
    X = make_landmarks()
    X[LABELS == 1, 3] += 0.2
    X[9, [1, 5]] = X[9, [5, 1]]
    with pytest.warns(gm.ScreeningWarning, match=f"{exchanged_names} exchanged"):
        study = run_study(read_as_table(X, landmark_names), LABELS)
    assert str(study.tables()["findings"].index[0]) == moved_name


def test_compare_groups_rejects_rare_landmark_until_it_is_dropped():
    X = make_landmarks()
    X[1:, 2] = np.nan
    population = read_as_table(X, list("abcdefgh"))
    with pytest.raises(ValueError, match=r"data.drop\(\['c'\]\)"):
        run_study(population, LABELS)
    assert len(run_study(population.drop(["c"]), LABELS).corrected_p_values) == 7


@pytest.mark.parametrize(
    ("first_class", "second_class"), [("control", "MS"), ("MS", "control")]
)
def test_compare_groups_reports_changes_in_order_of_classes(first_class, second_class):
    values = make_noise((40, 3)) - np.outer(LABELS, [3, 0, 0])
    X = pd.DataFrame(values, columns=["a", "b", "c"])
    y = np.array(["control", "MS"])[LABELS]
    study = run_study(X, y, classes=(first_class, second_class))
    tables = study.tables()
    column_name = f"Change from {first_class} to {second_class}"
    expected_change = X["a"][y == second_class].mean() - X["a"][y == first_class].mean()
    assert tables["findings"].loc["a", column_name] == pytest.approx(expected_change)
    assert column_name in study.summary()
    assert tables["scores"]["Score"][y == second_class].mean() > 0


def test_group_comparison_shows_change_in_fisher_z_in_figure_and_table():
    time_series = make_noise((40, 80, 5))
    time_series[LABELS == 1, :, 0] += time_series[LABELS == 1, :, 3]
    X = np.array([np.corrcoef(series.T) for series in time_series])
    study = run_study(X, LABELS, SPDMatrices(5))
    fisher_z = np.arctanh(X[:, 0, 3])
    expected_change = fisher_z[LABELS == 1].mean() - fisher_z[LABELS == 0].mean()

    table_changes = study.tables()["findings"]["Change in Fisher's z from 0 to 1"]
    assert table_changes.iloc[0] == pytest.approx(expected_change)
    means_figure = study.figures()["means"]
    matrix_image = next(image for ax in means_figure.axes for image in ax.images)
    assert matrix_image.get_array()[0, 3] == pytest.approx(expected_change)
    assert "Fisher's z" in matrix_image.colorbar.ax.get_ylabel()


def test_group_comparison_export_deletes_map_of_previous_study(tmp_path):
    (tmp_path / "notes.pdf").touch()
    significant_study = run_study(make_noise((40, 3)) + 3 * LABELS[:, None], LABELS)
    assert "(p < 0.005)" in significant_study.finding
    assert tmp_path / "map.svg" in significant_study.export(tmp_path, "svg")

    written_paths = run_study(make_noise((40, 3)), LABELS).export(tmp_path, "svg")
    other_paths = {tmp_path / "notes.pdf", tmp_path / "export_checksums.txt"}
    assert set(tmp_path.iterdir()) == set(written_paths) | other_paths
    assert tmp_path / "map.svg" not in written_paths


@pytest.mark.parametrize("has_id_column", [False, True])
def test_compare_groups_reads_table_of_coordinates_as_landmarks(has_id_column):
    landmarks = make_landmarks()
    landmarks[LABELS == 1, 3] += 0.05
    landmarks += 10 * make_noise((40, 1, 2), seed=2)
    column_names = [f"RawCoord{number}" for number in range(1, 17)]
    table = pd.DataFrame(landmarks.reshape(40, -1), columns=column_names)
    table["diet"] = LABELS
    if has_id_column:
        table["Id"] = [f"fish{index // 4}-{'xy'[index % 2]}" for index in range(40)]
    table = table.sample(frac=1, random_state=0)

    study = run_study(table, table["diet"])
    assert study.performance.auc.value > 0.9
    assert "read as 8 landmarks in 2 dimensions" in get_unwrapped_summary(study)
    assert ("20 subjects" in get_unwrapped_summary(study)) == has_id_column


def test_compare_groups_drops_constant_covariate_with_warning():
    X = make_noise((40, 3))
    with pytest.warns(gm.SampleWarning, match="'sex' is the same for every sample"):
        study = run_study(X, LABELS, covariates={"sex": ["F"] * 40})
    unadjusted_study = run_study(X, LABELS)
    assert "allowing" not in study.finding
    assert_allclose(study.mean_test.p_value, unadjusted_study.mean_test.p_value)
    assert_array_equal(study.performance.scores, unadjusted_study.performance.scores)
