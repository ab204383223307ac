"""The grids on which the atoms of a medial model lie."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from geomstats_msvm._typing import Array
from geomstats_msvm.exceptions import format_value

#: The largest number of atoms in one object's grid.
MAX_ATOMS = 20_000
#: The kinds of spoke, in the order of an s-rep's rows.
SPOKE_KINDS = ("up", "down", "crest")
# In the unit disc, an elliptical grid's spine runs from -x to x at this value of x.
_SPINE_HALF_LENGTH = 0.85


class MedialGrid:
    """How the atoms of a medial model are numbered and connected.

    An m-rep on a grid has one row for each atom. An s-rep has the up spokes
    of all atoms, then their down spokes, then one crest spoke for each atom
    of ``rim``. A :class:`MultiObjectGrid` has those rows for each object in turn.
    """

    @property
    def n_atoms(self) -> int:
        """The number of atoms."""
        raise NotImplementedError

    @property
    def rim(self) -> Array:
        """The atoms on the edge of the sheet, in the order of the crest spokes."""
        raise NotImplementedError

    @property
    def quads(self) -> Array:
        """The sheet's quadrilaterals, shape (n_quads, 4), oriented as ``rim`` is."""
        raise NotImplementedError

    @property
    def disc(self) -> Array:
        """Each atom's coordinates in the unit disc, shape (n_atoms, 2)."""
        raise NotImplementedError

    @property
    def symmetries(self) -> dict[str, Array]:
        """The permutations of the atoms that preserve adjacency, by name."""
        raise NotImplementedError

    @property
    def n_spokes(self) -> int:
        """The number of up, down and crest spokes."""
        return 2 * self.n_atoms + len(self.rim)

    @property
    def spoke_atoms(self) -> Array:
        """The atom to which each spoke belongs, shape (n_spokes,)."""
        atoms = np.arange(self.n_atoms)
        return np.concatenate([atoms, atoms, self.rim])

    @property
    def spoke_kinds(self) -> Array:
        """Whether each spoke is ``"up"``, ``"down"`` or ``"crest"``."""
        return np.repeat(SPOKE_KINDS, [self.n_atoms, self.n_atoms, len(self.rim)])

    @property
    def objects(self) -> dict[str, MedialGrid]:
        """The grid of each object, by name. A single object is called "object"."""
        return {"object": self}

    @property
    def atom_objects(self) -> Array:
        """The name of the object to which each atom belongs, shape (n_atoms,)."""
        atom_counts = [grid.n_atoms for grid in self.objects.values()]
        return np.repeat(list(self.objects), atom_counts)

    @property
    def spoke_objects(self) -> Array:
        """The name of the object to which each spoke belongs, shape (n_spokes,)."""
        return self.atom_objects[self.spoke_atoms]

    def split(self, models: Any) -> dict[str, Array]:
        """Split models, (..., n_atoms, 10) or (..., n_spokes, 7), by object name."""
        models = np.asarray(models)
        n_rows = models.shape[-2] if models.ndim > 1 else 0
        self._validate_row_count(n_rows)
        if n_rows == self.n_atoms:
            row_counts = [grid.n_atoms for grid in self.objects.values()]
        else:
            row_counts = [grid.n_spokes for grid in self.objects.values()]
        object_models = np.split(models, np.cumsum(row_counts)[:-1], axis=-2)
        return dict(zip(self.objects, object_models, strict=True))

    def adjacency(self, n_factors: int) -> sparse.csr_array:
        """Return which atoms, or which spokes, are neighbours.

        Atoms are neighbours along the edges of the sheet. Spokes are neighbours
        if their tips are: up and down spokes are connected only through the crest.
        Atoms and spokes of different objects are never neighbours.

        Parameters
        ----------
        n_factors : int
            ``n_atoms`` for m-reps, or ``n_spokes`` for s-reps.

        Returns
        -------
        adjacency : sparse array of bool, shape (n_factors, n_factors)
            Symmetric, with an empty diagonal.

        Examples
        --------
        >>> RectangularGrid(3, 3).adjacency(9)[[4]].nonzero()[1].tolist()
        [1, 3, 5, 7]
        """
        self._validate_row_count(n_factors)
        quads = self.quads
        edges = np.column_stack([quads.ravel(), np.roll(quads, 1, axis=1).ravel()])
        if n_factors != self.n_atoms:
            edges = self._list_spoke_edges(atom_edges=edges)
        rows, columns = np.concatenate([edges, edges[:, ::-1]]).T
        entries = np.ones(len(rows), dtype=bool)
        return sparse.csr_array(
            (entries, (rows, columns)), shape=(n_factors, n_factors)
        )

    def _list_spoke_edges(self, atom_edges: Array) -> Array:
        """Convert pairs of adjacent atoms to pairs of spokes, shape (n_edges, 2)."""
        up_spokes = np.flatnonzero(self.spoke_kinds == "up")
        down_spokes = np.flatnonzero(self.spoke_kinds == "down")
        crest_spokes = np.flatnonzero(self.spoke_kinds == "crest")
        edge_blocks = [
            up_spokes[atom_edges],
            down_spokes[atom_edges],
            np.column_stack([up_spokes[self.rim], crest_spokes]),
            np.column_stack([down_spokes[self.rim], crest_spokes]),
        ]
        crest_objects = self.spoke_objects[crest_spokes]
        for name in self.objects:
            crest_ring = crest_spokes[crest_objects == name]
            edge_blocks.append(np.column_stack([crest_ring, np.roll(crest_ring, 1)]))
        return np.concatenate(edge_blocks)

    def _validate_row_count(self, n_rows: int) -> None:
        if n_rows not in (self.n_atoms, self.n_spokes):
            raise ValueError(
                f"{self} has {self.n_atoms} atoms and {self.n_spokes} spokes, but the "
                f"models have {n_rows} rows. Check the grid."
            )

    def _validate_size(self, minimum_by_field: dict[str, int]) -> None:
        for name, minimum in minimum_by_field.items():
            value = getattr(self, name)
            if not isinstance(value, Integral) or value < minimum:
                raise ValueError(
                    f"A grid's {name} must be an integer of at least {minimum}, "
                    f"not {format_value(value)}."
                )
        if self.n_atoms > MAX_ATOMS:
            raise ValueError(
                f"{self} has {self.n_atoms} atoms; the limit is {MAX_ATOMS}."
            )


