"""Figures of landmark shapes, and of the difference between two classes of them."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from geomstats_msvm._typing import Array
from geomstats_msvm.exceptions import format_value
from geomstats_msvm.geometry.shapes import centroid_size, validate_landmarks
from geomstats_msvm.geometry.superimposition import (
    compute_reference_shape,
    superimpose_landmarks,
)
from geomstats_msvm.learning.geodesic import SeparatingGeodesic
from geomstats_msvm.visualization._landmark_views import LandmarkViews
from geomstats_msvm.visualization._style import get_class_colour
from geomstats_msvm.visualization.endpoints import (
    Endpoints,
    compute_endpoints,
    get_difference_title,
    get_geodesic,
)

# A displacement of this fraction of the shape's extent is clearly visible, and seldom
# folds the deformation grid.
_MAX_RELATIVE_DISPLACEMENT = 0.1
_DEFAULT_MAGNIFICATIONS = (1, 2, 3, 5, 10, 20, 30, 50, 100, 200, 300, 500, 1000)


def plot_landmarks(
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    edges: ArrayLike | str | None = None,
    numbers: ArrayLike | bool | None = None,
    ax: Any = None,
) -> dict[str, list[Any]]:
    """Plot specimens superimposed on their mean shape, with numbered landmarks.

    Each specimen is translated, scaled and rotated onto the mean, using its observed
    landmarks. No specimen is reflected, so mirror images and swapped landmarks are
    visible.

    Parameters
    ----------
    X : array-like, shape=[n_samples, n_landmarks, dim] or [n_landmarks, dim]
        The specimens. Missing landmarks are NaN.
    y : array-like, shape=[n_samples], optional
        Class labels, which set the colours of the specimens.
    edges, numbers, ax
        As for :func:`plot_landmark_change`. The landmarks with the largest scatter
        about the mean are labelled first.

    Returns
    -------
    artists : dict of list
        ``"specimens"`` has one line for each class. ``"landmarks"``, ``"edges"`` and
        ``"numbers"`` belong to the mean. Each list is ordered by view.

    Examples
    --------
    >>> from geomstats.datasets.utils import load_hands
    >>> X, y, bones = load_hands()
    >>> artists = plot_landmarks(X, y, edges=bones)
    """
    is_single_specimen = hasattr(X, "ndim") and X.ndim == 2
    landmarks = validate_landmarks(np.asanyarray(X)[None] if is_single_specimen else X)
    n_samples = len(landmarks)
    class_indices, classes = encode_specimen_classes(y, n_samples)

    mean_shape = compute_reference_shape(landmarks)
    if not np.nan_to_num(mean_shape).any():
        raise ValueError("X has no shape: its landmarks are missing or all coincide.")
    superimposition = superimpose_landmarks(landmarks, mean_shape, may_mirror=False)
    aligned_landmarks = superimposition.landmarks

    views = LandmarkViews(np.nan_to_num(mean_shape), ax)
    lines_by_class = []
    for class_index in range(len(classes)):
        class_points = np.concatenate(aligned_landmarks[class_indices == class_index])
        colour = "0.6" if y is None else get_class_colour(class_index)
        lines = views.draw_points(class_points, marker=".", colour=colour, alpha=0.6)
        lines_by_class.append(lines)
    artists = {
        "specimens": _order_by_view(lines_by_class),
        "edges": views.draw_edges(mean_shape, edges, colour="black"),
        "landmarks": views.draw_points(mean_shape, marker="o", colour="black"),
    }

    has_legend = y is not None and n_samples > 1
    views.finish_layout(
        "Landmarks" if n_samples == 1 else f"{n_samples} specimens on their mean shape",
        legend_handles=[lines[0] for lines in lines_by_class] if has_legend else [],
        legend_labels=[str(label) for label in classes] if has_legend else [],
    )
    sums_of_squares = np.nansum((aligned_landmarks - mean_shape) ** 2, axis=(0, 2))
    priorities = np.where(np.isnan(mean_shape[:, 0]), np.nan, sums_of_squares)
    artists["numbers"] = views.label_landmarks(mean_shape[None], numbers, priorities)
    return artists


def plot_landmark_change(
    geodesic: Any,
    scores: ArrayLike | None = None,
    *,
    edges: ArrayLike | str | None = None,
    numbers: ArrayLike | bool | None = None,
    grid: bool = False,
    magnification: float | None = None,
    ax: Any = None,
) -> dict[str, list[Any]]:
    """Plot the shapes at both ends of a geodesic, with an arrow for each landmark.

    For a `GeodesicMeanDifference`, the figure shows the difference between the class
    means. For any other model it shows the classifier's direction, which also cancels
    within-class variation and can have the opposite sign. The title states which of
    the two is shown, and the magnification.

    A 3-D shape is rotated onto its principal axes, and viewed from the front and the
    side. In a space that retains size, both shapes are drawn at their true size.

    Parameters
    ----------
    geodesic : SeparatingGeodesic, or a fitted model of two classes
        Its points must have shape [n_landmarks, 2] or [n_landmarks, 3].
    scores : pair of float, optional
        The scores of the two endpoints before magnification. The default is
        ``geodesic.ends``.
    edges : array-like of shape [n_edges, 2], "open" or "closed", optional
        Pairs of landmark indices to connect. ``"open"`` and ``"closed"`` connect all
        the landmarks in order.
    numbers : bool or array-like of shape [n_landmarks], optional
        The landmarks' names. By default they are numbered from 1, as in their files.
        Only labels that fit are written, starting with the largest displacements, so a
        larger figure holds more. True writes every number, and False writes none.
    grid : bool, default=False
        Whether to draw a deformation grid: a square grid on the first shape, mapped by
        the thin-plate spline onto the second. In 3-D it passes through the centroid.
    magnification : float, optional
        The factor by which the segment between the endpoints is lengthened about its
        midpoint. The default is 1 if ``scores`` is given. Otherwise it is the largest
        round number at which no landmark moves by more than a tenth of the shape's
        extent, and at least 1.
    ax : matplotlib.axes.Axes, or two of them for 3-D shapes, optional
        The axes to draw on. By default, a new figure is created. A single Axes shows
        the front view of a 3-D shape.

    Returns
    -------
    artists : dict of list
        The keys are ``"landmarks"`` and ``"edges"``, with one line for each endpoint,
        and ``"arrows"``, ``"numbers"`` and ``"grid"``. Each list is ordered by view.

    Examples
    --------
    >>> from geomstats.datasets.utils import load_hands
    >>> from geomstats_msvm import GeodesicMeanDifference, shape_space
    >>> X, y, bones = load_hands()
    >>> means = GeodesicMeanDifference(shape_space(22, 3)).fit(X, y)
    >>> artists = plot_landmark_change(means, edges=bones, grid=True)
    """
    geodesic = get_geodesic(geodesic)
    point_shape = geodesic.operations.shape
    if point_shape[1:] not in [(2,), (3,)]:
        raise ValueError(
            "The points of geodesic must have shape (n_landmarks, 2) or "
            f"(n_landmarks, 3); got shape {point_shape}."
        )
    endpoints, magnification = magnify_endpoints(geodesic, scores, magnification)
    if magnification == 1:
        endpoints = _add_sizes_to_labels(endpoints)
    shapes = endpoints.points - endpoints.points.mean(axis=(0, 1))
    start_shape, end_shape = shapes

    views = LandmarkViews(shapes.mean(axis=0), ax)
    start_colour = get_class_colour(0)
    end_colour = get_class_colour(1)
    start_edges = views.draw_edges(start_shape, edges, colour=start_colour)
    end_edges = views.draw_edges(end_shape, edges, colour=end_colour)
    start_markers = views.draw_points(start_shape, marker="o", colour=start_colour)
    end_markers = views.draw_points(end_shape, marker="s", colour=end_colour)
    artists = {
        "edges": _order_by_view([start_edges, end_edges]),
        "landmarks": _order_by_view([start_markers, end_markers]),
        "arrows": views.draw_arrows(start_shape, end_shape),
        "grid": views.draw_deformation_grid(start_shape, end_shape) if grid else [],
    }
    views.finish_layout(
        format_magnified_title(geodesic, magnification),
        legend_handles=[start_markers[0], end_markers[0]],
        legend_labels=endpoints.labels,
    )

    # Labels avoid these points, and therefore the arrows.
    arrow_points = np.linspace(start_shape, end_shape, 4)
    displacements = np.linalg.norm(end_shape - start_shape, axis=1)
    artists["numbers"] = views.label_landmarks(arrow_points, numbers, displacements)
    return artists


def encode_specimen_classes(y: ArrayLike | None, n_samples: int) -> tuple[Array, Array]:
    """Return each sample's class index, and the sorted labels. None is one class."""
    labels = np.zeros(n_samples) if y is None else np.asarray(y)
    if labels.shape != (n_samples,):
        raise ValueError(
            f"y must hold one label for each of the {n_samples} samples; got shape "
            f"{labels.shape}."
        )
    return pd.factorize(labels, sort=True, use_na_sentinel=False)


