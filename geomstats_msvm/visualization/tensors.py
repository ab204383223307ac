"""Figures of diffusion tensor fields: maps of a change, and glyphs."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from geomstats_msvm._typing import Array
from geomstats_msvm.exceptions import format_value
from geomstats_msvm.geometry.tensor_measures import (
    axial_diffusivity,
    fractional_anisotropy,
    is_positive_definite,
    mean_diffusivity,
    radial_diffusivity,
)
from geomstats_msvm.geometry.voxel_grid import VoxelGrid
from geomstats_msvm.visualization._decorations import (
    add_colorbar,
    add_ellipses,
    set_title,
)
from geomstats_msvm.visualization._slice_axes import (
    compute_slice_limits,
    configure_slice_axes,
)
from geomstats_msvm.visualization._slices import VoxelSlice, select_cuts
from geomstats_msvm.visualization._style import (
    get_colour_options,
    get_or_create_axes,
    shrink_axes_to_fit_labels,
)
from geomstats_msvm.visualization.endpoints import (
    compute_endpoints,
    format_change_title,
    get_geodesic,
)
from geomstats_msvm.visualization.voxel_maps import plot_voxel_map

_DIFFUSIVITY_FUNCTIONS = {
    "md": mean_diffusivity,
    "rd": radial_diffusivity,
    "ad": axial_diffusivity,
}
_COLORBAR_LABELS = {
    "fa": "Change in FA",
    "md": "Change in MD (%)",
    "rd": "Change in RD (%)",
    "ad": "Change in AD (%)",
    "distance": "Distance",
}
# The minimum default vmax, so that rounding error does not look like a change.
_MIN_VMAX = 1e-3
# A glyph whose length is at this quantile of its slice fills one voxel.
_FULL_GLYPH_QUANTILE = 0.75


class _Ellipses(NamedTuple):
    """Diameters in mm and angles in degrees, each of shape [n_fields, n_pixels]."""

    major_diameters: Array
    minor_diameters: Array
    angles: Array


def plot_tensor_difference(
    geodesic: Any,
    grid: VoxelGrid,
    measure: str = "fa",
    *,
    scores: ArrayLike | None = None,
    ax: Any = None,
    **options: Any,
) -> Any:
    """Plot a map of the difference between class means, or of a classifier's direction.

    Parameters
    ----------
    geodesic, scores
        As for :func:`plot_landmark_change`. The points must have shape
        [n_voxels, 3, 3]. Only the class means show how the groups differ in a voxel.
    grid, measure, ax, **options
        As for :func:`plot_tensor_change`.

    Returns
    -------
    image : as for :func:`plot_voxel_map`

    Examples
    --------
    >>> from geomstats_msvm import GeodesicMeanDifference, make_tensor_fields
    >>> population, y, _ = make_tensor_fields(lesion="size", random_state=0)
    >>> means = GeodesicMeanDifference(population.space).fit(population.tensors, y)
    >>> images = plot_tensor_difference(means, population, "rd", cuts=6)
    """
    geodesic = get_geodesic(geodesic)
    start_field, end_field = compute_endpoints(geodesic, scores).points
    if start_field.shape != (grid.n_voxels, 3, 3):
        raise ValueError(
            f"The points of geodesic must be fields of the grid's {grid.n_voxels:,} "
            f"tensors; got shape {start_field.shape}."
        )
    title = format_change_title(geodesic)
    if scores is not None:
        low_score, high_score = np.sort(scores)
        title += f" (scores {low_score:+.2g} to {high_score:+.2g})"
    options.setdefault("title", title)
    return plot_tensor_change(start_field, end_field, grid, measure, ax=ax, **options)


def plot_tensor_change(
    start: ArrayLike,
    end: ArrayLike,
    grid: VoxelGrid,
    measure: str = "fa",
    *,
    ax: Any = None,
    **options: Any,
) -> Any:
    """Plot a map of the change between two tensor fields.

    Parameters
    ----------
    start, end : array-like, shape=[n_voxels, 3, 3]
        For example two subjects, or two points of a geodesic.
    measure : {"fa", "md", "rd", "ad", "distance"}
        ``"fa"`` is the FA of ``end`` minus that of ``start``. ``"md"``, ``"rd"`` and
        ``"ad"`` are the changes in mean, radial and axial diffusivity, as percentages
        of their values in ``start``. ``"distance"`` is the affine-invariant distance,
        which is the only measure that shows a change of orientation.
    grid, ax, **options
        As for :func:`plot_voxel_map`, for example ``significant`` and ``cuts``.

    Returns
    -------
    image : as for :func:`plot_voxel_map`

    Examples
    --------
    >>> from geomstats_msvm import make_tensor_fields
    >>> population, _, _ = make_tensor_fields(lesion="size", random_state=0)
    >>> control, patient = population.tensors[[0, -1]]
    >>> image = plot_tensor_change(control, patient, population, "md")
    """
    start = grid.check_values(start, "start", (3, 3))
    end = grid.check_values(end, "end", (3, 3))
    changes = compute_tensor_changes(start, end, measure)

    max_change = np.abs(changes[np.isfinite(changes)]).max(initial=_MIN_VMAX)
    colour_options = get_colour_options(
        options.get("vmax") or max_change, is_signed=measure != "distance"
    )
    if "norm" in options:
        # Matplotlib rejects vmin and vmax together with a norm.
        colour_options = {"cmap": colour_options["cmap"]}
    options = {"label": _COLORBAR_LABELS[measure]} | colour_options | options
    return plot_voxel_map(changes, grid, ax=ax, **options)


def plot_tensor_glyphs(
    tensors: ArrayLike,
    grid: VoxelGrid,
    *,
    overlay: ArrayLike | None = None,
    axis: str | int | None = None,
    index: int | None = None,
    cut: float | None = None,
    ax: Any = None,
) -> list[Any]:
    """Plot each tensor of a slice as an ellipse, coloured by its FA.

    The ellipse is the projection onto the slice of the ellipsoid whose semi-axes are
    the tensor's eigenvalues. Tensors are first rotated into world axes, from the axes
    that ``grid.order`` implies. All ellipses share one scale, on which the upper
    quartile of their lengths fills a voxel. Larger ones, such as those of fluid, are
    shrunk to fit.

    Parameters
    ----------
    tensors : array-like, shape=[n_voxels, 3, 3]
        The field to draw.
    overlay : array-like, shape=[n_voxels, 3, 3], optional
        A second field, drawn as black outlines on the same scale.
    grid, axis, index, ax
        As for :func:`plot_voxel_map`.
    cut : float, optional
        The slice's coordinate in millimetres, as an alternative to ``index``. By
        default the slice passes through the mask's median voxel.

    Returns
    -------
    glyphs : list of matplotlib.collections.EllipseCollection
        The ellipses of ``tensors``, followed by those of ``overlay`` if it is given.

    Examples
    --------
    >>> from geomstats_msvm import make_tensor_fields
    >>> population, _, _ = make_tensor_fields(random_state=0)
    >>> control, patient = population.tensors[[0, -1]]
    >>> filled, outlined = plot_tensor_glyphs(control, population, overlay=patient)
    """
    fields = [grid.check_values(tensors, "tensors", (3, 3))]
    if overlay is not None:
        fields.append(grid.check_values(overlay, "overlay", (3, 3)))
    cuts = select_cuts(
        grid, axis=axis, index=index, cuts=None if cut is None else [cut]
    )
    (position,) = cuts.positions
    voxel_slice = VoxelSlice(grid, cuts.world_axis, position)

    index_pixels = voxel_slice.extract_pixels(grid.to_volume(np.arange(grid.n_voxels)))
    is_in_mask = ~np.isnan(index_pixels)
    voxel_indices = index_pixels[is_in_mask].astype(int)
    slice_tensors = np.nan_to_num(
        [field[voxel_indices] for field in fields], nan=0, posinf=0, neginf=0
    )
    tensor_to_world = grid.rotation @ grid.tensor_axes
    ellipses = _compute_ellipses(
        slice_tensors,
        projection=np.delete(tensor_to_world, cuts.world_axis, axis=0),
        pixel_size=np.linalg.norm(voxel_slice.affine[:2, :2], axis=0).min(),
    )

    ax = get_or_create_axes(ax)
    centres = voxel_slice.convert_to_world(np.argwhere(is_in_mask))
    glyphs = [
        add_ellipses(
            ax,
            centres,
            widths=ellipses.major_diameters[field_index],
            heights=ellipses.minor_diameters[field_index],
            angles=ellipses.angles[field_index],
        )
        for field_index in range(len(fields))
    ]
    anisotropy = fractional_anisotropy(slice_tensors[0])
    glyphs[0].set(array=anisotropy, cmap="viridis", clim=(0, 1))
    if overlay is not None:
        glyphs[1].set(facecolor="none", edgecolor="black", linewidth=0.7)

    configure_slice_axes(ax, cuts, compute_slice_limits([grid], cuts.world_axis))
    set_title(ax, f"{cuts.format_position(position)} mm")
    add_colorbar(glyphs[0], ax, "FA")
    shrink_axes_to_fit_labels(ax)
    return glyphs


def _compute_ellipses(
    tensors: Array, *, projection: Array, pixel_size: float
) -> _Ellipses:
    """Project the ellipsoids of `tensors`, shape=[n_fields, n_pixels, 3, 3].

    `projection` has shape [2, 3]. The axes of the projected ellipsoid of a tensor D are
    the left singular vectors and the singular values of ``projection @ D``.
    """
    directions, lengths, _ = np.linalg.svd(projection @ tensors, full_matrices=False)
    major_lengths = lengths[..., 0].max(axis=0)
    typical_length = np.quantile(major_lengths, _FULL_GLYPH_QUANTILE)
    full_lengths = np.maximum(major_lengths, typical_length).clip(np.finfo(float).tiny)
    diameters = pixel_size * lengths / full_lengths[:, None]
    return _Ellipses(
        major_diameters=diameters[..., 0],
        minor_diameters=diameters[..., 1],
        angles=np.degrees(np.arctan2(directions[..., 1, 0], directions[..., 0, 0])),
    )


def compute_tensor_changes(start: Array, end: Array, measure: str) -> Array:
    """Compute `measure` in each voxel, with NaN where it is undefined."""
    if not isinstance(measure, str) or measure not in _COLORBAR_LABELS:
        raise ValueError(
            "measure must be 'fa', 'md', 'rd', 'ad' or 'distance', not "
            f"{format_value(measure)}."
        )
    if measure == "fa":
        return fractional_anisotropy(end) - fractional_anisotropy(start)
    if measure == "distance":
        return _compute_affine_invariant_distances(start, end)
    compute_diffusivity = _DIFFUSIVITY_FUNCTIONS[measure]
    start_diffusivity = compute_diffusivity(start)
    denominators = np.where(start_diffusivity > 0, start_diffusivity, np.nan)
    return 100 * (compute_diffusivity(end) / denominators - 1)


def _compute_affine_invariant_distances(start: Array, end: Array) -> Array:
    """Compute the distances, with NaN where a tensor is not positive definite."""
    is_valid = is_positive_definite(start) & is_positive_definite(end)
    whitening = np.linalg.inv(np.linalg.cholesky(start[is_valid]))
    whitened_end = whitening @ end[is_valid] @ whitening.swapaxes(1, 2)
    log_eigenvalues = np.log(np.linalg.eigvalsh(whitened_end))
    distances = np.full(len(start), np.nan)
    distances[is_valid] = np.linalg.norm(log_eigenvalues, axis=1)
    return distances
