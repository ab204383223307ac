"""The directions in which the samples vary most, computed without their labels."""

from typing import NamedTuple

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.learning.classifiers import GeodesicMeanDifference
from geomstats_msvm.learning.geodesic import SeparatingGeodesic
from geomstats_msvm.learning.point_sets import TangentPointSet

_N_AXES = 2
# A singular value under this fraction of the largest one is rounding error.
_SINGULAR_VALUE_RTOL = 1e-8


class PrincipalAxes(NamedTuple):
    """The first two principal components in the tangent space at the mean.

    Attributes
    ----------
    scores : ndarray, shape=[n_samples, 2]
        The coordinates of each sample on the axes.
    shares : ndarray, shape=[2]
        The proportion of the variance along each axis.
    geodesics : list of SeparatingGeodesic
        Each axis, from the lowest to the highest score of a sample that is not a stray.
    """

    scores: Array
    shares: Array
    geodesics: list[SeparatingGeodesic]


def compute_principal_axes(point_set: TangentPointSet) -> PrincipalAxes | None:
    """Compute the axes by an SVD; None if the samples vary in under two directions."""
    features = point_set.features[~point_set.is_stray]
    _, singular_values, right_vectors = np.linalg.svd(features, full_matrices=False)
    if len(singular_values) < _N_AXES:
        return None
    if singular_values[_N_AXES - 1] <= _SINGULAR_VALUE_RTOL * singular_values[0]:
        return None

    # Make each axis positively skewed, so that its sign is independent of sample order.
    axes = right_vectors[:_N_AXES]
    third_moments = np.sum((axes @ features.T) ** 3, axis=1)
    axes = axes * np.copysign(1, third_moments)[:, None]

    tangent_axes = point_set.span.expand(axes)
    axis_scores = axes @ features.T
    geodesics = []
    for index in range(_N_AXES):
        geodesic = _make_axis_geodesic(
            point_set, tangent_axes[index], axis_scores[index]
        )
        geodesic.title = f"Principal axis {index + 1}"
        geodesics.append(geodesic)
    return PrincipalAxes(
        scores=point_set.features @ axes.T,
        shares=singular_values[:_N_AXES] ** 2 / (singular_values @ singular_values),
        geodesics=geodesics,
    )


def _make_axis_geodesic(
    point_set: TangentPointSet, tangent_axis: Array, scores: Array
) -> SeparatingGeodesic:
    """Return the geodesic between the points at the lowest and highest `scores`."""
    end_vectors = np.outer([scores.min(), scores.max()], tangent_axis)
    end_points = point_set.operations.decode_rows(
        point_set.tangent_space.exp(end_vectors)
    )
    # With one point per class, this classifier's geodesic joins the two points.
    classifier = GeodesicMeanDifference(point_set.space)
    classifier.fit(end_points, ["low end", "high end"])
    return classifier.separating_geodesic("low end", "high end")
