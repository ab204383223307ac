"""The points, space and metadata of a reader's result, a table or an array.

This layer does not import the readers, so it recognises their results by protocols.
"""

from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

from geomstats_msvm._typing import Array, Space
from geomstats_msvm.design.validation import validate_samples
from geomstats_msvm.geometry.medial_spaces import MedialSpace, MRepSpace, SRepSpace
from geomstats_msvm.geometry.outlines import OutlineSpace
from geomstats_msvm.geometry.scalar_population import ScalarPopulation
from geomstats_msvm.geometry.shapes import ShapeSpace, shape_space
from geomstats_msvm.geometry.tensor_population import TensorPopulation
from geomstats_msvm.learning.alignment import MedialAlignment
from geomstats_msvm.learning.landmarks import LandmarkPreparation
from geomstats_msvm.learning.outlines import OutlineAlignment
from geomstats_msvm.numerics.manifold.validation import validate_points


@runtime_checkable
class _MedialModels(Protocol):
    """What distinguishes the result of `read_medial_population`."""

    sreps: Array
    mreps: Array


@runtime_checkable
class _Landmarks(Protocol):
    """What distinguishes the result of `read_landmarks`."""

    landmarks: Array
    has_size: bool


@runtime_checkable
class _Outlines(Protocol):
    """What distinguishes the result of `read_outlines`."""

    outlines: Array
    scales: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class StudySamples:
    """Points and their space, with the metadata of their source.

    Attributes
    ----------
    points : ndarray, shape=[n_samples, *space.shape]
    space : Manifold, class or None
    names : pandas.Index or None
        The names from a reader, or the index of a DataFrame, for `align_rows`.
    table_index : pandas.Index or None
        The index of a DataFrame whose `names` came from one of its columns.
    notes : tuple of str
        The warnings of the reader.
    label_table : pandas.DataFrame or None
        The variables that came with the data, with a row for each sample.
    grid : medial grid, TensorPopulation or None
        The layout that defines which factors are neighbours.
    edges : ndarray, shape=[n_edges, 2], or None
        The pairs of landmarks that figures join.
    factor_names : sequence or None
        The names of the landmarks or columns.
    """

    points: Array
    space: Space | None
    names: pd.Index | None = None
    table_index: pd.Index | None = None
    notes: tuple[str, ...] = ()
    label_table: pd.DataFrame | None = None
    grid: Any = None
    edges: Array | None = None
    factor_names: Any = None


def is_population(data: Any) -> bool:
    """Return whether `data` is the result of a reader."""
    return isinstance(
        data,
        _MedialModels | _Landmarks | _Outlines | TensorPopulation | ScalarPopulation,
    )


def extract_samples(data: Any, space: Space | None) -> StudySamples:
    """Extract the points and metadata of `data`, and choose a `space` if it is None."""
    match data:
        case pd.DataFrame():
            return _gather_table_rows(data, space)
        case _MedialModels():
            return _gather_medial_models(data, space)
        case _Landmarks():
            return _gather_landmarks(data, space)
        case _Outlines():
            return _gather_outlines(data, space)
        case TensorPopulation():
            return _gather_tensor_fields(data, space)
        case ScalarPopulation():
            return _gather_scalar_maps(data, space)
        case _:
            return _gather_points(data, space)


def make_preparation(samples: StudySamples) -> Any:
    """Return the transformer that the points need first, or "passthrough"."""
    if is_space_of_class(samples.space, MedialSpace):
        return MedialAlignment(samples.space, grid=samples.grid)
    if isinstance(samples.space, ShapeSpace):
        return LandmarkPreparation()
    if isinstance(samples.space, OutlineSpace):
        return OutlineAlignment()
    return "passthrough"


def is_space_of_class(space: Space | None, space_class: type) -> bool:
    """Return whether `space` is an instance or a subclass of `space_class`."""
    if isinstance(space, type):
        return issubclass(space, space_class)
    return isinstance(space, space_class)


def _gather_medial_models(population: Any, space: Space | None) -> StudySamples:
    if space is None:
        space = SRepSpace
    uses_mreps = is_space_of_class(space, MRepSpace)
    label_table = None
    if population.labels is not None:
        label_table = pd.DataFrame({"label": population.labels})
    return StudySamples(
        points=population.mreps if uses_mreps else population.sreps,
        space=space,
        names=_get_population_names(population),
        notes=population.notes,
        label_table=label_table,
        grid=population.grid,
    )


def _gather_landmarks(population: Any, space: Space | None) -> StudySamples:
    if getattr(space, "size", False) and not population.has_size:
        raise ValueError(
            "space has size=True, but only some specimens had a scale, so their sizes "
            "are unknown. Use size=False."
        )
    if space is None:
        _, n_landmarks, dim = population.landmarks.shape
        space = shape_space(n_landmarks, dim)
    return StudySamples(
        points=population.landmarks,
        space=space,
        names=_get_population_names(population),
        notes=population.notes,
        label_table=population.labels,
        edges=population.edges,
        factor_names=population.landmark_names,
    )


def _gather_outlines(population: Any, space: Space | None) -> StudySamples:
    n_points = population.outlines.shape[1]
    return StudySamples(
        points=population.outlines,
        space=OutlineSpace(n_points) if space is None else space,
        names=_get_population_names(population),
        notes=population.notes,
        label_table=population.labels,
    )


def _gather_tensor_fields(
    population: TensorPopulation, space: Space | None
) -> StudySamples:
    return StudySamples(
        points=population.tensors,
        space=population.space if space is None else space,
        names=_get_population_names(population),
        notes=population.notes,
        grid=population,
    )


def _gather_scalar_maps(
    population: ScalarPopulation, space: Space | None
) -> StudySamples:
    return StudySamples(
        points=population.values,
        space=space,
        names=_get_population_names(population),
        notes=population.notes,
        grid=population,
    )


def _gather_table_rows(table: pd.DataFrame, space: Space | None) -> StudySamples:
    has_column_names = table.columns.inferred_type != "integer"
    return StudySamples(
        points=table.to_numpy(),
        space=space,
        names=table.index,
        factor_names=table.columns if has_column_names else None,
    )


def _gather_points(data: Any, space: Space | None) -> StudySamples:
    if isinstance(data, Rotation | list) and len(data):
        data = validate_samples(data, space)
    is_point_list = isinstance(data, list | tuple) and len(data) and np.ndim(data[0])
    if not is_point_list and getattr(data, "ndim", 0) < 2:
        raise ValueError(
            "data must be what read_landmarks, read_medial_population, "
            "read_tensor_population or read_scalar_population returns, or an array "
            f"with one point for each sample; got {type(data).__name__}."
        )
    if len(data) == 0:
        raise ValueError("data must hold at least one sample; it is empty.")
    points = validate_points(data, "data", allow_complex=np.iscomplexobj(data[0]))
    return StudySamples(points=points, space=space)


def _get_population_names(population: Any) -> pd.Index | None:
    return None if population.names is None else pd.Index(population.names, dtype=str)
