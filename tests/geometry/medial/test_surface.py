import numpy as np
import pytest
import pyvista
from medial_models import load_hippocampi
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

from geomstats_msvm import (
    EllipticalGrid,
    MedialModel,
    deformed_ellipsoid,
    implied_surface,
    make_ellipsoid_complexes,
    read_medial_model,
    sreps_from_mreps,
    write_surface,
)
from geomstats_msvm.geometry.medial.boundary import make_tip_mesh

SEMI_AXES = np.array([1.0, 0.4, 0.25])


def make_ellipsoid_mrep(u, v):
    """Return Blum's atoms of the ellipsoid, at coordinates (u, v) of the unit disc."""
    u, v = np.ravel(u), np.ravel(v)
    up_tips = SEMI_AXES * np.c_[u, v, np.sqrt(1 - u**2 - v**2)]
    positions = up_tips * (1 - SEMI_AXES[2] ** 2 / SEMI_AXES**2)
    radii = np.linalg.norm(up_tips - positions, axis=1, keepdims=True)
    up_directions = (up_tips - positions) / radii
    return np.c_[positions, radii, up_directions, up_directions * [1, 1, -1]]


def list_ellipsoid_layouts():
    """List m-reps of one ellipsoid, in other layouts than `deformed_ellipsoid` uses."""
    x, y = np.meshgrid(np.linspace(-1, 1, 7), np.linspace(-1, 1, 3), indexing="ij")
    rectangular_mrep = make_ellipsoid_mrep(0.85 * x, 0.45 * y)
    rounded_mrep = make_ellipsoid_mrep(
        0.85 * x, 0.85 * y * np.sqrt(1 - (0.85 * x) ** 2)
    )

    elliptical_grid = EllipticalGrid(24, 2)
    line_angles = np.arange(24)[:, None] * np.pi / 12
    step_fractions = np.array([0, 0.5, 1])
    u, v = np.empty((2, elliptical_grid.n_atoms))
    u[elliptical_grid.table] = 0.9 * np.cos(line_angles) * (0.9 + 0.1 * step_fractions)
    v[elliptical_grid.table] = 0.9 * np.sin(line_angles) * step_fractions
    return [
        pytest.param(rectangular_mrep, (7, 3), id="rectangular"),
        pytest.param(rounded_mrep, (7, 3), id="rounded"),
        pytest.param(make_ellipsoid_mrep(u, v), elliptical_grid, id="elliptical"),
    ]


def convert_to_pyvista(surface):
    return pyvista.PolyData.from_regular_faces(surface.vertices, surface.faces)


def assert_watertight(surface):
    """Assert that each edge occurs once in each direction, and the mesh is a sphere."""
    n_vertices = len(surface.vertices)
    edge_starts = surface.faces.ravel()
    edge_ends = np.roll(surface.faces, -1, axis=1).ravel()
    forward_keys = np.unique(edge_starts * n_vertices + edge_ends)
    backward_keys = np.unique(edge_ends * n_vertices + edge_starts)
    assert len(forward_keys) == len(edge_starts)
    assert_array_equal(forward_keys, backward_keys)
    n_edges = len(forward_keys) // 2
    assert n_vertices - n_edges + len(surface.faces) == 2
    assert surface.volume > 0


@pytest.mark.parametrize(("mrep", "grid"), list_ellipsoid_layouts())
def test_implied_surface_recovers_ellipsoid_within_two_percent(mrep, grid):
    surface = implied_surface(mrep, grid)
    assert_allclose(np.linalg.norm(surface.vertices / SEMI_AXES, axis=1), 1, atol=0.02)
    assert_allclose(surface.volume, 4 / 3 * np.pi * SEMI_AXES.prod(), rtol=0.02)


