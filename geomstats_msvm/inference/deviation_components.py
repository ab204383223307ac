"""The components of each factor whose deviations are standardised separately.

An atom's position, radius and directions have different units, and a tensor's size
varies differently from its shape. Each such *component* has a variance of its own.
Components of one *kind*, such as all the radii, can pool their variances.
"""

import numpy as np
from geomstats.geometry.nfold_manifold import NFoldManifold
from geomstats.geometry.spd_matrices import SPDMatrices
from scipy.sparse import csr_array

from geomstats_msvm._typing import Array, Space
from geomstats_msvm.numerics.manifold.tangent_space import TangentSpace

# With fewer voxels than this, a lesion would shift the median that is the overall size.
_MIN_VOXELS_FOR_OVERALL_SIZE = 20
# The logarithm of the factor by which tensors are scaled, to find that direction.
_LOG_SCALE_STEP = 0.01


class Components:
    """A partition of the coordinates into components.

    Parameters
    ----------
    component_indices, factor_indices : ndarray of int, shape=[dim]
        The component and the factor of each coordinate.
    kinds : ndarray of int, shape=[n_components]

    Attributes
    ----------
    dims, kinds, factor_indices : ndarray of int, shape=[n_components]
        The number of coordinates, the kind and the factor of each component.
    n_factors : int
    has_overall_size : bool
        Whether the last factor is not one of the space, but the sample's overall size.
    scalar_factors, scalar_columns : ndarray of int
        The factors that have a single coordinate, and those coordinates.
    """

    has_overall_size = False

    def __init__(
        self, component_indices: Array, factor_indices: Array, kinds: Array
    ) -> None:
        self._membership = _make_membership_matrix(component_indices)
        self.dims = np.bincount(component_indices)
        self.kinds = kinds
        self.factor_indices = np.empty(len(self.dims), dtype=int)
        self.factor_indices[component_indices] = factor_indices
        self.n_factors = int(factor_indices.max()) + 1
        is_scalar = np.bincount(factor_indices)[factor_indices] == 1
        self.scalar_columns = np.flatnonzero(is_scalar)
        self.scalar_factors = factor_indices[is_scalar]

    def compute_squared_norms(self, error: Array) -> Array:
        """Compute each component's squared norm, for one error of shape [dim]."""
        return self._membership @ np.square(error)


class TensorComponents(Components):
    """The size of each tensor, and the remainder, which is its shape and orientation.

    The sizes come first. Subjects differ in their overall size, the median of the
    voxels' log scale factors. In a large field that is removed from each voxel, and
    tested as one more factor.
    """

    def __init__(self, tangent_space: TangentSpace) -> None:
        voxel_indices = tangent_space.factor_indices
        n_voxels = int(voxel_indices.max()) + 1
        operations = tangent_space.operations
        mean_field = operations.decode_rows(tangent_space.base_row[None])
        scaled_rows = operations.encode_points(mean_field * np.exp(_LOG_SCALE_STEP))
        self._size_direction = tangent_space.log(scaled_rows)[0] / _LOG_SCALE_STEP
        self._membership = _make_membership_matrix(voxel_indices)
        self._size_squared_norms = self._membership @ self._size_direction**2

        self.n_voxels = n_voxels
        self.has_overall_size = n_voxels >= _MIN_VOXELS_FOR_OVERALL_SIZE
        self.n_factors = n_voxels + self.has_overall_size
        kind_counts = [n_voxels, n_voxels, int(self.has_overall_size)]
        self.kinds = np.repeat([0, 1, 2], kind_counts)
        self.dims = np.repeat([1, 5, 1], kind_counts)
        self.factor_indices = np.r_[:n_voxels, : self.n_factors]
        self.scalar_columns = self.scalar_factors = np.empty(0, dtype=int)

    def compute_log_scales(self, error: Array) -> Array:
        """Compute the logarithm of the factor that scales each tensor, [n_voxels]."""
        inner_products = self._membership @ (error * self._size_direction)
        return inner_products / self._size_squared_norms

    def compute_squared_norms(self, error: Array) -> Array:
        """Compute the squares of the sizes, the remainders and any overall size."""
        log_scales = self.compute_log_scales(error)
        totals = self._membership @ np.square(error)
        remainders = np.maximum(totals - log_scales**2 * self._size_squared_norms, 0)
        if not self.has_overall_size:
            return np.concatenate([log_scales**2, remainders])
        overall_size = np.median(log_scales)
        local_sizes = log_scales - overall_size
        return np.concatenate([local_sizes**2, remainders, [overall_size**2]])


def make_components(space: Space | None, tangent_space: TangentSpace) -> Components:
    """Divide the coordinates of a tangent space into components."""
    if _is_tensor_field(space):
        return TensorComponents(tangent_space)
    component_indices = tangent_space.component_indices
    operations = tangent_space.operations
    if operations.is_product:
        batch_sizes = [batch.n_components for batch in operations.component_batches]
        kinds = np.repeat(np.arange(len(batch_sizes)), batch_sizes)
    else:
        # This separates the size of a shape from its landmarks.
        kinds = np.bincount(component_indices)
    return Components(component_indices, tangent_space.factor_indices, kinds)


def make_edge_components(n_channels: int) -> Components:
    """Make a component for each column of `compute_edge_entries`."""
    entry_indices = np.arange(n_channels * (n_channels + 1) // 2)
    is_connection = entry_indices >= n_channels
    return Components(entry_indices, entry_indices, kinds=is_connection.astype(int))


def _is_tensor_field(space: Space | None) -> bool:
    if not isinstance(space, NFoldManifold):
        return False
    return isinstance(space.base_manifold, SPDMatrices) and space.base_manifold.n == 3


def _make_membership_matrix(set_indices: Array) -> csr_array:
    """Make the matrix, [n_sets, n_items], that sums the items of each set."""
    n_items = len(set_indices)
    return csr_array((np.ones(n_items), (set_indices, np.arange(n_items))))
