"""The geometry kernel of the unit sphere."""

from typing import NamedTuple

import numpy as np
from geomstats.geometry import hypersphere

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

# Two points whose sum has a smaller norm are antipodal, and have no unique midpoint.
_ANTIPODAL_ATOL = 1e-6
# The direction of an extrinsic mean with a smaller norm is only rounding error.
_MIN_EXTRINSIC_MEAN_NORM = 1e-10
# A perturbation of about half a degree is enough to leave a saddle point.
_SADDLE_PERTURBATION = 0.01
# On geomstats' main branch, these replace ``Hypersphere(dim, intrinsic=True)``.
_ANGLE_METRICS = [
    getattr(hypersphere, class_name)
    for class_name in ("CircleAnglesMetric", "SphereSphericalCoordinatesMetric")
    if hasattr(hypersphere, class_name)
]


def rescale_sines_to_angles(sine_vecs: Array, cosines: Array) -> Array:
    """Rescale vectors of norm sin θ to norm θ, in place, and return them."""
    sines = compute_norms(sine_vecs)
    angles = np.arctan2(sines, cosines)
    if not sines.all():
        # At the antipode every direction is a log, and at the base point θ is 0.
        is_zero = sines == 0
        sine_vecs[..., 0][is_zero] = 1.0
        sines[is_zero] = 1.0
    sine_vecs *= (angles / sines)[..., None]
    return sine_vecs


def compute_sines_and_cosines(tangent_vecs: Array) -> tuple[Array, Array]:
    """Return vectors of norm θ rescaled to norm sin θ, and cos θ of shape [..., 1]."""
    angles = compute_norms(tangent_vecs)[..., None]
    return tangent_vecs * np.sinc(angles / np.pi), np.cos(angles)


def validate_radians(angles: Array) -> None:
    """Raise for angles, [n_samples, n_components], that can only be in degrees."""
    raise_if_invalid(
        angles > 2 * np.pi + MEMBERSHIP_TOL,
        "has the angle {:g}, which is over 2π. Pass radians: np.radians(X).",
        angles,
    )


def _reflect_through_axis(points: Array, unit_axis: Array) -> Array:
    """Compute ``2 (x · axis) axis - x``, in the memory layout of `points`."""
    reflected_points = np.empty_like(points)
    np.multiply(2 * dot(points, unit_axis)[..., None], unit_axis, out=reflected_points)
    reflected_points -= points
    return reflected_points


class _SphereFrame(NamedTuple):
    """Views of the columns of a frame, each with the components on the first axis."""

    #: The base point or, in a transported frame, the origin.
    base_point: Array
    #: The sign of the pole on the last axis that is nearer to `base_point`.
    pole_sign: Array
    #: The scaled Householder vector, without its last coordinate.
    householder_vec: Array
    #: In a transported frame, the midpoint of the origin and the true base point.
    midpoint: Array | None


