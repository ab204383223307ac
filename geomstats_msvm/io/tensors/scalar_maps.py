"""Read the scalar maps of a study, such as FA, onto one grid."""

import os
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from geomstats_msvm._progress import make_progress_bar
from geomstats_msvm._typing import Array
from geomstats_msvm.exceptions import SampleWarning, collect_warnings, emit_warning
from geomstats_msvm.geometry.scalar_population import ScalarPopulation
from geomstats_msvm.geometry.voxel_grid import VoxelGrid
from geomstats_msvm.io.paths import derive_sample_names
from geomstats_msvm.io.tensors.masks import Mask, read_mask, select_voxels
from geomstats_msvm.io.tensors.nifti import (
    NIFTI_EXTENSIONS,
    ImageSource,
    Volume,
    describe_source,
    is_image,
    read_volume,
)
from geomstats_msvm.io.tensors.reference import resolve_reference
from geomstats_msvm.io.tensors.subjects import (
    SubjectVoxels,
    drop_bad_voxels,
    list_subject_sources,
    stack_subjects,
    validate_bad_fraction,
    validate_coverage,
    validate_units,
)


class _NamedVolume(NamedTuple):
    """One subject's 3-D image, and what messages call it."""

    volume: Volume
    source_name: str


def read_scalar_population(
    paths: Iterable[ImageSource] | ImageSource,
    mask: ImageSource | ArrayLike | VoxelGrid | None = None,
    *,
    max_bad_fraction: float = 0.2,
    reference: Any = None,
    verbose: bool = False,
) -> ScalarPopulation:
    """Read registered images with one number in each voxel, such as maps of FA.

    A value is *missing* if it is not finite or, without a ``mask``, if it is zero. A
    voxel that is missing in more than ``max_bad_fraction`` of the subjects is dropped,
    and any other missing value is replaced by its voxel's mean. Neither step uses the
    labels, and a warning reports the counts.

    Parameters
    ----------
    paths : iterable of path-like or of nibabel images, or a single one
        A 3-D image for each subject, or one 4-D image with a volume for each subject.
    mask, max_bad_fraction, verbose
        As for :func:`read_tensor_population`.
    reference : ScalarPopulation or study, optional
        The training population, or a study of it, when reading new subjects. It
        provides the mask and the voxels' means, and no voxel is dropped.

    Returns
    -------
    population : ScalarPopulation
        With ``values`` (n_subjects, n_voxels), ``names``, ``mask`` and ``affine``.

    Raises
    ------
    ValueError
        If a subject is listed twice, differs from the others in grid, affine or units,
        or lacks most voxels.

    Examples
    --------
    >>> from nibabel import Nifti1Image
    >>> volumes = np.random.default_rng(0).uniform(0.2, 0.8, size=(6, 4, 4, 3))
    >>> read_scalar_population([Nifti1Image(volume, np.eye(4)) for volume in volumes])
    <ScalarPopulation: 6 maps of 48 voxels>
    """
    validate_bad_fraction(max_bad_fraction)
    reference = resolve_reference(reference, mask, ScalarPopulation)
    is_zero_missing = mask is None if reference is None else reference.is_zero_missing
    if isinstance(paths, str | os.PathLike) or is_image(paths):
        named_volumes = _split_volumes(paths)
        files: tuple = ()
    else:
        sources, files = list_subject_sources(paths)
        named_volumes = _read_volumes(sources, verbose)
    grid, subjects = _select_subject_voxels(
        named_volumes,
        read_mask(mask if reference is None else reference),
        is_zero_missing=is_zero_missing,
    )

    if reference is None:
        kept_grid = drop_bad_voxels(subjects, grid, max_bad_fraction)
        expected_magnitude = None
    else:
        grid.check_same_grid(reference, subjects[0].source_name, "the reference")
        validate_coverage(subjects, is_expected=grid.mask.ravel())
        kept_grid = grid
        expected_magnitude = _compute_typical_magnitude(reference.values)
    # A map that is zero throughout the mask, such as a count, reveals no unit.
    scaled_subjects = [subject for subject in subjects if subject.magnitude]
    validate_units(scaled_subjects, expected_magnitude, quantity="magnitude")

    values, is_missing = stack_subjects(subjects, kept_grid.mask)
    if reference is None:
        voxel_means = values.sum(axis=0) / np.count_nonzero(~is_missing, axis=0)
    else:
        voxel_means = reference.values.mean(axis=0)
    np.copyto(values, voxel_means, where=is_missing)

    population = ScalarPopulation(
        mask=kept_grid.mask,
        affine=grid.affine,
        affine_code=grid.affine_code,
        header=grid.header,
        values=values,
        replaced=is_missing,
        dropped=grid.mask & ~kept_grid.mask,
        is_zero_missing=is_zero_missing,
        paths=files,
        names=derive_sample_names(files, NIFTI_EXTENSIONS) if files else None,
    )
    with collect_warnings(reemit=True) as reader_warnings:
        if is_missing.any() or population.dropped.any():
            emit_warning(SampleWarning(population.summary()))
    population.notes = tuple(str(warning) for warning in reader_warnings)
    return population


