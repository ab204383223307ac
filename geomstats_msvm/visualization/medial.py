"""Figures of one medial model, and of values at its atoms."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from geomstats_msvm._extras import import_extra
from geomstats_msvm._typing import Array
from geomstats_msvm.geometry.medial.grids import SPOKE_KINDS, GridLike
from geomstats_msvm.geometry.medial.model import MedialModel, as_model
from geomstats_msvm.geometry.medial.surface import implied_surface
from geomstats_msvm.visualization._decorations import add_legend
from geomstats_msvm.visualization._medial_panels import MedialPanels
from geomstats_msvm.visualization._style import (
    CLUSTER_COLOUR,
    get_class_colour,
    get_colour_options,
)

_SURFACE_RGBA = (0.97, 0.97, 0.97, 1)
# Values per atom or spoke colour patches, whose edges are straight only on a fine mesh.
_MIN_VERTICES_FOR_PATCHES = 25_000
_MIN_VERTICES_FOR_SMOOTH_VALUES = 3000
# A colour scale of p-values extends at least this factor below alpha.
_MIN_P_VALUE_RATIO = 50


@dataclass(frozen=True, eq=False, repr=False)
class MedialDrawing:
    """The axes, data and artists of a figure of medial models.

    Attributes
    ----------
    ax : matplotlib.axes.Axes
    models : list of MedialModel
        The model in each column of the figure.
    values : list of ndarray
        For each model, the value at each vertex of the drawn surface.
    artists : dict
        ``"surface"`` is a list of artists, as are ``"sheet"`` and ``"spokes"`` in a
        figure that shows them. ``"colorbar"`` is the colour bar, if there is one.
    """

    ax: Any
    models: list[MedialModel]
    values: list[Array] = field(default_factory=list)
    artists: dict[str, Any] = field(default_factory=dict)

    @property
    def figure(self) -> Any:
        """The figure that holds the axes."""
        return self.ax.figure

    def __repr__(self) -> str:
        return f"MedialDrawing({', '.join(self.artists)})"


def plot_medial_model(
    model: Any,
    grid: GridLike | None = None,
    *,
    views: Any = "oblique",
    unit: str = "model units",
    ax: Any = None,
) -> MedialDrawing:
    """Plot a model's medial sheet and spokes inside its implied surface.

    Parameters
    ----------
    model, grid
        As for :func:`~geomstats_msvm.write_medial_model`. All objects of a complex are
        drawn together.
    views : view or list of views
        Each view is a row of the figure. A view is ``"up"``, ``"down"``, ``"side"``,
        ``"oblique"``, or two angles in degrees: a rotation in the plane of the sheet,
        then a tilt away from the up side. Views are relative to the model's principal
        axes, not to the scanner's.
    unit : str
        The name of the unit of length, which model files do not record.
    ax : matplotlib.axes.Axes, optional
        Ordinary 2-D axes to draw on. By default, a new figure is created.

    Returns
    -------
    drawing : MedialDrawing

    Examples
    --------
    >>> from geomstats_msvm import deformed_ellipsoid
    >>> drawing = plot_medial_model(deformed_ellipsoid(bend=0.2, twist=0.5))
    """
    model = as_model(model, grid)
    surface = implied_surface(model)
    panels = MedialPanels(model, [surface], views=views, unit=unit, ax=ax)
    meshes = panels.draw_surface(surface, _SURFACE_RGBA)
    sheets = []
    spokes = []
    for row in range(len(panels.cameras)):
        sheets.append(_draw_sheet(panels, model, row))
        spokes.extend(_draw_spokes(panels, model, row))

    add_legend(
        panels.ax,
        handles=[sheets[0], *spokes[: len(SPOKE_KINDS)]],
        labels=["sheet"] + [f"{spoke_kind} spokes" for spoke_kind in SPOKE_KINDS],
        fontsize=panels.font_size,
        loc="lower center",
        ncols=2,
        borderpad=0,
    )
    artists = {"surface": meshes, "sheet": sheets, "spokes": spokes}
    return MedialDrawing(ax=panels.ax, models=[model], artists=artists)


def plot_atom_values(
    model: Any,
    values: Any,
    grid: GridLike | None = None,
    *,
    label: str = "",
    cmap: Any = None,
    norm: Any = None,
    views: Any = ("up", "down"),
    unit: str = "model units",
    ax: Any = None,
) -> MedialDrawing:
    """Plot a surface on which each atom's or spoke's patch is coloured by its value.

    Parameters
    ----------
    model, grid, views, unit, ax
        As for :func:`plot_medial_model`. The model is usually a mean.
    values : array-like, shape=[n_atoms], [n_spokes] or [n_vertices]
        NaN is drawn in grey.
    label : str
        The label of the colour bar.
    cmap, norm : optional
        As in Matplotlib. By default the scale is centred on zero if any value is
        negative, and otherwise starts at zero.

    Returns
    -------
    drawing : MedialDrawing

    Examples
    --------
    >>> from geomstats_msvm import deformed_ellipsoid
    >>> mrep = deformed_ellipsoid(taper=0.3)
    >>> drawing = plot_atom_values(mrep, mrep[:, 3], label="radius")
    """
    return _draw_atom_values(
        as_model(model, grid),
        values,
        label=label,
        cmap=cmap,
        norm=norm,
        views=views,
        unit=unit,
        ax=ax,
    )


def _draw_atom_values(
    model: MedialModel,
    values: Any,
    *,
    label: str,
    cmap: Any,
    norm: Any,
    views: Any,
    unit: str,
    ax: Any,
    is_cluster_only: Array | None = None,
) -> MedialDrawing:
    """Draw as `plot_atom_values` does, with `is_cluster_only` in `CLUSTER_COLOUR`."""
    if np.shape(values) in [(model.grid.n_atoms,), (model.grid.n_spokes,)]:
        min_vertices = _MIN_VERTICES_FOR_PATCHES
    else:
        min_vertices = _MIN_VERTICES_FOR_SMOOTH_VALUES
    surface = implied_surface(model, min_vertices=min_vertices)
    vertex_values = surface.vertex_values(values).astype(float)
    mappable = make_scalar_mappable(vertex_values, cmap=cmap, norm=norm)

    panels = MedialPanels(
        model, [surface], views=views, unit=unit, ax=ax, colorbar_label=label
    )
    colours = mappable.to_rgba(vertex_values)
    if is_cluster_only is not None:
        cluster_rgba = import_extra("matplotlib.colors").to_rgba(CLUSTER_COLOUR)
        colours[surface.vertex_values(is_cluster_only)] = cluster_rgba
    artists = {"surface": panels.draw_surface(surface, colours)}
    # Without a value, a colour bar would show an arbitrary scale.
    if is_cluster_only is None or np.isfinite(vertex_values).any():
        artists["colorbar"] = panels.add_colorbar(mappable)
    return MedialDrawing(
        ax=panels.ax, models=[model], values=[vertex_values], artists=artists
    )


def plot_significant_atoms(
    model: Any,
    p_values: Any,
    grid: GridLike | None = None,
    *,
    alpha: float = 0.05,
    effect: Any = None,
    in_cluster: Any = None,
    label: str | None = None,
    views: Any = ("up", "down"),
    unit: str = "model units",
    ax: Any = None,
) -> MedialDrawing:
    """Plot the atoms or spokes with ``p <= alpha`` in colour, and the others in grey.

    Parameters
    ----------
    model, grid, views, unit, ax
        As for :func:`plot_medial_model`. The model is usually a mean.
    p_values : array-like, shape=[n_atoms] or [n_spokes]
        P-values that are corrected for multiple testing, such as ``p_values_fwer`` or
        ``p_values_fdr`` of :func:`factor_permutation_test`.
    alpha : float, default=0.05
        The significance level.
    effect : array-like, with the shape of ``p_values``, optional
        An effect size to colour by, such as a test's ``explained_variance``. By
        default the colour is the p-value, which is the same for all strong effects.
    in_cluster : array-like of bool, with the shape of ``p_values``, optional
        The members of significant clusters, such as ``p_values_tfce <= 0.05``. Those
        that are not significant by themselves are pale blue.
    label : str, optional
        The label of the colour bar.

    Returns
    -------
    drawing : MedialDrawing

    Examples
    --------
    >>> from geomstats_msvm import deformed_ellipsoid
    >>> drawing = plot_significant_atoms(deformed_ellipsoid(), [0.01] * 3 + [0.5] * 18)
    >>> drawing.ax.get_title()
    '3 of 21 atoms with p ≤ 0.05'
    """
    model = as_model(model, grid)
    if not 0 < alpha <= 1:
        raise ValueError(f"alpha must be above 0 and at most 1, not {alpha}.")
    p_values = np.asarray(p_values, dtype=float)
    noun_by_shape = {(model.grid.n_atoms,): "atoms", (model.grid.n_spokes,): "spokes"}
    is_probability = (p_values >= 0) & (p_values <= 1)
    if p_values.shape not in noun_by_shape or not is_probability.all():
        raise ValueError(
            "p_values must be numbers from 0 to 1, one for each of the "
            f"{model.grid.n_atoms} atoms or {model.grid.n_spokes} spokes."
        )
    is_significant = p_values <= alpha
    is_cluster_only = None
    if in_cluster is not None:
        is_cluster_only = _validate_in_cluster(in_cluster, p_values) & ~is_significant

    if effect is None:
        # A logarithmic scale cannot show 0, so that gets the smallest p-value's colour.
        min_p_value = p_values[p_values > 0].min(initial=alpha / _MIN_P_VALUE_RATIO)
        values = np.maximum(p_values, min_p_value)
        cmap = "viridis_r"
        norm = import_extra("matplotlib.colors").LogNorm(min_p_value, alpha)
        label = f"{label or 'p-value'} (grey: above {alpha:g})"
    else:
        values = _validate_effect(effect, is_significant)
        cmap = None
        norm = None
        label = f"{label or 'effect'} (grey: p above {alpha:g})"

    drawing = _draw_atom_values(
        model,
        np.where(is_significant, values, np.nan),
        label=label,
        cmap=cmap,
        norm=norm,
        views=views,
        unit=unit,
        ax=ax,
        is_cluster_only=is_cluster_only,
    )
    noun = noun_by_shape[p_values.shape]
    title = f"{is_significant.sum()} of {len(p_values)} {noun} with p ≤ {alpha:g}"
    if is_cluster_only is not None and is_cluster_only.any():
        title += f"\n{is_cluster_only.sum()} only in a cluster (pale blue)"
    drawing.ax.title.set_text(title)
    return drawing


def make_scalar_mappable(values: Array, *, cmap: Any = None, norm: Any = None) -> Any:
    """Return a colour scale for `values` that maps NaN to grey.

    By default the scale is centred on zero if any value is negative.
    """
    matplotlib = import_extra("matplotlib")
    finite_values = values[np.isfinite(values)]
    defaults = get_colour_options(
        vmax=np.abs(finite_values).max(initial=0) or 1.0,
        is_signed=bool((finite_values < 0).any()),
    )
    cmap = matplotlib.colormaps.get_cmap(cmap or defaults["cmap"])
    if norm is None:
        colors = import_extra("matplotlib.colors")
        norm = colors.Normalize(vmin=defaults["vmin"], vmax=defaults["vmax"])
    cm = import_extra("matplotlib.cm")
    return cm.ScalarMappable(norm=norm, cmap=cmap.with_extremes(bad="0.88"))


def _validate_effect(effect: Any, is_significant: Array) -> Array:
    effect_sizes = np.asarray(effect, dtype=float)
    has_expected_shape = effect_sizes.shape == is_significant.shape
    if not has_expected_shape or not np.isfinite(effect_sizes[is_significant]).all():
        raise ValueError(
            f"effect must hold a number for each of the {len(is_significant)} "
            "p-values, and must be finite where the p-value is significant."
        )
    return effect_sizes


def _validate_in_cluster(in_cluster: Any, p_values: Array) -> Array:
    is_in_cluster = np.asarray(in_cluster)
    if is_in_cluster.shape != p_values.shape or is_in_cluster.dtype != bool:
        raise ValueError(
            f"in_cluster must hold a boolean for each of the {len(p_values)} p-values, "
            "such as p_values_tfce <= 0.05."
        )
    return is_in_cluster


def _draw_sheet(panels: MedialPanels, model: MedialModel, row: int) -> Any:
    quad_corners = model.mrep[model.grid.quads, :3]
    sheet = import_extra("matplotlib.collections").PolyCollection(
        panels.project_points(quad_corners, row),
        facecolors=(1, 1, 1, 0.6),
        edgecolors="0.15",
        linewidths=0.07 * panels.font_size,
        zorder=2,
    )
    return panels.ax.add_collection(sheet, autolim=False)


def _draw_spokes(panels: MedialPanels, model: MedialModel, row: int) -> list[Any]:
    """Draw a line collection for each of `SPOKE_KINDS`, behind or over the sheet."""
    collections = import_extra("matplotlib.collections")
    all_segments = np.stack([model.srep[:, :3], model.tips], axis=1)
    towards_viewer = panels.cameras[row][2]
    line_collections = []
    for kind_index, spoke_kind in enumerate(SPOKE_KINDS):
        segments = all_segments[model.grid.spoke_kinds == spoke_kind]
        spoke_vectors = segments[:, 1] - segments[:, 0]
        faces_viewer = spoke_vectors.sum(axis=0) @ towards_viewer >= 0
        lines = collections.LineCollection(
            panels.project_points(segments, row),
            colors=get_class_colour(kind_index),
            linewidths=0.11 * panels.font_size,
            zorder=3 if faces_viewer or spoke_kind == "crest" else 1.5,
        )
        line_collections.append(panels.ax.add_collection(lines, autolim=False))
    return line_collections
