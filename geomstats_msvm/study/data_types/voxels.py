"""What tensor fields and scalar maps share: findings by cluster, and slices."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from geomstats_msvm._typing import Array
from geomstats_msvm.geometry.voxel_clusters import cluster_table, find_clusters
from geomstats_msvm.geometry.voxel_grid import VoxelGrid
from geomstats_msvm.inference.monte_carlo import ALPHA
from geomstats_msvm.io.tensors.atlas import read_atlas
from geomstats_msvm.learning.geodesic import SeparatingGeodesic
from geomstats_msvm.study.data_types.base import DataType
from geomstats_msvm.study.factor_map import FactorMap
from geomstats_msvm.study.page import Table
from geomstats_msvm.visualization.report import choose_cuts, create_axes
from geomstats_msvm.visualization.voxel_maps import plot_voxel_map

_N_SLICES = 6
CLUSTER_HEADINGS = {
    "n_voxels": "Voxels",
    "volume_mm3": "mm³",
    "peak_value": "Statistic",
    "peak_region": "Peak region",
    "regions": "Regions",
}


@dataclass(kw_only=True)
class VoxelData(DataType):
    """Images on one voxel grid. `grid` is the population that a reader returned.

    `voxel_regions` is None, or the name of each voxel's region from `read_atlas`.
    """

    voxel_regions: Array | None = None

    factor_noun = "voxel"
    neighbours_description = "voxels that share a face"
    significance_marker = "A solid outline"
    cluster_marker = "A dotted outline"
    difference_caption_suffix = " Any outlines are those of the map."

    @property
    def voxel_population(self) -> Any:
        return self.grid

    def match_new_points(self, points: Array, factor_names: Any, grid: Any) -> Array:
        if grid is not None:
            self.grid.check_same_grid(grid, "The study", "new_data")
            if not np.array_equal(grid.mask, self.grid.mask):
                raise ValueError(
                    "new_data has other voxels than the study. Read it with "
                    "reference=study."
                )
        return points

    def make_findings_table(self, factor_map: FactorMap) -> Table:
        """Tabulate the connected sets of marked voxels, the largest first."""
        statistics = factor_map.test.statistics
        is_marked = factor_map.is_marked
        p_values = factor_map.p_values
        if factor_map.tests_clusters:
            p_values = np.minimum(p_values, factor_map.test.p_values_tfce)
        table = cluster_table(
            statistics, self.grid, p_values, alpha=ALPHA, regions=self.voxel_regions
        )
        min_p_values = table.pop("p_value")
        clusters = find_clusters(statistics, self.grid, is_marked)
        end_points = factor_map.end_points[:, is_marked]
        changes = self._summarise_changes(end_points, clusters.labels)
        for heading, values in changes.items():
            table[f"{heading} {factor_map.direction}"] = values

        caption = (
            "Clusters of significant voxels, the largest first, each with its peak in "
            f"world millimetres. Changes are {factor_map.direction}, in the mean over "
            "the cluster."
        )
        if factor_map.tests_clusters:
            is_significant = pd.Series(factor_map.is_significant[is_marked])
            significant_counts = is_significant.groupby(clusters.labels).sum()
            table.insert(1, "Significant by themselves", significant_counts.to_numpy())
            table["Peak p"] = factor_map.p_values[clusters.peak_indices]
            caption += (
                " A cluster's p-value shows that it contains a difference, and not "
                "that each of its voxels differs. The peak's corrected p-value is for "
                "that voxel by itself."
            )
        table["Corrected p"] = min_p_values
        table = table.rename(columns=CLUSTER_HEADINGS).rename_axis("Cluster")
        return Table(data=table, caption=caption)

    def make_cluster_table(self, factor_map: FactorMap) -> Table | None:
        return None

    def _summarise_changes(
        self, end_points: Array, cluster_indices: Array
    ) -> dict[str, Array]:
        """Return each cluster's changes between `end_points`, [2, n_marked, ...]."""
        start_means, end_means = average_by_cluster(end_points, cluster_indices)
        return {"Change": end_means - start_means}

    def draw_map(self, geodesic: SeparatingGeodesic, factor_map: FactorMap) -> Any:
        ax = create_axes()
        plot_voxel_map(
            factor_map.test.statistics,
            self.grid,
            significant=factor_map.is_significant,
            label="Statistic",
            cmap="viridis",
            vmin=0,
            ax=ax,
            **self._get_slice_options(factor_map),
        )
        return ax.figure

    def _get_slice_options(self, factor_map: FactorMap) -> dict[str, Any]:
        """Return the cuts and outlines that all the figures of a study share."""
        is_significant = factor_map.is_significant
        cuts = choose_cuts(
            statistics=factor_map.test.statistics,
            grid=self.grid,
            is_significant=factor_map.is_marked,
            n_cuts=_N_SLICES,
        )
        return {
            "cuts": cuts,
            "outline": is_significant if is_significant.any() else None,
            "in_cluster": factor_map.is_in_cluster,
        }


def read_voxel_regions(atlas: Any, atlas_names: Any, grid: Any) -> Array | None:
    """Validate a study's ``atlas`` options, and return each voxel's region, or None."""
    if atlas is None:
        if atlas_names is not None:
            raise ValueError("atlas_names names the labels of atlas, which is None.")
        return None
    if not isinstance(grid, VoxelGrid):
        raise ValueError(
            "atlas names the regions of voxels, but data is not the result of "
            "read_tensor_population or read_scalar_population."
        )
    return read_atlas(atlas, grid, atlas_names)


def average_by_cluster(voxel_maps: Array, cluster_indices: Array) -> list[Array]:
    """Average each row of [n_maps, n_voxels] over the voxels of each cluster."""
    cluster_sizes = np.bincount(cluster_indices)
    return [
        np.bincount(cluster_indices, weights=voxel_values) / cluster_sizes
        for voxel_values in voxel_maps
    ]
