"""Kendall's space of landmark shapes, with or without size."""

from typing import NamedTuple

import geomstats.backend as gs
import numpy as np
from geomstats.geometry.manifold import Manifold
from geomstats.geometry.pre_shape import PreShapeSpace
from numpy.typing import ArrayLike

from geomstats_msvm._typing import Array
from geomstats_msvm.exceptions import SampleError, format_value
from geomstats_msvm.geometry.base import FloatMetric, broadcast_to_floats
from geomstats_msvm.geometry.procrustes import (
    compute_sizes,
    find_best_rotations,
    rotate_onto,
)

#: Specimens whose centroid sizes have a smaller coefficient of variation were scaled to
#: one size. It is up to 0.24% in real superimposed sets, and over 5% in raw ones.
EQUAL_SIZE_RTOL = 0.005


def shape_space(n_landmarks: int, dim: int, size: bool = False) -> ShapeSpace:
    r"""Create the space of landmark shapes, for use with any estimator or test.

    Its points are landmarks as they were measured: position and rotation are ignored,
    and so is size by default. The distance between two shapes is Kendall's
    angle :math:`\rho`, from 0 to :math:`\pi/2`. With size, the squared distance is
    :math:`\rho^2 + (\log s_1 - \log s_2)^2`, where the centroid size :math:`s` is the
    root of the summed squared distances of the landmarks from their centroid. Neither
    distance depends on the units. A mirror image is a different shape.

    Parameters
    ----------
    n_landmarks : int
        The number of landmarks in each specimen, at least 3.
    dim : {2, 3}
        The number of coordinates of each landmark.
    size : bool, default=False
        Whether to include size. If so, it is one more factor, after the landmarks, and
        means and points along a geodesic keep their size. Otherwise their size is 1.

    Returns
    -------
    space : ShapeSpace
        A geomstats manifold whose points have shape [n_landmarks, dim].

    References
    ----------
    Kendall (1984). Shape manifolds, Procrustean metrics, and complex projective
    spaces. Bulletin of the London Mathematical Society 16.

    Mitteroecker, Gunz, Bernhard, Schaefer and Bookstein (2004). Comparison of cranial
    ontogenetic trajectories among great apes and humans. Journal of Human Evolution 46.

    Examples
    --------
    >>> import numpy as np
    >>> triangle = np.array([[0, 0], [4, 0], [0, 3]])
    >>> doubled = 2 * triangle + 10
    >>> print(shape_space(3, 2).metric.dist(triangle, doubled).round(4))
    0.0
    >>> print(shape_space(3, 2, size=True).metric.dist(triangle, doubled).round(4))
    0.6931
    """
    return ShapeSpace(n_landmarks=n_landmarks, ambient_dim=dim, size=size)


def centroid_size(landmarks: ArrayLike) -> Array:
    """Compute the centroid size of each specimen.

    It is the root of the summed squared distances of the landmarks from their centroid.
    Its logarithm is the usual covariate for allometry, the change of shape with size.

    Parameters
    ----------
    landmarks : array-like, shape=[..., n_landmarks, dim]

    Returns
    -------
    sizes : ndarray, shape=[...]
        NaN for a specimen with a missing landmark; see `LandmarkPreparation`.

    Examples
    --------
    >>> centroid_size([[[0, 0], [6, 0], [6, 8], [0, 8]]])
    array([10.])
    """
    points = np.asarray(landmarks, dtype=float)
    if points.ndim < 2 or points.shape[-1] not in (2, 3):
        raise ValueError(
            "landmarks must have shape (..., n_landmarks, 2) or (..., n_landmarks, 3); "
            f"got {points.shape}."
        )
    return compute_sizes(_centre_landmarks(points))[..., 0, 0]