class SphereKernel(GeometryKernel):
    """Unit vectors of ``dim + 1`` entries.

    The tangent axes come from the Householder reflection that maps the base point to
    the nearer pole. An angle is computed from both its sine and its cosine, since each
    alone loses half the digits for some angles.
    """

    def __init__(self, dim: int) -> None:
        self.point_shape = (dim + 1,)
        self.n_coords = dim + 1
        self.dim = dim
        self.block_size = 2**16 // self.n_coords
        self.is_coordinate_major = dim <= 3

    def encode_points(self, points: Array, input_eps: float) -> Array:
        norms = compute_norms(points)
        raise_if_invalid(
            np.abs(norms - 1) > MEMBERSHIP_TOL,
            "has length {:g}, so it is far off the unit sphere. If only its "
            "direction matters, divide it by its length (space.projection).",
            norms,
        )
        return points / norms[..., None]

    def compute_frame(self, base_coords: Array) -> Array:
        last_coords = base_coords[:, -1:]
        pole_sign = np.copysign(1.0, last_coords)
        householder_vec = base_coords[:, :-1] / (1 + np.abs(last_coords))
        return self._pack_frame([base_coords, pole_sign, householder_vec])

    def compute_transported_frame(
        self, base_coords: Array, origin_coords: Array
    ) -> Array:
        """Append the midpoint: the reflection in it is minus parallel transport."""
        point_sums = base_coords + origin_coords
        sum_norms = compute_norms(point_sums)[:, None]
        if sum_norms.min() < _ANTIPODAL_ATOL:
            return self.compute_frame(base_coords)
        origin_frame = self.compute_frame(origin_coords)
        return self._pack_frame([origin_frame, point_sums / sum_norms])

    def _pack_frame(self, column_blocks: list[Array]) -> Array:
        if not self.is_coordinate_major:
            return np.concatenate(column_blocks, axis=1)
        n_components = len(column_blocks[0])
        n_columns = sum(block.shape[1] for block in column_blocks)
        frame = np.empty((n_components, n_columns), order="F")
        return np.concatenate(column_blocks, axis=1, out=frame)

    def _unpack_frame(self, frame: Array) -> _SphereFrame:
        n_coords = self.n_coords
        is_transported = frame.shape[1] > 2 * n_coords
        return _SphereFrame(
            base_point=frame[:, :n_coords],
            pole_sign=frame[:, n_coords],
            householder_vec=frame[:, n_coords + 1 : 2 * n_coords],
            midpoint=frame[:, 2 * n_coords :] if is_transported else None,
        )

    def log(self, point_coords: Array, frame: Array) -> Array:
        sphere_frame = self._unpack_frame(frame)
        if sphere_frame.midpoint is not None:
            point_coords = _reflect_through_axis(point_coords, sphere_frame.midpoint)
        cosines = dot(point_coords, sphere_frame.base_point)

        # Apply the Householder reflection, and drop the coordinate along the pole.
        projections = cosines + sphere_frame.pole_sign * point_coords[..., -1]
        leading_coords = point_coords[..., :-1]
        sine_vecs = np.empty_like(leading_coords)
        np.multiply(projections[..., None], sphere_frame.householder_vec, out=sine_vecs)
        if sphere_frame.midpoint is None:
            np.subtract(leading_coords, sine_vecs, out=sine_vecs)
        else:
            # The reflection through the midpoint is minus the parallel transport, so
            # negate.
            np.subtract(sine_vecs, leading_coords, out=sine_vecs)
        return rescale_sines_to_angles(sine_vecs, cosines)

    def exp(self, tangent_vecs: Array, frame: Array) -> Array:
        sphere_frame = self._unpack_frame(frame)
        is_transported = sphere_frame.midpoint is not None
        sine_vecs, cosines = compute_sines_and_cosines(
            -tangent_vecs if is_transported else tangent_vecs
        )

        # Add the Householder reflection of the vectors to the scaled base point.
        projections = dot(sine_vecs, sphere_frame.base_point[:, :-1])
        points = cosines * sphere_frame.base_point
        sine_vecs -= projections[..., None] * sphere_frame.householder_vec
        points[..., :-1] += sine_vecs
        points[..., -1] -= sphere_frame.pole_sign * projections
        if sphere_frame.midpoint is not None:
            points = _reflect_through_axis(points, sphere_frame.midpoint)
        return points / compute_norms(points)[..., None]

    def approximate_mean(self, point_coords: Array, weights: Array) -> Array:
        """Project the extrinsic mean onto the sphere."""
        extrinsic_means = sum_weighted(weights, point_coords)
        squared_norms = dot(extrinsic_means, extrinsic_means)
        is_balanced = squared_norms < _MIN_EXTRINSIC_MEAN_NORM**2
        for component_index in np.flatnonzero(is_balanced):
            # A balanced sample has several means. Start near its first point in sorted
            # order, but not at that point, which may be a saddle of the variance.
            points = point_coords[:, component_index]
            first_point = points[np.lexsort(points.T)[0]]
            direction = np.sqrt(np.arange(1, self.n_coords + 1))
            perturbation = _SADDLE_PERTURBATION * direction
            extrinsic_means[component_index] = first_point + perturbation
        return extrinsic_means / compute_norms(extrinsic_means)[:, None]


class SphereAnglesKernel(SphereKernel):
    """The circle by its angle, or the 2-sphere by colatitude and longitude."""

    def __init__(self, dim: int) -> None:
        if dim > 2:
            raise ValueError(
                "space: geomstats defines intrinsic coordinates only on the circle and "
                f"the 2-sphere. Pass Hypersphere({dim}) and unit vectors."
            )
        super().__init__(dim)
        self.point_shape = (dim,)

    def encode_points(self, points: Array, input_eps: float) -> Array:
        validate_radians(np.abs(points).max(axis=-1))
        cosines = np.cos(points)
        sines = np.sin(points)
        circle_points = np.concatenate([cosines[..., -1:], sines[..., -1:]], axis=-1)
        if self.dim == 1:
            return circle_points
        horizontal_coords = sines[..., :1] * circle_points
        return np.concatenate([horizontal_coords, cosines[..., :1]], axis=-1)

    def decode_coords(self, point_coords: Array) -> Array:
        x = point_coords[..., 0]
        y = point_coords[..., 1]
        longitudes = np.arctan2(y, x)
        if self.dim == 1:
            return longitudes
        colatitudes = np.arctan2(np.hypot(x, y), point_coords[..., 2])
        return np.stack([colatitudes, longitudes % (2 * np.pi)], axis=-1)


@register_builder(hypersphere.HypersphereMetric, *_ANGLE_METRICS)
def _build_sphere_batches(space: Space, metric: Space) -> list[ComponentBatch]:
    kernel_class = SphereAnglesKernel if space.intrinsic else SphereKernel
    return [make_single_batch(get_shared_instance(kernel_class, space.dim))]
