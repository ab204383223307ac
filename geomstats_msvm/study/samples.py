"""The samples of a study, from a reader's result or from points and a space."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from geomstats.geometry.pre_shape import KendallShapeMetric

from geomstats_msvm._coordinate_columns import has_coordinate_columns
from geomstats_msvm._typing import Space
from geomstats_msvm.design.names import has_names
from geomstats_msvm.exceptions import format_value
from geomstats_msvm.geometry.medial_spaces import MedialSpace
from geomstats_msvm.geometry.outlines import OutlineSpace
from geomstats_msvm.geometry.scalar_population import ScalarPopulation
from geomstats_msvm.geometry.shapes import ShapeSpace
from geomstats_msvm.inference.edges import is_covariance_space, validate_connection_kind
from geomstats_msvm.inference.populations import (
    StudySamples,
    extract_samples,
    is_space_of_class,
)
from geomstats_msvm.inference.shares import encode_regions
from geomstats_msvm.io.landmarks.population import read_landmarks
from geomstats_msvm.study.data_types.base import DataType
from geomstats_msvm.study.data_types.covariances import CovarianceData
from geomstats_msvm.study.data_types.landmarks import LandmarkData
from geomstats_msvm.study.data_types.medial import MedialData
from geomstats_msvm.study.data_types.outlines import OutlineData
from geomstats_msvm.study.data_types.scalar_maps import ScalarMapData
from geomstats_msvm.study.data_types.tensors import TensorData
from geomstats_msvm.study.data_types.voxels import read_voxel_regions


def gather_samples(data: Any, space: Space | None) -> StudySamples:
    """Run `extract_samples`, but read a table of coordinates as landmarks first."""
    accepts_landmarks = space is None or _is_landmark_space(space)
    is_table = isinstance(data, pd.DataFrame)
    if is_table and accepts_landmarks and has_coordinate_columns(data.columns):
        return _read_coordinate_table(data, space)
    return extract_samples(data, space)


def make_data_type(
    samples: StudySamples,
    *,
    factor_names: Any,
    length_unit: str,
    edges: Any,
    networks: Any,
    connections: str,
    atlas: Any = None,
    atlas_names: Any = None,
) -> DataType:
    """Return the `DataType` of the samples, with the options that apply to it.

    The options are those of `compare_groups`. No other code of a study branches on
    the type of its data.
    """
    space = samples.space
    validate_connection_kind(connections, "connections")
    if not isinstance(length_unit, str):
        raise ValueError(
            f"unit must be text, such as 'mm'; got {format_value(length_unit)}."
        )
    point_shape = samples.points.shape[1:]
    if factor_names is None:
        factor_names = samples.factor_names
    elif np.shape(factor_names) != point_shape[:1]:
        raise ValueError(
            f"factor_names must list {point_shape[0]} names, one for each channel, "
            "landmark or column."
        )

    has_landmarks = _is_landmark_space(space)
    if edges is not None and not has_landmarks:
        raise ValueError("edges joins landmarks, but the data are not landmarks.")
    if networks is not None and not is_covariance_space(space):
        raise ValueError(
            "networks groups the channels of covariance or correlation matrices, but "
            "space is not a space of such matrices."
        )
    voxel_regions = read_voxel_regions(atlas, atlas_names, samples.grid)

    constructor: Any
    if is_space_of_class(space, MedialSpace):
        constructor = partial(MedialData, length_unit=length_unit)
    elif has_landmarks:
        landmark_edges = samples.edges if edges is None else edges
        constructor = partial(LandmarkData, edges=landmark_edges)
    elif isinstance(space, OutlineSpace):
        constructor = OutlineData
    elif is_covariance_space(space):
        if networks is not None:
            encode_regions(networks, point_shape[0], "networks", "channel")
        constructor = partial(
            CovarianceData, networks=networks, connections=connections
        )
    elif isinstance(samples.grid, ScalarPopulation):
        constructor = partial(ScalarMapData, voxel_regions=voxel_regions)
    elif samples.grid is not None:
        constructor = partial(TensorData, voxel_regions=voxel_regions)
    else:
        constructor = DataType
    return constructor(
        space=space,
        point_shape=point_shape,
        factor_names=None if factor_names is None else list(factor_names),
        input_factor_names=samples.factor_names,
        grid=samples.grid,
    )


def _read_coordinate_table(table: pd.DataFrame, space: Space | None) -> StudySamples:
    """Read landmarks from a table, whose other columns become their labels."""
    population = read_landmarks(table)
    samples = extract_samples(population, space)
    _, n_landmarks, dim = population.landmarks.shape
    note = (
        "The table's columns are named as coordinates, so they were read as "
        f"{n_landmarks} landmarks in {dim} dimensions, and superimposed. To treat them "
        "as plain numbers, pass data.to_numpy()."
    )
    samples = replace(samples, notes=(note, *samples.notes))
    if len(population) != len(table):
        # In long format, the table's index refers to landmarks and not to specimens.
        return samples
    # An ID that repeats marks replicates, so it takes precedence over the index.
    if has_names(table.index) and len(set(population.names)) == len(table):
        return replace(samples, names=table.index)
    return replace(samples, table_index=table.index)


def _is_landmark_space(space: Space | None) -> bool:
    has_kendall_metric = isinstance(getattr(space, "metric", None), KendallShapeMetric)
    return isinstance(space, ShapeSpace) or has_kendall_metric
