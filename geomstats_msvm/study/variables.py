"""The labels and other variables of a group comparison, and its design."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from geomstats_msvm._typing import Array
from geomstats_msvm.design.matching import StudyVariables, match_variables
from geomstats_msvm.design.partitions import is_same_partition
from geomstats_msvm.design.study_design import StudyDesign
from geomstats_msvm.design.term import warn_incomparable_samples
from geomstats_msvm.design.testability import build_class_term
from geomstats_msvm.exceptions import (
    SampleWarning,
    collect_warnings,
    emit_warning,
    format_value,
)
from geomstats_msvm.learning.classes import validate_class_count
from geomstats_msvm.study.phrases import format_covariate_name
from geomstats_msvm.study.samples import StudySamples


class ClassDesign(NamedTuple):
    """A design, the variables of its samples, and the name of any ``by`` variable."""

    design: StudyDesign
    variables: StudyVariables
    by_name: str | None


def get_label_column(samples: StudySamples) -> str:
    """Return the column of the data's label table that holds the classes by default."""
    label_table = samples.label_table
    column_names = [] if label_table is None else label_table.columns.tolist()
    if "label" in column_names:
        return "label"
    if len(column_names) == 1:
        return column_names[0]
    if column_names:
        hint = f"Name one of the columns {column_names}."
    else:
        hint = "The data have none."
    raise ValueError(f"y must give each sample's class. {hint}")


def match_class_variables(
    samples: StudySamples,
    *,
    y: Any,
    covariates: Any,
    subjects: Any,
    groups: Any,
    by: Any,
    classes: Any,
    exclude: Any,
    n_timepoints: Any = None,
) -> StudyVariables:
    """Match the per-sample arguments of `compare_groups` to the samples."""
    if y is None:
        y = get_label_column(samples)
    user_variables = {
        "y": y,
        "covariates": covariates,
        "subjects": subjects,
        "groups": groups,
        "by": by,
        "n_timepoints": n_timepoints,
    }
    return match_variables(
        index_by_sample_names(user_variables, samples),
        n_samples=len(samples.points),
        names=samples.names,
        label_table=samples.label_table,
        classes=classes,
        exclude=exclude,
    )


def index_by_sample_names(values: Any, samples: StudySamples) -> Any:
    """Index by sample name the pandas objects that have the samples' ``table_index``.

    `values` is an argument, or a dict of arguments or columns.
    """
    if samples.table_index is None:
        return values
    if isinstance(values, Mapping):
        return {
            key: index_by_sample_names(item, samples) for key, item in values.items()
        }
    is_pandas = isinstance(values, pd.Series | pd.DataFrame)
    if is_pandas and values.index.equals(samples.table_index):
        return values.set_axis(samples.names)
    return values


def build_class_design(all_points: Array, variables: StudyVariables) -> ClassDesign:
    """Build the design of the samples that `variables` selects from `all_points`.

    Constant covariates are dropped with a warning. So are the samples whose group or
    subject has no other class to compare them with.
    """
    variables, by_name = add_by_variable(variables)
    design = make_study_design(all_points, variables)
    validate_class_count(len(design.classes))

    # The test of the classes builds this term again, and issues its warnings then.
    with collect_warnings():
        is_comparable = build_class_term(design).observation_indices >= 0
    warn_incomparable_samples(np.flatnonzero(~is_comparable))
    if not is_comparable.all():
        variables = variables.select_samples(is_comparable)
        design = make_study_design(all_points, variables)
    design.validate_class_sizes(2, "cross-validation")
    return ClassDesign(design=design, variables=variables, by_name=by_name)


def add_by_variable(variables: StudyVariables) -> tuple[StudyVariables, str | None]:
    """Add any ``by`` to the covariates, and drop the constant ones with a warning.

    Return the new variables, and the name by which the report refers to ``by``.
    """
    covariates = variables.covariates
    if covariates is None:
        covariates = pd.DataFrame()
    by_name = None
    if variables.by is not None:
        covariates, by_name = _add_by_column(covariates, variables.by, variables.groups)
    covariates = _drop_constant_columns(covariates)
    return replace(
        variables, covariates=covariates if covariates.size else None
    ), by_name


def _add_by_column(
    covariates: pd.DataFrame, by_table: pd.DataFrame, groups: Array | None
) -> tuple[pd.DataFrame, str]:
    """Add ``by`` to the covariates, unless it equals one of them or the groups.

    Return the covariates, and the name by which the report refers to ``by``.
    """
    if by_table.shape[1] != 1 or by_table.nunique().item() < 2:
        raise ValueError("by must be one variable, with more than one value.")
    by_values = by_table.iloc[:, 0]
    for column_key, column in covariates.items():
        if column.equals(by_values):
            return covariates, format_covariate_name(column_key)
    by_name = by_values.name if isinstance(by_values.name, str) else "by"
    equals_groups = groups is not None and is_same_partition(
        pd.factorize(by_values, use_na_sentinel=False)[0], pd.factorize(groups)[0]
    )
    if not equals_groups:
        covariates = covariates.copy()
        covariates[by_name] = by_values
    return covariates, by_name


def _drop_constant_columns(covariates: pd.DataFrame) -> pd.DataFrame:
    is_constant = covariates.nunique().eq(1) & covariates.notna().all()
    for column_key in covariates.columns[is_constant]:
        message = (
            f"covariates: column {format_value(column_key)} is the same for every "
            "sample, so there is nothing to adjust for."
        )
        emit_warning(SampleWarning(message))
        covariates = covariates.drop(columns=column_key)
    return covariates


def make_study_design(
    all_points: Array, variables: StudyVariables, *, has_classes: bool = True
) -> StudyDesign:
    """Make the design of the samples that `variables` selects from `all_points`."""
    points = all_points
    # Indexing copies the points, so it is skipped if all of them take part.
    if len(variables.sample_indices) < len(all_points):
        points = all_points[variables.sample_indices]
    return StudyDesign(
        points,
        variables.y,
        groups=variables.groups,
        subjects=variables.subjects,
        covariates=variables.covariates,
        names=variables.names.tolist(),
        has_classes=has_classes,
    )
