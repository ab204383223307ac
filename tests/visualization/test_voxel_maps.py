import matplotlib.pyplot as plt
import nibabel
import numpy as np
import pytest
from figure_checks import assert_axes_disjoint, assert_texts_disjoint, get_strings
from geomstats.geometry.spd_matrices import SPDMatrices
from matplotlib.backend_bases import MouseEvent
from matplotlib.colors import LogNorm
from nibabel.affines import apply_affine, from_matvec
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

from geomstats_msvm import (
    GeodesicMeanDifference,
    VoxelGrid,
    make_tensor_fields,
    read_tensor_field,
)
from geomstats_msvm.visualization import (
    plot_covariance_change,
    plot_glass_brain,
    plot_tensor_difference,
    plot_tensor_glyphs,
    plot_voxel_map,
)

GRID = VoxelGrid(np.ones((4, 5, 3)), np.diag([-1, 2, 3, 1]))
VOLUME = np.arange(60.0).reshape(4, 5, 3)
VALUES = VOLUME.ravel()
ROTATION = Rotation.from_rotvec([0.2, -0.3, 0.4]).as_matrix()
VOXEL_AXES = {
    "identity": np.eye(3),
    "flipped": np.diag([-1, 1, -1]),
    "permuted": np.array([[0, 0, -1], [1, 0, 0], [0, -1, 0]]),
    "oblique": ROTATION,
    "oblique and permuted": ROTATION[:, [1, 2, 0]] * [1, -1, 1],
}
LESION_CENTRE = np.array([-24, 12, 6])


def make_ball_grid(orientation, voxel_size=(3, 4, 5)):
    """Return a grid of a ball of radius 50 mm, and which voxels are in its lesion."""
    grid_shape = 100 // np.array(voxel_size) + 1
    linear_part = VOXEL_AXES[orientation] * voxel_size
    affine = from_matvec(linear_part, -linear_part @ (grid_shape - 1) / 2)
    coordinates = apply_affine(affine, np.moveaxis(np.indices(grid_shape), 0, -1))
    mask = np.linalg.norm(coordinates, axis=-1) < 50
    in_lesion = np.linalg.norm(coordinates[mask] - LESION_CENTRE, axis=1) < 9
    return VoxelGrid(mask, affine), in_lesion


def get_cursor_value(image, world_point):
    """Return the value that Matplotlib reports for a cursor at `world_point`."""
    x, y = image.axes.transData.transform(world_point)
    return image.get_cursor_data(MouseEvent("move", image.figure.canvas, x, y))


def render_rgb(figure):
    figure.canvas.draw()
    return np.asarray(figure.canvas.buffer_rgba())[..., :3].astype(int)


def locate_red_centroid(ax):
    """Return the centroid of the rendered red pixels of `ax`, in data coordinates."""
    rgb_from_bottom = render_rgb(ax.figure)[::-1]
    is_red = rgb_from_bottom[..., 0] - rgb_from_bottom[..., 2] > 200
    red_pixels = np.argwhere(is_red.T) + 0.5
    is_in_axes = [ax.bbox.contains(x, y) for x, y in red_pixels]
    return ax.transData.inverted().transform(red_pixels[is_in_axes].mean(axis=0))


@pytest.mark.parametrize("orientation", VOXEL_AXES)
@pytest.mark.parametrize("world_axis", range(3))
def test_plot_voxel_map_draws_lesion_at_its_world_coordinates(orientation, world_axis):
    grid, in_lesion = make_ball_grid(orientation)
    axis_name = "xyz"[world_axis]
    cut_position = LESION_CENTRE[world_axis]
    _, ax = plt.subplots(figsize=(3, 3))
    plot_voxel_map(
        in_lesion,
        grid,
        axis=axis_name,
        cuts=[cut_position],
        significant=in_lesion,
        cmap="autumn_r",
        ax=ax,
    )

    expected_centroid = np.delete(LESION_CENTRE, world_axis)
    assert_allclose(locate_red_centroid(ax), expected_centroid, atol=1.5)
    assert not ax.xaxis_inverted()
    assert not ax.yaxis_inverted()
    assert f"{axis_name} = {cut_position} mm".replace("-", "−") in ax.get_title()
    labels_from_left = sorted(ax.texts, key=lambda text: text.get_position()[0])
    expected_labels = ["P", "A"] if axis_name == "x" else ["L", "R"]
    assert get_strings(labels_from_left) == expected_labels


