"""The manifolds of m-reps and s-reps."""

from collections.abc import Callable
from operator import attrgetter
from typing import ClassVar, NamedTuple, Self

import geomstats.backend as gs
import numpy as np
from geomstats.geometry.euclidean import Euclidean
from geomstats.geometry.hypersphere import Hypersphere
from geomstats.geometry.manifold import Manifold
from geomstats.geometry.positive_reals import PositiveReals
from geomstats.geometry.product_manifold import ProductManifold
from numpy.typing import ArrayLike

from geomstats_msvm._typing import Array, Space
from geomstats_msvm.exceptions import SampleError, format_value
from geomstats_msvm.geometry.base import FloatMetric, broadcast_to_floats

_LENGTH_COLUMN = 3
_FIRST_DIRECTION_COLUMN = 4
# Two directions whose angle has a smaller sine are equal or opposite, up to rounding.
_COLLINEAR_SINE_ATOL = 1e-14


class ElementPart(NamedTuple):
    """The position, the length or one direction of an atom or spoke."""

    #: The columns of a model that hold the part.
    columns: slice
    #: The geomstats manifold on which the part lies.
    space: Space


class MedialSpace(ProductManifold):
    """A product of identical elements, each with a position, a length and directions.

    An element is an atom of an m-rep or a spoke of an s-rep. Unlike those of
    ``ProductManifold``, the methods do not loop over the elements: they call the
    manifold of each part once, on all elements together.

    Attributes
    ----------
    parts : dict of str to ElementPart
        The columns and the manifold of each part of an element, by name.
    radius_scale : ndarray, shape=[n_elements]
        The typical length of each element.
    """

    element_name: ClassVar[str]
    length_name: ClassVar[str]
    direction_names: ClassVar[tuple[str, ...]]

    def __init__(self, n_elements: int, radius_scale: ArrayLike, equip: bool) -> None:
        if not np.issubdtype(type(n_elements), np.integer) or n_elements < 1:
            raise ValueError(
                f"n_{self.element_name}s must be a positive integer; "
                f"got {format_value(n_elements)}."
            )
        self.radius_scale = self._validate_radius_scale(radius_scale, n_elements)
        self.parts = self._make_parts()
        part_spaces = [part.space for part in self.parts.values()]
        element_space = ProductManifold(part_spaces, point_ndim=1)
        super().__init__([element_space] * n_elements, point_ndim=2, equip=equip)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(n_{self.element_name}s={self.shape[0]})"

    def _validate_radius_scale(self, radius_scale: ArrayLike, n_elements: int) -> Array:
        """Return `radius_scale` as floats, shape=[n_elements]."""
        scale = np.asarray(radius_scale)
        is_numeric = scale.dtype.kind in "iuf"
        has_valid_values = is_numeric and np.all((scale > 0) & (scale < np.inf))
        if scale.shape not in ((), (n_elements,)) or not has_valid_values:
            raise ValueError(
                "radius_scale must be one positive number, or one for each of the "
                f"{n_elements} {self.element_name}s; got {format_value(radius_scale)}."
            )
        return np.full(n_elements, scale, dtype=float)

    def _make_parts(self) -> dict[str, ElementPart]:
        """Return the parts of an element, in the order of their columns."""
        parts = {
            "position": ElementPart(columns=slice(0, 3), space=Euclidean(3)),
            self.length_name: ElementPart(columns=slice(3, 4), space=PositiveReals()),
        }
        for index, name in enumerate(self.direction_names):
            first_column = _FIRST_DIRECTION_COLUMN + 3 * index
            columns = slice(first_column, first_column + 3)
            parts[name] = ElementPart(columns=columns, space=Hypersphere(2))
        return parts

    @classmethod
    def from_samples(cls, X: ArrayLike) -> Self:
        """Create the space of a set of models. No labels are used.

        Parameters
        ----------
        X : array-like, shape=[n_samples, n_elements, n_columns]
            The models, whose geometric mean lengths become ``radius_scale``.
        """
        try:
            models = np.asarray(X, dtype=float)
        except ValueError as error:
            raise ValueError(
                "X must hold numbers, with the same number of "
                f"{cls.element_name}s in every model: {error}"
            ) from error
        n_columns = _FIRST_DIRECTION_COLUMN + 3 * len(cls.direction_names)
        if models.ndim != 3 or models.shape[-1] != n_columns or not models.size:
            raise ValueError(
                f"X must have shape (n_samples, n_{cls.element_name}s, {n_columns}), "
                f"with the samples first; got {models.shape}."
            )

        lengths = models[..., _LENGTH_COLUMN]
        is_valid_length = np.isfinite(lengths) & (lengths > 0)
        if not is_valid_length.all():
            sample_index, element_index = np.argwhere(~is_valid_length)[0]
            raise SampleError(
                "X: ",
                sample_index,
                f", {cls.element_name} {element_index}: the {cls.length_name} is "
                f"{lengths[sample_index, element_index]:g}, but must be positive and "
                "finite. Refit that model or drop it.",
            )
        geometric_mean_lengths = np.exp(np.log(lengths).mean(axis=0))
        return cls(models.shape[1], radius_scale=geometric_mean_lengths, equip=True)

    @staticmethod
    def default_metric() -> type[MedialMetric]:
        """Return the class of the metric that equips the space."""
        return MedialMetric

    def _map_parts(
        self, function: Callable[..., Array], arrays: list[Array]
    ) -> list[Array]:
        """Call ``function(part.space, *columns)`` for each part of an element.

        `arrays` have shape [..., n_elements, n_columns], and the function receives
        the part's columns of each.
        """
        # geomstats' spheres do not broadcast.
        arrays = broadcast_to_floats(self, *arrays)
        part_results = []
        for part in self.parts.values():
            part_arrays = [array[..., part.columns] for array in arrays]
            part_results.append(function(part.space, *part_arrays))
        return part_results

    def _concatenate_parts(
        self, function: Callable[..., Array], arrays: list[Array]
    ) -> Array:
        """Join the results of `_map_parts`, shape=[..., n_elements, n_columns]."""
        return gs.concatenate(self._map_parts(function, arrays), axis=-1)

    def _test_all_parts(
        self, predicate: Callable[..., Array], arrays: list[Array]
    ) -> Array:
        """Return whether `predicate` holds for all parts of a model, shape=[...]."""
        part_results = gs.stack(self._map_parts(predicate, arrays))
        return gs.all(part_results, axis=(0, -1))

    def belongs(self, point: Array, atol: float = gs.atol) -> Array:
        """Return whether each point, shape=[..., n_elements, n_columns], is valid."""
        point_shape = np.shape(point)
        if point_shape[-2:] != self.shape:
            return gs.zeros(point_shape[:-2], dtype=bool)
        belongs_to_part = _make_method_caller("belongs", atol=atol)
        has_valid_parts = self._test_all_parts(belongs_to_part, [point])
        return has_valid_parts & np.isfinite(point).all(axis=(-2, -1))

    def is_tangent(
        self, vector: Array, base_point: Array, atol: float = gs.atol
    ) -> Array:
        """Return whether each vector is tangent at the base point."""
        is_tangent_to_part = _make_method_caller("is_tangent", atol=atol)
        return self._test_all_parts(is_tangent_to_part, [vector, base_point])

    def projection(self, point: Array) -> Array:
        """Project each point to one with unit directions and positive lengths."""
        return self._concatenate_parts(_make_method_caller("projection"), [point])

    def regularize(self, point: Array) -> Array:
        """Return a copy of the point, since a model has only one representation."""
        return gs.copy(point)

    def to_tangent(self, vector: Array, base_point: Array) -> Array:
        """Project each vector to the tangent space at the base point."""
        project_part = _make_method_caller("to_tangent")
        return self._concatenate_parts(project_part, [vector, base_point])

    def random_point(self, n_samples: int = 1, bound: float = 1.0) -> Array:
        """Sample each part of each element independently."""
        n_rows = n_samples * self.shape[0]
        part_samples = [
            gs.reshape(part.space.random_point(n_rows, bound), (n_rows, -1))
            for part in self.parts.values()
        ]
        rows = gs.concatenate(part_samples, axis=-1)
        batch_shape = () if n_samples == 1 else (n_samples,)
        return gs.reshape(rows, batch_shape + self.shape)

    def random_tangent_vec(self, base_point: Array, n_samples: int = 1) -> Array:
        """Sample Gaussian changes of the positions, log lengths and directions."""
        (base_point,) = broadcast_to_floats(self, base_point)
        # The method of ProductManifold loops over the elements.
        tangent_vecs = Manifold.random_tangent_vec(self, base_point, n_samples)
        # An absolute change of a short length would overflow in exp.
        tangent_vecs[..., _LENGTH_COLUMN] *= base_point[..., _LENGTH_COLUMN]
        return tangent_vecs


