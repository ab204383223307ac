"""Input conversion and a base metric, shared by the medial and shape spaces."""

from collections.abc import Callable

import numpy as np
from geomstats.geometry.riemannian_metric import RiemannianMetric
from numpy.typing import ArrayLike

from geomstats_msvm._typing import Array, Space


def broadcast_to_floats(space: Space, *arrays: Array) -> list[Array]:
    """Convert points or tangent vectors to float arrays of one common shape.

    Each array must have shape [..., *space.shape]. The results are new arrays.
    """
    shapes = [np.shape(array) for array in arrays]
    for shape in shapes:
        if shape[-2:] != space.shape:
            raise ValueError(
                f"{space!r} takes arrays of shape (..., {space.shape[0]}, "
                f"{space.shape[1]}); got {shape}."
            )
    common_shape = np.broadcast_shapes(*shapes)
    # Unlike a cast, an addition accepts both lists and autograd's traced arrays.
    return [np.zeros(common_shape) + array for array in arrays]


class FloatMetric(RiemannianMetric):
    """A metric that converts its input to floats.

    A subclass implements `_transport_vector`.
    """

    def geodesic(
        self,
        initial_point: Array,
        end_point: Array | None = None,
        initial_tangent_vec: Array | None = None,
    ) -> Callable[[ArrayLike], Array]:
        """Return the geodesic as a function of time.

        Pass exactly one of `end_point` and `initial_tangent_vec`.
        """
        # geomstats would truncate the times to the dtype of an integer velocity.
        (initial_point,) = broadcast_to_floats(self._space, initial_point)
        if end_point is not None:
            (end_point,) = broadcast_to_floats(self._space, end_point)
        if initial_tangent_vec is not None:
            (initial_tangent_vec,) = broadcast_to_floats(
                self._space, initial_tangent_vec
            )
        return super().geodesic(initial_point, end_point, initial_tangent_vec)

    def parallel_transport(
        self,
        tangent_vec: Array,
        base_point: Array,
        direction: Array | None = None,
        end_point: Array | None = None,
    ) -> Array:
        """Transport a tangent vector along a geodesic that starts at `base_point`.

        Pass exactly one of the geodesic's initial `direction` and its `end_point`.
        """
        if (direction is None) == (end_point is None):
            raise ValueError("Pass exactly one of direction and end_point.")
        if direction is None:
            direction = self.log(end_point, base_point)
        return self._transport_vector(tangent_vec, base_point, direction, end_point)

    def _transport_vector(
        self,
        tangent_vec: Array,
        base_point: Array,
        direction: Array,
        end_point: Array | None,
    ) -> Array:
        """Transport along `direction`; `end_point` is the caller's, if it has one."""
        raise NotImplementedError
