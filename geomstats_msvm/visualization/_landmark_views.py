"""Orthographic views of landmarks, whose text stays within their axes."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from geomstats_msvm._typing import Array
from geomstats_msvm.geometry.thin_plate import evaluate_thin_plate_spline
from geomstats_msvm.visualization._decorations import (
    CHARACTER_WIDTH,
    MIN_FONT_SIZE,
    add_legend,
)
from geomstats_msvm.visualization._label_layout import compute_label_positions
from geomstats_msvm.visualization._style import get_or_create_axes, get_size_in_points

# The number of squares along the longer side of a deformation grid.
_N_GRID_SQUARES = 16
# The number of line segments that draw one side of a square.
_N_SEGMENTS_PER_SQUARE = 6
# The total margin of the grid around the landmarks, as a fraction of their extent.
_GRID_MARGIN = 0.06
# Rounding error in a whole number of squares must not add another square.
_SQUARE_COUNT_ATOL = 1e-9
# The height of a row of the legend, as a multiple of the font size.
_LEGEND_ROW_HEIGHT = 1.6
# The number of characters in the longest standard title.
_MAX_TITLE_LENGTH = 34
# In axes smaller than this many points, markers and lines are scaled down.
_FULL_SCALE_AXES_SIZE = 180


class _View(NamedTuple):
    """Axes, and a projection of shape [dim, 2] whose columns point right and up."""

    ax: Any
    projection: Array


class LandmarkViews:
    """One view of a 2-D shape, or the front and side views of a 3-D shape.

    Call the ``draw`` methods first, then `finish_layout`, then `label_landmarks`. The
    methods that draw return one artist for each view.

    Parameters
    ----------
    shape : ndarray, shape=[n_landmarks, dim]
        Centred landmarks. A 3-D shape is viewed along its principal axes.
    ax : Axes, sequence of Axes, or None
        With a single Axes, a 3-D shape has only the front view.
    """

    def __init__(self, shape: Array, ax: Any) -> None:
        self._n_landmarks, dim = shape.shape
        if ax is not None:
            _validate_axes(ax, dim)
        projections = _compute_projections(shape)
        n_views = len(projections)

        shape_width, shape_height = np.ptp(shape @ projections[0], axis=0)
        view_height = 6 / n_views * shape_height / max(shape_width, shape_height / 10)
        figsize = (6.4, np.clip(1.2 + view_height, 3, 5.5))
        self.axes = np.ravel(get_or_create_axes(ax, figsize, n_columns=n_views))
        self._views = [
            _View(ax=view_ax, projection=projection)
            for view_ax, projection in zip(self.axes, projections, strict=False)
        ]
        relative_size = get_size_in_points(self.axes[0]).min() / _FULL_SCALE_AXES_SIZE
        self._marker_scale = float(np.clip(relative_size, 0.5, 1))

    def draw_points(
        self, points: Array, *, marker: str, colour: str, alpha: float | None = None
    ) -> list[Any]:
        """Draw a marker at each of the `points`, shape=[n_points, dim]."""
        lines = []
        for view in self._views:
            x, y = (points @ view.projection).T
            lines += view.ax.plot(
                x,
                y,
                marker,
                color=colour,
                alpha=alpha,
                markersize=3.5 * self._marker_scale,
                markeredgewidth=0,
            )
        return lines

    def draw_edges(
        self, shape: Array, edges: ArrayLike | str | None, colour: str
    ) -> list[Any]:
        """Draw the `edges` between the landmarks of `shape`."""
        index_pairs = parse_edges(edges, self._n_landmarks)
        path = _join_polylines(shape[index_pairs])
        # In a view of a 3-D shape, near edges cross far ones, so all are fainter.
        is_3d = shape.shape[1] == 3
        linewidth = 0.6 if is_3d else 1.2 * self._marker_scale
        alpha = 0.45 if is_3d else None
        lines = []
        for view in self._views:
            x, y = (path @ view.projection).T
            lines += view.ax.plot(
                x, y, color=colour, linewidth=linewidth, alpha=alpha, zorder=1.5
            )
        return lines

    def draw_arrows(self, start_shape: Array, end_shape: Array) -> list[Any]:
        """Draw an arrow from each landmark of `start_shape` to that of `end_shape`."""
        quivers = []
        for view in self._views:
            x, y = (start_shape @ view.projection).T
            dx, dy = ((end_shape - start_shape) @ view.projection).T
            quiver = view.ax.quiver(
                x,
                y,
                dx,
                dy,
                angles="xy",
                scale_units="xy",
                scale=1,
                units="inches",
                width=0.01,
                headwidth=5,
                color="0.2",
                zorder=3,
            )
            quivers.append(quiver)
        return quivers

    def draw_deformation_grid(self, start_shape: Array, end_shape: Array) -> list[Any]:
        """Draw a square grid, deformed by the thin-plate spline between two shapes.

        The undeformed grid lies in the view's plane through the origin.
        """
        lines = []
        for view in self._views:
            path = _make_square_grid(start_shape @ view.projection)
            is_node = np.isfinite(path[:, 0])
            nodes = path[is_node] @ view.projection.T
            deformed_nodes = evaluate_thin_plate_spline(start_shape, end_shape, nodes)
            path[is_node] = deformed_nodes @ view.projection
            x, y = path.T
            lines += view.ax.plot(x, y, color="0.72", linewidth=0.6, zorder=1)
        return lines

    def finish_layout(
        self, title: str, legend_handles: list[Any], legend_labels: list[str]
    ) -> None:
        """Add the titles and the legend, and set the same limits in all views."""
        font_size = self._choose_font_size(legend_labels)
        axes_size = get_size_in_points(self.axes[0])
        axes_width, axes_height = axes_size
        for ax, text in zip(self.axes, [title, "From the side"], strict=False):
            ax.set_title(text, y=1, fontsize=font_size, pad=3, parse_math=False)

        # An entry's handle and padding are as wide as four characters.
        entry_length = max(map(len, legend_labels), default=0) + 4
        entry_width = CHARACTER_WIDTH * font_size * entry_length
        max_columns = max(len(legend_labels), 1)
        n_columns = int(np.clip(axes_width // entry_width, 1, max_columns))
        add_legend(
            self.axes[0],
            legend_handles,
            legend_labels,
            ncols=n_columns,
            fontsize=0.9 * font_size,
            markerscale=1.5,
            loc="lower center",
            borderpad=0,
            borderaxespad=0,
        )
        n_rows = np.ceil(len(legend_labels) / n_columns)
        self._set_limits(
            axes_size,
            legend_height=min(n_rows * _LEGEND_ROW_HEIGHT * font_size, axes_height / 2),
            label_margin=min(2.8 * font_size, axes_size.min() / 4),
        )

    def label_landmarks(
        self, markers: Array, numbers: Any, priorities: Array
    ) -> list[Any]:
        """Write the landmarks' names or numbers, and return the annotations.

        Parameters
        ----------
        markers : ndarray, shape=[n_markers, n_landmarks, dim]
            The drawn positions of each landmark, which labels should not cover.
        numbers : bool, array-like or None
            As for `plot_landmark_change`.
        priorities : ndarray, shape=[n_landmarks]
            Landmarks are labelled in descending order of priority, as far as the labels
            fit. A landmark whose priority is NaN has no label.
        """
        is_boolean = isinstance(numbers, bool | np.bool_)
        if is_boolean and not numbers:
            return []
        if is_boolean or numbers is None:
            numbers = np.arange(1, self._n_landmarks + 1)
        labels = np.asarray(numbers, dtype=str)
        if labels.shape != (self._n_landmarks,):
            raise ValueError(
                f"numbers must be True, False, or {self._n_landmarks} names, one for "
                f"each landmark; got shape {labels.shape}."
            )
        n_candidates = np.count_nonzero(~np.isnan(priorities))
        priority_order = np.argsort(-priorities, kind="stable")[:n_candidates]
        font_size = min(0.8 * self._choose_font_size([]), 7)

        annotations = []
        for view in self._views:
            projected_markers = markers @ view.projection
            positions = compute_label_positions(
                (projected_markers - self._label_origin) / self._units_per_point,
                labels,
                priority_order=priority_order,
                font_size=font_size,
                area_size=self._label_area_size,
                allow_overlap=is_boolean,
            )
            for landmark_index, position in sorted(positions.items()):
                annotation = view.ax.annotate(
                    labels[landmark_index],
                    xy=projected_markers[position.marker_index, landmark_index],
                    xytext=position.offset,
                    textcoords="offset points",
                    size=font_size,
                    ha="center",
                    va="center_baseline",
                    parse_math=False,
                    in_layout=False,
                    zorder=4,
                )
                annotations.append(annotation)
        return annotations

    def _set_limits(
        self, axes_size: Array, *, legend_height: float, label_margin: float
    ) -> None:
        """Fit the data of all views above the legend. The arguments are in points."""
        data_boxes = np.array([ax.dataLim.get_points() for ax in self.axes])
        data_min = data_boxes[:, 0].min(axis=0)
        data_max = data_boxes[:, 1].max(axis=0)
        data_size = data_max - data_min
        available_size = axes_size - [0, legend_height]
        self._units_per_point = (data_size / (available_size - label_margin)).max()

        area_height = data_size[1] / self._units_per_point + label_margin
        self._label_area_size = np.array([available_size[0], area_height])
        area_in_data_units = self._units_per_point * self._label_area_size
        self._label_origin = (data_min + data_max - area_in_data_units) / 2

        left, bottom = self._label_origin - [0, self._units_per_point * legend_height]
        right, top = self._label_origin + area_in_data_units
        for ax in self.axes:
            ax.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
            ax.set_axis_off()

    def _choose_font_size(self, labels: list[str]) -> float:
        """Return the size at which a title and each of the `labels` fit in a view."""
        max_label_length = max(map(len, labels), default=0)
        n_characters = max(_MAX_TITLE_LENGTH, max_label_length)
        axes_width, _ = get_size_in_points(self.axes[0])
        fitting_size = axes_width / (CHARACTER_WIDTH * n_characters)
        return float(np.clip(fitting_size, MIN_FONT_SIZE, 11))


def _validate_axes(ax: Any, dim: int) -> None:
    axes = np.ravel(ax)
    has_3d_axes = any(view_ax.name == "3d" for view_ax in axes)
    if has_3d_axes or not 0 < len(axes) < dim:
        expected_count = "one" if dim == 2 else "1 or 2"
        raise ValueError(
            f"For {dim}-D shapes, ax must be {expected_count} ordinary axes."
        )


def _compute_projections(shape: Array) -> list[Array]:
    """Compute the projection of each view, shape=[dim, 2], without reflection."""
    if shape.shape[1] == 2:
        return [np.eye(2)]
    _, width_axis, length_axis = np.linalg.eigh(shape.T @ shape).eigenvectors.T
    # An eigenvector's sign is arbitrary, so put the first landmark at the lower left.
    width_axis = width_axis * np.copysign(1, -shape[0] @ width_axis)
    length_axis = length_axis * np.copysign(1, -shape[0] @ length_axis)
    depth_axis = np.cross(width_axis, length_axis)
    front_projection = np.column_stack([width_axis, length_axis])
    side_projection = np.column_stack([depth_axis, length_axis])
    return [front_projection, side_projection]


def _make_square_grid(points: Array) -> Array:
    """Return a square grid that covers 2-D `points`, as one NaN-separated path."""
    extents = np.ptp(points, axis=0)
    centre = points.min(axis=0) + extents / 2
    square_size = (1 + _GRID_MARGIN) * extents.max() / _N_GRID_SQUARES
    grid_extents = extents + _GRID_MARGIN * extents.max()
    square_counts = np.ceil(grid_extents / square_size - _SQUARE_COUNT_ATOL)

    axis_coordinates = []
    for midpoint, n_squares in zip(centre, square_counts, strict=True):
        n_nodes = int(n_squares) * _N_SEGMENTS_PER_SQUARE + 1
        steps = np.linspace(-n_squares / 2, n_squares / 2, n_nodes)
        axis_coordinates.append(midpoint + square_size * steps)
    x, y = axis_coordinates
    nodes = np.stack(np.meshgrid(x, y), axis=-1)
    horizontal_path = _join_polylines(nodes[::_N_SEGMENTS_PER_SQUARE])
    vertical_path = _join_polylines(nodes.swapaxes(0, 1)[::_N_SEGMENTS_PER_SQUARE])
    return np.concatenate([horizontal_path, vertical_path])


def _join_polylines(polylines: Array) -> Array:
    """Join polylines, shape=[n_lines, n_points, dim], with a NaN point after each."""
    n_lines, _, dim = polylines.shape
    separators = np.full((n_lines, 1, dim), np.nan)
    return np.concatenate([polylines, separators], axis=1).reshape(-1, dim)


def parse_edges(edges: ArrayLike | str | None, n_landmarks: int) -> Array:
    """Convert the `edges` argument to landmark indices, shape=[n_edges, 2]."""
    if edges is None:
        return np.empty((0, 2), dtype=int)
    landmark_indices = np.arange(n_landmarks)
    if isinstance(edges, str) and edges in ("open", "closed"):
        cycle = np.column_stack([landmark_indices, np.roll(landmark_indices, -1)])
        return cycle if edges == "closed" else cycle[:-1]
    index_pairs = np.asarray(edges)
    is_pair_array = index_pairs.shape[1:] == (2,)
    if not is_pair_array or not np.isin(index_pairs, landmark_indices).all():
        raise ValueError(
            "edges must be 'open', 'closed', or pairs of landmark indices from 0 to "
            f"{n_landmarks - 1}."
        )
    return index_pairs.astype(int)
