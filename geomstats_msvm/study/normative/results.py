"""The records that a report of deviations describes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from geomstats_msvm._typing import Array
from geomstats_msvm.design.matching import StudyVariables
from geomstats_msvm.geometry.tensor_measures import mean_diffusivity
from geomstats_msvm.inference.deviations import DeviationMaps, classify_tensor_changes
from geomstats_msvm.inference.monte_carlo import ALPHA
from geomstats_msvm.study.data_types.base import DataType
from geomstats_msvm.study.phrases import format_covariate_name


def tabulate_variables(variables: StudyVariables) -> pd.DataFrame:
    """Return each sample's covariates and site, under the names that a report uses."""
    columns = [pd.DataFrame(index=range(len(variables.names)))]
    if variables.covariates is not None:
        columns.append(variables.covariates.rename(columns=format_covariate_name))
    if variables.groups is not None:
        columns.append(pd.DataFrame({"site": pd.Categorical(variables.groups)}))
    return pd.concat(columns, axis=1)


@dataclass(frozen=True, eq=False, kw_only=True)
class ControlSetup:
    """The controls of a `NormativeModel`, and how they were analysed."""

    data_type: DataType
    variables: StudyVariables
    #: How the rows, subjects and covariates were read.
    input_description: str
    #: The fitted transformer, or None.
    preparation: Any
    #: The samples in the regression, and the strays, as indices into `variables`.
    used_indices: Array
    stray_indices: Array
    #: The number of subjects in the null distribution.
    n_controls: int
    has_repeated_scans: bool
    pools_variances: bool
    notes: list[str]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DeviationResults(DeviationMaps):
    """The data of `Deviations`, without the methods that depend on the report."""

    names: pd.Index
    #: The covariates and the site of each sample, under the report's headings.
    variable_table: pd.DataFrame
    typicalities: Array
    points: Array
    expected_points: Array
    notes: list[str]
    controls: ControlSetup

    @property
    def deviates(self) -> Array:
        """Whether each sample's p-value is at most 0.05, shape=[n_samples]."""
        return self.p_values <= ALPHA

    @cached_property
    def is_significant(self) -> Array:
        """The factors that deviate by themselves, with the shape of ``z_scores``."""
        return self.factor_p_values_fwer <= ALPHA

    @cached_property
    def is_flagged(self) -> Array:
        """The factors that deviate by themselves, or belong to a cluster that does."""
        if self.factor_p_values_tfce is None:
            return self.is_significant
        return self.is_significant | (self.factor_p_values_tfce <= ALPHA)

    @property
    def deviation_counts(self) -> Array:
        """The number of samples that are flagged at each factor."""
        return self.is_flagged.sum(axis=0)

    @cached_property
    def deviation_types(self) -> Array | None:
        """For tensor fields, what deviates most in each flagged voxel.

        It is "size", "shape" or "orientation", and "" where the voxel is not flagged.
        The shape is [n_samples, n_voxels]. It is None for other data.
        """
        if not self.has_tensors:
            return None
        types = np.full(self.z_scores.shape, "", dtype=object)
        for index in np.flatnonzero(self.is_flagged.any(axis=1)):
            expected, observed = self.expected_points[index], self.points[index]
            overall_ratio = 1.0
            if self.overall_size_z_scores is not None:
                ratios = mean_diffusivity(observed) / mean_diffusivity(expected)
                overall_ratio = float(np.median(ratios))
            is_flagged = self.is_flagged[index]
            types[index, is_flagged] = classify_tensor_changes(
                expected[is_flagged] * overall_ratio, observed[is_flagged]
            )
        return types
