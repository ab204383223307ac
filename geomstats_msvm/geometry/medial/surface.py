"""The implied surface of a medial model, as a triangle mesh."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from geomstats_msvm._typing import Array
from geomstats_msvm.geometry.medial.boundary import (
    MAX_SPLINE_POINTS,
    SphereMesh,
    make_tip_mesh,
)
from geomstats_msvm.geometry.medial.grids import GridLike, MedialGrid
from geomstats_msvm.geometry.medial.model import MedialModel, as_model
from geomstats_msvm.geometry.medial.spherical_spline import SphericalSpline
from geomstats_msvm.geometry.vectors import normalise_vectors

# The limit on min_vertices, which bounds the memory that a mesh takes.
_MAX_VERTICES = 1_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Surface:
    """A closed triangle mesh for each object, as :func:`implied_surface` returns it.

    Attributes
    ----------
    vertices : ndarray, shape (n_vertices, 3)
        Those of each object in turn, beginning with the tips of its spokes.
    faces : ndarray, shape (n_faces, 3)
        Indices of vertices, anticlockwise as seen from outside.
    vertex_spokes : ndarray, shape (n_vertices,)
        The spoke to whose patch each vertex belongs.
    grid : MedialGrid
    knots : ndarray, shape (n_spokes, 3)
        The point of the unit sphere that the surface's spline maps to each tip.
    """

    vertices: Array
    faces: Array
    vertex_spokes: Array
    grid: MedialGrid
    knots: Array

    @property
    def normals(self) -> Array:
        """The outward unit normal at each vertex, shape (n_vertices, 3)."""
        first, second, third = self.vertices[self.faces.T]
        # A face normal's length is twice the face's area, so this weights by area.
        face_normals = np.cross(second - first, third - first)
        corner_vertices = self.faces.ravel()
        sums_by_axis = [
            np.bincount(corner_vertices, weights=components.repeat(3))
            for components in face_normals.T
        ]
        return normalise_vectors(np.array(sums_by_axis).T)

    @property
    def vertex_objects(self) -> Array:
        """The name of the object to which each vertex belongs."""
        return self.grid.spoke_objects[self.vertex_spokes]

    @property
    def volume(self) -> float:
        """The volume inside the surface."""
        return _compute_signed_volume(self.vertices, self.faces)

    def signed_distance(self, reference: Surface) -> Array:
        """Return each vertex's distance from another surface, positive outside it.

        The distance is that to the tangent plane at the reference's nearest
        vertex, so tangential displacement is ignored. In a complex, each object is
        measured from the reference's object of the same name. Create this surface with
        ``implied_surface(model, like=reference)``.
        """
        object_names = list(self.grid.objects)
        reference_names = list(reference.grid.objects)
        if object_names != reference_names:
            raise ValueError(
                f"reference has the objects {reference_names}, but this surface has "
                f"{object_names}."
            )
        nearest_indices = np.empty(len(self.vertices), dtype=int)
        for name in object_names:
            is_in_object = self.vertex_objects == name
            reference_indices = np.flatnonzero(reference.vertex_objects == name)
            tree = KDTree(reference.vertices[reference_indices])
            _, tree_indices = tree.query(self.vertices[is_in_object])
            nearest_indices[is_in_object] = reference_indices[tree_indices]
        offsets = self.vertices - reference.vertices[nearest_indices]
        return (offsets * reference.normals[nearest_indices]).sum(axis=1)

    def vertex_values(self, values: Any) -> Array:
        """Map values given per atom, per spoke or per vertex to the vertices.

        There is no interpolation: a vertex takes the value of its patch.
        """
        values = np.asarray(values)
        if values.dtype.kind not in "biuf" or values.ndim != 1:
            raise ValueError(
                f"values must be a 1-D array of numbers, not {values.dtype} of "
                f"shape {values.shape}."
            )
        n_vertices = len(self.vertices)
        if len(values) == n_vertices:
            return values.copy()
        if len(values) == self.grid.n_spokes:
            return values[self.vertex_spokes]
        if len(values) == self.grid.n_atoms:
            return values[self.grid.spoke_atoms[self.vertex_spokes]]
        raise ValueError(
            f"There are {len(values)} values, but there must be one for each atom "
            f"({self.grid.n_atoms}), spoke ({self.grid.n_spokes}) or vertex "
            f"({n_vertices})."
        )

    def __repr__(self) -> str:
        return f"Surface({len(self.vertices)} vertices, {self.grid})"


def implied_surface(
    model: Any,
    grid: GridLike | None = None,
    *,
    like: Surface | None = None,
    min_vertices: int = 3000,
) -> Surface:
    """Return the smooth, closed surface through a model's spoke tips and crest.

    The surface is a cubic radial spline on the sphere, whose knots are optimised to
    lower its bending energy. An m-rep closes along its rim atoms' bisectors.
    All models on one grid get the same number of vertices, in correspondence.
    A model of over 1500 spokes needs no spline: its tips are the vertices.
    A complex gives one mesh, with a closed part for each object.

    Parameters
    ----------
    model, grid
        As for :func:`write_medial_model`. The default grid is that of any ``like``.
    like : Surface, optional
        A surface on the same grid, whose knots this one reuses. Use it to compare
        shapes: their surfaces then differ only as their spoke tips do.
    min_vertices : int
        Triangles are subdivided until each object has at least this many vertices.

    Returns
    -------
    surface : Surface

    Examples
    --------
    >>> from geomstats_msvm import deformed_ellipsoid
    >>> surface = implied_surface(deformed_ellipsoid())
    >>> round(surface.volume / (4 / 3 * np.pi * 1 * 0.5 * 0.3), 2)
    1.0
    """
    if not min_vertices <= _MAX_VERTICES:
        raise ValueError(
            f"min_vertices is {min_vertices}; the limit is {_MAX_VERTICES}."
        )
    if like is not None and grid is None and not isinstance(model, MedialModel):
        grid = like.grid
    model = as_model(model, grid)
    if like is not None and like.grid != model.grid:
        raise ValueError(f"like lies on {like.grid}, but the model on {model.grid}.")

    knots_by_object = {} if like is None else model.grid.split(like.knots)
    meshes = [
        _make_object_mesh(object_model, knots_by_object.get(name), min_vertices)
        for name, object_model in model.objects.items()
    ]
    return _concatenate_meshes(meshes, model.grid)


class _ObjectMesh(NamedTuple):
    """The arrays of a `Surface` for one object, with indices counted from 0."""

    vertices: Array
    faces: Array
    vertex_spokes: Array
    knots: Array


def _make_object_mesh(
    model: MedialModel, fixed_knots: Array | None, min_vertices: int
) -> _ObjectMesh:
    """Mesh one object. Without `fixed_knots`, the spline optimises its knots."""
    tips = model.tips
    sphere_mesh = make_tip_mesh(tips, model.grid)
    if len(tips) > MAX_SPLINE_POINTS:
        return _ObjectMesh(
            vertices=tips,
            faces=_orient_faces_outward(tips, sphere_mesh.faces),
            vertex_spokes=np.arange(len(tips)),
            knots=sphere_mesh.vertices,
        )

    if fixed_knots is None:
        spline = SphericalSpline(sphere_mesh.vertices, tips, sphere_mesh.faces)
    else:
        spline = SphericalSpline(fixed_knots, tips, triangles=None)
    sphere_mesh = SphereMesh(vertices=spline.knots, faces=sphere_mesh.faces)
    while len(sphere_mesh.vertices) < min_vertices:
        sphere_mesh = _subdivide_mesh(sphere_mesh)

    vertices = spline(sphere_mesh.vertices)
    _, nearest_knots = KDTree(spline.knots).query(sphere_mesh.vertices)
    return _ObjectMesh(
        vertices=vertices,
        faces=_orient_faces_outward(vertices, sphere_mesh.faces),
        vertex_spokes=nearest_knots,
        knots=spline.knots,
    )


def _concatenate_meshes(meshes: list[_ObjectMesh], grid: MedialGrid) -> Surface:
    """Join the objects' meshes, offsetting their vertex and spoke indices."""
    faces_by_object = []
    spokes_by_object = []
    vertex_offset = 0
    spoke_offset = 0
    for mesh in meshes:
        faces_by_object.append(mesh.faces + vertex_offset)
        spokes_by_object.append(mesh.vertex_spokes + spoke_offset)
        vertex_offset += len(mesh.vertices)
        spoke_offset += len(mesh.knots)
    return Surface(
        vertices=np.concatenate([mesh.vertices for mesh in meshes]),
        faces=np.concatenate(faces_by_object),
        vertex_spokes=np.concatenate(spokes_by_object),
        grid=grid,
        knots=np.concatenate([mesh.knots for mesh in meshes]),
    )


