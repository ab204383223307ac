"""Write implied surfaces for ParaView and Slicer."""

import html
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from geomstats_msvm._extras import import_extra
from geomstats_msvm.geometry.medial.surface import Surface
from geomstats_msvm.io.atomic_write import write_atomically
from geomstats_msvm.io.medial.errors import prefix_errors
from geomstats_msvm.io.text import format_value


def write_surface(
    path: str | os.PathLike, surface: Surface, values: Mapping[str, Any] | None = None
) -> None:
    """Write a surface with values at its vertices. Needs the ``mesh`` extra.

    Parameters
    ----------
    path : str or path
        Ends in ``.vtp`` or ``.vtk``; ParaView and Slicer open both.
    surface : Surface
        From :func:`implied_surface`.
    values : dict of str to array-like, optional
        Arrays to store by name, each with one number for each atom, spoke or vertex.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from geomstats_msvm import deformed_ellipsoid, implied_surface
    >>> flat = implied_surface(deformed_ellipsoid())
    >>> bent = implied_surface(deformed_ellipsoid(bend=0.2), like=flat)
    >>> with TemporaryDirectory() as directory:
    ...     distances = bent.signed_distance(flat)
    ...     write_surface(f"{directory}/bent.vtp", bent, {"distance": distances})
    """
    path = Path(path).expanduser()
    suffix = path.suffix.lower()
    if suffix not in (".vtp", ".vtk"):
        raise ValueError(f"{path}: the file name must end in .vtp or .vtk.")
    if not isinstance(surface, Surface):
        raise ValueError(
            "surface must be a Surface. Call implied_surface(model) first."
        )
    pyvista = import_extra("pyvista")
    mesh = pyvista.PolyData.from_regular_faces(surface.vertices, surface.faces)
    for array_name, array_values in (values or {}).items():
        # VTK's XML writer does not escape names, so "p < 0.05" would corrupt the file.
        stored_name = html.escape(array_name) if suffix == ".vtp" else array_name
        with prefix_errors(f"values[{format_value(array_name)}]"):
            vertex_values = surface.vertex_values(array_values)
            mesh.point_data[stored_name] = vertex_values.astype(float)
    mesh.point_data.active_normals = surface.normals
    with write_atomically(path) as temporary_path:
        mesh.save(temporary_path)
