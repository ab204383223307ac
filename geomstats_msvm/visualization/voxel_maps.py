"""Figures of one value per voxel, in world coordinates."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from geomstats_msvm._extras import import_extra
from geomstats_msvm._typing import Array
from geomstats_msvm.geometry.voxel_clusters import find_clusters
from geomstats_msvm.geometry.voxel_grid import VoxelGrid
from geomstats_msvm.visualization._decorations import (
    add_colorbar,
    choose_font_size,
    set_title,
)
from geomstats_msvm.visualization._slice_axes import (
    compute_slice_limits,
    configure_slice_axes,
    create_mosaic_axes,
)
from geomstats_msvm.visualization._slices import VoxelSlice, select_cuts
from geomstats_msvm.visualization._style import (
    get_colour_options,
    get_or_create_axes,
    shrink_axes_to_fit_labels,
)
from geomstats_msvm.visualization._underlay import load_underlay

# The left edge and width of each glass-brain projection, as fractions of the axes.
_PROJECTION_SPANS = {"y": (0, 0.3), "x": (0.3, 0.39), "z": (0.69, 0.31)}


def plot_voxel_map(
    values: ArrayLike,
    grid: VoxelGrid,
    *,
    axis: str | int | None = None,
    index: int | None = None,
    cuts: int | Sequence[float] | None = None,
    significant: ArrayLike | None = None,
    outline: ArrayLike | None = None,
    in_cluster: ArrayLike | None = None,
    underlay: Any = None,
    label: str = "",
    title: str = "",
    ax: Any = None,
    **style: Any,
) -> Any:
    """Plot a slice, or a mosaic of slices, of one value per voxel.

    Slices are planes in world coordinates, in millimetres, whatever the order in which
    the voxels are stored. The subject's left is on the left. Values are never
    interpolated. The colour scale covers the whole volume, so that slices can be
    compared, and it is centred on zero if any value is negative.

    Parameters
    ----------
    values : array-like, shape=[n_voxels]
        For example FA, the result of ``factor_shares``, or a test's statistics.
    grid : VoxelGrid
        The field or population that the values belong to.
    axis : {"x", "y", "z", 0, 1, 2}, optional
        Selects sagittal (``"x"``), coronal (``"y"``) or axial (``"z"``) slices. An
        integer is a voxel axis, and selects the world axis nearest to it. The default
        is ``"z"``, or 2 if ``index`` is given.
    index : int, optional
        The voxel index of a single slice.
    cuts : int or sequence of float, optional
        The number of slices in a mosaic, or their coordinates. Automatic slices pass
        through the centres of the largest significant or outlined clusters, and any
        others are distributed through the mask.
    significant : array-like of bool, shape=[n_voxels], optional
        The voxels to colour, such as ``p_values <= 0.05``. If there are none, the title
        says so, and there is no colour bar.
    outline : array-like of bool, shape=[n_voxels], optional
        The voxels to outline.
    in_cluster : array-like of bool, shape=[n_voxels], optional
        The voxels of significant clusters, such as ``p_values_tfce <= 0.05``. They get
        a dotted outline, and are coloured together with any ``significant`` voxels.
    underlay : path-like, nibabel image or array-like of shape [n_voxels], optional
        Anatomy to draw in grey beneath the map, such as a template or the mean FA.
        An image may have any grid in the same world coordinates.
    label : str
        The label of the colour bar.
    title : str
        The first line of the title.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is created.
    **style
        Passed to ``imshow``, for example ``cmap``, ``vmin`` and ``vmax``.

    Returns
    -------
    image : matplotlib.image.AxesImage
        If ``cuts`` is given, a list with one image for each slice.

    Examples
    --------
    >>> from geomstats_msvm import fractional_anisotropy, make_tensor_fields
    >>> population, _, lesion = make_tensor_fields(random_state=0)
    >>> anisotropy = fractional_anisotropy(population.tensors[0])
    >>> image = plot_voxel_map(anisotropy, population, label="FA", outline=lesion)
    >>> images = plot_voxel_map(anisotropy, population, cuts=6, significant=lesion)
    """
    values = grid.check_values(values, "values")
    is_significant = _validate_mask(significant, grid, "significant")
    is_in_cluster = _validate_mask(in_cluster, grid, "in_cluster")
    is_coloured = is_significant
    if is_significant is not None and is_in_cluster is not None:
        is_coloured = is_significant | is_in_cluster
    visible_values = _mask_values(values, is_coloured)
    is_visible = ~np.isnan(visible_values)
    is_outlined = None
    if outline is not None:
        is_outlined = grid.check_values(outline, "outline") > 0

    is_highlighted = is_outlined if is_significant is None else is_visible
    if is_in_cluster is not None and is_in_cluster.any():
        is_highlighted = is_in_cluster
    selected_cuts = select_cuts(
        grid,
        axis=axis,
        index=index,
        cuts=cuts,
        preferred_voxels=_find_central_voxels(grid, is_highlighted),
    )
    world_axis = selected_cuts.world_axis
    n_cuts = len(selected_cuts.positions)
    anatomy = load_underlay(underlay, grid)
    anatomy_options = {"cmap": "gray", "vmin": anatomy.vmin, "vmax": anatomy.vmax}
    map_options = {"zorder": 0.5} | _complete_colour_options(
        style, values, visible_values
    )

    limits = compute_slice_limits([grid, anatomy.grid], world_axis)
    if n_cuts == 1:
        ax = get_or_create_axes(ax)
        slice_axes = [ax]
    else:
        figure_height = 1 + 2 * np.ceil(np.sqrt(n_cuts / 2))
        ax = get_or_create_axes(ax, figsize=(8, figure_height))
        slice_axes = create_mosaic_axes(ax, selected_cuts, limits)

    volume = grid.to_volume(visible_values)
    outline_volume = None if is_outlined is None else grid.to_volume(is_outlined)
    cluster_volume = None if is_in_cluster is None else grid.to_volume(is_in_cluster)
    images = []
    for slice_ax, position in zip(slice_axes, selected_cuts.positions, strict=True):
        map_slice = VoxelSlice(grid, world_axis, position)
        images.append(map_slice.draw_volume(volume, slice_ax, map_options))
        anatomy_slice = VoxelSlice(anatomy.grid, world_axis, position)
        anatomy_slice.draw_volume(anatomy.volume, slice_ax, anatomy_options)
        if cluster_volume is not None:
            map_slice.draw_outline(cluster_volume, slice_ax, is_dotted=True)
        if outline_volume is not None:
            map_slice.draw_outline(outline_volume, slice_ax)

    position_caption = ""
    if n_cuts == 1:
        configure_slice_axes(ax, selected_cuts, limits)
        (position,) = selected_cuts.positions
        position_caption = f"{selected_cuts.format_position(position)} mm"
    if is_in_cluster is not None and is_in_cluster.any():
        subtitle = _describe_clusters(is_significant, is_in_cluster)
    else:
        subtitle = _describe_selection(is_significant, is_outlined)
    set_title(ax, title, subtitle, position_caption)
    if is_visible.any():
        add_colorbar(images[0], ax, label)
    shrink_axes_to_fit_labels(ax)
    return images[0] if cuts is None else images


def plot_glass_brain(
    values: ArrayLike,
    grid: VoxelGrid,
    *,
    significant: ArrayLike | None = None,
    label: str = "",
    title: str = "",
    ax: Any = None,
    **style: Any,
) -> Any:
    """Plot a map of a human brain in MNI space as three projections, with nilearn.

    Each projection shows the value of largest magnitude along its line of sight, so no
    cluster can fall between slices. An oblique grid is first resampled to the nearest
    voxel, which can omit an isolated voxel. This function needs the ``brain`` extra.

    Parameters
    ----------
    values, grid, significant, label, title, ax
        As for :func:`plot_voxel_map`. The world coordinates of ``grid`` must be MNI
        coordinates, in which the outline of the brain is drawn.
    **style
        Passed to the ``add_overlay`` method of nilearn's display, for example ``cmap``
        and ``vmax``.

    Returns
    -------
    display : nilearn.plotting.displays.OrthoProjector

    Examples
    --------
    >>> from geomstats_msvm import make_tensor_fields
    >>> population, _, lesion = make_tensor_fields(random_state=0)
    >>> display = plot_glass_brain(lesion, population, significant=lesion)
    """
    values = grid.check_values(values, "values")
    is_significant = _validate_mask(significant, grid, "significant")
    visible_values = _mask_values(values, is_significant)
    if not grid.affine_code:
        raise ValueError(
            "grid.affine_code is 0: its file does not say how it is oriented, so it is "
            "not in MNI space. Use plot_voxel_map instead."
        )
    # nilearn.plotting can be imported without Matplotlib, but is then empty.
    import_extra("matplotlib")
    nilearn_plotting = import_extra("nilearn.plotting")
    overlay_options = _complete_colour_options(style, values, visible_values)

    # nilearn draws zeros as transparent, and by default smooths an oblique grid.
    volume = np.nan_to_num(grid.to_volume(visible_values), posinf=0, neginf=0)
    image = import_extra("nibabel").Nifti1Image(volume, grid.affine_mm)
    image = import_extra("nilearn.image").reorder_img(image, resample="nearest")

    ax = get_or_create_axes(ax, figsize=(8, 3))
    display = nilearn_plotting.plot_glass_brain(
        None, axes=ax, annotate=False, colorbar=False, plot_abs=False
    )
    display.annotate(size=choose_font_size(ax))
    if volume.any():
        display.add_overlay(image, threshold=np.finfo(float).tiny, **overlay_options)
        add_colorbar(display.axes["z"].ax.images[-1], ax, label)
    _attach_projections(display, ax)
    set_title(ax, title, _describe_selection(is_significant, is_outlined=None))
    shrink_axes_to_fit_labels(ax)
    return display


def _attach_projections(display: Any, ax: Any) -> None:
    """Position nilearn's axes relative to `ax`, so that they follow its layout."""
    # The position of ax is final only once it is drawn, so it must be drawn first.
    ax.set_zorder(-1)
    ax.set_box_aspect(0.4)
    for axis_name, (left, width) in _PROJECTION_SPANS.items():
        inset = ax.inset_axes([left, 0, width, 1])
        display.axes[axis_name].ax.set_axes_locator(inset.get_axes_locator())
        inset.remove()


