"""Heat maps of matrices whose rows and columns are channels, ordered by network."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import isotonic_regression

from geomstats_msvm._extras import import_extra
from geomstats_msvm._typing import Array
from geomstats_msvm.geometry.voxel_clusters import find_significant
from geomstats_msvm.visualization._decorations import (
    add_colorbar,
    add_ellipses,
    choose_font_size,
    set_axis_labels,
    set_title,
)
from geomstats_msvm.visualization._style import (
    POINTS_PER_INCH,
    SHARP_IMAGE_OPTIONS,
    get_size_in_points,
    shrink_axes_to_fit_labels,
)

# The minimum distance between two tick labels, as a multiple of the font size.
_TICK_LABEL_SPACING = 1.15
# The opacity of an entry that is not significant.
_NONSIGNIFICANT_OPACITY = 0.25
# The opacity of an entry that only belongs to a significant cluster.
_CLUSTER_OPACITY = 0.55
# Long labels are truncated so that the matrix keeps this width, in points.
_MIN_MATRIX_WIDTH = 55
_BLANK_COLOUR = "0.85"

#: Maps the minimum spacing of labels, in matrix rows, to labels by tick position.
type TickSelector = Callable[[float], dict[float, str]]


class MatrixLayout:
    """The channel order, labels and significant entries that several matrices share.

    `is_in_cluster` is a mask of the entries in significant clusters. The other
    parameters are as for `plot_covariance_change`.
    """

    def __init__(
        self,
        n_channels: int,
        *,
        channels: Any,
        networks: Any,
        p_values: ArrayLike | None,
        alpha: float,
        is_in_cluster: Array | None = None,
    ) -> None:
        _validate_names(channels, "channels", n_channels)
        _validate_names(networks, "networks", n_channels)
        self._n_channels = n_channels
        self._alpha = alpha
        self._has_p_values = p_values is not None
        self._has_names = channels is not None or networks is not None

        channel_order = np.arange(n_channels)
        self._network_sizes = None
        if networks is not None:
            network_names = pd.Series(
                ["none" if pd.isna(network) else str(network) for network in networks]
            )
            network_indices, _ = network_names.factorize()
            channel_order = np.argsort(network_indices, kind="stable")
            self._network_sizes = network_names.value_counts(sort=False)
        self._entry_order = np.ix_(channel_order, channel_order)
        channel_names = list(range(n_channels) if channels is None else channels)
        self._channel_names = [str(channel_names[index]) for index in channel_order]

        self._is_significant = np.zeros((n_channels, n_channels), dtype=bool)
        if p_values is not None:
            is_significant = _find_significant_entries(p_values, alpha, n_channels)
            self._is_significant = is_significant[self._entry_order]
        self._is_cluster_only = np.zeros_like(self._is_significant)
        if is_in_cluster is not None:
            is_in_cluster = is_in_cluster[self._entry_order]
            self._is_cluster_only = is_in_cluster & ~self._is_significant

    def draw_matrix(
        self,
        matrix: Array,
        ax: Any,
        *,
        title: str,
        colorbar_label: str,
        vmax: float | None = None,
        mark_significant: bool = True,
    ) -> Any:
        """Draw `matrix` on a colour scale from ``-vmax`` to `vmax`; return the image.

        `vmax` defaults to the largest absolute entry. NaN entries are grey.
        """
        vmax = vmax or np.nanmax(np.abs(matrix), initial=0) or 1
        colormaps = import_extra("matplotlib").colormaps
        image = ax.imshow(
            matrix[self._entry_order],
            cmap=colormaps["RdBu_r"].with_extremes(bad=_BLANK_COLOUR),
            vmin=-vmax,
            vmax=vmax,
            **SHARP_IMAGE_OPTIONS,
        )

        subtitle = ""
        is_blank = False
        if mark_significant and self._has_p_values:
            subtitle = self._describe_significant_entries()
            is_blank = not (self._is_significant | self._is_cluster_only).any()
            if is_blank:
                colors = import_extra("matplotlib.colors")
                image.set_cmap(colors.ListedColormap([_BLANK_COLOUR]))
            else:
                self._fade_entries(image)
                self._circle_significant_entries(ax)
                self._dot_cluster_entries(ax)
        set_title(ax, title, subtitle)
        if not is_blank:
            add_colorbar(image, ax, colorbar_label)

        if self._has_names:
            self._label_rows_and_columns(ax)
        else:
            ax.locator_params(integer=True)
            set_axis_labels(ax, "Channel", "Channel")
        shrink_axes_to_fit_labels(ax)
        return image

    def _fade_entries(self, image: Any) -> None:
        opacities = np.select(
            [self._is_significant, self._is_cluster_only],
            [1, _CLUSTER_OPACITY],
            default=_NONSIGNIFICANT_OPACITY,
        )
        image.set_alpha(opacities)

    def _dot_cluster_entries(self, ax: Any) -> None:
        if not self._is_cluster_only.any():
            return
        rows, columns = np.nonzero(self._is_cluster_only)
        centres = np.column_stack([columns, rows])
        dots = add_ellipses(ax, centres, widths=0.25, heights=0.25, angles=0)
        dots.set(facecolor="0.2", edgecolor="none")

    def _circle_significant_entries(self, ax: Any) -> None:
        rows, columns = np.nonzero(self._is_significant)
        # A few circles are larger than their entries, so that they are easy to find.
        # Many circles must fit inside their entries.
        is_sparse = len(rows) <= self._n_channels
        diameter = max(1.6, self._n_channels / 35) if is_sparse else 0.8
        centres = np.column_stack([columns, rows])
        circles = add_ellipses(ax, centres, widths=diameter, heights=diameter, angles=0)
        linewidth = min(0.6, 12 * diameter / self._n_channels)
        circles.set(facecolor="none", edgecolor="black", linewidth=linewidth)

    def _describe_significant_entries(self) -> str:
        level = f"(p ≤ {self._alpha:g})"
        n_edges = np.count_nonzero(np.triu(self._is_significant, k=1))
        n_variances = np.count_nonzero(self._is_significant.diagonal())
        n_cluster_only = np.count_nonzero(np.triu(self._is_cluster_only))
        if n_edges == n_variances == n_cluster_only == 0:
            return f"No significant edges {level}"
        edge_noun = "edge" if n_edges == 1 else "edges"
        description = f"{n_edges:,} significant {edge_noun}"
        if n_variances:
            variance_noun = "variance" if n_variances == 1 else "variances"
            description += f" and {n_variances:,} {variance_noun}"
        if n_cluster_only:
            return f"{description} {level}, {n_cluster_only:,} only in a cluster"
        return f"{description} {level}"

    def _label_rows_and_columns(self, ax: Any) -> None:
        """Label the rows by channel, and the columns by network if there are any."""
        font_size = 0.85 * choose_font_size(ax)
        significant_counts = self._is_significant.sum(axis=0)
        cluster_counts = self._is_cluster_only.sum(axis=0)
        priority_order = np.lexsort((-cluster_counts, -significant_counts)).tolist()
        select_row_ticks = partial(
            _select_channel_ticks, self._channel_names, priority_order
        )
        select_column_ticks = select_row_ticks
        if self._network_sizes is not None:
            boundaries = np.cumsum([0, *self._network_sizes]) - 0.5
            _draw_network_boundaries(ax, boundaries)
            select_column_ticks = partial(
                _select_network_ticks, list(self._network_sizes.index), boundaries
            )
        ax.tick_params(labelsize=font_size, length=2, pad=1)
        ax.tick_params("x", labelrotation=90, bottom=self._network_sizes is None)
        _set_adaptive_ticks(ax.xaxis, select_column_ticks, font_size)
        _set_adaptive_ticks(ax.yaxis, select_row_ticks, font_size)


def _validate_names(names: Any, parameter_name: str, n_channels: int) -> None:
    if names is not None and np.shape(names)[:1] != (n_channels,):
        raise ValueError(
            f"{parameter_name} must hold {n_channels} names, one for each row."
        )


def _find_significant_entries(
    p_values: ArrayLike, alpha: float, n_channels: int
) -> Array:
    """Validate a matrix of p-values, and return where they are at most `alpha`."""
    if np.shape(p_values) != (n_channels, n_channels):
        raise ValueError(
            f"p_values must be a {n_channels}×{n_channels} matrix, such as a test's "
            f"p_values_fwer, but has shape {np.shape(p_values)}."
        )
    if np.asarray(p_values).dtype == bool:
        raise ValueError("p_values must hold p-values, not booleans.")
    is_significant = find_significant(np.asarray(p_values, dtype=float), alpha)
    if (is_significant != is_significant.T).any():
        raise ValueError("p_values must be symmetric, with both triangles filled.")
    return is_significant


def _draw_network_boundaries(ax: Any, boundaries: Array) -> None:
    """Draw lines between the networks, and outline the diagonal blocks."""
    start, end = boundaries[[0, -1]]
    ax.hlines(boundaries[1:-1], start, end, colors="0.3", linewidth=0.5)
    ax.vlines(boundaries[1:-1], start, end, colors="0.3", linewidth=0.5)
    for drawstyle in ("steps-pre", "steps-post"):
        ax.plot(boundaries, boundaries, "black", drawstyle=drawstyle, linewidth=1)
    ax.axis((start, end, end, start))


def _select_channel_ticks(
    channel_names: list[str], priority_order: list[int], min_spacing: float
) -> dict[float, str]:
    """Greedily select rows in `priority_order` that are over `min_spacing` apart."""
    selected_rows: list[int] = []
    for row in priority_order:
        if all(abs(row - other_row) > min_spacing for other_row in selected_rows):
            selected_rows.append(row)
    return {row: channel_names[row] for row in sorted(selected_rows)}


def _select_network_ticks(
    network_names: list[str], boundaries: Array, min_spacing: float
) -> dict[float, str]:
    """Position labels near the centres of the largest networks whose labels fit.

    Subtracting ``i * min_spacing`` from the i-th position turns the spacing constraint
    into monotonicity, so the least-squares positions are an isotonic regression.
    """
    max_ticks = 1 + int(np.ptp(boundaries) / min_spacing)
    largest_first = np.argsort(-np.diff(boundaries), kind="stable")
    network_indices = np.sort(largest_first[:max_ticks])
    centres = (boundaries[network_indices] + boundaries[network_indices + 1]) / 2

    offsets = min_spacing * np.arange(len(network_indices))
    shifted_positions = isotonic_regression(centres - offsets).x
    max_shifted_position = boundaries[-1] - offsets[-1]
    positions = shifted_positions.clip(boundaries[0], max_shifted_position) + offsets
    return {
        position: network_names[network_index]
        for position, network_index in zip(positions, network_indices, strict=True)
    }


def _set_adaptive_ticks(
    axis: Any, select_ticks: TickSelector, font_size: float
) -> None:
    """Select the ticks of `axis` at draw time, when the size of the axes is known."""
    ax = axis.axes
    select_ticks = cache(select_ticks)
    available_width = get_size_in_points(ax).min() - _MIN_MATRIX_WIDTH
    max_label_length = max(int(0.8 * available_width / font_size), 6)

    # Matplotlib is optional, so its class cannot be subclassed at import time.
    ticker = import_extra("matplotlib.ticker")

    class AdaptiveLocator(ticker.Locator):  # type: ignore[name-defined]
        def __call__(self) -> list[float]:
            axes_height = POINTS_PER_INCH * ax.bbox.height / ax.figure.dpi
            row_height = axes_height / np.ptp(ax.get_ylim())
            self.labels = select_ticks(_TICK_LABEL_SPACING * font_size / row_height)
            return list(self.labels)

    locator = AdaptiveLocator()

    def format_tick(position: float, _tick_index: int | None) -> str:
        label = _truncate_label(locator.labels.get(position, ""), max_label_length)
        return label.replace("$", r"\$")

    axis.set_major_locator(locator)
    axis.set_major_formatter(format_tick)
    # Otherwise Matplotlib measures every tick label to position the empty axis label.
    axis.set_label_coords(0, 0)


def _truncate_label(label: str, max_length: int) -> str:
    """Elide the middle, since atlases put the hemisphere at a name's start or end."""
    if len(label) <= max_length:
        return label
    suffix_length = max_length // 3
    prefix_length = max_length - 1 - suffix_length
    return f"{label[:prefix_length]}…{label[-suffix_length:]}"
