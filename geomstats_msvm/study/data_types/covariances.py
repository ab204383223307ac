"""Covariance and correlation matrices."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from geomstats_msvm._typing import Array
from geomstats_msvm.exceptions import format_truncated_list
from geomstats_msvm.inference.edges import (
    compute_edge_entries,
    convert_entries_to_matrices,
)
from geomstats_msvm.inference.monte_carlo import ALPHA
from geomstats_msvm.learning.geodesic import SeparatingGeodesic
from geomstats_msvm.study.data_types.base import (
    DataType,
    MapOptions,
    SignificantFactors,
)
from geomstats_msvm.study.factor_map import FactorMap
from geomstats_msvm.visualization.endpoints import format_change_title
from geomstats_msvm.visualization.report import create_axes, draw_edge_differences


@dataclass(kw_only=True)
class CovarianceData(DataType):
    """Covariance matrices, whose map has an entry for each pair of channels.

    `networks` and `connections` are as in `compare_groups`.
    """

    networks: Any = None
    connections: str = "correlation"

    factor_noun = "connection"
    region_noun = "Networks"
    neighbours_description = "entries that share a channel"
    significance_marker = "A ring"
    cluster_marker = "A dot"

    @property
    def map_options(self) -> MapOptions:
        return MapOptions(regions=self.networks, connections=self.connections)

    def fit(self, raw_points: Array, prepared_points: Array, preparation: Any) -> None:
        diagonals = np.diagonal(prepared_points, axis1=1, axis2=2)
        self._has_unit_diagonal = np.allclose(diagonals, 1)
        if self._has_unit_diagonal:
            self.samples_noun = "correlation matrices"
        else:
            self.samples_noun = "covariance matrices"
            self.map_caption_suffix = " The diagonal shows the channels' log variances."

    def describe_space(self) -> str:
        n_channels = self.point_shape[0]
        return (
            f"the space of {n_channels}×{n_channels} positive definite matrices, under "
            f"{self._describe_metric()}"
        )

    def describe_map_test(self) -> str:
        tested_values = f"Each {self.connections} (as Fisher's z)"
        if not self._has_unit_diagonal:
            tested_values += " and each log variance"
        return f"{tested_values} was tested"

    def format_significant_count(self, is_significant: Array) -> str:
        upper_triangle = np.triu_indices_from(is_significant, k=1)
        count_text = super().format_significant_count(is_significant[upper_triangle])
        n_variances = np.trace(is_significant)
        if n_variances:
            count_text += f" and {n_variances} of {len(is_significant)} variances"
        return count_text

    def _list_significant_factors(self, factor_map: FactorMap) -> SignificantFactors:
        rows, columns = np.nonzero(np.triu(factor_map.is_significant))
        channel_labels = self.get_factor_labels(self.point_shape[0])
        other_channels = np.where(
            rows == columns, "(its log variance)", channel_labels[columns]
        )
        changes = _compute_entry_changes(factor_map)[rows, columns]
        change_heading = f"Change in Fisher's z {factor_map.direction}"
        table = pd.DataFrame(
            {"With": other_channels, change_heading: changes},
            index=pd.Index(channel_labels[rows], name="Channel"),
        )
        return SignificantFactors(table=table, selection=(rows, columns))

    def _describe_cluster(self, factor_map: FactorMap, is_member: Array) -> str:
        """Name the channels with the most connections in a cluster."""
        channel_labels = self.get_factor_labels(len(is_member))
        connection_counts = pd.Series(is_member.sum(axis=0), index=channel_labels)
        connection_counts = connection_counts[connection_counts > 0]
        sorted_counts = connection_counts.sort_values(ascending=False, kind="stable")
        channel_texts = [str(label) for label in sorted_counts.index]
        return f"among channels {format_truncated_list(channel_texts)}"

    def measure_change(self, geodesic: SeparatingGeodesic) -> float:
        return self._find_max_change(self._compute_geodesic_changes(geodesic))

    def _measure_effect(self, factor_map: FactorMap) -> float:
        return self._find_max_change(_compute_entry_changes(factor_map))

    def _find_max_change(self, changes: Array) -> float:
        return np.nanmax(np.abs(self._mask_constant_diagonal(changes)))

    def _mask_constant_diagonal(self, changes: Array) -> Array:
        """Replace the log variances of correlation matrices with NaN."""
        if self._has_unit_diagonal and self.connections == "correlation":
            return np.where(np.eye(len(changes)), np.nan, changes)
        return changes

    def _compute_geodesic_changes(self, geodesic: SeparatingGeodesic) -> Array:
        """Compute the change in each tested entry between the ends of a geodesic."""
        end_points = geodesic.points(geodesic.ends)
        start_entries, end_entries = compute_edge_entries(end_points, self.connections)
        return convert_entries_to_matrices(end_entries - start_entries)

    def draw_difference(
        self, geodesic: SeparatingGeodesic, factor_map: FactorMap | None
    ) -> Any:
        changes = self._compute_geodesic_changes(geodesic)
        return self._draw_changes(changes, format_change_title(geodesic))

    def draw_effect(self, geodesic: SeparatingGeodesic, factor_map: Any) -> Any:
        changes = _compute_entry_changes(factor_map)
        return self._draw_changes(changes, _format_effect_title(factor_map))

    def draw_map(self, geodesic: SeparatingGeodesic, factor_map: FactorMap) -> Any:
        return self._draw_changes(
            _compute_entry_changes(factor_map),
            _format_effect_title(factor_map),
            p_values=factor_map.p_values,
            is_in_cluster=factor_map.is_in_cluster,
        )

    def _draw_changes(
        self,
        changes: Array,
        title: str,
        *,
        p_values: Array | None = None,
        is_in_cluster: Array | None = None,
    ) -> Any:
        ax = create_axes()
        changes = self._mask_constant_diagonal(changes)
        colour_bar_label = f"Change in Fisher's z of the {self.connections}"
        if not np.isnan(changes.diagonal()).all():
            colour_bar_label += "\n(diagonal: in log variance)"
        draw_edge_differences(
            changes,
            title=title,
            label=colour_bar_label,
            channels=self.factor_names,
            networks=self.networks,
            p_values=p_values,
            alpha=ALPHA,
            is_in_cluster=is_in_cluster,
            vmax=self.max_change,
            ax=ax,
        )
        return ax.figure


def _format_effect_title(factor_map: FactorMap) -> str:
    return f"{factor_map.difference_title}\nChange {factor_map.direction}"


def _compute_entry_changes(factor_map: FactorMap) -> Array:
    """Return the change in each tested entry, of shape [n_channels, n_channels]."""
    # The test holds the difference of each later level from the first level.
    later_levels = factor_map.test.differences
    first_level = np.zeros_like(later_levels[:1])
    all_levels = np.concatenate([first_level, later_levels])
    start_values, end_values = all_levels[factor_map.level_indices]
    return end_values - start_values
