"""The selection and sampling of slices through a voxel grid, in world coordinates.

nilearn's slicers are not used, because in version 0.14 they are not exact enough for
maps of single voxels:

- They resample an oblique grid, which omits some voxels from every slice.
- They draw an image between its outermost voxel centres, which displaces voxels by up
  to half their size.
- They replace NaN by zero, so a value of zero and a voxel outside the mask look alike.
- They show a slice from the opposite side for a cut just below an image.
- ``find_cut_slices`` can miss a small cluster, and can return cuts outside the image.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from geomstats_msvm._extras import import_extra
from geomstats_msvm._typing import Array
from geomstats_msvm.exceptions import format_value
from geomstats_msvm.geometry.voxel_grid import VoxelGrid
from geomstats_msvm.visualization._style import SHARP_IMAGE_OPTIONS

AXIS_NAMES = ("x", "y", "z")

_MAX_CUTS = 100
# A larger mask is subsampled to about this many voxels to compute its bounding box.
_MAX_BOUNDING_VOXELS = 1e6
_SOLID_OUTLINE = (
    {"colors": "white", "linewidths": 2.0, "capstyle": "projecting"},
    {"colors": "black", "linewidths": 0.9, "capstyle": "projecting"},
)
_DOTTED_OUTLINE = (
    {"colors": "white", "linewidths": 0.9, "capstyle": "projecting"},
    {"colors": "black", "linewidths": 0.9, "linestyles": (0, (1, 1.2))},
)


class BoundingBox(NamedTuple):
    """The minimum and maximum of each world coordinate, in millimetres."""

    lower: Array
    upper: Array


class VoxelSlice:
    """The voxels nearest to the world plane ``coordinates[world_axis] == position``.

    The slice has one pixel for each line of voxels along the voxel axis that is most
    nearly normal to the plane. Values are never interpolated.

    Attributes
    ----------
    affine : ndarray, shape=[3, 3]
        The map from a pixel's two indices to the plane's two world coordinates.
    """

    def __init__(self, grid: VoxelGrid, world_axis: int, position: float) -> None:
        grid_affine = grid.affine_mm
        normal_axis = _match_voxel_axes(grid)[world_axis]
        # The two in-plane voxel axes, and the homogeneous coordinate.
        in_plane_columns = np.delete(np.arange(4), normal_axis)

        # Solve the plane's equation for the voxel index along normal_axis.
        plane_equation = grid_affine[world_axis]
        coefficients = [0, 0, position] - plane_equation[in_plane_columns]
        coefficients /= plane_equation[normal_axis]
        pixel_to_voxel = np.eye(4)[:, in_plane_columns]
        pixel_to_voxel[normal_axis] = coefficients
        self.affine = np.delete(grid_affine @ pixel_to_voxel, world_axis, axis=0)

        rows, columns = np.indices(np.delete(grid.mask.shape, normal_axis).tolist())
        row_slope, column_slope, intercept = coefficients
        depths = np.rint(row_slope * rows + column_slope * columns + intercept)
        is_in_grid = (depths >= 0) & (depths < grid.mask.shape[normal_axis])
        voxel_indices = [rows, columns]
        voxel_indices.insert(normal_axis, np.where(is_in_grid, depths, 0).astype(int))
        self._voxel_indices = tuple(voxel_indices)
        self._is_in_mask = is_in_grid & grid.mask[self._voxel_indices]

    def extract_pixels(self, volume: Array) -> Array:
        """Return the 2-D slice of `volume`, with NaN outside the mask."""
        return np.where(self._is_in_mask, volume[self._voxel_indices], np.nan)

    def convert_to_world(self, pixel_indices: Array) -> Array:
        """Convert pixel indices, shape=[..., 2], to in-plane world coordinates."""
        return pixel_indices @ self.affine[:2, :2].T + self.affine[:2, 2]

    def draw_volume(self, volume: Array, ax: Any, image_options: dict[str, Any]) -> Any:
        """Draw the slice of `volume` with ``imshow``, in world coordinates."""
        pixel_to_world = import_extra("matplotlib.transforms").Affine2D(self.affine)
        default_options = SHARP_IMAGE_OPTIONS | {"aspect": "equal", "origin": "lower"}
        return ax.imshow(
            self.extract_pixels(volume).T,
            transform=pixel_to_world + ax.transData,
            **(default_options | image_options),
        )

    def draw_outline(
        self, region_volume: Array, ax: Any, *, is_dotted: bool = False
    ) -> None:
        """Draw the pixel edges that bound the positive part of `region_volume`."""
        is_in_region = self.extract_pixels(region_volume) > 0
        half_steps = np.eye(2) / 2
        edges = []
        for axis in (0, 1):
            is_edge = np.diff(is_in_region, axis=axis, prepend=False, append=False)
            midpoints = np.argwhere(is_edge) - half_steps[axis]
            half_edge = half_steps[1 - axis]
            edges.append(np.stack([midpoints - half_edge, midpoints + half_edge], 1))
        segments = self.convert_to_world(np.concatenate(edges))

        collections = import_extra("matplotlib.collections")
        # A black line on a wider white one is visible on any colour.
        for line_style in _DOTTED_OUTLINE if is_dotted else _SOLID_OUTLINE:
            lines = collections.LineCollection(segments, **line_style)
            ax.add_collection(lines, autolim=False)


@dataclass(frozen=True)
class Cuts:
    """Parallel planes through `grid`, at `positions` in mm along `world_axis`."""

    grid: VoxelGrid
    world_axis: int
    positions: Array

    def format_position(self, position: float) -> str:
        """Return a caption such as "z = 12", precise to a tenth of a voxel."""
        min_voxel_size = np.linalg.norm(self.grid.affine_mm[:3, :3], axis=0).min()
        n_decimals = int(np.ceil(1 - np.log10(min_voxel_size)))
        # Adding zero converts -0.0 to 0.0.
        rounded_position = round(float(position), n_decimals) + 0.0
        caption = f"{AXIS_NAMES[self.world_axis]} = {rounded_position:g}"
        return caption.replace("-", "\N{MINUS SIGN}")


def select_cuts(
    grid: VoxelGrid,
    *,
    axis: str | int | None = None,
    index: int | None = None,
    cuts: Any = None,
    preferred_voxels: Any = (),
) -> Cuts:
    """Validate the `axis`, `index` and `cuts` of `plot_voxel_map`, and resolve them.

    If `cuts` is None or a count, the planes pass through the first of the
    `preferred_voxels`, which are indices into the mask's voxels.
    """
    voxel_axes = _match_voxel_axes(grid)
    if axis is None:
        axis = "z" if index is None else 2
    world_axis = _parse_axis(axis, voxel_axes)
    if not grid.n_voxels:
        raise ValueError("grid.mask is empty, so there is nothing to draw.")
    if index is not None and cuts is not None:
        raise ValueError("Pass either index or cuts, not both.")

    voxel_axis = voxel_axes[world_axis]
    voxel_positions = grid.coordinates[:, world_axis]
    slice_spacing = abs(grid.affine_mm[world_axis, voxel_axis])
    if cuts is None:
        cuts = 1

    if index is not None:
        is_in_slice = _find_voxels_in_slice(grid, voxel_axis, index)
        positions = voxel_positions[is_in_slice].mean(keepdims=True)
    elif isinstance(cuts, int | np.integer) and 1 <= cuts <= _MAX_CUTS:
        preferred_positions = voxel_positions[np.asarray(preferred_voxels, dtype=int)]
        positions = _choose_positions(
            voxel_positions, preferred_positions, int(cuts), slice_spacing
        )
    else:
        positions = _validate_positions(
            cuts, voxel_positions, slice_spacing, AXIS_NAMES[world_axis]
        )
    return Cuts(grid=grid, world_axis=world_axis, positions=positions)


def compute_bounding_box(grid: VoxelGrid) -> BoundingBox:
    """Compute the world bounding box of the mask, to the outer faces of its voxels."""
    stride = int(np.cbrt(grid.n_voxels / _MAX_BOUNDING_VOXELS)) + 1
    coarse_affine = grid.affine_mm * [stride, stride, stride, 1]
    coarse_mask = grid.mask[::stride, ::stride, ::stride]
    voxel_centres = VoxelGrid(coarse_mask, coarse_affine).coordinates
    half_voxel = np.abs(coarse_affine[:3, :3]).sum(axis=1) / 2
    return BoundingBox(
        lower=voxel_centres.min(axis=0) - half_voxel,
        upper=voxel_centres.max(axis=0) + half_voxel,
    )


def _match_voxel_axes(grid: VoxelGrid) -> Array:
    """Return the voxel axis that is most nearly parallel to each of x, y and z."""
    direction_cosines = np.abs(grid.affine[:3, :3]) / grid.voxel_size
    _, voxel_axes = linear_sum_assignment(direction_cosines, maximize=True)
    return voxel_axes


def _parse_axis(axis: str | int, voxel_axes: Array) -> int:
    """Convert a world axis name, or a voxel axis index, to a world axis index."""
    if isinstance(axis, str) and axis in AXIS_NAMES:
        return AXIS_NAMES.index(axis)
    if isinstance(axis, int | np.integer) and axis in range(3):
        return voxel_axes.tolist().index(axis)
    raise ValueError(
        f"axis must be 'x', 'y', 'z', 0, 1 or 2, not {format_value(axis)}."
    )


def _find_voxels_in_slice(grid: VoxelGrid, voxel_axis: int, index: int) -> Array:
    """Return which voxels of the mask have `index` along `voxel_axis`."""
    slice_indices = np.nonzero(grid.mask)[voxel_axis]
    if index not in slice_indices:
        raise ValueError(
            f"Slice index={index!r} misses the mask, which spans "
            f"{slice_indices.min()} to {slice_indices.max()} on axis {voxel_axis}."
        )
    return slice_indices == index


def _validate_positions(
    cuts: Any, voxel_positions: Array, slice_spacing: float, axis_name: str
) -> Array:
    """Return `cuts` as an array of coordinates that all intersect the mask."""
    positions = np.asarray(cuts)
    is_numeric_vector = positions.ndim == 1 and positions.dtype.kind in "iuf"
    if not is_numeric_vector or not 1 <= len(positions) <= _MAX_CUTS:
        raise ValueError(
            f"cuts must be a number of slices, up to {_MAX_CUTS}, or a list of "
            f"their coordinates in millimetres, not {format_value(cuts)}."
        )
    for position in positions:
        intersects_mask = np.abs(voxel_positions - position).min() <= slice_spacing / 2
        if not intersects_mask:
            raise ValueError(
                f"The cut at {axis_name} = {position:g} misses the mask, which "
                f"spans {voxel_positions.min():g} to {voxel_positions.max():g} mm."
            )
    return positions


def _choose_positions(
    voxel_positions: Array,
    preferred_positions: Array,
    n_cuts: int,
    slice_spacing: float,
) -> Array:
    """Choose up to `n_cuts` sorted positions that are more than half a slice apart.

    The `preferred_positions` are taken first, in order. The remainder are added by
    farthest-point sampling from quantiles of `voxel_positions`.
    """
    min_gap = slice_spacing / 2
    positions: list[float] = []
    for candidate in preferred_positions:
        if len(positions) == n_cuts:
            break
        if all(abs(candidate - position) > min_gap for position in positions):
            positions.append(candidate)

    # The finer quantiles are needed only if the coarse ones fall in too few slices.
    for n_candidates in (n_cuts, 4 * n_cuts):
        probabilities = (np.arange(n_candidates) + 0.5) / n_candidates
        candidates = np.quantile(voxel_positions, probabilities, method="lower")
        while len(positions) < n_cuts:
            gaps = np.abs(candidates[:, None] - positions).min(axis=1, initial=np.inf)
            if gaps.max() <= min_gap:
                break
            positions.append(candidates[gaps.argmax()])
    return np.sort(positions)
