"""Titles, axis labels, legends and colour bars that scale with their axes.

Text that may come from the user is drawn with ``parse_math=False``, so that Matplotlib
does not interpret dollar signs in it.
"""

import textwrap
from collections.abc import Sequence
from typing import Any

from geomstats_msvm._extras import import_extra
from geomstats_msvm._typing import Array
from geomstats_msvm.visualization._style import get_size_in_points

#: The mean width of a character, as a fraction of the font size.
CHARACTER_WIDTH = 0.56
#: The smallest font size that journals accept, in points.
MIN_FONT_SIZE = 5

# In small axes, the font shrinks until this many lines of text would fit.
_MIN_LINES_PER_AXES = 21
# Text is never wrapped to fewer characters than this, which would split words.
_MIN_LINE_LENGTH = 16
# The maximum width of a colour bar, in points.
_MAX_COLORBAR_WIDTH = 12
# The height that a title and tick labels may take from the axes, in points.
_DECORATION_HEIGHT = 100


def choose_font_size(ax: Any) -> float:
    """Return the font size for text on `ax`, in points."""
    font_manager = import_extra("matplotlib.font_manager")
    default_size = font_manager.FontProperties(size="small").get_size_in_points()
    fitting_size = get_size_in_points(ax).min() / _MIN_LINES_PER_AXES
    return min(default_size, max(fitting_size, MIN_FONT_SIZE))


def set_title(ax: Any, *lines: str) -> None:
    """Set a title from the non-empty `lines`, wrapped to the width of `ax`."""
    font_size = choose_font_size(ax)
    axes_width, _ = get_size_in_points(ax)
    title = _wrap_text("\n".join(lines), axes_width, font_size)
    # Without an explicit y, Matplotlib measures every label to position the title.
    ax.set_title(title, y=1, parse_math=False, fontsize=font_size, pad=font_size / 2)


def set_axis_labels(ax: Any, xlabel: str, ylabel: str) -> None:
    """Label both axes, and scale the ticks to the same font size."""
    font_size = choose_font_size(ax)
    ax.set_xlabel(xlabel, fontsize=font_size, labelpad=font_size / 4)
    ax.set_ylabel(ylabel, fontsize=font_size, labelpad=font_size / 4)
    _scale_ticks(ax, font_size)


def add_legend(
    ax: Any, handles: list[Any], labels: Sequence[Any], **legend_options: Any
) -> Any:
    """Add a compact legend without a frame."""
    compact_options = {"columnspacing": 1, "handlelength": 1.3, "handletextpad": 0.4}
    legend_options = compact_options | legend_options
    # Matplotlib may omit a label that starts with an underscore, so the legend is
    # created with blank labels, which are then replaced.
    blank_labels = [" "] * len(handles)
    legend = ax.legend(handles, blank_labels, frameon=False, **legend_options)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, parse_math=False)
    return legend


def add_colorbar(mappable: Any, ax: Any, label: str) -> None:
    """Add a vertical colour bar as an inset, so that it moves and scales with `ax`."""
    font_size = choose_font_size(ax)
    axes_width, axes_height = get_size_in_points(ax)
    relative_width = min(0.05, _MAX_COLORBAR_WIDTH / axes_width)
    colorbar_ax = ax.inset_axes([1 + relative_width, 0, relative_width, 1])
    colorbar = ax.figure.colorbar(mappable, cax=colorbar_ax)

    # The default formatter writes a common exponent above the bar, over the title.
    if colorbar_ax.get_yscale() == "linear":
        colorbar_ax.yaxis.set_major_formatter(_format_tick)
    _scale_ticks(colorbar_ax, font_size)

    max_label_width = max(axes_height - _DECORATION_HEIGHT, 0.4 * axes_height)
    colorbar.set_label(
        _wrap_text(label, max_label_width, font_size),
        parse_math=False,
        fontsize=font_size,
        labelpad=font_size / 4,
    )


def add_ellipses(
    ax: Any, centres: Array, *, widths: Any, heights: Any, angles: Any
) -> Any:
    """Add ellipses whose centres and sizes are in data units, and angles in degrees."""
    ellipses = import_extra("matplotlib.collections").EllipseCollection(
        widths,
        heights,
        angles,
        units="xy",
        offsets=centres,
        offset_transform=ax.transData,
    )
    return ax.add_collection(ellipses, autolim=False)


def _scale_ticks(ax: Any, font_size: float) -> None:
    ax.tick_params(labelsize=font_size, length=font_size / 3, pad=font_size / 4)


def _format_tick(tick_value: float, _tick_index: int | None) -> str:
    return f"{tick_value:.6g}".replace("-", "\N{MINUS SIGN}")


def _wrap_text(text: str, max_width: float, font_size: float) -> str:
    """Wrap each line to about `max_width` points, and drop empty lines."""
    line_length = max(int(max_width / font_size / CHARACTER_WIDTH), _MIN_LINE_LENGTH)
    lines = [textwrap.fill(line, line_length) for line in text.splitlines() if line]
    return "\n".join(lines)
