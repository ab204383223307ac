"""New samples for a fitted study, which may be a single sample with scalar values."""

from collections.abc import Mapping, Sized
from typing import Any

import numpy as np
import pandas as pd

from geomstats_msvm._typing import Array
from geomstats_msvm.geometry.medial.model import MedialModel
from geomstats_msvm.geometry.voxel_grid import VoxelGrid
from geomstats_msvm.inference.populations import StudySamples, is_population
from geomstats_msvm.io.tensors.files import TensorField
from geomstats_msvm.study.data_types.base import DataType
from geomstats_msvm.study.samples import gather_samples


def gather_new_samples(new_data: Any, data_type: DataType) -> StudySamples:
    """Run `gather_samples` on many samples, or on one without its leading axis."""
    if isinstance(new_data, MedialModel | TensorField):
        new_data = [new_data]
    if isinstance(new_data, list | tuple):
        new_data = [_extract_point(sample, data_type) for sample in new_data]
    if isinstance(new_data, Sized) and len(new_data) == 0:
        raise ValueError("new_data must hold at least one sample; it is empty.")
    if isinstance(new_data, pd.Series) and new_data.shape == data_type.point_shape:
        new_data = new_data.to_frame().T.infer_objects()
    elif not is_population(new_data) and _is_single_point(new_data, data_type):
        new_data = np.asarray(new_data)[None]
    return gather_samples(new_data, data_type.space)


def broadcast_group(groups: Any, samples: StudySamples) -> Any:
    """Repeat one group name for every sample, unless it names a column of labels."""
    if _is_single_value(groups, samples):
        return [groups] * len(samples.points)
    return groups


def broadcast_covariates(
    covariates: Any, samples: StudySamples, study_covariates: pd.DataFrame | None
) -> Any:
    """Repeat each covariate that is a single value for every sample.

    A Series that is indexed by the names of `study_covariates` is a row of a table.
    """
    n_samples = len(samples.points)
    if study_covariates is None:
        return covariates
    is_table_row = (
        isinstance(covariates, pd.Series)
        and covariates.index.inferred_type == "string"
        and study_covariates.columns.isin(covariates.index).all()
    )
    if is_table_row and n_samples == 1:
        covariates = covariates[study_covariates.columns].to_dict()
    if isinstance(covariates, Mapping):
        # Any other mapping has the samples' names as its keys.
        return {
            key: [value] * n_samples
            if key in study_covariates and np.isscalar(value)
            else value
            for key, value in covariates.items()
        }
    if _is_single_value(covariates, samples) and not isinstance(covariates, str):
        return [covariates] * n_samples
    return covariates


def _extract_point(sample: Any, data_type: DataType) -> Any:
    """Return a reader's single result as a point in the study's representation."""
    if isinstance(sample, TensorField):
        return _extract_tensors(sample, data_type.grid)
    if not isinstance(sample, MedialModel):
        return sample
    uses_sreps = data_type.point_shape[-1] == sample.srep.shape[-1]
    return sample.srep if uses_sreps else sample.mrep


def _extract_tensors(field: TensorField, study_grid: Any) -> Array:
    """Return the tensors of `field` at the voxels of the study, if it has a grid."""
    hint = (
        "Read it with read_tensor_population([path], reference=population), which "
        "keeps the study's voxels and replaces bad tensors."
    )
    is_in_study = np.ones(field.n_voxels, dtype=bool)
    if isinstance(study_grid, VoxelGrid):
        study_grid.check_same_grid(field, "The study", "new_data")
        n_missing = np.count_nonzero(study_grid.mask & ~field.mask)
        if n_missing:
            raise ValueError(
                f"new_data lacks {n_missing} of the study's voxels. {hint}"
            )
        is_in_study = study_grid.mask[field.mask]
    n_bad = np.count_nonzero(field.bad[is_in_study])
    if n_bad:
        raise ValueError(f"new_data has bad tensors in {n_bad} voxel(s). {hint}")
    return field.tensors[is_in_study]


def _is_single_point(new_data: Any, data_type: DataType) -> bool:
    if isinstance(new_data, list | tuple):
        # The shape of a ragged list is undefined, and a later check explains that.
        return (len(new_data), *np.shape(new_data[0])) == data_type.point_shape
    is_array = isinstance(new_data, np.ndarray)
    return is_array and new_data.shape == data_type.point_shape


def _is_single_value(value: Any, samples: StudySamples) -> bool:
    label_table = samples.label_table
    return np.isscalar(value) and (label_table is None or value not in label_table)
