"""Kernels on tangent coordinates, which are positive definite on any manifold."""

from typing import NamedTuple

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.numerics.blocks import split_range
from geomstats_msvm.numerics.manifold.geometry_kernels.base import dot
from geomstats_msvm.numerics.span import compute_gram_matrix

# These rates make a kernel about one half at the median distance.
_GAUSSIAN_RATE = 0.7
_LAPLACE_RATE = 0.9
# Whitening caps each principal axis's variance at this multiple of total / n_samples,
# which is its value in high-dimensional isotropic noise.
_MAX_AXIS_VARIANCE_RATIO = 2.0
# This fraction of the median variance is added to each component's variance, so that
# standardising does not amplify a nearly constant component.
_VARIANCE_FLOOR = 0.1
# An eigenvalue below this fraction of the largest is rounding error.
_EIGENVALUE_RTOL = 1e-12
# A squared distance below this fraction of the squared norms is rounding error, which
# a square root would magnify.
_SQUARED_DIST_RTOL = 1e-10
# This many rows of a distance matrix suffice to estimate its median.
_N_MEDIAN_ROWS = 64
# Matrix products are efficient on blocks of a kernel matrix with this many entries.
_BLOCK_ENTRIES = 2**20

#: Every list with an item for each kernel has this order.
KERNEL_NAMES = ("linear", "Gaussian", "Laplace", "whitened Laplace")
# The ridges to try, as multiples of the mean diagonal of the centred kernel matrix.
# The Laplace kernels are well conditioned, so small ridges all give them the same fit.
_RELATIVE_RIDGES = {
    "linear": np.array([1e-4, 1e-3, 1e-2, 0.1, 1, 10]),
    "Gaussian": np.array([1e-4, 1e-2, 0.1, 1]),
    "Laplace": np.array([1e-2, 1]),
    "whitened Laplace": np.array([1e-2, 1]),
}


def get_ridges(kernel_name: str, variance: float) -> Array:
    """Return the ridges to try. `variance` is the centred matrix's mean diagonal."""
    return _RELATIVE_RIDGES[kernel_name] * (variance if variance > 0 else 1.0)


class ReferenceMatrices(NamedTuple):
    """The matrices of the reference samples, which only fitting needs."""

    #: The matrix of each kernel, [n_references, n_references].
    kernel_matrices: list[Array]
    #: The squared Euclidean distances, [n_references, n_references].
    squared_dists: Array
    #: The principal component scores of the standardised samples, [n_references, rank].
    principal_scores: Array


class _SquaredDistances(NamedTuple):
    """Squared distances to the references, each of shape [n_points, n_references]."""

    euclidean: Array
    whitened: Array


