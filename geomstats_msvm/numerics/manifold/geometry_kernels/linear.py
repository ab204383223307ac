"""Spaces that are Euclidean in suitable coordinates."""

import numpy as np
from geomstats.geometry.discrete_curves import L2CurvesMetric
from geomstats.geometry.euclidean import CanonicalEuclideanMetric
from geomstats.geometry.lower_triangular_matrices import StrictlyLowerTriangularMatrices
from geomstats.geometry.matrices import Matrices, MatricesMetric
from geomstats.geometry.positive_lower_triangular_matrices import PLTUnitDiagMatrices
from geomstats.geometry.positive_reals import PositiveReals
from geomstats.geometry.spd_matrices import SPDEuclideanMetric, SPDMatrices
from geomstats.geometry.symmetric_matrices import (
    HollowMatricesPermutationInvariantMetric,
    NullRowSumsPermutationInvariantMetric,
    SymmetricMatrices,
)

from geomstats_msvm._typing import Array, Space
from geomstats_msvm.numerics.manifold.component_batch import (
    ComponentBatch,
    make_single_batch,
)
from geomstats_msvm.numerics.manifold.geometry_kernels.base import (
    Parametrisation,
    get_diagonals,
)
from geomstats_msvm.numerics.manifold.geometry_kernels.euclidean import EuclideanKernel
from geomstats_msvm.numerics.manifold.geometry_kernels.generic import (
    GenericKernel,
    make_generic_kernel,
)
from geomstats_msvm.numerics.manifold.invalid_points import raise_if_invalid
from geomstats_msvm.numerics.manifold.registry import (
    get_shared_instance,
    register_builder,
)

_SYMMETRIC_SPACES = (SPDMatrices, SymmetricMatrices)
_TRIANGULAR_SPACES = (StrictlyLowerTriangularMatrices, PLTUnitDiagMatrices)


class PositiveRealsKernel(EuclideanKernel):
    """Positive numbers, held as their logarithms."""

    def __init__(self) -> None:
        super().__init__((1,))

    def encode_points(self, points: Array, input_eps: float) -> Array:
        values = points[..., 0]
        raise_if_invalid(
            values <= 0,
            "is {:g}, but must be positive. Correct it or drop the sample.",
            values,
        )
        return np.log(points)

    def decode_coords(self, point_coords: Array) -> Array:
        return np.exp(point_coords)


class LowerTriangleParametrisation(Parametrisation):
    """Symmetric or triangular matrices, by the free entries of their lower triangle.

    An entry that occurs twice in the matrix is multiplied by √2, which preserves the
    Frobenius norm. `source_kernel` validates the points.
    """

    def __init__(self, source_kernel: GenericKernel) -> None:
        space = source_kernel.space
        self._source_kernel = source_kernel
        self.point_shape = source_kernel.point_shape
        self._is_symmetric = not isinstance(space, _TRIANGULAR_SPACES)
        self._fixed_diagonal = 1.0 if isinstance(space, PLTUnitDiagMatrices) else 0.0

        has_free_diagonal = 2 * space.dim >= space.n**2
        self._row_indices, self._column_indices = np.tril_indices(
            space.n, k=0 if has_free_diagonal else -1
        )
        is_off_diagonal = self._row_indices != self._column_indices
        self._entry_scales = np.where(
            is_off_diagonal & self._is_symmetric, np.sqrt(2), 1.0
        )

    def encode_points(self, points: Array, input_eps: float) -> Array:
        matrices = self._source_kernel.validate_membership(points, input_eps)
        return (
            matrices[..., self._row_indices, self._column_indices] * self._entry_scales
        )

    def decode_coords(self, point_coords: Array) -> Array:
        fixed_entries = self._fixed_diagonal * np.eye(self.point_shape[0])
        matrices = np.tile(fixed_entries, (*point_coords.shape[:-1], 1, 1))
        free_entries = point_coords / self._entry_scales
        matrices[..., self._row_indices, self._column_indices] = free_entries
        if self._is_symmetric:
            matrices[..., self._column_indices, self._row_indices] = free_entries
        return matrices

    def describe_non_finite(self, point: Array) -> str:
        return self._source_kernel.describe_non_finite(point)


