"""Read NIfTI volumes with validation, and write them atomically."""

import math
import os
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from geomstats_msvm._extras import import_extra
from geomstats_msvm._typing import Array
from geomstats_msvm.geometry.voxel_grid import VoxelGrid
from geomstats_msvm.io.atomic_write import write_atomically

type PathLike = str | os.PathLike[str]
#: A path or a nibabel image. nibabel is optional, so its class cannot be named here.
type ImageSource = Any

NIFTI_EXTENSIONS = (".nii", ".nii.gz")

# A field of 400³ tensors. This bounds the memory that a corrupt header can request.
_MAX_VALUES = 6 * 400**3
# A file that exceeds the size in its header by this many bytes is corrupt.
_MAX_PADDING_BYTES = 4096
# With the first four entries of pixdim, these fields position an image in a viewer.
_SPATIAL_HEADER_FIELDS = (
    "xyzt_units",
    "qform_code",
    "sform_code",
    "srow_x",
    "srow_y",
    "srow_z",
    "quatern_b",
    "quatern_c",
    "quatern_d",
    "qoffset_x",
    "qoffset_y",
    "qoffset_z",
)


class Volume(NamedTuple):
    """The values of an image, of shape [nx, ny, nz, ...], and its unmasked grid."""

    values: Array
    grid: VoxelGrid


class Intent(NamedTuple):
    """The NIfTI header fields that state what the values of an image represent."""

    code: int
    #: If this is empty, all the parameters are zero.
    parameters: tuple[int, ...] = ()


NO_INTENT = Intent(code=0)
#: Symmetric 3 × 3 matrices, with their components in NIfTI's order.
SYMMETRIC_MATRIX_INTENT = Intent(code=1005, parameters=(3,))


def is_image(source: ImageSource) -> bool:
    """Return whether ``source`` is a nibabel image."""
    return isinstance(source, import_extra("nibabel").spatialimages.SpatialImage)


def get_source_path(source: ImageSource) -> Path | None:
    """Return the path of a file or an image, or None for an image without a file."""
    if is_image(source):
        file_name = source.get_filename()
        return None if file_name is None else Path(file_name)
    if not isinstance(source, str | os.PathLike):
        raise ValueError(
            f"Expected a path or a nibabel image, but got a {type(source).__name__}. "
            "Wrap an array in nibabel.Nifti1Image(array, affine)."
        )
    return Path(source).expanduser()


def describe_source(source: ImageSource, default: str = "the image") -> str:
    """Return the path of ``source`` for messages, or ``default`` if it has none."""
    path = get_source_path(source)
    return default if path is None else str(path)


def read_volume(source: ImageSource, source_name: str) -> Volume:
    """Read a NIfTI file or a nibabel image, which messages call ``source_name``."""
    nibabel = import_extra("nibabel")
    path = None if is_image(source) else _validate_nifti_path(source)
    try:
        image = _convert_to_nifti(source) if path is None else _load_image(path)
        values = np.asarray(image.dataobj)
    except FileNotFoundError, PermissionError:
        raise
    except (
        ValueError,
        OSError,
        EOFError,
        OverflowError,
        zlib.error,
        nibabel.filebasedimages.ImageFileError,
        nibabel.spatialimages.HeaderDataError,
    ) as error:
        cause = "it is truncated" if isinstance(error, EOFError) else error
        raise ValueError(
            f"Cannot read {source_name} as a NIfTI volume: {cause}. Copy or export it "
            "again."
        ) from error
    grid = VoxelGrid(
        mask=np.broadcast_to(True, values.shape[:3]),
        affine=image.affine,
        affine_code=int(image.header["sform_code"] or image.header["qform_code"]),
        header=image.header,
    )
    return Volume(values=values, grid=grid)


def write_volume(
    path: PathLike, values: Array, grid: VoxelGrid, intent: Intent = NO_INTENT
) -> None:
    """Write ``values``, of shape [nx, ny, nz, ...], at the position of ``grid``."""
    nibabel = import_extra("nibabel")
    path = _validate_nifti_path(path)
    is_nifti2 = isinstance(grid.header, nibabel.Nifti2Header)
    image_class = nibabel.Nifti2Image if is_nifti2 else nibabel.Nifti1Image
    image = image_class(values, affine=None)
    _set_spatial_fields(image.header, grid)
    # The code may be that of an input file, and unknown to nibabel.
    image.header.set_intent(intent.code, intent.parameters, allow_unknown=True)
    with write_atomically(path) as temporary_path:
        image.to_filename(temporary_path)