class KernelSet:
    """Four kernels between any points and a set of reference samples.

    With D a squared distance divided by its median, they are

    1. the inner product of the standardised coordinates;
    2. the Gaussian kernel exp(-0.7 D) of the original coordinates;
    3. the Laplace kernel exp(-0.9 √D) of the original coordinates;
    4. the Laplace kernel of the standardised coordinates, partly whitened.

    Standardising scales each component of a product space to about the same variance,
    so that one in small units counts. Whitening shrinks the dominant principal axes,
    so that the other directions count. Neither uses the labels.
    """

    def fit(self, references: Array, component_indices: Array) -> ReferenceMatrices:
        """Estimate the scales, and compute the matrices of the references.

        Parameters
        ----------
        references : ndarray, shape=[n_references, dim]
            Centred tangent coordinates.
        component_indices : ndarray of int, shape=[dim]
            The component of the product space to which each column belongs.
        """
        self._references = references
        variances = np.bincount(component_indices, weights=references.var(axis=0))
        variance_floor = _VARIANCE_FLOOR * _compute_positive_median(variances)
        self._column_scales = (variances + variance_floor)[component_indices] ** -0.5
        self._column_means = references.mean(axis=0)
        self._standardised = self._standardise_coordinates(references)

        linear_kernel = compute_gram_matrix(self._standardised)
        principal_scores = _compute_principal_scores(self._standardised, linear_kernel)
        self._excess_axes = _compute_excess_axes(self._standardised, principal_scores)
        squared_dists = self._compute_squared_dists(
            coordinates=references,
            standardised=self._standardised,
            inner_products=compute_gram_matrix(references),
            linear_kernel=linear_kernel,
        )

        # Rows at evenly spaced ranks of their norms do not depend on the sample order.
        stride = max(len(references) // _N_MEDIAN_ROWS, 1)
        rows = dot(references, references).argsort()[stride // 2 :: stride]
        self._euclidean_median = _compute_positive_median(squared_dists.euclidean[rows])
        self._whitened_median = _compute_positive_median(squared_dists.whitened[rows])
        return ReferenceMatrices(
            kernel_matrices=self._evaluate_kernels(linear_kernel, squared_dists),
            squared_dists=squared_dists.euclidean,
            principal_scores=principal_scores,
        )

    def compute_matrices(self, coordinates: Array) -> list[Array]:
        """Compute each kernel's matrix, [n_points, n_references], for new points."""
        standardised = self._standardise_coordinates(coordinates)
        linear_kernel = standardised @ self._standardised.T
        squared_dists = self._compute_squared_dists(
            coordinates=coordinates,
            standardised=standardised,
            inner_products=coordinates @ self._references.T,
            linear_kernel=linear_kernel,
        )
        return self._evaluate_kernels(linear_kernel, squared_dists)

    def split_points(self, n_points: int) -> list[slice]:
        """Split `n_points` into blocks whose kernel matrices need little memory."""
        return split_range(n_points, _BLOCK_ENTRIES // len(self._references))

    def _standardise_coordinates(self, coordinates: Array) -> Array:
        return (coordinates - self._column_means) * self._column_scales

    def _compute_squared_dists(
        self,
        coordinates: Array,
        standardised: Array,
        inner_products: Array,
        linear_kernel: Array,
    ) -> _SquaredDistances:
        """Compute the distances to the references. This overwrites `inner_products`."""
        euclidean_dists = _convert_to_squared_dists(
            inner_products,
            row_squared_norms=dot(coordinates, coordinates),
            column_squared_norms=dot(self._references, self._references),
        )

        point_excess = standardised @ self._excess_axes
        reference_excess = self._standardised @ self._excess_axes
        point_squared_norms = dot(standardised, standardised)
        point_squared_norms -= dot(point_excess, point_excess)
        reference_squared_norms = dot(self._standardised, self._standardised)
        reference_squared_norms -= dot(reference_excess, reference_excess)
        whitened_dists = _convert_to_squared_dists(
            linear_kernel - point_excess @ reference_excess.T,
            row_squared_norms=point_squared_norms,
            column_squared_norms=reference_squared_norms,
        )
        return _SquaredDistances(euclidean=euclidean_dists, whitened=whitened_dists)

    def _evaluate_kernels(
        self, linear_kernel: Array, squared_dists: _SquaredDistances
    ) -> list[Array]:
        return [
            linear_kernel,
            _compute_gaussian_kernel(squared_dists.euclidean, self._euclidean_median),
            _compute_laplace_kernel(squared_dists.euclidean, self._euclidean_median),
            _compute_laplace_kernel(squared_dists.whitened, self._whitened_median),
        ]


def _compute_gaussian_kernel(squared_dists: Array, median_squared_dist: float) -> Array:
    exponents = squared_dists * (-_GAUSSIAN_RATE / median_squared_dist)
    return np.exp(exponents, out=exponents)


def _compute_laplace_kernel(squared_dists: Array, median_squared_dist: float) -> Array:
    exponents = np.sqrt(squared_dists)
    exponents *= -_LAPLACE_RATE / np.sqrt(median_squared_dist)
    return np.exp(exponents, out=exponents)


def _compute_positive_median(values: Array) -> float:
    """Compute the upper median of the positive values, or 1 if there are none."""
    positive_values = values[values > 0]
    if len(positive_values) == 0:
        return 1.0
    median_rank = len(positive_values) // 2
    return float(np.partition(positive_values, median_rank)[median_rank])


def _convert_to_squared_dists(
    inner_products: Array, row_squared_norms: Array, column_squared_norms: Array
) -> Array:
    """Overwrite `inner_products` with squared distances, and return that array."""
    inner_products *= -2
    inner_products += row_squared_norms[:, None] * (1 - _SQUARED_DIST_RTOL)
    inner_products += column_squared_norms * (1 - _SQUARED_DIST_RTOL)
    return np.maximum(inner_products, 0, out=inner_products)


def _compute_principal_scores(points: Array, gram_matrix: Array) -> Array:
    """Compute the principal component scores, [n_points, rank], of centred points."""
    n_points, dim = points.shape
    is_wide = dim >= n_points
    smaller_matrix = gram_matrix if is_wide else points.T @ points
    eigenvalues, eigenvectors = np.linalg.eigh(smaller_matrix)
    is_nonzero = eigenvalues > _EIGENVALUE_RTOL * eigenvalues[-1]
    if is_wide:
        return eigenvectors[:, is_nonzero] * np.sqrt(eigenvalues[is_nonzero])
    return points @ eigenvectors[:, is_nonzero]


def _compute_excess_axes(points: Array, principal_scores: Array) -> Array:
    """Compute E, [dim, n_dominant], where the whitened inner product is x (I − EEᵀ) y.

    The columns are the dominant principal axes, scaled to remove their excess variance.
    """
    eigenvalues = dot(principal_scores.T, principal_scores.T)
    max_eigenvalue = _MAX_AXIS_VARIANCE_RATIO * eigenvalues.sum() / len(points)
    is_dominant = eigenvalues > max_eigenvalue
    dominant_values = eigenvalues[is_dominant]
    axis_scales = np.sqrt(1 - max_eigenvalue / dominant_values) / dominant_values
    return points.T @ (principal_scores[:, is_dominant] * axis_scales)
