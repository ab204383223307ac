"""The creation and rendering of a report's figures, and plots that only it uses."""

from collections.abc import Sequence
from io import BytesIO
from typing import Any

import numpy as np

from geomstats_msvm._extras import import_extra
from geomstats_msvm._typing import Array
from geomstats_msvm.geometry.voxel_clusters import find_clusters
from geomstats_msvm.geometry.voxel_grid import VoxelGrid
from geomstats_msvm.learning.geodesic import SeparatingGeodesic
from geomstats_msvm.visualization._decorations import add_colorbar, set_title
from geomstats_msvm.visualization._landmark_views import LandmarkViews, parse_edges
from geomstats_msvm.visualization._matrix_layout import MatrixLayout
from geomstats_msvm.visualization._slices import select_cuts
from geomstats_msvm.visualization._style import (
    CLUSTER_COLOUR,
    get_class_colour,
    get_colour_options,
)
from geomstats_msvm.visualization.endpoints import format_change_title
from geomstats_msvm.visualization.voxel_maps import plot_voxel_map

# At this width, in inches, a figure's text is still legible on a phone.
_FIGURE_WIDTH = 5.2
# The blank border around a rendered figure, in inches.
_BORDER_WIDTH = 0.1
# With more stems than this, the ticks show indices instead of names.
_MAX_NAMED_STEMS = 30
_MAX_TICK_LABEL_LENGTH = 20
_NONSIGNIFICANT_COLOUR = "0.7"
# An axis extends to this multiple of the largest value.
_AXIS_HEADROOM = 1.05


def create_axes(height: float = 4.2, n_columns: int = 1) -> Any:
    """Create the axes of a figure that pyplot does not manage, and so never shows.

    The result is one Axes, or an array of `n_columns`. `height` is in inches.
    """
    figure_module = import_extra("matplotlib.figure")
    # These margins apply unless `render_figure` runs the constrained layout.
    margins = figure_module.SubplotParams(
        left=0.06, right=0.94, bottom=0.08, top=0.92, wspace=0.02
    )
    figure = figure_module.Figure(
        figsize=(_FIGURE_WIDTH, height), subplotpars=margins, layout="constrained"
    )
    import_extra("matplotlib.backends.backend_agg").FigureCanvasAgg(figure)
    axes = figure.subplots(ncols=n_columns)
    for ax in figure.axes:
        # An explicit y disables the slow automatic positioning of the title.
        ax.set_title("", y=1)
    return axes


def render_figure(figure: Any, figure_format: str, dpi: int) -> bytes:
    """Render a figure from `create_axes` to a file's bytes, cropped to its contents.

    Measuring text is slower than drawing it. ``savefig(bbox_inches="tight")`` would
    measure it in a trial drawing, twice for the layout and again for the crop, so this
    function runs the layout and computes the crop itself.
    """
    layout_engine = figure.get_layout_engine()
    original_dpi = figure.dpi
    save_options = (
        {"pil_kwargs": {"compress_level": 1}} if figure_format == "png" else {}
    )
    buffer = BytesIO()
    figure.set(dpi=dpi, layout_engine=None)
    try:
        # A single Axes needs no layout, because the crop includes its labels.
        n_elements = len(figure.axes) + len(figure.texts) + len(figure.legends)
        if n_elements > 1:
            layout_engine.execute(figure)
        crop_box = figure.get_tightbbox().padded(_BORDER_WIDTH)
        figure.savefig(
            buffer, format=figure_format, dpi=dpi, bbox_inches=crop_box, **save_options
        )
    finally:
        figure.set(dpi=original_dpi, layout_engine=layout_engine)
    return buffer.getvalue()


def add_noise_warning(figure: Any, p_value: float) -> None:
    """Mark a figure as not significant, since it may be used without its caption."""
    text = f"No evidence of a difference (p = {p_value:.3g}): this may be noise"
    figure.suptitle(text, fontsize="medium", fontweight="bold")


def draw_change(
    geodesic: SeparatingGeodesic,
    changes: Array,
    names: Array,
    xlabel: str,
    ylabel: str,
    ax: Any,
    max_change: float | None = None,
) -> None:
    """Draw a stem plot of the change along `geodesic` in each coordinate or factor.

    With `max_change`, the vertical axis covers that change in both directions.
    """
    _draw_stems(ax, changes, names, colours=get_class_colour(0))
    if max_change:
        ax.set_ylim(-_AXIS_HEADROOM * max_change, _AXIS_HEADROOM * max_change)
    ax.set(xlabel=xlabel, ylabel=ylabel)
    set_title(ax, format_change_title(geodesic))


def draw_significant_factors(
    statistics: Array,
    is_significant: Array,
    names: Array,
    xlabel: str,
    ax: Any,
    is_cluster_only: Array | None = None,
) -> None:
    """Draw a stem plot of the factors' statistics, in colour where significant."""
    colours = np.where(is_significant, get_class_colour(1), _NONSIGNIFICANT_COLOUR)
    if is_cluster_only is not None:
        colours = np.where(is_cluster_only, CLUSTER_COLOUR, colours)
    _draw_stems(ax, statistics, names, colours=colours)
    ax.set(xlabel=xlabel, ylabel="Statistic")
    set_title(ax, f"{is_significant.sum():,} of {len(names):,} are significant")


