"""Figures of closed outlines, and of the difference between two classes of them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from geomstats_msvm._typing import Array
from geomstats_msvm.learning.outlines import OutlineAlignment
from geomstats_msvm.visualization._decorations import add_colorbar
from geomstats_msvm.visualization._landmark_views import LandmarkViews
from geomstats_msvm.visualization._style import CLUSTER_COLOUR, get_class_colour
from geomstats_msvm.visualization.endpoints import get_geodesic
from geomstats_msvm.visualization.landmarks import (
    encode_specimen_classes,
    format_magnified_title,
    magnify_endpoints,
)

# At most this many points have an arrow, so that the arrows do not hide the curves.
_MAX_ARROWS = 32
# At most this many points have their number written, to locate those of a table.
_MAX_NUMBERS = 8
# The opacity of a single curve is this divided by the root of the number of curves.
_TOTAL_OPACITY = 3.0
_MARKER_AREA = 22


def plot_outlines(
    X: ArrayLike, y: ArrayLike | None = None, *, ax: Any = None
) -> dict[str, list[Any]]:
    """Plot closed outlines, aligned with their mean.

    Parameters
    ----------
    X : array-like, shape=[n_samples, n_points, 2]
        The outlines, as `resample_outlines` returns them.
    y : array-like, shape=[n_samples], optional
        Class labels, which set the colours of the outlines.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    artists : dict of list
        ``"outlines"`` has a line for each sample, ``"mean"`` has one line, and
        ``"numbers"`` has the numbers of some of the mean's points, from 1.

    Examples
    --------
    >>> from geomstats_msvm import resample_outlines
    >>> X = resample_outlines([[[0, 0], [4, 0], [0, 3]], [[0, 0], [0, 2], [-5, 0]]])
    >>> artists = plot_outlines(X, ["short", "long"])
    """
    alignment = OutlineAlignment().fit(X)
    outlines = alignment.transform(X)
    class_indices, classes = encode_specimen_classes(y, n_samples=len(outlines))

    views = LandmarkViews(alignment.mean_, ax)
    opacity = min(_TOTAL_OPACITY / np.sqrt(len(outlines)), 1)
    lines = []
    for outline, class_index in zip(outlines, class_indices, strict=True):
        colour = "0.6" if y is None else get_class_colour(class_index)
        line = _draw_closed_curve(views, outline, colour)
        line.set(alpha=opacity, linewidth=0.6)
        lines.append(line)
    mean_line = _draw_closed_curve(views, alignment.mean_, "black")

    legend_labels = [] if y is None else [str(label) for label in classes]
    legend_handles = [
        views.axes[0].plot([], [], color=get_class_colour(class_index))[0]
        for class_index in range(len(legend_labels))
    ]
    views.finish_layout(
        "Outline" if len(outlines) == 1 else f"{len(outlines)} outlines on their mean",
        legend_handles=legend_handles,
        legend_labels=legend_labels,
    )
    numbers = _number_points(views, alignment.mean_)
    return {"outlines": lines, "mean": [mean_line], "numbers": numbers}


def plot_outline_change(
    geodesic: Any,
    scores: ArrayLike | None = None,
    *,
    magnification: float | None = None,
    ax: Any = None,
) -> dict[str, list[Any]]:
    """Plot the closed outlines at both ends of a geodesic, with arrows between them.

    Parameters
    ----------
    geodesic : SeparatingGeodesic, or a fitted model of two classes
        Its space is an `OutlineSpace`.
    scores, magnification, ax
        As for :func:`plot_landmark_change`.

    Returns
    -------
    artists : dict of list
        ``"outlines"`` has a line for each endpoint, and ``"arrows"`` has the arrows.

    Examples
    --------
    >>> from geomstats_msvm import GeodesicMeanDifference, OutlineSpace
    >>> from geomstats_msvm import resample_outlines
    >>> X = resample_outlines([[[0, 0], [4, 0], [0, 3]], [[0, 0], [0, 2], [-5, 0]]])
    >>> means = GeodesicMeanDifference(OutlineSpace(128)).fit(X, ["short", "long"])
    >>> artists = plot_outline_change(means)
    """
    geodesic = get_geodesic(geodesic)
    if geodesic.operations.shape[1:] != (2,):
        raise ValueError(
            "The points of geodesic must be outlines, of shape (n_points, 2); got "
            f"shape {geodesic.operations.shape}."
        )
    endpoints, magnification = magnify_endpoints(geodesic, scores, magnification)
    start_outline, end_outline = endpoints.points

    views = LandmarkViews(endpoints.points.mean(axis=0), ax)
    start_line = _draw_closed_curve(views, start_outline, get_class_colour(0))
    end_line = _draw_closed_curve(views, end_outline, get_class_colour(1))
    end_line.set_linestyle("--")
    has_arrow = _mark_evenly(len(start_outline), _MAX_ARROWS)
    arrows = views.draw_arrows(start_outline[has_arrow], end_outline[has_arrow])
    views.finish_layout(
        format_magnified_title(geodesic, magnification),
        legend_handles=[start_line, end_line],
        legend_labels=endpoints.labels,
    )
    return {"outlines": [start_line, end_line], "arrows": arrows}


def draw_significant_points(
    outline: Array,
    explained_variance: Array,
    *,
    is_cluster_only: Array,
    label: str,
    ax: Any,
) -> None:
    """Draw a centred outline, and colour its points by `explained_variance`.

    `explained_variance` is NaN where a point is not significant.
    """
    views = LandmarkViews(outline, ax)
    _draw_closed_curve(views, outline, "0.5")
    is_significant = ~np.isnan(explained_variance)
    marker_options = {"s": _MARKER_AREA, "zorder": 3}
    ax.scatter(*outline[is_cluster_only].T, color=CLUSTER_COLOUR, **marker_options)
    dots = ax.scatter(
        *outline[is_significant].T,
        c=explained_variance[is_significant],
        vmin=0,
        **marker_options,
    )
    title = f"{is_significant.sum()} of {len(outline)} points differ"
    views.finish_layout(title, legend_handles=[], legend_labels=[])
    _number_points(views, outline)
    if is_significant.any():
        add_colorbar(dots, ax, label)


def _draw_closed_curve(views: LandmarkViews, outline: Array, colour: str) -> Any:
    x, y = np.vstack([outline, outline[:1]]).T
    (line,) = views.axes[0].plot(x, y, color=colour, linewidth=1.6)
    return line


def _mark_evenly(n_points: int, max_count: int) -> Array:
    """Return a mask of at most `max_count` evenly spaced points, with the first."""
    return np.arange(n_points) % np.ceil(n_points / max_count) == 0


def _number_points(views: LandmarkViews, outline: Array) -> list[Any]:
    has_number = _mark_evenly(len(outline), _MAX_NUMBERS)
    priorities = np.where(has_number, 1.0, np.nan)
    return views.label_landmarks(outline[None], None, priorities)
