"""The proportion of a fitted separating direction that lies in each factor."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from geomstats_msvm._typing import Array
from geomstats_msvm.design.labels import encode_categories
from geomstats_msvm.design.validation import resolve_class_pair
from geomstats_msvm.exceptions import format_value
from geomstats_msvm.inference.models import get_geodesic_classifier
from geomstats_msvm.learning.geodesic import SeparatingGeodesic
from geomstats_msvm.numerics.manifold.tangent_space import TangentSpace


def factor_shares(
    model: Any,
    classes: tuple[Any, Any] | None = None,
    *,
    regions: ArrayLike | None = None,
) -> Array | pd.Series:
    r"""Split the separating direction among atoms, spokes, landmarks or voxels.

    If :math:`v` is the velocity of the separating geodesic and :math:`v_j` its part in
    factor :math:`j`, the share is :math:`|v_j|^2 / |v|^2`. Lengths are those of the
    model's metric, which ``balance_factors`` changes. Shares describe the classifier;
    :func:`factor_permutation_test` says which differences are more than noise.

    Parameters
    ----------
    model : estimator or SeparatingGeodesic
        A fitted classifier that has a separating geodesic, or a fitted pipeline or
        parameter search around one.
    classes : pair of labels, optional
        The classes whose direction is split. By default the shares are averaged over
        all pairs of classes.
    regions : array-like, shape=[n_factors], optional
        A label for each factor, such as its object or its region in an atlas.

    Returns
    -------
    shares : ndarray, shape=[n_factors]
        They sum to 1. The factors of Euclidean space are its coordinates. Given
        ``regions``, a pandas Series holds each region's total instead.

    Examples
    --------
    >>> from geomstats_msvm import GeodesicMeanDifference
    >>> model = GeodesicMeanDifference().fit([[0, 0], [3, 4]], ["a", "b"])
    >>> factor_shares(model)
    array([0.36, 0.64])
    """
    pair_shares = []
    for geodesic in _list_geodesics(model, classes):
        tangent_space = make_midpoint_tangent_space(geodesic)
        start_vector, end_vector = tangent_space.coordinates
        direction = end_vector - start_vector
        pair_shares.append(compute_factor_proportions(tangent_space, direction))
    mean_shares = np.mean(pair_shares, axis=0)
    if regions is None:
        return mean_shares
    region_indices, region_names = encode_regions(regions, len(mean_shares))
    region_shares = np.bincount(region_indices, weights=mean_shares)
    return pd.Series(region_shares, index=region_names, name="share")


def _list_geodesics(
    model: Any, classes: tuple[Any, Any] | None
) -> list[SeparatingGeodesic]:
    """Return the separating geodesic of `classes`, or else of every class pair."""
    if isinstance(model, SeparatingGeodesic):
        return [model]
    classifier = get_geodesic_classifier(model)
    check_is_fitted(classifier)
    if classes is None:
        class_pairs = list(combinations(classifier.classes_.tolist(), 2))
    else:
        class_pairs = [resolve_class_pair(classes, classifier.classes_)]
    return [
        classifier.separating_geodesic(first_class, second_class)
        for first_class, second_class in class_pairs
    ]


def make_midpoint_tangent_space(
    geodesic: SeparatingGeodesic, full_basis: bool = False
) -> TangentSpace:
    """Return the tangent space at a geodesic's midpoint, which favours neither class.

    Its ``coordinates``, of shape [2, n_coordinates], are the logs of the two ends.
    """
    start_position, end_position = geodesic.ends
    if start_position == end_position:
        first_class, second_class = geodesic.classes
        raise ValueError(
            f"model has no direction from class {format_value(first_class)} to class "
            f"{format_value(second_class)}: its fit does not separate them. Check the "
            "labels, or increase C."
        )
    operations = geodesic.operations
    positions = [geodesic.ends.mean(), start_position, end_position]
    rows = operations.encode_points(geodesic.points(positions))
    midpoint_row, end_rows = rows[0], rows[1:]
    return TangentSpace(operations, midpoint_row, end_rows, full_basis=full_basis)


def compute_factor_proportions(
    tangent_space: TangentSpace, tangent_vec: Array
) -> Array:
    """Return each factor's proportion of a vector's squared norm; zeros if that is 0.

    `tangent_vec` has shape [n_coordinates], and the result has shape [n_factors].
    """
    squared_norms = np.bincount(
        tangent_space.factor_indices,
        weights=tangent_vec**2,
        minlength=tangent_space.operations.n_factors,
    )
    return squared_norms / (squared_norms.sum() or 1)


def encode_regions(
    regions: Any, n_factors: int, name: str = "regions", item: str = "factor"
) -> tuple[Array, pd.Index]:
    """Return each factor's region index, and the regions in order of first appearance.

    Error messages call the parameter `name`, and each of its entries an `item`.
    """
    sorted_names, sorted_indices = encode_categories(regions, name, n_factors, item)
    region_indices, appearance_order = pd.factorize(sorted_indices)
    return region_indices, pd.Index(sorted_names[appearance_order].tolist())
