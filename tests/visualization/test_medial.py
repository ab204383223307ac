from io import BytesIO

import matplotlib.pyplot as plt
import numpy as np
import pytest
from figure_checks import assert_axes_disjoint, assert_boxes_disjoint, get_strings
from numpy.testing import assert_allclose
from PIL import Image, ImageSequence
from sklearn.pipeline import make_pipeline

from geomstats_msvm import (
    GeodesicMeanDifference,
    MedialAlignment,
    MRepSpace,
    TangentDWD,
    deformed_ellipsoid,
    make_ellipsoid_complexes,
    sreps_from_mreps,
)
from geomstats_msvm.visualization import (
    MedialDrawing,
    animate_medial_difference,
    plot_atom_values,
    plot_medial_difference,
    plot_medial_model,
    plot_significant_atoms,
)

# This m-rep has 21 atoms and 58 spokes. Atom 10 is the central one, of radius 0.3.
MREP = deformed_ellipsoid()
# Matplotlib raises if it parses the first label as mathtext.
LABELS = ["_a $\\x$", "_a $\\x$", "thick", "thick"]


@pytest.fixture(scope="module")
def X():
    """Two thinner and two thicker copies of `MREP`."""
    mreps = np.array([MREP] * 4)
    mreps[..., 3] *= np.exp([[-0.1], [-0.05], [0.05], [0.1]])
    return mreps


@pytest.fixture(scope="module")
def means_pipeline(X):
    space = MRepSpace.from_samples(X)
    pipeline = make_pipeline(MedialAlignment(space), GeodesicMeanDifference(space))
    return pipeline.fit(X, LABELS)


def render_centre_rgb(mesh):
    """Return the rendered colour at the centre of a surface."""
    canvas = mesh.figure.canvas
    canvas.draw()
    mesh_centre = np.mean([path.vertices[0] for path in mesh.get_paths()], axis=0)
    x, y = mesh.axes.transData.transform(mesh_centre).astype(int)
    return np.asarray(canvas.buffer_rgba())[-y, x, :3].astype(int)


def assert_decorations_disjoint(ax):
    """Assert that the texts, legend, colour bar and its tick labels do not overlap."""
    # Single characters are the objects' numbers, which lie on the surfaces.
    texts = [text for text in (ax.title, *ax.texts) if len(text.get_text()) > 1]
    decorations = texts + ax.child_axes
    if ax.get_legend() is not None:
        decorations.append(ax.get_legend())
    assert_boxes_disjoint([artist.get_tightbbox() for artist in decorations])

    for colorbar_ax in ax.child_axes:
        vmin, vmax = colorbar_ax.get_xlim()
        tick_label_boxes = [
            tick_label.get_tightbbox()
            for tick_label in colorbar_ax.get_xticklabels()
            if vmin <= tick_label.get_position()[0] <= vmax
        ]
        assert_boxes_disjoint(tick_label_boxes)


def test_medial_drawing_exposes_figure_and_lists_artists_in_repr():
    figure, ax = plt.subplots()
    drawing = plot_medial_model(MREP, ax=ax)
    assert isinstance(drawing, MedialDrawing)
    assert drawing.ax is ax
    assert drawing.figure is figure
    assert repr(drawing) == "MedialDrawing(surface, sheet, spokes)"


def test_plot_medial_model_draws_spokes_to_scale():
    drawing = plot_medial_model(MREP, views=["up", (0, 90)], ax=plt.subplot())

    spoke_sets = [np.array(lines.get_segments()) for lines in drawing.artists["spokes"]]
    assert [len(segments) for segments in spoke_sets] == [21, 21, 16] * 2
    crest_tips_from_above = spoke_sets[2][:, 1]
    assert_allclose(np.ptp(crest_tips_from_above, axis=0), [2, 1], rtol=1e-3)
    spoke_base, spoke_tip = spoke_sets[3][10]
    assert_allclose(spoke_tip - spoke_base, [0, 0.3], atol=1e-9)


