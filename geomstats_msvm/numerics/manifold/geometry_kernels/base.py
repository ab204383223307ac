"""The interfaces of a parametrisation and of a geometry kernel."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.numerics.blocks import map_blocks, split_range

#: A point within this distance of its manifold is projected onto it, and any other is
#: invalid. Points read from text files with six digits are within it.
MEMBERSHIP_TOL = 1e-4
# An estimate of the mean's error is multiplied by this, to cover uneven progress.
_ERROR_SAFETY_FACTOR = 3.0
# Distances tie if they differ by less than this fraction of the features' magnitude.
_TIE_RTOL = 1e-10
# Each step towards the mean of three or more tied points gains about one digit, if they
# are within the radius of curvature.
_N_TIE_STEPS = 12


class Moments(NamedTuple):
    """The weighted moments of a sample about a base point, for each component."""

    #: The mean of the logs, of shape [n_components, dim].
    mean_logs: Array
    #: The mean of the squared distances, of shape [n_components].
    variances: Array
    #: Newton's step towards the Fréchet mean, if the kernel computes it.
    newton_steps: Array | None = None


class Parametrisation(ABC):
    """The validation of points, and their conversion to a kernel's coordinates."""

    #: The shape of one component of a point.
    point_shape: tuple[int, ...]
    is_complex = False
    #: Whether decoded values multiply the entries that an earlier batch has written.
    is_multiplier = False

    @abstractmethod
    def encode_points(self, points: Array, input_eps: float) -> Array:
        """Validate points and convert them to coordinates.

        Parameters
        ----------
        points : ndarray, shape=[n_samples, n_components, *point_shape]
            Finite points in double precision. They must not be modified.
        input_eps : float
            The machine epsilon of the dtype in which the user passed them.

        Returns
        -------
        point_coords : ndarray, shape=[n_samples, n_components, n_coords]

        Raises
        ------
        InvalidPointsError
            If a point is not on the manifold. See `raise_if_invalid`.
        """

    def decode_coords(self, point_coords: Array) -> Array:
        """Convert coordinates to points, in any shape that keeps the entries' order."""
        return point_coords

    def describe_non_finite(self, point: Array) -> str:
        """Return the reason and the remedy for one point that holds NaN or infinity."""
        location = ""
        if len(point) > 3:
            axis_name = "row" if point.ndim > 1 else "column"
            first_index = np.argwhere(~np.isfinite(point))[0, 0]
            location = f" in {axis_name} {first_index}"
        return f"holds NaN or infinity{location}. Correct it or drop the sample."


