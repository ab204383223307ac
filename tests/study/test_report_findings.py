"""The report's numbers and figures agree with each other, and claim what was tested."""

import numpy as np
import pandas as pd
import pytest
from figure_checks import get_strings
from geomstats.geometry.spd_matrices import SPDMatrices
from matplotlib.colors import to_hex
from numpy.testing import assert_allclose
from study_helpers import get_unwrapped_summary, make_noise, run_quick_study

import geomstats_msvm as gm
from geomstats_msvm.inference.performance import Estimate
from geomstats_msvm.study.phrases import format_estimate

LABELS = np.tile(["a", "b"], 24)
SITES = np.repeat(["north", "south"], 24)
AGES = 50 + 4 * (LABELS == "b") + 5 * make_noise(48, seed=1)


@pytest.fixture(scope="module")
def reversed_study():
    """Class b is larger in feature 0, above all in the south, and is listed first."""
    X = make_noise((48, 3))
    X[:, 0] += (LABELS == "b") * np.where(SITES == "south", 6, 2)
    return run_quick_study(
        X, LABELS, covariates={"age": AGES}, by={"site": SITES}, classes=["b", "a"]
    )


@pytest.fixture(scope="module")
def reversed_figures(reversed_study):
    return reversed_study.figures()


@pytest.fixture(scope="module")
def connectome_study():
    """Channel 0 gains a strong connection, and several weak ones."""
    time_series = make_noise((48, 8, 100))
    weights = np.array([0, 0.4, 0.11, 0.11, 0.11, 0.11, 0.11, 0])
    time_series[LABELS == "b", 0] += weights @ time_series[LABELS == "b"]
    X = np.array([np.corrcoef(channels) for channels in time_series])
    return run_quick_study(
        X, LABELS, SPDMatrices(8), model=gm.GeodesicMeanDifference(), n_permutations=199
    )


def get_stem_heights(figure):
    return [end[1] for _, end in figure.axes[0].collections[0].get_segments()]


def test_group_comparison_tables_follow_order_of_classes(reversed_study):
    tables = reversed_study.tables()
    assert tables["findings"].loc[0, "Change from b to a"] < -2
    scores = tables["scores"]
    assert ((scores["Score"] > 0) == (scores["Predicted"] == "a")).all()
    assert tables["distance"]["With"].to_dict() == {"b": "a"}
    assert "Distance from b to a" in tables["levels"]
    assert set(tables["roc"].index) == {"a"}
    for table_name in ("classes", "confusion", "dispersions"):
        assert tables[table_name].index.tolist() == ["b", "a"]
    expected_confusion = pd.crosstab(scores["Class"], scores["Predicted"])
    assert tables["confusion"].to_dict() == expected_confusion.to_dict()
    sensitivity = reversed_study.performance.hits[LABELS == "a"].mean()
    assert tables["performance"]["Sensitivity"].iloc[0] == pytest.approx(sensitivity)


def test_group_comparison_figures_follow_order_of_classes(reversed_figures):
    for figure_name in ("means", "direction", "level_1", "level_2"):
        figure = reversed_figures[figure_name]
        assert get_stem_heights(figure)[0] < 0
        assert figure.axes[0].get_title().endswith("From b to a")

    score_axes = reversed_figures["scores"].axes[0]
    assert get_strings(score_axes.texts) == ["b (n = 24)", "a (n = 24)"]
    first_dots, second_dots = score_axes.collections[::2]
    assert np.median(first_dots.get_offsets().data[:, 0]) < 0
    assert np.median(second_dots.get_offsets().data[:, 0]) > 0

    scatter_axes = reversed_figures["axes"].axes[0]
    assert get_strings(scatter_axes.get_legend().get_texts()) == ["b", "a"]
    colours_of_second_class = {
        to_hex(second_dots.get_facecolor()[0]),
        to_hex(scatter_axes.collections[1].get_facecolor()[0]),
        to_hex(reversed_figures["roc"].axes[0].lines[0].get_color()),
    }
    assert len(colours_of_second_class) == 1


def test_group_comparison_figures_of_changes_share_one_scale(reversed_figures):
    figure_names = ("means", "direction", "level_1", "level_2")
    (limits,) = {reversed_figures[name].axes[0].get_ylim() for name in figure_names}
    assert (
        limits[0] < get_stem_heights(reversed_figures["level_2"])[0] < 0.9 * limits[0]
    )


