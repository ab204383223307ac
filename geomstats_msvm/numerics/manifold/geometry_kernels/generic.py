"""The geometry kernel for any geomstats manifold, which calls the manifold's metric."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import singledispatch

import numpy as np

from geomstats_msvm._typing import Array, Space
from geomstats_msvm.numerics.blocks import split_range
from geomstats_msvm.numerics.manifold.geometry_kernels.base import (
    MEMBERSHIP_TOL,
    GeometryKernel,
    flatten_components,
)
from geomstats_msvm.numerics.manifold.invalid_points import raise_if_invalid
from geomstats_msvm.numerics.manifold.metric_calls import (
    MetricCaller,
    is_geomstats_class,
)

#: The methods of a metric that the generic kernel calls.
REQUIRED_METRIC_METHODS = ("log", "exp", "inner_product")
#: The remedy for a metric that lacks one of them.
DEFINE_METRIC_HINT = (
    "Equip the space with a subclass of RiemannianMetric that defines log, exp and "
    "inner_product. They may take one point at a time."
)
# A metric's methods that return a distance, and the power that each raises it to.
_DISTANCE_EXPONENTS = {"dist": 1, "squared_dist": 2}

# A point within this distance of the manifold is not projected onto it.
_EXACT_MEMBERSHIP_ATOL = 1e-12
# A principal axis below this fraction of the largest singular value is rounding error.
_SINGULAR_VALUE_RTOL = 1e-12
# So is a direction below this fraction of the largest eigenvalue of the Gram matrix.
_GRAM_EIGENVALUE_RTOL = 1e-13
# The number of entries in one call of the metric's inner product, which bounds memory.
_INNER_PRODUCT_BLOCK_ENTRIES = 2**17
# A user's distance may differ from the norm of the log by this fraction, which allows
# for an approximate log, ...
_DISTANCE_RTOL = 0.05
# ... and by this much, which is the rounding error of an angle from its cosine.
_DISTANCE_ATOL = 1e-7


class GenericKernel(GeometryKernel):
    """Points and tangent vectors in geomstats' representation, flattened to reals.

    A frame is the base point. The tangent coordinates are not orthonormal, so
    `TangentSpace` converts them with `compute_basis` and `project_onto_basis`.
    """

    # All points form one block, since a user's metric may not be thread-safe.
    block_size = 2**62
    is_orthonormal = False
    has_parallel_transport = False

    def __init__(self, space: Space, metric: Space) -> None:
        self.space = space
        self.metric = metric
        self.point_shape = tuple(space.shape)
        self.is_complex = _is_complex_space(space)
        self.n_entries = math.prod(space.shape)
        self.n_coords = 2 * self.n_entries if self.is_complex else self.n_entries
        self.dim = self.n_coords
        self.caller = MetricCaller(space, metric)

    def encode_points(self, points: Array, input_eps: float) -> Array:
        return self._convert_to_coords(self.validate_membership(points, input_eps))

    def decode_coords(self, point_coords: Array) -> Array:
        entries = np.array(point_coords, order="C")
        entries = entries.view(complex if self.is_complex else float)
        return self._reshape_to_points(entries)

    def _convert_to_coords(self, points: Array) -> Array:
        points = np.asarray(points, complex) if self.is_complex else np.real(points)
        return flatten_components(np.ascontiguousarray(points)).view(float)

    def stack_points(self, points: Array) -> Array:
        """Merge the sample and component axes into the one that geomstats accepts."""
        return points.reshape((-1, *self.point_shape))

    def validate_membership(self, points: Array, input_eps: float) -> Array:
        """Raise for points that are far off the manifold, and project the others."""
        stacked_points = self.stack_points(points).copy()
        is_near, is_exact = self._test_membership(stacked_points)
        raise_if_invalid(
            ~is_near.reshape(points.shape[:2]),
            f"is far off the manifold {type(self.space).__name__}. Check its "
            "coordinates, or project it with space.projection.",
        )
        if not is_exact.all():
            with suppress(NotImplementedError):
                projections = self.caller.call_on_points(
                    self.space.projection, [stacked_points[~is_exact]], self.n_entries
                )
                stacked_points[~is_exact] = self.stack_points(projections)
        return stacked_points.reshape(points.shape)

    def _test_membership(self, stacked_points: Array) -> tuple[Array, Array]:
        """Return masks of the points that are near the manifold, and exactly on it."""

        def is_within(atol: float) -> Array:
            def belongs(points: Array) -> Array:
                return self.space.belongs(points, atol=atol)

            return self.caller.call_on_points(belongs, [stacked_points], 1)[:, 0]

        is_near = is_within(MEMBERSHIP_TOL)
        is_exact = is_within(_EXACT_MEMBERSHIP_ATOL)
        # In an open set, a larger tolerance admits fewer points.
        return is_near | is_exact, is_exact

    def log(self, point_coords: Array, frame: Array) -> Array:
        tangent_vecs = self._call_at_base_points(self.metric.log, [point_coords], frame)
        return self._convert_to_coords(tangent_vecs)

    def exp(self, tangent_vecs: Array, frame: Array) -> Array:
        points = self._call_at_base_points(self.metric.exp, [tangent_vecs], frame)
        return self._convert_to_coords(points)

    def inner_product(self, left_vecs: Array, right_vecs: Array, frame: Array) -> Array:
        inner_products = self._call_at_base_points(
            self.metric.inner_product, [left_vecs, right_vecs], frame, is_scalar=True
        )
        return inner_products[..., 0].real

    def approximate_mean(self, point_coords: Array, weights: Array) -> Array:
        mean_coords = super().approximate_mean(point_coords, weights)
        self._validate_midpoints(point_coords[[0, -1]], mean_coords)
        if has_user_distance(self.metric):
            self._validate_distances(point_coords[[0, -1]], mean_coords)
        return mean_coords

    def _validate_distances(self, point_coords: Array, base_coords: Array) -> None:
        """Raise if the metric's own distance is not the one that the kernel uses."""
        log_norms = np.sqrt(np.abs(self.squared_dist(point_coords, base_coords)))
        for method_name, exponent in _DISTANCE_EXPONENTS.items():
            if not _is_user_method(self.metric, method_name):
                continue
            values = self._call_at_base_points(
                getattr(self.metric, method_name),
                [point_coords],
                base_coords,
                is_scalar=True,
            )
            distances = np.abs(values[..., 0]) ** (1 / exponent)
            if not np.allclose(distances, log_norms, _DISTANCE_RTOL, _DISTANCE_ATOL):
                raise ValueError(
                    f"space: {type(self.metric).__name__}.{method_name} disagrees with "
                    "the norm of its log, so it would be ignored. Define log, exp and "
                    "inner_product for the same geometry."
                )

    def _validate_midpoints(self, point_coords: Array, base_coords: Array) -> None:
        """Raise if the geodesics leave the space, as those of an ambient metric do."""
        half_steps = self.log(point_coords, base_coords) / 2
        midpoints = self.decode_coords(self.exp(half_steps, base_coords))
        is_near, _ = self._test_membership(self.stack_points(midpoints))
        if not is_near.all():
            raise ValueError(
                f"space: the geodesics of {type(self.metric).__name__} leave "
                f"{type(self.space).__name__}, so a mean would not be a point of it. "
                "Equip it with an intrinsic metric, or pass the ambient space."
            )

    def compute_basis(self, frame: Array, tangent_vecs: Array | None) -> Array:
        """Compute an orthonormal basis, of shape [rank, 1, dim], for one component.

        It spans `tangent_vecs`, of shape [n_vectors, 1, dim], or the whole tangent
        space if that is None.
        """
        if tangent_vecs is None:
            ambient_basis = np.eye(self.dim)[:, None]
            tangent_vecs = self._convert_to_coords(
                self._call_at_base_points(self.space.to_tangent, [ambient_basis], frame)
            )
        principal_axes = _compute_principal_axes(tangent_vecs[:, 0])[:, None]
        if not len(principal_axes):
            return principal_axes

        gram_matrix = self.project_onto_basis(principal_axes, principal_axes, frame)
        eigenvalues, eigenvectors = np.linalg.eigh(gram_matrix)
        if eigenvalues[0] < -MEMBERSHIP_TOL * eigenvalues[-1]:
            raise make_indefinite_metric_error(self.metric)
        is_nonzero = eigenvalues > _GRAM_EIGENVALUE_RTOL * eigenvalues[-1]
        whitening = eigenvectors[:, is_nonzero] / np.sqrt(eigenvalues[is_nonzero])
        return (whitening.T @ principal_axes[:, 0])[:, None]

    def project_onto_basis(
        self, basis: Array, tangent_vecs: Array, frame: Array
    ) -> Array:
        """Compute the inner products of one component's vectors with a basis.

        `basis` has shape [rank, 1, dim], `tangent_vecs` has shape [n_vectors, 1, dim],
        and the result has shape [n_vectors, rank].
        """
        n_vectors = len(tangent_vecs)
        rank = len(basis)
        if n_vectors > self.dim:
            # By linearity, the metric is needed only for `dim` spanning vectors.
            qr = np.linalg.qr(tangent_vecs[:, 0])
            return qr.Q @ self.project_onto_basis(basis, qr.R[:, None], frame)

        inner_products = np.empty((n_vectors, rank))
        if rank == 0:
            return inner_products
        vectors_per_block = _INNER_PRODUCT_BLOCK_ENTRIES // basis.size
        for vector_slice in split_range(n_vectors, vectors_per_block):
            left_vecs, right_vecs = np.broadcast_arrays(
                tangent_vecs[vector_slice], basis[:, 0]
            )
            block_products = self.inner_product(
                left_vecs.reshape(-1, 1, self.dim),
                right_vecs.reshape(-1, 1, self.dim),
                frame,
            )
            inner_products[vector_slice] = block_products.reshape(-1, rank)
        return inner_products

    def _call_at_base_points(
        self,
        method: Callable,
        coord_arrays: Sequence[Array],
        frame: Array,
        is_scalar: bool = False,
    ) -> Array:
        """Call a geomstats method whose last argument is the base point.

        Each of `coord_arrays` has shape [n_samples, n_components, dim]. The result has
        shape [n_samples, n_components, n_entries], with one entry if `is_scalar`.
        """
        result_size = 1 if is_scalar else self.n_entries
        # Only geomstats' own metrics are known to accept a batch of base points.
        if len(frame) > 1 and self.caller.is_vectorised:
            call_on_components = self._call_on_all_components
        else:
            call_on_components = self._call_on_each_component
        try:
            results = call_on_components(method, coord_arrays, frame, result_size)
        except (NotImplementedError, AttributeError) as error:
            raise NotImplementedError(
                f"space: {type(self.metric).__name__} cannot compute {method.__name__} "
                f"on {type(self.space).__name__} ({error!r}). {DEFINE_METRIC_HINT}"
            ) from error
        self.validate_finite(results)
        return results

    def _call_on_all_components(
        self,
        method: Callable,
        coord_arrays: Sequence[Array],
        frame: Array,
        result_size: int,
    ) -> Array:
        coord_arrays = np.broadcast_arrays(*coord_arrays, frame)
        n_samples, n_components = coord_arrays[0].shape[:2]
        stacked_arguments = [
            self.stack_points(self.decode_coords(coords)) for coords in coord_arrays
        ]
        results = self.caller.call_on_points(method, stacked_arguments, result_size)
        return results.reshape(n_samples, n_components, result_size)

    def _call_on_each_component(
        self,
        method: Callable,
        coord_arrays: Sequence[Array],
        frame: Array,
        result_size: int,
    ) -> Array:
        if len(coord_arrays) > 1:
            coord_arrays = np.broadcast_arrays(*coord_arrays)
        arguments = [self.decode_coords(coords) for coords in coord_arrays]
        component_results = []
        for component_index, base_point in enumerate(self.decode_coords(frame)):
            stacked_arguments = [argument[:, component_index] for argument in arguments]
            component_results.append(
                self.caller.call_on_points(
                    method, stacked_arguments, result_size, base_point
                )
            )
        return np.stack(component_results, axis=1)

    def validate_finite(self, results: Array) -> None:
        """Raise FloatingPointError if geomstats returned NaN or infinity."""
        if not np.isfinite(results).all():
            raise FloatingPointError(
                f"{type(self.metric).__name__} returned NaN or infinity. Some points "
                "may be too far apart for it, or too near the boundary of the space."
            )


