"""Parallel transport of points from around one base point to around another."""

from functools import partial

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.numerics.manifold.geometry_kernels.base import GeometryKernel
from geomstats_msvm.numerics.manifold.operations import Operations

# The pole ladder transports a vector scaled by this factor, since the reflection of the
# full vector can leave a space that has a boundary. The scaling costs one digit.
_LADDER_SCALE = 0.1


def transport_rows(
    operations: Operations, rows: Array, start_rows: Array, end_row: Array
) -> Array:
    """Compute ``exp(end, Γ log(start, row))``, with Γ the transport from start to end.

    Each transported row is as far from `end_row` as it was from its start. On a
    symmetric space the whole map is an isometry.

    Parameters
    ----------
    operations : Operations
    rows : ndarray, shape=[n_rows, n_columns]
    start_rows : ndarray, shape=[1, n_columns] or [n_rows, n_columns]
    end_row : ndarray, shape=[n_columns]

    Returns
    -------
    transported_rows : ndarray, shape=[n_rows, n_columns]
    """
    transported_rows = operations.allocate_rows(len(rows))
    for batch, point_coords, start_coords, end_coords, transported_coords in zip(
        operations.component_batches,
        operations.split_by_batch(rows),
        operations.split_by_batch(start_rows),
        operations.split_by_batch(end_row[None]),
        operations.split_by_batch(transported_rows),
        strict=True,
    ):
        transport_tile = partial(
            _transport_tile, batch.kernel, point_coords, start_coords, end_coords
        )
        batch.fill_tiles(transport_tile, out=transported_coords)
    return transported_rows


def _transport_tile(
    kernel: GeometryKernel,
    point_coords: Array,
    start_coords: Array,
    end_coords: Array,
    sample_slice: slice,
    component_slice: slice,
) -> Array:
    """Transport one tile of `point_coords`, and return an array of the tile's shape."""
    tile_points = point_coords[sample_slice, component_slice]
    start_selection = sample_slice if len(start_coords) > 1 else [0]
    tile_starts = start_coords[start_selection, component_slice]
    tile_ends = np.broadcast_to(end_coords[:, component_slice], tile_starts.shape)

    # A kernel takes one base point for each component. If each sample has a different
    # start, the sample axis is merged into the component axis.
    merged_starts = tile_starts.reshape(-1, kernel.n_coords)
    merged_ends = tile_ends.reshape(merged_starts.shape)
    merged_points = tile_points.reshape(-1, len(merged_starts), kernel.n_coords)

    if kernel.has_parallel_transport:
        transport_coords = _transport_by_frames
    else:
        transport_coords = _transport_by_pole_ladder
    transported = transport_coords(kernel, merged_points, merged_starts, merged_ends)
    return transported.reshape(tile_points.shape)


def _transport_by_frames(
    kernel: GeometryKernel, point_coords: Array, start_coords: Array, end_coords: Array
) -> Array:
    """Take logs in axes that are parallel to those at the end, and apply exp there."""
    tangent_vecs = kernel.log(
        point_coords, kernel.compute_transported_frame(start_coords, end_coords)
    )
    return kernel.exp(tangent_vecs, kernel.compute_frame(end_coords))


def _transport_by_pole_ladder(
    kernel: GeometryKernel, point_coords: Array, start_coords: Array, end_coords: Array
) -> Array:
    """Transport by the pole ladder (Lorenzi and Pennec, 2014), with only exp and log.

    The geodesic reflection in the midpoint is minus parallel transport, exactly so on a
    symmetric space.
    """
    start_frame = kernel.compute_frame(start_coords)
    end_frame = kernel.compute_frame(end_coords)
    half_steps = kernel.log(end_coords[None], start_frame) / 2
    midpoint_frame = kernel.compute_frame(kernel.exp(half_steps, start_frame)[0])

    tangent_vecs = _LADDER_SCALE * kernel.log(point_coords, start_frame)
    ladder_coords = kernel.exp(tangent_vecs, start_frame)
    tangent_vecs = -kernel.log(ladder_coords, midpoint_frame)
    ladder_coords = kernel.exp(tangent_vecs, midpoint_frame)
    tangent_vecs = kernel.log(ladder_coords, end_frame) / -_LADDER_SCALE
    return kernel.exp(tangent_vecs, end_frame)
