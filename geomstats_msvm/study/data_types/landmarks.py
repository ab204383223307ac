"""Landmark configurations."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.io.landmarks.population import MIN_SPECIMENS_PER_LANDMARK
from geomstats_msvm.learning.geodesic import SeparatingGeodesic
from geomstats_msvm.learning.landmarks import LandmarkPreparation
from geomstats_msvm.study.data_types.base import DataType
from geomstats_msvm.study.factor_map import FactorMap
from geomstats_msvm.study.phrases import format_count
from geomstats_msvm.visualization.landmarks import (
    choose_magnification,
    compute_relative_displacement,
    plot_landmark_change,
)
from geomstats_msvm.visualization.report import (
    create_axes,
    draw_significant_landmarks,
    validate_edges,
)

# Between the closely spaced landmarks of an outline, a deformation grid oscillates.
_MAX_LANDMARKS_FOR_GRID = 40


@dataclass(kw_only=True)
class LandmarkData(DataType):
    """Landmark configurations. Figures join the pairs of landmarks in `edges`.

    If the space includes size, that is one more factor after the landmarks.
    """

    edges: Any = None

    samples_noun = "landmark configurations"
    factor_noun = "landmark"
    screening_description = "outliers, mirror images and duplicates"
    map_caption_suffix = (
        " Superimposition distributes a local change over the whole shape."
    )

    def __post_init__(self) -> None:
        validate_edges(self.edges, self.point_shape[0])

    @property
    def _has_size(self) -> bool:
        return getattr(self.space, "size", False)

    def validate_points(self, raw_points: Array) -> None:
        specimen_counts = np.isfinite(raw_points[..., 0]).sum(axis=0)
        min_count = min(MIN_SPECIMENS_PER_LANDMARK, len(raw_points) / 2)
        landmark_labels = self.get_factor_labels(len(specimen_counts))
        rare_labels = landmark_labels[specimen_counts < min_count].tolist()
        if rare_labels:
            raise ValueError(
                f"data: too few specimens have the landmarks {rare_labels} to estimate "
                f"them in the others. Pass data.drop({rare_labels}), where data is the "
                "result of read_landmarks."
            )

    def fit(self, raw_points: Array, prepared_points: Array, preparation: Any) -> None:
        self._n_missing_per_specimen = np.isnan(raw_points[..., 0]).sum(axis=1)

    def get_factor_labels(self, n_factors: int) -> Array:
        landmark_names = self.factor_names or range(1, self.point_shape[0] + 1)
        all_labels = [*np.array(landmark_names).tolist(), "size"]
        return np.array(all_labels[:n_factors], dtype=object)

    def describe_space(self) -> str:
        n_landmarks, dim = self.point_shape
        description = f"the shape space of {n_landmarks} landmarks in {dim} dimensions"
        if self._has_size:
            description += ", with log centroid size"
        return f"{description} (Kendall, 1984)"

    def describe_preparation(self, preparation: Any) -> Iterator[str]:
        sentence = "Superimposition removed position, rotation and size"
        if self._has_size:
            sentence += ", whose logarithm was kept as one more coordinate"
        yield f"{sentence}."
        if not isinstance(preparation, LandmarkPreparation):
            yield from super().describe_preparation(preparation)
            return
        n_missing = self._n_missing_per_specimen.sum()
        if n_missing:
            n_specimens = int(np.count_nonzero(self._n_missing_per_specimen))
            yield (
                f"In {format_count(n_specimens, 'specimen')}, "
                f"{format_count(n_missing, 'missing landmark')} in all had to be "
                "estimated by a thin-plate spline from the mean shape (Gunz et al., "
                "2009)."
            )
        if preparation.mirror:
            yield "Mirror images were reflected to match the majority."

    def format_significant_count(self, is_significant: Array) -> str:
        n_landmarks = self.point_shape[0]
        count_text = super().format_significant_count(is_significant[:n_landmarks])
        if is_significant[n_landmarks:].any():
            count_text += " and in size"
        return count_text

    def measure_change(self, geodesic: SeparatingGeodesic) -> float:
        return compute_relative_displacement(geodesic.points(geodesic.ends))

    def draw_difference(
        self, geodesic: SeparatingGeodesic, factor_map: FactorMap | None
    ) -> Any:
        n_landmarks, dim = self.point_shape
        axes = create_axes(n_columns=dim - 1)
        magnification = None
        if self.max_change is not None:
            magnification = choose_magnification(self.max_change)
        plot_landmark_change(
            geodesic,
            grid=dim == 2 and n_landmarks <= _MAX_LANDMARKS_FOR_GRID,
            edges=self.edges,
            magnification=magnification,
            numbers=self.get_factor_labels(n_landmarks),
            ax=axes,
        )
        return np.ravel(axes)[0].figure

    def draw_map(self, geodesic: SeparatingGeodesic, factor_map: FactorMap) -> Any:
        axes = create_axes(n_columns=self.point_shape[1] - 1)
        explained_variance = np.where(
            factor_map.is_significant,
            factor_map.test.corrected_explained_variance,
            np.nan,
        )
        draw_significant_landmarks(
            shape=geodesic.points(geodesic.ends.mean()),
            explained_variance=explained_variance,
            names=self.get_factor_labels(len(explained_variance)),
            edges=self.edges,
            is_cluster_only=factor_map.is_cluster_only,
            label=factor_map.variance_label,
            ax=axes,
        )
        return np.ravel(axes)[0].figure