@singledispatch
def make_generic_kernel(space: Space, metric: Space) -> GenericKernel:
    """Build the generic kernel. A class of space may register a subclass of it."""
    return GenericKernel(space, metric)


def make_indefinite_metric_error(metric: Space) -> ValueError:
    """Build the error for a pseudo-Riemannian metric."""
    return ValueError(
        f"space: {type(metric).__name__} is indefinite, so it has no distances and no "
        "nearest points. Pass a Riemannian manifold; for points on the hyperboloid in "
        "Minkowski space, Hyperboloid(dim)."
    )


def has_user_distance(metric: Space) -> bool:
    """Return whether a user's class defines the metric's `dist` or `squared_dist`."""
    return any(_is_user_method(metric, name) for name in _DISTANCE_EXPONENTS)


def _is_user_method(metric: Space, method_name: str) -> bool:
    return any(
        method_name in vars(base_class) and not is_geomstats_class(base_class)
        for base_class in type(metric).__mro__
    )


def has_base_class(value: object, class_name: str) -> bool:
    """Test `isinstance` by name, for a class that geomstats has moved or removed."""
    return any(base_class.__name__ == class_name for base_class in type(value).__mro__)


def _compute_principal_axes(vectors: Array) -> Array:
    """Compute [rank, dim] axes that span `vectors`, of shape [n_vectors, dim].

    They reduce the number of calls of the inner product to the square of the rank. They
    are scaled by their singular values, so that an axis that is only rounding error
    outside the tangent space stays small.
    """
    svd = np.linalg.svd(vectors, full_matrices=False)
    singular_values = svd.S
    is_nonzero = singular_values > _SINGULAR_VALUE_RTOL * singular_values[0]
    return (singular_values[:, None] * svd.Vh)[is_nonzero]


def _is_complex_space(space: Space) -> bool:
    # geomstats 2.8.0 marks a complex space by its base class, and its main branch by an
    # attribute.
    if has_base_class(space, "ComplexManifold") or getattr(
        space, "complex_repr", False
    ):
        return True
    subspaces = [*getattr(space, "factors", ()), getattr(space, "base_manifold", None)]
    return any(
        _is_complex_space(subspace) for subspace in subspaces if subspace is not None
    )
