"""The space of closed planar outlines, which need no landmarks."""

from collections.abc import Iterable

import geomstats.backend as gs
import numpy as np
from geomstats.geometry.manifold import Manifold
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, eye_array

from geomstats_msvm._typing import Array
from geomstats_msvm.exceptions import SampleError, format_value
from geomstats_msvm.geometry.base import FloatMetric, broadcast_to_floats
from geomstats_msvm.geometry.outline_spectra import (
    align_spectra,
    compute_exp_spectra,
    compute_log_spectra,
    compute_points,
    compute_signed_areas,
    compute_spectra,
    compute_spectrum_norms,
    compute_unit_outlines,
    compute_unit_spectra,
    convert_to_complex,
    convert_to_pairs,
    get_frequencies,
    reverse_where,
)

#: The default number of points of a resampled outline.
DEFAULT_N_POINTS = 128
#: The reason why an outline that fails `has_area` is invalid.
NO_AREA_REASON = (
    "encloses no area, so it is not a closed outline. List its points in their order "
    "along the curve, or drop the sample."
)
# Fewer points hold only the frequencies 1 and -1, which describe an ellipse.
_MIN_POINTS = 5
# An area below this fraction of the squared extent may be the rounding error of
# collinear points in single precision.
_AREA_RTOL = 1e-6


def resample_outlines(
    outlines: Iterable[ArrayLike], n_points: int = DEFAULT_N_POINTS
) -> Array:
    """Resample closed curves at equal steps of arc length, for `OutlineSpace`.

    Each curve is the polygon through its points, closed from the last to the first.
    The result runs anticlockwise from the vertex that is farthest from the polygon's
    centroid, so it does not depend on where or in which direction the curve was traced.
    Each outline is resampled by itself, and keeps its position, size and rotation.

    Parameters
    ----------
    outlines : sequence of array-like, each of shape=[n_vertices, 2]
        The numbers of vertices may differ. A point may be repeated, as the first often
        is at the end.
    n_points : int, default=128
        The number of points in each result, at least 5.

    Returns
    -------
    X : ndarray, shape=[n_samples, n_points, 2]

    Examples
    --------
    >>> triangle = [[0, 0], [0, 3], [4, 0], [0, 0]]
    >>> resample_outlines([triangle], n_points=6)[0].round(1).tolist()
    [[4.0, 0.0], [2.4, 1.2], [0.8, 2.4], [0.0, 2.0], [0.0, 0.0], [2.0, 0.0]]
    """
    validate_point_count(n_points)
    if isinstance(outlines, str) or not isinstance(outlines, Iterable):
        raise TypeError(
            "outlines must be a sequence of arrays of shape (n_vertices, 2); got "
            f"{type(outlines).__name__}. To read TPS files, use read_outlines."
        )
    resampled_outlines = []
    for sample_index, outline in enumerate(outlines):
        try:
            resampled_outlines.append(resample_outline(outline, n_points))
        except ValueError as error:
            raise SampleError("outlines: ", sample_index, f" {error}") from None
    if not resampled_outlines:
        raise ValueError("outlines must hold at least one outline; it is empty.")
    return np.array(resampled_outlines)


def resample_outline(outline: ArrayLike, n_points: int) -> Array:
    """Resample one outline. The message of a ValueError follows the outline's name."""
    points = _validate_outline(outline)
    vertices = convert_to_complex(
        reverse_where(points, compute_signed_areas(points) < 0)
    )
    vertices = np.roll(vertices, -_find_farthest_vertex(vertices))
    closed_vertices = np.append(vertices, vertices[0])
    arc_lengths = np.cumulative_sum(
        np.abs(np.diff(closed_vertices)), include_initial=True
    )
    positions = np.linspace(0, arc_lengths[-1], n_points, endpoint=False)
    return convert_to_pairs(np.interp(positions, arc_lengths, closed_vertices))


def validate_point_count(n_points: int) -> None:
    """Raise a ValueError unless an outline can have `n_points` points."""
    if not np.issubdtype(type(n_points), np.integer) or n_points < _MIN_POINTS:
        raise ValueError(
            f"n_points must be an integer of at least {_MIN_POINTS}; got "
            f"{format_value(n_points)}."
        )


def has_area(points: Array) -> Array:
    """Return whether each polygon, [..., n_points, 2], has a direction of travel."""
    squared_extents = np.square(np.ptp(points, axis=-2)).sum(axis=-1)
    return np.abs(compute_signed_areas(points)) > _AREA_RTOL * squared_extents


