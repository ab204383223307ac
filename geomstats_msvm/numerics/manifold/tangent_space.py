"""Orthonormal coordinates on the tangent space at a point."""

import copy
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.numerics.blocks import make_consecutive_slices
from geomstats_msvm.numerics.manifold.component_batch import ComponentBatch
from geomstats_msvm.numerics.manifold.geometry_kernels.base import compute_polar_factor
from geomstats_msvm.numerics.manifold.geometry_kernels.generic import GenericKernel
from geomstats_msvm.numerics.manifold.operations import Operations

# Below this many entries, concatenating the row sets costs less than calling the
# kernels once for each set.
_MAX_CONCATENATED_ENTRIES = 2**20


class TangentSpace:
    """The tangent space at a point, in coordinates whose metric is the dot product.

    The fast kernels have orthonormal coordinates in closed form. For a batch with the
    generic kernel, an orthonormal basis is computed from the logs of `row_sets`.

    Parameters
    ----------
    operations : Operations
    base_row : ndarray, shape=[n_columns]
        The base point.
    *row_sets : ndarray, shape=[n_rows_in_set, n_columns]
        One or more arrays of rows, whose logs become `coordinates`.
    full_basis : bool
        Whether a generic kernel's basis spans the whole tangent space. Otherwise it
        spans only the logs of `row_sets`.
    common_axes : CommonAxes, optional
        Aligns the axes with those of the other tangent spaces that use this object.
    out : ndarray, shape=[n_rows, n_coordinates], optional
        The array in which to store `coordinates`.

    Attributes
    ----------
    coordinates : ndarray, shape=[n_rows, n_coordinates]
        The logs of all the rows of `row_sets`, in order.
    """

    def __init__(
        self,
        operations: Operations,
        base_row: Array,
        *row_sets: Array,
        full_basis: bool = False,
        common_axes: CommonAxes | None = None,
        out: Array | None = None,
    ) -> None:
        self.operations = operations
        self.base_row = base_row
        origin_row = None if common_axes is None else common_axes.origin_row
        self._frames = operations.compute_frames(base_row, origin_row)

        n_rows = sum(len(rows) for rows in row_sets)
        if len(row_sets) > 1 and n_rows * len(base_row) < _MAX_CONCATENATED_ENTRIES:
            row_sets = (np.concatenate(row_sets),)

        self._basis_by_batch: dict[int, Array] = {}
        coordinate_counts = operations.count_tangent_coordinates(n_rows)
        logs_by_batch = self._fit_generic_bases(
            row_sets, coordinate_counts, full_basis, common_axes
        )
        for batch_index, basis in self._basis_by_batch.items():
            coordinate_counts[batch_index] = len(basis)
        self._column_slices = make_consecutive_slices(coordinate_counts)

        if out is None:
            out = np.empty((n_rows, self._n_coordinates))
        row_slices = make_consecutive_slices([len(rows) for rows in row_sets])
        for rows, row_slice in zip(row_sets, row_slices, strict=True):
            precomputed_logs = {
                batch_index: logs[row_slice]
                for batch_index, logs in logs_by_batch.items()
            }
            self._write_logs(rows, precomputed_logs, out=out[row_slice])
        self.coordinates = out

    def _fit_generic_bases(
        self,
        row_sets: Sequence[Array],
        max_coordinate_counts: list[int],
        full_basis: bool,
        common_axes: CommonAxes | None,
    ) -> dict[int, Array]:
        """Store an orthonormal basis for each batch that has the generic kernel.

        Return the logs of the rows in each basis, of shape [n_rows, rank], by batch
        index. Such a batch always has a single component.
        """
        operations = self.operations
        logs_by_batch = {}
        for batch_index, batch in enumerate(operations.component_batches):
            kernel = batch.kernel
            if not isinstance(kernel, GenericKernel):
                continue
            frame = self._frames[batch_index]
            coords_by_set = [
                operations.split_by_batch(rows)[batch_index] for rows in row_sets
            ]
            tangent_vecs = kernel.log(np.concatenate(coords_by_set), frame)
            basis = kernel.compute_basis(frame, None if full_basis else tangent_vecs)
            logs = kernel.project_onto_basis(basis, tangent_vecs, frame)
            if common_axes is not None:
                isometry = common_axes.align_coordinates(
                    batch_index, logs, n_axes=max_coordinate_counts[batch_index]
                )
                logs = logs @ isometry
                basis = (isometry.T @ basis[:, 0])[:, None]
            self._basis_by_batch[batch_index] = basis
            logs_by_batch[batch_index] = logs
        return logs_by_batch

    @property
    def _n_coordinates(self) -> int:
        return self._column_slices[-1].stop

    @property
    def factor_indices(self) -> Array:
        """The factor, such as the atom, voxel or landmark, of each coordinate."""
        batches = self.operations.component_batches
        if self.operations.is_product:
            batch_factors = [batch.factor_indices[:, None] for batch in batches]
        else:
            batch_factors = [
                batch.get_coordinate_factors()
                if batch.kernel.is_orthonormal
                else np.zeros(1, dtype=int)
                for batch in batches
            ]
        return self._broadcast_to_coordinates(batch_factors)

    @property
    def component_indices(self) -> Array:
        """The component, such as the position, radius or direction, of each coordinate.

        If the space is not a product, these are the `factor_indices`.
        """
        if not self.operations.is_product:
            return self.factor_indices
        component_slices = make_consecutive_slices(
            [batch.n_components for batch in self.operations.component_batches]
        )
        batch_components = [
            np.arange(component_slice.start, component_slice.stop)[:, None]
            for component_slice in component_slices
        ]
        return self._broadcast_to_coordinates(batch_components)

    def _broadcast_to_coordinates(self, batch_labels: list[Array]) -> Array:
        """Broadcast each batch's labels to [n_components, dim], in coordinate order."""
        coordinate_labels = np.empty((1, self._n_coordinates), dtype=int)
        for batch_index, labels in enumerate(batch_labels):
            self._get_batch_view(coordinate_labels, batch_index)[:] = labels
        return coordinate_labels[0]

    def _get_batch_view(self, coordinates: Array, batch_index: int) -> Array:
        """Return one batch's view of `coordinates`, [n_rows, n_components, dim]."""
        batch = self.operations.component_batches[batch_index]
        return batch.reshape_columns(coordinates[:, self._column_slices[batch_index]])

    def copy_without_coordinates(self) -> Self:
        """Return a copy with no rows in `coordinates`, to store in a fitted model."""
        tangent_space = copy.copy(self)
        tangent_space.coordinates = self.coordinates[:0].copy()
        return tangent_space

    def log(self, rows: Array) -> Array:
        """Map rows to tangent coordinates, of shape [n_rows, n_coordinates]."""
        coordinates = np.empty((len(rows), self._n_coordinates))
        self._write_logs(rows, precomputed_logs={}, out=coordinates)
        return coordinates

    def _write_logs(
        self, rows: Array, precomputed_logs: dict[int, Array], out: Array
    ) -> None:
        """Write the logs of `rows` to `out`, reusing those of the listed batches."""
        for batch_index, coords in enumerate(self.operations.split_by_batch(rows)):
            batch = self.operations.component_batches[batch_index]
            kernel = batch.kernel
            frame = self._frames[batch_index]
            batch_logs = self._get_batch_view(out, batch_index)
            if batch_index in precomputed_logs:
                batch_logs[:, 0] = precomputed_logs[batch_index]
            elif isinstance(kernel, GenericKernel):
                basis = self._basis_by_batch[batch_index]
                tangent_vecs = kernel.log(coords, frame)
                batch_logs[:, 0] = kernel.project_onto_basis(basis, tangent_vecs, frame)
            else:
                _apply_by_tile(batch, kernel.log, coords, frame, out=batch_logs)
            if np.any(batch.weights != 1):
                batch_logs *= np.sqrt(batch.weights)[:, None]

    def exp(self, coordinates: Array) -> Array:
        """Map tangent coordinates, of shape [n_rows, n_coordinates], to rows."""
        rows = self.operations.allocate_rows(len(coordinates))
        for batch_index, coords in enumerate(self.operations.split_by_batch(rows)):
            batch = self.operations.component_batches[batch_index]
            frame = self._frames[batch_index]
            tangent_vecs = self._get_batch_view(coordinates, batch_index)
            tangent_vecs = tangent_vecs / np.sqrt(batch.weights)[:, None]
            if batch_index in self._basis_by_batch:
                tangent_vecs = tangent_vecs @ self._basis_by_batch[batch_index][:, 0]
            _apply_by_tile(batch, batch.kernel.exp, tangent_vecs, frame, out=coords)
        return rows