class GeometryKernel(Parametrisation):
    """The Riemannian operations of one manifold, vectorised over many components.

    The methods use these arrays:

    - ``point_coords``, [n_samples, n_components, n_coords]: points, in the
      representation that is fastest to compute with.
    - ``base_coords``, [n_components, n_coords]: one base point for each component.
    - ``frame``, [n_components, ...]: the base points with their tangent axes and any
      other values that are precomputed for them. Each kernel defines the layout.
    - ``tangent_vecs``, [n_samples, n_components, dim]: tangent vectors at the base
      points, in orthonormal coordinates if `is_orthonormal`.
    """

    #: The number of coordinates of a point.
    n_coords: int
    #: The number of coordinates of a tangent vector.
    dim: int
    #: The number of points in a block that fits the CPU cache.
    block_size: int
    #: Whether a row stores the first coordinate of all components, then the second,
    #: and so on. This layout is faster if a point has few coordinates.
    is_coordinate_major = False
    #: Whether `log` and `exp` are faster with their blocks on several threads.
    use_threads = True
    #: Whether the inner product of tangent vectors is the dot product.
    is_orthonormal = True
    #: Whether the coordinates are Euclidean, so that `approximate_mean` is exact.
    is_flat = False
    #: Whether `compute_transported_frame` is exact parallel transport. If not, points
    #: are transported by the pole ladder.
    has_parallel_transport = True
    #: Whether ordinary data lie near the cut locus, where a point's best alignment
    #: jumps. A sum over their distances then has many kinks.
    has_alignment_jumps = False

    def _reshape_to_points(self, point_coords: Array) -> Array:
        return point_coords.reshape(point_coords.shape[:-1] + self.point_shape)

    def compute_frame(self, base_coords: Array) -> Array:
        """Precompute what `log` and `exp` need at the base points."""
        return base_coords

    def compute_transported_frame(
        self, base_coords: Array, origin_coords: Array
    ) -> Array:
        """Compute a frame whose axes are transported from those at `origin_coords`.

        The closer this is to parallel transport, the faster the solvers converge.
        """
        return self.compute_frame(base_coords)

    @abstractmethod
    def log(self, point_coords: Array, frame: Array) -> Array:
        """Compute the Riemannian logarithms of the points at the base points."""

    @abstractmethod
    def exp(self, tangent_vecs: Array, frame: Array) -> Array:
        """Compute the Riemannian exponentials of the vectors, as point coordinates."""

    def inner_product(self, left_vecs: Array, right_vecs: Array, frame: Array) -> Array:
        """Compute inner products of tangent vectors, [n_samples, n_components]."""
        return dot(left_vecs, right_vecs)

    def squared_dist(self, point_coords: Array, frame: Array) -> Array:
        """Compute squared distances to the base points, [n_samples, n_components]."""
        tangent_vecs = self.log(point_coords, frame)
        return self.inner_product(tangent_vecs, tangent_vecs, frame)

    def get_coordinate_factors(self) -> Array:
        """Return the factor of each tangent coordinate, if the space is no product."""
        return np.zeros(self.dim, dtype=int)

    def compute_invariants(self, point_coords: Array) -> Array | None:
        """Compute features that need no base point, if the kernel defines any.

        On a quotient space, they keep what an alignment with one mean loses. Their
        shape is [n_samples, n_components, n_invariants].
        """
        return None

    def approximate_mean(self, point_coords: Array, weights: Array) -> Array:
        """Return a starting point for the mean, of shape [n_components, n_coords].

        It must not depend on the order of the samples. `weights` sum to 1.
        """
        return self._find_central_points(point_coords, point_coords, weights)

    def _find_central_points(
        self, point_coords: Array, features: Array, weights: Array
    ) -> Array:
        """Select, for each component, the sample whose features are nearest their mean.

        Samples that tie, as any two do, are averaged, since otherwise their order or
        rounding error would select one. `features` has shape [n_samples, n_components,
        n_features], and the result has shape [n_components, n_coords].
        """
        mean_features = sum_weighted(weights, features)
        distances = compute_norms(features - mean_features)
        component_indices = np.arange(point_coords.shape[1])
        central_coords = point_coords[distances.argmin(axis=0), component_indices]

        min_distances = distances.min(axis=0)
        tolerances = _TIE_RTOL * (min_distances + compute_norms(mean_features))
        is_central = distances <= min_distances + tolerances
        is_tied = np.count_nonzero(is_central, axis=0) > 1
        if is_tied.any():
            central_coords[is_tied] = self._average_tied_points(
                point_coords[:, is_tied],
                is_central[:, is_tied],
                central_coords[is_tied],
            )
        return central_coords

    def _average_tied_points(
        self, point_coords: Array, is_included: Array, mean_coords: Array
    ) -> Array:
        """Move `mean_coords` to the Fréchet means of the included points, by mean logs.

        `is_included` has shape [n_samples, n_components]. The first step reaches the
        midpoint of two points exactly.
        """
        is_needed = is_included.any(axis=1)
        counts = np.count_nonzero(is_included, axis=0)
        weights = is_included[is_needed] / counts
        for _ in range(1 if counts.max() == 2 else _N_TIE_STEPS):
            frame = self.compute_frame(mean_coords)
            logs = self.log(point_coords[is_needed], frame)
            mean_logs = np.einsum("nc,nck->ck", weights, logs)
            mean_coords = self.exp(mean_logs[None], frame)[0]
        return mean_coords

    def compute_moments(
        self, point_coords: Array, weights: Array, frame: Array, rtol: float
    ) -> Moments:
        """Average the logs and the squared distances, with `weights` that sum to 1.

        A kernel that also returns Newton's step needs to solve for it only to `rtol`,
        relative to the sample's standard deviation.
        """

        def sum_block(sample_slice: slice) -> Moments:
            block_weights = weights[sample_slice]
            tangent_vecs = self.log(point_coords[sample_slice], frame)
            squared_norms = self.inner_product(tangent_vecs, tangent_vecs, frame)
            return Moments(
                mean_logs=sum_weighted(block_weights, tangent_vecs),
                variances=block_weights @ squared_norms,
            )

        block_sums = self.map_sample_blocks(sum_block, point_coords)
        return Moments(
            mean_logs=np.sum([block.mean_logs for block in block_sums], axis=0),
            variances=np.sum([block.variances for block in block_sums], axis=0),
        )

    def estimate_newton_error(self, step_norm: float, contraction_rate: float) -> float:
        """Estimate the distance to the mean after a Newton step of `compute_moments`.

        `contraction_rate` is the ratio of `step_norm` to that of the step before. With
        an exact Hessian, the next step shrinks by its square.
        """
        return step_norm * min(_ERROR_SAFETY_FACTOR * contraction_rate**2, 1.0)

    def map_sample_blocks[Result](
        self, function: Callable[[slice], Result], point_coords: Array
    ) -> list[Result]:
        """Call ``function(sample_slice)`` on cache-sized blocks of the samples."""
        n_samples, n_components = point_coords.shape[:2]
        sample_slices = split_range(n_samples, self.block_size // n_components)
        return map_blocks(function, sample_slices)


def estimate_linear_error(step_norm: float, contraction_rate: float) -> float:
    """Estimate the error after a step, if the steps shrink by `contraction_rate`."""
    return step_norm * min(_ERROR_SAFETY_FACTOR * contraction_rate, 1.0)


def dot(left: Array, right: Array) -> Array:
    """Compute dot products along the last axis, and broadcast the other axes."""
    return np.einsum("...k,...k->...", left, right)


def compute_norms(vectors: Array) -> Array:
    """Compute Euclidean norms along the last axis, without a squared temporary."""
    return np.sqrt(dot(vectors, vectors))


def sum_weighted(weights: Array, values: Array) -> Array:
    """Sum over the first axis with `weights`, for any memory layout of `values`."""
    return np.einsum("n,n...->...", weights, values)


def flatten_components(points: Array) -> Array:
    """Reshape [n_samples, n_components, ...] to [n_samples, n_components, size]."""
    n_samples, n_components = points.shape[:2]
    return points.reshape(n_samples, n_components, -1)


def get_diagonals(matrices: Array) -> Array:
    """Return a view of the diagonals, which is writeable if `matrices` is."""
    return np.einsum("...ii->...i", matrices)


def compute_polar_factor(matrices: Array) -> Array:
    """Compute the nearest matrices with orthonormal columns, or rows if wide."""
    svd = np.linalg.svd(matrices, full_matrices=False)
    return svd.U @ svd.Vh
