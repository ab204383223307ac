"""Read the landmarks of all the specimens in a study."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from geomstats_msvm._typing import Array
from geomstats_msvm.exceptions import SampleWarning, collect_warnings, emit_warning
from geomstats_msvm.geometry.shapes import EQUAL_SIZE_RTOL, centroid_size
from geomstats_msvm.geometry.superimposition import standardise_landmarks
from geomstats_msvm.io.landmarks import nts, shapeworks
from geomstats_msvm.io.landmarks.correspondence import (
    match_landmarks,
    validate_equal_layouts,
)
from geomstats_msvm.io.landmarks.files import (
    DATA_FRAME_PATH,
    ReaderOptions,
    read_specimens,
)
from geomstats_msvm.io.landmarks.metadata import (
    build_label_table,
    derive_specimen_names,
)
from geomstats_msvm.io.paths import FileList, Paths, derive_sample_names, find_files

#: A landmark that fewer specimens have may be absent from a training fold.
MIN_SPECIMENS_PER_LANDMARK = 4

# A directory is not searched for .txt or .csv files, which are often not landmarks.
_EXTENSIONS = (".tps", ".mrk.json", ".fcsv")
# The tps programs write sizes and sliders as NTS files, beside the TPS files.
_SECONDARY_EXTENSIONS = (*nts.EXTENSIONS, shapeworks.EXTENSION)
# Fewer specimens, such as those read for prediction, cannot show a landmark to be rare.
_MIN_SPECIMENS_TO_ASSESS_RARITY = 6
# Fewer specimens can have nearly equal sizes by chance.
_MIN_SPECIMENS_TO_ASSESS_SIZE = 3


@dataclass(frozen=True, eq=False, repr=False)
class LandmarkPopulation:
    """Specimens with the same landmarks, as :func:`read_landmarks` returns them.

    Attributes
    ----------
    landmarks : ndarray, shape=[n_samples, n_landmarks, dim]
        A missing landmark is NaN.
    names : ndarray of str, shape=[n_samples]
        Specimens that share an ID, such as replicate digitisations, share a name.
    labels : pandas.DataFrame or None
        Indexed by the names. It has the labels in the files and, if a dict was read,
        its keys in the column ``"label"``.
    scales : ndarray, shape=[n_samples]
        Each specimen's ``SCALE=``, or NaN if it has none.
    has_size : bool
        False if only some specimens have a scale, so that all were scaled to size 1.
    edges : ndarray of int, shape=[n_edges, 2], or None
        The wireframe and curves, as pairs of landmark indices from 0.
    landmark_names : ndarray of str, shape=[n_landmarks], or None
        The landmarks' labels, if the files agree on them. With None, the landmarks
        are numbered from 1.
    paths : ndarray of Path, shape=[n_samples]
        The file of each specimen.
    notes : tuple of str
        The reader's warnings, and notes of which ShapeWorks particles were read and of
        whether all specimens have the same size.
    """

    landmarks: Array
    names: Array
    labels: pd.DataFrame | None
    scales: Array
    has_size: bool
    edges: Array | None
    landmark_names: Array | None
    paths: Array
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        n_samples, n_landmarks, dim = self.landmarks.shape
        n_missing = np.isnan(self.landmarks[..., 0]).sum()
        return (
            f"LandmarkPopulation({n_samples} specimens, {n_landmarks} landmarks in "
            f"{dim}-D, {n_missing} missing)"
        )

    def drop(self, landmarks: ArrayLike) -> LandmarkPopulation:
        """Return a copy of the population without some landmarks.

        Parameters
        ----------
        landmarks : str, int, or list of these
            Their names or, if ``landmark_names`` is None, their numbers from 1.

        Returns
        -------
        population : LandmarkPopulation
            The remaining landmarks keep their names or numbers.
        """
        landmark_names = _get_names_or_numbers(self.landmarks, self.landmark_names)
        dropped_names = np.ravel(landmarks).astype(str)
        unknown_names = np.setdiff1d(dropped_names, landmark_names).tolist()
        if unknown_names:
            raise ValueError(
                f"landmarks contains {unknown_names}, but the landmarks are "
                f"{', '.join(landmark_names)}."
            )
        is_kept = ~np.isin(landmark_names, dropped_names)
        obsolete_notes = _describe_rare_landmarks(
            self.landmarks[:, ~is_kept], landmark_names[~is_kept]
        )
        return replace(
            self,
            landmarks=self.landmarks[:, is_kept],
            edges=_restrict_edges(self.edges, is_kept),
            landmark_names=landmark_names[is_kept],
            notes=tuple(note for note in self.notes if note not in obsolete_notes),
        )


def read_landmarks(
    paths: Paths | Mapping[Any, Paths] | pd.DataFrame,
    *,
    scale: bool = True,
    curves: bool = True,
    missing: ArrayLike | None = None,
    by_name: bool | None = None,
    dim: int | None = None,
    encoding: str | None = None,
) -> LandmarkPopulation:
    r"""Read tables, or TPS, NTS, Morphologika, MorphoJ, Slicer or ShapeWorks files.

    Parameters
    ----------
    paths : file, directory, pattern, list of files, dict of these, or DataFrame
        A list is read in its own order. A directory is searched recursively. Its
        files, like those of a pattern such as ``"skulls/*.txt"``, are sorted by path.
        The keys of a dict become the column ``"label"`` of the labels.
    scale : bool, default=True
        Whether to multiply each specimen by its ``SCALE=``. If only some specimens
        have one, their sizes cannot be compared: all are then centred and scaled to
        size 1, with a warning. False returns the coordinates as they are stored.
    curves : bool, default=True
        Whether to append the points of a TPS file's curves to its landmarks.
    missing : number or list of numbers, optional
        A landmark is missing if all its coordinates equal one of these. By default
        they are 9999, -9999, -999 and, in TPS files, -1. A marker such as NaN or NA
        always denotes a missing landmark.
    by_name : bool, optional
        Whether to match the landmarks of different files by their labels or by their
        order. The default is by order, with an error if the labels contradict it.
    dim : {2, 3}, optional
        The dimension of the landmarks. It is needed only if a file neither states it
        nor lets it be determined, as MorphoJ's raw coordinates without their sizes.
    encoding : str, optional
        The encoding of the files, such as ``"cp1252"``. The default is UTF-8 or UTF-16.

    Returns
    -------
    population : LandmarkPopulation

    Raises
    ------
    ValueError
        If a file is corrupt or ambiguous. The message names the file and the line.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> lines = ["LM=3", "0 0", "40 0", "-1 -1", "ID=wing", "SCALE=0.5"]
    >>> with TemporaryDirectory() as directory:
    ...     with open(f"{directory}/flies.tps", "w") as file:
    ...         print("\n".join(lines), file=file)
    ...     population = read_landmarks(directory)
    >>> population.names.tolist(), population.landmarks.tolist()
    (['wing'], [[[0.0, 0.0], [20.0, 0.0], [nan, nan]]])
    """
    options = ReaderOptions(
        include_curves=curves, missing_codes=missing, dim=dim, encoding=encoding
    )
    if isinstance(paths, pd.DataFrame):
        file_list = FileList(files=[DATA_FRAME_PATH], labels=None)
        notes: list[str] = []
        sources = [paths]
    else:
        file_list, notes = _find_landmark_files(paths)
        sources = file_list.files
    specimens_by_file = [read_specimens(source, options) for source in sources]
    specimens = [specimen for group in specimens_by_file for specimen in group]
    landmark_names = match_landmarks(specimens, by_name)
    validate_equal_layouts(specimens)

    landmarks = np.array([specimen.landmarks for specimen in specimens])
    scales = np.array([specimen.scale for specimen in specimens])
    has_scale = ~np.isnan(scales)
    has_mixed_units = bool(scale and has_scale.any() and not has_scale.all())
    if has_mixed_units:
        landmarks = standardise_landmarks(landmarks)
    elif scale and has_scale.all():
        landmarks *= scales[:, None, None]

    file_names = derive_sample_names(
        file_list.files, _EXTENSIONS + shapeworks.FRAME_EXTENSIONS
    )
    with collect_warnings(reemit=True) as reader_warnings:
        specimen_names = derive_specimen_names(specimens_by_file, file_names)
        if has_mixed_units:
            _warn_of_missing_scales(specimen_names, has_scale)
        for message in _describe_rare_landmarks(landmarks, landmark_names):
            emit_warning(SampleWarning(message))
    notes += [str(warning) for warning in reader_warnings]
    if not has_mixed_units and _has_constant_size(landmarks):
        notes.append(
            "The specimens were already scaled to one size, as by a Procrustes fit. To "
            "study size or adjust for it, use sizes that were measured before that."
        )

    specimen_counts = [len(group) for group in specimens_by_file]
    path_labels = None
    if file_list.labels is not None:
        path_labels = file_list.labels.repeat(specimen_counts)
    edges = next((specimen.edges for specimen in specimens if specimen.edges), None)
    return LandmarkPopulation(
        landmarks=landmarks,
        names=specimen_names,
        labels=build_label_table(specimens, specimen_names, path_labels),
        scales=scales,
        has_size=not has_mixed_units,
        edges=None if edges is None else np.array(edges),
        landmark_names=landmark_names,
        paths=np.array(file_list.files).repeat(specimen_counts),
        notes=tuple(notes),
    )


def _find_landmark_files(
    paths: Paths | Mapping[Any, Paths],
) -> tuple[FileList, list[str]]:
    """Return the files to read, and notes about those that are omitted."""
    with collect_warnings(reemit=True) as search_warnings:
        files, labels = find_files(paths, _EXTENSIONS, _SECONDARY_EXTENSIONS)
        selection = shapeworks.select_particle_files(files)
    file_list = FileList(
        files=[files[index] for index in selection.file_indices],
        labels=None if labels is None else labels[selection.file_indices],
    )
    return file_list, [str(warning) for warning in search_warnings] + selection.notes


def _get_names_or_numbers(landmarks: Array, landmark_names: Array | None) -> Array:
    """Return ``landmark_names`` or, if it is None, the numbers from 1 as text."""
    if landmark_names is not None:
        return landmark_names
    n_landmarks = landmarks.shape[1]
    return np.arange(1, n_landmarks + 1).astype(str)


def _restrict_edges(edges: Array | None, is_kept: Array) -> Array | None:
    """Renumber the edges between kept landmarks, or return None if there are none."""
    if edges is None:
        return None
    kept_edges = edges[is_kept[edges].all(axis=1)]
    if len(kept_edges) == 0:
        return None
    new_indices = is_kept.cumsum() - 1
    return new_indices[kept_edges]


def _warn_of_missing_scales(specimen_names: Array, has_scale: Array) -> None:
    """Warn that size was removed because only some specimens have a scale."""
    unscaled_names = specimen_names[~has_scale]
    emit_warning(
        SampleWarning(
            f"{len(unscaled_names)} of the {len(specimen_names)} specimens have no "
            f"scale, such as {unscaled_names[0]}, so all were scaled to size 1. To "
            "study size, read with scale=False and see .scales."
        )
    )


def _describe_rare_landmarks(
    landmarks: Array, landmark_names: Array | None
) -> list[str]:
    """Return a message for each landmark that too few specimens have to impute it.

    ``landmarks`` has shape [n_samples, n_landmarks, dim]. A landmark is rare if fewer
    than `MIN_SPECIMENS_PER_LANDMARK` or a tenth of the specimens have it, unless half
    of them do.
    """
    n_samples = len(landmarks)
    if n_samples < _MIN_SPECIMENS_TO_ASSESS_RARITY:
        return []
    specimen_counts = np.isfinite(landmarks[..., 0]).sum(axis=0)
    min_count = min(max(MIN_SPECIMENS_PER_LANDMARK, n_samples / 10), n_samples / 2)
    is_rare = specimen_counts < min_count
    rare_names = _get_names_or_numbers(landmarks, landmark_names)[is_rare].tolist()
    return [
        f"Landmark {name} is in only {count} of the {n_samples} specimens, too few to "
        f"estimate it in the rest. Leave it out with specimens.drop({name!r})."
        for name, count in zip(rare_names, specimen_counts[is_rare], strict=True)
    ]


def _has_constant_size(landmarks: Array) -> bool:
    """Return whether the complete specimens have nearly equal centroid sizes."""
    is_complete = np.isfinite(landmarks).all(axis=(1, 2))
    centroid_sizes = centroid_size(landmarks[is_complete])
    if len(centroid_sizes) < _MIN_SPECIMENS_TO_ASSESS_SIZE:
        return False
    return bool(centroid_sizes.std() < EQUAL_SIZE_RTOL * centroid_sizes.mean())
