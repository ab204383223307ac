import matplotlib.pyplot as plt
import numpy as np
import pytest
from figure_checks import assert_axes_disjoint, assert_texts_disjoint, get_strings
from geomstats.geometry.pre_shape import PreShapeSpace
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist
from sklearn.pipeline import make_pipeline
from specimens import apply_random_poses, make_specimens

from geomstats_msvm import (
    GeodesicMeanDifference,
    LandmarkPreparation,
    TangentDWD,
    frechet_mean,
    shape_space,
)
from geomstats_msvm.visualization import plot_landmark_change, plot_landmarks


def fit_two_shapes(dim):
    """Return two similar shapes of five landmarks, and a model with these as means."""
    space = PreShapeSpace(5, dim)
    rng = np.random.default_rng(0)
    template = rng.normal(size=(5, dim))
    X = space.projection(template + 0.2 * rng.normal(size=(2, 5, dim)))
    space.equip_with_group_action("rotations")
    space.equip_with_quotient()
    # Matplotlib would parse the first label as mathtext, and hide the second.
    model = GeodesicMeanDifference(space.quotient).fit(X, ["$^$", "_b"])
    return X, model


def make_single_shape():
    X, _ = make_specimens(2, 6, 2)
    return X[0]


def get_drawn_shapes(artists):
    """Return the coordinates of the two endpoints in the first view."""
    return [line.get_xydata() for line in artists["landmarks"][:2]]


def assert_labels_disjoint_and_inside_axes(annotations):
    annotations[0].figure.draw_without_rendering()
    assert_texts_disjoint(annotations)
    for annotation in annotations:
        axes_box = annotation.axes.bbox.padded(1)
        for x, y in annotation.get_window_extent().get_points():
            assert axes_box.contains(x, y)


def test_plot_landmark_change_joins_planar_shapes_by_arrows():
    X, model = fit_two_shapes(dim=2)
    ax = plt.subplot()
    artists = plot_landmark_change(model, edges="closed", magnification=1, ax=ax)

    start_shape, end_shape = get_drawn_shapes(artists)
    assert_allclose([pdist(start_shape), pdist(end_shape)], [pdist(X[0]), pdist(X[1])])
    (arrows,) = artists["arrows"]
    arrow_tips = arrows.get_offsets() + np.column_stack([arrows.U, arrows.V])
    assert_allclose(arrow_tips, end_shape)
    closing_edge = artists["edges"][0].get_xydata()[-3:-1]
    assert_allclose(closing_edge, start_shape[[4, 0]])
    assert "$^$" in ax.get_legend().get_texts()[0].get_text()
    ax.figure.canvas.draw()


def test_plot_landmark_change_shows_3d_shape_unreflected_and_on_one_scale():
    X, model = fit_two_shapes(dim=3)
    _, axes = plt.subplots(1, 2)
    artists = plot_landmark_change(model.separating_geodesic(), ax=axes)

    front_view, side_view = (line.get_xydata() for line in artists["landmarks"][::2])
    drawn_shape = np.column_stack([front_view, side_view[:, 0]])
    assert_allclose(pdist(drawn_shape), pdist(X[0]))
    assert np.linalg.det(drawn_shape.T @ X[0]) > 0
    assert_allclose(axes[0].axis(), axes[1].axis())


def test_plot_landmark_change_accepts_scores_in_descending_order():
    _, model = fit_two_shapes(dim=2)
    artists = plot_landmark_change(model.separating_geodesic(), (0.3, -0.1))

    start_shape, end_shape = get_drawn_shapes(artists)
    assert np.arccos(np.sum(start_shape * end_shape)) == pytest.approx(0.4)
    legend = artists["arrows"][0].axes.get_legend()
    assert legend.get_texts()[1].get_text() == "Towards _b (score +0.3)"


def test_plot_landmark_change_rejects_invalid_models():
    with pytest.raises(ValueError, match="separating_geodesic"):
        plot_landmark_change("model")
    vector_model = GeodesicMeanDifference().fit(np.eye(2), [0, 1])
    with pytest.raises(ValueError, match="n_landmarks"):
        plot_landmark_change(vector_model.separating_geodesic())
    multiclass_model = GeodesicMeanDifference().fit(np.eye(3), ["a", "b", "c"])
    with pytest.raises(ValueError, match="has 3 classes"):
        plot_landmark_change(multiclass_model)


