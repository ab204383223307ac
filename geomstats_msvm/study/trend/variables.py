"""The continuous variable of a trend, and the design of its samples."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from geomstats_msvm._typing import Array
from geomstats_msvm.design.covariates import is_categorical, read_covariates
from geomstats_msvm.design.matching import StudyVariables
from geomstats_msvm.design.study_design import StudyDesign
from geomstats_msvm.exceptions import format_value
from geomstats_msvm.study.variables import add_by_variable, make_study_design


class TrendDesign(NamedTuple):
    """A design, its variables, the continuous one, and the name of any ``by``."""

    design: StudyDesign
    variables: StudyVariables
    x: pd.Series
    by_name: str | None


def build_trend_design(all_points: Array, variables: StudyVariables) -> TrendDesign:
    """Build the design of the samples that `variables` selects from `all_points`."""
    x = _read_continuous_variable(variables.x)
    variables, by_name = add_by_variable(variables)
    if variables.covariates is not None and x.name in variables.covariates:
        raise ValueError(
            f"x is {format_value(x.name)}, and covariates or by has a column of that "
            "name too. Leave it out there, or rename it."
        )
    # A trend has no classes, so the screening compares every sample with all others.
    design = make_study_design(
        all_points, replace(variables, y=np.zeros(len(x), dtype=int)), has_classes=False
    )
    return TrendDesign(design=design, variables=variables, x=x, by_name=by_name)


def _read_continuous_variable(x_table: pd.DataFrame | None) -> pd.Series:
    if x_table is None or x_table.shape[1] != 1:
        raise ValueError("x must be one variable, with a number for each sample.")
    column_key = x_table.columns[0]
    name = column_key if isinstance(column_key, str) else "x"
    x_table = x_table.set_axis([name], axis="columns")
    if x_table[name].dtype.kind in "mM":
        raise ValueError(
            "x holds dates or durations, which have no unit. Pass a number, such as "
            "the years since the first visit."
        )
    x = read_covariates(x_table, len(x_table), "x", numeric_columns=[name])[name]
    if is_categorical(x):
        raise ValueError(
            f"x must hold numbers, but has categories such as {format_value(x[0])}. To "
            "compare classes, use compare_groups."
        )
    if x.nunique() < 2:
        raise ValueError(f"x is {x[0]:g} for every sample, so there is no trend.")
    return x