def validate_landmarks(X: ArrayLike, name: str = "X") -> Array:
    """Return a float copy of specimens, shape=[n_samples, n_landmarks, dim].

    A landmark with any masked or NaN coordinate is missing, and all its coordinates
    become NaN. `name` is the argument that error messages refer to.
    """
    try:
        landmarks = np.ma.array(X, dtype=float, copy=True).filled(np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} must be an array with the same landmarks in each sample, such as "
            f"read_landmarks(paths).landmarks: {error}"
        ) from None
    shape = landmarks.shape
    if len(shape) != 3 or shape[0] == 0 or shape[1] < 3 or shape[2] not in (2, 3):
        raise ValueError(
            f"{name} must have shape (n_samples, n_landmarks, 2 or 3), with the "
            f"samples first and at least 3 landmarks; got {shape}."
        )
    if np.isinf(landmarks).any():
        sample_index, landmark_index, _ = np.argwhere(np.isinf(landmarks))[0]
        raise SampleError(
            f"{name}: ",
            sample_index,
            f", landmark {landmark_index + 1} is infinite. Correct it, or mark it as "
            "missing with NaN.",
        )
    is_missing = np.isnan(landmarks).any(axis=2)
    landmarks[is_missing] = np.nan
    return landmarks


class _PointComponents(NamedTuple):
    """A specimen without its position."""

    #: The centred landmarks, scaled to size 1, shape=[..., n_landmarks, dim].
    preshape: Array
    #: The centroid size, shape=[..., 1, 1].
    size: Array


class _TangentComponents(NamedTuple):
    """A tangent vector, independent of the units of its base point."""

    #: The horizontal change of the preshape, shape=[..., n_landmarks, dim].
    shape_change: Array
    #: The change of log size, shape=[..., 1, 1]. It is 0 in a space without size.
    log_size_change: Array


def _centre_landmarks(landmarks: Array) -> Array:
    """Subtract the centroid of each specimen, shape=[..., n_landmarks, dim]."""
    return landmarks - landmarks.mean(axis=-2, keepdims=True)


def _decompose_point(point: Array) -> _PointComponents:
    """Split each specimen into its preshape and its centroid size."""
    centred_point = _centre_landmarks(point)
    size = compute_sizes(centred_point)
    return _PointComponents(preshape=centred_point / size, size=size)


def _compute_frobenius_product(left: Array, right: Array) -> Array:
    """Sum the entrywise products of matrices, shape=[..., 1, 1]."""
    return np.sum(left * right, axis=(-2, -1), keepdims=True)


def _project_horizontal(vector: Array, preshape: Array) -> Array:
    """Remove the nearest infinitesimal rotation from a displacement of a preshape.

    For a preshape Z and a displacement V, that rotation is ``Z A``, where the skew
    matrix A solves Sylvester's equation ``S A + A S = Zᵀ V - Vᵀ Z`` with ``S = Zᵀ Z``.
    On the principal axes of Z, S is diagonal.
    """
    eigenvalues, principal_axes = np.linalg.eigh(preshape.mT @ preshape)
    rotated_preshape = preshape @ principal_axes
    rotated_vector = vector @ principal_axes
    cross_product = rotated_preshape.mT @ rotated_vector
    eigenvalue_sums = eigenvalues[..., None] + eigenvalues[..., None, :]
    # A sum is 0 for collinear landmarks, which rotation about their line leaves fixed.
    eigenvalue_sums = np.maximum(eigenvalue_sums, np.finfo(float).eps)
    skew_matrix = (cross_product - cross_product.mT) / eigenvalue_sums
    return (rotated_vector - rotated_preshape @ skew_matrix) @ principal_axes.mT


