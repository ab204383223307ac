"""Orthographic projections of medial models, drawn on ordinary 2-D axes.

Matplotlib's 3-D axes cannot shade a surface smoothly or hold several views. Headings,
the scale bar and the colour bar lie inside the axes, so they overlap no other subplot.
"""

import textwrap
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from geomstats_msvm._extras import import_extra
from geomstats_msvm._typing import Array
from geomstats_msvm.exceptions import format_value
from geomstats_msvm.geometry.medial.model import MedialModel
from geomstats_msvm.geometry.medial.surface import Surface
from geomstats_msvm.visualization._style import (
    POINTS_PER_INCH,
    get_or_create_axes,
    get_size_in_points,
)

# The rotations about the sheet's normal, and then about the long axis, in degrees.
_VIEW_ANGLES = {"up": (0, 0), "down": (0, 180), "side": (0, 90), "oblique": (25, 55)}
# The direction of the light source, in camera coordinates.
_LIGHT_DIRECTION = np.array([-0.3, 0.4, 0.866])
# The maximum width and height of the panels in a new figure, in inches.
_MAX_PANELS_SIZE = np.array([6.0, 4.5])

# The following lengths are multiples of the font size.
_LINE_HEIGHT = 1.3
_CHARACTER_WIDTH = 0.6
# The width of the longest standard title.
_TITLE_WIDTH = 18.0
# The height below the panels, for the scale bar and a colour bar or legend.
_FOOTER_HEIGHT = 5.6


