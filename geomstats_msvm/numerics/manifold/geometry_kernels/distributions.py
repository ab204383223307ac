"""The geometry kernels of Beta, Dirichlet and gamma distributions (Fisher metric)."""

from abc import abstractmethod

import numpy as np
from geomstats.information_geometry.beta import BetaMetric
from geomstats.information_geometry.dirichlet import DirichletMetric
from geomstats.information_geometry.gamma import GammaMetric
from scipy.special import bernoulli, expit

from geomstats_msvm._typing import Array, Space
from geomstats_msvm.numerics.manifold.component_batch import (
    ComponentBatch,
    make_single_batch,
)
from geomstats_msvm.numerics.manifold.geometry_kernels.base import sum_weighted
from geomstats_msvm.numerics.manifold.geometry_kernels.half_space import HalfSpaceKernel
from geomstats_msvm.numerics.manifold.geometry_kernels.shooting import ShootingKernel
from geomstats_msvm.numerics.manifold.invalid_points import raise_if_invalid
from geomstats_msvm.numerics.manifold.registry import (
    get_shared_instance,
    register_builder,
)

# The asymptotic series of the polygamma functions is evaluated at x + 8, where its
# terms up to the Bernoulli number B₁₄ give 13 digits.
_SERIES_SHIFT = 8
_SERIES_ORDERS = np.arange(2, 16, 2)
_TRIGAMMA_COEFS = bernoulli(_SERIES_ORDERS[-1])[_SERIES_ORDERS]
_SERIES_COEFS = np.stack([_TRIGAMMA_COEFS, (_SERIES_ORDERS + 1) * _TRIGAMMA_COEFS])


def compute_trigamma_excess(values: Array) -> tuple[Array, Array]:
    """Compute ``ψ′(x) - 1 / x`` and its derivative, for positive x.

    The subtraction would cancel for large x. This is also several times as fast as
    `scipy.special.polygamma`, which would dominate the cost of a geodesic.
    """
    reciprocals = 1 / (np.arange(_SERIES_SHIFT + 1)[:, None] + values.ravel())
    # From x + 1 to x, the excess increases by 1 / (x² (x + 1)).
    increments = reciprocals[:-1] ** 2 * reciprocals[1:]
    slope_increments = increments * (2 * reciprocals[:-1] + reciprocals[1:])

    reciprocal = reciprocals[-1]
    squared = reciprocal * reciprocal
    even_powers = np.empty((len(_SERIES_ORDERS), len(squared)))
    even_powers[0] = squared
    for index in range(1, len(even_powers)):
        np.multiply(even_powers[index - 1], squared, out=even_powers[index])
    series = _SERIES_COEFS @ even_powers
    excesses = increments.sum(axis=0) + squared / 2 + reciprocal * series[0]
    slopes = -slope_increments.sum(axis=0) - squared * (reciprocal + series[1])
    return excesses.reshape(values.shape), slopes.reshape(values.shape)


class DistributionKernel(ShootingKernel):
    """Distributions with positive parameters, held as the parameters' logarithms.

    A frame, of shape [n_components, 2 dim + 1, dim], stacks the base point, the matrix
    whose columns are the tangent axes, and its inverse. The first axis concentrates the
    distribution and keeps its mean.
    """

    def __init__(self, concentration_direction: Array) -> None:
        dim = len(concentration_direction)
        super().__init__(dim, point_shape=(dim,))
        self._directions = np.eye(dim)
        self._directions[:, 0] = concentration_direction
        self._half_space = HalfSpaceKernel(dim)

    @abstractmethod
    def _compute_metric_matrices(self, point_coords: Array) -> Array:
        """Compute the Fisher information of the log parameters, [n, dim, dim]."""

    @abstractmethod
    def _compute_accelerations(self, point_coords: Array, velocities: Array) -> Array:
        """Compute the second derivatives of the log parameters along geodesics."""

    def _compute_height_exponents(self, point_coords: Array) -> Array:
        """Return the power of the concentration by which the other axes lengthen.

        It has shape [n, 1], and only affects the number of iterations of `log`.
        """
        return np.full((len(point_coords), 1), 0.5)

    def encode_points(self, points: Array, input_eps: float) -> Array:
        min_parameters = points.min(axis=-1)
        raise_if_invalid(
            min_parameters <= 0,
            "has the parameter {:g}, which must be positive.",
            min_parameters,
        )
        return np.log(points)

    def decode_coords(self, point_coords: Array) -> Array:
        return np.exp(point_coords)

    def approximate_mean(self, point_coords: Array, weights: Array) -> Array:
        return sum_weighted(weights, point_coords)

    def compute_frame(self, base_coords: Array) -> Array:
        directions = self._directions
        metric_matrices = self._compute_metric_matrices(base_coords)
        gram_factors = np.linalg.cholesky(directions.T @ metric_matrices @ directions)
        axes = directions @ np.linalg.inv(gram_factors).mT
        return np.concatenate([base_coords[:, None], axes, np.linalg.inv(axes)], axis=1)

    def _make_initial_states(self, tangent_vecs: Array, frames: Array) -> Array:
        velocities = np.matvec(frames[:, 1 : self.dim + 1], tangent_vecs)
        return np.concatenate([frames[:, 0], velocities], axis=1)

    def _differentiate_states(self, states: Array) -> Array:
        point_coords, velocities = states[:, : self.dim], states[:, self.dim :]
        accelerations = self._compute_accelerations(point_coords, velocities)
        return np.concatenate([velocities, accelerations], axis=1)

    def _approximate_logs(self, point_coords: Array, frames: Array) -> Array:
        """Take the logs in the hyperbolic space that concentrated distributions form.

        Its height is proportional to the standard deviation, as for normal ones.
        """
        offsets = np.matvec(frames[:, self.dim + 1 :], point_coords - frames[:, 0])
        # A unit step along the first axis adds this to the log of the concentration.
        concentration_rates = frames[:, 1, :1]
        height_exponents = self._compute_height_exponents(frames[:, 0])
        curvature_radii = 1 / (height_exponents * concentration_rates)
        offsets /= curvature_radii
        half_space_points = np.column_stack([offsets[:, 1:], np.exp(-offsets[:, 0])])
        logs = self._half_space.log(half_space_points, np.eye(self.dim)[-1])
        return curvature_radii * np.column_stack([-logs[:, -1], logs[:, :-1]])


