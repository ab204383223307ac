"""The interface through which estimators and tests use the geometry of a space."""

import copy
import math
from dataclasses import replace
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from geomstats_msvm._coordinate_columns import validate_no_coordinate_columns
from geomstats_msvm._typing import Array, Space
from geomstats_msvm.numerics.blocks import make_consecutive_slices
from geomstats_msvm.numerics.manifold.component_batch import (
    ComponentBatch,
    make_single_batch,
)
from geomstats_msvm.numerics.manifold.geometry_kernels.euclidean import EuclideanKernel
from geomstats_msvm.numerics.manifold.invalid_points import (
    InvalidComponent,
    InvalidPointsError,
    find_invalid_components,
    make_sample_error,
    raise_if_invalid,
)
from geomstats_msvm.numerics.manifold.registry import build_component_batches
from geomstats_msvm.numerics.manifold.validation import (
    get_euclidean_shape,
    resolve_space,
    validate_points,
)


class FactorSubset(NamedTuple):
    """The operations on some factors of a space, and their columns in its rows."""

    operations: Operations
    column_indices: Array


class Operations:
    """Validation, encoding and distances for the points of one space.

    The methods exchange points as *rows*: a float array of shape [n_rows, n_columns],
    with one validated point in each row. A row concatenates the coordinates of every
    component batch, in the representation that the batch's kernel computes with. Only
    `encode_points` and `decode_rows` convert between points and rows.

    Parameters
    ----------
    space : Manifold or tuple of int
        A geomstats manifold equipped with a metric, or the shape of Euclidean points.

    Attributes
    ----------
    shape : tuple of int
        The shape of one point.
    component_batches : list of ComponentBatch
    is_complex : bool
        Whether points have complex entries.
    """

    def __init__(self, space: Space) -> None:
        if isinstance(space, tuple):
            self.shape = space
            self.component_batches = [make_single_batch(EuclideanKernel(space))]
        elif all(hasattr(space, name) for name in ("metric", "belongs", "shape")):
            self.shape = tuple(space.shape)
            self.component_batches = build_component_batches(space, space.metric)
        else:
            raise TypeError(
                "space must be a geomstats manifold equipped with a metric, such as "
                f"SPDMatrices(3), or None for Euclidean space; got {space!r}."
            )
        self._column_slices = _make_column_slices(self.component_batches)
        self.is_complex = any(
            batch.parametrisation.is_complex for batch in self.component_batches
        )

    @classmethod
    def from_points(cls, space: Space | None, X: ArrayLike) -> Self:
        """Build the operations for an estimator's `space` argument and its points `X`.

        None means the Euclidean space of `X`. A class with a ``from_samples`` method
        means the space that this method builds from `X`.
        """
        if space is None:
            validate_no_coordinate_columns(X)
            return cls(get_euclidean_shape(validate_points(X)))
        return cls(resolve_space(space, X))

    @property
    def is_product(self) -> bool:
        """Whether a point is a concatenation of components.

        Shape and size are no product in this sense: both read the same entries.
        """
        return any(batch.entry_offsets.any() for batch in self.component_batches)

    @property
    def is_flat(self) -> bool:
        """Whether the space is known to be Euclidean."""
        return all(batch.kernel.is_flat for batch in self.component_batches)

    @property
    def has_alignment_jumps(self) -> bool:
        """Whether a sum over the distances of ordinary data has many kinks."""
        return any(batch.kernel.has_alignment_jumps for batch in self.component_batches)

    @property
    def n_factors(self) -> int:
        """The number of atoms, spokes, voxels, landmarks or coordinates."""
        batches = self.component_batches
        if self.is_product:
            return 1 + max(int(batch.factor_indices.max()) for batch in batches)
        return 1 + int(batches[-1].get_coordinate_factors().max())

    @property
    def factor_weights(self) -> Array:
        """The weight of each component, in the order of a point's entries."""
        batches = self.component_batches
        entry_offsets = np.concatenate([batch.entry_offsets for batch in batches])
        weights = np.concatenate([batch.weights for batch in batches])
        return weights[entry_offsets.argsort(kind="stable")]

    def allocate_rows(self, n_rows: int) -> Array:
        """Return uninitialised rows."""
        return np.empty((n_rows, self._column_slices[-1].stop))

    def split_by_batch(self, rows: Array) -> list[Array]:
        """Return each batch's view of `rows`, [n_rows, n_components, n_coords]."""
        return [
            batch.reshape_columns(rows[:, column_slice])
            for batch, column_slice in zip(
                self.component_batches, self._column_slices, strict=True
            )
        ]

    def encode_points(self, X: ArrayLike, name: str = "X") -> Array:
        """Validate points of shape [n_samples, *shape], and convert them to rows.

        The rows of Euclidean points may be a read-only view of `X`. `name` is the name
        of the argument, for the `SampleError` that lists the invalid samples.
        """
        points = validate_points(X, name, self.shape, self.is_complex)
        flat_points = points.reshape(len(points), -1)
        if self._can_view_as_rows(flat_points):
            rows = np.ascontiguousarray(flat_points).view()
            rows.flags.writeable = False
            return rows

        rows = self.allocate_rows(len(points))
        description_by_sample: dict[int, str] = {}
        batch_coords = self.split_by_batch(rows)
        for batch, coords in zip(self.component_batches, batch_coords, strict=True):
            for invalid in _encode_batch(batch, flat_points, out=coords):
                description = self._describe_invalid_component(batch, invalid)
                description_by_sample.setdefault(invalid.sample_index, description)
        if description_by_sample:
            hint = ""
            if points.shape[:-1] == self.shape:
                hint = " If the samples lie along the last axis, move it first."
            raise make_sample_error(name, description_by_sample, hint)
        return rows

    def _can_view_as_rows(self, flat_points: Array) -> bool:
        """Return whether the points are valid and already equal to their rows."""
        parametrisation = self.component_batches[0].parametrisation
        return (
            not self.is_product
            and type(parametrisation) is EuclideanKernel
            and flat_points.dtype == float
            and bool(np.isfinite(flat_points).all())
        )

    def _describe_invalid_component(
        self, batch: ComponentBatch, invalid: InvalidComponent
    ) -> str:
        """Return the text that follows the sample's name in an error message."""
        description = f": {batch.component_name} {invalid.reason}"
        if not self.is_product:
            return description
        factor_index = batch.factor_indices[invalid.component_index]
        return f", {batch.factor_name} {factor_index}{description}"

    def decode_rows(self, rows: Array) -> Array:
        """Convert rows to points of shape [n_rows, *shape]."""
        n_rows = len(rows)
        dtype = complex if self.is_complex else float
        flat_points = np.empty((n_rows, math.prod(self.shape)), dtype=dtype)
        batch_coords = self.split_by_batch(rows)
        for batch, coords in zip(self.component_batches, batch_coords, strict=True):
            entry_indices = batch.get_entry_indices()
            entries = batch.parametrisation.decode_coords(coords)
            entries = entries.reshape(-1, batch.n_components, batch.n_entries)
            if batch.parametrisation.is_multiplier:
                entries = entries * flat_points[:, entry_indices]
            flat_points[:, entry_indices] = entries
        return flat_points.reshape((n_rows, *self.shape))

    def compute_frames(
        self, base_row: Array, origin_row: Array | None = None
    ) -> list[Array]:
        """Compute the frame of each batch at `base_row`.

        With `origin_row`, the frames' axes are transported from that point.
        """
        kernels = [batch.kernel for batch in self.component_batches]
        base_coords = self.split_by_batch(base_row[None])
        if origin_row is None:
            return [
                kernel.compute_frame(base[0])
                for kernel, base in zip(kernels, base_coords, strict=True)
            ]
        origin_coords = self.split_by_batch(origin_row[None])
        return [
            kernel.compute_transported_frame(base[0], origin[0])
            for kernel, base, origin in zip(
                kernels, base_coords, origin_coords, strict=True
            )
        ]

    def count_tangent_coordinates(self, n_rows: int) -> list[int]:
        """Return, for each batch, the most coordinates that `n_rows` logs can need."""
        return [
            batch.n_components * batch.kernel.dim
            if batch.kernel.is_orthonormal
            else min(batch.kernel.dim, n_rows)
            for batch in self.component_batches
        ]

    def compute_invariants(self, rows: Array) -> Array | None:
        """Concatenate the kernels' invariants, [n_rows, n_invariants], if any exist."""
        batch_invariants = []
        batch_coords = self.split_by_batch(rows)
        for batch, coords in zip(self.component_batches, batch_coords, strict=True):
            invariants = batch.kernel.compute_invariants(coords)
            if invariants is not None:
                batch_invariants.append(invariants.reshape(len(rows), -1))
        return np.hstack(batch_invariants) if batch_invariants else None

    def compute_squared_distances(self, rows: Array, base_row: Array) -> Array:
        """Compute the squared distances from `base_row`, of shape [n_rows]."""
        return self.compute_cross_squared_distances(rows, base_row[None])[:, 0]

    def compute_cross_squared_distances(self, rows: Array, base_rows: Array) -> Array:
        """Compute all squared distances, of shape [n_rows, n_base_rows]."""
        frames_by_base = [self.compute_frames(base_row) for base_row in base_rows]
        batch_terms = []
        for batch_index, coords in enumerate(self.split_by_batch(rows)):
            batch = self.component_batches[batch_index]
            batch_frames = [frames[batch_index] for frames in frames_by_base]
            batch_terms.append(_sum_squared_distances(batch, coords, batch_frames))
        return np.sum(batch_terms, axis=0)

    def compute_pairwise_squared_distances(self, rows: Array) -> Array:
        """Compute the symmetric matrix of squared distances, [n_rows, n_rows]."""
        n_rows = len(rows)
        lower_triangle = np.zeros((n_rows, n_rows))
        for row_index in range(1, n_rows):
            lower_triangle[row_index, :row_index] = self.compute_squared_distances(
                rows[:row_index], rows[row_index]
            )
        return lower_triangle + lower_triangle.T

    def compute_log_inner_products(
        self, left_rows: Array, right_rows: Array, base_rows: Array
    ) -> Array:
        """Compute the inner product of the logs of two rows at a third, row by row.

        The three arrays have the same shape, and the result has shape [n_rows].
        """
        batch_terms = [
            _sum_log_inner_products(batch, left_coords, right_coords, base_coords)
            for batch, left_coords, right_coords, base_coords in zip(
                self.component_batches,
                self.split_by_batch(left_rows),
                self.split_by_batch(right_rows),
                self.split_by_batch(base_rows),
                strict=True,
            )
        ]
        return np.sum(batch_terms, axis=0)

    def select_factors(self, factor_indices: Array) -> FactorSubset:
        """Restrict the space to some factors.

        The returned operations apply to ``rows[:, column_indices]``. They compute with
        such rows, but cannot encode or decode them.
        """
        all_columns = np.arange(self._column_slices[-1].stop)
        batch_columns = self.split_by_batch(all_columns[None])
        selected_batches = []
        selected_columns = []
        for batch, columns in zip(self.component_batches, batch_columns, strict=True):
            is_selected = np.isin(batch.factor_indices, factor_indices)
            if not is_selected.any():
                continue
            selected_batches.append(batch.select_components(is_selected))
            order: Literal["F", "C"] = "F" if batch.kernel.is_coordinate_major else "C"
            selected_columns.append(columns[0, is_selected].ravel(order))
        return FactorSubset(
            operations=self._replace_batches(selected_batches),
            column_indices=np.concatenate(selected_columns),
        )

    def reweight_components(self, component_weights: list[Array]) -> Self:
        """Return a copy with new weights, of shape [n_components] for each batch."""
        reweighted_batches = [
            replace(batch, weights=weights)
            for batch, weights in zip(
                self.component_batches, component_weights, strict=True
            )
        ]
        return self._replace_batches(reweighted_batches)

    def _replace_batches(self, component_batches: list[ComponentBatch]) -> Self:
        operations = copy.copy(self)
        operations.component_batches = component_batches
        operations._column_slices = _make_column_slices(component_batches)
        return operations


