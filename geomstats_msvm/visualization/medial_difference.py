"""Figures of the difference between two classes of medial models."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from geomstats_msvm._extras import import_extra
from geomstats_msvm._typing import Array
from geomstats_msvm.exceptions import format_value
from geomstats_msvm.geometry.medial.grids import GridLike
from geomstats_msvm.geometry.medial.model import MedialModel, validate_on_grid
from geomstats_msvm.geometry.medial.surface import Surface, implied_surface
from geomstats_msvm.inference.models import transform_to_last_step
from geomstats_msvm.learning.geodesic import SeparatingGeodesic
from geomstats_msvm.visualization._medial_panels import MedialPanels
from geomstats_msvm.visualization.endpoints import (
    compute_endpoints,
    format_score_label,
    get_difference_title,
    get_geodesic,
)
from geomstats_msvm.visualization.medial import MedialDrawing, make_scalar_mappable

_MAX_ANIMATION_SHAPES = 500
_FRAME_INTERVAL_MS = 100


@dataclass(frozen=True)
class _ShapeSequence:
    """Medial models at evenly spaced `scores` on a geodesic.

    `signed_distances` holds, for each of the `surfaces`, the distance of each vertex
    from the surface of `average_model`. `mappable` converts those to colours.
    """

    geodesic: SeparatingGeodesic
    scores: Array
    average_model: MedialModel
    models: list[MedialModel]
    surfaces: list[Surface]
    signed_distances: list[Array]
    mappable: Any

    def create_panels(
        self, *, headings: list[str], views: Any, unit: str, ax: Any
    ) -> MedialPanels:
        """Create empty, titled panels that are large enough for every shape."""
        panels = MedialPanels(
            self.average_model,
            self.surfaces,
            views=views,
            unit=unit,
            ax=ax,
            headings=headings,
            colorbar_label=f"outward from the average shape ({unit})",
        )
        panels.ax.title.set_text(get_difference_title(self.geodesic))
        return panels

    def draw_shape(self, panels: MedialPanels, shape_index: int, column: int) -> list:
        """Draw one shape in every row of `column`, and return the meshes."""
        colours = self.mappable.to_rgba(self.signed_distances[shape_index])
        return panels.draw_surface(self.surfaces[shape_index], colours, column)


def plot_medial_difference(
    model: Any,
    X: Any = None,
    *,
    classes: tuple = (),
    scores: tuple[float, float] | None = None,
    grid: GridLike | None = None,
    views: Any = ("up", "down"),
    unit: str = "model units",
    vmax: float | None = None,
    ax: Any = None,
) -> MedialDrawing:
    """Plot the difference between the class means, or a classifier's direction.

    The type of ``model`` determines which is shown, as in :func:`plot_landmark_change`.
    Do not interpret a classifier's direction as growth or atrophy. Colour is the signed
    distance from the average shape, which lies on the geodesic between the two shapes:
    blue is inward, and red is outward.

    Parameters
    ----------
    model : fitted classifier, Pipeline, parameter search or SeparatingGeodesic
        Its space must be an ``MRepSpace`` or an ``SRepSpace``.
    X : array-like, shape=[n_samples, n_atoms, 10] or [n_samples, n_spokes, 7], optional
        Samples, in the form that ``model`` accepts. A classifier's direction is drawn
        from their lowest score to their highest or, by default, between the geodesic's
        ``ends``. ``X`` is ignored for the class means.
    classes : pair of labels, optional
        The classes to compare, which are required if there are more than two.
    scores : pair of float, optional
        Other endpoints, as signed arc lengths from the decision boundary.
    grid : MedialGrid or (n_rows, n_columns), optional
        The default is the grid of the pipeline's alignment step, or else the result of
        :func:`infer_grid`. All objects of a :class:`MultiObjectGrid` are drawn
        together.
    vmax : float, optional
        The limit of the colour scale, so that several figures can share one. The
        default is the largest distance from the average shape.
    views, unit, ax
        As for :func:`plot_medial_model`.

    Returns
    -------
    drawing : MedialDrawing
        Its ``models`` are the two endpoints, and its ``values`` are their signed
        distances.

    References
    ----------
    Sen (2008), Classification on Manifolds, Figure 3.6.

    Examples
    --------
    >>> from geomstats_msvm import ManifoldDWD, MRepSpace, make_ellipsoids
    >>> X, y = make_ellipsoids(random_state=0)
    >>> model = ManifoldDWD(MRepSpace.from_samples(X)).fit(X, y)
    >>> len(plot_medial_difference(model, X).models)
    2
    """
    shapes = _compute_shape_sequence(
        model, X, classes=classes, scores=scores, n_shapes=2, grid=grid
    )
    if vmax is not None:
        shapes.mappable.set_clim(-vmax, vmax)
    are_class_means = shapes.geodesic.joins_means and scores is None
    heading_scores = None if are_class_means else shapes.scores
    headings = compute_endpoints(shapes.geodesic, heading_scores).labels

    panels = shapes.create_panels(headings=headings, views=views, unit=unit, ax=ax)
    colorbar = panels.add_colorbar(shapes.mappable)
    start_meshes = shapes.draw_shape(panels, shape_index=0, column=0)
    end_meshes = shapes.draw_shape(panels, shape_index=1, column=1)
    return MedialDrawing(
        ax=panels.ax,
        models=shapes.models,
        values=shapes.signed_distances,
        artists={"surface": start_meshes + end_meshes, "colorbar": colorbar},
    )


def animate_medial_difference(
    model: Any,
    X: Any = None,
    *,
    classes: tuple = (),
    scores: tuple[float, float] | None = None,
    n_shapes: int = 15,
    grid: GridLike | None = None,
    views: Any = ("up", "down"),
    unit: str = "model units",
    ax: Any = None,
) -> Any:
    """Animate the geodesic between the two shapes of :func:`plot_medial_difference`.

    The animation runs from the first shape to the second, and back.

    Parameters
    ----------
    model, X, classes, scores, grid, views, unit, ax
        As for :func:`plot_medial_difference`.
    n_shapes : int, default=15
        The number of shapes on the geodesic, including both endpoints.

    Returns
    -------
    animation : matplotlib.animation.FuncAnimation
        Call ``save("difference.gif")``, or ``to_jshtml()`` in a notebook.

    Examples
    --------
    >>> from geomstats_msvm import ManifoldDWD, MRepSpace, make_ellipsoids
    >>> X, y = make_ellipsoids(random_state=0)
    >>> model = ManifoldDWD(MRepSpace.from_samples(X)).fit(X, y)
    >>> html = animate_medial_difference(model, X, n_shapes=2).to_jshtml()
    """
    if not isinstance(n_shapes, Integral) or not 2 <= n_shapes <= _MAX_ANIMATION_SHAPES:
        raise ValueError(
            f"n_shapes must be an integer from 2 to {_MAX_ANIMATION_SHAPES}, not "
            f"{format_value(n_shapes)}."
        )
    shapes = _compute_shape_sequence(
        model, X, classes=classes, scores=scores, n_shapes=n_shapes, grid=grid
    )
    first_class, second_class = shapes.geodesic.classes
    headings = [
        format_score_label(second_class if score > 0 else first_class, score)
        for score in shapes.scores
    ]
    # The layout is fixed, so it must have space for the longest heading.
    longest_heading = max(headings, key=len)
    panels = shapes.create_panels(
        headings=[longest_heading], views=views, unit=unit, ax=ax
    )
    panels.add_colorbar(shapes.mappable)
    current_meshes: list = []

    def draw_frame(shape_index: int) -> list:
        nonlocal current_meshes
        for mesh in current_meshes:
            mesh.remove()
        current_meshes = shapes.draw_shape(panels, shape_index, column=0)
        panels.set_headings([headings[shape_index]])
        return current_meshes

    draw_frame(0)
    forward_indices = list(range(n_shapes))
    backward_indices = list(range(n_shapes - 2, 0, -1))
    return import_extra("matplotlib.animation").FuncAnimation(
        panels.ax.figure,
        draw_frame,
        frames=forward_indices + backward_indices,
        interval=_FRAME_INTERVAL_MS,
    )


def compute_max_surface_change(geodesic: SeparatingGeodesic, grid: GridLike) -> float:
    """Return the default `vmax` of `plot_medial_difference` for a geodesic."""
    shapes = _compute_shape_sequence(
        geodesic, None, classes=(), scores=None, n_shapes=2, grid=grid
    )
    return float(np.abs(shapes.signed_distances).max())


def _compute_shape_sequence(
    model: Any,
    X: Any,
    *,
    classes: tuple,
    scores: tuple[float, float] | None,
    n_shapes: int,
    grid: GridLike | None,
) -> _ShapeSequence:
    """Compute `n_shapes` shapes from the arguments of `plot_medial_difference`."""
    geodesic = get_geodesic(model, classes)
    model = getattr(model, "best_estimator_", model)
    if grid is None and isinstance(model, Pipeline):
        grid = getattr(model[0], "grid_", None)

    low_score, high_score = geodesic.ends
    average_score = geodesic.ends.mean()
    if X is not None and not geodesic.joins_means:
        sample_scores = geodesic.project(transform_to_last_step(model, X, {}).X)
        low_score = sample_scores.min()
        high_score = sample_scores.max()
        average_score = sample_scores.mean()
    if scores is not None:
        if np.shape(scores) != (2,) or not scores[0] <= scores[1]:
            raise ValueError(
                f"scores must be a pair (low, high), not {format_value(scores)}."
            )
        low_score, high_score = scores
    shape_scores = np.linspace(low_score, high_score, n_shapes)

    average = validate_on_grid(geodesic.points(average_score), grid, "X")
    average_model = MedialModel(average.points, average.grid)
    average_surface = implied_surface(average_model)
    models = [
        MedialModel(point, average.grid) for point in geodesic.points(shape_scores)
    ]
    surfaces = [implied_surface(shape, like=average_surface) for shape in models]
    signed_distances = [
        surface.signed_distance(average_surface) for surface in surfaces
    ]
    # Including both signs centres the scale on zero, whatever the distances are.
    mappable = make_scalar_mappable(np.outer([-1, 1], signed_distances))
    return _ShapeSequence(
        geodesic=geodesic,
        scores=shape_scores,
        average_model=average_model,
        models=models,
        surfaces=surfaces,
        signed_distances=signed_distances,
        mappable=mappable,
    )