def test_plot_medial_model_rejects_unknown_view_and_3d_axes():
    with pytest.raises(ValueError, match="views must be one of"):
        plot_medial_model(MREP, views="top")
    with pytest.raises(ValueError, match="2-D axes"):
        plot_medial_model(MREP, ax=plt.figure().add_subplot(projection="3d"))


def test_plot_medial_difference_colours_inward_blue_and_outward_red(X):
    model = TangentDWD(MRepSpace).fit(X, LABELS)
    drawing = plot_medial_difference(model, X, views="up", unit="$mm")

    assert drawing.ax.get_title() == "The classifier's direction"
    assert_allclose([shape.mrep for shape in drawing.models], X[[0, 3]], atol=1e-6)
    central_distances = [distances[10] for distances in drawing.values]
    assert_allclose(central_distances, 0.3 * np.expm1([-0.1, 0.1]), atol=1e-6)
    thin_mesh, thick_mesh = drawing.artists["surface"]
    thin_red, _, thin_blue = render_centre_rgb(thin_mesh)
    thick_red, _, thick_blue = render_centre_rgb(thick_mesh)
    assert thin_blue > thin_red + 40
    assert thick_red > thick_blue + 40
    colorbar = drawing.artists["colorbar"]
    assert colorbar.vmin == -colorbar.vmax
    assert "($mm)" in colorbar.ax.get_xlabel()
    assert any("Towards _a $\\x$" in text for text in get_strings(drawing.ax.texts))
    drawing.figure.savefig(BytesIO(), format="pdf")


def test_plot_medial_difference_shows_class_means_of_model_or_geodesic(
    means_pipeline, X
):
    drawings = [
        plot_medial_difference(means_pipeline, X, views="up"),
        plot_medial_difference(means_pipeline, views="up"),
        plot_medial_difference(means_pipeline[-1].separating_geodesic(), views="up"),
    ]
    for drawing in drawings:
        radius_ratios = [shape.mrep[:, 3] / MREP[:, 3] for shape in drawing.models]
        assert_allclose(radius_ratios, np.exp([[-0.075] * 21, [0.075] * 21]), atol=1e-6)
        assert drawing.ax.get_title() == "Difference between the class means"
        assert "Mean of thick" in get_strings(drawing.ax.texts)


def test_plot_medial_difference_measures_each_object_from_its_average():
    X, y, grid = make_ellipsoid_complexes(
        4, shift=-1.2, turn=0, spread=0, noise=0, random_state=0
    )
    X[y == 1, 21:, 3] *= 1.1
    alignment = MedialAlignment(MRepSpace, grid=grid, by_object=True)
    model = make_pipeline(alignment, GeodesicMeanDifference(MRepSpace)).fit(X, y)
    drawing = plot_medial_difference(model, views="up")

    unchanged_distances, thickened_distances = np.split(drawing.values[1], 2)
    assert_allclose(unchanged_distances, 0, atol=1e-6)
    assert np.median(thickened_distances) > 0.005
    assert any("2:\N{NBSP}second" in text for text in get_strings(drawing.ax.texts))


def test_plot_medial_difference_rejects_descending_scores(means_pipeline, X):
    with pytest.raises(ValueError, match="scores"):
        plot_medial_difference(means_pipeline, X, scores=(1, -1))


def test_animate_medial_difference_runs_forward_and_back(means_pipeline, X, tmp_path):
    animation = animate_medial_difference(means_pipeline, X, n_shapes=3, views="up")
    gif_path = tmp_path / "difference.gif"
    animation.save(gif_path, writer="pillow", dpi=40)

    with Image.open(gif_path) as gif:
        red_minus_blue = [
            np.mean(np.asarray(frame.convert("RGB")) @ [1, 0, -1])
            for frame in ImageSequence.Iterator(gif)
        ]
    assert len(red_minus_blue) == 4
    assert red_minus_blue[0] < red_minus_blue[1] < red_minus_blue[2]
    assert red_minus_blue[3] < red_minus_blue[2]