def test_group_comparison_tabulates_covariates_by_class(reversed_study):
    table = reversed_study.tables()["covariates_by_class"]
    first_ages, second_ages = AGES[LABELS == "b"], AGES[LABELS == "a"]
    pooled_std = np.sqrt((first_ages.var(ddof=1) + second_ages.var(ddof=1)) / 2)
    difference = (second_ages.mean() - first_ages.mean()) / pooled_std
    expected_row = [first_ages.mean(), second_ages.mean(), difference]
    assert_allclose(table.loc["age, mean"], expected_row)
    assert table.loc["age, SD", "a"] == pytest.approx(second_ages.std(ddof=1))
    assert table.loc[["site: north, n", "site: north, %"], "b"].tolist() == [12, 50]


def test_group_comparison_counts_each_subject_once_in_covariate_table():
    subjects = np.repeat(np.arange(12), [1] * 11 + [9])
    ages = np.arange(12.0)[subjects] ** 2
    study = run_quick_study(
        make_noise((20, 2)),
        subjects % 2,
        covariates={"age": ages},
        subjects=subjects,
        model=gm.GeodesicMeanDifference(),
    )
    tables = study.tables()
    expected_mean = np.mean(np.arange(1, 12, 2) ** 2)
    assert tables["covariates_by_class"].loc["age, mean", 1] == expected_mean
    assert tables["terms"].loc["class", ["Sampling unit", "Units"]].tolist() == [
        "subject",
        12,
    ]


def test_group_comparison_summary_states_corrected_effect_sizes(reversed_study):
    summary = get_unwrapped_summary(reversed_study)
    mean_test = reversed_study.mean_test
    assert f"{mean_test.corrected_explained_variance.value:.1%} of the" in summary
    distances = mean_test.pairs.loc[0, ["distance", "distance_low", "distance_high"]]
    assert format_estimate(Estimate(*distances)) in summary
    assert "age as a slope" in summary


def test_group_comparison_summary_names_classifier_that_predicts(
    reversed_study, connectome_study
):
    for study, expected_name in [
        (reversed_study, "KernelDiscriminant"),
        (connectome_study, "GeodesicMeanDifference"),
    ]:
        accuracy = study.performance.balanced_accuracy.value
        summary = get_unwrapped_summary(study)
        assert f"The classifier that predicts is {expected_name}." in summary
        assert f"balanced accuracy is {accuracy:.2f}" in summary
        assert f"The classifier was {expected_name}" in study.methods()
        first_row = study.tables()["performance"].iloc[0]
        assert first_row.name == expected_name
        assert first_row["Balanced accuracy"] == accuracy


def test_group_comparison_separates_connections_from_their_cluster(connectome_study):
    edge_test = connectome_study.factor_test
    significant_edges = np.argwhere(np.triu(edge_test.p_values_fwer <= 0.05))
    is_in_cluster = edge_test.p_values_tfce <= 0.05
    cluster_only_edges = np.argwhere(is_in_cluster & (edge_test.p_values_fwer > 0.05))
    assert len(significant_edges)
    assert len(cluster_only_edges)

    tables = connectome_study.tables()
    listed_edges = sorted(map(list, tables["findings"]["With"].items()))
    assert listed_edges == significant_edges.tolist()
    assert tables["clusters"]["Connections"].sum() == np.triu(is_in_cluster).sum()
    assert "only in a cluster" in get_unwrapped_summary(connectome_study)

    figures = connectome_study.figures()
    rings, dots = figures["map"].axes[0].collections
    assert len(rings.get_offsets()) == 2 * len(significant_edges)
    assert dots.get_offsets()[:, ::-1].tolist() == cluster_only_edges.tolist()
    colour_limits = {
        figures[name].axes[0].images[0].get_clim()
        for name in ("means", "direction", "map")
    }
    assert len(colour_limits) == 1


def test_group_comparison_reports_difference_in_dispersion_alone():
    half_sample = make_noise((24, 20)) * np.where(LABELS[:24] == "b", 3, 1)[:, None]
    study = run_quick_study(np.vstack([half_sample, -half_sample + 0.01]), LABELS)
    assert "no evidence of a difference between the means" in study.finding
    summary = get_unwrapped_summary(study)
    assert "the variance of class b is" in summary
    assert "That can explain why KernelDiscriminant" in summary


@pytest.mark.parametrize(
    ("numbers", "expected_text"),
    [
        ((0.5, 0.25, 1), "0.50 (0.25 to 1.00)"),
        ((0.009, 0, 0.015), "0.009 (0.000 to 0.015)"),
        ((-120.4, -1500, -1e-9), "-120 (-1,500 to 0)"),
        ((0.00127, 0.00121, 0.00134), "0.00127 (0.00121 to 0.00134)"),
        ((0, 0, 0), "0.00 (0.00 to 0.00)"),
    ],
)
def test_format_estimate_chooses_decimals_from_largest_number(numbers, expected_text):
    assert format_estimate(Estimate(*numbers)) == expected_text