class PermutationInvariantParametrisation(LowerTriangleParametrisation):
    """Off-diagonal entries X, with the metric α |X|² + β |r|² + γ (Σ r)².

    Here r holds the row sums of X. This metric only rescales three orthogonal terms of
    X, as in a two-way analysis of variance: the mean, the row effects and the residual.
    """

    def __init__(self, source_kernel: GenericKernel) -> None:
        super().__init__(source_kernel)
        metric = source_kernel.metric
        size = source_kernel.space.n
        self._has_null_row_sums = isinstance(
            metric, NullRowSumsPermutationInvariantMetric
        )

        # geomstats ignores a negative α, β or δ.
        alpha = max(metric.alpha, 0)
        if self._has_null_row_sums:
            beta = alpha + max(metric.delta, 0)
            gamma = metric.zeta
        else:
            beta = max(metric.beta, 0)
            gamma = metric.gamma
        mean_weight = alpha + (size - 1) * (beta + size * gamma)
        row_effect_weight = alpha + (size / 2 - 1) * beta
        term_weights = np.array([mean_weight, row_effect_weight, alpha])
        # With fewer than four rows some terms vanish, and their weights may be zero.
        self._term_scales = np.sqrt(np.where(term_weights > 0, term_weights, 1.0))

    def _rescale_terms(self, triangle_coords: Array, term_scales: Array) -> Array:
        """Multiply the mean, the row effects and the residual by their three scales."""
        mean_scale, row_effect_scale, residual_scale = term_scales
        means = triangle_coords.mean(axis=-1, keepdims=True)
        row_sums = super().decode_coords(triangle_coords - means).sum(axis=-1)
        row_effects = row_sums * np.sqrt(2) / max(self.point_shape[0] - 2, 1)
        entry_effects = (
            row_effects[..., self._row_indices] + row_effects[..., self._column_indices]
        )
        return (
            mean_scale * means
            + row_effect_scale * entry_effects
            + residual_scale * (triangle_coords - means - entry_effects)
        )

    def encode_points(self, points: Array, input_eps: float) -> Array:
        triangle_coords = super().encode_points(points, input_eps)
        return self._rescale_terms(triangle_coords, self._term_scales)

    def decode_coords(self, point_coords: Array) -> Array:
        triangle_coords = self._rescale_terms(point_coords, 1 / self._term_scales)
        matrices = super().decode_coords(triangle_coords)
        if self._has_null_row_sums:
            get_diagonals(matrices)[...] = -matrices.sum(axis=-1)
        return matrices


# The name of the logarithmic metric's class differs between geomstats' versions.
@register_builder(PositiveReals.default_metric())
def _build_positive_real_batches(space: Space, metric: Space) -> list[ComponentBatch]:
    return [make_single_batch(get_shared_instance(PositiveRealsKernel))]


@register_builder(MatricesMetric, SPDEuclideanMetric)
def _build_matrix_batches(space: Space, metric: Space) -> list[ComponentBatch]:
    if type(space) is Matrices:
        kernel = get_shared_instance(EuclideanKernel, tuple(space.shape))
        return [make_single_batch(kernel)]
    if type(space) in _SYMMETRIC_SPACES + _TRIANGULAR_SPACES:
        parametrisation = LowerTriangleParametrisation(
            make_generic_kernel(space, metric)
        )
        return [make_single_batch(EuclideanKernel((space.dim,)), parametrisation)]
    return []


@register_builder(
    HollowMatricesPermutationInvariantMetric, NullRowSumsPermutationInvariantMetric
)
def _build_permutation_invariant_batches(
    space: Space, metric: Space
) -> list[ComponentBatch]:
    source_kernel = make_generic_kernel(space, metric)
    parametrisation = PermutationInvariantParametrisation(source_kernel)
    return [make_single_batch(EuclideanKernel((space.dim,)), parametrisation)]


@register_builder(L2CurvesMetric)
def _build_curve_batches(space: Space, metric: Space) -> list[ComponentBatch]:
    if type(space.base_manifold.metric) is not CanonicalEuclideanMetric:
        return []
    kernel = get_shared_instance(EuclideanKernel, tuple(space.shape))
    return [make_single_batch(kernel, weight=1 / space.n_copies)]
