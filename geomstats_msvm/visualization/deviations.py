"""The figures of a report of deviations."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from geomstats_msvm._extras import import_extra
from geomstats_msvm._typing import Array
from geomstats_msvm.geometry.voxel_grid import VoxelGrid
from geomstats_msvm.learning.geodesic import SeparatingGeodesic
from geomstats_msvm.visualization._decorations import add_colorbar, set_title
from geomstats_msvm.visualization._landmark_views import LandmarkViews
from geomstats_msvm.visualization._matrix_layout import MatrixLayout
from geomstats_msvm.visualization._style import CLUSTER_COLOUR
from geomstats_msvm.visualization.landmarks import plot_landmark_change
from geomstats_msvm.visualization.medial import plot_atom_values
from geomstats_msvm.visualization.report import (
    choose_cuts,
    create_axes,
    draw_significant_factors,
)
from geomstats_msvm.visualization.tensors import plot_tensor_glyphs
from geomstats_msvm.visualization.voxel_maps import plot_voxel_map

_N_SLICES = 6
# The glyphs are drawn within this many voxels of the centre, so that they are legible.
_GLYPH_RADIUS_VOXELS = 6


class ValueMap(NamedTuple):
    """The z-scores of a sample, or the counts of a cohort, with those to colour."""

    values: Array
    #: The factors that deviate by themselves or within a cluster.
    is_flagged: Array
    #: Those that deviate by themselves, or None if the values are counts.
    is_significant: Array | None
    #: The end of the colour scale.
    limit: float
    label: str
    title: str
    #: The significance level, which the title of a matrix states.
    alpha: float

    @property
    def is_highlighted(self) -> Array:
        """The factors to mark in a figure that cannot show clusters."""
        return self.is_flagged if self.is_significant is None else self.is_significant


def draw_factor_map(value_map: ValueMap, names: Array, factor_noun: str) -> Any:
    """Draw a stem for each factor."""
    ax = create_axes()
    draw_significant_factors(
        statistics=value_map.values,
        is_significant=value_map.is_highlighted,
        names=names,
        xlabel=factor_noun.capitalize(),
        ax=ax,
    )
    ax.set_ylabel(value_map.label)
    set_title(ax, value_map.title)
    _use_integer_ticks(value_map, ax.yaxis)
    return ax.figure


def draw_shape_pair(geodesic: SeparatingGeodesic, names: Array, edges: Any) -> Any:
    """Draw the shapes at the two ends of a geodesic, without magnification."""
    dim = geodesic.operations.shape[1]
    axes = create_axes(n_columns=dim - 1)
    plot_landmark_change(geodesic, edges=edges, numbers=names, magnification=1, ax=axes)
    return np.ravel(axes)[0].figure


def draw_landmark_map(
    value_map: ValueMap, shape: Array, names: Array, edges: Any
) -> Any:
    """Draw `shape` with its deviating landmarks in colour. Any size is not drawn."""
    n_landmarks, dim = shape.shape
    centred_shape = shape - shape.mean(axis=0)
    is_coloured = value_map.is_highlighted[:n_landmarks]
    values = value_map.values[:n_landmarks]

    views = LandmarkViews(centred_shape, create_axes(n_columns=dim - 1))
    views.draw_edges(centred_shape, edges, colour="0.5")
    for line in views.draw_points(centred_shape, marker="o", colour="0.7"):
        x, y = line.get_xydata()[is_coloured].T
        dots = line.axes.scatter(
            x, y, s=30, c=values[is_coloured], vmin=0, vmax=value_map.limit, zorder=3
        )
    views.finish_layout(value_map.title, legend_handles=[], legend_labels=[])
    views.label_landmarks(
        centred_shape[None], names, np.where(is_coloured, values, np.nan)
    )
    add_colorbar(dots, views.axes[-1], value_map.label)
    _use_integer_ticks(value_map, dots.colorbar.long_axis)
    return views.axes[0].figure


def draw_medial_map(value_map: ValueMap, model: Array, grid: Any, unit: str) -> Any:
    """Draw the surface of `model`, with its deviating atoms or spokes in colour."""
    colormap = import_extra("matplotlib").colormaps["viridis"]
    # A negative value falls under the colour scale.
    values = np.where(value_map.is_flagged, -value_map.limit, np.nan)
    values[value_map.is_highlighted] = value_map.values[value_map.is_highlighted]
    ax = create_axes()
    drawing = plot_atom_values(
        model,
        values,
        grid,
        label=value_map.label,
        cmap=colormap.with_extremes(under=CLUSTER_COLOUR),
        norm=import_extra("matplotlib.colors").Normalize(0, value_map.limit),
        unit=unit,
        ax=ax,
    )
    set_title(ax, value_map.title)
    _use_integer_ticks(value_map, drawing.artists["colorbar"].long_axis)
    return ax.figure


def draw_edge_map(
    value_map: ValueMap, channels: Sequence[Any] | None, networks: Sequence[Any] | None
) -> Any:
    """Draw a symmetric matrix, with a ring around each entry that deviates."""
    is_significant = value_map.is_significant
    layout = MatrixLayout(
        len(value_map.values),
        channels=channels,
        networks=networks,
        p_values=None if is_significant is None else np.where(is_significant, 0.0, 1.0),
        alpha=value_map.alpha,
    )
    ax = create_axes()
    image = layout.draw_matrix(
        value_map.values.astype(float),
        ax,
        title=value_map.title,
        colorbar_label=value_map.label,
    )
    if is_significant is None:
        image.set(cmap="Reds", clim=(0, value_map.limit))
    else:
        image.set_clim(-value_map.limit, value_map.limit)
    _use_integer_ticks(value_map, image.colorbar.long_axis)
    return ax.figure


def draw_correlation_pair(
    expected: Array,
    observed: Array,
    channels: Sequence[Any] | None,
    networks: Sequence[Any] | None,
) -> list[Any]:
    """Draw the correlations of two covariance matrices, as two figures on one scale."""
    matrices = np.array([expected, observed])
    channel_stds = np.sqrt(np.einsum("nii->ni", matrices))
    correlations = matrices / channel_stds[:, None] / channel_stds[..., None]
    correlations[:, np.eye(len(expected), dtype=bool)] = np.nan
    limit = np.nanmax(np.abs(correlations))

    layout = MatrixLayout(
        len(expected), channels=channels, networks=networks, p_values=None, alpha=0.05
    )
    figures = []
    for matrix, title in zip(correlations, ["The norm", "The sample"], strict=True):
        ax = create_axes()
        image = layout.draw_matrix(
            matrix, ax, title=title, colorbar_label="Correlation"
        )
        image.set_clim(-limit, limit)
        figures.append(ax.figure)
    return figures


def draw_voxel_map(value_map: ValueMap, grid: VoxelGrid) -> Any:
    """Draw slices through the deviating clusters, outlining significant voxels."""
    values = value_map.values.astype(float)
    is_signed = bool(np.any(values[value_map.is_flagged] < 0))
    has_outline = (
        value_map.is_significant is not None and value_map.is_significant.any()
    )
    ax = create_axes()
    images = plot_voxel_map(
        values,
        grid,
        cuts=choose_cuts(values, grid, value_map.is_flagged, n_cuts=_N_SLICES),
        significant=value_map.is_flagged,
        outline=value_map.is_significant if has_outline else None,
        label=value_map.label,
        cmap="RdBu_r" if is_signed else "viridis",
        vmin=-value_map.limit if is_signed else 0,
        vmax=value_map.limit,
        ax=ax,
    )
    set_title(ax, value_map.title)
    for image in images:
        if image.colorbar is not None:
            _use_integer_ticks(value_map, image.colorbar.long_axis)
    return ax.figure


def draw_tensor_pair(
    expected: Array, observed: Array, grid: VoxelGrid, centre_voxel: int
) -> Any:
    """Draw two tensor fields as ellipses, in the axial slice around one voxel."""
    voxel_positions = np.argwhere(grid.mask)
    offsets = np.abs(voxel_positions - voxel_positions[centre_voxel]).max(axis=1)
    is_near = offsets <= _GLYPH_RADIUS_VOXELS
    ax = create_axes()
    plot_tensor_glyphs(
        observed[is_near],
        grid.with_mask(grid.to_volume(is_near, background=0)),
        overlay=expected[is_near],
        axis="z",
        cut=grid.coordinates[centre_voxel, 2],
        ax=ax,
    )
    return ax.figure


def _use_integer_ticks(value_map: ValueMap, axis: Any) -> None:
    """Restrict the ticks of an axis to whole numbers, if the values are counts."""
    if value_map.is_significant is None:
        axis.set_major_locator(
            import_extra("matplotlib.ticker").MaxNLocator(integer=True)
        )
