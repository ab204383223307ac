"""Convert between the atoms of an ``.m3d`` file and the rows of an s-rep.

A row of an s-rep is one spoke: its base (3 numbers), length (1) and direction (3). An
atom has an up spoke and a down spoke, and on the rim of the grid also a crest spoke.

A *spoke atom* stores the length and direction of each spoke. A *quaternion atom* stores
a radius r, an angle theta, and the rotation of a frame with bisector b and normal n.
Its up and down spokes are r (cos(theta) b ∓ sin(theta) n), and its crest spoke is
r × elongation × b.
"""

import math
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from geomstats_msvm._typing import Array
from geomstats_msvm.geometry.medial.model import MAX_MAGNITUDE
from geomstats_msvm.geometry.vectors import normalise_vectors
from geomstats_msvm.io.medial.m3d_syntax import Block

_POSITION_KEYS = ("x", "y", "z")
_SPOKE_KEYS: tuple[str, ...] = ("r", "ux", "uy", "uz")
# This package's extension for a spoke whose base is not its atom. Pablo ignores it.
_BASE_KEYS = ("baseX", "baseY", "baseZ")
_QUATERNION_KEYS = ("qx", "qy", "qz", "qw")

# A base that is nearer its atom than this, relative to the spoke's length, is the atom.
_BASE_OFFSET_RTOL = 1e-12
# A unit quaternion that is stored with only two decimals has a norm this close to 1.
_QUATERNION_NORM_ATOL = 0.01
# A sum or difference of unit vectors that is smaller than this has no direction.
_ZERO_VECTOR_ATOL = 1e-8
# Spokes that were stored with six decimals fit a quaternion atom to this accuracy.
_QUATERNION_FIT_ATOL = 1e-5


def parse_atom(atom: Block, is_on_rim: bool) -> list[list[float]]:
    """Return the up, down and any crest spoke of an atom, as rows of an s-rep."""
    expected_type = _get_atom_type(is_on_rim)
    if atom.get_text("type") != expected_type:
        raise ValueError(
            f"{atom.locate_key('type')} is {atom['type'][:40]!r}, but must be "
            f"{expected_type} {'on' if is_on_rim else 'inside'} the grid's border."
        )
    position = atom.get_numbers(_POSITION_KEYS)
    if "qx" in atom:
        return _parse_quaternion_atom(atom, position, is_on_rim)
    return _parse_spoke_atom(atom, position, is_on_rim)


def build_atom(spokes: Array, position: Array, as_quaternion: bool) -> dict[str, Any]:
    """Return the entries of an atom whose ``spokes`` have shape [2 or 3, 7]."""
    entries: dict[str, Any] = {
        "type": _get_atom_type(is_on_rim=len(spokes) == 3),
        "selected": 1,
    }
    entries.update(zip(_POSITION_KEYS, position.tolist(), strict=True))
    if as_quaternion:
        return entries | _build_quaternion_entries(spokes, position)
    return entries | _build_spoke_entries(spokes, position)


def _get_atom_type(is_on_rim: bool) -> str:
    return "EndPrimitive" if is_on_rim else "StandardPrimitive"


def _index_keys(keys: tuple[str, ...], spoke_index: int) -> list[str]:
    """Return the keys of one spoke, such as "r[0]" and "ux[0]"."""
    return [f"{key}[{spoke_index}]" for key in keys]


def _parse_spoke_atom(
    atom: Block, position: list[float], is_on_rim: bool
) -> list[list[float]]:
    """Return the spokes of an atom that stores each length and direction."""
    spokes = []
    for spoke_index in range(3 if is_on_rim else 2):
        spoke = position + atom.get_numbers(_index_keys(_SPOKE_KEYS, spoke_index))
        if f"baseX[{spoke_index}]" in atom:
            base = atom.get_numbers(_index_keys(_BASE_KEYS, spoke_index))
            # Clipping prevents overflow. The model's validation rejects such values.
            spoke = _move_spoke_base(
                np.clip(spoke, -MAX_MAGNITUDE, MAX_MAGNITUDE),
                np.clip(base, -MAX_MAGNITUDE, MAX_MAGNITUDE),
            )
        spokes.append(spoke)
    return spokes