@dataclass(frozen=True)
class RectangularGrid(MedialGrid):
    """Pablo's grid: the atom in row i and column j is ``i * n_columns + j``.

    Any ``grid`` argument also accepts ``(n_rows, n_columns)`` for this grid.

    Parameters
    ----------
    n_rows, n_columns : int
        At least 2 each.

    Examples
    --------
    >>> RectangularGrid(3, 3).rim
    array([0, 1, 2, 5, 8, 7, 6, 3])
    """

    n_rows: int
    n_columns: int

    def __post_init__(self) -> None:
        self._validate_size({"n_rows": 2, "n_columns": 2})

    @property
    def n_atoms(self) -> int:
        return self.n_rows * self.n_columns

    @property
    def table(self) -> Array:
        """The atom at each row and column."""
        return np.arange(self.n_atoms).reshape(self.n_rows, self.n_columns)

    @property
    def rim(self) -> Array:
        """Along row 0, down the last column, back, and up column 0."""
        table = self.table
        sides = [table[0, :-1], table[:-1, -1], table[-1, :0:-1], table[:0:-1, 0]]
        return np.concatenate(sides)

    @property
    def quads(self) -> Array:
        return _list_quads(self.table)

    @property
    def disc(self) -> Array:
        """Each atom's coordinates in the unit disc, with the longer side along x."""
        x, y = np.mgrid[-1 : 1 : self.n_rows * 1j, -1 : 1 : self.n_columns * 1j]
        if self.n_columns > self.n_rows:
            x, y = y, x
        # This maps the square [-1, 1]² onto the disc.
        disc_x = x * np.sqrt(1 - y**2 / 2)
        disc_y = y * np.sqrt(1 - x**2 / 2)
        return np.stack([disc_x, disc_y], axis=-1).reshape(-1, 2)

    @property
    def symmetries(self) -> dict[str, Array]:
        """The four reversals of a rectangle, with their transposes for a square."""
        table = self.table
        table_by_name = {
            "as given": table,
            "rows reversed": table[::-1],
            "columns reversed": table[:, ::-1],
            "rows and columns reversed": table[::-1, ::-1],
        }
        if self.n_rows == self.n_columns:
            table_by_name |= {
                f"{name}, transposed": atoms.T for name, atoms in table_by_name.items()
            }
        return {name: atoms.ravel() for name, atoms in table_by_name.items()}


