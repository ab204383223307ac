"""The geometry kernels of the Poincaré half-space, and of spaces isometric to it."""

import numpy as np
from geomstats.geometry.open_hemisphere import OpenHemispheresProductMetric
from geomstats.geometry.poincare_half_space import PoincareHalfSpaceMetric
from geomstats.information_geometry.normal import (
    DiagonalNormalMetric,
    UnivariateNormalMetric,
)

from geomstats_msvm._typing import Array, Space
from geomstats_msvm.numerics.manifold.component_batch import (
    ComponentBatch,
    make_single_batch,
)
from geomstats_msvm.numerics.manifold.geometry_kernels.base import (
    MEMBERSHIP_TOL,
    GeometryKernel,
    compute_norms,
    dot,
    sum_weighted,
)
from geomstats_msvm.numerics.manifold.invalid_points import raise_if_invalid
from geomstats_msvm.numerics.manifold.registry import (
    get_shared_instance,
    register_builder,
)


class HalfSpaceKernel(GeometryKernel):
    """Points (x, h), with position x and height h > 0, under r² (dx² + dh²) / h².

    Translation in x and scaling are isometries, so `log` and `exp` first map the base
    point to (0, 1). This keeps full precision wherever the data lie, unlike geomstats'
    conversion to the Poincaré ball. A frame is the base point.

    One component may be a product of `n_half_spaces` half-spaces of dimension `dim`.
    """

    #: The radius of curvature r.
    _curvature_radius = 1.0

    def __init__(self, dim: int, n_half_spaces: int = 1) -> None:
        self._product_shape = (n_half_spaces, dim)
        self.dim = n_half_spaces * dim
        self.n_coords = self.dim
        self.point_shape = (self.n_coords,)
        self.block_size = max(2**16 // self.n_coords, 1)

    def _split_coords(self, coords: Array) -> tuple[Array, Array]:
        """Return positions, [..., n_half_spaces, dim - 1], and heights, [..., 1]."""
        points = coords.reshape(coords.shape[:-1] + self._product_shape)
        return points[..., :-1], points[..., -1:]

    def _join_coords(self, positions: Array, heights: Array) -> Array:
        """Invert `_split_coords`."""
        points = np.concatenate([positions, heights], axis=-1)
        return points.reshape((*points.shape[:-2], self.n_coords))

    def encode_points(self, points: Array, input_eps: float) -> Array:
        heights = points[..., -1]
        raise_if_invalid(
            heights <= 0, "ends in {:g}, but its height must be positive.", heights
        )
        return points

    def log(self, point_coords: Array, frame: Array) -> Array:
        positions, heights = self._split_coords(point_coords)
        base_positions, base_heights = self._split_coords(frame)
        positions = (positions - base_positions) / base_heights
        heights = heights / base_heights

        # These are the spatial coordinates on the hyperboloid, whose norm is sinh d.
        horizontal_parts = positions / heights
        vertical_parts = (_sum_squares(positions, heights) - 1) / (2 * heights)
        sinh_distances = _compute_positive_norms(horizontal_parts, vertical_parts)
        log_scales = (
            self._curvature_radius * np.arcsinh(sinh_distances) / sinh_distances
        )
        return self._join_coords(
            log_scales * horizontal_parts, log_scales * vertical_parts
        )

    def exp(self, tangent_vecs: Array, frame: Array) -> Array:
        base_positions, base_heights = self._split_coords(frame)
        horizontal_parts, vertical_parts = self._split_coords(
            tangent_vecs / self._curvature_radius
        )
        distances = _compute_positive_norms(horizontal_parts, vertical_parts)
        sinh_ratios = np.sinh(distances) / distances
        heights = base_heights / (
            np.exp(-distances) + sinh_ratios * (distances - vertical_parts)
        )
        positions = base_positions + heights * sinh_ratios * horizontal_parts
        return self._join_coords(positions, heights)

    def approximate_mean(self, point_coords: Array, weights: Array) -> Array:
        """Compute the centroid on the hyperboloid, which commutes with isometries."""
        positions, heights = self._split_coords(point_coords)
        normalisers = sum_weighted(weights, 1 / heights)
        mean_positions = sum_weighted(weights, positions / heights) / normalisers
        squared_offsets = _sum_squares(positions - mean_positions, heights)
        squared_heights = sum_weighted(weights, squared_offsets / heights) / normalisers
        return self._join_coords(mean_positions, np.sqrt(squared_heights))


class NormalDistributionKernel(HalfSpaceKernel):
    """Independent normal variables with the Fisher metric, (dμ² + 2 dσ²) / σ².

    A point holds the means, followed by the standard deviations σ to the power
    `scale_exponent`, which is 1 or 2.
    """

    _curvature_radius = np.sqrt(2)

    def __init__(self, n_variables: int, scale_exponent: int) -> None:
        super().__init__(dim=2, n_half_spaces=n_variables)
        self._scale_exponent = scale_exponent

    def encode_points(self, points: Array, input_eps: float) -> Array:
        means, scale_parameters = np.split(points[..., None], 2, axis=-2)
        min_scales = scale_parameters.min(axis=(-1, -2))
        scale_name = "standard deviation" if self._scale_exponent == 1 else "variance"
        raise_if_invalid(
            min_scales <= 0,
            f"has the {scale_name} {{:g}}, which must be positive.",
            min_scales,
        )
        standard_deviations = scale_parameters ** (1 / self._scale_exponent)
        return self._join_coords(means / self._curvature_radius, standard_deviations)

    def decode_coords(self, point_coords: Array) -> Array:
        positions, heights = self._split_coords(point_coords)
        means = positions * self._curvature_radius
        return np.concatenate([means, heights**self._scale_exponent], axis=-2)


class OpenHemispheresKernel(HalfSpaceKernel):
    """The product of open hemispheres of dimensions 1, 2, …, `n_hemispheres`.

    The rows of the Cholesky factor of a correlation matrix form such a point. Each
    hemisphere is mapped to a half-space by stereographic projection from a point of its
    boundary. The height is stored first, so that zero padding equalises the dimensions.
    """

    has_parallel_transport = False

    def __init__(self, n_hemispheres: int) -> None:
        super().__init__(dim=n_hemispheres * (n_hemispheres + 1) // 2)
        self.point_shape = (self.dim + n_hemispheres,)
        # The entries of each padded row that hold a unit vector, or its coordinates.
        self._point_mask = np.tri(n_hemispheres, n_hemispheres + 1, 1, dtype=bool)
        self._coord_mask = np.tri(n_hemispheres, dtype=bool)

    def _split_coords(self, coords: Array) -> tuple[Array, Array]:
        points = _pad_rows(coords, self._coord_mask)
        return points[..., 1:], points[..., :1]

    def _join_coords(self, positions: Array, heights: Array) -> Array:
        return np.concatenate([heights, positions], axis=-1)[..., self._coord_mask]

    def encode_points(self, points: Array, input_eps: float) -> Array:
        unit_vecs = _pad_rows(points, self._point_mask)
        norms = compute_norms(unit_vecs)
        is_invalid = (np.abs(norms - 1) > MEMBERSHIP_TOL) | (unit_vecs[..., 0] <= 0)
        raise_if_invalid(
            is_invalid.any(axis=-1),
            "is not made of unit vectors whose first entries are positive.",
        )
        unit_vecs /= (norms + unit_vecs[..., 1])[..., None]
        return self._join_coords(
            positions=unit_vecs[..., 2:], heights=unit_vecs[..., :1]
        )

    def decode_coords(self, point_coords: Array) -> Array:
        positions, heights = self._split_coords(point_coords)
        squared_norms = _sum_squares(positions, heights)
        unit_vecs = np.concatenate(
            [2 * heights, 1 - squared_norms, 2 * positions], axis=-1
        )
        unit_vecs /= 1 + squared_norms
        return unit_vecs[..., self._point_mask]


def _sum_squares(horizontal_parts: Array, vertical_parts: Array) -> Array:
    """Compute the squared Euclidean norms of split vectors, of shape [..., 1]."""
    return dot(horizontal_parts, horizontal_parts)[..., None] + vertical_parts**2


def _compute_positive_norms(horizontal_parts: Array, vertical_parts: Array) -> Array:
    """Compute the norms of split vectors, plus an offset that avoids 0 / 0."""
    return (
        np.sqrt(_sum_squares(horizontal_parts, vertical_parts)) + np.finfo(float).tiny
    )


def _pad_rows(entries: Array, mask: Array) -> Array:
    """Scatter the last axis of `entries` into zero matrices, where `mask` is True."""
    padded_rows = np.zeros(entries.shape[:-1] + mask.shape)
    padded_rows[..., mask] = entries
    return padded_rows


@register_builder(PoincareHalfSpaceMetric)
def _build_half_space_batches(space: Space, metric: Space) -> list[ComponentBatch]:
    return [make_single_batch(get_shared_instance(HalfSpaceKernel, space.dim))]


@register_builder(UnivariateNormalMetric, DiagonalNormalMetric)
def _build_normal_batches(space: Space, metric: Space) -> list[ComponentBatch]:
    # geomstats stores the standard deviation of one variable, but variances of several.
    if isinstance(metric, UnivariateNormalMetric):
        n_variables, scale_exponent = 1, 1
    else:
        n_variables, scale_exponent = space.dim // 2, 2
    kernel = get_shared_instance(NormalDistributionKernel, n_variables, scale_exponent)
    return [make_single_batch(kernel)]


@register_builder(OpenHemispheresProductMetric)
def _build_hemisphere_batches(space: Space, metric: Space) -> list[ComponentBatch]:
    kernel = get_shared_instance(OpenHemispheresKernel, len(space.factors))
    return [make_single_batch(kernel)]
