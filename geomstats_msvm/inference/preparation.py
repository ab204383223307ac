"""The steps before a model's classifier: adjustments, and label-free steps."""

from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.feature_selection import SelectorMixin
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import MetadataRequest

from geomstats_msvm._typing import Array, Space
from geomstats_msvm.design.ordering import as_numeric_array
from geomstats_msvm.design.study_design import StudyDesign
from geomstats_msvm.inference.models import (
    Metadata,
    call_with_metadata,
    get_classifier_space,
    get_input_estimator,
    get_requested_names,
    is_passthrough,
    is_search,
    list_steps,
    transform_to_last_step,
    validate_classifier,
)
from geomstats_msvm.learning.adjustment import CovariateAdjustment, GroupCentering
from geomstats_msvm.learning.tangent_coordinates import TangentCoordinates
from geomstats_msvm.numerics.manifold.validation import resolve_space


class SpaceAndPoints(NamedTuple):
    """Samples, and the space that they lie in; None means Euclidean space."""

    space: Space | None
    points: Any


class RemainingModel(NamedTuple):
    """The steps of a model that have not been applied yet, and their input."""

    model: Any
    X: Any


def add_adjustment_steps(model: Any, design: StudyDesign) -> Any:
    """Return the model with steps that remove the effects of covariates and groups.

    They go before the last step, unless a transformer already requests that metadata.
    Groups are not centred if the samples are neither points of a space nor rows of
    numbers.
    """
    steps = list_steps(model)
    has_space = any(hasattr(get_input_estimator(step), "space") for step in steps)
    can_centre_groups = design.has_blocks and (
        has_space or get_input_points(model, design.X) is not None
    )

    new_steps = make_adjustment_steps(
        steps[:-1],
        get_classifier_space(model),
        design,
        can_centre_groups=can_centre_groups,
    )
    metadata_names = list(design.get_metadata())
    if not new_steps and not _get_names_requested_by_steps(
        steps, "fit", metadata_names
    ):
        return model
    return _insert_before_last_step(model, new_steps)


def make_adjustment_steps(
    transformers: list[Any],
    space: Space | None,
    design: StudyDesign,
    *,
    can_centre_groups: bool,
) -> list[tuple[str, Any]]:
    """Return the named steps that the design needs after those `transformers`."""
    requested_names = _get_names_requested_by_steps(
        transformers, "fit", list(design.get_metadata())
    )
    new_steps: list[tuple[str, Any]] = []
    if design.covariates is not None and "covariates" not in requested_names:
        adjustment = CovariateAdjustment(space)
        with config_context(enable_metadata_routing=True):
            adjustment.set_fit_request(groups=bool(can_centre_groups))
        new_steps.append(("adjustment", adjustment))
    if can_centre_groups and (new_steps or "groups" not in requested_names):
        new_steps.append(("centering", GroupCentering(space)))
    return new_steps


def route_metadata_to_searches(pipeline: Pipeline) -> Pipeline:
    """Return a pipeline in which a search's scorers pass metadata to its steps."""
    return _insert_before_last_step(pipeline, new_steps=[])


def _get_names_requested_by_steps(
    steps: list[Any], method: str, names: list[str]
) -> set[str]:
    requested_names: set[str] = set()
    for step in steps:
        requested_names |= get_requested_names(step, method, names)
    return requested_names


def _insert_before_last_step(model: Any, new_steps: list[tuple[str, Any]]) -> Any:
    """Return a model with `new_steps` before its innermost last step."""
    if is_search(model) and isinstance(model.estimator, Pipeline):
        pipeline = _insert_before_last_step(model.estimator, new_steps)
        metadata_names = _get_names_requested_by_steps(
            list_steps(pipeline), "transform", ["covariates", "groups"]
        )
        scoring = _route_metadata_to_scoring(model.scoring, metadata_names)
        return clone(model).set_params(estimator=pipeline, scoring=scoring)
    if not new_steps and not isinstance(model, Pipeline):
        return model

    steps = model.steps if isinstance(model, Pipeline) else [("model", model)]
    *leading_steps, (last_name, last_step) = steps
    if len(list_steps(last_step)) > 1:
        extended_step = _insert_before_last_step(last_step, new_steps)
        return Pipeline([*leading_steps, (last_name, extended_step)])
    existing_names = {name for name, _ in steps}
    renamed_steps = [
        (f"{name} again" if name in existing_names else name, step)
        for name, step in new_steps
    ]
    return Pipeline([*leading_steps, *renamed_steps, (last_name, last_step)])