def _validate_outline(outline: ArrayLike) -> Array:
    """Return the vertices of one outline as floats, shape=[n_vertices, 2]."""
    try:
        points = np.ma.asarray(outline).astype(float, casting="same_kind")
    except TypeError, ValueError:
        raise ValueError(
            "must be an array of real numbers, of shape (n_vertices, 2)."
        ) from None
    if points.ndim != 2 or points.shape[1] != 2 or len(points) < 3:
        hint = " For a single outline, pass [outline]." if points.shape == (2,) else ""
        raise ValueError(
            f"has shape {points.shape}, but must have shape (n_vertices, 2), with at "
            f"least 3 vertices.{hint}"
        )
    points = points.filled(np.nan)
    is_finite = np.isfinite(points).all(axis=1)
    if not is_finite.all():
        raise ValueError(
            f"has a missing or infinite coordinate in point {is_finite.argmin() + 1}. "
            "Correct it, or delete the point."
        )
    if not has_area(points):
        raise ValueError(NO_AREA_REASON)
    return points


def _find_farthest_vertex(vertices: Array) -> int:
    """Find the complex vertex farthest from the centroid of the polygon's edges."""
    edges = np.roll(vertices, -1) - vertices
    centroid = np.average(vertices + edges / 2, weights=np.abs(edges))
    return int(np.abs(vertices - centroid).argmax())


