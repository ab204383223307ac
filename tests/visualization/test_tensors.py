import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import CenteredNorm
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from geomstats_msvm import (
    GeodesicMeanDifference,
    TangentDWD,
    VoxelGrid,
    make_tensor_fields,
)
from geomstats_msvm.visualization import (
    plot_tensor_change,
    plot_tensor_difference,
    plot_tensor_glyphs,
)

GRID = VoxelGrid(np.ones((4, 5, 3)), np.diag([-1, 2, 3, 1]))


def make_uniform_field(eigenvalues, angle=0):
    """Repeat one tensor, rotated by `angle` degrees about z, in every voxel."""
    rotation = Rotation.from_euler("z", angle, degrees=True).as_matrix()
    tensor = rotation @ np.diag(eigenvalues) @ rotation.T
    return np.tile(tensor, (GRID.n_voxels, 1, 1))


@pytest.mark.parametrize(
    ("end_eigenvalues", "measure", "expected_change"),
    [
        ([4, 1, 1], "fa", 0.5**0.5),
        ([4, 1, 1], "md", 0),
        ([4, 1, 1], "ad", 100),
        ([4, 1, 1], "rd", -50),
        ([3, 3, 3], "fa", 0),
        ([3, 3, 3], "md", 50),
    ],
)
def test_plot_tensor_change_matches_closed_form(
    end_eigenvalues, measure, expected_change
):
    start_field = make_uniform_field([2, 2, 2])
    end_field = make_uniform_field(end_eigenvalues)
    image = plot_tensor_change(start_field, end_field, GRID, measure)
    assert_allclose(image.get_array(), expected_change, atol=1e-12)
    assert image.norm(0) == 0.5


def test_plot_tensor_change_distance_shows_rotation_and_masks_singular_tensor():
    start_field = make_uniform_field([4, 1, 1])
    start_field[0] = 0
    end_field = make_uniform_field([4, 1, 1], angle=90)
    image = plot_tensor_change(start_field, end_field, GRID, "distance", index=0)

    assert image.get_array().count() == 19
    assert_allclose(image.get_array().compressed(), 2**0.5 * np.log(4))


def test_plot_tensor_change_does_not_scale_colours_to_rounding_error():
    start_field = make_uniform_field([3, 1, 1])
    image = plot_tensor_change(start_field, start_field * (1 + 1e-13), GRID, "md")
    assert_allclose(image.norm(image.get_array()), 0.5, atol=1e-6)


def test_plot_tensor_change_accepts_norm():
    field = make_uniform_field([3, 1, 1])
    norm = CenteredNorm(halfrange=300)
    image = plot_tensor_change(field, 2 * field, GRID, "md", norm=norm)
    assert image.get_clim() == (-300, 300)
    assert image.get_cmap().name == "RdBu_r"


def test_plot_tensor_change_rejects_unknown_measure_before_drawing():
    field = make_uniform_field([1, 1, 1])
    with pytest.raises(ValueError, match="measure must"):
        plot_tensor_change(field, field, GRID, "mode")
    assert not plt.get_fignums()


def test_plot_tensor_difference_shows_class_means_or_direction_as_titled():
    population, y, in_lesion = make_tensor_fields(4, (6, 6, 4), random_state=0)
    # The subjects' scales have a geometric mean of 1 in each class.
    subject_scales = np.array([0.9, 1 / 0.9, 0.8, 1 / 0.8])
    X = subject_scales[:, None, None, None] * population.tensors[0]
    X[2:, in_lesion] *= 1.25
    labels = np.array(["$^$", "ill"])[y]

    means = GeodesicMeanDifference(population.space).fit(X, labels)
    image = plot_tensor_difference(means, population, "rd", significant=in_lesion)
    assert image.get_array().count() > 0
    assert_allclose(image.get_array().compressed(), 25, rtol=1e-6)
    expected_title = "Difference between the class means\nFrom $^$ to ill"
    assert image.axes.get_title().startswith(expected_title)
    image.figure.canvas.draw()

    direction = TangentDWD(population.space).fit(X, labels).separating_geodesic()
    image = plot_tensor_difference(direction, population)
    assert image.axes.get_title().startswith("The classifier's direction")

    with pytest.raises(ValueError, match="grid's 60 tensors"):
        plot_tensor_difference(means, GRID)


@pytest.mark.parametrize("order", ["nifti", "tortoise", "mrtrix"])
def test_plot_tensor_glyphs_uses_world_axes_on_oblique_permuted_grid(order):
    rotation = Rotation.from_rotvec([0.2, -0.1, 0.3]).as_matrix()
    voxel_axes = rotation[:, [2, 0, 1]] * [1, -1, 1]
    affine = np.eye(4)
    affine[:3, :3] = voxel_axes * [1, 2, 3]
    field = make_uniform_field([4, 1, 1], angle=30)
    # MRtrix stores tensors in world axes, and the other formats in voxel axes.
    stored_field = field if order == "mrtrix" else voxel_axes.T @ field @ voxel_axes

    (glyphs,) = plot_tensor_glyphs(stored_field, VoxelGrid(GRID.mask, affine, order))
    assert_allclose(glyphs.get_angles() % 180, 30)


@pytest.mark.parametrize(
    ("order", "x_step", "expected_angle"),
    [("fsl", -1, 150), ("fsl", 1, 150), ("mrtrix", -1, 30), ("mrtrix", 1, 30)],
)
def test_plot_tensor_glyphs_uses_world_axes_on_flipped_grid(
    order, x_step, expected_angle
):
    grid = VoxelGrid(GRID.mask, np.diag([x_step, 2, 3, 1]), order)
    field = make_uniform_field([4e-3, 1e-3, 2e-3], angle=30)
    filled_glyphs, outlined_glyphs = plot_tensor_glyphs(field, grid, overlay=field / 2)

    assert_allclose(filled_glyphs.get_angles() % 180, expected_angle)
    assert_allclose(filled_glyphs.get_widths(), 1)
    assert_allclose(filled_glyphs.get_heights(), 0.25)
    assert_allclose(outlined_glyphs.get_widths(), 0.5)
    assert_allclose(filled_glyphs.get_offsets()[-1], [3 * x_step, 8])


def test_plot_tensor_glyphs_scale_is_unaffected_by_invalid_and_huge_tensors():
    field = make_uniform_field([4, 1, 1])
    field[1] = np.nan
    field[4] = 0
    field[7] *= 1e6
    (glyphs,) = plot_tensor_glyphs(field, GRID, index=1)
    assert_allclose(glyphs.get_widths(), [0, 0] + [1] * 18)


def test_plot_tensor_glyphs_rejects_unknown_axis_before_drawing():
    with pytest.raises(ValueError, match="axis must"):
        plot_tensor_glyphs(make_uniform_field([1, 1, 1]), GRID, axis="k")
    assert not plt.get_fignums()
