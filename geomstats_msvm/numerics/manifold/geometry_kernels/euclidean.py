"""The geometry kernel of Euclidean space."""

import math

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.numerics.manifold.geometry_kernels.base import (
    GeometryKernel,
    flatten_components,
    sum_weighted,
)


class EuclideanKernel(GeometryKernel):
    """Vectors or matrices with the Frobenius metric. A frame is the base point."""

    is_flat = True

    def __init__(self, point_shape: tuple[int, ...]) -> None:
        self.point_shape = point_shape
        self.dim = math.prod(point_shape)
        self.n_coords = self.dim
        self.block_size = max(2**18 // self.dim, 1)
        self.is_coordinate_major = self.dim <= 6

    def encode_points(self, points: Array, input_eps: float) -> Array:
        return flatten_components(points)

    def log(self, point_coords: Array, frame: Array) -> Array:
        return point_coords - frame

    def exp(self, tangent_vecs: Array, frame: Array) -> Array:
        return frame + tangent_vecs

    def get_coordinate_factors(self) -> Array:
        """Treat each entry of a vector, or each row of a matrix, as a factor."""
        return np.arange(self.dim) // math.prod(self.point_shape[1:])

    def approximate_mean(self, point_coords: Array, weights: Array) -> Array:
        return sum_weighted(weights, point_coords)