@dataclass(frozen=True)
class EllipticalGrid(MedialGrid):
    """SlicerSALT's grid: lines that run from a spine to the rim.

    Lines l and ``n_lines - l`` start from the same atom of the spine, so there
    are ``n_lines / 2 + 1 + n_lines * n_steps`` atoms.

    Parameters
    ----------
    n_lines : int
        The number of lines, and of crest spokes. Even, and at least 4.
    n_steps : int
        The number of atoms on a line, excluding its spine atom.
    order : {"spine", "lines"}
        How atoms are numbered. ``"spine"`` is Slicer's order: the whole spine,
        then the rest of each line. With ``"lines"`` the lines follow each other,
        each without its spine atom if an earlier line has it.

    Examples
    --------
    >>> EllipticalGrid(24, 2, order="lines").table[[0, 1, 23]]
    array([[ 0,  1,  2],
           [ 3,  4,  5],
           [ 3, 59, 60]])
    """

    n_lines: int
    n_steps: int
    order: str = "spine"

    def __post_init__(self) -> None:
        self._validate_size({"n_lines": 4, "n_steps": 1})
        if self.n_lines % 2:
            raise ValueError(f"A grid's n_lines must be even, not {self.n_lines}.")
        if self.order not in ("spine", "lines"):
            raise ValueError(
                f"order must be 'spine' or 'lines', not {format_value(self.order)}."
            )

    @property
    def n_atoms(self) -> int:
        return self.n_lines // 2 + 1 + self.n_lines * self.n_steps

    @property
    def table(self) -> Array:
        """The atom at each line and step, shape (n_lines, n_steps + 1)."""
        n_spine_atoms = self.n_lines // 2 + 1
        table = np.empty((self.n_lines, self.n_steps + 1), dtype=int)
        if self.order == "lines":
            is_first_occurrence = np.ones(table.shape, dtype=bool)
            is_first_occurrence[n_spine_atoms:, 0] = False
            table[is_first_occurrence] = np.arange(self.n_atoms)
        else:
            table[:n_spine_atoms, 0] = np.arange(n_spine_atoms)
            outer_atoms = np.arange(n_spine_atoms, self.n_atoms)
            table[:, 1:] = outer_atoms.reshape(self.n_lines, self.n_steps)
        # The remaining lines return along the spine.
        table[n_spine_atoms:, 0] = table[n_spine_atoms - 2 : 0 : -1, 0]
        return table

    @property
    def rim(self) -> Array:
        """The last atom of each line."""
        return self.table[:, -1]

    @property
    def quads(self) -> Array:
        table = self.table
        # The last line is adjacent to the first.
        return _list_quads(np.concatenate([table, table[:1]]))

    @property
    def disc(self) -> Array:
        """Each atom's coordinates in the unit disc, with the spine along x."""
        angles = np.linspace(0, 2 * np.pi, self.n_lines, endpoint=False)
        line_ends = np.column_stack([np.cos(angles), np.sin(angles)])[:, None]
        line_starts = line_ends * [_SPINE_HALF_LENGTH, 0]
        fractions = np.linspace(0, 1, self.n_steps + 1)[:, None]
        coordinates = np.empty((self.n_atoms, 2))
        coordinates[self.table] = line_starts + fractions * (line_ends - line_starts)
        return coordinates

    @property
    def symmetries(self) -> dict[str, Array]:
        """The reversals of the spine and of the two sides."""
        table = self.table
        lines = np.arange(self.n_lines)
        opposite_line = self.n_lines // 2
        line_order_by_name = {
            "as given": lines,
            "ends reversed": opposite_line - lines,
            "sides reversed": -lines,
            "ends and sides reversed": lines - opposite_line,
        }
        # Most spine atoms occur twice in the table.
        _, first_occurrences = np.unique(table, return_index=True)
        return {
            name: table[line_order].ravel()[first_occurrences]
            for name, line_order in line_order_by_name.items()
        }


