"""Read and write one subject's diffusion tensors as NIfTI."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from geomstats_msvm._typing import Array
from geomstats_msvm.geometry.tensor_measures import (
    is_positive_definite,
    mean_diffusivity,
)
from geomstats_msvm.geometry.voxel_grid import VoxelGrid, validate_order
from geomstats_msvm.io.tensors.components import (
    convert_to_components,
    convert_to_tensors,
    validate_component_order,
)
from geomstats_msvm.io.tensors.eigen_files import is_l1_file, read_eigen_files
from geomstats_msvm.io.tensors.masks import Mask, read_mask, select_voxels
from geomstats_msvm.io.tensors.nifti import (
    NO_INTENT,
    SYMMETRIC_MATRIX_INTENT,
    ImageSource,
    Intent,
    PathLike,
    Volume,
    describe_source,
    get_source_path,
    read_volume,
    write_volume,
)

# The smallest valid eigenvalue, relative to the subject's typical diffusivity. DIPY
# clamps eigenvalues at about 1e-6 of it, and dense white matter reaches about 0.1.
_MIN_RELATIVE_EIGENVALUE = 1e-3
# The largest valid mean diffusivity, relative to the typical one. Free water is about
# 4, or 6 where it flows. Resampling inflates tensors at the brain's edge to over 10.
_MAX_RELATIVE_DIFFUSIVITY = 8
# A clamped background has less than this fraction of the 95th percentile diffusivity.
_BACKGROUND_DIFFUSIVITY_RATIO = 1e-4
# In single precision, entries that should be equal differ by about 1e-7.
_SYMMETRY_RTOL = 1e-5
# The axes that follow the three spatial axes in a file of tensors.
_COMPONENT_SHAPES = [(6,), (1, 6)]


class _ComponentVolume(NamedTuple):
    """Components of shape [nx, ny, nz, 6], and their order if the file states it."""

    volume: Volume
    stated_order: str | None


class _FileLayout(NamedTuple):
    """How a file stores tensors, apart from the order of their components."""

    component_shape: tuple[int, ...]
    intent: Intent


@dataclass(eq=False, repr=False, kw_only=True)
class TensorField(VoxelGrid):
    """One subject's tensors, with the :class:`VoxelGrid` that they lie on.

    Attributes
    ----------
    tensors : array, shape=[n_voxels, 3, 3]
        The tensors as stored, in the file's units and axes, including bad ones.
    bad : array of bool, shape=[n_voxels]
        Tensors that are not finite, have an eigenvalue under 0.001 times
        ``diffusivity``, or have a mean diffusivity over 8 times it.
    diffusivity : float
        Median mean diffusivity of the positive definite tensors, excluding a
        clamped background.
    """

    tensors: Array
    bad: Array
    diffusivity: float


def read_tensor_field(
    path: ImageSource,
    order: str | None = None,
    mask: ImageSource | ArrayLike | VoxelGrid | None = None,
) -> TensorField:
    """Read one subject's diffusion tensors from NIfTI.

    Bad tensors are flagged but not modified. For a study, use
    :func:`read_tensor_population`, which drops or replaces them.

    Parameters
    ----------
    path : path-like or nibabel image
        A ``.nii`` or ``.nii.gz`` file with six tensor components, or FSL's ``_L1``
        file with ``_L2``, ``_L3`` and ``_V1`` to ``_V3`` beside it.
    order : {"fsl", "mrtrix", "tortoise", "nifti"}, optional
        Order of the components: xx xy xz yy yz zz for ``"fsl"``, xx yy zz xy xz yz
        for ``"mrtrix"`` and ``"tortoise"``, and xx xy yy xz yz zz for ``"nifti"``.
        Required unless the header has the "symmetric matrix" intent or the files
        are FSL's eigen files.
    mask : path-like, nibabel image, VoxelGrid or array-like, optional
        Read the voxels where this is positive. An image may have flipped or permuted
        axes; an array has the shape [nx, ny, nz] of the tensors. By default, a
        voxel is read if it has a component that is neither zero nor NaN.

    Returns
    -------
    field : TensorField
        With ``tensors`` (n_voxels, 3, 3), ``mask``, ``affine`` and ``bad``.

    Raises
    ------
    ValueError
        If a file is corrupt or too large, the mask lies on another grid, or
        ``order`` is missing or makes most tensors indefinite.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from geomstats_msvm import make_tensor_fields
    >>> population, _, _ = make_tensor_fields(random_state=0)
    >>> with TemporaryDirectory() as directory:
    ...     path = f"{directory}/subject.nii.gz"
    ...     write_tensor_field(path, population.tensors[0], population)
    ...     field = read_tensor_field(path)
    >>> np.array_equal(field.tensors, population.tensors[0])
    True
    """
    return load_tensor_field(
        path, source_name=describe_source(path), order=order, mask=read_mask(mask)
    )


def load_tensor_field(
    source: ImageSource, *, source_name: str, order: str | None, mask: Mask
) -> TensorField:
    """Read a field as `read_tensor_field` does, with a mask that is already read.

    Error messages refer to ``source`` as ``source_name``.
    """
    if order is not None:
        validate_order(order)
    stored = _read_components(source, source_name)
    volume = stored.volume
    is_selected = select_voxels(volume, mask, source_name)
    components = volume.values[is_selected].astype(float)
    order = validate_component_order(
        order or stored.stated_order, volume.values, components, source_name
    )
    tensors = convert_to_tensors(components, order)

    mean_diffusivities = mean_diffusivity(tensors)
    typical_diffusivity = _estimate_typical_diffusivity(
        tensors, mean_diffusivities, source_name
    )
    return TensorField(
        mask=is_selected,
        affine=volume.grid.affine,
        order=order,
        affine_code=volume.grid.affine_code,
        header=volume.grid.header,
        tensors=tensors,
        bad=_flag_bad_tensors(tensors, mean_diffusivities, typical_diffusivity),
        diffusivity=typical_diffusivity,
    )


def write_tensor_field(path: PathLike, tensors: ArrayLike, grid: VoxelGrid) -> None:
    """Write a field of tensors as NIfTI, on the input's grid and in its layout.

    The file has the input's order of components, shape, units, qform and sform, so
    it opens in the tool that made the input. Voxels outside the mask are zero.

    Parameters
    ----------
    path, grid
        As for :func:`write_voxel_map`.
    tensors : array-like, shape=[n_voxels, 3, 3]
        For example a control point, or a point of the separating geodesic.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> grid = VoxelGrid(np.ones((1, 1, 2)), np.eye(4), order="fsl")
    >>> with TemporaryDirectory() as directory:
    ...     write_tensor_field(f"{directory}/a.nii", [np.eye(3), 2 * np.eye(3)], grid)
    ...     read_tensor_field(f"{directory}/a.nii", order="fsl")
    <TensorField: 2 voxels of a 1×1×2 grid, order 'fsl'>
    """
    tensors = grid.check_values(tensors, "tensors", (3, 3))
    with np.errstate(invalid="ignore"):
        asymmetries = np.abs(tensors - tensors.swapaxes(1, 2)).max(axis=(1, 2))
    is_asymmetric = asymmetries > _SYMMETRY_RTOL * np.abs(tensors).max(axis=(1, 2))
    if is_asymmetric.any():
        raise ValueError(
            f"tensors[{is_asymmetric.argmax()}] is not symmetric, so six components "
            "cannot represent it."
        )
    layout = _choose_file_layout(grid)
    values = grid.to_volume(convert_to_components(tensors, grid.order), background=0)
    values = values.reshape(grid.mask.shape + layout.component_shape)
    write_volume(path, values, grid, layout.intent)


def _read_components(source: ImageSource, source_name: str) -> _ComponentVolume:
    """Read six components for each voxel, from one file or from FSL's eigen files."""
    volume = read_volume(source, source_name)
    grid = volume.grid
    path = get_source_path(source)
    trailing_shape = volume.values.shape[3:]
    is_scalar = trailing_shape in [(), (1,)]

    stated_order: str | None
    if is_scalar and path is not None and is_l1_file(path):
        values = read_eigen_files(path, grid)
        stated_order = "fsl"
    elif trailing_shape in _COMPONENT_SHAPES:
        # NIfTI data is in Fortran order, so this does not copy it.
        values = volume.values.reshape((*grid.mask.shape, 6), order="F")
        has_intent = grid.header["intent_code"] == SYMMETRIC_MATRIX_INTENT.code
        stated_order = "nifti" if has_intent else None
    else:
        raise ValueError(
            f"{source_name} has shape {volume.values.shape}, but tensors have shape "
            "(X, Y, Z, 6) or (X, Y, Z, 1, 6). For FSL's eigen files, pass the one that "
            "ends in _L1. For a map such as FA, use read_scalar_population."
        )
    return _ComponentVolume(
        volume=Volume(values=values, grid=grid), stated_order=stated_order
    )


