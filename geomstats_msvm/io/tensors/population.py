"""Read the tensor fields of a study onto one grid, and handle their bad tensors."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from geomstats_msvm._progress import make_progress_bar
from geomstats_msvm.exceptions import SampleWarning, collect_warnings, emit_warning
from geomstats_msvm.geometry.tensor_flips import find_flipped_fields
from geomstats_msvm.geometry.tensor_imputation import replace_bad_tensors
from geomstats_msvm.geometry.tensor_population import (
    MAX_TENSORS,
    TensorPopulation,
    make_tensor_field_space,
)
from geomstats_msvm.geometry.voxel_grid import VoxelGrid
from geomstats_msvm.io.paths import (
    derive_sample_names,
)
from geomstats_msvm.io.tensors.files import load_tensor_field
from geomstats_msvm.io.tensors.masks import Mask, read_mask
from geomstats_msvm.io.tensors.nifti import (
    NIFTI_EXTENSIONS,
    ImageSource,
    describe_source,
)
from geomstats_msvm.io.tensors.reference import resolve_reference
from geomstats_msvm.io.tensors.subjects import (
    SubjectVoxels,
    compute_median_magnitude,
    drop_bad_voxels,
    list_subject_sources,
    stack_subjects,
    validate_bad_fraction,
    validate_coverage,
    validate_units,
)
from geomstats_msvm.io.text import format_value

_UNITS_HINT = ": DTI-TK stores 10³ times the value in mm²/s, and TORTOISE 10⁶"


def read_tensor_population(
    paths: Iterable[ImageSource],
    order: str | None = None,
    mask: ImageSource | ArrayLike | VoxelGrid | None = None,
    *,
    metric: str = "affine",
    max_bad_fraction: float = 0.2,
    reference: Any = None,
    verbose: bool = False,
) -> TensorPopulation:
    """Read the registered tensor fields of a study, ready for an estimator.

    Zero, indefinite, clamped, huge and non-finite tensors are *bad* (see
    :class:`TensorField`). They are handled in two steps, which do not use the labels:

    1. A voxel that is bad in more than ``max_bad_fraction`` of the subjects is
       dropped from the mask.
    2. Any other bad tensor is replaced by its voxel's mean over the other subjects,
       adjusted by the subject's deviation from them in a neighbouring voxel.

    A warning reports the counts, and names any subject whose tensors are flipped.

    Parameters
    ----------
    paths : iterable of path-like or of nibabel images
        One for each subject, in the order of your labels.
    order, mask
        As for :func:`read_tensor_field`. By default, the voxels are those in which
        any subject has a tensor.
    metric : {"affine", "log-euclidean"}
        Metric of each voxel in the returned space.
    max_bad_fraction : float
        In [0, 1). With 0, only the voxels that are good in every subject are kept,
        and nothing is replaced.
    reference : TensorPopulation or study, optional
        The training population, or a study of it, when reading new subjects to predict.
        It provides the order, the mask, the space and the means of step 2, and no voxel
        is dropped.
    verbose : bool
        Whether to show a progress bar.

    Returns
    -------
    population : TensorPopulation
        With ``tensors`` (n_subjects, n_voxels, 3, 3), ``space``, ``names``,
        ``mask`` and ``affine``.

    Raises
    ------
    ValueError
        If a subject is listed twice, differs from the others in grid, affine, layout
        or units, or is bad in most voxels.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from geomstats_msvm import make_tensor_fields, write_tensor_field
    >>> simulated, _, _ = make_tensor_fields(n_samples=(2, 2), random_state=0)
    >>> with TemporaryDirectory() as directory:
    ...     paths = [f"{directory}/{subject}.nii.gz" for subject in "abcd"]
    ...     for path, tensors in zip(paths, simulated.tensors):
    ...         write_tensor_field(path, tensors, simulated)
    ...     population = read_tensor_population(paths)
    >>> population.tensors.shape
    (4, 1104, 3, 3)
    """
    sources, files = list_subject_sources(paths)
    # This validates the metric before the files are read, which can take minutes.
    make_tensor_field_space(1, metric)
    validate_bad_fraction(max_bad_fraction)
    reference = resolve_reference(reference, mask, TensorPopulation)
    if reference is not None:
        mask = reference
        order = order or reference.order

    grid, subjects = _read_subjects(sources, order, read_mask(mask), verbose)
    if reference is not None:
        _validate_same_frame(grid, reference, subjects[0].source_name, "the reference")
    median_diffusivity = compute_median_magnitude(subjects)
    validate_units(
        subjects,
        median_diffusivity if reference is None else reference.diffusivity,
        quantity="diffusivity",
        hint=_UNITS_HINT,
    )
    if reference is None:
        kept_grid = drop_bad_voxels(subjects, grid, max_bad_fraction)
        space = make_tensor_field_space(kept_grid.n_voxels, metric)
    else:
        validate_coverage(subjects, is_expected=grid.mask.ravel())
        kept_grid = grid
        space = reference.space

    tensors, is_bad = stack_subjects(subjects, kept_grid.mask)
    del subjects  # This frees a second copy of all the tensors.
    replace_bad_tensors(tensors, is_bad, kept_grid, reference)

    population = TensorPopulation(
        mask=kept_grid.mask,
        affine=grid.affine,
        order=grid.order,
        affine_code=grid.affine_code,
        header=grid.header,
        tensors=tensors,
        space=space,
        replaced=is_bad,
        dropped=grid.mask & ~kept_grid.mask,
        diffusivity=median_diffusivity,
        paths=files,
        names=derive_sample_names(files, NIFTI_EXTENSIONS) if files else None,
    )
    with collect_warnings(reemit=True) as reader_warnings:
        if is_bad.any() or population.dropped.any() or find_flipped_fields(tensors):
            emit_warning(SampleWarning(population.summary()))
    population.notes = tuple(str(warning) for warning in reader_warnings)
    return population


def _read_subjects(
    sources: list[ImageSource], order: str | None, mask: Mask, verbose: bool
) -> tuple[VoxelGrid, list[SubjectVoxels]]:
    """Return the grid of the union of all masks, and each subject's good tensors."""
    subjects: list[SubjectVoxels] = []
    progress_bar = make_progress_bar(
        sources, verbose=verbose, desc="Reading", unit="subject"
    )
    for index, source in enumerate(progress_bar):
        source_name = describe_source(source, default=f"paths[{index}]")
        field = load_tensor_field(
            source, source_name=source_name, order=order, mask=mask
        )
        if index == 0:
            grid = field.with_mask(field.mask.copy())
        else:
            _validate_same_frame(field, grid, source_name, subjects[0].source_name)
        if len(sources) * field.n_voxels > MAX_TENSORS:
            raise ValueError(
                f"{len(sources)} subjects × {field.n_voxels:,} voxels exceeds the "
                f"limit of {MAX_TENSORS:,} tensors. Pass a smaller mask."
            )
        grid.mask |= field.mask
        is_good = ~field.bad
        subject = SubjectVoxels(
            source_name=source_name,
            voxel_indices=np.flatnonzero(field.mask)[is_good],
            values=field.tensors[is_good],
            magnitude=field.diffusivity,
        )
        subjects.append(subject)
    return grid, subjects


def _validate_same_frame(
    grid: VoxelGrid, other_grid: VoxelGrid, name: str, other_name: str
) -> None:
    """Raise a ValueError unless two grids have the same voxels and component order."""
    grid.check_same_grid(other_grid, name, other_name)
    if grid.order != other_grid.order:
        raise ValueError(
            f"{name} is in order {format_value(grid.order)} and {other_name} in "
            f"{format_value(other_grid.order)}. Tools differ in their axes, so fit "
            "all subjects with the same one."
        )
