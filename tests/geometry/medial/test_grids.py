import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.linalg import block_diag
from scipy.spatial.distance import cdist

from geomstats_msvm import EllipticalGrid, MultiObjectGrid, RectangularGrid

GRIDS = [
    RectangularGrid(2, 2),
    RectangularGrid(3, 8),
    RectangularGrid(5, 5),
    EllipticalGrid(4, 1),
    EllipticalGrid(10, 3),
    EllipticalGrid(24, 2, order="lines"),
]
GRID_BY_OBJECT = {
    "a": RectangularGrid(4, 3),
    "b": EllipticalGrid(8, 2),
    "c": EllipticalGrid(12, 1, order="lines"),
}


def test_elliptical_grid_table_matches_formula_for_each_order():
    lines_table = EllipticalGrid(24, 2, order="lines").table
    spine_table = EllipticalGrid(24, 2, order="spine").table
    for line in range(24):
        spine_atom = min(line, 24 - line)
        assert lines_table[line, 0] == 3 * spine_atom
        assert spine_table[line, 0] == spine_atom
        first_outer_atom = 3 * line + 1 if line <= 12 else 39 + 2 * (line - 13)
        assert_array_equal(lines_table[line, 1:], first_outer_atom + np.arange(2))
        assert_array_equal(spine_table[line, 1:], 13 + 2 * line + np.arange(2))


@pytest.mark.parametrize("grid", GRIDS, ids=repr)
def test_grid_rim_is_oriented_boundary_of_quads(grid):
    directed_edges = {
        (quad[corner - 1], quad[corner])
        for quad in grid.quads.tolist()
        for corner in range(4)
    }
    boundary_edges = {
        edge for edge in directed_edges if edge[::-1] not in directed_edges
    }
    assert boundary_edges == set(zip(grid.rim, np.roll(grid.rim, -1), strict=True))


@pytest.mark.parametrize("grid", GRIDS, ids=repr)
def test_grid_symmetries_are_distinct_and_preserve_quads(grid):
    permutations = list(grid.symmetries.values())
    assert_array_equal(permutations[0], np.arange(grid.n_atoms))
    assert len(np.unique(permutations, axis=0)) == len(permutations) >= 4
    expected_quads = {frozenset(quad) for quad in grid.quads}
    for permutation in permutations:
        assert {frozenset(quad) for quad in permutation[grid.quads]} == expected_quads


def test_rectangular_grid_adjacency_connects_atoms_one_step_apart():
    atom_coordinates = np.argwhere(np.ones((4, 5)))
    expected = cdist(atom_coordinates, atom_coordinates, metric="cityblock") == 1
    assert_array_equal(RectangularGrid(4, 5).adjacency(20).toarray(), expected)


@pytest.mark.parametrize("grid", GRID_BY_OBJECT.values(), ids=repr)
def test_grid_adjacency_forms_disc_of_atoms_and_sphere_of_spokes(grid):
    atom_adjacency = grid.adjacency(grid.n_atoms).toarray()
    spoke_adjacency = grid.adjacency(grid.n_spokes).toarray()
    for adjacency in (atom_adjacency, spoke_adjacency):
        assert_array_equal(adjacency, adjacency.T)
        assert not adjacency.diagonal().any()

    # By Euler's formula, vertices - edges + faces is 1 for a disc and 2 for a sphere.
    n_atom_faces = len(grid.quads)
    n_spoke_faces = 2 * (n_atom_faces + len(grid.rim))
    assert grid.n_atoms - atom_adjacency.sum() / 2 + n_atom_faces == 1
    assert grid.n_spokes - spoke_adjacency.sum() / 2 + n_spoke_faces == 2

    is_up = grid.spoke_kinds == "up"
    is_down = grid.spoke_kinds == "down"
    assert not spoke_adjacency[np.ix_(is_up, is_down)].any()


@pytest.mark.parametrize("element", ["atom", "spoke"])
def test_multi_object_grid_keeps_objects_separate(element):
    def count_rows(grid):
        return getattr(grid, f"n_{element}s")

    grid = MultiObjectGrid(GRID_BY_OBJECT)
    blocks = [
        object_grid.adjacency(count_rows(object_grid)).toarray()
        for object_grid in GRID_BY_OBJECT.values()
    ]
    assert_array_equal(grid.adjacency(count_rows(grid)).toarray(), block_diag(*blocks))

    row_objects = getattr(grid, f"{element}_objects")
    for name, object_rows in grid.split(row_objects[:, None]).items():
        assert object_rows.ravel().tolist() == [name] * count_rows(GRID_BY_OBJECT[name])


def test_grid_adjacency_rejects_wrong_factor_count():
    with pytest.raises(ValueError, match="12 atoms and 34 spokes"):
        RectangularGrid(4, 3).adjacency(13)


@pytest.mark.parametrize(
    "objects", [{}, GRIDS, {1: (3, 3)}, {"a": MultiObjectGrid({"b": (3, 3)})}]
)
def test_multi_object_grid_rejects_invalid_objects(objects):
    with pytest.raises(ValueError, match="objects must"):
        MultiObjectGrid(objects)


@pytest.mark.parametrize(
    ("n_rows", "n_columns", "message"),
    [(1, 5, "n_rows"), (3, 2.5, "n_columns"), (10**6, 10**6, "limit")],
)
def test_rectangular_grid_rejects_invalid_size(n_rows, n_columns, message):
    with pytest.raises(ValueError, match=message):
        RectangularGrid(n_rows, n_columns)


def test_elliptical_grid_rejects_odd_line_count_and_unknown_order():
    with pytest.raises(ValueError, match="even"):
        EllipticalGrid(7, 2)
    with pytest.raises(ValueError, match="order"):
        EllipticalGrid(8, 2, order="rows")