def _estimate_typical_diffusivity(
    tensors: Array, mean_diffusivities: Array, source_name: str
) -> float:
    """Return the median mean diffusivity of the definite tensors in the foreground."""
    is_definite = is_positive_definite(tensors) & np.isfinite(mean_diffusivities)
    if not is_definite.any():
        raise ValueError(
            f"{source_name} has no positive definite tensor inside the mask."
        )
    # A fit without a mask can clamp the background, which outnumbers the brain.
    definite_diffusivities = mean_diffusivities[is_definite]
    high_diffusivity = np.quantile(definite_diffusivities, 0.95, method="lower")
    is_tissue = (
        definite_diffusivities > _BACKGROUND_DIFFUSIVITY_RATIO * high_diffusivity
    )
    return float(np.median(definite_diffusivities[is_tissue]))


def _flag_bad_tensors(
    tensors: Array, mean_diffusivities: Array, typical_diffusivity: float
) -> Array:
    """Return whether each tensor is non-finite, nearly singular or too large."""
    min_eigenvalue = _MIN_RELATIVE_EIGENVALUE * typical_diffusivity
    max_diffusivity = _MAX_RELATIVE_DIFFUSIVITY * typical_diffusivity
    # All the eigenvalues of D exceed c if and only if D - c I is positive definite.
    has_valid_eigenvalues = is_positive_definite(tensors - min_eigenvalue * np.eye(3))
    return ~(has_valid_eigenvalues & (mean_diffusivities <= max_diffusivity))


def _choose_file_layout(grid: VoxelGrid) -> _FileLayout:
    """Return the layout of the input file, or else the usual one for the order."""
    header = grid.header
    is_nifti_order = grid.order == "nifti"
    # The symmetric matrix intent declares NIfTI's order. It is never written for
    # another order, even if the input had it.
    default_intent = SYMMETRIC_MATRIX_INTENT if is_nifti_order else NO_INTENT

    input_shape = () if header is None else header.get_data_shape()[3:]
    if input_shape not in _COMPONENT_SHAPES:
        component_shape = (1, 6) if is_nifti_order else (6,)
        return _FileLayout(component_shape=component_shape, intent=default_intent)
    input_code = int(header["intent_code"])
    if input_code == SYMMETRIC_MATRIX_INTENT.code:
        return _FileLayout(component_shape=input_shape, intent=default_intent)
    return _FileLayout(component_shape=input_shape, intent=Intent(code=input_code))
