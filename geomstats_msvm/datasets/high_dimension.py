"""Simulated classes for the theory of high dimensions and few samples."""

from collections.abc import Sequence
from numbers import Integral
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.signal import lfilter

from geomstats_msvm._typing import Array
from geomstats_msvm.exceptions import format_value


class _SampleDistributions(NamedTuple):
    """The label and the Gaussian parameters of each sample."""

    #: Shape [n_samples].
    labels: Array
    #: Shape [n_samples, n_factors].
    means: Array
    #: Shape [n_samples, 1].
    standard_deviations: Array


def make_gaussian_classes(
    n_samples: Sequence[int] = (16, 16),
    n_features: int = 1000,
    gap: float = 1.0,
    variances: ArrayLike = 1.0,
    n_informative: int | None = None,
    random_state: int | np.random.Generator | None = None,
) -> tuple[Array, Array]:
    r"""Simulate classes of independent Gaussian coordinates.

    Class :math:`a` has mean :math:`a \mu` in each informative coordinate and 0 in the
    rest. The means do not depend on the seed, so a second call gives test data.

    Parameters
    ----------
    n_samples : sequence of int
        The size of each class.
    n_features : int
        The dimension :math:`d`.
    gap : float
        Hall's :math:`\mu`, the gap between successive means in one coordinate.
    variances : float or array-like, shape=[n_classes]
        Hall's :math:`\sigma^2` and :math:`\tau^2`, the variance of one coordinate.
    n_informative : int, optional
        The means differ in this many leading coordinates. Default: all.
    random_state : int or numpy.random.Generator, optional
        The seed.

    Returns
    -------
    X : ndarray, shape=[sum(n_samples), n_features]
        The samples, class by class.
    y : ndarray, shape=[sum(n_samples)]
        The labels 0, 1, ...

    References
    ----------
    Hall, Marron and Neeman (2005). Geometric representation of high dimension, low
    sample size data. Section 4.3.

    Examples
    --------
    The setting of Hall's Figure 5, at its change point:

    >>> X, y = make_gaussian_classes((16, 16), 1000, gap=1.0, variances=(20, 4))
    >>> X.shape
    (32, 1000)
    """
    distributions = _make_sample_distributions(
        n_samples=n_samples,
        n_factors=n_features,
        n_factors_name="n_features",
        gap=gap,
        variances=variances,
        n_informative=n_informative,
    )
    rng = np.random.default_rng(random_state)
    noise = rng.standard_normal(distributions.means.shape)
    X = distributions.means + distributions.standard_deviations * noise
    return X, distributions.labels


def make_sphere_classes(
    n_samples: Sequence[int] = (16, 16),
    n_spheres: int = 100,
    gap: float = 0.2,
    variances: ArrayLike = 0.04,
    n_informative: int | None = None,
    random_state: int | np.random.Generator | None = None,
    *,
    scales: ArrayLike = 1.0,
    correlation: float = 0.0,
    shared: float = 0.0,
) -> tuple[Array, Array]:
    r"""Simulate classes on :math:`(S^2)^d`, by default independently on each sphere.

    On each informative sphere, the mean of class :math:`a` lies on the equator at
    longitude ``a * gap``, and on the others at longitude 0. A sample is the exponential
    map of a Gaussian tangent vector at its mean. The means do not depend on the seed.
    The space is ``NFoldManifold(Hypersphere(2), n_spheres)``.

    Parameters
    ----------
    n_samples, n_spheres, gap, variances, n_informative, random_state
        As for :func:`make_gaussian_classes`, with spheres for features. The gap is in
        radians, and the variance is that of each of the two tangent coordinates.
    scales : float or array-like, shape=[n_spheres]
        Multiplies the gap and the standard deviations, to make the spheres differ.
    correlation : float
        The correlation of the tangent vectors of neighbouring spheres. For spheres
        whose indices differ by k it is ``correlation ** k``.
    shared : float
        The fraction of the variance that comes instead from one vector common to all
        of a sample's spheres. This dependence does not decay with their distance.

    Returns
    -------
    X, y
        As for :func:`make_gaussian_classes`, with X of shape [n, n_spheres, 3].

    References
    ----------
    Sen (2008). Classification on manifolds. Sections 4.2 and 5.3.

    Examples
    --------
    >>> X, y = make_sphere_classes((5, 7), n_spheres=50, random_state=0)
    >>> X.shape
    (12, 50, 3)
    """
    distributions = _make_sample_distributions(
        n_samples=n_samples,
        n_factors=n_spheres,
        n_factors_name="n_spheres",
        gap=gap,
        variances=variances,
        n_informative=n_informative,
    )
    scales = np.asarray(scales, dtype=float)
    if scales.shape not in [(), (n_spheres,)] or not np.isfinite(scales).all():
        raise ValueError(
            f"scales must be one finite number, or one for each of the {n_spheres} "
            "spheres."
        )
    for name, value in {"correlation": correlation, "shared": shared}.items():
        if not 0 <= value <= 1:
            raise ValueError(f"{name} must be from 0 to 1; got {format_value(value)}.")

    noise = _sample_dependent_noise(
        n_samples=len(distributions.labels),
        n_spheres=n_spheres,
        correlation=correlation,
        shared_fraction=shared,
        rng=np.random.default_rng(random_state),
    )
    eastward, northward = scales * distributions.standard_deviations * noise
    mean_longitudes = scales * distributions.means

    # Apply the exponential map at (1, 0, 0), with x + iy as one complex number. Then
    # rotate about the z axis to the mean's longitude.
    angles = np.hypot(eastward, northward)
    sinc_angles = np.sinc(angles / np.pi)
    complex_xy = np.cos(angles) + 1j * sinc_angles * eastward
    complex_xy *= np.exp(1j * mean_longitudes)
    X = np.stack([complex_xy.real, complex_xy.imag, sinc_angles * northward], axis=-1)
    return X, distributions.labels


