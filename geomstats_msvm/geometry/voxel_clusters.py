"""Connected regions of significant voxels."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse.csgraph import connected_components

from geomstats_msvm._typing import Array
from geomstats_msvm.exceptions import format_value
from geomstats_msvm.geometry.voxel_grid import VoxelGrid


class Clusters(NamedTuple):
    """Connected components of voxels, numbered from 0 in order of decreasing size."""

    #: The cluster of each selected voxel, shape=[n_selected].
    labels: Array
    #: The index of each cluster's peak among all voxels, shape=[n_clusters].
    peak_indices: Array


def cluster_table(
    values: ArrayLike,
    grid: VoxelGrid,
    p_values: ArrayLike,
    *,
    alpha: float = 0.05,
    regions: ArrayLike | None = None,
) -> pd.DataFrame:
    """List the clusters of significant voxels with their peaks, the largest first.

    A cluster is a set of voxels with ``p_values <= alpha`` that are connected by their
    faces. The table describes a corrected map; it performs no further test.

    Parameters
    ----------
    values, grid
        As for :func:`write_voxel_map`. A peak has the largest absolute value.
    p_values : array-like, shape=[n_voxels]
        Corrected p-values, such as those of :func:`factor_permutation_test`.
    alpha : float
        The significance level.
    regions : array-like, shape=[n_voxels], optional
        The name of each voxel's region, such as the result of :func:`read_atlas`.

    Returns
    -------
    table : pandas.DataFrame
        One row for each cluster, numbered from 1, and no row if nothing is
        significant. The columns are ``n_voxels``, ``volume_mm3``, the peak's world
        coordinates ``x``, ``y`` and ``z`` in millimetres, its ``peak_value``, and the
        cluster's smallest ``p_value``. With ``regions``, ``peak_region`` is that of the
        peak, and ``regions`` lists the percentage of the cluster in each region.

    Examples
    --------
    >>> grid = VoxelGrid(np.ones((4, 1, 1)), np.diag([2, 2, 2, 1]))
    >>> cluster_table([4, 0, 3, -5], grid, [0.02, 0.9, 0.04, 0.01]).loc[1].to_dict()
    ... # doctest: +NORMALIZE_WHITESPACE
    {'n_voxels': 2.0, 'volume_mm3': 16.0, 'x': 6.0, 'y': 0.0, 'z': 0.0,
     'peak_value': -5.0, 'p_value': 0.01}
    """
    values = grid.check_values(values, "values")
    p_values = grid.check_values(p_values, "p_values")
    is_significant = find_significant(p_values, alpha)
    clusters = find_clusters(values, grid, is_significant)

    n_clusters = len(clusters.peak_indices)
    voxel_counts = np.bincount(clusters.labels, minlength=n_clusters)
    first_row, second_row, third_row = grid.affine_mm[:3, :3]
    voxel_volume = abs(np.cross(first_row, second_row) @ third_row)
    peak_coordinates = grid.coordinates[clusters.peak_indices]
    min_p_values = pd.Series(p_values[is_significant]).groupby(clusters.labels).min()
    table = pd.DataFrame(
        {
            "n_voxels": voxel_counts,
            "volume_mm3": voxel_counts * voxel_volume,
            "x": peak_coordinates[:, 0],
            "y": peak_coordinates[:, 1],
            "z": peak_coordinates[:, 2],
            "peak_value": values[clusters.peak_indices],
            "p_value": min_p_values.to_numpy(),
        },
        index=pd.RangeIndex(1, n_clusters + 1, name="cluster"),
    )
    if regions is not None:
        regions = np.asarray(regions, dtype=object)
        if regions.shape != values.shape:
            raise ValueError(
                f"regions must have shape {values.shape}, one name for each voxel of "
                f"the mask, but has shape {regions.shape}."
            )
        regions_by_cluster = pd.Series(regions[is_significant]).groupby(clusters.labels)
        table["peak_region"] = regions[clusters.peak_indices]
        table["regions"] = [
            _format_region_percentages(members) for _, members in regions_by_cluster
        ]
    return table


def _format_region_percentages(voxel_regions: pd.Series) -> str:
    """List the regions by their part of the voxels, as in "fornix (80%); ..."."""
    fractions = voxel_regions.value_counts(normalize=True, dropna=False)
    return "; ".join(
        f"{region} ({'<1%' if fraction < 0.005 else format(fraction, '.0%')})"
        for region, fraction in fractions.items()
    )


def find_significant(p_values: Array, alpha: float) -> Array:
    """Validate both arguments, and return ``p_values <= alpha``. NaN gives False."""
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must lie between 0 and 1, not {format_value(alpha)}.")
    if np.any((p_values < 0) | (p_values > 1)):
        raise ValueError("p_values must lie between 0 and 1.")
    return p_values <= alpha


def find_clusters(values: Array, grid: VoxelGrid, is_selected: Array) -> Clusters:
    """Find the face-connected components of the selected voxels, and their peaks.

    `values` and `is_selected` have shape [n_voxels]. A peak has the largest absolute
    value in its cluster. Of two clusters of equal size, the higher peak comes first.
    """
    voxel_indices = np.flatnonzero(is_selected)
    selected_grid = grid.with_mask(grid.to_volume(is_selected, background=0))
    _, labels = connected_components(selected_grid.adjacency(), directed=False)

    magnitudes = np.abs(values[voxel_indices])
    magnitude_order = np.argsort(-magnitudes, kind="stable")
    _, first_ranks = np.unique(labels[magnitude_order], return_index=True)
    peaks = magnitude_order[first_ranks]

    cluster_order = np.lexsort((-magnitudes[peaks], -np.bincount(labels)))
    cluster_ranks = cluster_order.argsort()
    return Clusters(
        labels=cluster_ranks[labels], peak_indices=voxel_indices[peaks[cluster_order]]
    )
