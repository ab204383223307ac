"""A batch of the components of a space that share a geometry kernel.

A *factor* of a product space is the unit that gets a p-value, such as an atom or a
voxel. Its *components* are the innermost manifolds, such as the atom's position, radius
and two directions. All components with the same geometry form one batch and are
computed together, so that no Python loop runs over atoms or voxels.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.numerics.blocks import map_blocks, split_range
from geomstats_msvm.numerics.manifold.geometry_kernels.base import (
    GeometryKernel,
    Parametrisation,
)


@dataclass(frozen=True)
class ComponentBatch:
    """The components of a space that share a kernel and a parametrisation.

    Attributes
    ----------
    kernel : GeometryKernel
    parametrisation : Parametrisation
        It converts points to the kernel's coordinates, and is usually the kernel.
    entry_offsets : ndarray of int, shape=[n_components]
        The index of each component's first entry in a flattened point.
    weights : ndarray, shape=[n_components]
        The weight of each component's squared distance in the metric.
    factor_indices : ndarray of int, shape=[n_components]
        The factor that each component belongs to.
    component_name, factor_name : str
        How an error message refers to a component and to its factor.
    """

    kernel: GeometryKernel
    parametrisation: Parametrisation
    entry_offsets: Array
    weights: Array
    factor_indices: Array
    component_name: str = "it"
    factor_name: str = "factor"

    @property
    def n_components(self) -> int:
        """The number of components in the batch."""
        return len(self.entry_offsets)

    @property
    def n_entries(self) -> int:
        """The number of entries of one component in a flattened point."""
        return math.prod(self.parametrisation.point_shape)

    def select_components(self, selection: Array) -> ComponentBatch:
        """Return the batch of the components that a mask or an index array selects."""
        return replace(
            self,
            entry_offsets=self.entry_offsets[selection],
            weights=self.weights[selection],
            factor_indices=self.factor_indices[selection],
        )

    def reshape_columns(self, columns: Array) -> Array:
        """View this batch's columns, [n_rows, n_columns], as [n_rows, n_components, k].

        The columns may hold point coordinates or tangent coordinates.
        """
        n_rows, n_columns = columns.shape
        n_components = self.n_components
        n_coords = n_columns // n_components
        if self.kernel.is_coordinate_major:
            return columns.reshape(n_rows, n_coords, n_components).swapaxes(1, 2)
        return columns.reshape(n_rows, n_components, n_coords)

    def get_entry_indices(self, component_slice: slice = slice(None)) -> Array:
        """Return indices into a flattened point, of shape [n_components, n_entries]."""
        return self.entry_offsets[component_slice, None] + np.arange(self.n_entries)

    def get_coordinate_factors(self) -> Array:
        """Return the factor of each tangent coordinate, if the space is no product.

        A kernel's division into factors, such as landmarks, does not apply to a space
        that only borrows the kernel through another parametrisation.
        """
        kernel_factors = self.kernel.get_coordinate_factors()
        if self.parametrisation is not self.kernel:
            kernel_factors = np.zeros_like(kernel_factors)
        return self.factor_indices[0] + kernel_factors

    def map_tiles[Result](
        self,
        function: Callable[[slice, slice], Result],
        n_samples: int,
        use_threads: bool = True,
    ) -> list[Result]:
        """Call ``function(sample_slice, component_slice)`` on cache-sized tiles.

        The tiles cover all samples and components, and the results are in their order.
        """
        block_size = self.kernel.block_size
        sample_slices = split_range(n_samples, block_size // self.n_components)
        component_slices = split_range(self.n_components, block_size)
        tiles = list(product(sample_slices, component_slices))

        def process_tile(tile: tuple[slice, slice]) -> Result:
            sample_slice, component_slice = tile
            return function(sample_slice, component_slice)

        if use_threads:
            return map_blocks(process_tile, tiles)
        return [process_tile(tile) for tile in tiles]

    def fill_tiles(
        self,
        function: Callable[[slice, slice], Array],
        out: Array,
        use_threads: bool = True,
    ) -> None:
        """Write the result of `function` for each tile into that tile of `out`."""

        def write_tile(sample_slice: slice, component_slice: slice) -> None:
            out[sample_slice, component_slice] = function(sample_slice, component_slice)

        self.map_tiles(write_tile, len(out), use_threads)


def make_single_batch(
    kernel: GeometryKernel,
    parametrisation: Parametrisation | None = None,
    weight: float = 1.0,
    factor_index: int = 0,
) -> ComponentBatch:
    """Build a batch of one component, which starts at the first entry of a point."""
    return ComponentBatch(
        kernel=kernel,
        parametrisation=parametrisation or kernel,
        entry_offsets=np.zeros(1, dtype=int),
        weights=np.full(1, weight),
        factor_indices=np.full(1, factor_index),
    )