@pytest.mark.parametrize("orientation", VOXEL_AXES)
def test_plot_voxel_map_defaults_to_axial_slice_through_outline(orientation):
    grid, in_lesion = make_ball_grid(orientation)
    values = 100 - np.linalg.norm(grid.coordinates - LESION_CENTRE, axis=1)
    ax = plot_voxel_map(values, grid, outline=in_lesion).axes

    assert ax.get_title().startswith("z = ")
    outline_vertices = np.concatenate(ax.collections[0].get_segments())
    assert_allclose(outline_vertices.mean(axis=0), LESION_CENTRE[:2], atol=2)


def test_plot_voxel_map_shows_every_voxel_of_oblique_grid_in_a_slice():
    affine = from_matvec(VOXEL_AXES["oblique and permuted"])
    grid = VoxelGrid(np.ones((3, 3, 3)), affine)
    values = np.arange(grid.n_voxels)
    images = plot_voxel_map(values, grid, cuts=grid.coordinates[:, 2])
    for value, image in zip(values, images, strict=True):
        assert value in image.get_array().compressed()


def test_plot_voxel_map_aligns_underlay_from_another_grid(tmp_path):
    grid, in_lesion = make_ball_grid("flipped")
    fine_grid, in_fine_lesion = make_ball_grid("permuted", voxel_size=(2, 2, 2))
    anatomy_volume = fine_grid.to_volume(1.0 + in_fine_lesion, background=0)
    anatomy_image = nibabel.Nifti1Image(anatomy_volume, fine_grid.affine)
    anatomy_path = tmp_path / "anatomy.nii"
    anatomy_image.to_filename(anatomy_path)

    for underlay in (anatomy_image, anatomy_path, 1.0 + in_lesion):
        (map_image,) = plot_voxel_map(in_lesion, grid, cuts=[6], underlay=underlay)
        underlay_image = map_image.axes.images[1]
        assert underlay_image.zorder < map_image.zorder
        assert get_cursor_value(underlay_image, [-24, 12]) == 2
        assert get_cursor_value(underlay_image, [24, 12]) == 1


def test_plot_voxel_map_draws_no_underlay_for_cut_outside_it():
    affine_above_cut = from_matvec(np.diag([-1, 2, 3]), [0, 0, 3])
    underlay = nibabel.Nifti1Image(1 + VOLUME, affine_above_cut.astype(float))
    (map_image,) = plot_voxel_map(VALUES, GRID, cuts=[0], underlay=underlay)
    assert map_image.axes.images[1].get_array().count() == 0


def test_plot_voxel_map_rejects_underlay_that_misses_the_map():
    distant_image = nibabel.Nifti1Image(VOLUME, from_matvec(np.eye(3), [500, 0, 0]))
    with pytest.raises(ValueError, match="underlay is empty where the map lies"):
        plot_voxel_map(VALUES, GRID, underlay=distant_image)


def test_plot_voxel_map_underlay_is_not_darkened_by_one_bright_voxel():
    grid = VoxelGrid(np.ones((10, 10, 2)), np.eye(4))
    intensities = np.ones(grid.n_voxels)
    intensities[0] = 1e6
    map_image = plot_voxel_map(intensities, grid, underlay=intensities)
    underlay_image = map_image.axes.images[1]
    assert 0.5 < underlay_image.norm(1) < 1


@pytest.mark.parametrize("voxel_axis", range(3))
def test_plot_voxel_map_draws_indexed_slice_on_scale_of_volume(voxel_axis):
    ax = plt.subplot()
    image = plot_voxel_map(VALUES, GRID, axis=voxel_axis, index=2, ax=ax)
    assert_array_equal(image.get_array(), VOLUME.take(2, axis=voxel_axis).T)
    assert image.axes is ax
    assert image.get_clim() == (0, 59)


