"""The two points between which the figures draw a slope or an interaction."""

from typing import Any

import numpy as np
import pandas as pd

from geomstats_msvm.design.formula import Effect
from geomstats_msvm.design.regression import BlockRegression
from geomstats_msvm.design.term import Term
from geomstats_msvm.inference.screened_samples import ScreenedSamples
from geomstats_msvm.learning.classifiers import GeodesicMeanDifference
from geomstats_msvm.learning.geodesic import SeparatingGeodesic


def estimate_effect_ends(
    effect: Effect, term: Term, screened_samples: ScreenedSamples
) -> tuple[GeodesicMeanDifference, SeparatingGeodesic]:
    """Estimate the points at the two extreme levels of a slope or an interaction.

    Return a model whose control points they are, and the geodesic between them.
    """
    point_set = screened_samples.point_set
    residual_columns = term.nuisance_regression.compute_residuals(term.columns)
    regression = BlockRegression(term.blocks, residual_columns)
    if effect.variables.shape[1] == 1:
        columns = term.columns - term.columns.mean(axis=0)
    else:
        # An interaction is displayed as what it adds to its main effects.
        columns = residual_columns
    level_means = pd.DataFrame(columns).groupby(term.levels).transform("mean")
    level_columns = level_means.to_numpy()

    # One end is the fitted value farthest from the mean, the other farthest from that.
    feature_slopes = regression.compute_slopes(term.average_samples(point_set.features))
    fitted_values = level_columns @ feature_slopes
    first_end = np.linalg.norm(fitted_values, axis=1).argmax()
    second_end = np.linalg.norm(
        fitted_values - fitted_values[first_end], axis=1
    ).argmax()
    end_indices = [first_end, second_end]
    end_variables = effect.variables.iloc[term.first_sample_indices[end_indices]]
    end_variables = end_variables.set_axis(end_indices)
    end_variables = end_variables.sort_values(list(effect.variables))
    end_names = [_format_level(level) for level in end_variables.to_dict("records")]
    if end_names[0] == end_names[1]:
        end_names = [f"{effect.name} low", f"{effect.name} high"]

    tangent_space = point_set.tangent_space
    slopes = regression.compute_slopes(term.average_samples(tangent_space.coordinates))
    end_rows = tangent_space.exp(level_columns[end_variables.index] @ slopes)
    end_points = tangent_space.operations.decode_rows(end_rows)
    means = GeodesicMeanDifference(point_set.space).fit(end_points, end_names)
    geodesic = means.separating_geodesic(end_names[0], end_names[1])
    return means, geodesic


def _format_level(values_by_variable: dict[str, Any]) -> str:
    """Format a level of an effect, such as "sex F, age 61.5"."""
    descriptions = []
    for variable, value in values_by_variable.items():
        value_text = f"{value:.4g}" if isinstance(value, float) else f"{value}"
        descriptions.append(f"{variable} {value_text}")
    return ", ".join(descriptions)