def _read_volumes(sources: list[ImageSource], verbose: bool) -> Iterable[_NamedVolume]:
    """Read one 3-D image at a time."""
    progress_bar = make_progress_bar(
        sources, verbose=verbose, desc="Reading", unit="subject"
    )
    for index, source in enumerate(progress_bar):
        source_name = describe_source(source, default=f"paths[{index}]")
        values, grid = read_volume(source, source_name)
        if values.size != grid.mask.size:
            raise ValueError(
                f"{source_name} has shape {values.shape}, but a scalar map is 3-D. For "
                "tensors, use read_tensor_population. Pass an image that holds all the "
                "subjects by itself, and not in a list."
            )
        volume = Volume(values=values.reshape(grid.mask.shape), grid=grid)
        yield _NamedVolume(volume=volume, source_name=source_name)


def _split_volumes(source: ImageSource) -> Iterable[_NamedVolume]:
    """Read a 4-D image, and yield each of its volumes as a subject."""
    source_name = describe_source(source)
    values, grid = read_volume(source, source_name)
    if values.ndim != 4:
        raise ValueError(
            f"{source_name} has shape {values.shape}, but a single image must be 4-D, "
            "with a volume for each subject. Pass 3-D images in a list."
        )
    for index in range(values.shape[3]):
        yield _NamedVolume(
            volume=Volume(values=values[..., index], grid=grid),
            source_name=f"volume {index} of {source_name}",
        )


def _select_subject_voxels(
    named_volumes: Iterable[_NamedVolume], mask: Mask, *, is_zero_missing: bool
) -> tuple[VoxelGrid, list[SubjectVoxels]]:
    """Return the grid of the union of all masks, and each subject's present values."""
    subjects: list[SubjectVoxels] = []
    for volume, source_name in named_volumes:
        is_present = np.isfinite(volume.values)
        if is_zero_missing:
            is_present &= volume.values != 0
        is_selected = is_present
        if mask is not None:
            is_selected = select_voxels(volume, mask, source_name)
        if not subjects:
            grid = volume.grid.with_mask(is_selected.copy())
        else:
            volume.grid.check_same_grid(grid, source_name, subjects[0].source_name)
        grid.mask |= is_selected

        is_read = is_selected & is_present
        values = volume.values[is_read].astype(float)
        subject = SubjectVoxels(
            source_name=source_name,
            voxel_indices=np.flatnonzero(is_read),
            values=values,
            magnitude=_compute_typical_magnitude(values),
        )
        subjects.append(subject)
    if not grid.mask.any():
        raise ValueError("paths: every image is zero or NaN throughout.")
    return grid, subjects


def _compute_typical_magnitude(values: Array) -> float:
    """Return the median absolute value that is not zero, or 0 if there is none."""
    magnitudes = np.abs(values[values != 0])
    return float(np.median(magnitudes)) if len(magnitudes) else 0.0
