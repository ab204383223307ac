"""A map of a classifier on the sphere S²."""

from itertools import combinations
from typing import Any

import numpy as np
from geomstats.geometry.hypersphere import Hypersphere
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation
from sklearn.utils.validation import check_is_fitted, column_or_1d

from geomstats_msvm._extras import import_extra
from geomstats_msvm._typing import Array
from geomstats_msvm.design.rows import align_estimator_arguments
from geomstats_msvm.numerics.manifold.operations import Operations
from geomstats_msvm.visualization._decorations import (
    add_legend,
    choose_font_size,
    set_axis_labels,
)
from geomstats_msvm.visualization._style import (
    get_class_colour,
    get_or_create_axes,
    shrink_axes_to_fit_labels,
)

# The number of points on a geodesic, and on each side of the grid of decision values.
_RESOLUTION = 200
_CLASS_MARKERS = "os^DvP<"
# The projection maps the centre's antipode to the whole rim, so a curve that passes
# near it would jump across the map. Curves are cut off at this distance, in degrees.
_MAX_CURVE_DISTANCE = 175


def plot_sphere_classifier(
    model: Any, X: ArrayLike, y: ArrayLike, *, legend: bool = True, ax: Any = None
) -> dict[str, Any]:
    """Plot data on S² with a model's control points, decision boundary and geodesic.

    The map is the azimuthal equidistant projection about the data's centre, with the z
    axis up. It hides no point, and preserves distances from the centre. Grey lines are
    meridians and parallels, 30° apart. Each geodesic is drawn between its ``ends``. For
    a one-vs-one model, a star is the mean of a class's control points.

    Parameters
    ----------
    model : estimator
        One of the seven classifiers, fitted on ``Hypersphere(2)``.
    X : array-like, shape=[n_samples, 3]
        Unit vectors.
    y : array-like, shape=[n_samples]
        Their class labels.
    legend : bool, default=True
        Whether to draw a legend below the map.
    ax : matplotlib.axes.Axes, optional
        Ordinary 2-D axes to draw on. By default, a new figure is created.

    Returns
    -------
    artists : dict of list
        ``"data"``, ``"control_points"``, ``"regions"`` and ``"boundaries"`` have one
        artist for each class, except that a tangent classifier has no control points.
        ``"geodesics"`` has one for each pair of classes.

    Examples
    --------
    >>> from geomstats.geometry.hypersphere import Hypersphere
    >>> from geomstats_msvm import ManifoldSVM, make_sphere_example
    >>> X, y = make_sphere_example(random_state=0)
    >>> artists = plot_sphere_classifier(ManifoldSVM(Hypersphere(2)).fit(X, y), X, y)
    """
    (y,) = align_estimator_arguments(X, y=y)
    X = _validate_points(model, X)
    y = _validate_labels(model, y, n_samples=len(X))
    classes = model.classes_.tolist()
    control_points = getattr(model, "control_points_", np.empty((0, 3)))

    frame = _compute_local_frame(X.sum(axis=0))
    projected_samples = _project_to_map(X, frame)
    projected_control_points = _project_to_map(control_points, frame)
    projected_points = np.vstack([projected_samples, projected_control_points])
    max_distance = np.linalg.norm(projected_points, axis=1).max()
    radius = min(1.15 * max_distance, 180) or 1.0

    ax = get_or_create_axes(ax, figsize=(5, 5.4))
    rim = _draw_base_map(ax, frame, radius)
    artists = _draw_decision_regions(model, frame, rim)

    geodesic_lines = []
    for first_class, second_class in combinations(classes, 2):
        geodesic = model.separating_geodesic(first_class, second_class)
        start_score, end_score = geodesic.ends
        points = geodesic.points(np.linspace(start_score, end_score, _RESOLUTION))
        line = _draw_curve(points, frame, rim)
        line.set(color="black", linestyle="--", linewidth=1)
        geodesic_lines.append(line)

    font_size = choose_font_size(ax)
    sample_markers = []
    for class_index, class_label in enumerate(classes):
        east, north = projected_samples[y == class_label].T
        markers = ax.scatter(
            east,
            north,
            s=font_size**2 / 6,
            marker=_CLASS_MARKERS[class_index % len(_CLASS_MARKERS)],
            color=get_class_colour(class_index),
            zorder=3,
        )
        sample_markers.append(markers)
    control_point_markers = [
        ax.scatter(
            east,
            north,
            s=3 * font_size**2,
            marker="*",
            color=get_class_colour(class_index),
            edgecolor="black",
            zorder=4,
        )
        for class_index, (east, north) in enumerate(projected_control_points)
    ]

    artists["data"] = sample_markers
    artists["control_points"] = control_point_markers
    artists["geodesics"] = geodesic_lines
    if legend:
        _draw_legend(ax, artists, classes, font_size)
    shrink_axes_to_fit_labels(ax)
    return artists


def _validate_points(model: Any, X: ArrayLike) -> Array:
    """Validate that `model` is fitted on S², and return `X` as points of it."""
    space = getattr(model, "space", None)
    if not (isinstance(space, Hypersphere) and space.shape == (3,) and space.dim == 2):
        raise ValueError("model must be a classifier whose space is Hypersphere(2).")
    check_is_fitted(model)
    operations = Operations(space)
    return operations.decode_rows(operations.encode_points(X))


def _validate_labels(model: Any, y: ArrayLike, n_samples: int) -> Array:
    labels = column_or_1d(y)
    if len(labels) != n_samples:
        raise ValueError(f"X has {n_samples} samples, but y has {len(labels)}.")
    unknown_labels = set(labels.tolist()) - set(model.classes_.tolist())
    if unknown_labels:
        raise ValueError(
            f"y holds labels that the model was not fitted to: {unknown_labels}."
        )
    return labels