class MedialMetric(FloatMetric):
    r"""The product metric that weights lengths and angles as motion of the boundary.

    An element with position :math:`x`, length :math:`r` and directions :math:`n_k`
    adds :math:`|dx|^2 + \bar r^2 ((d \log r)^2 + \sum_k |dn_k|^2)`, where
    :math:`\bar r` is its ``radius_scale``.
    """

    def part_weights(self) -> list[Array]:
        """Return the weights, shape=[n_elements], of each of the space's ``parts``."""
        squared_scale = self._space.radius_scale**2
        position_weights = np.ones_like(squared_scale)
        n_scaled_parts = len(self._space.parts) - 1
        return [position_weights] + [squared_scale] * n_scaled_parts

    def inner_product(
        self, tangent_vec_a: Array, tangent_vec_b: Array, base_point: Array
    ) -> Array:
        """Compute the inner product of tangent vectors at the base point."""
        part_products = self._space._map_parts(
            _make_method_caller("metric.inner_product"),
            [tangent_vec_a, tangent_vec_b, base_point],
        )
        weights = np.stack(self.part_weights())
        return gs.sum(gs.stack(part_products, axis=-2) * weights, axis=(-2, -1))

    def random_unit_tangent_vec(self, base_point: Array, n_vectors: int = 1) -> Array:
        """Sample tangent vectors of norm 1 at the base point."""
        # The inherited method does not project its vectors to the tangent space.
        tangent_vecs = self._space.random_tangent_vec(base_point, n_vectors)
        return self.normalize(tangent_vecs, base_point)

    def exp(self, tangent_vec: Array, base_point: Array) -> Array:
        """Compute the Riemannian exponential of a tangent vector at the base point."""
        compute_part_exp = _make_method_caller("metric.exp")
        return self._space._concatenate_parts(
            compute_part_exp, [tangent_vec, base_point]
        )

    def log(self, point: Array, base_point: Array) -> Array:
        """Compute the Riemannian logarithm of a point at the base point.

        Between opposite directions it chooses one of the half circles.
        """
        return self._space._concatenate_parts(_compute_part_log, [point, base_point])

    def _transport_vector(
        self,
        tangent_vec: Array,
        base_point: Array,
        direction: Array,
        end_point: Array | None,
    ) -> Array:
        return self._space._concatenate_parts(
            _transport_part, [tangent_vec, base_point, direction]
        )

    def injectivity_radius(self, base_point: Array | None = None) -> Array:
        """Return the least distance at which a direction reaches its antipode."""
        batch_shape = () if base_point is None else np.shape(base_point)[:-2]
        return gs.pi * self._space.radius_scale.min() * gs.ones(batch_shape)


