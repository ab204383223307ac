"""The geometry kernels of Kendall's shape space, and of the size of a shape."""

import math

import numpy as np
from geomstats.geometry.pre_shape import KendallShapeMetric

from geomstats_msvm._typing import Array, Space
from geomstats_msvm.geometry.procrustes import RotationFit
from geomstats_msvm.geometry.rotations import find_nearest_rotations
from geomstats_msvm.geometry.shapes import ShapeMetric
from geomstats_msvm.numerics.manifold.component_batch import (
    ComponentBatch,
    make_single_batch,
)
from geomstats_msvm.numerics.manifold.geometry_kernels.base import (
    GeometryKernel,
    Moments,
    compute_norms,
)
from geomstats_msvm.numerics.manifold.geometry_kernels.euclidean import EuclideanKernel
from geomstats_msvm.numerics.manifold.geometry_kernels.sphere import (
    compute_sines_and_cosines,
)
from geomstats_msvm.numerics.manifold.invalid_points import raise_if_invalid
from geomstats_msvm.numerics.manifold.registry import (
    get_shared_instance,
    register_builder,
)

# A smaller squared angle keeps under 12 digits if it is computed from its cosine.
_MIN_ACCURATE_SQUARED_ANGLE = 1e-3


class KendallKernel(GeometryKernel):
    """Landmarks up to translation, scale and rotation, held as flattened pre-shapes.

    A pre-shape is centred and has unit norm. A frame is the pre-shape b of the base
    point. If the rotation R aligns the pre-shape x with b, and their inner product is
    then cos θ, their distance is θ and the log is the horizontal vector
    ``(θ / sin θ) (x R - b cos θ)``. See Dryden and Mardia (2016), Statistical Shape
    Analysis, chapter 4.

    In two dimensions, landmarks and rotations are computed as complex numbers.
    """

    has_parallel_transport = False

    def __init__(self, n_landmarks: int, ambient_dim: int) -> None:
        self.point_shape = (n_landmarks, ambient_dim)
        self.n_coords = n_landmarks * ambient_dim
        self.dim = self.n_coords
        self.block_size = max(2**17 // self.n_coords, 1)
        self._is_planar = ambient_dim == 2

    def encode_points(self, points: Array, input_eps: float) -> Array:
        pre_shapes = _centre_landmarks(points)
        pre_shapes /= _compute_valid_sizes(pre_shapes, points, input_eps)
        return pre_shapes

    def describe_non_finite(self, point: Array) -> str:
        landmark_number = np.argwhere(~np.isfinite(point))[0, 0] + 1
        return (
            f"holds NaN or infinity in landmark {landmark_number}. To estimate missing "
            "landmarks, use make_pipeline(LandmarkPreparation(), model)."
        )

    def _find_alignments(self, point_coords: Array, base_coords: Array) -> RotationFit:
        """Find the rotations onto the base points. The inner products are cos θ."""
        if self._is_planar:
            base_conjugates = view_as_complex(base_coords).conj()[..., None]
            complex_points = view_as_complex(point_coords).swapaxes(0, 1)
            hermitian_products = (complex_points @ base_conjugates)[..., 0].T
            return RotationFit(
                rotations=np.exp(-1j * np.angle(hermitian_products)),
                inner_products=np.abs(hermitian_products),
            )
        landmarks = self._reshape_to_points(point_coords)
        return find_nearest_rotations(
            landmarks.mT @ self._reshape_to_points(base_coords)
        )

    def _rotate_and_scale(
        self, point_coords: Array, rotations: Array, scales: Array
    ) -> Array:
        """Compute ``scale * x R``, with `scales` of shape [n_samples, n_components]."""
        if self._is_planar:
            multipliers = (rotations * scales)[..., None]
            complex_points = view_as_complex(point_coords) * multipliers
            return np.ascontiguousarray(complex_points).view(float)
        similarities = rotations * scales[..., None, None]
        return _flatten_landmarks(self._reshape_to_points(point_coords) @ similarities)

    def _sum_rotated(
        self, point_coords: Array, rotations: Array, scales: Array
    ) -> Array:
        """Sum ``scale * x R`` over the samples, in one matrix product per component."""
        if self._is_planar:
            multipliers = (rotations * scales).T[:, None]
            complex_points = view_as_complex(point_coords).swapaxes(0, 1)
            return (multipliers @ complex_points)[:, 0].view(float)
        n_samples, n_components = scales.shape
        n_landmarks, ambient_dim = self.point_shape
        similarities = rotations * scales[..., None, None]
        similarities = similarities.reshape(n_samples, n_components, -1)
        # Sum the products of all pairs of entries, and then contract the matching axes.
        entry_products = point_coords.transpose(1, 2, 0) @ similarities.swapaxes(0, 1)
        entry_products = entry_products.reshape(
            n_components, n_landmarks, ambient_dim, ambient_dim, ambient_dim
        )
        return np.einsum("ckiij->ckj", entry_products).reshape(-1, self.n_coords)

    def compute_transported_frame(
        self, base_coords: Array, origin_coords: Array
    ) -> Array:
        """Align the base point with the origin, which approximates the transport."""
        alignment = self._find_alignments(base_coords[None], origin_coords)
        unit_scales = np.ones_like(alignment.inner_products)
        return self._rotate_and_scale(
            base_coords[None], alignment.rotations, unit_scales
        )[0]

    def log(self, point_coords: Array, frame: Array) -> Array:
        alignment = self._find_alignments(point_coords, frame)
        cosines = alignment.inner_products
        angles = _compute_angles(cosines)
        # This ratio is accurate even where the angle is not.
        log_scales = angles / np.sin(angles)
        tangent_vecs = self._rotate_and_scale(
            point_coords, alignment.rotations, log_scales
        )
        tangent_vecs -= (log_scales * cosines)[..., None] * frame
        return tangent_vecs

    def exp(self, tangent_vecs: Array, frame: Array) -> Array:
        sine_vecs, cosines = compute_sines_and_cosines(tangent_vecs)
        # Centre and normalise again, so that rounding errors do not accumulate.
        centred_coords = _centre_landmarks(
            self._reshape_to_points(cosines * frame + sine_vecs)
        )
        return centred_coords / compute_norms(centred_coords)[..., None]

    def squared_dist(self, point_coords: Array, frame: Array) -> Array:
        alignment = self._find_alignments(point_coords, frame)
        squared_angles = _compute_angles(alignment.inner_products) ** 2
        is_inaccurate = squared_angles < _MIN_ACCURATE_SQUARED_ANGLE
        sample_indices = np.flatnonzero(is_inaccurate.any(axis=1))
        if len(sample_indices):
            # Compute small angles from the chord instead of the cosine.
            chords = self._rotate_and_scale(
                point_coords[sample_indices],
                alignment.rotations[sample_indices],
                scales=np.ones(1),
            )
            chords -= frame
            angles = 2 * np.arcsin(compute_norms(chords) / 2)
            squared_angles[sample_indices] = angles**2
        return squared_angles

    def compute_moments(
        self, point_coords: Array, weights: Array, frame: Array, rtol: float
    ) -> Moments:
        """Sum the logs without storing them, unless the angles are too small."""
        alignment = self._find_alignments(point_coords, frame)
        cosines = alignment.inner_products
        angles = _compute_angles(cosines)
        variances = weights @ angles**2
        if variances.min() < _MIN_ACCURATE_SQUARED_ANGLE:
            return super().compute_moments(point_coords, weights, frame, rtol)
        weighted_scales = weights[:, None] * (angles / np.sin(angles))
        mean_logs = self._sum_rotated(
            point_coords, alignment.rotations, weighted_scales
        )
        mean_logs -= (weighted_scales * cosines).sum(axis=0)[:, None] * frame
        return Moments(mean_logs=mean_logs, variances=variances)

    def get_coordinate_factors(self) -> Array:
        """Treat each landmark as a factor."""
        return np.arange(self.dim) // self.point_shape[1]

    def approximate_mean(self, point_coords: Array, weights: Array) -> Array:
        """Select a central sample by its landmarks' distances from the centroid.

        These features do not depend on the sample's rotation.
        """
        axis_ones = np.ones(self.point_shape[1])
        squared_radii = self._reshape_to_points(point_coords * point_coords) @ axis_ones
        return self._find_central_points(point_coords, squared_radii, weights)


class LogSizeKernel(EuclideanKernel):
    """The log centroid size of landmarks, whose shape is in the preceding batch."""

    is_multiplier = True

    def __init__(self, n_landmarks: int, ambient_dim: int) -> None:
        super().__init__((1,))
        self.point_shape = (n_landmarks, ambient_dim)
        self.block_size = max(2**17 // (n_landmarks * ambient_dim), 1)
        self.is_coordinate_major = False

    def encode_points(self, points: Array, input_eps: float) -> Array:
        centred_coords = _centre_landmarks(points)
        return np.log(_compute_valid_sizes(centred_coords, points, input_eps))

    def decode_coords(self, point_coords: Array) -> Array:
        return np.repeat(np.exp(point_coords), math.prod(self.point_shape), axis=-1)


def _flatten_landmarks(landmarks: Array) -> Array:
    return landmarks.reshape((*landmarks.shape[:-2], -1))


def _centre_landmarks(landmarks: Array) -> Array:
    """Subtract the centroids from [..., n_landmarks, ambient_dim], and flatten."""
    n_landmarks = landmarks.shape[-2]
    centroids = np.full(n_landmarks, 1 / n_landmarks) @ landmarks
    return _flatten_landmarks(landmarks) - np.tile(centroids, n_landmarks)


def _compute_valid_sizes(
    centred_coords: Array, landmarks: Array, input_eps: float
) -> Array:
    """Compute centroid sizes, [..., 1], and raise for those that are rounding error."""
    centroid_sizes = compute_norms(centred_coords)
    # If the landmarks coincide, the first one represents the magnitude of them all.
    magnitudes = np.abs(landmarks[..., 0, :]).sum(axis=-1)
    size_rtol = 16 * input_eps * np.sqrt(landmarks.shape[-2])
    raise_if_invalid(
        centroid_sizes <= size_rtol * magnitudes,
        "has all its landmarks in one place, so it has no shape. Drop the sample.",
    )
    return centroid_sizes[..., None]


def _compute_angles(cosines: Array) -> Array:
    """Compute angles that are strictly positive, so that θ / sin θ is defined."""
    return np.arccos(np.minimum(cosines, np.nextafter(1.0, 0.0)))


def view_as_complex(point_coords: Array) -> Array:
    """View planar landmarks as complex numbers, copying only if the strides need it."""
    if point_coords.strides[-1] != point_coords.itemsize:
        point_coords = np.ascontiguousarray(point_coords)
    return point_coords.view(complex)


@register_builder(KendallShapeMetric, ShapeMetric)
def _build_shape_batches(space: Space, metric: Space) -> list[ComponentBatch]:
    n_landmarks, ambient_dim = space.shape
    shape_kernel = get_shared_instance(KendallKernel, n_landmarks, ambient_dim)
    batches = [make_single_batch(shape_kernel)]
    if isinstance(metric, ShapeMetric) and space.size:
        size_kernel = get_shared_instance(LogSizeKernel, n_landmarks, ambient_dim)
        batches.append(make_single_batch(size_kernel, factor_index=n_landmarks))
    return batches
