"""How the deviations of each data type are tabulated and drawn."""

from operator import itemgetter
from typing import Any, override

import numpy as np
import pandas as pd

from geomstats_msvm._typing import Array
from geomstats_msvm.geometry.tensor_measures import (
    fractional_anisotropy,
    mean_diffusivity,
)
from geomstats_msvm.geometry.voxel_clusters import cluster_table, find_clusters
from geomstats_msvm.geometry.voxel_grid import VoxelGrid
from geomstats_msvm.inference.monte_carlo import ALPHA
from geomstats_msvm.learning.classifiers import GeodesicMeanDifference
from geomstats_msvm.learning.geodesic import SeparatingGeodesic
from geomstats_msvm.study.data_types.covariances import CovarianceData
from geomstats_msvm.study.data_types.landmarks import LandmarkData
from geomstats_msvm.study.data_types.medial import MedialData
from geomstats_msvm.study.data_types.voxels import CLUSTER_HEADINGS
from geomstats_msvm.study.normative.results import DeviationResults
from geomstats_msvm.study.page import CaptionedFigure
from geomstats_msvm.visualization import deviations as drawing
from geomstats_msvm.visualization.deviations import ValueMap


class FactorView:
    """The deviations of points in any space, listed and drawn factor by factor.

    A method's `index` is the position of a sample in the result.
    """

    map_caption = "Colour marks those that deviate."
    table_caption = "The deviations, the strongest first."

    def __init__(self, result: DeviationResults) -> None:
        self.result = result
        self.data_type: Any = result.controls.data_type

    @property
    def count_heading(self) -> str:
        """The heading of a column that counts the deviating factors."""
        return f"{self.data_type.factor_noun.capitalize()}s that deviate"

    def count_factors(self, mask: Array) -> int:
        """Count the factors in a mask that has the shape of one map."""
        return int(mask.sum())

    def list_factors(self, mask: Array) -> tuple[pd.DataFrame, Any]:
        """Return a table that names the masked factors, and their index in a map."""
        labels = self.data_type.get_factor_labels(len(mask))
        heading = self.data_type.factor_noun.capitalize()
        return pd.DataFrame(index=pd.Index(labels[mask], name=heading)), mask

    def tabulate_sample(self, index: int) -> pd.DataFrame:
        """Tabulate the flagged factors of one sample."""
        result = self.result
        table, selection = self.list_factors(result.is_flagged[index])
        for heading, values in self._compute_measures(index).items():
            table[heading] = values[selection]
        table["z-score"] = result.z_scores[index][selection]
        table["Corrected p"] = result.factor_p_values_fwer[index][selection]
        if result.factor_p_values_tfce is not None:
            table["Corrected p of its cluster"] = result.factor_p_values_tfce[index][
                selection
            ]
        return table.sort_values("z-score", key=np.abs, ascending=False, kind="stable")

    def _compute_measures(self, index: int) -> dict[str, Array]:
        """Return maps of the expected and observed values, if factors are numbers."""
        result = self.result
        if result.points.shape != result.z_scores.shape or self.data_type.space:
            return {}
        return {
            "Expected": result.expected_points[index],
            "Observed": result.points[index],
        }

    def tabulate_cohort(self) -> pd.DataFrame:
        """Tabulate how many samples are flagged at each factor, the most first."""
        counts = self.result.deviation_counts
        table, selection = self.list_factors(counts > 0)
        table["Samples"] = counts[selection]
        if self.result.factor_p_values_tfce is not None:
            table["By itself"] = self.result.is_significant.sum(axis=0)[selection]
        return table.sort_values("Samples", ascending=False, kind="stable")

    def draw_comparison(self, index: int) -> dict[str, CaptionedFigure]:
        """Return figures of a sample and its expected point, by name.

        Each caption continues a sentence that starts with the sample's name.
        """
        return {}

    def draw_map(self, value_map: ValueMap, point: Array) -> Any:
        """Return a figure of a map, which may be laid over `point`."""
        return drawing.draw_factor_map(
            value_map,
            names=self.data_type.get_factor_labels(len(value_map.values)),
            factor_noun=self.data_type.factor_noun,
        )

    def _make_geodesic(self, index: int) -> SeparatingGeodesic:
        """Make the geodesic from a sample's expected point to the sample."""
        end_points = [self.result.expected_points[index], self.result.points[index]]
        # With one point per class, this classifier's geodesic joins the two points.
        classifier = GeodesicMeanDifference(self.data_type.space)
        classifier.fit(np.array(end_points), ["the norm", "the sample"])
        geodesic = classifier.separating_geodesic("the norm", "the sample")
        geodesic.title = "The sample beside its norm"
        return geodesic