class ShapeSpace(Manifold):
    """Landmarks up to translation, rotation and, unless `size` is set, scale.

    Any landmarks that do not all coincide represent a point. A tangent vector is a
    displacement of the base point's landmarks, in their units. See `shape_space`.
    """

    def __init__(
        self, n_landmarks: int, ambient_dim: int, size: bool = False, equip: bool = True
    ) -> None:
        if not np.issubdtype(type(n_landmarks), np.integer) or n_landmarks < 3:
            raise ValueError(
                "n_landmarks must be an integer of at least 3; got "
                f"{format_value(n_landmarks)}."
            )
        if ambient_dim not in (2, 3) or isinstance(ambient_dim, float):
            raise ValueError(
                "dim must be 2 or 3, the number of coordinates of a landmark; got "
                f"{format_value(ambient_dim)}. Landmarks have shape (n_samples, "
                "n_landmarks, dim)."
            )
        if not isinstance(size, bool | np.bool_):
            raise ValueError(f"size must be True or False; got {format_value(size)}.")
        self.n_landmarks = int(n_landmarks)
        self.ambient_dim = int(ambient_dim)
        self.size = bool(size)

        n_centred_coordinates = self.ambient_dim * (self.n_landmarks - 1)
        rotation_dim = 1 if self.ambient_dim == 2 else 3
        scaling_dim = 0 if self.size else 1
        super().__init__(
            dim=n_centred_coordinates - rotation_dim - scaling_dim,
            shape=(self.n_landmarks, self.ambient_dim),
            intrinsic=False,
            equip=equip,
        )

    def __repr__(self) -> str:
        size_argument = ", size=True" if self.size else ""
        return f"shape_space({self.n_landmarks}, {self.ambient_dim}{size_argument})"

    @staticmethod
    def default_metric() -> type[ShapeMetric]:
        """Return the class of the metric that equips the space."""
        return ShapeMetric

    @property
    def _size_weight(self) -> float:
        """The multiplier of each change of log size."""
        return 1.0 if self.size else 0.0

    def _decompose_vector(self, vector: Array, base_point: Array) -> _TangentComponents:
        """Split a displacement into its changes of preshape and of log size."""
        base = _decompose_point(base_point)
        relative_vector = _centre_landmarks(vector) / base.size
        log_size_change = _compute_frobenius_product(relative_vector, base.preshape)
        preshape_change = relative_vector - log_size_change * base.preshape
        return _TangentComponents(
            shape_change=_project_horizontal(preshape_change, base.preshape),
            log_size_change=self._size_weight * log_size_change,
        )

    def _compose_vector(
        self, components: _TangentComponents, base_point: Array
    ) -> Array:
        """Return the displacement of `base_point` that has these components."""
        base = _decompose_point(base_point)
        return base.size * (
            components.shape_change + components.log_size_change * base.preshape
        )

    def belongs(self, point: Array, atol: float = gs.atol) -> Array:
        """Return whether each specimen is finite and has two distinct landmarks."""
        if np.shape(point)[-2:] != self.shape:
            return np.zeros(np.shape(point)[:-2], dtype=bool)
        has_distinct_landmarks = np.any(np.diff(point, axis=-2) != 0, axis=(-2, -1))
        return np.isfinite(point).all(axis=(-2, -1)) & has_distinct_landmarks

    def projection(self, point: Array) -> Array:
        """Centre each specimen and, in a space without size, scale it to size 1."""
        (point,) = broadcast_to_floats(self, point)
        if self.size:
            return _centre_landmarks(point)
        return _decompose_point(point).preshape

    def to_tangent(self, vector: Array, base_point: Array) -> Array:
        """Remove translation, rotation and any ignored scaling from a displacement."""
        vector, base_point = broadcast_to_floats(self, vector, base_point)
        components = self._decompose_vector(vector, base_point)
        return self._compose_vector(components, base_point)

    def is_tangent(
        self, vector: Array, base_point: Array, atol: float = gs.atol
    ) -> Array:
        """Return whether each vector is tangent; `atol` is relative to the size."""
        residual = vector - self.to_tangent(vector, base_point)
        return compute_sizes(residual)[..., 0, 0] <= atol * centroid_size(base_point)

    def random_point(self, n_samples: int = 1, bound: float = 1.0) -> Array:
        """Sample uniform shapes. With size, log sizes are uniform within ±`bound`."""
        batch_shape = () if n_samples == 1 else (n_samples,)
        gaussian_landmarks = gs.random.normal(size=batch_shape + self.shape)
        preshapes = _decompose_point(gaussian_landmarks).preshape
        log_sizes = gs.random.uniform(-bound, bound, (*batch_shape, 1, 1))
        return preshapes * np.exp(self._size_weight * log_sizes)


