"""Class colours, and the creation and sizing of axes."""

from typing import Any

from geomstats_msvm._extras import import_extra

POINTS_PER_INCH = 72

#: Options of ``imshow`` that keep pixels sharp. Applying the colour map before the
#: image is resampled is faster than applying it afterwards.
SHARP_IMAGE_OPTIONS = {"interpolation": "nearest", "interpolation_stage": "rgba"}

#: The colour of a factor that only belongs to a significant cluster. It is on no scale.
CLUSTER_COLOUR = "#A9CCEB"

# Okabe and Ito's palette, which colour-blind readers can distinguish.
_CLASS_COLOURS = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
    "#000000",
)


def get_class_colour(class_index: int) -> str:
    """Return the colour of ``classes_[class_index]``."""
    return _CLASS_COLOURS[class_index % len(_CLASS_COLOURS)]


def get_colour_options(vmax: float, *, is_signed: bool) -> dict[str, Any]:
    """Return the ``cmap``, ``vmin`` and ``vmax`` of a colour-blind-safe scale."""
    if is_signed:
        return {"cmap": "RdBu_r", "vmin": -vmax, "vmax": vmax}
    return {"cmap": "viridis", "vmin": 0, "vmax": vmax}


def get_or_create_axes(ax: Any, figsize: Any = None, n_columns: int = 1) -> Any:
    """Return `ax`, or, if it is None, the axes of a new pyplot figure."""
    if ax is not None:
        return ax
    pyplot = import_extra("matplotlib.pyplot")
    _, new_axes = pyplot.subplots(
        ncols=n_columns, figsize=figsize, layout="constrained"
    )
    return new_axes


def get_size_in_points(ax: Any) -> Any:
    """Return the width and height available to `ax`, before its aspect is applied."""
    position = ax.get_position(original=True)
    pixel_box = position.transformed(ax.figure.transSubfigure)
    return POINTS_PER_INCH * pixel_box.size / ax.figure.dpi


def shrink_axes_to_fit_labels(ax: Any) -> None:
    """Shrink `ax` until it and its labels fit in its slot of a grid of subplots.

    This does nothing if `ax` is the only subplot, or if the figure has a layout engine.
    """
    subplot_spec = ax.get_subplotspec()
    # ax.figure may be a subfigure, and only the root figure has a layout engine.
    root_figure = ax.figure.figure
    if subplot_spec is None or root_figure.get_layout_engine() is not None:
        return
    n_rows, n_columns, _, _ = subplot_spec.get_geometry()
    if n_rows == n_columns == 1:
        return

    slot_box = subplot_spec.get_position(ax.figure)
    pixels_to_figure = ax.figure.transSubfigure.inverted()
    labelled_box = ax.get_tightbbox(for_layout_only=True).transformed(pixels_to_figure)
    axes_box = ax.get_position()
    x0, y0, x1, y1 = slot_box.extents + axes_box.extents - labelled_box.extents
    if x0 < x1 and y0 < y1:
        ax.set_position([x0, y0, x1 - x0, y1 - y0])
        # set_position excludes the axes from any later layout.
        ax.set_in_layout(True)
