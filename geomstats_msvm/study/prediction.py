"""Apply the fitted predictor of a group comparison to new samples."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from geomstats_msvm._typing import Array
from geomstats_msvm.design.matching import StudyVariables, match_variables
from geomstats_msvm.design.study_design import StudyDesign
from geomstats_msvm.exceptions import collect_warnings
from geomstats_msvm.inference import models
from geomstats_msvm.inference.norm import Norm
from geomstats_msvm.inference.performance import Performance, summarise_predictions
from geomstats_msvm.inference.populations import StudySamples
from geomstats_msvm.inference.typicality_scorer import TypicalityScorer
from geomstats_msvm.study.new_samples import (
    broadcast_covariates,
    broadcast_group,
    gather_new_samples,
)
from geomstats_msvm.study.notes import collect_notes, emit_notes
from geomstats_msvm.study.results import ComparisonResults
from geomstats_msvm.study.variables import get_label_column, index_by_sample_names


class TypicalityModel(NamedTuple):
    """The norm of a study's prepared and adjusted samples, and its scorer."""

    norm: Norm
    scorer: TypicalityScorer


class _ClassifiedSamples(NamedTuple):
    """New samples after preparation and adjustment, with the predictor's output."""

    points: Any
    variables: StudyVariables
    #: [n_samples]
    class_indices: Array
    #: [n_samples, n_classes]
    scores: Array
    probabilities: Array


def fit_typicality_model(study: ComparisonResults) -> TypicalityModel:
    """Fit the typicality to the study's samples, after preparation and adjustment."""
    design = study.setup.design
    variables = study.setup.variables
    # The study has already issued the warnings about these samples.
    with collect_warnings():
        points = _apply_study_steps(study, design.X, variables)
        # The adjustment was fitted to these samples. Given the same design, the norm
        # undoes that fit for each sample that it holds out.
        norm = Norm(
            study.kernel.space_,
            points,
            class_indices=design.class_indices,
            covariates=variables.covariates,
            groups=variables.groups if design.has_blocks else None,
            subjects=design.individuals,
        )
    return TypicalityModel(norm=norm, scorer=TypicalityScorer(norm))


def predict_new_samples(
    study: ComparisonResults,
    typicality_model: TypicalityModel,
    new_data: Any,
    *,
    covariates: Any,
    groups: Any,
) -> pd.DataFrame:
    """Return the table that `GroupComparison.predict` describes."""
    samples = gather_new_samples(new_data, study.setup.data_type)
    user_variables = {"covariates": covariates, "groups": groups}
    classified = _classify_samples(study, samples, user_variables)
    class_labels = study.setup.design.classes

    columns = {"label": class_labels[classified.class_indices]}
    for class_index, label in enumerate(class_labels.tolist()):
        column_name = f"P({label})" if label in ("label", "typicality") else label
        columns[column_name] = classified.probabilities[:, class_index]
    columns["typicality"] = _compute_typicality(typicality_model, classified)

    sample_names = classified.variables.names
    default_names = [str(index) for index in range(len(sample_names))]
    if sample_names.tolist() == default_names:
        return pd.DataFrame(columns)
    return pd.DataFrame(columns, index=sample_names.rename("Sample"))


def evaluate_new_samples(
    study: ComparisonResults,
    new_data: Any,
    *,
    y: Any,
    covariates: Any,
    groups: Any,
    subjects: Any,
) -> Performance:
    """Estimate the performance on labelled samples that were not part of the study."""
    samples = gather_new_samples(new_data, study.setup.data_type)
    user_variables = {
        "y": get_label_column(samples) if y is None else y,
        "covariates": covariates,
        "groups": groups,
        "subjects": subjects,
    }
    classified = _classify_samples(study, samples, user_variables)
    design = StudyDesign(
        classified.scores,
        classified.variables.y,
        subjects=classified.variables.subjects,
        names=classified.variables.names.tolist(),
    )
    expected_classes = study.setup.design.classes.tolist()
    if design.classes.tolist() != expected_classes:
        raise ValueError(
            f"y must hold the study's classes {expected_classes}, each of them and no "
            f"other; got {design.classes.tolist()}."
        )
    # The leading axis is that of the repeats, of which there is one.
    return summarise_predictions(
        design,
        folds=[],
        scores=classified.scores[None],
        predictions=classified.class_indices[None],
        positive_class=study.performance.positive_class,
    )


def _classify_samples(
    study: ComparisonResults, samples: StudySamples, user_variables: dict[str, Any]
) -> _ClassifiedSamples:
    points = study.setup.data_type.match_new_points(
        samples.points, samples.factor_names, samples.grid
    )
    _validate_required_variables(study, user_variables)
    user_variables = user_variables | {
        "covariates": broadcast_covariates(
            user_variables["covariates"], samples, study.setup.variables.covariates
        ),
        "groups": broadcast_group(user_variables["groups"], samples),
    }
    variables = match_variables(
        index_by_sample_names(user_variables, samples),
        n_samples=len(points),
        names=samples.names,
        label_table=samples.label_table,
    )
    with collect_notes(variables.names) as notes:
        points = _apply_study_steps(study, points, variables)
        classifier, X = models.transform_to_last_step(
            study.predictor[-1], points, variables.get_design_arguments()
        )
        scores = models.compute_class_scores(classifier, X, metadata={})
        labels = models.predict_from_scores(classifier, X, scores)
        if study.calibrator is None:
            probabilities = classifier.predict_proba(X)
        else:
            probabilities = study.calibrator.predict_proba(scores)
    emit_notes(notes)
    return _ClassifiedSamples(
        points=points,
        variables=variables,
        class_indices=np.array(models.get_class_indices(labels, study.setup.design)),
        scores=scores,
        probabilities=probabilities,
    )


def _apply_study_steps(
    study: ComparisonResults, points: Array, variables: StudyVariables
) -> Array:
    """Apply the fitted preparation, adjustment and site centring."""
    metadata = variables.get_design_arguments()
    return models.apply_transformers(study.predictor[:-1], points, metadata)


def _compute_typicality(
    typicality_model: TypicalityModel, classified: _ClassifiedSamples
) -> Array:
    """Compute the typicality of each sample for its predicted class."""
    # The adjustment has already issued the warnings about these covariates.
    with collect_warnings():
        prediction = typicality_model.norm.predict(
            classified.points,
            class_indices=classified.class_indices,
            covariates=classified.variables.covariates,
            groups=classified.variables.groups,
        )
    return typicality_model.scorer.score_errors(
        prediction.errors, classified.class_indices
    )


def _validate_required_variables(
    study: ComparisonResults, user_variables: Mapping[str, Any]
) -> None:
    """Raise ValueError if a variable that the study adjusted for is missing."""
    study_covariates = study.setup.variables.covariates
    if study_covariates is not None and user_variables["covariates"] is None:
        raise ValueError(
            f"covariates must give {study_covariates.columns.tolist()} for the new "
            "samples, since the study adjusted for them."
        )
    if study.setup.design.has_blocks and user_variables["groups"] is None:
        raise ValueError("groups must give each new sample's group, as in the study.")