def draw_significant_landmarks(
    shape: Array,
    explained_variance: Array,
    names: Array | None,
    edges: Any,
    ax: Any,
    is_cluster_only: Array | None = None,
    label: str = "Explained variance",
) -> None:
    """Draw `shape`, with its significant landmarks coloured by `explained_variance`.

    `explained_variance` is NaN where a landmark is not significant. Entries of it and
    of `names` after the last landmark, such as one for size, are ignored.
    """
    n_landmarks = len(shape)
    centred_shape = shape - shape.mean(axis=0)
    explained_variance = explained_variance[:n_landmarks]
    landmark_names = None if names is None else names[:n_landmarks]
    is_significant = ~np.isnan(explained_variance)

    views = LandmarkViews(centred_shape, ax)
    views.draw_edges(centred_shape, edges, colour="0.5")
    lines = views.draw_points(centred_shape, marker="o", colour=_NONSIGNIFICANT_COLOUR)
    marker_area = np.clip(1500 / n_landmarks, 8, 40)
    for line in lines:
        if is_cluster_only is not None and is_cluster_only[:n_landmarks].any():
            x, y = line.get_xydata()[is_cluster_only[:n_landmarks]].T
            line.axes.scatter(x, y, s=marker_area, color=CLUSTER_COLOUR, zorder=3)
        x, y = line.get_xydata()[is_significant].T
        dots = line.axes.scatter(
            x, y, s=marker_area, c=explained_variance[is_significant], vmin=0, zorder=3
        )
        # The brightest colours need an edge to be visible on white.
        dots.set(edgecolor="black", linewidth=0.5)
    title = f"{is_significant.sum()} of {n_landmarks} landmarks differ"
    views.finish_layout(title, legend_handles=[], legend_labels=[])
    views.label_landmarks(centred_shape[None], landmark_names, explained_variance)
    if is_significant.any():
        add_colorbar(dots, views.axes[-1], label)


def draw_edge_differences(
    differences: Array,
    title: str,
    label: str,
    channels: Sequence[Any] | None,
    networks: Sequence[Any] | None,
    p_values: Array | None,
    alpha: float,
    ax: Any,
    is_in_cluster: Array | None = None,
    vmax: float | None = None,
) -> Any:
    """Draw a symmetric matrix as `plot_covariance_change` does, with NaN in grey."""
    layout = MatrixLayout(
        len(differences),
        channels=channels,
        networks=networks,
        p_values=p_values,
        alpha=alpha,
        is_in_cluster=is_in_cluster,
    )
    matrix = np.asarray(differences, dtype=float)
    return layout.draw_matrix(matrix, ax, title=title, colorbar_label=label, vmax=vmax)


def draw_voxel_change(
    geodesic: SeparatingGeodesic,
    grid: VoxelGrid,
    *,
    max_change: float | None,
    ax: Any,
    **options: Any,
) -> None:
    """Draw the change in a scalar map along `geodesic`, with `plot_voxel_map`."""
    start_map, end_map = geodesic.points(geodesic.ends)
    changes = end_map - start_map
    vmax = max_change or np.abs(changes).max() or 1.0
    options |= get_colour_options(vmax, is_signed=True)
    title = format_change_title(geodesic)
    plot_voxel_map(changes, grid, label="Change", title=title, ax=ax, **options)


def validate_edges(edges: Any, n_landmarks: int) -> None:
    """Raise ValueError unless the figures of landmarks can draw `edges`."""
    parse_edges(edges, n_landmarks)


def choose_cuts(
    statistics: Array, grid: VoxelGrid, is_significant: Array, n_cuts: int
) -> list[float]:
    """Return axial cuts through the clusters' peaks, for several maps to share."""
    peak_indices = find_clusters(statistics, grid, is_significant).peak_indices
    cuts = select_cuts(grid, axis="z", cuts=n_cuts, preferred_voxels=peak_indices)
    return list(cuts.positions)


def _draw_stems(ax: Any, values: Array, names: Array, *, colours: Any) -> None:
    n_stems = len(values)
    positions = np.arange(n_stems)
    linewidth = np.clip(150 / n_stems, 0.7, 10)
    ax.vlines(positions, 0, values, colors=colours, linewidth=linewidth)
    ax.axhline(0, color="0.3", linewidth=0.6)
    ax.set_xlim(-0.5, n_stems - 0.5)
    if n_stems <= _MAX_NAMED_STEMS:
        tick_labels = [str(name)[:_MAX_TICK_LABEL_LENGTH] for name in names]
        has_long_label = any(len(label) > 2 for label in tick_labels)
        ax.set_xticks(
            positions,
            tick_labels,
            rotation=90 if has_long_label else 0,
            size="small",
            parse_math=False,
        )
