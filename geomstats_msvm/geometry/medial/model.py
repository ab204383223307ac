"""One medial model on its grid, and conversions between m-reps and s-reps."""

from typing import Any, NamedTuple

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.geometry.medial.boundary import estimate_crest_spokes
from geomstats_msvm.geometry.medial.grids import (
    MAX_ATOMS,
    EllipticalGrid,
    GridLike,
    MedialGrid,
    MultiObjectGrid,
    RectangularGrid,
    as_grid,
)
from geomstats_msvm.geometry.vectors import normalise_vectors

#: The position, the radius, and the up and down directions.
MREP_COLUMNS = 10
#: The base, the length and the direction.
SREP_COLUMNS = 7
#: Numbers up to this magnitude can be squared and summed without overflow.
MAX_MAGNITUDE = 1e100
# A direction that a file stores to three or four decimals is still a unit vector.
_UNIT_NORM_ATOL = 1e-3
# The true grid's flatness is near 1. A wrong one folds the sheet, and scores far less.
_MIN_FLATNESS = 0.6


class InvalidRow(NamedTuple):
    """An invalid atom or spoke."""

    #: Its index along every axis but the last.
    array_index: tuple[int, ...]
    #: What it has, such as "a length that is not positive".
    reason: str


class ModelsOnGrid(NamedTuple):
    """Validated m-reps or s-reps, and their grid."""

    points: Array
    grid: MedialGrid


class MedialModel:
    """One m-rep or s-rep with its grid, as the readers, writers and figures use it.

    Parameters
    ----------
    point : array-like, shape (n_atoms, 10) or (n_spokes, 7)
        An m-rep or an s-rep, such as a mean or a point on a geodesic.
    grid : MedialGrid or (n_rows, n_columns), optional
        By default, :func:`infer_grid` finds it.
    header : dict, optional
        Entries of an ``.m3d`` file that are not part of the shape.

    Attributes
    ----------
    srep : ndarray, shape (n_spokes, 7)
        See :func:`sreps_from_mreps` for the crest of an m-rep.
    mrep : ndarray, shape (n_atoms, 10)
        See :func:`mreps_from_sreps`.
    grid : MedialGrid
    header : dict
    objects : dict of str to MedialModel
        The objects of a complex, whose grid is a :class:`MultiObjectGrid`.

    Examples
    --------
    >>> from geomstats_msvm import deformed_ellipsoid
    >>> model = MedialModel(deformed_ellipsoid(twist=0.5))
    >>> model, model.srep.shape
    (MedialModel(RectangularGrid(n_rows=7, n_columns=3)), (58, 7))
    """

    def __init__(
        self, point: Any, grid: GridLike | None = None, header: dict | None = None
    ) -> None:
        validated = validate_on_grid(point, grid, "point")
        point = validated.points
        if point.ndim != 2:
            raise ValueError(f"point must be one model, but has shape {point.shape}.")
        self.grid = validated.grid
        is_mrep = point.shape[1] == MREP_COLUMNS
        self.srep = sreps_from_mreps(point, self.grid) if is_mrep else point
        self.header = dict(header or {})

    @property
    def mrep(self) -> Array:
        """The atoms, shape (n_atoms, 10)."""
        return mreps_from_sreps(self.srep, self.grid)

    @property
    def objects(self) -> dict[str, MedialModel]:
        """The model of each object of a complex, by name."""
        if not isinstance(self.grid, MultiObjectGrid):
            return dict.fromkeys(self.grid.objects, self)
        srep_by_object = self.grid.split(self.srep)
        return {
            name: MedialModel(srep_by_object[name], object_grid)
            for name, object_grid in self.grid.objects.items()
        }

    @property
    def tips(self) -> Array:
        """The boundary point of each spoke, shape (n_spokes, 3)."""
        return self.srep[:, :3] + self.srep[:, 3:4] * self.srep[:, 4:]

    def __repr__(self) -> str:
        return f"MedialModel({self.grid})"