def test_plot_voxel_map_centres_signed_scale_and_does_not_parse_mathtext():
    image = plot_voxel_map(-VALUES, GRID, label="$_$", title="$^$")
    assert image.get_clim() == (-59, 59)
    image.figure.canvas.draw()


def test_plot_voxel_map_outlines_the_edges_of_a_voxel():
    is_outlined = VOLUME[3, 1, 1] == VALUES
    image = plot_voxel_map(1 + VALUES, GRID, outline=is_outlined, norm=LogNorm())
    edges = image.axes.collections[0].get_segments()
    edge_midpoints = sorted(tuple(edge.mean(axis=0)) for edge in edges)
    assert edge_midpoints == [(-3.5, 2), (-3, 1), (-3, 3), (-2.5, 2)]


def test_plot_voxel_map_scales_norm_to_whole_volume():
    images = plot_voxel_map(1 + VALUES, GRID, cuts=3, norm=LogNorm())
    assert {image.get_clim() for image in images} == {(1, 60)}


@pytest.fixture
def unoriented_field():
    """A field of 4×4×4 voxels of 50 microns, whose qform and sform codes are 0."""
    identity_tensors = np.tile([1.0, 0, 1, 0, 0, 1], (4, 4, 4, 1))
    image = nibabel.Nifti1Image(identity_tensors, affine=None)
    image.header.set_zooms([50, 50, 50, 1])
    image.header.set_xyzt_units("micron")
    return read_tensor_field(nibabel.Nifti1Image.from_bytes(image.to_bytes()), "nifti")


def test_plot_voxel_map_converts_microns_and_omits_unknown_orientation(
    unoriented_field,
):
    ax = plot_voxel_map(np.ones(64), unoriented_field, index=0).axes
    assert ax.get_title() == "z = −0.075 mm"
    assert not ax.texts


def test_plot_voxel_map_mosaic_cuts_every_cluster_on_one_scale():
    grid = VoxelGrid(np.ones((5, 5, 40)), np.eye(4))
    volume = np.zeros(grid.mask.shape)
    volume[1, 1, 1] = 1
    volume[3, 3, 2] = 2
    volume[2, 2, 38] = 3
    values = volume.ravel()
    images = plot_voxel_map(values, grid, cuts=6, significant=values > 0)

    captions = {image.axes.texts[0].get_text() for image in images}
    assert len(captions) == 6
    drawn_values = np.concatenate([image.get_array().compressed() for image in images])
    assert drawn_values.tolist() == [1, 2, 3]
    assert {image.get_clim() for image in images} == {(0, 3)}


def test_plot_voxel_map_chooses_slice_independently_of_values():
    grid, in_lesion = make_ball_grid("oblique")
    z_coordinates = grid.coordinates[:, 2]
    increasing_image = plot_voxel_map(z_coordinates, grid, outline=in_lesion)
    decreasing_image = plot_voxel_map(99 - z_coordinates, grid, outline=in_lesion)
    assert increasing_image.axes.get_title() == decreasing_image.axes.get_title()


@pytest.mark.parametrize("cuts", [None, 4])
def test_plot_voxel_map_is_grey_without_significant_voxels(cuts):
    grid, in_lesion = make_ball_grid("identity")
    is_significant = np.zeros_like(in_lesion)
    figure, ax = plt.subplots()
    plot_voxel_map(1.0 + in_lesion, grid, significant=is_significant, cuts=cuts, ax=ax)
    assert np.ptp(render_rgb(figure), axis=2).max() == 0
    assert "No significant voxels" in ax.get_title()


def test_plot_voxel_map_reports_empty_outline_in_title():
    image = plot_voxel_map(VALUES, GRID, outline=np.zeros(60))
    assert "No voxel is outlined" in image.axes.get_title()