def test_implied_surface_of_coarse_model_predicts_tips_of_fine_model():
    coarse_surface = implied_surface(deformed_ellipsoid(0.2, 0.4, 0.2))
    fine_mrep = deformed_ellipsoid(0.2, 0.4, 0.2, grid=(31, 15))
    fine_tips = pyvista.PolyData(
        fine_mrep[:, :3] + fine_mrep[:, 3:4] * fine_mrep[:, 4:7]
    )
    measured_tips = fine_tips.compute_implicit_distance(
        convert_to_pyvista(coarse_surface)
    )
    assert np.abs(measured_tips["implicit_distance"]).max() < 0.01


def test_implied_surface_of_uniform_slab_has_its_thickness():
    mrep = deformed_ellipsoid()
    mrep[:, 3:] = [0.1, 0, 0, 1, 0, 0, -1]
    heights = implied_surface(mrep, grid=(7, 3)).vertices[:, 2]
    assert_allclose([heights.min(), heights.max()], [-0.1, 0.1], rtol=0.1)


def test_implied_surface_with_like_moves_oppositely_for_opposite_changes():
    mrep = deformed_ellipsoid(0.25, 0.3, 0.25)
    reference = implied_surface(mrep)
    for seed in range(3):
        change = np.zeros_like(mrep)
        change[:, :4] = np.random.default_rng(seed).normal(0, 0.005, (21, 4))
        forward_surface = implied_surface(mrep + change, like=reference)
        backward_surface = implied_surface(mrep - change, like=reference)
        correlations = np.corrcoef(
            forward_surface.signed_distance(reference),
            backward_surface.signed_distance(reference),
        )
        assert correlations[0, 1] < -0.9


@pytest.mark.parametrize("grid", [(2, 2), (3, 8), (40, 20), EllipticalGrid(8, 1)])
@pytest.mark.parametrize(
    "column_order", [np.r_[:10], np.r_[:4, 7:10, 4:7]], ids=["up first", "down first"]
)
def test_implied_surface_is_watertight_and_interpolates_tips(grid, column_order):
    model = MedialModel(deformed_ellipsoid(0.2, 0.5, 0.1, grid)[:, column_order], grid)
    surface = implied_surface(model)
    assert_watertight(surface)
    assert_allclose(surface.vertices[: len(model.tips)], model.tips, atol=1e-8)


def test_implied_surface_commutes_with_pose_and_units():
    mrep = deformed_ellipsoid(0.2, 0.5, 0.1)
    rotation = Rotation.random(random_state=0)
    moved_mrep = np.c_[
        1e-6 * (rotation.apply(mrep[:, :3]) + 5),
        1e-6 * mrep[:, 3],
        rotation.apply(mrep[:, 4:7]),
        rotation.apply(mrep[:, 7:]),
    ]
    expected = rotation.apply(implied_surface(mrep).vertices) + 5
    assert_allclose(1e6 * implied_surface(moved_mrep).vertices, expected, atol=1e-7)


def test_surface_signed_distance_matches_vtk():
    reference = implied_surface(deformed_ellipsoid())
    surface = implied_surface(deformed_ellipsoid(bend=0.1, twist=0.3))
    measured_mesh = convert_to_pyvista(surface).compute_implicit_distance(
        convert_to_pyvista(reference)
    )
    expected = measured_mesh["implicit_distance"]
    assert np.ptp(expected) > 0.1
    assert_allclose(surface.signed_distance(reference), expected, atol=3e-3)


def test_surface_vertex_values_maps_spokes_and_atoms_to_their_patches():
    mrep = deformed_ellipsoid()
    surface = implied_surface(mrep)
    spoke_indices = np.arange(58)
    assert_array_equal(surface.vertex_values(spoke_indices)[:58], spoke_indices)
    atom_x_by_vertex = surface.vertex_values(mrep[:, 0])
    assert np.corrcoef(atom_x_by_vertex, surface.vertices[:, 0])[0, 1] > 0.97
    with pytest.raises(ValueError, match=r"atom \(21\), spoke \(58\)"):
        surface.vertex_values(np.arange(20))