class MedialPanels:
    """A grid of panels at one scale, with a row per view and a column per heading.

    All panels share one Axes, whose data unit is the model's unit of length. The panels
    lie to the right of and below the origin.

    Parameters
    ----------
    model : MedialModel
        The views are relative to the principal axes of this model.
    surfaces : sequence of Surface
        A panel is large enough for each of these.
    views, unit, ax
        As for `plot_medial_model`.
    headings : sequence of str
        The heading of each column.
    colorbar_label : str
        The label that `add_colorbar` writes.

    Attributes
    ----------
    ax : Axes
    font_size : float
    cameras : list of ndarray, shape=[3, 3]
        For each view, the rotation whose rows point right, up and towards the viewer.
    """

    def __init__(
        self,
        model: MedialModel,
        surfaces: Sequence[Surface],
        *,
        views: Any,
        unit: str,
        ax: Any,
        headings: Sequence[str] = ("",),
        colorbar_label: str = "",
    ) -> None:
        views = _as_view_list(views)
        if ax is not None and ax.name != "rectilinear":
            raise ValueError(
                "ax must be ordinary 2-D axes. Use views to choose the viewing angle."
            )
        model_axes = _compute_principal_axes(model)
        self.cameras = [_make_view_rotation(view) @ model_axes for view in views]

        vertices = np.concatenate([surface.vertices for surface in surfaces])
        projections = np.array([vertices @ camera[:2].T for camera in self.cameras])
        lower_corners = projections.min(axis=1)
        upper_corners = projections.max(axis=1)
        view_widths, view_heights = (upper_corners - lower_corners).T
        self._view_centres = (lower_corners + upper_corners) / 2

        gap = 0.08 * np.ptp(vertices @ model_axes[0])
        is_multi_object = len(model.grid.objects) > 1
        # The gap between two complexes must exceed the gaps between their objects.
        panel_width = view_widths.max() + (3 * gap if is_multi_object else gap)
        panel_heights = view_heights + gap
        self._row_centres = panel_heights / 2 - panel_heights.cumsum()
        self._size = np.array([len(headings) * panel_width, panel_heights.sum()])

        has_row_labels = len(views) > 1
        self._configure_axes(
            ax,
            headings=headings,
            colorbar_label=colorbar_label,
            object_legend=_format_object_legend(model) if is_multi_object else "",
            has_row_labels=has_row_labels,
        )
        self.ax.set_title("", loc="center", y=1, size=self.font_size, parse_math=False)
        self._heading_texts = [
            self._add_text(x, 0, "", va="bottom") for x in self._column_centres
        ]
        self.set_headings(headings)

        left_edge = self._column_centres[0] - panel_width / 2
        if has_row_labels:
            for y, view in zip(self._row_centres, views, strict=True):
                row_label = _format_view(view)
                self._add_text(left_edge, y, row_label, ha="right", rotation=90)
        self._draw_scale_bar(left_edge + gap / 2, max_length=panel_width / 4, unit=unit)
        if is_multi_object:
            self._number_objects(surfaces[0])

    def project_points(self, points: Array, row: int, column: int = 0) -> Array:
        """Map `points`, shape=[..., 3], to a panel's data coordinates, [..., 2]."""
        panel_centre = np.array([self._column_centres[column], self._row_centres[row]])
        offset = panel_centre - self._view_centres[row]
        return points @ self.cameras[row][:2].T + offset

    def draw_surface(self, surface: Surface, colours: Any, column: int = 0) -> list:
        """Draw a shaded surface in every row of `column`, and return the meshes.

        `colours` is one RGBA colour, or one for each vertex. Hidden parts are removed
        by back-face culling and the painter's algorithm.
        """
        collections = import_extra("matplotlib.collections")
        tri = import_extra("matplotlib.tri")
        normals = surface.normals
        meshes = []
        for row, camera in enumerate(self.cameras):
            x, y = self.project_points(surface.vertices, row, column).T
            front_faces = surface.faces[_is_anticlockwise(surface.faces, x, y)]
            vertex_nearness = surface.vertices @ camera[2]
            far_to_near = vertex_nearness[front_faces].sum(axis=1).argsort()
            triangulation = tri.Triangulation(x, y, front_faces[far_to_near])

            diffuse_light = (normals @ camera.T @ _LIGHT_DIRECTION).clip(0, 1)
            brightness = 0.62 + 0.38 * diffuse_light**0.7
            shaded_colours = np.array(np.broadcast_to(colours, (len(x), 4)))
            shaded_colours[:, :3] *= brightness[:, None]

            mesh = collections.TriMesh(triangulation, facecolors=shaded_colours)
            mesh.set_rasterized(True)
            meshes.append(self.ax.add_collection(mesh, autolim=False))
        return meshes

    def add_colorbar(self, mappable: Any) -> Any:
        """Add a horizontal colour bar below the panels, and return it."""
        left, right = self.ax.get_xlim()
        bar_width = min(0.7 * (right - left), 25 * self._em)
        bar_left = (left + right - bar_width) / 2
        bounds = (bar_left, self._colorbar_bottom, bar_width, 0.7 * self._em)
        colorbar_ax = self.ax.inset_axes(bounds, transform=self.ax.transData)
        colorbar = self.ax.figure.colorbar(
            mappable, cax=colorbar_ax, orientation="horizontal"
        )
        padding = self.font_size / 5
        colorbar_ax.tick_params(
            which="both", labelsize=self.font_size, length=padding, pad=padding
        )
        if colorbar_ax.get_xscale() == "linear":
            # There is no space for a common exponent, so ticks are written in full.
            tick_label_length = len(f"{-colorbar.vmax:.2g}") + 1
            tick_label_width = tick_label_length * _CHARACTER_WIDTH * self._em
            n_bins = int(np.clip(bar_width / tick_label_width, 2, 6))
            ticker = import_extra("matplotlib.ticker")
            locator = ticker.MaxNLocator(n_bins, steps=[1, 2, 5, 10])
            colorbar_ax.xaxis.set_major_locator(locator)
            colorbar_ax.xaxis.set_major_formatter("{x:g}")
        label = "\n".join(self._colorbar_label_lines)
        colorbar.set_label(
            label, size=self.font_size, labelpad=padding, parse_math=False
        )
        return colorbar

    def set_headings(self, headings: Sequence[str]) -> None:
        """Replace the headings of the columns."""
        for text, heading in zip(self._heading_texts, headings, strict=True):
            text.set_text("\n".join(self._wrap_heading(heading)))

    def _configure_axes(
        self,
        ax: Any,
        *,
        headings: Sequence[str],
        colorbar_label: str,
        object_legend: str,
        has_row_labels: bool,
    ) -> None:
        """Choose the font size and the limits at which panels and text fill the axes.

        `axes_size` and `margins` are in points. ``self._size`` is the size of the grid
        of panels in data units, and ``self._em`` is the font size in data units.
        """
        self.font_size = import_extra("matplotlib").rcParams["font.size"]
        if ax is None:
            inches_per_unit = (_MAX_PANELS_SIZE / self._size).min()
            axes_size = POINTS_PER_INCH * self._size * inches_per_unit
            axes_size[0] = max(axes_size[0], 1.5 * _TITLE_WIDTH * self.font_size)
        else:
            axes_size = get_size_in_points(ax)
            self.font_size = min(self.font_size, axes_size.min() / _TITLE_WIDTH)

        line_length = int(axes_size[0] / (_CHARACTER_WIDTH * self.font_size))
        self._colorbar_label_lines = textwrap.wrap(colorbar_label, line_length)
        legend_lines = textwrap.wrap(object_legend, line_length)
        self._heading_line_length = max(line_length // len(headings) - 1, 1)
        n_heading_lines = max(len(self._wrap_heading(heading)) for heading in headings)
        n_extra_footer_lines = len(self._colorbar_label_lines[1:]) + len(legend_lines)

        left_margin = _LINE_HEIGHT if has_row_labels else 0
        top_margin = _LINE_HEIGHT * n_heading_lines
        bottom_margin = _FOOTER_HEIGHT + _LINE_HEIGHT * n_extra_footer_lines
        margins = self.font_size * np.array([left_margin, top_margin + bottom_margin])
        if ax is None:
            axes_size += margins
            padding_and_title = [8, 3 * self.font_size]
            figsize = (axes_size + padding_and_title) / POINTS_PER_INCH
            ax = get_or_create_axes(None, figsize=figsize)
        self.ax = ax

        # However much text there is, the panels keep a third of each dimension.
        panels_size = np.maximum(axes_size - margins, axes_size / 3)
        points_per_unit = (panels_size / self._size).min()
        self._em = self.font_size / points_per_unit
        # The columns share any unused width, which their headings may need.
        total_width = max((axes_size[0] - margins[0]) / points_per_unit, self._size[0])
        n_columns = len(headings)
        self._column_centres = total_width * (np.arange(n_columns) + 0.5) / n_columns
        panels_bottom = -self._size[1]
        ax.set(
            xlim=(-left_margin * self._em, total_width),
            ylim=(panels_bottom - bottom_margin * self._em, top_margin * self._em),
            aspect="equal",
        )
        ax.set_axis_off()

        # From the top, the footer holds the scale bar, object legend and colour bar.
        legend_top = panels_bottom - _LINE_HEIGHT * self._em
        legend_text = "\n".join(legend_lines)
        self._add_text(np.mean(ax.get_xlim()), legend_top, legend_text, va="top")
        legend_height = _LINE_HEIGHT * len(legend_lines)
        self._colorbar_bottom = legend_top - (legend_height + 1.1) * self._em

    def _wrap_heading(self, heading: str) -> list[str]:
        # A no-break space keeps the word "score" on the same line as its value.
        heading = heading.replace("(score ", "(score\N{NBSP}")
        return textwrap.wrap(heading, self._heading_line_length)

    def _add_text(
        self,
        x: float,
        y: float,
        text: str,
        *,
        ha: str = "center",
        va: str = "center",
        rotation: float = 0,
    ) -> Any:
        return self.ax.text(
            x,
            y,
            text,
            ha=ha,
            va=va,
            rotation=rotation,
            size=self.font_size,
            parse_math=False,
        )

    def _number_objects(self, surface: Surface) -> None:
        """Write each object's number on its surface, in the first panel."""
        bbox = {"boxstyle": "circle,pad=0.1", "fc": "white", "ec": "none", "alpha": 0.8}
        for number, object_name in enumerate(surface.grid.objects, start=1):
            object_vertices = surface.vertices[surface.vertex_objects == object_name]
            points = self.project_points(object_vertices, row=0)
            # The centroid of a curved object can lie outside it, so use a vertex.
            centroid_distances = np.linalg.norm(points - points.mean(axis=0), axis=1)
            x, y = points[centroid_distances.argmin()]
            text = self._add_text(x, y, str(number))
            text.set(size=0.8 * self.font_size, bbox=bbox, zorder=4)

    def _draw_scale_bar(self, left: float, *, max_length: float, unit: str) -> None:
        """Draw the longest bar of 1, 2 or 5 times a power of ten that fits."""
        power_of_ten = 10 ** np.floor(np.log10(max_length))
        length = power_of_ten
        for multiplier in (2, 5):
            if multiplier * power_of_ten <= max_length:
                length = multiplier * power_of_ten
        right = left + length
        y = -self._size[1] - 0.6 * self._em
        self.ax.plot([left, right], [y, y], color="black", solid_capstyle="butt")
        self._add_text(right + 0.4 * self._em, y, f"{length:g} {unit}", ha="left")


def _as_view_list(views: Any) -> Any:
    """Wrap a single view, which is a name or a pair of angles, in a list."""
    if isinstance(views, str):
        return [views]
    if len(views) == 0:
        raise ValueError("views must hold at least one view.")
    if all(isinstance(angle, Real) for angle in views):
        return [views]
    return views


def _make_view_rotation(view: Any) -> Array:
    """Return the rotation from the model's principal axes to camera coordinates."""
    angles: Any = _VIEW_ANGLES.get(view) if isinstance(view, str) else view
    if np.shape(angles) != (2,) or not all(isinstance(angle, Real) for angle in angles):
        view_names = ", ".join(repr(name) for name in _VIEW_ANGLES)
        raise ValueError(
            f"Each of views must be one of {view_names} or a pair of angles in "
            f"degrees, not {format_value(view)}."
        )
    return Rotation.from_euler("zx", np.negative(angles), degrees=True).as_matrix()


def _format_view(view: Any) -> str:
    if isinstance(view, str):
        return view
    turn_angle, tilt_angle = view
    return f"{turn_angle:g}°, {tilt_angle:g}°"


def _format_object_legend(model: MedialModel) -> str:
    numbered_names = enumerate(model.grid.objects, start=1)
    return ", ".join(f"{number}:\N{NBSP}{name}" for number, name in numbered_names)


def _compute_principal_axes(model: MedialModel) -> Array:
    """Compute the right-handed principal axes of the spoke tips, as rows.

    The first points along the model, away from atom 0. The third points to its up side.
    """
    centred_tips = model.tips - model.tips.mean(axis=0)
    long_axis, _, normal_axis = np.linalg.svd(centred_tips, full_matrices=False).Vh
    mrep = model.mrep
    atom_positions = mrep[:, :3]
    up_directions = mrep[:, 4:7]
    down_directions = mrep[:, 7:]
    first_atom_to_centroid = atom_positions.mean(axis=0) - atom_positions[0]
    down_to_up = (up_directions - down_directions).sum(axis=0)
    long_axis *= np.copysign(1, long_axis @ first_atom_to_centroid)
    normal_axis *= np.copysign(1, normal_axis @ down_to_up)
    return np.array([long_axis, np.cross(normal_axis, long_axis), normal_axis])


def _is_anticlockwise(triangles: Array, x: Array, y: Array) -> Array:
    """Return whether each triangle of vertex indices has positive signed area."""
    dx = x[triangles[:, 1:]] - x[triangles[:, :1]]
    dy = y[triangles[:, 1:]] - y[triangles[:, :1]]
    return dx[:, 0] * dy[:, 1] > dx[:, 1] * dy[:, 0]
