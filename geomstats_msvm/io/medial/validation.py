"""The validation that the readers of medial models share."""

from collections.abc import Callable

from geomstats_msvm._typing import Array
from geomstats_msvm.geometry.medial.grids import MedialGrid
from geomstats_msvm.geometry.medial.model import find_first_invalid_row

#: Files may store single precision, so numbers within this relative distance are equal.
SINGLE_PRECISION_RTOL = 1e-6


def validate_spokes(
    srep: Array, grid: MedialGrid, locate_atom: Callable[[int], str]
) -> None:
    """Raise a ValueError that names the first invalid spoke and its atom.

    ``srep`` has shape [n_spokes, 7]. ``locate_atom`` maps the index of an atom to its
    name in the file.
    """
    invalid_spoke = find_first_invalid_row(srep)
    if invalid_spoke:
        (spoke_index,) = invalid_spoke.array_index
        spoke_type = grid.spoke_kinds[spoke_index]
        atom_name = locate_atom(int(grid.spoke_atoms[spoke_index]))
        raise ValueError(
            f"the {spoke_type} spoke of {atom_name} has {invalid_spoke.reason}."
        )