def test_plot_atom_values_rejects_wrong_number_of_values():
    with pytest.raises(ValueError, match="5 values"):
        plot_atom_values(MREP, np.ones(5))


def test_plot_significant_atoms_shows_up_spokes_only_in_up_view():
    p_values = np.where(np.arange(58) < 21, 0.05, 0.051)
    drawing = plot_significant_atoms(sreps_from_mreps(MREP), p_values)

    up_mesh, down_mesh = drawing.artists["surface"]
    assert np.ptp(render_centre_rgb(up_mesh)) > 40
    assert np.ptp(render_centre_rgb(down_mesh)) == 0
    assert drawing.ax.get_title().startswith("21 of 58 spokes")


def test_plot_significant_atoms_is_grey_without_significant_atoms():
    drawing = plot_significant_atoms(MREP, np.ones(21), views="up")
    (mesh,) = drawing.artists["surface"]
    assert np.ptp(render_centre_rgb(mesh)) == 0


def test_plot_significant_atoms_colours_by_effect():
    p_values = np.append(np.full(20, 0.001), 0.5)
    effect_sizes = np.linspace(0.1, 2.1, 21)
    drawing = plot_significant_atoms(MREP, p_values, effect=effect_sizes, label="$size")

    assert_allclose(np.unique(drawing.values[0]), np.append(effect_sizes[:20], np.nan))
    colorbar = drawing.artists["colorbar"]
    assert_allclose([colorbar.vmin, colorbar.vmax], [0, 2])
    assert colorbar.ax.get_xlabel() == "$size (grey: p above 0.05)"


def test_plot_significant_atoms_rejects_invalid_p_values_and_effect():
    with pytest.raises(ValueError, match="p_values"):
        plot_significant_atoms(MREP, np.full(21, 2.0))
    for invalid_effect in (np.ones(5), np.full(21, np.nan)):
        with pytest.raises(ValueError, match="effect must"):
            plot_significant_atoms(MREP, np.full(21, 0.001), effect=invalid_effect)


@pytest.mark.parametrize(
    ("figsize", "layout"), [(None, None), ((12, 7), "constrained")]
)
def test_medial_plots_do_not_overlap_in_subplot_grid(
    means_pipeline, X, figsize, layout
):
    complexes, y, grid = make_ellipsoid_complexes(4, (3, 3), random_state=0)
    complexes = MedialAlignment(MRepSpace, grid=grid).fit_transform(complexes)
    long_labels = np.array(["healthy controls", "first-episode patients"])[y]
    complex_model = TangentDWD(MRepSpace).fit(complexes, long_labels)

    figure, axes = plt.subplots(2, 3, figsize=figsize, layout=layout)
    plot_medial_model(complexes[0], grid, ax=axes[0, 0])
    plot_medial_difference(means_pipeline, X, ax=axes[0, 1])
    plot_medial_difference(complex_model, complexes, grid=grid, ax=axes[0, 2])
    plot_significant_atoms(MREP, np.linspace(0.001, 1, 21), ax=axes[1, 0])
    plot_medial_difference(means_pipeline, X, ax=axes[1, 1])
    plot_atom_values(MREP, 1e-7 * MREP[:, 0], label="a long label " * 4, ax=axes[1, 2])
    figure.draw_without_rendering()

    assert_axes_disjoint(axes.flat)
    for ax in axes.flat:
        assert_decorations_disjoint(ax)


def test_plot_significant_atoms_draws_cluster_members_off_the_colour_scale():
    p_values = np.array([0.01] + [0.5] * 20)
    drawing = plot_significant_atoms(
        deformed_ellipsoid(), p_values, in_cluster=np.arange(21) < 4, views="up"
    )
    assert drawing.ax.get_title().endswith("3 only in a cluster (pale blue)")
    red, green, blue, _ = drawing.artists["surface"][0].get_facecolor().T
    is_pale_blue = np.isclose(blue / red, 0xEB / 0xA9) & (green > red)
    assert is_pale_blue.any()
    assert np.isnan(drawing.values[0][is_pale_blue]).all()
