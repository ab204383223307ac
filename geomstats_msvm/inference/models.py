"""Inspect, fit and score a *model*: an estimator, a pipeline or a parameter search.

*Metadata* are per-sample arrays such as ``groups`` and ``covariates``. An estimator
receives those that it requests through scikit-learn's metadata routing.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.model_selection._search import BaseSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

from geomstats_msvm._typing import Array
from geomstats_msvm.design.study_design import StudyDesign
from geomstats_msvm.design.validation import validate_samples
from geomstats_msvm.exceptions import collect_warnings, format_value

Metadata = dict[str, Array]


class ClassifierInput(NamedTuple):
    """A fitted classifier, and samples as it receives them from the earlier steps."""

    classifier: Any
    X: Any


def is_search(model: Any) -> bool:
    """Return whether a model is a parameter search, such as `GridSearchCV`."""
    return isinstance(model, BaseSearchCV)


def is_passthrough(step: Any) -> bool:
    """Return whether a step of a pipeline is a placeholder that does nothing."""
    return step in (None, "passthrough")


def list_steps(model: Any) -> list[Any]:
    """List the estimators that samples pass through, inside pipelines and searches."""
    if isinstance(model, Pipeline):
        steps = [step for _, step in model.steps if not is_passthrough(step)]
        return [inner_step for step in steps for inner_step in list_steps(step)]
    if is_search(model):
        return list_steps(getattr(model, "best_estimator_", model.estimator))
    return [model]


def get_input_estimator(model: Any) -> Any:
    """Return the estimator that receives a model's input, inside any wrappers."""
    first_step = list_steps(model)[0]
    wrapped_estimator = getattr(first_step, "estimator", None)
    if hasattr(first_step, "space") or wrapped_estimator is None:
        return first_step
    return get_input_estimator(wrapped_estimator)


def get_input_space(model: Any) -> Any:
    """Return the space of a model's input, or `model` itself if it names none.

    Several public functions accept a space in place of a model.
    """
    return getattr(get_input_estimator(model), "space", model)


def get_classifier_space(model: Any) -> Any:
    """Return the space of a model's last step, or None if it has none."""
    last_step = list_steps(model)[-1]
    return getattr(get_input_estimator(last_step), "space", None)


def make_design(
    model: Any,
    X: Any,
    y: Any,
    groups: Any = None,
    subjects: Any = None,
    covariates: Any = None,
) -> StudyDesign:
    """Validate X as the input of a model, and return the design of those samples."""
    X = validate_samples(X, get_input_space(model))
    return StudyDesign(X, y, groups=groups, subjects=subjects, covariates=covariates)


def validate_classifier(model: Any) -> None:
    """Raise ValueError unless the last step of a model is a classifier instance."""
    last_step = list_steps(model)[-1]
    is_instance = not isinstance(last_step, type)
    is_estimator = is_instance and hasattr(last_step, "__sklearn_tags__")
    if not is_estimator or not is_classifier(last_step):
        raise ValueError(
            "model must be a classifier, such as TangentDWD(space), or a pipeline or "
            f"parameter search around one; got {format_value(last_step)}."
        )


def get_geodesic_classifier(model: Any) -> Any:
    """Return the model's last step, which must have a separating geodesic."""
    validate_classifier(model)
    classifier = list_steps(model)[-1]
    if not hasattr(classifier, "separating_geodesic"):
        raise ValueError(
            "model must end in a classifier that has a separating geodesic, such as "
            f"TangentDWD(space); {type(classifier).__name__} has none."
        )
    return classifier


def get_requested_names(model: Any, method: str, names: Collection[str]) -> set[str]:
    """Return those of the metadata `names` that a method of the model requests."""
    if not names:
        return set()
    try:
        return get_routing_for_object(model).consumes(method, names)
    except NotImplementedError:
        # The estimator does not support routing, as AdaBoostClassifier does not.
        return set()


def call_with_metadata(
    model: Any, method: str, *arguments: Any, metadata: Metadata
) -> Any:
    """Call a method of the model with the metadata that it requests."""
    requested_names = get_requested_names(model, method, metadata)
    if not requested_names:
        return getattr(model, method)(*arguments)
    # A router, such as a pipeline, resolves aliases itself. Any other estimator takes
    # the metadata under the names of its own parameters.
    routing = get_routing_for_object(model)
    parameter_by_name = {}
    if isinstance(routing, MetadataRequest):
        aliases = getattr(routing, method).requests
        parameter_by_name = {alias: parameter for parameter, alias in aliases.items()}
    requested_metadata = {
        parameter_by_name.get(name, name): metadata[name] for name in requested_names
    }
    with config_context(enable_metadata_routing=True):
        return getattr(model, method)(*arguments, **requested_metadata)


def fit_clone(model: Any, X: Any, y: Array, metadata: Metadata) -> Any:
    """Fit and return a clone of the model."""
    return fit_with_baselines(model, (), X, y, metadata)[0]


