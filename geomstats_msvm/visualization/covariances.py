"""A figure of the difference between two classes of covariance matrices."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from geomstats_msvm.numerics.manifold.geometry_kernels.covariance_validation import (
    convert_to_correlations,
)
from geomstats_msvm.visualization._matrix_layout import MatrixLayout
from geomstats_msvm.visualization._style import get_or_create_axes
from geomstats_msvm.visualization.endpoints import (
    compute_endpoints,
    format_change_title,
    get_geodesic,
)


def plot_covariance_change(
    geodesic: Any,
    scores: ArrayLike | None = None,
    *,
    correlation: bool = False,
    channels: Sequence[Any] | None = None,
    networks: Sequence[Any] | None = None,
    unit: str | None = None,
    p_values: ArrayLike | None = None,
    alpha: float = 0.05,
    ax: Any = None,
) -> list[Any]:
    """Plot the matrices at both ends of a geodesic, and the second minus the first.

    Parameters
    ----------
    geodesic, scores
        As for :func:`plot_landmark_change`. The points must be real positive definite
        matrices. Only the class means show how the groups differ in a connection.
    correlation : bool, default=False
        Whether to convert both endpoints to correlation matrices, which excludes
        changes of variance. The diagonal is then blank, so that its ones do not set
        the colour scale.
    channels : sequence of str, optional
        A name for each row. Only names that fit are written, starting with the channels
        that have the most significant edges, so a larger figure holds more.
    networks : sequence of str, optional
        The network of each channel. Channels are grouped by network, in order of first
        appearance, and the columns are labelled with the networks' names.
    unit : str, optional
        The unit of the covariances, for the colour bars.
    p_values : array-like, shape=[n_channels, n_channels], optional
        Corrected p-values of the edges, as from
        :func:`~geomstats_msvm.edge_permutation_test`. Significant edges are circled and
        the others are faded. If there are none, the difference is drawn in grey and its
        title says so.
    alpha : float, default=0.05
        The significance level.
    ax : matplotlib.axes.Axes, or a sequence of three, optional
        The axes to draw on. A single Axes shows only the difference. By default, a new
        figure with three is created.

    Returns
    -------
    images : list of matplotlib.image.AxesImage
        The two endpoints, which share a colour scale, and their difference. For a
        single Axes, the list holds only the difference.

    Examples
    --------
    >>> from geomstats.datasets.utils import load_connectomes
    >>> from geomstats.geometry.spd_matrices import SPDMatrices
    >>> from geomstats_msvm import GeodesicMeanDifference
    >>> X, _, y = load_connectomes()
    >>> means = GeodesicMeanDifference(SPDMatrices(28)).fit(X, y)
    >>> start, end, change = plot_covariance_change(means, correlation=True)
    """
    geodesic = get_geodesic(geodesic)
    endpoints = compute_endpoints(geodesic, scores)
    matrices = endpoints.points
    n_channels = matrices.shape[-1]
    if matrices.shape[1:] != (n_channels, n_channels) or np.iscomplexobj(matrices):
        raise ValueError(
            "The points of geodesic must be real square matrices; got shape "
            f"{matrices.shape[1:]} and dtype {matrices.dtype}."
        )
    if ax is not None and np.size(ax) not in (1, 3):
        raise ValueError("ax must be one axes or three, such as plt.subplots(1, 3)[1].")
    layout = MatrixLayout(
        n_channels, channels=channels, networks=networks, p_values=p_values, alpha=alpha
    )

    if correlation:
        matrices = convert_to_correlations(matrices)
        diagonal_indices = np.arange(n_channels)
        matrices[:, diagonal_indices, diagonal_indices] = np.nan
    quantity = "correlation" if correlation else "covariance"
    unit_suffix = f" ({unit})" if unit and not correlation else ""

    axes = np.ravel(get_or_create_axes(ax, figsize=(14, 4.6), n_columns=3))
    shared_vmax = np.nanmax(np.abs(matrices), initial=0)
    images = []
    for endpoint_index, endpoint_ax in enumerate(axes[:-1]):
        endpoint_image = layout.draw_matrix(
            matrices[endpoint_index],
            endpoint_ax,
            title=endpoints.labels[endpoint_index],
            colorbar_label=f"{quantity.capitalize()}{unit_suffix}",
            vmax=shared_vmax,
            mark_significant=False,
        )
        images.append(endpoint_image)
    difference_image = layout.draw_matrix(
        matrices[1] - matrices[0],
        axes[-1],
        title=format_change_title(geodesic),
        colorbar_label=f"Change in {quantity}{unit_suffix}",
    )
    return [*images, difference_image]
