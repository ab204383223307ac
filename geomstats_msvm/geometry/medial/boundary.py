"""The closed boundary that the spoke tips of a medial model imply."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.geometry.medial.grids import MedialGrid
from geomstats_msvm.geometry.medial.spherical_spline import SphericalSpline
from geomstats_msvm.geometry.vectors import normalise_vectors

#: More tips than this already form a fine mesh, and a spline would be slow.
MAX_SPLINE_POINTS = 1500
# A crest spoke is at most this many radii long, in case its ray grazes the surface.
_MAX_CREST_LENGTH_RATIO = 2.0
# The rim's height on the sphere is its thickness relative to the maximum. The lower
# bound separates the rim's knots from the crest's,
_MIN_RIM_HEIGHT = 0.1
# and the upper bound separates the inner knots from each other.
_MAX_RIM_HEIGHT = 0.7
# Two directions whose sum is shorter are opposite, up to the rounding of a file.
_OPPOSITE_SPOKES_ATOL = 1e-6
# Newton's method starts near the crest, so it needs few steps.
_N_NEWTON_STEPS = 8
# The corners of the two triangles, for each of the two diagonals of a quadrilateral.
_QUAD_TRIANGULATIONS = np.array([[[0, 1, 2], [0, 2, 3]], [[1, 2, 3], [1, 3, 0]]])
# Triangles whose sizes agree to this many decimals are tied.
_TRIANGLE_SIZE_DECIMALS = 12


class SphereMesh(NamedTuple):
    """A closed triangle mesh whose vertices lie on the unit sphere."""

    #: Shape [n_vertices, 3].
    vertices: Array
    #: Indices of vertices, shape=[n_faces, 3].
    faces: Array


def make_tip_mesh(tips: Array, grid: MedialGrid) -> SphereMesh:
    """Map spoke tips, shape=[n_tips, 3], to the unit sphere and triangulate them.

    The tips are those of the up spokes, the down spokes and, optionally, the crest
    spokes. The faces depend only on the grid.
    """
    n_atoms = grid.n_atoms
    up_tips = tips[:n_atoms]
    down_tips = tips[n_atoms : 2 * n_atoms]
    thicknesses = np.linalg.norm(up_tips - down_tips, axis=1)
    if not thicknesses.any():
        raise ValueError("The model has no volume: its up and down spokes coincide.")
    relative_rim_thickness = thicknesses[grid.rim].mean() / thicknesses.max()
    rim_height = np.clip(relative_rim_thickness, _MIN_RIM_HEIGHT, _MAX_RIM_HEIGHT)
    return SphereMesh(
        vertices=_map_spokes_to_sphere(grid, rim_height)[: len(tips)],
        faces=_triangulate_tips(grid, has_crest=len(tips) == grid.n_spokes),
    )


def _triangulate_tips(grid: MedialGrid, has_crest: bool) -> Array:
    """Return the faces of a closed mesh on the spoke tips, shape=[n_faces, 3]."""
    up_ring = grid.rim
    down_ring = up_ring + grid.n_atoms
    crest_ring = 2 * grid.n_atoms + np.arange(len(up_ring))
    rings = [up_ring, crest_ring, down_ring] if has_crest else [up_ring, down_ring]
    band_quads = [
        np.column_stack([np.roll(upper, -1), upper, lower, np.roll(lower, -1)])
        for upper, lower in pairwise(rings)
    ]
    up_quads = grid.quads
    down_quads = up_quads[:, ::-1] + grid.n_atoms
    quads = np.concatenate([up_quads, down_quads, *band_quads])

    # Split each quadrilateral along the diagonal that maximises its smaller triangle.
    typical_rim_height = (_MIN_RIM_HEIGHT + _MAX_RIM_HEIGHT) / 2
    typical_vertices = _map_spokes_to_sphere(grid, typical_rim_height)
    candidates = quads[:, _QUAD_TRIANGULATIONS]
    triangle_sizes = np.abs(np.linalg.det(typical_vertices[candidates]))
    smaller_sizes = triangle_sizes.min(axis=2).round(_TRIANGLE_SIZE_DECIMALS)
    best_diagonals = smaller_sizes.argmax(axis=1)
    return candidates[np.arange(len(quads)), best_diagonals].reshape(-1, 3)


def _map_spokes_to_sphere(grid: MedialGrid, rim_height: float) -> Array:
    """Return a unit vector for each spoke, shape=[n_spokes, 3].

    Up spokes map to the northern hemisphere, down spokes to the southern one, and crest
    spokes to the equator.
    """
    planar_coordinates = np.sqrt(1 - rim_height**2) * grid.disc
    heights = np.sqrt(1 - (planar_coordinates**2).sum(axis=1))
    up_points = np.column_stack([planar_coordinates, heights])
    down_points = up_points * [1, 1, -1]
    crest_points = normalise_vectors(up_points[grid.rim] * [1, 1, 0])
    return np.concatenate([up_points, down_points, crest_points])


def estimate_crest_spokes(mrep: Array, grid: MedialGrid) -> Array:
    """Estimate crest spokes, shape=[n_rim, 7], for an m-rep, shape=[n_atoms, 10].

    Each runs along the bisector of its atom's spokes, to the smooth surface through
    the up and down tips. It is one to two radii long.
    """
    rim_atoms = mrep[grid.rim]
    bases = rim_atoms[:, :3]
    radii = rim_atoms[:, 3:4]
    direction_sums = rim_atoms[:, 4:7] + rim_atoms[:, 7:]

    outward_directions = _compute_outward_directions(mrep, grid)
    # Opposite spokes have no bisector, and an inward bisector cannot close the surface.
    outward_components = (direction_sums * outward_directions).sum(
        axis=1, keepdims=True
    )
    directions = np.where(
        outward_components > _OPPOSITE_SPOKES_ATOL,
        normalise_vectors(direction_sums),
        outward_directions,
    )
    if 2 * grid.n_atoms > MAX_SPLINE_POINTS:
        return np.column_stack([bases, radii, directions])

    spline = _fit_spline_without_crest(mrep, grid)
    up_knots = spline.knots[grid.rim]
    down_knots = spline.knots[grid.rim + grid.n_atoms]
    crest_tips = _intersect_rays(
        spline,
        origins=bases,
        directions=directions,
        initial_sphere_points=normalise_vectors(up_knots + down_knots),
    )
    lengths = ((crest_tips - bases) * directions).sum(axis=1, keepdims=True)
    lengths = np.clip(lengths, radii, _MAX_CREST_LENGTH_RATIO * radii)
    return np.column_stack([bases, lengths, directions])


def _fit_spline_without_crest(mrep: Array, grid: MedialGrid) -> SphericalSpline:
    """Fit the surface through the up and down tips of an m-rep."""
    positions = mrep[:, :3]
    radii = mrep[:, 3:4]
    up_tips = positions + radii * mrep[:, 4:7]
    down_tips = positions + radii * mrep[:, 7:]
    tips = np.vstack([up_tips, down_tips])
    mesh = make_tip_mesh(tips, grid)
    return SphericalSpline(knots=mesh.vertices, points=tips, triangles=mesh.faces)


def _intersect_rays(
    spline: SphericalSpline,
    origins: Array,
    directions: Array,
    initial_sphere_points: Array,
) -> Array:
    """Find where rays meet a surface, by Newton's method; shape=[n_rays, 3]."""
    # These project onto the plane perpendicular to each ray.
    projections = np.eye(3) - directions[:, :, None] * directions[:, None]
    sphere_points = initial_sphere_points
    for _ in range(_N_NEWTON_STEPS):
        derivatives = spline.compute_derivatives(sphere_points)
        residuals = (origins - spline(sphere_points))[:, None] @ projections
        jacobians = derivatives.surface_tangents @ projections
        steps = residuals @ np.linalg.pinv(jacobians) @ derivatives.sphere_tangents
        sphere_points = normalise_vectors(sphere_points + steps[:, 0])
    return spline(sphere_points)


def _compute_outward_directions(mrep: Array, grid: MedialGrid) -> Array:
    """Compute the unit vectors that leave the sheet at its rim, shape=[n_rim, 3]."""
    rim_atoms = mrep[grid.rim]
    rim_positions = rim_atoms[:, :3]
    sheet_normals = normalise_vectors(rim_atoms[:, 4:7] - rim_atoms[:, 7:])
    rim_edges = normalise_vectors(np.roll(rim_positions, -1, axis=0) - rim_positions)
    rim_tangents = rim_edges + np.roll(rim_edges, 1, axis=0)
    directions = normalise_vectors(np.cross(rim_tangents, sheet_normals))

    # Choose the common sign that points away from the centres of the adjacent quads.
    corners = mrep[grid.quads, :3]
    corner_offsets = corners - corners.mean(axis=1, keepdims=True)
    atom_offsets = np.zeros((grid.n_atoms, 3))
    np.add.at(atom_offsets, grid.quads, corner_offsets)
    outward_sign = np.copysign(1, (directions * atom_offsets[grid.rim]).sum())
    return outward_sign * directions