def _make_column_slices(component_batches: list[ComponentBatch]) -> list[slice]:
    """Return the columns that each batch occupies in a row."""
    return make_consecutive_slices(
        [batch.n_components * batch.kernel.n_coords for batch in component_batches]
    )


def _encode_batch(
    batch: ComponentBatch, flat_points: Array, out: Array
) -> list[InvalidComponent]:
    """Write one batch's coordinates to `out`, and return its invalid components.

    `flat_points` has shape [n_samples, n_point_entries], and `out` has shape
    [n_samples, n_components, n_coords]. A tile with an invalid point is not written.
    """
    parametrisation = batch.parametrisation
    input_eps = float(np.finfo(flat_points.dtype).eps)

    def encode_entries(entries: Array) -> Array:
        if parametrisation.is_complex:
            entries = np.asarray(entries, complex)
        else:
            entries = entries.real
        points = entries.astype(np.result_type(entries, float), copy=False)
        points = points.reshape(entries.shape[:2] + parametrisation.point_shape)
        if not np.isfinite(entries).all():
            is_finite = np.asarray(np.isfinite(entries).all(axis=-1))
            raise_if_invalid(~is_finite, parametrisation.describe_non_finite, points)
        return parametrisation.encode_points(points, input_eps)

    def encode_tile(
        sample_slice: slice, component_slice: slice
    ) -> list[InvalidComponent]:
        entries = _gather_entries(batch, flat_points[sample_slice], component_slice)
        try:
            out[sample_slice, component_slice] = encode_entries(entries)
        except InvalidPointsError:
            return [
                InvalidComponent(
                    sample_index=sample_slice.start + invalid.sample_index,
                    component_index=component_slice.start + invalid.component_index,
                    reason=invalid.reason,
                )
                for invalid in find_invalid_components(encode_entries, entries)
            ]
        return []

    invalid_by_tile = batch.map_tiles(encode_tile, len(flat_points))
    return [invalid for tile_result in invalid_by_tile for invalid in tile_result]