def as_model(model: Any, grid: GridLike | None = None) -> MedialModel:
    """Return a `MedialModel` unchanged, or create one from an array."""
    if not isinstance(model, MedialModel):
        return MedialModel(model, grid)
    if grid is not None and as_grid(grid) != model.grid:
        raise ValueError(f"grid is {grid}, but the model lies on {model.grid}.")
    return model


def sreps_from_mreps(
    mreps: Any,
    grid: GridLike | None = None,
    *,
    up_lengths: Any = None,
    down_lengths: Any = None,
    crest: Any = None,
) -> Array:
    """Convert m-reps to s-reps, optionally with further measurements.

    Parameters
    ----------
    mreps : array-like, shape (..., n_atoms, 10)
    grid : MedialGrid or (n_rows, n_columns), optional
        By default, :func:`infer_grid` finds it.
    up_lengths, down_lengths : array-like, shape (..., n_atoms), optional
        By default, the radii.
    crest : array-like, shape (..., n_rim, 7), optional
        In the order of ``grid.rim``. By default each crest spoke runs along its
        atom's bisector to the smooth surface through the other spokes' tips.

    Returns
    -------
    sreps : ndarray, shape (..., n_spokes, 7)
        Up, down and crest spokes; the columns are base, length and direction.

    Examples
    --------
    >>> from geomstats_msvm import deformed_ellipsoid
    >>> sreps_from_mreps(deformed_ellipsoid(twist=[0, 1])).shape
    (2, 58, 7)
    """
    validated = validate_on_grid(mreps, grid, "mreps", column_counts=(MREP_COLUMNS,))
    mreps = validated.points
    grid = validated.grid
    if crest is None:
        crest = _estimate_crests(mreps, grid)

    sreps = np.empty((*mreps.shape[:-2], grid.n_spokes, SREP_COLUMNS))
    is_up = grid.spoke_kinds == "up"
    is_down = grid.spoke_kinds == "down"
    is_crest = grid.spoke_kinds == "crest"
    sreps[..., is_up, :] = mreps[..., :7]
    sreps[..., is_down, :4] = mreps[..., :4]
    sreps[..., is_down, 4:] = mreps[..., 7:]
    if up_lengths is not None:
        _validate_shape(up_lengths, "up_lengths", expected_shape=mreps.shape[:-1])
        sreps[..., is_up, 3] = up_lengths
    if down_lengths is not None:
        _validate_shape(down_lengths, "down_lengths", expected_shape=mreps.shape[:-1])
        sreps[..., is_down, 3] = down_lengths
    crest_shape = (*mreps.shape[:-2], len(grid.rim), SREP_COLUMNS)
    _validate_shape(crest, "crest", expected_shape=crest_shape)
    sreps[..., is_crest, :] = crest
    return _validate_points(sreps, "sreps")


def _estimate_crests(mreps: Array, grid: MedialGrid) -> Array:
    """Estimate the crest spokes of all objects of all m-reps, shape (..., n_rim, 7)."""
    mreps_by_object = grid.split(mreps.reshape(-1, grid.n_atoms, MREP_COLUMNS))
    crests_by_object = [
        [estimate_crest_spokes(mrep, object_grid) for mrep in mreps_by_object[name]]
        for name, object_grid in grid.objects.items()
    ]
    crests: Array = np.concatenate(crests_by_object, axis=1)
    return crests.reshape((*mreps.shape[:-2], -1, SREP_COLUMNS))


def _validate_shape(values: Any, name: str, expected_shape: tuple[int, ...]) -> None:
    if np.shape(values) != expected_shape:
        raise ValueError(
            f"{name} must have shape {expected_shape}, not {np.shape(values)}."
        )


