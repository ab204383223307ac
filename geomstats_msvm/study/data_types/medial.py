"""Medial models: m-reps, whose factors are atoms, and s-reps, whose are spokes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from geomstats_msvm._typing import Array
from geomstats_msvm.geometry.medial.grids import MultiObjectGrid
from geomstats_msvm.geometry.medial.model import as_model
from geomstats_msvm.geometry.medial.surface import implied_surface
from geomstats_msvm.inference.monte_carlo import ALPHA
from geomstats_msvm.learning.alignment import MedialAlignment
from geomstats_msvm.learning.geodesic import SeparatingGeodesic
from geomstats_msvm.study.data_types.base import (
    DataType,
    MapOptions,
    SignificantFactors,
)
from geomstats_msvm.study.data_types.landmarks import LandmarkData
from geomstats_msvm.study.factor_map import FactorMap
from geomstats_msvm.study.phrases import format_count
from geomstats_msvm.visualization.medial import plot_significant_atoms
from geomstats_msvm.visualization.medial_difference import (
    compute_max_surface_change,
    plot_medial_difference,
)
from geomstats_msvm.visualization.report import create_axes


@dataclass(kw_only=True)
class MedialData(DataType):
    """Medial models. Figures label their lengths with `length_unit`."""

    length_unit: str = "model units"

    samples_noun = "medial models"
    screening_description = LandmarkData.screening_description
    map_caption_suffix = LandmarkData.map_caption_suffix

    def __post_init__(self) -> None:
        self.volume_unit = f"cubic {self.length_unit}"
        self._volumes: pd.DataFrame | None = None

    @property
    def map_options(self) -> MapOptions:
        return MapOptions(neighbours=self.grid, regions=self._factor_objects)

    @property
    def _factors_are_atoms(self) -> bool:
        return self.point_shape[0] == self.grid.n_atoms

    @property
    def _factor_objects(self) -> Array | None:
        """The object of each factor, or None if the models have only one object."""
        if not isinstance(self.grid, MultiObjectGrid):
            return None
        if self._factors_are_atoms:
            return self.grid.atom_objects
        return self.grid.spoke_objects

    def fit(self, raw_points: Array, prepared_points: Array, preparation: Any) -> None:
        super().fit(raw_points, prepared_points, preparation)
        self.grid = self.grid or getattr(preparation, "grid_", None)

    def measure_volumes(self, raw_points: Array) -> pd.DataFrame | None:
        """Measure the study's samples on the first call, and keep the result."""
        if self.grid is not None and self._volumes is None:
            rows = [_measure_objects(point, self.grid) for point in raw_points]
            self._volumes = pd.DataFrame(rows)
        return self._volumes

    def describe_volumes(self) -> Iterator[str]:
        if self.grid is not None:
            yield (
                "Volume was measured before alignment, inside a smooth surface through "
                "the spoke tips. It was tested separately by sign flips, in the same "
                "design, and its change has Welch's interval."
            )

    def describe_space(self) -> str:
        factors = format_count(self.point_shape[0], self.factor_noun)
        return f"the space of medial models with {factors}"

    def describe_preparation(self, preparation: Any) -> Iterator[str]:
        if not isinstance(preparation, MedialAlignment):
            yield from super().describe_preparation(preparation)
            return
        removed_effects = "Position and rotation"
        if preparation.scale:
            removed_effects = "Position, size and rotation"
        scope = " from each object" if preparation.by_object else ""
        yield (
            f"{removed_effects} were removed{scope} by generalised Procrustes analysis "
            "(Gower, 1975)."
        )
        n_renumbered = preparation.renumbered_.sum()
        if n_renumbered:
            renumbered_models = format_count(n_renumbered, "model")
            yield f"The grids of {renumbered_models} were renumbered to match."
        if preparation.mirrored == "mirror":
            n_mirrored = preparation.mirrored_.sum()
            yield f"Mirror images ({n_mirrored}) were reflected to match."

    def _list_significant_factors(self, factor_map: FactorMap) -> SignificantFactors:
        table, selection = super()._list_significant_factors(factor_map)
        if self._factor_objects is not None:
            table["Object"] = self._factor_objects[selection]
        if self.grid is not None and not self._factors_are_atoms:
            table["Atom"] = self.grid.spoke_atoms[selection]
            table["Side"] = self.grid.spoke_kinds[selection]
        return SignificantFactors(table=table, selection=selection)

    def measure_change(self, geodesic: SeparatingGeodesic) -> float:
        if self.grid is None:
            return super().measure_change(geodesic)
        return compute_max_surface_change(geodesic, self.grid)

    def draw_difference(
        self, geodesic: SeparatingGeodesic, factor_map: FactorMap | None
    ) -> Any:
        if self.grid is None:
            return super().draw_difference(geodesic, factor_map)
        ax = create_axes()
        plot_medial_difference(
            geodesic, grid=self.grid, unit=self.length_unit, vmax=self.max_change, ax=ax
        )
        return ax.figure

    def draw_map(self, geodesic: SeparatingGeodesic, factor_map: FactorMap) -> Any:
        if self.grid is None:
            return super().draw_map(geodesic, factor_map)
        ax = create_axes()
        midpoint = geodesic.points(geodesic.ends.mean())
        plot_significant_atoms(
            midpoint,
            factor_map.p_values,
            self.grid,
            effect=factor_map.test.corrected_explained_variance,
            in_cluster=factor_map.is_in_cluster,
            label=factor_map.variance_label,
            unit=self.length_unit,
            alpha=ALPHA,
            ax=ax,
        )
        return ax.figure


def _measure_objects(point: Array, grid: Any) -> dict[str, float]:
    """Return the volume of each object of one model, by name."""
    return {
        object_name: implied_surface(object_model).volume
        for object_name, object_model in as_model(point, grid).objects.items()
    }