def _gather_entries(
    batch: ComponentBatch, flat_points: Array, component_slice: slice
) -> Array:
    """Return the entries of some components, [n_samples, n_components, n_entries]."""
    if flat_points.shape[1] == batch.n_components * batch.n_entries:
        # The batch covers the whole point, so a view suffices.
        all_entries = flat_points.reshape(-1, batch.n_components, batch.n_entries)
        return all_entries[:, component_slice]
    entry_indices = batch.get_entry_indices(component_slice)
    if batch.kernel.is_coordinate_major:
        return flat_points.take(entry_indices.T, axis=1).swapaxes(1, 2)
    return flat_points.take(entry_indices, axis=1)


def _sum_squared_distances(
    batch: ComponentBatch, point_coords: Array, frames: list[Array]
) -> Array:
    """Sum a batch's weighted squared distances, to shape [n_samples, n_frames]."""

    def measure_tile(
        sample_slice: slice, component_slice: slice
    ) -> tuple[slice, Array]:
        tile_coords = point_coords[sample_slice, component_slice]
        tile_weights = batch.weights[component_slice]
        sums_by_frame = [
            batch.kernel.squared_dist(tile_coords, frame[component_slice])
            @ tile_weights
            for frame in frames
        ]
        return sample_slice, np.transpose(sums_by_frame)

    n_samples = len(point_coords)
    squared_distances = np.zeros((n_samples, len(frames)))
    for sample_slice, tile_sums in batch.map_tiles(measure_tile, n_samples):
        squared_distances[sample_slice] += tile_sums
    return squared_distances


def _sum_log_inner_products(
    batch: ComponentBatch, left_coords: Array, right_coords: Array, base_coords: Array
) -> Array:
    """Sum a batch's weighted inner products of logs, to shape [n_samples]."""
    kernel = batch.kernel
    # A kernel takes one base point for each component. Each sample has a different
    # base point here, so the sample axis is merged into the component axis.
    merged_shape = (1, -1, kernel.n_coords)

    def multiply_tile(sample_slice: slice, component_slice: slice) -> Array:
        tile = (sample_slice, component_slice)
        frame = kernel.compute_frame(base_coords[tile].reshape(merged_shape)[0])
        left_logs = kernel.log(left_coords[tile].reshape(merged_shape), frame)
        right_logs = kernel.log(right_coords[tile].reshape(merged_shape), frame)
        tile_products = kernel.inner_product(left_logs, right_logs, frame)
        return tile_products.reshape(base_coords[tile].shape[:2])

    inner_products = np.empty(base_coords.shape[:2])
    batch.fill_tiles(multiply_tile, out=inner_products)
    return inner_products @ batch.weights
