"""Read and write one medial model, in the format that the file name indicates."""

import os
from pathlib import Path
from typing import Any

from geomstats_msvm.geometry.medial.grids import GridLike, MultiObjectGrid
from geomstats_msvm.geometry.medial.model import MedialModel, as_model
from geomstats_msvm.io.atomic_write import write_atomically
from geomstats_msvm.io.medial.errors import prefix_errors
from geomstats_msvm.io.medial.m3d import format_m3d, read_m3d
from geomstats_msvm.io.medial.slicer_xml import read_slicer_xml
from geomstats_msvm.io.medial.srep_json import format_srep_json, read_srep_json


def read_medial_model(
    path: str | os.PathLike,
    *,
    figure: int | None = None,
    world: bool = False,
    ignore_transformation: bool = False,
) -> MedialModel:
    """Read an m-rep or s-rep from Pablo or SlicerSALT.

    Parameters
    ----------
    path : str or path
        An ``.m3d`` file, a ``.srep.json`` file, or the ``.xml`` header of three
        ``.vtp`` files. The last needs the ``mesh`` extra.
    figure : int, optional
        The index of the figure to read from an ``.m3d`` file. Required if the file
        has several figures.
    world : bool
        Whether to convert an ``.m3d`` model from Pablo's unit cube to the
        coordinates of its image, by the file's ``world`` block.
    ignore_transformation : bool
        Whether to read the atoms as stored when an ``.m3d`` file also has a
        transformation other than the identity. By default that is an error.

    Returns
    -------
    model : MedialModel
        With ``.mrep``, shape (n_atoms, 10), ``.srep``, shape (n_spokes, 7), and
        ``.grid``. A ``.srep.json`` model is in LPS coordinates.

    Raises
    ------
    MedialFileError
        A ``ValueError`` that names the file, the location in it and the cause.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from geomstats_msvm import deformed_ellipsoid
    >>> with TemporaryDirectory() as directory:
    ...     write_medial_model(f"{directory}/bent.m3d", deformed_ellipsoid(bend=0.3))
    ...     model = read_medial_model(f"{directory}/bent.m3d")
    >>> model.mrep.shape, model.srep.shape
    ((21, 10), (58, 7))
    """
    path = Path(path).expanduser()
    suffix = path.suffix.lower()
    with prefix_errors(path):
        if suffix == ".m3d":
            return read_m3d(
                path,
                figure=figure,
                world=world,
                ignore_transformation=ignore_transformation,
            )
        if suffix not in (".json", ".xml"):
            raise ValueError(
                "a model is an .m3d file, a .srep.json file, or the .xml header of "
                "its .vtp files. For a directory, use read_medial_population."
            )
        if figure:
            raise ValueError(
                f"the file has one figure, so there is no figure {figure}."
            )
        if suffix == ".json":
            return read_srep_json(path)
        return read_slicer_xml(path)


def write_medial_model(
    path: str | os.PathLike,
    model: Any,
    grid: GridLike | None = None,
    *,
    quaternion: bool = False,
) -> None:
    """Write a model for Pablo or SlicerSALT. A failed write changes no file.

    Parameters
    ----------
    path : str or path
        Ends in ``.m3d`` for a rectangular grid, or ``.srep.json`` for an
        elliptical one.
    model : MedialModel, or array-like of shape (n_atoms, 10) or (n_spokes, 7)
        For example a mean, or a point on a separating geodesic.
    grid : MedialGrid or (n_rows, n_columns), optional
        The grid of an array. By default, :func:`infer_grid` infers it.
    quaternion : bool
        Whether to write an ``.m3d`` file with classic m-rep atoms rather than spokes.
        An s-rep that they cannot represent is an error.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from geomstats_msvm import EllipticalGrid, deformed_ellipsoid
    >>> mrep = deformed_ellipsoid(twist=0.5, grid=EllipticalGrid(24, 2))
    >>> with TemporaryDirectory() as directory:
    ...     write_medial_model(f"{directory}/twisted.srep.json", mrep)
    """
    path = Path(path).expanduser()
    model = as_model(model, grid)
    with prefix_errors(path):
        if isinstance(model.grid, MultiObjectGrid):
            raise ValueError(
                "a file stores one object, not a complex. Write each of "
                "MedialModel(model, grid).objects to a separate file."
            )
        if path.suffix.lower() == ".m3d":
            text = format_m3d(model, as_quaternion=quaternion)
        elif path.name.lower().endswith(".srep.json") and not quaternion:
            text = format_srep_json(model)
        else:
            valid_extensions = ".m3d" if quaternion else ".m3d or .srep.json"
            raise ValueError(f"the file name must end in {valid_extensions}.")
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")
