"""Diffusion tensor fields."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.geometry.tensor_measures import (
    fractional_anisotropy,
    mean_diffusivity,
)
from geomstats_msvm.learning.geodesic import SeparatingGeodesic
from geomstats_msvm.study.data_types.voxels import VoxelData, average_by_cluster
from geomstats_msvm.study.factor_map import FactorMap
from geomstats_msvm.study.page import CaptionedFigure
from geomstats_msvm.study.phrases import format_count
from geomstats_msvm.visualization.report import create_axes
from geomstats_msvm.visualization.tensors import (
    compute_tensor_changes,
    plot_tensor_difference,
)

_MEASURE_NAMES = {"fa": "fractional anisotropy", "md": "mean diffusivity"}


class TensorData(VoxelData):
    """Diffusion tensor fields, whose `grid` is their `TensorPopulation`."""

    samples_noun = "diffusion tensor fields"
    screening_description = "outliers, flipped axes and duplicates"
    difference_caption_suffix = (
        " Colour is the distance between the tensors."
        + VoxelData.difference_caption_suffix
    )

    def describe_space(self) -> str:
        return (
            "the space of 3×3 positive definite matrices in each of "
            f"{self.point_shape[0]:,} voxels, under {self._describe_metric()}"
        )

    def describe_preparation(self, preparation: Any) -> Iterator[str]:
        is_dropped, is_replaced = self.grid.dropped, self.grid.replaced
        if is_replaced.any() or is_dropped.any():
            dropped_voxels = format_count(is_dropped.sum(), "voxel")
            yield (
                f"The mask excluded {dropped_voxels} with too many invalid tensors, "
                f"and {is_replaced.mean():.2%} of the remaining tensors were invalid "
                "and were imputed."
            )
        yield from super().describe_preparation(preparation)

    def _summarise_changes(
        self, end_points: Array, cluster_indices: Array
    ) -> dict[str, Array]:
        start_fa, end_fa = average_by_cluster(
            fractional_anisotropy(end_points), cluster_indices
        )
        start_md, end_md = average_by_cluster(
            mean_diffusivity(end_points), cluster_indices
        )
        return {
            "Change in FA": end_fa - start_fa,
            "Change in MD (%)": 100 * (end_md / start_md - 1),
        }

    def measure_change(self, geodesic: SeparatingGeodesic) -> float:
        start_field, end_field = geodesic.points(geodesic.ends)
        return np.nanmax(compute_tensor_changes(start_field, end_field, "distance"))

    def draw_difference(self, geodesic: SeparatingGeodesic, factor_map: Any) -> Any:
        options = {} if self.max_change is None else {"vmax": self.max_change}
        return self._draw_measure(geodesic, factor_map, "distance", **options)

    def draw_measures(
        self, geodesic: SeparatingGeodesic, factor_map: Any
    ) -> dict[str, CaptionedFigure]:
        return {
            f"means_{measure}": CaptionedFigure(
                figure=self._draw_measure(geodesic, factor_map, measure),
                caption=f"The change in {measure_name} {factor_map.direction}. This "
                "measure does not depend on orientation.",
            )
            for measure, measure_name in _MEASURE_NAMES.items()
        }

    def _draw_measure(
        self,
        geodesic: SeparatingGeodesic,
        factor_map: FactorMap,
        measure: str,
        **options: Any,
    ) -> Any:
        ax = create_axes()
        options |= self._get_slice_options(factor_map)
        plot_tensor_difference(geodesic, self.grid, measure, ax=ax, **options)
        return ax.figure