class CommonAxes:
    """Axes shared by tangent spaces that hold the same rows at different base points.

    A fast kernel transports the axes at `origin_row` along the geodesic to the base
    point. The generic kernel may lack parallel transport. Its axes are instead rotated
    so that the rows' coordinates match those in the first tangent space, which is the
    orthogonal Procrustes problem.
    """

    def __init__(self, origin_row: Array) -> None:
        self.origin_row = origin_row
        self._reference_by_batch: dict[int, Array] = {}

    def align_coordinates(
        self, batch_index: int, coordinates: Array, n_axes: int
    ) -> Array:
        """Return the isometry, [rank, n_axes], from a batch's basis to the common axes.

        `coordinates`, of shape [n_rows, rank], are the rows' logs in that basis.
        """
        centred_coordinates = coordinates - coordinates.mean(axis=0)
        if batch_index not in self._reference_by_batch:
            zero_padding = np.eye(coordinates.shape[1], n_axes)
            self._reference_by_batch[batch_index] = centred_coordinates @ zero_padding
        reference_coordinates = self._reference_by_batch[batch_index]
        return compute_polar_factor(centred_coordinates.T @ reference_coordinates)


def _apply_by_tile(
    batch: ComponentBatch,
    kernel_method: Callable[[Array, Array], Array],
    inputs: Array,
    frame: Array,
    out: Array,
) -> None:
    """Write ``kernel_method(inputs, frame)`` to `out`, one tile at a time."""

    def compute_tile(sample_slice: slice, component_slice: slice) -> Array:
        tile_inputs = inputs[sample_slice, component_slice]
        return kernel_method(tile_inputs, frame[component_slice])

    batch.fill_tiles(compute_tile, out, use_threads=batch.kernel.use_threads)
