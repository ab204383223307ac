"""Pullback metrics, which reuse the geometry kernel of their image space."""

import math
from dataclasses import replace
from threading import RLock

import numpy as np
from geomstats.geometry.pullback_metric import PullbackDiffeoMetric

from geomstats_msvm._typing import Array, Space
from geomstats_msvm.numerics.manifold.component_batch import (
    ComponentBatch,
    make_single_batch,
)
from geomstats_msvm.numerics.manifold.geometry_kernels.base import Parametrisation
from geomstats_msvm.numerics.manifold.geometry_kernels.generic import (
    REQUIRED_METRIC_METHODS,
    GenericKernel,
    has_user_distance,
    make_generic_kernel,
)
from geomstats_msvm.numerics.manifold.invalid_points import raise_if_invalid
from geomstats_msvm.numerics.manifold.registry import (
    build_component_batches,
    register_builder,
)

# A user's diffeomorphism may not be thread-safe.
_DIFFEO_LOCK = RLock()


class PullbackParametrisation(Parametrisation):
    """The coordinates of a point are those of its image under the diffeomorphism.

    So each point is mapped only once, when it is encoded. `source_kernel` validates the
    points and holds the metric.
    """

    def __init__(
        self, source_kernel: GenericKernel, image_parametrisation: Parametrisation
    ) -> None:
        self._source_kernel = source_kernel
        self._image_parametrisation = image_parametrisation
        self.point_shape = source_kernel.point_shape
        self.is_complex = source_kernel.is_complex

    def encode_points(self, points: Array, input_eps: float) -> Array:
        source_kernel = self._source_kernel
        image_shape = self._image_parametrisation.point_shape
        with _DIFFEO_LOCK, np.errstate(all="ignore"):
            valid_points = source_kernel.validate_membership(points, input_eps)
            flat_images = source_kernel.caller.call_on_points(
                source_kernel.metric.diffeo,
                [source_kernel.stack_points(valid_points)],
                result_size=math.prod(image_shape),
            )
        leading_shape = points.shape[:2]
        is_finite = np.asarray(np.isfinite(flat_images).all(axis=-1))
        raise_if_invalid(
            ~is_finite.reshape(leading_shape),
            "lies on the boundary of the space, where "
            f"{type(source_kernel.metric).__name__} is undefined, as a curve does if "
            "it repeats a point. Correct it or drop it.",
        )
        return self._image_parametrisation.encode_points(
            flat_images.reshape(leading_shape + image_shape),
            input_eps=float(np.finfo(float).eps),
        )

    def decode_coords(self, point_coords: Array) -> Array:
        source_kernel = self._source_kernel
        image_shape = self._image_parametrisation.point_shape
        images = self._image_parametrisation.decode_coords(point_coords)
        images = images.reshape((-1, *image_shape))
        with np.errstate(all="ignore"):
            points = source_kernel.caller.call_on_points(
                source_kernel.metric.diffeo.inverse, [images], source_kernel.n_entries
            )
        source_kernel.validate_finite(points)
        return points

    def describe_non_finite(self, point: Array) -> str:
        return self._source_kernel.describe_non_finite(point)


def _is_unmodified_pullback(metric: Space) -> bool:
    """Return whether `metric` inherits its geometry from `PullbackDiffeoMetric`."""
    return not has_user_distance(metric) and all(
        getattr(type(metric), name, None) is getattr(PullbackDiffeoMetric, name)
        for name in REQUIRED_METRIC_METHODS
    )


@register_builder(object)
def build_pullback_batches(space: Space, metric: Space) -> list[ComponentBatch]:
    """Build a batch with the kernel of the image space, if `metric` is a pullback.

    An image space with several components gets the generic kernel.
    """
    if not _is_unmodified_pullback(metric):
        return []
    image_space = metric.image_space
    image_batches = build_component_batches(image_space, image_space.metric)
    if len(image_batches) == 1 and image_batches[0].n_components == 1:
        image_batch = image_batches[0]
    else:
        image_kernel = make_generic_kernel(image_space, image_space.metric)
        image_batch = make_single_batch(image_kernel)
    parametrisation = PullbackParametrisation(
        source_kernel=make_generic_kernel(space, metric),
        image_parametrisation=image_batch.parametrisation,
    )
    return [replace(image_batch, parametrisation=parametrisation)]