def _make_method_caller(method_name: str, **options: float) -> Callable[..., Array]:
    """Return a function that calls a method, such as "metric.exp", of a manifold."""
    get_method = attrgetter(method_name)

    def call_method(part_space: Space, *arrays: Array) -> Array:
        return get_method(part_space)(*arrays, **options)

    return call_method


def _compute_part_log(part_space: Space, point: Array, base_point: Array) -> Array:
    """Compute the Riemannian logarithm on the manifold of one part."""
    if isinstance(part_space, Hypersphere):
        return _compute_sphere_log(part_space, point, base_point)
    return part_space.metric.log(point, base_point)


def _compute_sphere_log(sphere: Space, point: Array, base_point: Array) -> Array:
    """Compute the logarithm on the sphere, for unit vectors of shape [..., 3].

    The angle is the arctangent of its sine and cosine. geomstats uses the cosine
    alone, which loses precision near 0 and π.
    """
    cosine = gs.sum(point * base_point, axis=-1)[..., None] / _compute_norms(base_point)
    projected_point = sphere.to_tangent(point, base_point)
    # A second projection removes the rounding error along the base point.
    projected_point = sphere.to_tangent(projected_point, base_point)
    squared_sine = gs.sum(projected_point**2, axis=-1)[..., None]
    is_collinear = squared_sine < _COLLINEAR_SINE_ATOL**2

    # Any tangent leads to the antipode. Use the x or y axis, far from the base point.
    is_far_from_x_axis = gs.abs(base_point[..., :1]) < 0.5
    fallback_axis = np.where(is_far_from_x_axis, [1.0, 0, 0], [0, 1.0, 0])
    fallback_tangent = sphere.to_tangent(fallback_axis, base_point)
    tangent = gs.where(is_collinear, fallback_tangent, projected_point)
    tangent_norm = _compute_norms(tangent)

    sine = gs.where(is_collinear, 0.0, tangent_norm)
    angle = gs.arctan2(sine, cosine)
    is_base_point = is_collinear & (cosine > 0)
    return gs.where(is_base_point, projected_point, angle * tangent / tangent_norm)