def _compute_local_frame(centre: Array) -> Array:
    """Compute the rotation whose rows point to `centre`, and east and north from it."""
    x, y, z = centre
    longitude = np.arctan2(y, x)
    latitude = np.arctan2(z, np.hypot(x, y))
    return Rotation.from_euler("ZY", [longitude, -latitude]).as_matrix().T


def _project_to_map(points: Array, frame: Array) -> Array:
    """Project unit vectors, shape=[n_points, 3], to degrees east and north."""
    radial, east, north = frame @ points.T
    distances = np.degrees(np.arctan2(np.hypot(east, north), radial))
    azimuths = np.arctan2(north, east)
    return np.column_stack([distances * np.cos(azimuths), distances * np.sin(azimuths)])


def _project_to_sphere(east: Array, north: Array, frame: Array) -> Array:
    """Invert `_project_to_map`, and return unit vectors of shape [..., 3]."""
    distances = np.radians(np.hypot(east, north))
    azimuths = np.arctan2(north, east)
    # These have their pole at the map's centre, in the order east, north, radial.
    local_points = _convert_to_cartesian(azimuths, np.pi / 2 - distances)
    return local_points[..., [2, 0, 1]] @ frame


def _convert_to_cartesian(longitudes: Array, latitudes: Array) -> Array:
    """Convert angles in radians to unit vectors, shape=[..., 3]."""
    parallel_radii = np.cos(latitudes)
    x = parallel_radii * np.cos(longitudes)
    y = parallel_radii * np.sin(longitudes)
    return np.stack([x, y, np.sin(latitudes)], axis=-1)


def _make_graticule() -> Array:
    """Return meridians and parallels as one NaN-separated curve of unit vectors."""
    full_circle = np.radians(np.append(np.linspace(-180, 180, 721), np.nan))
    # Each meridian is a whole great circle, so half of the longitudes suffice.
    longitudes, latitudes = np.meshgrid(
        np.radians(np.arange(-60, 91, 30)), full_circle, indexing="ij"
    )
    meridians = _convert_to_cartesian(longitudes, latitudes)
    longitudes, latitudes = np.meshgrid(full_circle, np.radians(np.arange(-60, 61, 30)))
    parallels = _convert_to_cartesian(longitudes, latitudes)
    return np.concatenate([meridians, parallels]).reshape(-1, 3)


def _draw_base_map(ax: Any, frame: Array, radius: float) -> Any:
    """Draw the axis labels, the graticule and the circular rim; return the rim."""
    limits = (-1.02 * radius, 1.02 * radius)
    ax.set(xlim=limits, ylim=limits, aspect="equal")
    set_axis_labels(ax, "East of centre (°)", "North of centre (°)")
    ax.spines[["top", "right"]].set_visible(False)
    rim = import_extra("matplotlib.patches").Circle(
        (0, 0), radius, fill=False, edgecolor="0.6", linewidth=0.8
    )
    ax.add_patch(rim)
    graticule = _draw_curve(_make_graticule(), frame, rim)
    graticule.set(color="0.8", linewidth=0.5, zorder=1)
    return rim


def _draw_curve(points: Array, frame: Array, rim: Any) -> Any:
    """Draw a curve of unit vectors, clipped to `rim`, and return the line."""
    projected_points = _project_to_map(points, frame)
    distances = np.linalg.norm(projected_points, axis=1)
    projected_points[distances > _MAX_CURVE_DISTANCE] = np.nan
    east, north = projected_points.T
    (line,) = rim.axes.plot(east, north, color="black", clip_path=rim)
    return line


def _draw_decision_regions(model: Any, frame: Array, rim: Any) -> dict[str, list[Any]]:
    """Fill and outline the region in which each class has the highest score."""
    ax = rim.axes
    grid_coordinates = np.linspace(-rim.radius, rim.radius, _RESOLUTION)
    east, north = np.meshgrid(grid_coordinates, grid_coordinates)
    grid_points = _project_to_sphere(east, north, frame).reshape(-1, 3)
    class_scores = model.decision_function(grid_points)
    if class_scores.ndim == 1:
        class_scores = np.column_stack([-class_scores, class_scores])

    regions = []
    boundaries = []
    for class_index in range(class_scores.shape[1]):
        best_other_scores = np.delete(class_scores, class_index, axis=1).max(axis=1)
        margins = (class_scores[:, class_index] - best_other_scores).reshape(east.shape)
        colour = get_class_colour(class_index)
        region = ax.contourf(
            east, north, margins, levels=[0, np.inf], colors=[colour], alpha=0.12
        )
        boundary = ax.contour(
            east, north, margins, levels=[0], colors="black", linewidths=1.2
        )
        region.set_clip_path(rim)
        boundary.set_clip_path(rim)
        regions.append(region)
        boundaries.append(boundary)
    return {"regions": regions, "boundaries": boundaries}


def _draw_legend(
    ax: Any, artists: dict[str, list[Any]], classes: list[Any], font_size: float
) -> None:
    lines = import_extra("matplotlib.lines")
    boundary_handle = lines.Line2D([], [], color="black")
    handles = [*artists["data"], boundary_handle, artists["geodesics"][0]]
    labels = [f"Class {class_label}" for class_label in classes]
    labels += ["Boundary", "Geodesic"]
    if artists["control_points"]:
        control_point_handle = lines.Line2D(
            [],
            [],
            linestyle="",
            marker="*",
            markersize=1.5 * font_size,
            markerfacecolor="white",
            markeredgecolor="black",
        )
        handles.append(control_point_handle)
        labels.append("Control point")
    add_legend(
        ax,
        handles,
        labels,
        ncols=2,
        fontsize=font_size,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=3.2,
    )
