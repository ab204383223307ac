"""The classifiers of a group comparison: their cross-validation and their final fit."""

from typing import Any, NamedTuple

from sklearn.base import clone
from sklearn.pipeline import Pipeline

from geomstats_msvm._typing import Array, Space
from geomstats_msvm.design.matching import StudyVariables
from geomstats_msvm.design.resampling import make_repeated_folds
from geomstats_msvm.design.study_design import StudyDesign
from geomstats_msvm.exceptions import collect_warnings
from geomstats_msvm.inference.calibration import ScoreCalibrator
from geomstats_msvm.inference.models import (
    fit_with_baselines,
    list_steps,
)
from geomstats_msvm.inference.performance import Performance, summarise_predictions
from geomstats_msvm.inference.preparation import (
    make_adjustment_steps,
    route_metadata_to_searches,
)
from geomstats_msvm.inference.scores import cross_validate_models
from geomstats_msvm.learning.classifiers import GeodesicMeanDifference, ManifoldDWD
from geomstats_msvm.learning.kernel.discriminant import KernelDiscriminant

_N_FOLDS = 5
# Cross-validation is repeated until it has made about this many predictions,
_TARGET_N_PREDICTIONS = 400
# but at most this many times,
_MAX_REPEATS = 10
# and only while the repeats times the size of the data stay under this limit.
_MAX_REPEATED_DATA_SIZE = 5_000_000


class HeldOutResults(NamedTuple):
    """The held-out performance of the three classifiers, in the same folds."""

    model: Performance
    kernel: Performance
    nearest_mean: Performance
    #: The model's scores, [n_repeats, n_samples, n_classes].
    model_scores: Array


class FittedClassifiers(NamedTuple):
    """The whole pipeline, and a kernel on the input of that pipeline's last step."""

    model: Pipeline
    kernel: KernelDiscriminant


def make_classifier(model: Any, space: Space | None) -> Any:
    """Return a clone of `model`, or `ManifoldDWD`. It gets `space` if it has none."""
    if model is None:
        return ManifoldDWD(space)
    classifier = clone(model)
    if hasattr(classifier, "space") and classifier.space is None:
        classifier.set_params(space=space)
    return classifier


def make_study_pipeline(
    preparation: Any, classifier: Any, space: Space | None, design: StudyDesign
) -> Pipeline:
    """Chain the preparation, the adjustment, the site centring and `classifier`.

    Folds, the final fit and new samples all pass through these steps. They come before
    the whole of `classifier`, even if it is a pipeline, since the baselines share them.
    """
    steps = [] if preparation == "passthrough" else [("preparation", preparation)]
    steps += make_adjustment_steps(
        [step for _, step in steps], space, design, can_centre_groups=design.has_blocks
    )
    return Pipeline([*steps, ("classifier", classifier)])


def cross_validate_classifiers(
    pipeline: Pipeline,
    space: Space | None,
    design: StudyDesign,
    *,
    positive_class: Any,
    seed: int,
    n_jobs: int | None,
) -> HeldOutResults:
    """Cross-validate the pipeline, and two baselines that share its transformers."""
    folds = make_repeated_folds(
        design, cv=_N_FOLDS, n_repeats=_choose_repeat_count(design.X), random_state=seed
    )
    baselines = [KernelDiscriminant(space), GeodesicMeanDifference(space, strays=True)]
    # Discard the folds' warnings, since the fit to all the samples repeats them.
    with collect_warnings():
        held_out = cross_validate_models(
            pipeline, design, folds, n_jobs=n_jobs, verbose=False, baselines=baselines
        )
    model, kernel, nearest_mean = (
        summarise_predictions(
            design, folds, scores, predictions, positive_class=positive_class
        )
        for scores, predictions in zip(
            held_out.scores, held_out.predictions, strict=True
        )
    )
    return HeldOutResults(
        model=model,
        kernel=kernel,
        nearest_mean=nearest_mean,
        model_scores=held_out.scores[0],
    )


def fit_classifiers(
    pipeline: Pipeline,
    space: Space | None,
    design: StudyDesign,
    variables: StudyVariables,
) -> FittedClassifiers:
    """Fit to all the samples, with the user's own covariates and group names."""
    metadata = variables.get_design_arguments()
    if design.subjects is not None:
        metadata["subjects"] = design.subjects
    model, kernel = fit_with_baselines(
        route_metadata_to_searches(pipeline),
        baselines=[KernelDiscriminant(space)],
        X=design.X,
        y=design.y,
        metadata=metadata,
    )
    return FittedClassifiers(model=model, kernel=kernel)


def make_kernel_pipeline(fitted: FittedClassifiers) -> Pipeline:
    """Return the model's fitted transformers, followed by the fitted kernel."""
    return Pipeline([*fitted.model.steps[:-1], ("classifier", fitted.kernel)])


def fit_calibrator(
    predictor: Pipeline, design: StudyDesign, held_out_scores: Array
) -> ScoreCalibrator | None:
    """Calibrate the held-out scores, unless the predictor has probabilities."""
    if hasattr(list_steps(predictor)[-1], "predict_proba"):
        return None
    return ScoreCalibrator(design, held_out_scores)


def _choose_repeat_count(points: Array) -> int:
    n_target_repeats = round(_TARGET_N_PREDICTIONS / len(points))
    n_affordable_repeats = _MAX_REPEATED_DATA_SIZE // points.size
    return max(min(n_target_repeats, n_affordable_repeats, _MAX_REPEATS), 1)