def _validate_mask(mask: ArrayLike | None, grid: VoxelGrid, name: str) -> Array | None:
    if mask is None:
        return None
    indicators = grid.check_values(mask, name)
    if not np.isin(indicators, [0, 1]).all():
        raise ValueError(f"{name} must hold booleans, such as p_values <= 0.05.")
    return indicators.astype(bool)


def _mask_values(values: Array, is_significant: Array | None) -> Array:
    """Replace the values that are not significant by NaN."""
    if is_significant is None:
        return values
    return np.where(is_significant, values, np.nan)


def _describe_selection(is_significant: Array | None, is_outlined: Array | None) -> str:
    """Return a subtitle that counts significant voxels, or reports an empty outline."""
    if is_significant is not None:
        n_significant = np.count_nonzero(is_significant)
        if n_significant == 0:
            return "No significant voxels"
        noun = "voxel" if n_significant == 1 else "voxels"
        return f"{n_significant:,} significant {noun}"
    if is_outlined is not None and not is_outlined.any():
        return "No voxel is outlined"
    return ""


def _describe_clusters(is_significant: Array | None, is_in_cluster: Array) -> str:
    """Return a subtitle that counts the voxels with each kind of significance."""
    if is_significant is None:
        return ""
    n_cluster_only = np.count_nonzero(is_in_cluster & ~is_significant)
    return (
        f"Significant voxels: {np.count_nonzero(is_significant):,} by themselves, "
        f"{n_cluster_only:,} only in a cluster"
    )


