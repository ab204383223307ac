"""Sen's two-class examples on the sphere and the cylinder."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from geomstats_msvm._typing import Array
from geomstats_msvm.datasets._labels import make_two_class_labels


def make_sphere_example(
    n_samples: int | tuple[int, int] = (20, 40), random_state: Any = None
) -> tuple[Array, Array]:
    """Simulate two classes on the sphere for which the base point matters.

    Class 0 is a thin band along the meridian through (1, 0, 0). Class 1 is a
    widening strip along the equator that starts beside the band. A line separates
    them in the tangent space at the mean of class 0. At the mean of all the data,
    the band's image curves around the strip, and no line does.

    Parameters
    ----------
    n_samples, random_state
        As for :func:`make_ellipsoids`.

    Returns
    -------
    X : ndarray, shape (n_samples, 3)
        Points of ``Hypersphere(2)``.
    y : ndarray, shape (n_samples,)

    References
    ----------
    After Sen (2008), Classification on Manifolds, Figure 2.2.

    Examples
    --------
    >>> X, y = make_sphere_example(random_state=0)
    >>> X.shape
    (60, 3)
    """
    y = make_two_class_labels(n_samples)
    rng = check_random_state(random_state)
    # Each point's coordinates along its band or strip, and across it.
    along = _space_evenly_by_class(y)
    across = rng.rand(len(y)) - 0.5
    longitudes = np.where(y == 1, 0.15 + 1.9 * along**0.8, 0.08 * across)
    latitudes = np.where(y == 1, (0.2 + along) * across, 2.8 * (along - 0.5))
    complex_xy = np.cos(latitudes) * np.exp(1j * longitudes)
    return np.column_stack([complex_xy.real, complex_xy.imag, np.sin(latitudes)]), y


def make_cylinder_example(
    n_samples: int | tuple[int, int] = (15, 15), random_state: Any = None
) -> tuple[Array, Array]:
    """Simulate two classes on a cylinder for which geodesic distance matters.

    Class 1 extends across the angle pi. If the cylinder is cut there and unrolled,
    its last few points lie at the far edge, nearer to the mean of class 0. By
    geodesic distance every point is nearest to the mean of its own class.

    The parameters are as for :func:`make_ellipsoids`. After Sen (2008), Figure 2.1.

    Returns
    -------
    X : ndarray, shape (n_samples, 3)
        The cosine and sine of the angle, and the height: points of
        ``ProductManifold([Hypersphere(1), Euclidean(1)], point_ndim=1)``.
    y : ndarray, shape (n_samples,)

    Examples
    --------
    >>> X, y = make_cylinder_example(random_state=0)
    >>> X.shape
    (30, 3)
    """
    y = make_two_class_labels(n_samples)
    rng = check_random_state(random_state)
    first_angles = np.where(y == 1, 1.7, -1.0)
    angles = first_angles + 1.6 * _space_evenly_by_class(y)
    heights = rng.uniform(-0.7, 0.7, len(y)) + 0.4 * y
    return np.column_stack([np.cos(angles), np.sin(angles), heights]), y


def _space_evenly_by_class(y: Array) -> Array:
    """Space each class evenly over [0, 1], so that every seed shows the effect."""
    return np.concatenate([np.linspace(0, 1, size) for size in np.bincount(y)])