def test_plot_landmark_change_rejects_invalid_options():
    _, model = fit_two_shapes(dim=3)
    geodesic = model.separating_geodesic()
    with pytest.raises(ValueError, match="two numbers"):
        plot_landmark_change(geodesic, scores=[1, 2, 3])
    with pytest.raises(ValueError, match="from 0 to 4"):
        plot_landmark_change(geodesic, edges=[[1, 5]])
    with pytest.raises(ValueError, match="edges must"):
        plot_landmark_change(geodesic, edges="ring")
    with pytest.raises(ValueError, match="positive number"):
        plot_landmark_change(geodesic, magnification=0)
    with pytest.raises(ValueError, match="5 names"):
        plot_landmark_change(geodesic, numbers=["a"])
    _, three_axes = plt.subplots(3)
    with pytest.raises(ValueError, match="1 or 2 ordinary axes"):
        plot_landmark_change(geodesic, ax=three_axes)


def test_plot_landmark_change_magnifies_small_change_by_factor_in_title():
    X, y = make_specimens(20, 6, 2, noise_std=0.003)
    space = shape_space(6, 2)
    artists = plot_landmark_change(GeodesicMeanDifference(space).fit(X, y))

    title = artists["arrows"][0].axes.get_title()
    first_line, magnification_text = title.split("\nMagnified ×")
    magnification = float(magnification_text)
    assert first_line == "Difference between the class means"
    assert magnification >= 10
    first_mean, second_mean = (frechet_mean(space, X[y == label]) for label in (0, 1))
    expected_distance = magnification * space.metric.dist(first_mean, second_mean)
    start_shape, end_shape = get_drawn_shapes(artists)
    assert space.metric.dist(start_shape, end_shape) == pytest.approx(expected_distance)


def test_plot_landmark_change_shows_direction_of_classifier_in_pipeline():
    X, y = make_specimens(20, 6, 2)
    model = make_pipeline(LandmarkPreparation(), TangentDWD(shape_space(6, 2)))
    artists = plot_landmark_change(model.fit(X, y))

    title = artists["arrows"][0].axes.get_title()
    assert title.startswith("The classifier's direction")
    assert get_strings(artists["numbers"]) == ["1", "2", "3", "4", "5", "6"]
    _, end_shape = get_drawn_shapes(artists)
    assert_allclose([annotation.xy for annotation in artists["numbers"]], end_shape)


def test_plot_landmark_change_stretches_grid_and_preserves_size():
    start_shape = np.array([[-2.0, -1], [2, -1], [2, 1], [-2, 1], [0, 0]])
    X = [start_shape, start_shape * [1.5, 1]]
    model = GeodesicMeanDifference(shape_space(5, 2, size=True)).fit(X, ["a", "b"])
    artists = plot_landmark_change(model, grid=True)

    assert_allclose(get_drawn_shapes(artists), X, atol=1e-9)
    (grid_line,) = artists["grid"]
    grid_steps = np.abs(np.diff(grid_line.get_xydata(), axis=0))
    finite_steps = grid_steps[np.isfinite(grid_steps[:, 0])]
    unique_steps = np.unique(finite_steps.round(7), axis=0)
    assert_allclose(unique_steps / unique_steps[0, 1], [[0, 1], [1.5, 0]], atol=1e-4)
    legend = grid_line.axes.get_legend()
    assert legend.get_texts()[0].get_text() == "Mean of a, size 4.472"


@pytest.mark.parametrize("layout", [None, "constrained"])
@pytest.mark.parametrize(("n_landmarks", "dim"), [(150, 2), (400, 3)])
def test_plot_landmark_change_labels_largest_displacement_without_overlap(
    n_landmarks, dim, layout
):
    start_shape = np.random.default_rng(0).normal(size=(n_landmarks, dim))
    central_index = np.linalg.norm(start_shape, axis=1).argmin()
    end_shape = start_shape.copy()
    end_shape[central_index] += 0.1
    model = GeodesicMeanDifference(shape_space(n_landmarks, dim))
    model.fit([start_shape, end_shape], [0, 1])
    landmark_names = [f"L{index}" for index in range(n_landmarks)]
    n_views = dim - 1
    _, axes = plt.subplots(1, n_views, layout=layout)
    artists = plot_landmark_change(
        model, numbers=landmark_names, magnification=1, ax=axes
    )

    assert_labels_disjoint_and_inside_axes(artists["numbers"])
    drawn_names = get_strings(artists["numbers"])
    assert drawn_names.count(landmark_names[central_index]) == n_views
    assert 40 < len(set(drawn_names)) < n_landmarks