def fit_with_baselines(
    model: Any, baselines: Sequence[Any], X: Any, y: Array, metadata: Metadata
) -> list[Any]:
    """Return fitted clones of a model and of each baseline, in that order.

    The baselines are classifiers that replace the last step of a pipeline. They share
    its transformers, which are fitted once.
    """
    # A subclass of Pipeline may fit differently, as one that resamples does.
    if type(model) is not Pipeline:
        return [call_with_metadata(clone(model), "fit", X, y, metadata=metadata)]

    pipeline = clone(model)
    classifier_name, classifier = pipeline.steps[-1]
    fitted_steps = []
    for segment in _split_transformers(pipeline, metadata):
        X = call_with_metadata(segment, "fit_transform", X, y, metadata=metadata)
        fitted_steps += segment.steps[:-1]
    fitted_steps.append((classifier_name, fit_clone(classifier, X, y, metadata)))
    pipeline.steps = fitted_steps
    return [pipeline] + [fit_clone(baseline, X, y, metadata) for baseline in baselines]


def _split_transformers(pipeline: Pipeline, metadata: Metadata) -> Iterator[Pipeline]:
    """Yield a pipeline for each run of transformers that request the same metadata.

    scikit-learn refuses to route metadata through a pipeline in which some other step
    does not support routing, or accepts that metadata without a request. Each segment
    ends in a placeholder for the classifier.
    """
    placeholder = (pipeline.steps[-1][0], "passthrough")

    def get_step_requests(named_step: tuple[str, Any]) -> set[str]:
        return get_requested_names(named_step[1], "fit_transform", metadata)

    for _, named_steps in groupby(pipeline.steps[:-1], key=get_step_requests):
        yield Pipeline([*named_steps, placeholder], memory=pipeline.memory)


def apply_transformers(fitted: Any, X: Any, metadata: Metadata) -> Any:
    """Transform X by a fitted model, or by a list of fitted transformers.

    The steps are called one by one, since a search does not route metadata to them.
    """
    transformers = fitted if isinstance(fitted, list) else list_steps(fitted)
    for transformer in transformers:
        X = call_with_metadata(transformer, "transform", X, metadata=metadata)
    return X


def transform_to_last_step(fitted: Any, X: Any, metadata: Metadata) -> ClassifierInput:
    """Return a fitted model's classifier, and X transformed by the steps before it."""
    *transformers, classifier = list_steps(fitted)
    return ClassifierInput(
        classifier=classifier, X=apply_transformers(transformers, X, metadata)
    )


def compute_class_scores(fitted: Any, X: Any, metadata: Metadata) -> Array:
    """Return scores of shape [n_samples, n_classes]; the largest is the prediction.

    They are decision values, or else probabilities, or else 1 for the predicted class.
    """
    classifier, X = transform_to_last_step(fitted, X, metadata)
    if hasattr(classifier, "decision_function"):
        scores = classifier.decision_function(X)
        is_pairwise = getattr(classifier, "decision_function_shape", "") == "ovo"
        if scores.ndim > 1 and is_pairwise:
            raise ValueError(
                "model must return a score for each class, not for each pair. Set "
                "decision_function_shape='ovr'."
            )
        return expand_binary_scores(scores)
    if hasattr(classifier, "predict_proba"):
        return classifier.predict_proba(X)
    return (classifier.predict(X)[:, None] == classifier.classes_).astype(float)


def predict_from_scores(classifier: Any, X: Any, class_scores: Array) -> Array:
    """Return ``classifier.predict(X)``, from the scores where they determine it.

    This package's classifiers predict the largest score, which saves a second pass.
    Other classifiers, and users' subclasses, may apply a threshold of their own.
    """
    if type(classifier).__module__.partition(".")[0] == __name__.partition(".")[0]:
        return classifier.classes_[class_scores.argmax(axis=1)]
    return classifier.predict(X)


def get_class_indices(labels: Iterable[Any], design: StudyDesign) -> list[int]:
    """Return the index of each label in ``design.classes``."""
    class_labels = design.classes.tolist()
    return [class_labels.index(label) for label in labels]


def expand_binary_scores(scores: Array) -> Array:
    """Convert signed scores s of two classes to the columns (-s/2, s/2)."""
    return np.outer(scores, [-0.5, 0.5]) if scores.ndim == 1 else scores


@contextmanager
def report_original_indices(
    model: Any, design: StudyDesign, X: Any = None
) -> Iterator[None]:
    """Make a ValueError name an invalid sample by its index in the caller's array.

    An error from a fold names the index within that fold. So the model is refitted to
    all of X, by default ``design.X``, and any error from that fit is raised instead.
    """
    try:
        yield
    except ValueError:
        all_samples = design.X if X is None else X
        try:
            with collect_warnings():
                fit_clone(model, all_samples, design.y, design.get_metadata())
        except ValueError as full_fit_error:
            raise full_fit_error from None
        raise
