"""Read the medial models of all the subjects in a study."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.exceptions import collect_warnings
from geomstats_msvm.geometry.medial.grids import MedialGrid, MultiObjectGrid
from geomstats_msvm.geometry.medial.model import MedialModel, mreps_from_sreps
from geomstats_msvm.io.medial.complexes import (
    FileTable,
    Objects,
    group_files_by_subject,
)
from geomstats_msvm.io.medial.errors import MedialFileError
from geomstats_msvm.io.medial.files import read_medial_model
from geomstats_msvm.io.medial.validation import SINGLE_PRECISION_RTOL
from geomstats_msvm.io.paths import Paths, derive_sample_names, find_files

_EXTENSIONS = (".m3d", ".srep.json", ".xml")
# The internal name of the only object in a study that has no complexes.
_SINGLE_OBJECT_NAME = "object"
_WORLD_HINT = (
    "Pass world=True to apply their world blocks, or world=False to read them as "
    "stored."
)


@dataclass(frozen=True, eq=False, repr=False)
class MedialPopulation:
    """Models on one grid, as :func:`read_medial_population` returns them.

    Attributes
    ----------
    sreps : ndarray, shape (n_samples, n_spokes, 7)
    mreps : ndarray, shape (n_samples, n_atoms, 10)
    grid : MedialGrid
        For complexes, a :class:`MultiObjectGrid`.
    paths : ndarray of Path, shape (n_samples,), or (n_samples, n_objects)
    labels : ndarray, shape (n_samples,), or None
        Each subject's key, if ``paths`` was a dict.
    names : ndarray of str, shape (n_samples,)
        Each subject's file name without its extension and its object's name, or its
        directory if the file names are not unique.
    notes : tuple of str
        The text of each warning that the reader issued.
    """

    sreps: Array
    mreps: Array
    grid: MedialGrid
    paths: Array
    labels: Array | None
    names: Array
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.paths)

    def __repr__(self) -> str:
        return f"MedialPopulation({len(self)} models, {self.grid})"


def read_medial_population(
    paths: Paths | Mapping[Any, Paths],
    *,
    world: bool | None = None,
    objects: Objects | None = None,
    **options: Any,
) -> MedialPopulation:
    """Read many models, and check that they share a grid and units.

    Parameters
    ----------
    paths : directory, pattern, list of files, or dict of these
        Ordered as by :func:`read_landmarks`. The keys of a dict become the labels.
    world : bool, optional
        True converts ``.m3d`` models to their images' coordinates. False reads
        them as stored. So does the default, but it raises an error if the files'
        ``world`` blocks or y axes show that their units or handedness differ.
    objects : list of str, or dict, optional
        Reads complexes, with one model for each object and subject. A file belongs
        to the object whose name is in its path, as in ``s01_caudate.m3d``,
        ``caudate/s01.m3d`` or ``s01/caudate.m3d``, and the rest of the path identifies
        the subject. Files of other objects are ignored. A dict maps each name to a
        different substring, or to its figure's index in multi-figure files.
    **options
        ``figure`` and ``ignore_transformation``, for :func:`read_medial_model`.

    Returns
    -------
    population : MedialPopulation

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from geomstats_msvm import make_ellipsoids, write_medial_model
    >>> X, y = make_ellipsoids((2, 1), random_state=0)
    >>> with TemporaryDirectory() as directory:
    ...     for name, mrep in zip(["c1", "c2", "p1"], X):
    ...         write_medial_model(f"{directory}/{name}.m3d", mrep)
    ...     population = read_medial_population(
    ...         {"control": f"{directory}/c*.m3d", "patient": f"{directory}/p*.m3d"}
    ...     )
    >>> population.sreps.shape, population.labels.tolist()
    ((3, 58, 7), ['control', 'control', 'patient'])
    """
    file_table = _build_file_table(paths, objects)

    models_by_object = {}
    with collect_warnings(reemit=True) as reader_warnings:
        for object_name, object_files in zip(
            file_table.options_by_object, file_table.files.T, strict=True
        ):
            reader_options = options | file_table.options_by_object[object_name]
            models_by_object[object_name] = _read_object_models(
                object_files, world, reader_options
            )
    if world is None:
        _validate_subject_frames(list(models_by_object.values()), file_table.files)

    grid_by_object = {name: models[0].grid for name, models in models_by_object.items()}
    if objects is None:
        grid = grid_by_object[_SINGLE_OBJECT_NAME]
        subject_files = file_table.files[:, 0]
    else:
        grid = MultiObjectGrid(grid_by_object)
        subject_files = file_table.files
    sreps_by_object = [
        [model.srep for model in models] for models in models_by_object.values()
    ]
    sreps = np.concatenate(sreps_by_object, axis=1)
    return MedialPopulation(
        sreps=sreps,
        mreps=mreps_from_sreps(sreps, grid),
        grid=grid,
        paths=subject_files,
        labels=file_table.labels,
        names=file_table.subject_names,
        notes=tuple(str(warning) for warning in reader_warnings),
    )


def _build_file_table(
    paths: Paths | Mapping[Any, Paths], objects: Objects | None
) -> FileTable:
    """Find the file of each subject and object."""
    try:
        file_list = find_files(paths, _EXTENSIONS)
        if objects is not None:
            return group_files_by_subject(file_list, objects, _EXTENSIONS)
    except ValueError as error:
        raise MedialFileError(error) from None
    return FileTable(
        files=np.array(file_list.files)[:, None],
        subject_names=derive_sample_names(file_list.files, _EXTENSIONS),
        labels=file_list.labels,
        options_by_object={_SINGLE_OBJECT_NAME: {}},
    )


def _read_object_models(
    files: Array, world: bool | None, reader_options: dict[str, Any]
) -> list[MedialModel]:
    """Read one object of every subject, and validate the models against each other."""
    models: list[MedialModel] = []
    first_index_by_content: dict[bytes, int] = {}
    for index, file in enumerate(files):
        model = read_medial_model(file, world=bool(world), **reader_options)
        models.append(model)
        if model.grid != models[0].grid:
            raise MedialFileError(
                f"{file} and {files[0]} have different grids: {model.grid} and "
                f"{models[0].grid}. If they contain different objects, pass objects=."
            )
        if world is None:
            _validate_equal_axes(model, models[0], file, files[0])
        first_index = first_index_by_content.setdefault(model.srep.tobytes(), index)
        if first_index != index:
            raise MedialFileError(
                f"{file} and {files[first_index]} contain the same model. Remove one: "
                "a duplicated subject makes p-values too small and accuracy too high."
            )
    return models


def _validate_subject_frames(
    models_by_object: list[list[MedialModel]], files: Array
) -> None:
    """Raise a MedialFileError unless each subject's objects share axes and an origin.

    ``files`` has shape [n_subjects, n_objects].
    """
    n_subjects, n_objects = files.shape
    for subject_index in range(n_subjects):
        first_model = models_by_object[0][subject_index]
        first_file = files[subject_index, 0]
        for object_index in range(1, n_objects):
            model = models_by_object[object_index][subject_index]
            file = files[subject_index, object_index]
            _validate_equal_axes(model, first_model, file, first_file)
            _validate_equal_origins(model, first_model, file, first_file)


def _validate_equal_axes(
    model: MedialModel, reference: MedialModel, file: Path, reference_file: Path
) -> None:
    """Raise a MedialFileError if two headers show different handedness or units."""
    is_flipped = model.header.get("yDirection", 1) < 0
    is_reference_flipped = reference.header.get("yDirection", 1) < 0
    if is_flipped != is_reference_flipped:
        raise MedialFileError(
            f"{file} and {reference_file} differ in coordSystem.yDirection, so one may "
            f"be mirrored. {_WORLD_HINT}"
        )
    scales = model.header.get("world_scales", (1, 1, 1))
    reference_scales = reference.header.get("world_scales", (1, 1, 1))
    if not np.allclose(scales, reference_scales, rtol=SINGLE_PRECISION_RTOL, atol=0):
        raise MedialFileError(
            f"{file} and {reference_file} are in different units: their world blocks "
            f"scale by {scales} and {reference_scales}. {_WORLD_HINT}"
        )


def _validate_equal_origins(
    model: MedialModel, reference: MedialModel, file: Path, reference_file: Path
) -> None:
    """Raise a MedialFileError if two headers show different origins."""
    corner = model.header.get("world_corner", (0, 0, 0))
    reference_corner = reference.header.get("world_corner", (0, 0, 0))
    if not np.allclose(corner, reference_corner, rtol=SINGLE_PRECISION_RTOL, atol=0):
        raise MedialFileError(
            f"{file} and {reference_file} have world blocks with different origins, "
            f"which would displace one object relative to the other. {_WORLD_HINT}"
        )
