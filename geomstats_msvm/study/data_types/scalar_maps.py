"""Images with one number in each voxel, such as maps of fractional anisotropy."""

from collections.abc import Iterator
from typing import Any

from geomstats_msvm.learning.geodesic import SeparatingGeodesic
from geomstats_msvm.study.data_types.voxels import VoxelData
from geomstats_msvm.study.phrases import format_count
from geomstats_msvm.visualization.report import create_axes, draw_voxel_change


class ScalarMapData(VoxelData):
    """Scalar maps, whose `grid` is their `ScalarPopulation`."""

    samples_noun = "scalar maps"

    def describe_space(self) -> str:
        return (
            "Euclidean space, with one coordinate for each of "
            f"{self.point_shape[0]:,} voxels"
        )

    def describe_preparation(self, preparation: Any) -> Iterator[str]:
        is_dropped, is_replaced = self.grid.dropped, self.grid.replaced
        if is_replaced.any() or is_dropped.any():
            dropped_voxels = format_count(is_dropped.sum(), "voxel")
            yield (
                f"The mask excluded {dropped_voxels} with too many missing values, and "
                f"{is_replaced.mean():.2%} of the remaining values were missing and "
                "were replaced by their voxel's mean."
            )
        yield from super().describe_preparation(preparation)

    def describe_map_test(self) -> str:
        return "Each voxel was tested by a two-sided score statistic"

    def draw_difference(self, geodesic: SeparatingGeodesic, factor_map: Any) -> Any:
        ax = create_axes()
        slice_options = (
            {} if factor_map is None else self._get_slice_options(factor_map)
        )
        draw_voxel_change(
            geodesic, self.grid, max_change=self.max_change, ax=ax, **slice_options
        )
        return ax.figure