type GridLike = MedialGrid | tuple[int, int]


@dataclass(init=False, unsafe_hash=True)
class MultiObjectGrid(MedialGrid):
    """The grids of a complex: several objects that are studied together.

    A model of the complex holds the rows of each object in turn, so it is a point
    of an ordinary :class:`MRepSpace` or :class:`SRepSpace`. Join the objects'
    arrays with ``np.concatenate(..., axis=-2)``, and separate them with :meth:`split`.

    Parameters
    ----------
    objects : dict of str to MedialGrid or (n_rows, n_columns)
        The grid of each object, in the order of the rows.

    Examples
    --------
    >>> grid = MultiObjectGrid({"hippocampus": (3, 8), "caudate": (3, 7)})
    >>> grid.n_atoms, grid.atom_objects[[23, 24]].tolist()
    (45, ['hippocampus', 'caudate'])
    """

    _objects: tuple[tuple[str, MedialGrid], ...]

    def __init__(self, objects: Mapping[str, GridLike]) -> None:
        names = list(objects) if isinstance(objects, Mapping) else []
        if not names or not all(isinstance(name, str) for name in names):
            raise ValueError(
                "objects must be a dict from names to grids, not "
                f"{format_value(objects)}."
            )
        self._objects = tuple((str(name), as_grid(objects[name])) for name in names)
        if any(isinstance(grid, MultiObjectGrid) for _, grid in self._objects):
            raise ValueError("Each of objects must be the grid of a single object.")

    def __repr__(self) -> str:
        return f"MultiObjectGrid({self.objects})"

    @property
    def objects(self) -> dict[str, MedialGrid]:
        return dict(self._objects)

    @property
    def n_atoms(self) -> int:
        return sum(grid.n_atoms for _, grid in self._objects)

    @property
    def rim(self) -> Array:
        return self._concatenate_atom_indices("rim")

    @property
    def quads(self) -> Array:
        return self._concatenate_atom_indices("quads")

    @property
    def spoke_atoms(self) -> Array:
        return self._concatenate_atom_indices("spoke_atoms")

    @property
    def spoke_kinds(self) -> Array:
        return np.concatenate([grid.spoke_kinds for _, grid in self._objects])

    def _concatenate_atom_indices(self, attribute: str) -> Array:
        """Concatenate each object's atom indices, offset by the preceding atoms."""
        index_arrays = []
        atom_offset = 0
        for grid in self.objects.values():
            index_arrays.append(atom_offset + getattr(grid, attribute))
            atom_offset += grid.n_atoms
        return np.concatenate(index_arrays)


def as_grid(grid: Any) -> MedialGrid:
    """Return a `MedialGrid` unchanged, or convert ``(n_rows, n_columns)`` to one."""
    if isinstance(grid, MedialGrid):
        return grid
    if np.shape(grid) != (2,):
        raise ValueError(
            "grid must be a RectangularGrid, an EllipticalGrid, a MultiObjectGrid or "
            f"a pair (n_rows, n_columns), not {format_value(grid)}."
        )
    n_rows, n_columns = grid
    return RectangularGrid(n_rows=n_rows, n_columns=n_columns)


def _list_quads(table: Array) -> Array:
    """List the corners of each 2×2 block of a table of atoms, shape (n_quads, 4)."""
    corners = [table[:-1, :-1], table[:-1, 1:], table[1:, 1:], table[1:, :-1]]
    return np.stack(corners, axis=-1).reshape(-1, 4)
