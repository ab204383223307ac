"""The registry that maps a class of metric to the component batches of its spaces."""

from collections.abc import Callable, Hashable
from functools import cache
from typing import Any

from geomstats.geometry.euclidean import CanonicalEuclideanMetric

from geomstats_msvm._typing import Space
from geomstats_msvm.numerics.manifold.component_batch import (
    ComponentBatch,
    make_single_batch,
)
from geomstats_msvm.numerics.manifold.geometry_kernels.euclidean import EuclideanKernel
from geomstats_msvm.numerics.manifold.geometry_kernels.generic import (
    make_generic_kernel,
)

#: A builder takes a space and its metric. It returns their component batches, or an
#: empty list if no fast kernel applies.
type BatchBuilder = Callable[[Space, Space], list[ComponentBatch]]

_BUILDER_BY_METRIC: dict[type, BatchBuilder] = {}

#: Functions that take a space, or a factor of one, and its metric, and raise if the
#: pair is unsupported.
SPACE_VALIDATORS: list[Callable[[Space, Space], None]] = []


def register_builder(*metric_classes: type) -> Callable[[BatchBuilder], BatchBuilder]:
    """Register the decorated builder for metrics of exactly these classes.

    A subclass does not match, since it may have changed the geometry. The builder that
    is registered for `object` receives every metric that has no builder.
    """

    def add_builder(builder: BatchBuilder) -> BatchBuilder:
        for metric_class in metric_classes:
            _BUILDER_BY_METRIC[metric_class] = builder
        return builder

    return add_builder


@cache
def get_shared_instance(instance_class: type, *arguments: Hashable) -> Any:
    """Return the cached ``instance_class(*arguments)``.

    The components of a product are merged into one batch only if their kernels and
    their parametrisations are the same objects.
    """
    return instance_class(*arguments)


def build_component_batches(space: Space, metric: Space) -> list[ComponentBatch]:
    """Validate `space` and split it into batches, by default of the generic kernel."""
    for validate_space in SPACE_VALIDATORS:
        validate_space(space, metric)
    builder = _BUILDER_BY_METRIC.get(type(metric), _BUILDER_BY_METRIC.get(object))
    batches = [] if builder is None else builder(space, metric)
    return batches or [make_single_batch(make_generic_kernel(space, metric))]


@register_builder(CanonicalEuclideanMetric)
def _build_euclidean_batches(space: Space, metric: Space) -> list[ComponentBatch]:
    kernel = get_shared_instance(EuclideanKernel, tuple(space.shape))
    return [make_single_batch(kernel)]