def mreps_from_sreps(sreps: Any, grid: GridLike | None = None) -> Array:
    """Convert s-reps to m-reps, discarding the crest spokes.

    An atom lies midway between the bases of its up and down spokes. As in
    Pablo, its radius is the geometric mean of their lengths.

    Parameters
    ----------
    sreps : array-like, shape (..., n_spokes, 7)
    grid : MedialGrid or (n_rows, n_columns), optional
        By default, :func:`infer_grid` finds it.

    Returns
    -------
    mreps : ndarray, shape (..., n_atoms, 10)

    Examples
    --------
    >>> from geomstats_msvm import deformed_ellipsoid
    >>> mrep = deformed_ellipsoid(twist=1)
    >>> np.allclose(mreps_from_sreps(sreps_from_mreps(mrep)), mrep)
    True
    """
    validated = validate_on_grid(sreps, grid, "sreps", column_counts=(SREP_COLUMNS,))
    spoke_kinds = validated.grid.spoke_kinds
    up_spokes = validated.points[..., spoke_kinds == "up", :]
    down_spokes = validated.points[..., spoke_kinds == "down", :]
    positions = (up_spokes[..., :3] + down_spokes[..., :3]) / 2
    radii = np.sqrt(up_spokes[..., 3:4] * down_spokes[..., 3:4])
    return np.concatenate(
        [positions, radii, up_spokes[..., 4:], down_spokes[..., 4:]], axis=-1
    )


def infer_grid(points: Any) -> MedialGrid:
    """Infer the grid of m-reps or s-reps from their geometry.

    Of all grids of the right size, the true one has a sheet without folds:
    the normals at the corners of its quadrilaterals all point from the down spoke
    to the up spoke, or all the other way. If no grid does, a ValueError is raised.

    Parameters
    ----------
    points : array-like, shape (..., n_atoms, 10) or (..., n_spokes, 7)

    Returns
    -------
    grid : RectangularGrid or EllipticalGrid

    Examples
    --------
    >>> from geomstats_msvm import deformed_ellipsoid
    >>> infer_grid(deformed_ellipsoid(grid=(3, 8)))
    RectangularGrid(n_rows=3, n_columns=8)
    """
    points = _validate_points(points, "points")
    n_rows, n_columns = points.shape[-2:]
    candidate_grids = _list_candidate_grids(n_rows, is_mrep=n_columns == MREP_COLUMNS)
    flatness_scores = [_compute_flatness(points, grid) for grid in candidate_grids]
    if max(flatness_scores, default=0) < _MIN_FLATNESS:
        raise ValueError(
            f"No grid fits these models of shape {points.shape[-2:]}. Pass grid=, "
            "as (n_rows, n_columns), an EllipticalGrid or a complex's MultiObjectGrid."
        )
    return candidate_grids[int(np.argmax(flatness_scores))]


def validate_on_grid(
    points: Any,
    grid: GridLike | None,
    name: str,
    column_counts: tuple[int, ...] = (MREP_COLUMNS, SREP_COLUMNS),
) -> ModelsOnGrid:
    """Return a validated copy of models, and their grid, which is inferred if None.

    `name` is the argument that error messages refer to. `column_counts` lists the
    allowed lengths of the last axis.
    """
    points = _validate_points(points, name, column_counts)
    grid = infer_grid(points) if grid is None else as_grid(grid)
    is_mrep = points.shape[-1] == MREP_COLUMNS
    expected_n_rows = grid.n_atoms if is_mrep else grid.n_spokes
    if points.shape[-2] != expected_n_rows:
        raise ValueError(
            f"{name} has shape {points.shape}, but a model on {grid} has "
            f"{expected_n_rows} rows. Check the grid."
        )
    return ModelsOnGrid(points=points, grid=grid)


def _validate_points(
    points: Any,
    name: str,
    column_counts: tuple[int, ...] = (MREP_COLUMNS, SREP_COLUMNS),
) -> Array:
    """Return a float copy of m-reps or s-reps, with their directions renormalised."""
    points = np.array(points, dtype=float, order="C")
    if points.ndim < 2 or points.shape[-1] not in column_counts or not points.size:
        valid_shapes = " or ".join(f"(..., n, {count})" for count in column_counts)
        raise ValueError(f"{name} must have shape {valid_shapes}, not {points.shape}.")
    invalid_row = find_first_invalid_row(points)
    if invalid_row is not None:
        raise ValueError(
            f"{name}{list(invalid_row.array_index)} has {invalid_row.reason}."
        )
    directions = normalise_vectors(points[..., 4:].reshape(-1, 3))
    points[..., 4:] = directions.reshape((*points.shape[:-1], -1))
    return points