def test_plot_voxel_map_limits_colorbar_width_on_wide_axes():
    figure, ax = plt.subplots(figsize=(20, 20))
    colorbar = plot_voxel_map(VALUES, GRID, ax=ax).colorbar
    figure.draw_without_rendering()
    assert colorbar.ax.bbox.width / figure.dpi < 0.25


@pytest.mark.parametrize(
    ("invalid_arguments", "expected_message"),
    [
        ({"values": VOLUME}, r"values must have shape \(60,\)"),
        ({"index": 3}, "spans 0 to 2"),
        ({"cuts": 0}, "cuts must be"),
        ({"cuts": 2.5}, "cuts must be"),
        ({"cuts": [40]}, "z = 40 misses the mask, which spans 0 to 6 mm"),
        ({"cuts": [np.nan]}, "misses the mask"),
        ({"cuts": 2, "index": 1}, "not both"),
        ({"significant": np.full(60, 0.5)}, "significant must hold booleans"),
        ({"underlay": VOLUME}, "underlay must have shape"),
        ({"underlay": GRID}, "3-D image"),
    ],
)
def test_plot_voxel_map_rejects_invalid_arguments_before_drawing(
    invalid_arguments, expected_message
):
    arguments = {"values": VALUES, "grid": GRID} | invalid_arguments
    with pytest.raises(ValueError, match=expected_message):
        plot_voxel_map(**arguments)
    assert not plt.get_fignums()


@pytest.mark.parametrize("orientation", VOXEL_AXES)
def test_plot_glass_brain_draws_signed_lesion_at_its_world_coordinates(orientation):
    grid, in_lesion = make_ball_grid(orientation)
    values = np.where(in_lesion, -1.0, 0.0)
    display = plot_glass_brain(values, grid, significant=in_lesion, cmap="bwr_r")
    axial_ax = display.axes["z"].ax
    assert_allclose(locate_red_centroid(axial_ax), LESION_CENTRE[:2], atol=3)


def test_plot_glass_brain_is_grey_without_significant_voxels():
    grid, in_lesion = make_ball_grid("identity")
    figure, ax = plt.subplots()
    plot_glass_brain(1.0 + in_lesion, grid, significant=np.zeros_like(in_lesion), ax=ax)
    assert np.ptp(render_rgb(figure), axis=2).max() == 0
    assert "No significant voxels" in ax.get_title()


def test_plot_glass_brain_rejects_grid_of_unknown_orientation(unoriented_field):
    with pytest.raises(ValueError, match="does not say how it is oriented"):
        plot_glass_brain(np.ones(64), unoriented_field)


@pytest.mark.parametrize("figsize", [None, (12, 7)])
def test_plots_with_colorbars_do_not_overlap_in_subplot_grid(figsize):
    grid, y, in_lesion = make_tensor_fields(4, random_state=0)
    tensor_model = GeodesicMeanDifference(grid.space).fit(grid.tensors, y)
    matrix_model = GeodesicMeanDifference(SPDMatrices(30))
    matrix_model.fit([np.eye(30), np.eye(30) + 0.1], ["control", "patient"])
    channel_names = [f"Frontal_Superior_{index}" for index in range(30)]

    figure, axes = plt.subplots(2, 3, figsize=figsize)
    axes = axes.ravel()
    plot_tensor_difference(tensor_model, grid, "md", outline=in_lesion, ax=axes[0])
    plot_tensor_difference(
        tensor_model, grid, cuts=6, significant=in_lesion, ax=axes[1]
    )
    plot_tensor_glyphs(grid.tensors[0], grid, ax=axes[2])
    plot_covariance_change(matrix_model, channels=channel_names, ax=axes[3])
    plot_covariance_change(matrix_model, p_values=np.eye(30), ax=axes[4])
    plot_voxel_map(1e-3 * in_lesion, grid, label="Mean diffusivity (mm²/s)", ax=axes[5])
    figure.draw_without_rendering()

    assert_axes_disjoint(axes)
    for ax in axes:
        colorbar_label = ax.child_axes[-1].yaxis.label
        assert_texts_disjoint([ax.title, colorbar_label])
