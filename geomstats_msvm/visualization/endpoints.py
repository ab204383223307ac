"""The endpoints of a separating geodesic, with their labels and the figure's title."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.pipeline import Pipeline

from geomstats_msvm._typing import Array
from geomstats_msvm.exceptions import format_value
from geomstats_msvm.learning.geodesic import SeparatingGeodesic


class Endpoints(NamedTuple):
    """Two points on a geodesic, shape=[2, *point_shape], and a label for each."""

    points: Array
    labels: list[str]


def get_geodesic(model: Any, classes: tuple = ()) -> SeparatingGeodesic:
    """Return the separating geodesic of a fitted model, pipeline or parameter search.

    A `SeparatingGeodesic` is returned unchanged.
    """
    if isinstance(model, SeparatingGeodesic):
        return model
    if isinstance(model, Pipeline):
        return get_geodesic(model[-1], classes)
    if hasattr(model, "best_estimator_"):
        return get_geodesic(model.best_estimator_, classes)
    if isinstance(model, type) or not hasattr(model, "separating_geodesic"):
        raise ValueError(
            "The figure needs a fitted model that has a separating_geodesic, such as "
            "GeodesicMeanDifference or ManifoldDWD, or that geodesic; got "
            f"{format_value(model)}."
        )
    n_classes = len(getattr(model, "classes_", ()))
    if not classes and n_classes > 2:
        first_class, second_class = model.classes_[:2].tolist()
        raise ValueError(
            f"The model has {n_classes} classes, but the figure compares two. Pass, "
            f"for example, model.separating_geodesic({format_value(first_class)}, "
            f"{format_value(second_class)})."
        )
    return model.separating_geodesic(*classes)


def compute_endpoints(
    geodesic: SeparatingGeodesic, scores: ArrayLike | None
) -> Endpoints:
    """Compute the points at two `scores`, which default to ``geodesic.ends``."""
    if scores is None and geodesic.joins_means:
        prefix = "" if geodesic.title else "Mean of "
        labels = [f"{prefix}{class_label}" for class_label in geodesic.classes]
        return Endpoints(points=geodesic.points(geodesic.ends), labels=labels)

    scores = np.asarray(geodesic.ends if scores is None else scores, dtype=float)
    if scores.shape != (2,):
        raise ValueError(f"scores must be two numbers, but has shape {scores.shape}.")
    # The score increases from the first class towards the second.
    sorted_scores = np.sort(scores)
    labels = [
        format_score_label(class_label, score)
        for class_label, score in zip(geodesic.classes, sorted_scores, strict=True)
    ]
    return Endpoints(points=geodesic.points(sorted_scores), labels=labels)


def format_score_label(class_label: Any, score: float) -> str:
    """Return the label of the point at `score`, on the side of `class_label`."""
    return f"Towards {class_label} (score {score:+.2g})"


def get_difference_title(geodesic: SeparatingGeodesic) -> str:
    """Return a title that distinguishes class means from a classifier's direction."""
    if geodesic.title:
        return geodesic.title
    if geodesic.joins_means:
        return "Difference between the class means"
    return "The classifier's direction"


def format_change_title(geodesic: SeparatingGeodesic) -> str:
    """Return the difference title, with a second line that names the two classes."""
    first_class, second_class = geodesic.classes
    return f"{get_difference_title(geodesic)}\nFrom {first_class} to {second_class}"