def test_plot_landmarks_superimposes_incomplete_specimens_without_reflection():
    X = apply_random_poses(np.tile(make_single_shape(), (9, 1, 1)), seed=0)
    X[1, 2] = np.nan
    X[8, :, 0] *= -1
    y = ["_a"] * 8 + ["$b$"]
    artists = plot_landmarks(X, y, numbers=["a", "b", "c", "d", "e", "$^$"])

    mirrored_points, other_points = (line.get_xydata() for line in artists["specimens"])
    mean_shape = artists["landmarks"][0].get_xydata()
    residual_norms = np.linalg.norm(other_points.reshape(8, 6, 2) - mean_shape, axis=2)
    assert np.isnan(residual_norms).sum() == 1
    assert np.nanmax(residual_norms) < 1e-6
    assert np.linalg.norm(mirrored_points - mean_shape) > 0.3
    plt.gcf().canvas.draw()


def test_plot_landmarks_accepts_single_specimen():
    assert len(plot_landmarks(make_single_shape())["numbers"]) == 6


def test_plot_landmarks_lists_every_class_in_legend_as_plain_text():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8, 2)) + 0.05 * rng.normal(size=(10, 8, 2))
    plot_landmarks(X, y=["$x$", "_wild"] * 5)

    legend_texts = plt.gcf().axes[0].get_legend().get_texts()
    assert get_strings(legend_texts) == ["$x$", "_wild"]
    assert not any(text.get_parse_math() for text in legend_texts)


def test_plot_landmarks_labels_avoid_markers_unless_numbers_is_true():
    shape = np.random.default_rng(1).normal(size=(200, 2))
    artists = plot_landmarks(shape)

    assert_labels_disjoint_and_inside_axes(artists["numbers"])
    (landmark_line,) = artists["landmarks"]
    marker_pixels = landmark_line.axes.transData.transform(landmark_line.get_xydata())
    covers_marker = [
        annotation.get_window_extent().count_contains(marker_pixels) > 0
        for annotation in artists["numbers"]
    ]
    assert sum(covers_marker) <= 3
    assert len(plot_landmarks(shape, numbers=True)["numbers"]) == 200
    assert plot_landmarks(shape, numbers=False)["numbers"] == []


@pytest.mark.parametrize("scale_factor", [0.92, 1.3])
def test_plot_landmarks_labels_do_not_overlap_after_resizing(scale_factor):
    figure, ax = plt.subplots()
    shape = np.random.default_rng(2).normal(size=(300, 2))
    artists = plot_landmarks(shape, numbers=np.arange(300) + 1000, ax=ax)
    figure.set_size_inches(scale_factor * figure.get_size_inches())
    figure.draw_without_rendering()
    assert_texts_disjoint(artists["numbers"])


def test_plot_landmarks_scales_markers_down_in_small_axes():
    marker_sizes = []
    for figure_width in (1.5, 6):
        _, ax = plt.subplots(figsize=(figure_width, figure_width))
        artists = plot_landmarks(make_single_shape(), ax=ax)
        marker_sizes.append(artists["landmarks"][0].get_markersize())
    assert marker_sizes[0] < 0.7 * marker_sizes[1]


def test_landmark_plots_do_not_overlap_in_subplot_grid():
    figure, axes = plt.subplots(2, 3)
    X_2d, y_2d = make_specimens(20, 6, 2)
    X_3d, y_3d = make_specimens(20, 6, 3)
    model = GeodesicMeanDifference(shape_space(6, 2)).fit(X_2d, y_2d)
    plot_landmarks(X_3d, y_3d, ax=axes[0, :2])
    for ax in axes.flat[2:]:
        plot_landmark_change(model, grid=True, ax=ax)
    figure.canvas.draw()
    assert_axes_disjoint(axes.flat)
