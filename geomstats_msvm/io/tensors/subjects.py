"""The steps that the readers of tensor fields and of scalar maps share."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.geometry.voxel_grid import VoxelGrid
from geomstats_msvm.io.paths import validate_distinct_sources, validate_ordered_paths
from geomstats_msvm.io.tensors.nifti import ImageSource, get_source_path, is_image

# Units differ by factors of 1000. Tissue, age and fixation differ by far less than 10.
_MAX_MAGNITUDE_RATIO = 10


class SubjectVoxels(NamedTuple):
    """The good voxels of one subject."""

    source_name: str
    #: Flat indices into the volume, shape [n_good].
    voxel_indices: Array
    #: Tensors or numbers, shape [n_good, ...].
    values: Array
    #: The typical size of a value, which reveals its unit.
    magnitude: float


class SubjectSources(NamedTuple):
    """Each subject's file or image, and their paths, or none unless all have one."""

    sources: list[ImageSource]
    files: tuple[Path, ...]


def list_subject_sources(paths: Iterable[ImageSource]) -> SubjectSources:
    """Raise a ValueError unless `paths` is ordered, and lists no subject twice."""
    validate_ordered_paths(paths)
    sources = list(paths)
    source_paths = [get_source_path(source) for source in sources]
    # An image in memory remains readable after its file has been deleted.
    source_keys = [
        id(source) if path is None else path.resolve(strict=not is_image(source))
        for source, path in zip(sources, source_paths, strict=True)
    ]
    validate_distinct_sources(source_keys)
    files = tuple(path for path in source_paths if path is not None)
    return SubjectSources(
        sources=sources, files=files if len(files) == len(sources) else ()
    )


def validate_bad_fraction(max_bad_fraction: float) -> None:
    """Raise a ValueError unless `max_bad_fraction` lies in [0, 1)."""
    if not 0 <= max_bad_fraction < 1:
        raise ValueError(f"max_bad_fraction must be in [0, 1), not {max_bad_fraction}.")


def compute_median_magnitude(subjects: list[SubjectVoxels]) -> float:
    """Return the magnitude of the median subject."""
    magnitudes = [subject.magnitude for subject in subjects]
    return float(np.quantile(magnitudes, 0.5, method="lower"))


def validate_units(
    subjects: list[SubjectVoxels],
    expected_magnitude: float | None,
    *,
    quantity: str,
    hint: str = "",
) -> None:
    """Raise a ValueError if a subject's magnitude indicates different units.

    `expected_magnitude` defaults to that of the median subject. The message calls a
    magnitude `quantity`, and ends with `hint`.
    """
    if not subjects:
        return
    expected_magnitude = expected_magnitude or compute_median_magnitude(subjects)
    magnitudes = np.array([subject.magnitude for subject in subjects])
    log_ratios = np.log(magnitudes / expected_magnitude)
    has_other_units = np.abs(log_ratios) > np.log(_MAX_MAGNITUDE_RATIO)
    if has_other_units.any():
        first_subject = subjects[has_other_units.argmax()]
        raise ValueError(
            f"{has_other_units.sum()} of {len(subjects)} subjects seem to be in other "
            f"units. The first is {first_subject.source_name}, with a median "
            f"{quantity} of {first_subject.magnitude:.3g} against the study's "
            f"{expected_magnitude:.3g}. Rescale them{hint}."
        )


def validate_coverage(subjects: list[SubjectVoxels], is_expected: Array) -> None:
    """Raise a ValueError if a subject is good in under half of the expected voxels.

    ``is_expected`` is a flattened mask of the volume.
    """
    n_expected = np.count_nonzero(is_expected)
    for subject in subjects:
        n_good = np.count_nonzero(is_expected[subject.voxel_indices])
        if n_good < n_expected / 2:
            value_noun = "values" if subject.values.ndim == 1 else "tensors"
            raise ValueError(
                f"{subject.source_name} has good {value_noun} in only {n_good:,} of "
                f"the study's {n_expected:,} voxels. Check its fit and registration, "
                "or exclude it."
            )


def drop_bad_voxels(
    subjects: list[SubjectVoxels], grid: VoxelGrid, max_bad_fraction: float
) -> VoxelGrid:
    """Restrict ``grid`` to the voxels that are bad in at most ``max_bad_fraction``."""
    n_subjects = len(subjects)
    good_counts = np.zeros(grid.mask.size, dtype=np.int32)
    for subject in subjects:
        good_counts[subject.voxel_indices] += 1
    validate_coverage(subjects, is_expected=good_counts >= n_subjects / 2)

    bad_fractions = (n_subjects - good_counts) / n_subjects
    is_kept = bad_fractions <= max_bad_fraction
    if not is_kept.any():
        raise ValueError(
            "Every voxel is bad in too many subjects. Check the registration, or "
            "raise max_bad_fraction."
        )
    return grid.with_mask(is_kept.reshape(grid.mask.shape))


def stack_subjects(subjects: list[SubjectVoxels], mask: Array) -> tuple[Array, Array]:
    """Collect the values of all the subjects in the voxels of ``mask``.

    Returns
    -------
    values : ndarray, shape=[n_subjects, n_voxels, ...]
        Zero where a subject has no good value.
    is_bad : ndarray of bool, shape=[n_subjects, n_voxels]
    """
    flat_mask = mask.ravel()
    column_by_voxel = np.cumsum(flat_mask) - 1
    n_voxels = np.count_nonzero(flat_mask)
    values = np.zeros((len(subjects), n_voxels, *subjects[0].values.shape[1:]))
    is_bad = np.ones((len(subjects), n_voxels), dtype=bool)
    for subject_index, subject in enumerate(subjects):
        is_in_mask = flat_mask[subject.voxel_indices]
        columns = column_by_voxel[subject.voxel_indices[is_in_mask]]
        values[subject_index, columns] = subject.values[is_in_mask]
        is_bad[subject_index, columns] = False
    return values, is_bad