class LandmarkView(FactorView):
    """Landmarks, which are drawn on the expected shape."""

    map_caption = FactorView.map_caption + LandmarkData.map_caption_suffix

    @override
    def draw_comparison(self, index: int) -> dict[str, CaptionedFigure]:
        figure = drawing.draw_shape_pair(
            self._make_geodesic(index),
            names=self.data_type.get_factor_labels(self.data_type.point_shape[0]),
            edges=self.data_type.edges,
        )
        caption = "arrows lead from the expected shape to the sample's."
        return {"norm": CaptionedFigure(figure, caption)}

    @override
    def draw_map(self, value_map: ValueMap, point: Array) -> Any:
        return drawing.draw_landmark_map(
            value_map,
            shape=point,
            names=self.data_type.get_factor_labels(len(point)),
            edges=self.data_type.edges,
        )


class MedialView(FactorView):
    """Atoms or spokes, which are drawn on the expected surface."""

    map_caption = (
        "Colour marks those that deviate by themselves, and pale blue any that only "
        f"belong to a deviating cluster.{MedialData.map_caption_suffix}"
    )

    @override
    def draw_comparison(self, index: int) -> dict[str, CaptionedFigure]:
        figure = self.data_type.draw_difference(self._make_geodesic(index), None)
        caption = "the expected surface beside the sample's."
        return {"norm": CaptionedFigure(figure, caption)}

    @override
    def draw_map(self, value_map: ValueMap, point: Array) -> Any:
        return drawing.draw_medial_map(
            value_map, point, self.data_type.grid, unit=self.data_type.length_unit
        )


class CovarianceView(FactorView):
    """Connections, and the channels' variances on the diagonal."""

    map_caption = "A ring marks those that deviate. The diagonal is the log variances."
    count_heading = "Connections and variances that deviate"

    @override
    def count_factors(self, mask: Array) -> int:
        return int(np.triu(mask).sum())

    @override
    def list_factors(self, mask: Array) -> tuple[pd.DataFrame, Any]:
        rows, columns = np.nonzero(np.triu(mask))
        labels = self.data_type.get_factor_labels(len(mask))
        other_channels = np.where(rows == columns, "(its variance)", labels[columns])
        index = pd.Index(labels[rows], name="Channel")
        return pd.DataFrame({"With": other_channels}, index=index), (rows, columns)

    @override
    def draw_comparison(self, index: int) -> dict[str, CaptionedFigure]:
        expected_figure, observed_figure = drawing.draw_correlation_pair(
            expected=self.result.expected_points[index],
            observed=self.result.points[index],
            channels=self.data_type.factor_names,
            networks=self.data_type.networks,
        )
        return {
            "norm": CaptionedFigure(expected_figure, "the expected correlations."),
            "observed": CaptionedFigure(observed_figure, "its own correlations."),
        }

    @override
    def draw_map(self, value_map: ValueMap, point: Array) -> Any:
        return drawing.draw_edge_map(
            value_map,
            channels=self.data_type.factor_names,
            networks=self.data_type.networks,
        )