def write_voxel_map(
    path: PathLike, values: ArrayLike, grid: VoxelGrid, background: float = np.nan
) -> None:
    """Write one number per voxel as a NIfTI image on the input's grid.

    The file has the units, qform and sform of the input, so that any viewer aligns it
    with the input.

    Parameters
    ----------
    path : path-like
        File to write, ending in ``.nii`` or ``.nii.gz``.
    values : array-like, shape=[n_voxels]
        For example FA, a map of the separating direction, or p-values.
    grid : VoxelGrid
        The field or population that the values belong to.
    background : float
        Value outside the mask. It is NaN by default, since a zero there would look
        like a significant p-value.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from geomstats_msvm import make_tensor_fields
    >>> population, _, lesion = make_tensor_fields(random_state=0)
    >>> with TemporaryDirectory() as directory:
    ...     path = f"{directory}/lesion.nii.gz"
    ...     write_voxel_map(path, lesion, population, background=0)
    """
    values = grid.check_values(values, "values")
    write_volume(path, grid.to_volume(values, background), grid)


def _set_spatial_fields(header: Any, grid: VoxelGrid) -> None:
    """Set the units, the qform and the sform of ``header`` to those of ``grid``."""
    if grid.header is None:
        header.set_xyzt_units("mm")
    else:
        # Some viewers prefer the qform and others the sform, so both are copied.
        for field_name in _SPATIAL_HEADER_FIELDS:
            header[field_name] = grid.header[field_name]
        header["pixdim"][:4] = grid.header["pixdim"][:4]
    # The caller may have changed the affine since the header was read.
    if grid.header is None or not np.allclose(header.get_best_affine(), grid.affine):
        affine_code = grid.affine_code or "aligned"
        header.set_sform(grid.affine, affine_code)
        header.set_qform(grid.affine, affine_code)


def _validate_nifti_path(source: ImageSource) -> Path:
    """Return the path if it has a NIfTI extension, or else suggest a conversion."""
    path = Path(describe_source(source))
    file_name = path.name.lower()
    if file_name.endswith(NIFTI_EXTENSIONS):
        return path
    hint = ""
    if file_name.endswith((".nrrd", ".nhdr")):
        hint = (
            " ITK converts NRRD. For tensors, run itk.imwrite(itk.imread('a.nrrd', "
            "itk.VariableLengthVector[itk.F]), 'a.nii.gz'), and read the result with "
            "order='fsl'. For a mask, omit imread's second argument."
        )
    elif file_name.endswith((".mif", ".mif.gz", ".mih")):
        hint = " Convert it with MRtrix's mrconvert."
    elif file_name.endswith((".hdr", ".img", ".mgz", ".mgh")):
        hint = " To read it, pass nibabel.load(path) instead of the path."
    raise ValueError(f"{path} does not end in .nii or .nii.gz.{hint}")


def _load_image(path: Path) -> Any:
    """Load a file into memory, after validating its header, length and checksum."""
    nibabel = import_extra("nibabel")
    lazy_image = nibabel.load(path)
    _validate_header(lazy_image)
    data_offset = lazy_image.dataobj.offset
    if data_offset > _MAX_VALUES:
        raise ValueError(f"its header declares a length of {data_offset:,} bytes")
    n_data_bytes = lazy_image.dataobj.dtype.itemsize * math.prod(lazy_image.shape)
    expected_size = data_offset + n_data_bytes

    # nibabel stops reading at the last voxel, before gzip verifies its checksum.
    with nibabel.openers.ImageOpener(path) as stream:
        content = stream.read(expected_size + _MAX_PADDING_BYTES)
    n_extra_bytes = len(content) - expected_size
    if not 0 <= n_extra_bytes < _MAX_PADDING_BYTES:
        raise ValueError(
            f"its header describes {expected_size:,} bytes, but it is "
            f"{'truncated' if n_extra_bytes < 0 else 'longer'}"
        )
    return type(lazy_image).from_bytes(content)


def _convert_to_nifti(image: Any) -> Any:
    """Return a NIfTI image with the same data, and a new header with its affine."""
    nibabel = import_extra("nibabel")
    affine = image.header.get_best_affine() if image.affine is None else image.affine
    if isinstance(image, nibabel.Nifti1Pair):
        nifti_image = type(image)(image.dataobj, affine, image.header)
    else:
        nifti_image = nibabel.Nifti1Image(image.dataobj, affine)
    _validate_header(nifti_image)
    return nifti_image


def _validate_header(image: Any) -> None:
    """Raise a ValueError unless the shape, data type and affine are usable."""
    if len(image.shape) < 3 or min(image.shape) < 1:
        raise ValueError(f"its shape, {image.shape}, is not that of a volume")
    if math.prod(image.shape) > _MAX_VALUES:
        raise ValueError(
            f"its header declares shape {image.shape}, which exceeds the limit of "
            f"{_MAX_VALUES:,} values"
        )
    if image.dataobj.dtype.kind not in "iuf":
        raise ValueError(f"it contains {image.dataobj.dtype}, not real numbers")
    if not np.isfinite(image.affine).all() or np.linalg.det(image.affine) == 0:
        raise ValueError("its affine is singular or not finite")
