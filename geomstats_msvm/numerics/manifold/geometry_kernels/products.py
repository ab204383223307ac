"""The component batches of products, powers and scalar multiples of spaces."""

import math
from collections import defaultdict
from dataclasses import replace

import numpy as np
from geomstats.geometry.nfold_manifold import NFoldMetric
from geomstats.geometry.product_manifold import ProductRiemannianMetric
from geomstats.geometry.scalar_product_metric import ScalarProductMetric
from geomstats.geometry.spd_matrices import SPDMatrices

from geomstats_msvm._typing import Array, Space
from geomstats_msvm.geometry.medial_spaces import MedialMetric
from geomstats_msvm.numerics.manifold.component_batch import ComponentBatch
from geomstats_msvm.numerics.manifold.registry import (
    build_component_batches,
    register_builder,
)


def _repeat_batch(
    batch: ComponentBatch, factor_size: int, factor_weights: Array, factor_name: str
) -> ComponentBatch:
    """Repeat the components of `batch` in consecutive factors of `factor_size` entries.

    `factor_weights`, of shape [n_factors], multiplies the components' weights.
    """
    factor_indices = np.arange(len(factor_weights))
    factor_offsets = factor_size * factor_indices
    return replace(
        batch,
        entry_offsets=(factor_offsets[:, None] + batch.entry_offsets).ravel(),
        weights=np.outer(factor_weights, batch.weights).ravel(),
        factor_indices=np.repeat(factor_indices, batch.n_components),
        factor_name=factor_name,
    )


def _merge_batches(batches: list[ComponentBatch]) -> list[ComponentBatch]:
    """Merge the batches that have the same kernel, parametrisation and name.

    The components are sorted by their offset in a point. Those with the generic kernel
    get one batch each, since each needs its own tangent basis.
    """
    batches_by_key = defaultdict(list)
    for batch in batches:
        key = (id(batch.kernel), id(batch.parametrisation), batch.component_name)
        batches_by_key[key].append(batch)

    merged_batches = []
    for matching_batches in batches_by_key.values():
        merged_batch = _concatenate_batches(matching_batches)
        component_order = np.argsort(merged_batch.entry_offsets)
        if merged_batch.kernel.is_orthonormal:
            merged_batches.append(merged_batch.select_components(component_order))
        else:
            for single_index in component_order[:, None]:
                merged_batches.append(merged_batch.select_components(single_index))
    return merged_batches


def _concatenate_batches(batches: list[ComponentBatch]) -> ComponentBatch:
    return replace(
        batches[0],
        entry_offsets=np.concatenate([batch.entry_offsets for batch in batches]),
        weights=np.concatenate([batch.weights for batch in batches]),
        factor_indices=np.concatenate([batch.factor_indices for batch in batches]),
    )


@register_builder(ScalarProductMetric)
def _build_scaled_batches(space: Space, metric: Space) -> list[ComponentBatch]:
    return [
        replace(batch, weights=float(metric.scale) * batch.weights)
        for batch in build_component_batches(space, metric.underlying_metric)
    ]


@register_builder(ProductRiemannianMetric)
def _build_product_batches(space: Space, metric: Space) -> list[ComponentBatch]:
    # A product often repeats one object, such as an atom, which is built only once.
    distinct_factors = {
        id(factor_space): factor_space for factor_space in space.factors
    }
    batches_by_factor = {
        factor_id: build_component_batches(factor_space, factor_space.metric)
        for factor_id, factor_space in distinct_factors.items()
    }
    batches = []
    factor_offset = 0
    for factor_index, factor_space in enumerate(space.factors):
        for batch in batches_by_factor[id(factor_space)]:
            # The names of nested components and factors are reset to the defaults.
            shifted_batch = ComponentBatch(
                kernel=batch.kernel,
                parametrisation=batch.parametrisation,
                entry_offsets=factor_offset + batch.entry_offsets,
                weights=batch.weights,
                factor_indices=np.full(batch.n_components, factor_index),
            )
            batches.append(shifted_batch)
        factor_offset += math.prod(factor_space.shape)
    return _merge_batches(batches)


@register_builder(NFoldMetric)
def _build_n_fold_batches(space: Space, metric: Space) -> list[ComponentBatch]:
    base_space = space.base_manifold
    if metric.scales is None:
        factor_weights = np.ones(space.n_copies)
    else:
        factor_weights = np.asarray(metric.scales, dtype=float)
    repeated_batches = [
        _repeat_batch(
            batch,
            factor_size=math.prod(base_space.shape),
            factor_weights=factor_weights,
            factor_name="voxel" if isinstance(base_space, SPDMatrices) else "factor",
        )
        for batch in build_component_batches(base_space, base_space.metric)
    ]
    return _merge_batches(repeated_batches)


@register_builder(MedialMetric)
def _build_medial_batches(space: Space, metric: Space) -> list[ComponentBatch]:
    repeated_batches = []
    for (part_name, part), factor_weights in zip(
        space.parts.items(), metric.part_weights(), strict=True
    ):
        (part_batch,) = build_component_batches(part.space, part.space.metric)
        # The two spoke directions of an atom share a name, so that they are merged.
        is_direction = part_name in space.direction_names
        part_batch = replace(
            part_batch,
            entry_offsets=part_batch.entry_offsets + part.columns.start,
            component_name="a direction" if is_direction else f"the {part_name}",
        )
        repeated_batch = _repeat_batch(
            part_batch,
            factor_size=space.shape[1],
            factor_weights=factor_weights,
            factor_name=space.element_name,
        )
        repeated_batches.append(repeated_batch)
    return _merge_batches(repeated_batches)