def _build_spoke_entries(spokes: Array, position: Array) -> dict[str, float]:
    """Return the length, the direction and any separate base of each spoke."""
    # Pablo also stores a third direction for an interior atom, but does not use it.
    entries: dict[str, float] = {"ux[2]": 1, "uy[2]": 0, "uz[2]": 0}
    for spoke_index, spoke in enumerate(spokes):
        base, length = spoke[:3], spoke[3]
        if np.abs(base - position).max() > _BASE_OFFSET_RTOL * length:
            # Pablo's spokes start at the atom, so it reads one that has the same tip.
            keys = _SPOKE_KEYS + _BASE_KEYS
            values = _move_spoke_base(spoke, position)[3:] + base.tolist()
        else:
            keys = _SPOKE_KEYS
            values = spoke[3:].tolist()
        entries.update(zip(_index_keys(keys, spoke_index), values, strict=True))
    return entries


def _move_spoke_base(spoke: Array, new_base: Array) -> list[float]:
    """Return the spoke that starts at ``new_base`` and has the same tip."""
    base, length, direction = spoke[:3], spoke[3], spoke[4:]
    new_vector = base - new_base + length * direction
    new_length = math.hypot(*new_vector)
    new_direction = new_vector / (new_length or 1)
    return [*new_base.tolist(), new_length, *new_direction.tolist()]


def _parse_quaternion_atom(
    atom: Block, position: list[float], is_on_rim: bool
) -> list[list[float]]:
    """Return the spokes of an atom that stores a rotation, a radius and an angle."""
    quaternion = atom.get_numbers(_QUATERNION_KEYS)
    radius = atom.get_number("r")
    theta_degrees = atom.get_number("theta")
    if abs(math.hypot(*quaternion) - 1) >= _QUATERNION_NORM_ATOL:
        raise ValueError(
            f"{atom.locate_key('qx, qy, qz, qw')} is not a unit quaternion."
        )
    if not math.isfinite(theta_degrees):
        raise ValueError(f"{atom.locate_key('theta')} is not finite.")

    bisector, normal, _ = Rotation.from_quat(quaternion).as_matrix().T
    theta = math.radians(theta_degrees)
    bisector_component = math.cos(theta) * bisector
    normal_component = math.sin(theta) * normal
    up_direction = bisector_component - normal_component
    down_direction = bisector_component + normal_component
    spokes = [[*position, radius, *up_direction], [*position, radius, *down_direction]]
    if is_on_rim:
        crest_length = radius * atom.get_number("elongation")
        spokes.append([*position, crest_length, *bisector])
    return spokes


def _build_quaternion_entries(spokes: Array, position: Array) -> dict[str, float]:
    """Return the rotation, radius, angle and any elongation that yield the spokes."""
    has_crest = len(spokes) == 3
    radius = float(spokes[0, 3])
    up_direction, down_direction = spokes[:2, 4:]

    normal = _normalise_vector(
        down_direction - up_direction, orthogonal_to=up_direction
    )
    outward_vector = spokes[2, 4:] if has_crest else up_direction + down_direction
    projected_vector = outward_vector - (outward_vector @ normal) * normal
    bisector = _normalise_vector(projected_vector, orthogonal_to=normal)
    _validate_quaternion_fit(spokes, position, bisector)

    frame = np.column_stack([bisector, normal, np.cross(bisector, normal)])
    quaternion = Rotation.from_matrix(frame).as_quat().tolist()
    theta = math.atan2(down_direction @ normal, down_direction @ bisector)
    entries = dict(zip(_QUATERNION_KEYS, quaternion, strict=True))
    entries["r"] = radius
    entries["theta"] = math.degrees(theta)
    if has_crest:
        entries["elongation"] = float(spokes[2, 3]) / radius
    return entries


def _validate_quaternion_fit(spokes: Array, position: Array, bisector: Array) -> None:
    """Raise a ValueError unless a quaternion atom can represent the spokes."""
    bases, lengths, directions = spokes[:, :3], spokes[:, 3], spokes[:, 4:]
    radius = lengths[0]
    base_errors = (bases - position).ravel() / radius
    length_error = lengths[1] / radius - 1
    bisector_errors = np.cross(directions[0] + directions[1], bisector)
    crest_errors = (directions[2:] - bisector).ravel()
    errors = np.hstack([base_errors, length_error, bisector_errors, crest_errors])
    if np.abs(errors).max() > _QUATERNION_FIT_ATOL:
        raise ValueError(
            "this is not a quaternion atom, whose spokes have one base and length and "
            "whose crest is on their bisector. Write model.mrep, or pass "
            "quaternion=False."
        )


def _normalise_vector(vector: Array, orthogonal_to: Array) -> Array:
    """Return a unit vector along ``vector`` or, if it is zero, an orthogonal one."""
    if np.abs(vector).max() > _ZERO_VECTOR_ATOL:
        return normalise_vectors(vector)
    # All the right singular vectors but the first span the orthogonal complement.
    return np.linalg.svd(orthogonal_to[None]).Vh[1]