def _subdivide_mesh(mesh: SphereMesh) -> SphereMesh:
    """Split each triangle into four, appending the edges' midpoints as vertices."""
    n_vertices = len(mesh.vertices)
    edge_starts = mesh.faces
    edge_ends = np.roll(mesh.faces, -1, axis=1)
    # Encode each edge as one integer, which is the same for both of its faces.
    edge_keys = np.minimum(edge_starts, edge_ends) * n_vertices
    edge_keys += np.maximum(edge_starts, edge_ends)
    unique_keys, edge_indices = np.unique(edge_keys.ravel(), return_inverse=True)
    first_ends, second_ends = np.divmod(unique_keys, n_vertices)
    midpoints = normalise_vectors(
        mesh.vertices[first_ends] + mesh.vertices[second_ends]
    )

    central_faces = n_vertices + edge_indices.reshape(-1, 3)
    corner_faces = np.stack(
        [mesh.faces, central_faces, np.roll(central_faces, 1, axis=1)], axis=-1
    )
    return SphereMesh(
        vertices=np.concatenate([mesh.vertices, midpoints]),
        faces=np.concatenate([corner_faces.reshape(-1, 3), central_faces]),
    )


def _orient_faces_outward(vertices: Array, faces: Array) -> Array:
    """Reverse all faces if they are clockwise as seen from outside."""
    if _compute_signed_volume(vertices, faces) < 0:
        return faces[:, ::-1]
    return faces


def _compute_signed_volume(vertices: Array, faces: Array) -> float:
    """Sum the signed volumes of the tetrahedra between each face and the centroid."""
    first, second, third = (vertices - vertices.mean(axis=0))[faces.T]
    return float(np.vdot(first, np.cross(second, third)) / 6)