def _route_metadata_to_scoring(scoring: Any, metadata_names: set[str]) -> Any:
    """Wrap each scorer in a search's `scoring` in a `_MetadataScorer`, if needed."""
    if scoring is None or not metadata_names:
        return scoring
    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in scoring}
    if isinstance(scoring, dict):
        return {
            name: _MetadataScorer(scorer, metadata_names)
            for name, scorer in scoring.items()
        }
    return _MetadataScorer(scoring, metadata_names)


class _MetadataScorer:
    """A scorer that passes metadata to a pipeline's transformers.

    scikit-learn's named scorers call ``predict`` without any.
    """

    def __init__(self, scoring: Any, metadata_names: set[str]) -> None:
        self.scorer = get_scorer(scoring)
        self.metadata_names = metadata_names

    def __call__(self, fitted: Any, X: Any, y: Array, **metadata: Array) -> float:
        classifier_input = transform_to_last_step(fitted, X, metadata)
        return self.scorer(classifier_input.classifier, classifier_input.X, y)

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=type(self).__name__)
        for name in self.metadata_names:
            request.score.add_request(param=name, alias=True)
        return request


def fit_label_free_steps(
    model: Any, X: Any, metadata: Metadata, keep_points: bool = False
) -> RemainingModel:
    """Apply a pipeline's leading label-free steps to X, and return the other steps.

    A step is label-free if its attribute ``ignores_labels`` is True, or if it needs no
    fit. With `keep_points`, stop before `TangentCoordinates`.
    """
    while isinstance(model, Pipeline):
        step = model[0]
        if len(model) == 1:
            model = step
            continue
        if not is_passthrough(step):
            ignores_labels = getattr(step, "ignores_labels", False)
            if not ignores_labels and get_tags(step).requires_fit:
                break
            if keep_points and isinstance(step, TangentCoordinates):
                break
            X = call_with_metadata(clone(step), "fit_transform", X, metadata=metadata)
        model = model[1:]
    return RemainingModel(model=model, X=X)


def get_input_points(model: Any, X: Any) -> SpaceAndPoints | None:
    """Return X as points of the model's input space, or None if it is not such points.

    For a model that names no space, a matrix of floats is taken to be Euclidean.
    """
    input_estimator = get_input_estimator(model)
    points = as_numeric_array(X)
    if points is None or not np.isfinite(points).all():
        return None
    if hasattr(input_estimator, "space"):
        space = resolve_space(input_estimator.space, points)
        return SpaceAndPoints(space=space, points=points)
    if points.ndim == 2 and points.dtype.kind == "f":
        return SpaceAndPoints(space=None, points=points)
    return None


def extract_space_and_points(model: Any, design: StudyDesign) -> SpaceAndPoints:
    """Return the space that a model works in, and the samples there, without labels.

    `model` may also be a space. The transformers are applied up to the first that needs
    labels. If the classifier names no space, that of `TangentCoordinates` is used.
    """
    X = design.X
    if model is None or hasattr(model, "belongs"):
        return SpaceAndPoints(space=resolve_space(model, X), points=X)

    validate_classifier(model)
    *transformers, classifier = list_steps(model)
    receiving_step = classifier
    for step in transformers:
        leaves_manifold = isinstance(step, TangentCoordinates) and not hasattr(
            classifier, "space"
        )
        if (
            leaves_manifold
            or isinstance(step, SelectorMixin)
            or get_tags(step).target_tags.required
        ):
            receiving_step = step
            break
        X = call_with_metadata(
            clone(step), "fit_transform", X, metadata=design.get_metadata()
        )
    space = resolve_space(getattr(receiving_step, "space", None), X)
    return SpaceAndPoints(space=space, points=X)
