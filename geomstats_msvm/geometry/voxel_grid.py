"""The positions of a tensor field's voxels, and the axes of its tensors."""

from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import polar
from scipy.sparse import csr_array

from geomstats_msvm._typing import Array
from geomstats_msvm.exceptions import format_value

#: For each file convention, the index of the volume that holds each entry of a tensor.
VOLUME_INDICES_BY_ORDER = {
    "fsl": np.array([[0, 1, 2], [1, 3, 4], [2, 4, 5]]),
    "mrtrix": np.array([[0, 3, 4], [3, 1, 5], [4, 5, 2]]),
    "nifti": np.array([[0, 1, 3], [1, 2, 4], [3, 4, 5]]),
    "tortoise": np.array([[0, 3, 4], [3, 1, 5], [4, 5, 2]]),
}

# The lowest three bits of NIfTI's xyzt_units field hold the spatial unit.
_SPATIAL_UNIT_BITS = 0b111
# The codes for metres and microns. Any other code is interpreted as millimetres.
_MILLIMETRES_BY_UNIT_CODE = {1: 1e3, 3: 1e-3}
# In voxels: above the rounding error of headers, and below any real shift.
_POSITION_ATOL = 0.01


@dataclass(eq=False, repr=False)
class VoxelGrid:
    """The voxels of an image that are included in a study.

    Per-voxel arrays list the voxels in the order of ``volume[mask]``. The readers
    return subclasses of this, so build one only for arrays of your own.

    Parameters
    ----------
    mask : array of bool, shape=[nx, ny, nz]
        The voxels to include.
    affine : array, shape=[4, 4]
        Map from voxel indices to scanner coordinates (right, anterior, superior).
    order : {"nifti", "fsl", "mrtrix", "tortoise"}
        The file convention that the tensors follow. It sets the layout in which
        they are written and the axes in which they are drawn.
    affine_code : int
        NIfTI's code for what the affine maps to, such as 4 for MNI space. It is 0
        for an image whose orientation is unspecified.
    header : nibabel.Nifti1Header, optional
        The header of the input, whose units, qform, sform and layout the writers
        keep. Without one, the affine is in millimetres.

    Examples
    --------
    >>> grid = VoxelGrid(np.array([[[True, False, True]]]), np.eye(4))
    >>> grid.to_volume([5, 7])
    array([[[ 5., nan,  7.]]])
    """

    mask: Array
    affine: Array
    order: str = "nifti"
    affine_code: int = 2
    header: Any = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        self.mask = np.asarray(self.mask, dtype=bool)
        self.affine = np.asarray(self.affine, dtype=float)
        validate_order(self.order)
        if self.mask.ndim != 3 or self.affine.shape != (4, 4):
            raise ValueError(
                "mask must be 3-D and affine 4×4, but their shapes are "
                f"{self.mask.shape} and {self.affine.shape}."
            )

    def __repr__(self) -> str:
        dimensions = "×".join(str(length) for length in self.mask.shape)
        return (
            f"<{type(self).__name__}: {self.n_voxels} voxels of a {dimensions} grid, "
            f"order {self.order!r}>"
        )

    @property
    def n_voxels(self) -> int:
        """Number of voxels in the mask."""
        return int(np.count_nonzero(self.mask))

    @property
    def affine_mm(self) -> Array:
        """The affine in millimetres, whatever the unit of the file."""
        scale = 1.0
        if self.header is not None:
            unit_code = int(self.header["xyzt_units"]) & _SPATIAL_UNIT_BITS
            scale = _MILLIMETRES_BY_UNIT_CODE.get(unit_code, 1.0)
        return np.diag([scale, scale, scale, 1]) @ self.affine

    @property
    def coordinates(self) -> Array:
        """World coordinates of the mask's voxels in mm, shape=[n_voxels, 3]."""
        affine = self.affine_mm
        return np.argwhere(self.mask) @ affine[:3, :3].T + affine[:3, 3]

    @property
    def voxel_size(self) -> Array:
        """Length of a voxel's edges in the unit of the affine, shape=[3]."""
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def rotation(self) -> Array:
        """Orthogonal matrix that maps voxel axes to world axes."""
        orthogonal_factor, _ = polar(self.affine[:3, :3] / self.voxel_size)
        return orthogonal_factor

    @property
    def tensor_axes(self) -> Array:
        """Orthogonal matrix Q for which Q D Qᵀ is the tensor D in voxel axes."""
        rotation = self.rotation
        if self.order == "mrtrix":
            return rotation.T
        # FSL assumes left-handed voxel axes, and negates x in a right-handed image.
        is_x_negated = self.order == "fsl" and np.linalg.det(rotation) > 0
        return np.diag([-1.0 if is_x_negated else 1.0, 1.0, 1.0])

    def with_mask(self, mask: ArrayLike) -> VoxelGrid:
        """Return a plain `VoxelGrid` with the same geometry and another mask."""
        return VoxelGrid(
            mask=np.asarray(mask),
            affine=self.affine,
            order=self.order,
            affine_code=self.affine_code,
            header=self.header,
        )

    def adjacency(self) -> csr_array:
        """Return which voxels share a face, as a sparse array [n_voxels, n_voxels].

        Examples
        --------
        >>> VoxelGrid([[[1, 1, 0, 1]]], np.eye(4)).adjacency().toarray().astype(int)
        array([[0, 1, 0],
               [1, 0, 0],
               [0, 0, 0]])
        """
        n_voxels = self.n_voxels
        index_volume = np.full(self.mask.shape, -1, dtype=np.int32)
        index_volume[self.mask] = np.arange(n_voxels)
        pairs_by_axis = []
        for axis in range(3):
            layers = np.moveaxis(index_volume, axis, 0)
            is_pair = (layers[:-1] >= 0) & (layers[1:] >= 0)
            pairs_by_axis.append([layers[:-1][is_pair], layers[1:][is_pair]])
        rows, columns = np.hstack(pairs_by_axis)
        entries = np.ones(len(rows), dtype=bool)
        upper_triangle = csr_array(
            (entries, (rows, columns)), shape=(n_voxels, n_voxels)
        )
        return upper_triangle + upper_triangle.T

    def check_values(
        self, values: ArrayLike, name: str, shape: tuple[int, ...] = ()
    ) -> Array:
        """Return ``values`` as floats, or raise unless each voxel has one ``shape``.

        ``name`` is the argument that the error message refers to.
        """
        values = np.asarray(values, dtype=float)
        expected_shape = (self.n_voxels, *shape)
        if values.shape != expected_shape:
            raise ValueError(
                f"{name} must have shape {expected_shape}, one entry for each voxel "
                f"of the mask, but has shape {values.shape}."
            )
        return values

    def to_volume(self, values: ArrayLike, background: float = np.nan) -> Array:
        """Convert values, shape=[n_voxels, ...], to a volume [nx, ny, nz, ...]."""
        value_shape = np.shape(values)[1:]
        values = self.check_values(values, "values", shape=value_shape)
        volume = np.full(self.mask.shape + value_shape, background, dtype=float)
        volume[self.mask] = values
        return volume

    def check_same_grid(self, other: VoxelGrid, name: str, other_name: str) -> None:
        """Raise a ValueError unless both grids agree to within 1% of a voxel.

        The message calls them ``name`` and ``other_name``. Masks are not compared.
        """
        axis_map = self._find_axis_map(other, name, other_name)
        if not np.array_equal(axis_map, np.eye(3)):
            raise ValueError(
                f"{name} and {other_name} hold the same voxels, but with flipped or "
                "permuted axes, so their tensors may lie in different axes too. Fit "
                "or export all subjects in one orientation."
            )

    def mask_on(self, other: VoxelGrid, name: str, other_name: str) -> Array:
        """Return the mask in the axes of a grid that has the same voxel centres.

        Any other grid raises a ValueError, as in `check_same_grid`.
        """
        axis_map = other._find_axis_map(self, name=other_name, other_name=name).T
        axis_order = np.abs(axis_map).argmax(axis=1)
        flipped_axes = np.flatnonzero(axis_map.sum(axis=1) < 0)
        return np.flip(self.mask.transpose(axis_order), axis=flipped_axes.tolist())

    def _find_axis_map(self, other: VoxelGrid, name: str, other_name: str) -> Array:
        """Find the signed permutation matrix that maps these voxel axes to `other`'s.

        Raise a ValueError if the two grids do not have the same voxel centres.
        """
        shape = np.array(self.mask.shape)
        # The eight corners of the volume, in homogeneous voxel coordinates.
        corners = np.array(
            list(product([0, shape[0]], [0, shape[1]], [0, shape[2]], [1]))
        )
        # An image created from another's affine often loses its unit, so compare the
        # affines both with and without their units.
        affine_pairs = [(self.affine_mm, other.affine_mm), (self.affine, other.affine)]
        for affine, other_affine in affine_pairs:
            index_map = np.linalg.solve(other_affine, affine)[:3]
            axis_map = index_map[:, :3].round()
            # A flipped axis counts down from its last voxel.
            offsets = (axis_map < 0) @ (shape - 1)
            index_map_error = index_map - np.column_stack([axis_map, offsets])
            if (
                np.array_equal(axis_map @ axis_map.T, np.eye(3))
                and np.array_equal(np.abs(axis_map) @ shape, other.mask.shape)
                and np.abs(corners @ index_map_error.T).max() <= _POSITION_ATOL
            ):
                return axis_map

        hint = "Register and resample all images to one template."
        if self.mask.shape != other.mask.shape:
            raise ValueError(
                f"{name} has a grid of {self.mask.shape} voxels, but {other_name} "
                f"has {other.mask.shape}. {hint}"
            )
        corner_shifts = corners @ (self.affine_mm - other.affine_mm).T
        max_shift = np.linalg.norm(corner_shifts, axis=1).max()
        raise ValueError(
            f"The affines of {name} and {other_name} differ: they put the same "
            f"voxel up to {max_shift:.3g} mm apart. {hint}"
        )


def validate_order(order: str) -> None:
    """Raise a ValueError unless `order` names a layout of the six tensor components."""
    valid_orders = list(VOLUME_INDICES_BY_ORDER)
    if order not in valid_orders:
        raise ValueError(
            f"order must be one of {valid_orders}, not {format_value(order)}."
        )