def magnify_endpoints(
    geodesic: SeparatingGeodesic, scores: ArrayLike | None, magnification: float | None
) -> tuple[Endpoints, float]:
    """Return the endpoints that `plot_landmark_change` draws, and the magnification."""
    endpoints = compute_endpoints(geodesic, scores)
    if magnification is None and scores is not None:
        magnification = 1
    elif magnification is None:
        relative_displacement = compute_relative_displacement(endpoints.points)
        magnification = choose_magnification(relative_displacement)
    elif not isinstance(magnification, Real) or not 0 < magnification < np.inf:
        raise ValueError(
            "magnification must be a positive number; got "
            f"{format_value(magnification)}."
        )

    if magnification != 1:
        endpoints = _compute_magnified_endpoints(geodesic, scores, magnification)
    return endpoints, magnification


def format_magnified_title(geodesic: SeparatingGeodesic, magnification: float) -> str:
    """Return the difference title, with a second line that states the magnification."""
    is_magnified = magnification != 1
    subtitle = f"Magnified ×{magnification:g}" if is_magnified else "Not magnified"
    return f"{get_difference_title(geodesic)}\n{subtitle}"


def compute_relative_displacement(shapes: Array) -> float:
    """Return the largest displacement between two shapes, relative to their extent."""
    max_displacement = np.linalg.norm(shapes[1] - shapes[0], axis=1).max()
    mean_shape = shapes.mean(axis=0)
    # Unlike the size of a bounding box, this extent is invariant to rotation.
    extent = 2 * np.linalg.norm(mean_shape - mean_shape.mean(axis=0), axis=1).max()
    return float(max_displacement / (extent or np.inf))