def find_first_invalid_row(points: Array) -> InvalidRow | None:
    """Find the first invalid atom or spoke of an array (..., n_rows, 10 or 7)."""
    is_invalid = ~np.all(np.abs(points) < MAX_MAGNITUDE, axis=-1)
    if is_invalid.any():
        reason = f"a value that is not a finite number under {MAX_MAGNITUDE:g}"
        return _make_invalid_row(is_invalid, reason)

    is_invalid = points[..., 3] <= 0
    if is_invalid.any():
        return _make_invalid_row(is_invalid, "a length that is not positive")

    directions = points[..., 4:].reshape((*points.shape[:-1], -1, 3))
    norm_errors = np.abs(np.linalg.norm(directions, axis=-1) - 1)
    is_invalid = norm_errors.max(axis=-1) > _UNIT_NORM_ATOL
    if is_invalid.any():
        return _make_invalid_row(is_invalid, "a direction that is not a unit vector")
    return None


def _make_invalid_row(is_invalid: Array, reason: str) -> InvalidRow:
    first_index = np.argwhere(is_invalid)[0]
    return InvalidRow(array_index=tuple(first_index.tolist()), reason=reason)


def _list_candidate_grids(n_model_rows: int, is_mrep: bool) -> list[MedialGrid]:
    """List the grids that have `n_model_rows` atoms (if `is_mrep`) or spokes.

    An r × c rectangle has ``r c`` atoms and ``2 (r + 1) (c + 1) - 6`` spokes. An
    ellipse of l lines and s steps has ``l (s + 1/2) + 1`` atoms and ``2 l (s + 1) + 2``
    spokes. For each value of r or l, these are solved for c and s.
    """
    grids: list[MedialGrid] = []
    for first_side in range(2, min(n_model_rows, MAX_ATOMS)):
        if is_mrep:
            n_columns = n_model_rows / first_side
            n_steps = (n_model_rows - 1) / first_side - 0.5
        else:
            n_columns = (n_model_rows + 6) / (2 * first_side + 2) - 1
            n_steps = (n_model_rows - 2) / (2 * first_side) - 1

        if n_columns.is_integer() and 2 <= n_columns <= MAX_ATOMS / first_side:
            grids.append(RectangularGrid(n_rows=first_side, n_columns=int(n_columns)))

        is_valid_line_count = first_side >= 4 and first_side % 2 == 0
        max_steps = (MAX_ATOMS - 1) / first_side - 0.5
        if is_valid_line_count and n_steps.is_integer() and 1 <= n_steps <= max_steps:
            grids.extend(
                EllipticalGrid(n_lines=first_side, n_steps=int(n_steps), order=order)
                for order in ("spine", "lines")
            )
    return grids


def _compute_flatness(points: Array, grid: MedialGrid) -> float:
    """Compute the mean cosine between the sheet's normals and the spokes' axes.

    An atom's axis is its up direction minus its down direction. The sign of each
    model's mean is ignored.
    """
    # These rows are the atoms of an m-rep, or the up spokes of an s-rep.
    atom_rows = points[..., : grid.n_atoms, :]
    if points.shape[-1] == MREP_COLUMNS:
        down_directions = atom_rows[..., 7:]
    else:
        down_directions = points[..., grid.spoke_kinds == "down", 4:]
    spoke_axes = normalise_vectors(atom_rows[..., 4:7] - down_directions)

    quads = grid.quads
    corners = atom_rows[..., quads, :3]
    edges = normalise_vectors(np.roll(corners, -1, axis=-2) - corners)
    corner_normals = normalise_vectors(np.cross(np.roll(edges, 1, axis=-2), edges))
    cosines = (corner_normals * spoke_axes[..., quads, :]).sum(axis=-1)
    return float(np.abs(cosines.mean(axis=(-2, -1))).mean())