def _sample_dependent_noise(
    n_samples: int,
    n_spheres: int,
    correlation: float,
    shared_fraction: float,
    rng: np.random.Generator,
) -> Array:
    """Sample standard normal tangent coordinates, shape=[2, n_samples, n_spheres].

    They mix a stationary AR(1) process along the spheres with a term common to all.
    """
    noise = rng.standard_normal((2, n_samples, n_spheres))
    noise[..., 1:] *= np.sqrt(1 - correlation**2)
    noise = np.sqrt(1 - shared_fraction) * lfilter([1], [1, -correlation], noise)
    if shared_fraction:
        noise += np.sqrt(shared_fraction) * rng.standard_normal((2, n_samples, 1))
    return noise


def _make_sample_distributions(
    n_samples: Sequence[int],
    n_factors: int,
    n_factors_name: str,
    gap: float,
    variances: ArrayLike,
    n_informative: int | None,
) -> _SampleDistributions:
    """Validate the arguments that both generators share, and expand them by sample."""
    class_sizes = np.asarray(n_samples)
    is_integer_list = class_sizes.ndim == 1 and class_sizes.dtype.kind in "iu"
    if not is_integer_list or (class_sizes < 1).any():
        raise ValueError(
            "n_samples must hold a positive integer for each class, such as "
            f"(16, 16); got {format_value(n_samples)}."
        )
    if not isinstance(n_factors, Integral) or n_factors < 1:
        raise ValueError(
            f"{n_factors_name} must be a positive integer; got "
            f"{format_value(n_factors)}."
        )
    if n_informative is None:
        n_informative = n_factors
    if n_informative not in range(n_factors + 1):
        raise ValueError(
            f"n_informative must be an integer from 0 to {n_factors_name}="
            f"{n_factors}; got {format_value(n_informative)}."
        )
    if np.ndim(gap) != 0 or not np.isfinite(gap):
        raise ValueError(f"gap must be one finite number; got {format_value(gap)}.")
    class_variances = np.asarray(variances, dtype=float)
    is_valid = np.isfinite(class_variances) & (class_variances >= 0)
    if class_variances.shape not in [(), class_sizes.shape] or not is_valid.all():
        raise ValueError(
            f"variances must be one number, or one for each of the {len(class_sizes)} "
            f"classes, finite and not negative; got {format_value(variances)}."
        )

    labels = np.repeat(np.arange(len(class_sizes)), class_sizes)
    is_informative = np.arange(n_factors) < n_informative
    class_deviations = np.sqrt(np.broadcast_to(class_variances, class_sizes.shape))
    return _SampleDistributions(
        labels=labels,
        means=np.outer(gap * labels, is_informative),
        standard_deviations=class_deviations[labels, None],
    )
