"""Closed outlines."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.geometry.outlines import OutlineSpace
from geomstats_msvm.learning.geodesic import SeparatingGeodesic
from geomstats_msvm.learning.outlines import OutlineAlignment
from geomstats_msvm.study.data_types.base import DataType, MapOptions
from geomstats_msvm.study.data_types.landmarks import LandmarkData
from geomstats_msvm.study.factor_map import FactorMap
from geomstats_msvm.visualization.landmarks import choose_magnification
from geomstats_msvm.visualization.outlines import (
    draw_significant_points,
    plot_outline_change,
)
from geomstats_msvm.visualization.report import create_axes


@dataclass(kw_only=True)
class OutlineData(LandmarkData):
    """Closed outlines. Once they are aligned, their points serve as landmarks."""

    edges: Any = "closed"

    samples_noun = "outlines"
    factor_noun = "point"
    screening_description = DataType.screening_description
    neighbours_description = "adjacent points of the outline"
    map_caption_suffix = " Alignment distributes a local change over the whole outline."

    @property
    def map_options(self) -> MapOptions:
        return MapOptions(neighbours=OutlineSpace(self.point_shape[0]).neighbours)

    def validate_points(self, raw_points: Array) -> None:
        """Do nothing, since the space rejects an outline with a missing point."""

    def describe_space(self) -> str:
        return (
            f"the space of closed outlines of {self.point_shape[0]} points, up to "
            "position, size, rotation, starting point and direction, in which each "
            "Fourier coefficient is weighted by the square root of its frequency"
        )

    def describe_preparation(self, preparation: Any) -> Iterator[str]:
        if isinstance(preparation, OutlineAlignment):
            yield (
                "Each outline was aligned with the mean outline, whose points are "
                "numbered anticlockwise."
            )
        else:
            yield from DataType.describe_preparation(self, preparation)

    def draw_difference(
        self, geodesic: SeparatingGeodesic, factor_map: FactorMap | None
    ) -> Any:
        ax = create_axes()
        magnification = None
        if self.max_change is not None:
            magnification = choose_magnification(self.max_change)
        plot_outline_change(geodesic, magnification=magnification, ax=ax)
        return ax.figure

    def draw_map(self, geodesic: SeparatingGeodesic, factor_map: FactorMap) -> Any:
        ax = create_axes()
        explained_variance = factor_map.test.corrected_explained_variance
        draw_significant_points(
            geodesic.points(geodesic.ends.mean()),
            np.where(factor_map.is_significant, explained_variance, np.nan),
            is_cluster_only=factor_map.is_cluster_only,
            label=factor_map.variance_label,
            ax=ax,
        )
        return ax.figure
