"""The sentences that state how a study read its rows, subjects and covariates."""

from collections.abc import Iterator

import pandas as pd

from geomstats_msvm.design.covariates import CATEGORY_HINT, SLOPE_HINT, is_categorical
from geomstats_msvm.design.matching import StudyVariables
from geomstats_msvm.design.study_design import StudyDesign
from geomstats_msvm.study.phrases import (
    format_count,
    format_covariate_name,
    join_with_and,
)

_PHRASE_BY_MATCH_METHOD = {
    "column": "came with the data",
    "name": "matched the samples by name",
    "subject": "matched the samples by name, with one row for each subject",
    "position": "matched the samples by position",
}


def describe_input(variables: StudyVariables, design: StudyDesign) -> str:
    """State how the rows were matched, and how subjects and covariates were read."""
    sentences = [
        *_describe_rows(variables),
        _describe_subjects(variables, design),
        *_describe_covariates(design.covariate_table),
    ]
    return " ".join(sentences)


def _describe_rows(variables: StudyVariables) -> Iterator[str]:
    for method, phrase in _PHRASE_BY_MATCH_METHOD.items():
        argument_names = [
            argument_name
            for argument_name, argument_method in variables.match_methods.items()
            if argument_method == method
        ]
        if argument_names:
            yield f"The rows of {join_with_and(argument_names)} {phrase}."


def _describe_subjects(variables: StudyVariables, design: StudyDesign) -> str:
    n_subjects = design.individuals.max() + 1
    count_text = f"There are {format_count(n_subjects, 'subject')}"
    if "subjects" in variables.match_methods:
        return f"{count_text}, as given in subjects."
    if variables.subjects is not None:
        source = "samples that share a row count as one"
    elif design.subjects is not None:
        source = "samples that share a name count as one"
    else:
        source = "each sample counts as one"
    return f"{count_text}, since {source}; pass subjects to change that."


def _describe_covariates(covariate_table: pd.DataFrame) -> Iterator[str]:
    """State each covariate's reading, and how to change one that could be either."""
    readings = []
    hints = set()
    for column_key, column in covariate_table.items():
        name = format_covariate_name(column_key)
        if is_categorical(column):
            readings.append(f"{name} as {column.nunique()} categories")
            if column.cat.categories.dtype.kind in "iuf":
                hints.add(SLOPE_HINT)
        else:
            readings.append(f"{name} as a slope")
            # With two values, a slope and categories are the same model.
            if column.nunique() > 2 and not (column % 1).any():
                hints.add(CATEGORY_HINT)
    if readings:
        yield f"The study reads {join_with_and(readings)}."
        yield from sorted(hints)
