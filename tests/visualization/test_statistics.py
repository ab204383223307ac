import matplotlib.pyplot as plt
import numpy as np
import pytest
from figure_checks import assert_axes_disjoint, get_strings
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist

from geomstats_msvm import (
    GeodesicMeanDifference,
    TangentDWD,
    direction_permutation_test,
    estimate_performance,
    factor_permutation_test,
    make_gaussian_classes,
    out_of_fold_scores,
)
from geomstats_msvm.visualization import plot_permutation_null, plot_scores

NOISE, LABELS = make_gaussian_classes((8, 12), 300, gap=0.0, random_state=0)


def assert_dots_show_scores(dots, expected_scores):
    assert len(dots) == 2
    for class_label, class_dots in enumerate(dots):
        class_scores = np.sort(expected_scores[class_label == LABELS])
        assert_allclose(class_dots.get_offsets()[:, 0], class_scores, rtol=1e-6)


def test_plot_scores_shows_out_of_fold_scores_even_for_fitted_model():
    model = TangentDWD().fit(NOISE, LABELS)
    dots = plot_scores(model, NOISE, LABELS)
    assert_dots_show_scores(dots, out_of_fold_scores(model, NOISE, LABELS))
    assert dots[0].axes.get_xlabel().startswith("Out-of-fold")


def test_plot_scores_shows_training_scores_if_cv_is_none():
    model = TangentDWD().fit(NOISE, LABELS)
    dots = plot_scores(model, NOISE, LABELS, cv=None)
    assert_dots_show_scores(dots, model.decision_function(NOISE))
    assert dots[0].axes.get_xlabel().startswith("Training")


def test_plot_scores_accepts_mathtext_labels_and_class_without_variance():
    X = [[0], [0], [1], [2], [4], [4]]
    y = np.repeat(["$a_$", "_b", r"$\c$"], 2)
    figure, ax = plt.subplots()
    model = GeodesicMeanDifference()
    plot_scores(model, X, y, cv=2, classes=y[[0, 2]], unit="$^$", ax=ax)
    figure.canvas.draw()

    expected_labels = [f"{class_label} (n = 2)" for class_label in sorted(set(y))]
    assert get_strings(ax.texts) == expected_labels


def test_plot_scores_preserves_score_distances_for_three_classes():
    X, class_indices = make_gaussian_classes((6, 6, 6), 20, gap=1.0, random_state=0)
    y = np.array(["$a_$", "_b", "c"])[class_indices]
    performance = estimate_performance(GeodesicMeanDifference(), X, y)
    centred_scores = performance.scores - performance.scores.mean(axis=1, keepdims=True)

    for dots in (plot_scores(performance), plot_scores(GeodesicMeanDifference(), X, y)):
        drawn_points = np.vstack([class_dots.get_offsets() for class_dots in dots])
        assert_allclose(pdist(drawn_points), pdist(centred_scores))
        dots[0].figure.canvas.draw()
        assert dots[0].axes.get_legend().get_texts()[1].get_text() == "_b (n = 6)"


@pytest.mark.filterwarnings("ignore:Duplicates")
@pytest.mark.parametrize(
    "X",
    [NOISE, NOISE + LABELS[:, None], np.eye(20), np.zeros((20, 2))],
    ids=["noise", "separated", "equidistant", "constant"],
)
@pytest.mark.parametrize(
    "run_test", [direction_permutation_test, factor_permutation_test]
)
def test_plot_permutation_null_shows_every_permutation_and_the_statistic(run_test, X):
    result = run_test(GeodesicMeanDifference(), X, LABELS, 19, random_state=0)
    bars = plot_permutation_null(result)

    ax = bars[0].axes
    assert bars.datavalues.sum() == 19
    assert ax.lines[0].get_xdata()[0] == result.statistic
    assert bars[0].get_width() > np.ptp(ax.get_xlim()) / 200
    # With 19 permutations, 0.05 is the smallest attainable p-value.
    relation = "<" if result.p_value == 0.05 else "="
    legend_label = ax.get_legend().get_texts()[1].get_text()
    assert f"p {relation} {result.p_value:.3g}" in legend_label


def test_plot_permutation_null_rejects_other_types():
    with pytest.raises(ValueError, match="result must come from"):
        plot_permutation_null(np.zeros(9))


def test_statistics_plots_do_not_overlap_in_subplot_grid():
    model = GeodesicMeanDifference()
    class_names = np.array(["controls", "patients"])[LABELS]
    result = direction_permutation_test(model, NOISE, LABELS, 19, random_state=0)
    figure, axes = plt.subplots(2, 3)
    for left_ax, middle_ax, right_ax in axes:
        plot_scores(model, NOISE, class_names, unit="mm", ax=left_ax)
        plot_permutation_null(result, ax=middle_ax)
        plot_scores(model, NOISE, np.arange(20) % 3, ax=right_ax)
    assert_axes_disjoint(figure.axes)