def _compute_norms(vectors: Array) -> Array:
    """Compute Euclidean norms along the last axis, shape=[..., 1]."""
    return gs.sqrt(gs.sum(vectors**2, axis=-1))[..., None]


def _transport_part(
    part_space: Space, tangent_vec: Array, base_point: Array, direction: Array
) -> Array:
    """Parallel-transport a tangent vector on the manifold of one part."""
    if isinstance(part_space, PositiveReals):
        # geomstats does not implement this transport, which preserves vector / point.
        return tangent_vec * gs.exp(direction / base_point)
    return part_space.metric.parallel_transport(tangent_vec, base_point, direction)


class MRepSpace(MedialSpace):
    """Medial models: a product of atoms in ℝ³ × ℝ⁺ × S² × S².

    A point has shape [n_atoms, 10]. Its columns are the position x, the radius r
    and the unit spokes n₀ and n₁; the boundary passes through x + r n₀ and
    x + r n₁. An atom's squared length element is
    ``|dx|² + r̄² ((d log r)² + |dn₀|² + |dn₁|²)``.

    Parameters
    ----------
    n_atoms : int
        Number of atoms.
    radius_scale : float or array-like, shape=[n_atoms], default=1.0
        The typical radius r̄, in the units of the positions. `from_samples`
        estimates it from the data, which makes results independent of those units.
    equip : bool, default=True
        Whether to equip the space with its metric.

    Attributes
    ----------
    metric : MedialMetric
        Has ``exp``, ``log``, ``dist``, ``inner_product``, ``geodesic`` and
        ``parallel_transport``, each for one point or a batch.

    References
    ----------
    Sen (2008). Classification on Manifolds. PhD thesis, University of North
    Carolina at Chapel Hill.

    Examples
    --------
    >>> import numpy as np
    >>> space = MRepSpace(n_atoms=1, radius_scale=2.0)
    >>> thin = np.array([[0.0, 0, 0, 1, 0, 0, 1, 0, 0, -1]])
    >>> thick = np.array([[0.0, 0, 0, np.e, 0, 0, 1, 0, 0, -1]])
    >>> float(space.metric.dist(thin, thick))
    2.0
    """

    element_name = "atom"
    length_name = "radius"
    direction_names = ("spoke n0", "spoke n1")

    def __init__(
        self, n_atoms: int, radius_scale: ArrayLike = 1.0, equip: bool = True
    ) -> None:
        super().__init__(n_elements=n_atoms, radius_scale=radius_scale, equip=equip)
        self.n_atoms = n_atoms


class SRepSpace(MedialSpace):
    """Skeletal models: a product of spokes in ℝ³ × ℝ⁺ × S².

    A point has shape [n_spokes, 7]. Its columns are the base x, the length r and
    the unit direction n of each up, down and crest spoke; the boundary passes
    through x + r n. A spoke's squared length element is
    ``|dx|² + r̄² ((d log r)² + |dn|²)``.

    Parameters
    ----------
    n_spokes : int
        Number of spokes.
    radius_scale, equip
        As for :class:`MRepSpace`; r̄ is each spoke's typical length.

    Examples
    --------
    >>> spokes = [[[0, 0, 0, 1, 0, 0, 1]], [[0, 0, 0, 4, 0, 1, 0]]]
    >>> SRepSpace.from_samples(spokes).radius_scale
    array([2.])
    """

    element_name = "spoke"
    length_name = "length"
    direction_names = ("direction",)

    def __init__(
        self, n_spokes: int, radius_scale: ArrayLike = 1.0, equip: bool = True
    ) -> None:
        super().__init__(n_elements=n_spokes, radius_scale=radius_scale, equip=equip)
        self.n_spokes = n_spokes