class VoxelView(FactorView):
    """Voxels, which are listed as clusters and drawn as slices."""

    map_caption = (
        "Colour marks the deviating clusters, and an outline the voxels that deviate "
        "by themselves."
    )
    table_caption = (
        "The deviating clusters, the largest first, each with its peak in world "
        "millimetres, and the number of its voxels that deviate by themselves."
    )

    @override
    def tabulate_sample(self, index: int) -> pd.DataFrame:
        result = self.result
        z_scores, is_flagged = result.z_scores[index], result.is_flagged[index]
        p_values = result.factor_p_values_fwer[index]
        if result.factor_p_values_tfce is not None:
            p_values = np.minimum(p_values, result.factor_p_values_tfce[index])
        table = self._tabulate_clusters(z_scores, p_values, peak_heading="Peak z-score")

        clusters = find_clusters(z_scores, self.data_type.grid, is_flagged).labels + 1
        is_significant = pd.Series(result.is_significant[index, is_flagged])
        table.insert(1, "By themselves", is_significant.groupby(clusters).sum())
        for heading, values in self._describe_clusters(index, clusters).items():
            table[heading] = values
        table["Corrected p"] = table.pop("p_value")
        return table

    def _describe_clusters(self, index: int, clusters: Array) -> dict[str, pd.Series]:
        """Return further columns, given the cluster of each flagged voxel."""
        is_flagged = self.result.is_flagged[index]
        return {
            heading: pd.Series(values[is_flagged]).groupby(clusters).mean()
            for heading, values in self._compute_measures(index).items()
        }

    @override
    def tabulate_cohort(self) -> pd.DataFrame:
        counts = self.result.deviation_counts
        table = self._tabulate_clusters(
            counts, np.where(counts > 0, 0.0, 1.0), peak_heading="Samples at the peak"
        )
        clusters = find_clusters(counts, self.data_type.grid, counts > 0).labels + 1
        flags = pd.DataFrame(self.result.is_flagged[:, counts > 0].T)
        table["Samples anywhere in it"] = flags.groupby(clusters).any().sum(axis=1)
        return table.drop(columns="p_value").astype({"Samples at the peak": int})

    def _tabulate_clusters(
        self, values: Array, p_values: Array, peak_heading: str
    ) -> pd.DataFrame:
        table = cluster_table(
            values,
            self.data_type.grid,
            p_values,
            alpha=ALPHA,
            regions=self.data_type.voxel_regions,
        )
        headings = CLUSTER_HEADINGS | {"peak_value": peak_heading}
        return table.rename(columns=headings).rename_axis("Cluster")

    @override
    def draw_map(self, value_map: ValueMap, point: Array) -> Any:
        return drawing.draw_voxel_map(value_map, self.data_type.grid)


class TensorView(VoxelView):
    """Tensor fields, whose clusters deviate in size, shape or orientation."""

    table_caption = (
        f"{VoxelView.table_caption} The changes in FA and mean diffusivity (MD) are "
        "from the norm to the sample, and include any difference in overall size."
    )

    def _describe_clusters(self, index: int, clusters: Array) -> dict[str, pd.Series]:
        result: Any = self.result
        is_flagged = result.is_flagged[index]
        changes = _compute_tensor_changes(
            result.expected_points[index, is_flagged], result.points[index, is_flagged]
        )
        # A cluster has the type whose voxels have the largest sum of squared z-scores.
        evidence = pd.Series(result.z_scores[index, is_flagged] ** 2)
        voxel_types = result.deviation_types[index, is_flagged]
        type_evidence = evidence.groupby([clusters, voxel_types]).sum()
        strongest_keys = type_evidence.groupby(level=0).idxmax()
        mean_changes = pd.DataFrame(changes).groupby(clusters).mean()
        return {"Deviates in": strongest_keys.map(itemgetter(1)), **mean_changes}

    @override
    def draw_comparison(self, index: int) -> dict[str, CaptionedFigure]:
        figure = drawing.draw_tensor_pair(
            expected=self.result.expected_points[index],
            observed=self.result.points[index],
            grid=self.data_type.grid,
            centre_voxel=int(self.result.z_scores[index].argmax()),
        )
        caption = (
            "its tensors in colour, and the expected ones as outlines, around the "
            "largest z-score."
        )
        return {"norm": CaptionedFigure(figure, caption)}


class UngriddedTensorView(FactorView):
    """Tensors whose positions are unknown, which are listed one by one."""

    def _compute_measures(self, index: int) -> dict[str, Array]:
        result: Any = self.result
        changes = _compute_tensor_changes(
            result.expected_points[index], result.points[index]
        )
        return {"Deviates in": result.deviation_types[index], **changes}


def _compute_tensor_changes(expected: Array, observed: Array) -> dict[str, Array]:
    """Compute the changes in FA and in mean diffusivity, by heading."""
    diffusivity_ratios = mean_diffusivity(observed) / mean_diffusivity(expected)
    return {
        "Change in FA": fractional_anisotropy(observed)
        - fractional_anisotropy(expected),
        "Change in MD (%)": 100 * (diffusivity_ratios - 1),
    }


def make_view(result: DeviationResults) -> FactorView:
    """Return the view that suits the data type of a result."""
    data_type = result.controls.data_type
    if isinstance(data_type.grid, VoxelGrid):
        return TensorView(result) if result.has_tensors else VoxelView(result)
    if result.has_tensors:
        return UngriddedTensorView(result)
    if isinstance(data_type, CovarianceData):
        return CovarianceView(result)
    if isinstance(data_type, LandmarkData):
        return LandmarkView(result)
    if isinstance(data_type, MedialData) and data_type.grid is not None:
        return MedialView(result)
    return FactorView(result)