def choose_magnification(relative_displacement: float) -> int:
    """Return the default magnification, given `compute_relative_displacement`."""
    feasible_magnifications = [
        magnification
        for magnification in _DEFAULT_MAGNIFICATIONS
        if magnification * relative_displacement <= _MAX_RELATIVE_DISPLACEMENT
    ]
    return max(feasible_magnifications, default=1)


def _compute_magnified_endpoints(
    geodesic: SeparatingGeodesic, scores: ArrayLike | None, magnification: float
) -> Endpoints:
    scores = np.asarray(geodesic.ends if scores is None else scores, dtype=float)
    mean_score = scores.mean()
    magnified_scores = mean_score + magnification * (scores - mean_score)
    return compute_endpoints(geodesic, magnified_scores)


def _add_sizes_to_labels(endpoints: Endpoints) -> Endpoints:
    """Append the centroid sizes to the labels, unless both shapes have unit size."""
    sizes = centroid_size(endpoints.points)
    if np.allclose(sizes, 1):
        return endpoints
    labels = [
        f"{label}, size {size:.4g}"
        for label, size in zip(endpoints.labels, sizes, strict=True)
    ]
    return Endpoints(points=endpoints.points, labels=labels)


def _order_by_view(layers: list[list[Any]]) -> list[Any]:
    """Flatten ``layers[layer_index][view_index]``, with the first view's first."""
    n_views = len(layers[0])
    return [layer[view_index] for view_index in range(n_views) for layer in layers]