class ShapeMetric(FloatMetric):
    """Kendall's metric, plus the squared change of log size in a space with size."""

    def inner_product(
        self, tangent_vec_a: Array, tangent_vec_b: Array, base_point: Array
    ) -> Array:
        """Compute the inner product of displacements of the base point."""
        tangent_vec_a, tangent_vec_b, base_point = broadcast_to_floats(
            self._space, tangent_vec_a, tangent_vec_b, base_point
        )
        components_a = self._space._decompose_vector(tangent_vec_a, base_point)
        components_b = self._space._decompose_vector(tangent_vec_b, base_point)
        return _compute_inner_product(components_a, components_b)

    def exp(self, tangent_vec: Array, base_point: Array) -> Array:
        """Compute the Riemannian exponential, in the base point's position and pose."""
        tangent_vec, base_point = broadcast_to_floats(
            self._space, tangent_vec, base_point
        )
        base = _decompose_point(base_point)
        components = self._space._decompose_vector(tangent_vec, base_point)
        angle = compute_sizes(components.shape_change)
        sinc_angle = np.sinc(angle / np.pi)
        preshape = np.cos(angle) * base.preshape + sinc_angle * components.shape_change
        size = base.size * np.exp(components.log_size_change)
        centroid = base_point.mean(axis=-2, keepdims=True)
        return centroid + size * preshape

    def _compute_log_components(
        self, point: Array, base_point: Array
    ) -> _TangentComponents:
        """Compute the Riemannian logarithm, as changes of preshape and of log size."""
        target = _decompose_point(point)
        base = _decompose_point(base_point)
        aligned_preshape = rotate_onto(target.preshape, base.preshape)
        # geomstats computes the angle from its cosine, which loses precision near 0.
        chord_length = compute_sizes(aligned_preshape - base.preshape)
        angle = 2 * np.arcsin(chord_length / 2)
        shape_change = aligned_preshape - np.cos(angle) * base.preshape
        shape_change /= np.sinc(angle / np.pi)
        return _TangentComponents(
            shape_change=shape_change,
            log_size_change=self._space._size_weight * np.log(target.size / base.size),
        )

    def log(self, point: Array, base_point: Array) -> Array:
        """Compute the Riemannian logarithm, as a displacement of the base point."""
        point, base_point = broadcast_to_floats(self._space, point, base_point)
        components = self._compute_log_components(point, base_point)
        return self._space._compose_vector(components, base_point)

    def squared_dist(self, point_a: Array, point_b: Array) -> Array:
        """Compute the squared distance between specimens."""
        point_a, point_b = broadcast_to_floats(self._space, point_a, point_b)
        components = self._compute_log_components(point_a, point_b)
        return _compute_inner_product(components, components)

    def _transport_vector(
        self,
        tangent_vec: Array,
        base_point: Array,
        direction: Array,
        end_point: Array | None,
    ) -> Array:
        space = self._space
        tangent_vec, base_point, direction = broadcast_to_floats(
            space, tangent_vec, base_point, direction
        )
        components = space._decompose_vector(tangent_vec, base_point)
        # Not stored, because it holds a matrix with (n_landmarks × dim)² entries.
        preshape_space = PreShapeSpace(space.n_landmarks, space.ambient_dim)
        preshape_space.equip_with_group_action("rotations")
        kendall_metric = preshape_space.equip_with_quotient().metric
        transported_shape_change = kendall_metric.parallel_transport(
            components.shape_change,
            base_point=_decompose_point(base_point).preshape,
            direction=space._decompose_vector(direction, base_point).shape_change,
        )
        geodesic_end = self.exp(direction, base_point)
        transported_vec = space._compose_vector(
            components._replace(shape_change=transported_shape_change), geodesic_end
        )
        if end_point is None:
            return transported_vec

        # end_point may have another pose and size than the end of the geodesic.
        geodesic_end, end_point = broadcast_to_floats(space, geodesic_end, end_point)
        source = _decompose_point(geodesic_end)
        target = _decompose_point(end_point)
        rotations = find_best_rotations(source.preshape, target.preshape).rotations
        return transported_vec @ rotations * (target.size / source.size)


def _compute_inner_product(
    left: _TangentComponents, right: _TangentComponents
) -> Array:
    """Compute the inner product of decomposed tangent vectors, shape=[...]."""
    shape_term = _compute_frobenius_product(left.shape_change, right.shape_change)
    size_term = left.log_size_change * right.log_size_change
    return (shape_term + size_term)[..., 0, 0]