class DirichletKernel(DistributionKernel):
    """Dirichlet distributions, of which Beta distributions have two parameters.

    For parameters a with the sum s, the metric is ``Σ ψ′(aᵢ) daᵢ² - ψ′(s) ds²``.
    """

    def __init__(self, dim: int) -> None:
        super().__init__(concentration_direction=np.ones(dim))

    def _compute_height_exponents(self, point_coords: Array) -> Array:
        # The space becomes flat as the parameters tend to 0.
        return expit(point_coords.mean(axis=-1, keepdims=True)) / 2

    def _compute_metric_matrices(self, point_coords: Array) -> Array:
        parameters = np.exp(point_coords)
        sums = parameters.sum(axis=-1)
        excesses, _ = compute_trigamma_excess(parameters)
        sum_excesses, _ = compute_trigamma_excess(sums)
        diagonals = parameters * (1 + parameters * excesses)
        outer_products = parameters[:, None] * parameters[..., None]
        return (
            diagonals[..., None] * np.eye(self.dim)
            - (sum_excesses + 1 / sums)[:, None, None] * outer_products
        )

    def _compute_accelerations(self, point_coords: Array, velocities: Array) -> Array:
        """Solve ``ψ′(aᵢ) aᵢ″ + ψ″(aᵢ) aᵢ′² / 2 = ψ′(s) s″ + ψ″(s) s′² / 2``.

        Call the common value λ. Then each a″ is ``(λ - ψ″(a) a′² / 2) / ψ′(a)``, and λ
        follows from ``s″ = Σ aᵢ″``. The arrays hold one row for each aᵢ, and one for s.
        """
        parameters = np.exp(point_coords.T, order="C")
        rates = parameters * velocities.T
        values = np.concatenate([parameters, parameters.sum(axis=0, keepdims=True)])
        rates = np.concatenate([rates, rates.sum(axis=0, keepdims=True)])

        excesses, slopes = compute_trigamma_excess(values)
        inverse_trigammas = 1 / (excesses + 1 / values)
        forces = (1 / values**2 - slopes) * inverse_trigammas * rates**2 / 2
        # For large a, 1 / ψ′(a) is nearly a, which cancels in the denominator. So a is
        # subtracted analytically.
        terms = inverse_trigammas * np.where(values[-1] > 1, -values * excesses, 1.0)
        multipliers = (forces[:-1].sum(axis=0) - forces[-1]) / (
            terms[-1] - terms[:-1].sum(axis=0)
        )
        accelerations = multipliers * inverse_trigammas[:-1] + forces[:-1]
        return (accelerations / parameters).T - velocities**2


class GammaKernel(DistributionKernel):
    """Gamma distributions, by their shape κ and their mean γ.

    The metric is ``(ψ′(κ) - 1 / κ) dκ² + κ (d log γ)²``.
    """

    def __init__(self) -> None:
        super().__init__(concentration_direction=np.array([1.0, 0.0]))

    def _compute_metric_matrices(self, point_coords: Array) -> Array:
        shapes = np.exp(point_coords[:, 0])
        excesses, _ = compute_trigamma_excess(shapes)
        return np.column_stack([shapes**2 * excesses, shapes])[..., None] * np.eye(2)

    def _compute_accelerations(self, point_coords: Array, velocities: Array) -> Array:
        shapes = np.exp(point_coords[:, 0])
        shape_rates, mean_rates = velocities.T
        excesses, slopes = compute_trigamma_excess(shapes)
        shape_accelerations = (
            mean_rates**2 / (2 * shapes * excesses)
            - (1 + shapes * slopes / (2 * excesses)) * shape_rates**2
        )
        return np.column_stack([shape_accelerations, -shape_rates * mean_rates])


@register_builder(BetaMetric, DirichletMetric)
def _build_dirichlet_batches(space: Space, metric: Space) -> list[ComponentBatch]:
    return [make_single_batch(get_shared_instance(DirichletKernel, space.dim))]


@register_builder(GammaMetric)
def _build_gamma_batches(space: Space, metric: Space) -> list[ComponentBatch]:
    return [make_single_batch(get_shared_instance(GammaKernel))]
