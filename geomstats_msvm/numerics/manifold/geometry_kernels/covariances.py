"""The choice of a kernel for covariance matrices, and the log-Euclidean kernel."""

import numpy as np
from geomstats.geometry.full_rank_correlation_matrices import (
    FullRankCorrelationMatrices,
)
from geomstats.geometry.hpd_matrices import HPDMatrices
from geomstats.geometry.matrices import MatricesMetric
from geomstats.geometry.spd_matrices import (
    SPDAffineMetric,
    SPDLogEuclideanMetric,
    SPDMatrices,
)

from geomstats_msvm._typing import Array, Space
from geomstats_msvm.numerics.manifold.component_batch import (
    ComponentBatch,
    make_single_batch,
)
from geomstats_msvm.numerics.manifold.geometry_kernels.base import GeometryKernel
from geomstats_msvm.numerics.manifold.geometry_kernels.covariance_validation import (
    describe_non_finite_matrix,
    validate_correlations,
    validate_covariances,
)
from geomstats_msvm.numerics.manifold.geometry_kernels.euclidean import EuclideanKernel
from geomstats_msvm.numerics.manifold.geometry_kernels.generic import (
    GenericKernel,
    make_generic_kernel,
)
from geomstats_msvm.numerics.manifold.geometry_kernels.pullback import (
    build_pullback_batches,
)
from geomstats_msvm.numerics.manifold.geometry_kernels.spd import AffineSPDKernel
from geomstats_msvm.numerics.manifold.geometry_kernels.spd_3x3 import AffineSPD3x3Kernel
from geomstats_msvm.numerics.manifold.registry import (
    get_shared_instance,
    register_builder,
)


@make_generic_kernel.register(SPDMatrices | HPDMatrices | FullRankCorrelationMatrices)
class GenericCovarianceKernel(GenericKernel):
    """The generic kernel, with validation that ignores the channels' units."""

    describe_non_finite = staticmethod(describe_non_finite_matrix)

    def validate_membership(self, points: Array, input_eps: float) -> Array:
        if isinstance(self.space, FullRankCorrelationMatrices):
            return validate_correlations(points, input_eps)
        return validate_covariances(points, input_eps)

    def _validate_midpoints(self, point_coords: Array, base_coords: Array) -> None:
        """Skip the check, since geomstats' tolerances for these spaces are absolute."""


class LogEuclideanKernel(EuclideanKernel):
    """SPD matrices, held as their matrix logarithms.

    These are the affine-invariant logs at the identity, which `affine_kernel` computes.
    """

    describe_non_finite = staticmethod(describe_non_finite_matrix)

    def __init__(self, affine_kernel: GeometryKernel) -> None:
        super().__init__((affine_kernel.dim,))
        self.point_shape = affine_kernel.point_shape
        self.block_size = affine_kernel.block_size
        self._affine_kernel = affine_kernel
        identity = np.eye(self.point_shape[0])
        identity_coords = affine_kernel.encode_points(identity[None, None], 0.0)
        self._identity_frame = affine_kernel.compute_frame(identity_coords[0])[0]

    def _broadcast_identity_frame(self, n_components: int) -> Array:
        frame_shape = (n_components, *self._identity_frame.shape)
        return np.broadcast_to(self._identity_frame, frame_shape)

    def encode_points(self, points: Array, input_eps: float) -> Array:
        affine_coords = self._affine_kernel.encode_points(points, input_eps)
        frame = self._broadcast_identity_frame(n_components=points.shape[1])
        return self._affine_kernel.log(affine_coords, frame)

    def decode_coords(self, point_coords: Array) -> Array:
        frame = self._broadcast_identity_frame(n_components=point_coords.shape[1])
        affine_coords = self._affine_kernel.exp(point_coords, frame)
        return self._affine_kernel.decode_coords(affine_coords)

    def get_coordinate_factors(self) -> Array:
        return self._affine_kernel.get_coordinate_factors()


def _get_affine_kernel(size: int) -> GeometryKernel:
    if size == 3:
        return get_shared_instance(AffineSPD3x3Kernel)
    return get_shared_instance(AffineSPDKernel, size)


@register_builder(SPDAffineMetric)
def _build_affine_batches(space: Space, metric: Space) -> list[ComponentBatch]:
    return [make_single_batch(_get_affine_kernel(space.n))]


@register_builder(SPDLogEuclideanMetric)
def _build_log_euclidean_batches(space: Space, metric: Space) -> list[ComponentBatch]:
    if type(metric.image_space.metric) is not MatricesMetric:
        return build_pullback_batches(space, metric)
    kernel = get_shared_instance(LogEuclideanKernel, _get_affine_kernel(space.n))
    return [make_single_batch(kernel)]