class OutlineSpace(Manifold):
    r"""Closed planar curves, up to position, size, rotation, start and direction.

    A point is an outline as `resample_outlines` returns it. With its points as complex
    numbers in anticlockwise order, and their Fourier coefficients :math:`c_k`, its
    spectrum is :math:`a_k \propto |k|^{1/2} c_k`, scaled to norm 1. The distance
    between two outlines is the angle

    .. math:: \arccos \max_t \left| \sum_k a_k \bar b_k e^{ikt} \right|,

    from 0 to :math:`\pi/2`. The modulus removes the rotation, and :math:`t` is the
    starting point, which may lie between two points. Every spectrum is a closed curve,
    so means and geodesics are closed too. A mirror image is a different outline.

    A tangent vector is a displacement of the base point's points, in their units.

    Parameters
    ----------
    n_points : int, default=128
        The number of points of each outline, at least 5.
    equip : bool, default=True
        Whether to equip the space with its metric.

    Examples
    --------
    >>> triangle = [[0, 0], [4, 0], [0, 3]]
    >>> turned_and_reversed = [[0, 8], [0, 0], [-6, 0]]
    >>> square = [[0, 0], [1, 0], [1, 1], [0, 1]]
    >>> X = resample_outlines([triangle, turned_and_reversed, square])
    >>> OutlineSpace(128).metric.dist(X[0], X[1:]).round(2).tolist()
    [0.0, 0.47]
    """

    element_name = "point"

    def __init__(self, n_points: int = DEFAULT_N_POINTS, equip: bool = True) -> None:
        validate_point_count(n_points)
        self.n_points = int(n_points)
        n_frequencies = 2 * ((self.n_points - 1) // 2)
        # The size, the rotation and the starting point each remove one dimension.
        super().__init__(
            dim=2 * n_frequencies - 3,
            shape=(self.n_points, 2),
            intrinsic=False,
            equip=equip,
        )

    def __repr__(self) -> str:
        return f"OutlineSpace({self.n_points})"

    @staticmethod
    def default_metric() -> type[OutlineMetric]:
        """Return the class of the metric that equips the space."""
        return OutlineMetric

    @property
    def neighbours(self) -> csr_array:
        """The adjacency matrix of consecutive points, for the tests' ``neighbours``."""
        successors = eye_array(self.n_points, k=1)
        successors += eye_array(self.n_points, k=1 - self.n_points)
        return csr_array(successors + successors.T)

    def belongs(self, point: Array, atol: float = gs.atol) -> Array:
        """Return whether each outline is finite and encloses an area."""
        if np.shape(point)[-2:] != self.shape:
            return np.zeros(np.shape(point)[:-2], dtype=bool)
        (point,) = broadcast_to_floats(self, point)
        is_finite = np.isfinite(point).all(axis=(-2, -1), keepdims=True)
        return has_area(np.where(is_finite, point, 0.0))

    def projection(self, point: Array) -> Array:
        """Centre each outline, make it anticlockwise, and scale it to size 1."""
        (point,) = broadcast_to_floats(self, point)
        return compute_unit_outlines(compute_unit_spectra(point))

    def to_tangent(self, vector: Array, base_point: Array) -> Array:
        """Remove translation, scaling, rotation and shift from a displacement."""
        vector, base_point = broadcast_to_floats(self, vector, base_point)
        base = _BasePoint(base_point)
        return base.decode_vector(base.encode_vector(vector))

    def is_tangent(
        self, vector: Array, base_point: Array, atol: float = gs.atol
    ) -> Array:
        """Return whether each vector is tangent; `atol` is relative to the extent."""
        residual = vector - self.to_tangent(vector, base_point)
        extents = np.ptp(base_point, axis=-2).max(axis=-1)
        return np.abs(residual).max(axis=(-2, -1)) <= atol * extents

    def random_point(self, n_samples: int = 1, bound: float = 1.0) -> Array:
        """Sample smooth perturbations of a circle, whose amplitude `bound` scales."""
        batch_shape = () if n_samples == 1 else (n_samples,)
        frequencies = get_frequencies(self.n_points)
        noise = convert_to_complex(gs.random.normal(size=batch_shape + self.shape))
        spectra = (frequencies == 1) + bound * noise / (4 + frequencies**2)
        return self.projection(compute_points(spectra))


class OutlineMetric(FloatMetric):
    """The metric of `OutlineSpace`: that of the unit sphere of aligned spectra."""

    def inner_product(
        self, tangent_vec_a: Array, tangent_vec_b: Array, base_point: Array
    ) -> Array:
        """Compute the inner product of displacements of the base point."""
        tangent_vec_a, tangent_vec_b, base_point = broadcast_to_floats(
            self._space, tangent_vec_a, tangent_vec_b, base_point
        )
        base = _BasePoint(base_point)
        spectra_a = base.encode_vector(tangent_vec_a)
        return np.vecdot(spectra_a, base.encode_vector(tangent_vec_b)).real

    def exp(self, tangent_vec: Array, base_point: Array) -> Array:
        """Compute the Riemannian exponential, in the base point's position and pose."""
        tangent_vec, base_point = broadcast_to_floats(
            self._space, tangent_vec, base_point
        )
        base = _BasePoint(base_point)
        spectra = compute_exp_spectra(base.encode_vector(tangent_vec), base.spectra)
        return base_point.mean(axis=-2, keepdims=True) + base.decode_vector(spectra)

    def log(self, point: Array, base_point: Array) -> Array:
        """Compute the Riemannian logarithm, as a displacement of the base point."""
        point, base_point = broadcast_to_floats(self._space, point, base_point)
        base = _BasePoint(base_point)
        log_spectra = compute_log_spectra(compute_unit_spectra(point), base.spectra)
        return base.decode_vector(log_spectra)

    def squared_dist(self, point_a: Array, point_b: Array) -> Array:
        """Compute the squared distance between outlines."""
        point_a, point_b = broadcast_to_floats(self._space, point_a, point_b)
        alignment = align_spectra(
            compute_unit_spectra(point_a), compute_unit_spectra(point_b)
        )
        return alignment.angles[..., 0] ** 2


class _BasePoint:
    """The conversion between displacements of outlines and tangent spectra."""

    def __init__(self, points: Array) -> None:
        self._is_clockwise = compute_signed_areas(points) < 0
        spectra = compute_spectra(reverse_where(points, self._is_clockwise))
        self._norms = compute_spectrum_norms(spectra)
        self.spectra = spectra / self._norms

    def encode_vector(self, vector: Array) -> Array:
        """Return the spectrum of a displacement, without the ignored motions."""
        spectra = compute_spectra(reverse_where(vector, self._is_clockwise))
        spectra = self._remove_scaling_and_rotation(spectra / self._norms)
        frequencies = get_frequencies(spectra.shape[-1])
        shift = self._remove_scaling_and_rotation(1j * frequencies * self.spectra)
        shift_norms = compute_spectrum_norms(shift)
        # A shift of a circle is a rotation, so nothing of it remains.
        shift /= np.where(shift_norms > gs.atol, shift_norms, np.inf)
        return spectra - np.vecdot(shift, spectra).real[..., None] * shift

    def decode_vector(self, spectra: Array) -> Array:
        """Return the displacement that has these spectra."""
        return reverse_where(compute_points(spectra * self._norms), self._is_clockwise)

    def _remove_scaling_and_rotation(self, spectra: Array) -> Array:
        return spectra - np.vecdot(self.spectra, spectra)[..., None] * self.spectra
