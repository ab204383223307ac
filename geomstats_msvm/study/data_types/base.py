"""The data type of points in any space, which the other data types specialise."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from geomstats_msvm._typing import Array, Space
from geomstats_msvm.exceptions import format_truncated_list, format_value
from geomstats_msvm.inference.shares import factor_shares
from geomstats_msvm.learning.geodesic import SeparatingGeodesic
from geomstats_msvm.numerics.manifold.validation import resolve_space
from geomstats_msvm.study.factor_map import FactorMap
from geomstats_msvm.study.page import CaptionedFigure, Table
from geomstats_msvm.study.phrases import format_count, format_estimator
from geomstats_msvm.visualization.report import (
    create_axes,
    draw_change,
    draw_significant_factors,
)

_METRIC_DESCRIPTIONS = {
    "SPDAffineMetric": "the affine-invariant metric",
    "SPDLogEuclideanMetric": "the log-Euclidean metric",
}


class MapOptions(NamedTuple):
    """The options of `mean_test` that a data type determines."""

    neighbours: Any = None
    regions: Any = None
    connections: str = "correlation"


class SignificantFactors(NamedTuple):
    """A table with a row for each significant factor.

    `selection` is the NumPy index that picks those rows from an array of the map.
    """

    table: pd.DataFrame
    selection: Any


@dataclass(kw_only=True)
class DataType:
    """How a study prepares, describes, tabulates and draws one type of data.

    Attributes
    ----------
    space : Manifold, class or None
        The space of the points. None is Euclidean. `fit` instantiates a class.
    point_shape : tuple of int
        The shape of one point.
    factor_names : list or None
        The names of the landmarks, channels or columns in tables and figures.
    input_factor_names : sequence or None
        Their names in the input data, by which new data are matched to the study.
    grid : medial grid, VoxelGrid or None
        The layout that defines which factors are neighbours.
    max_change : float or None
        The limit of the scale in figures of a change, which `share_scale` sets. With
        None, each figure has its own.
    """

    space: Space | None
    point_shape: tuple[int, ...]
    factor_names: Any = None
    input_factor_names: Any = None
    grid: Any = None
    max_change: float | None = None

    # Fragments of the report's sentences, which subclasses override.
    samples_noun = "samples"
    region_noun = "Object"
    volume_unit = "cubic model units"
    screening_description = "outliers and duplicates"
    neighbours_description = "adjacent atoms or spokes"
    significance_marker = "Colour"
    cluster_marker = "Pale blue"
    difference_caption_suffix = ""
    map_caption_suffix = ""

    @property
    def factor_noun(self) -> str:
        """The word for one entry of the map, such as "landmark" or "voxel"."""
        default_noun = "feature" if self.space is None else "factor"
        return getattr(self.space, "element_name", default_noun)

    @property
    def map_options(self) -> MapOptions:
        """The options of the test of each factor."""
        return MapOptions(neighbours=self.grid)

    @property
    def voxel_population(self) -> Any:
        """The population that a reader of voxels takes as ``reference``, or None."""
        return None

    def validate_points(self, raw_points: Array) -> None:
        """Raise ValueError for input on which a later step would fail less clearly."""

    def fit(self, raw_points: Array, prepared_points: Array, preparation: Any) -> None:
        """Store what depends on the points or on the fitted `preparation`, if any."""
        self.space = resolve_space(self.space, prepared_points)

    def match_new_points(self, points: Array, factor_names: Any, grid: Any) -> Array:
        """Return new points with their columns or landmarks in the study's order."""
        if factor_names is None or self.input_factor_names is None:
            return points
        factor_indices = pd.Index(factor_names).get_indexer(self.input_factor_names)
        if factor_indices.min() < 0:
            missing_name = self.input_factor_names[factor_indices.argmin()]
            raise ValueError(
                f"new_data lacks the {self.factor_noun} {format_value(missing_name)} "
                "of the study."
            )
        return points[:, factor_indices]

    def get_factor_labels(self, n_factors: int) -> Array:
        """Return the names of the factors or channels, or else their indices."""
        if self.factor_names is not None and len(self.factor_names) == n_factors:
            return np.array(self.factor_names, dtype=object)
        return np.array(range(n_factors), dtype=object)

    def measure_volumes(self, raw_points: Array) -> pd.DataFrame | None:
        """Return each sample's volume, by object, or None if the points have none."""
        return None

    def describe_space(self) -> str:
        """Name the space, for the methods paragraph."""
        if self.space is None:
            dimensions = format_count(self.point_shape[0], "dimension")
            return f"Euclidean space of {dimensions}"
        return (
            f"a {type(self.space).__name__} of dimension {self.space.dim}, under "
            f"{self._describe_metric()}"
        )

    def _describe_metric(self) -> str:
        base_space: Any = getattr(self.space, "base_manifold", None) or self.space
        metric_name = type(base_space.metric).__name__
        return _METRIC_DESCRIPTIONS.get(metric_name, f"geomstats' {metric_name}")

    def describe_preparation(self, preparation: Any) -> Iterator[str]:
        """Yield sentences on what the fitted `preparation`, if any, did."""
        if preparation is not None:
            yield f"The samples were prepared by {format_estimator(preparation)}."

    def describe_volumes(self) -> Iterator[str]:
        """Yield sentences on how any volumes were measured and tested."""
        yield from ()

    def describe_map_test(self) -> str:
        """Return the start of a sentence on how each factor was tested."""
        return f"Each {self.factor_noun} was tested by a shrunken Hotelling statistic"

    def format_significant_count(self, is_significant: Array) -> str:
        """Count the significant factors, as in "3 of 40 landmarks"."""
        all_factors = format_count(len(is_significant), self.factor_noun)
        return f"{is_significant.sum():,} of {all_factors}"

    def make_findings_table(self, factor_map: FactorMap) -> Table:
        """Tabulate the factors that are significant by themselves, strongest first."""
        table, selection = self._list_significant_factors(factor_map)
        table["Statistic"] = factor_map.test.statistics[selection]
        explained_variance = factor_map.test.corrected_explained_variance
        table["Explained variance"] = explained_variance[selection]
        table["Corrected p"] = factor_map.p_values[selection]
        sorted_table = table.sort_values("Statistic", ascending=False, kind="stable")
        caption = (
            f"Each {self.factor_noun} that is significant by itself, the strongest "
            f"first, with the proportion of its variance that {factor_map.term_name} "
            "can explain, corrected for chance."
        )
        if self.factor_names is None:
            first_label = self.get_factor_labels(n_factors=1)[0]
            caption += f" Numbering starts at {first_label}."
        return Table(data=sorted_table, caption=caption)

    def make_cluster_table(self, factor_map: FactorMap) -> Table | None:
        """Tabulate any significant clusters, unless the findings are those clusters."""
        if not factor_map.is_in_cluster.any():
            return None
        clusters = factor_map.test.clusters
        member_texts = [
            self._describe_cluster(factor_map, factor_map.test.cluster_labels == label)
            for label in clusters.index
        ]
        columns = {
            f"{self.factor_noun.capitalize()}s": clusters["n_factors"],
            "Significant by themselves": clusters["n_significant_factors"],
            "Location": member_texts,
            "Corrected p": clusters["p_value"],
        }
        return Table(
            data=pd.DataFrame(columns).rename_axis("Cluster"),
            caption="The significant clusters. Each contains a difference, but its "
            f"{self.factor_noun}s need not all differ.",
        )

    def _describe_cluster(self, factor_map: FactorMap, is_member: Array) -> str:
        """Name the strongest members of a cluster."""
        member_labels = self.get_factor_labels(len(is_member))[is_member]
        strength_order = np.argsort(-factor_map.test.statistics[is_member])
        member_names = [str(label) for label in member_labels[strength_order]]
        return f"{self.factor_noun}s {format_truncated_list(member_names)}"

    def _list_significant_factors(self, factor_map: FactorMap) -> SignificantFactors:
        is_significant = factor_map.is_significant
        factor_labels = self.get_factor_labels(len(factor_map.p_values))
        heading = self.factor_noun.capitalize()
        table = pd.DataFrame(
            index=pd.Index(factor_labels[is_significant], name=heading)
        )
        has_scalar_factors = factor_map.end_points.shape[1:] == is_significant.shape
        if has_scalar_factors:
            start_values, end_values = factor_map.end_points[:, is_significant]
            table[f"Change {factor_map.direction}"] = end_values - start_values
        return SignificantFactors(table=table, selection=is_significant)

    def share_scale(
        self,
        geodesics: Sequence[SeparatingGeodesic],
        factor_map: FactorMap | None = None,
    ) -> Self:
        """Return a copy that draws all these changes, and the map's, on one scale."""
        changes = [self.measure_change(geodesic) for geodesic in geodesics]
        if factor_map is not None:
            changes.append(self._measure_effect(factor_map))
        scaled_data_type = copy(self)
        scaled_data_type.max_change = max(changes, default=0) or None
        return scaled_data_type

    def measure_change(self, geodesic: SeparatingGeodesic) -> float:
        """Return the largest value that `draw_difference` shows on its scale."""
        if len(self.point_shape) > 1:
            # Proportions of the change are comparable without a common limit.
            return 0
        start_point, end_point = geodesic.points(geodesic.ends)
        return np.abs(end_point - start_point).max()

    def _measure_effect(self, factor_map: FactorMap) -> float:
        """Return the largest value that `draw_effect` takes from the map, if any."""
        return 0

    def draw_difference(
        self, geodesic: SeparatingGeodesic, factor_map: FactorMap | None
    ) -> Any:
        """Return a figure of the change along a geodesic, or None if there is none."""
        ax = create_axes()
        if len(self.point_shape) == 1:
            start_point, end_point = geodesic.points(geodesic.ends)
            changes = end_point - start_point
            x_label, y_label = "Coordinate", "Change"
        elif factor_map is not None:
            changes = factor_shares(geodesic)
            x_label, y_label = self.factor_noun.capitalize(), "Proportion of change"
        else:
            return None
        draw_change(
            geodesic,
            changes=changes,
            names=self.get_factor_labels(len(changes)),
            xlabel=x_label,
            ylabel=y_label,
            max_change=self.max_change,
            ax=ax,
        )
        return ax.figure

    def draw_effect(
        self, geodesic: SeparatingGeodesic, factor_map: FactorMap | None
    ) -> Any:
        """Return a figure of the change that the map tests, or None."""
        return self.draw_difference(geodesic, factor_map)

    def draw_measures(
        self, geodesic: SeparatingGeodesic, factor_map: FactorMap | None
    ) -> dict[str, CaptionedFigure]:
        """Return figures of that change in derived measures, by name."""
        return {}

    def draw_map(self, geodesic: SeparatingGeodesic, factor_map: FactorMap) -> Any:
        """Return a figure of the significant factors, at the geodesic's midpoint."""
        ax = create_axes()
        draw_significant_factors(
            statistics=factor_map.test.statistics,
            is_significant=factor_map.is_significant,
            is_cluster_only=factor_map.is_cluster_only,
            names=self.get_factor_labels(len(factor_map.p_values)),
            xlabel=self.factor_noun.capitalize(),
            ax=ax,
        )
        return ax.figure