@pytest.mark.parametrize("extension", [".vtp", ".VTK"])
def test_write_surface_round_trips_through_vtk(tmp_path, extension):
    surface = implied_surface(deformed_ellipsoid(bend=0.2))
    path = tmp_path / f"surface{extension}"
    special_name = 'p < 0.05 & "µ"'
    atom_mask = np.arange(21) > 9
    heights = surface.vertices[:, 2]

    write_surface(path, surface, {special_name: atom_mask, "z": heights})

    mesh = pyvista.read(path)
    assert_array_equal(mesh.points, surface.vertices)
    assert_array_equal(mesh.regular_faces, surface.faces)
    assert_array_equal(mesh["z"], heights)
    assert_array_equal(mesh[special_name][:21], atom_mask)
    with pytest.raises(ValueError, match=r"\.vtp or \.vtk"):
        write_surface(tmp_path / "surface.stl", surface)


def test_implied_surface_of_complex_concatenates_surfaces_of_objects():
    X, _, grid = make_ellipsoid_complexes(2, random_state=0)
    surface = implied_surface(X[0], grid)
    mrep_by_object = grid.split(X[0])
    first_surface = implied_surface(mrep_by_object["first"])
    second_surface = implied_surface(mrep_by_object["second"])

    expected_vertices = np.vstack([first_surface.vertices, second_surface.vertices])
    assert_allclose(surface.vertices, expected_vertices, atol=1e-6)
    assert_allclose(surface.volume, first_surface.volume + second_surface.volume)
    assert_array_equal(
        surface.vertex_values(grid.atom_objects == "second"),
        np.arange(len(surface.vertices)) >= len(first_surface.vertices),
    )
    assert_allclose(implied_surface(X[0], like=surface).vertices, surface.vertices)
    with pytest.raises(ValueError, match="reference has the objects"):
        surface.signed_distance(first_surface)


def test_implied_surface_of_real_models_is_watertight(shared_data):
    models = [read_medial_model(path) for path in shared_data.glob("m3d-slicer/*.m3d")]
    archive = np.load(shared_data / "hippocampus-sreps" / "hippocampus.npz")
    sreps = sreps_from_mreps(
        archive["X"],
        up_lengths=archive["r_up"],
        down_lengths=archive["r_down"],
        crest=archive["crest"],
    )
    for model in [*models, *sreps[::40]]:
        surface = implied_surface(model)
        assert_watertight(surface)
        assert_allclose(surface.volume, convert_to_pyvista(surface).volume)


def test_implied_surface_knots_fold_no_triangle_of_real_models(shared_data):
    for mrep in load_hippocampi(shared_data).repaired[[9, 34]]:
        model = MedialModel(mrep)
        initial_mesh = make_tip_mesh(model.tips, model.grid)
        optimised_knots = implied_surface(model, min_vertices=1).knots
        initial_volumes = np.linalg.det(initial_mesh.vertices[initial_mesh.faces])
        optimised_volumes = np.linalg.det(optimised_knots[initial_mesh.faces])
        assert (initial_volumes * optimised_volumes > 0).all()


def test_implied_surface_recovers_slicer_ellipsoid(shared_data):
    model = read_medial_model(shared_data / "m3d-slicer" / "mcfEll.m3d")
    centre = model.tips.mean(axis=0)

    def compute_quadratic_terms(points):
        offsets = points - centre
        return np.einsum("ni,nj->nij", offsets, offsets).reshape(-1, 9)

    tip_terms = compute_quadratic_terms(model.tips)
    quadric_coefficients = np.linalg.lstsq(tip_terms, np.ones(66), rcond=None)[0]
    for surface in (implied_surface(model), implied_surface(model.mrep)):
        squared_radii = compute_quadratic_terms(surface.vertices) @ quadric_coefficients
        assert_allclose(np.sqrt(squared_radii), 1, atol=0.02)