def _find_central_voxels(grid: VoxelGrid, is_selected: Array | None) -> Array:
    """Return the voxel nearest to each cluster's centroid, the largest cluster first.

    The result does not depend on the values, so all maps of one finding share slices.
    """
    if is_selected is None:
        return np.empty(0, dtype=int)
    centrality = np.zeros(grid.n_voxels)
    cluster_labels = find_clusters(centrality, grid, is_selected).labels
    coordinates = grid.coordinates[is_selected]
    coordinate_sums = np.column_stack(
        [np.bincount(cluster_labels, weights=column) for column in coordinates.T]
    )
    centroids = coordinate_sums / np.bincount(cluster_labels)[:, None]
    distances = np.linalg.norm(coordinates - centroids[cluster_labels], axis=1)
    centrality[is_selected] = 1 / (1 + distances)
    return find_clusters(centrality, grid, is_selected).peak_indices


def _complete_colour_options(
    style: dict[str, Any], values: Array, visible_values: Array
) -> dict[str, Any]:
    """Add to the user's `style` a colour scale that covers all `visible_values`."""
    finite_values = visible_values[np.isfinite(visible_values)]
    if "norm" in style:
        # ScalarMappable also accepts the name of a scale, such as "log".
        norm = import_extra("matplotlib.cm").ScalarMappable(style["norm"]).norm
        # Otherwise a norm without limits takes them from the first slice alone.
        norm.autoscale_None(finite_values)
        return style | {"norm": norm}
    vmax = style.get("vmax") or np.abs(finite_values).max(initial=0) or 1.0
    return get_colour_options(vmax, is_signed=bool((values < 0).any())) | style
