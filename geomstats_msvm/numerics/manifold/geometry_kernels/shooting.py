"""The geometry kernel of a metric whose geodesics have no closed form."""

import math
from abc import abstractmethod

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.numerics.manifold.geodesic_solver import (
    INTEGRATION_TOL,
    integrate_states,
    solve_logs,
)
from geomstats_msvm.numerics.manifold.geometry_kernels.base import (
    GeometryKernel,
    compute_norms,
)


class ShootingKernel(GeometryKernel):
    """A manifold that is given by its geodesic equation.

    `exp` integrates the equation, and `log` solves for the initial velocity whose
    geodesic ends at the point. In the methods that a subclass defines, the first axis
    of every array runs over geodesics, each with its own frame.
    """

    has_parallel_transport = False
    # The integrator's many small array operations hold the GIL.
    use_threads = False

    def __init__(self, dim: int, point_shape: tuple[int, ...]) -> None:
        self.dim = dim
        self.point_shape = point_shape
        self.n_coords = math.prod(point_shape)
        # Each log holds an inverse Jacobian of dim² entries.
        self.block_size = max(2**21 // dim**2, 1)

    @abstractmethod
    def _make_initial_states(self, tangent_vecs: Array, frames: Array) -> Array:
        """Return the coordinates of the base points, followed by the velocities."""

    @abstractmethod
    def _differentiate_states(self, states: Array) -> Array:
        """Compute the time derivatives of states, by the geodesic equation."""

    @abstractmethod
    def _approximate_logs(self, point_coords: Array, frames: Array) -> Array:
        """Approximate the logs by a one-to-one function with a closed form."""

    def _compute_residuals(
        self, end_coords: Array, target_coords: Array, frames: Array
    ) -> Array:
        """Approximate the errors of the velocities whose geodesics end elsewhere."""
        end_logs = self._approximate_logs(end_coords, frames)
        return end_logs - self._approximate_logs(target_coords, frames)

    def _shoot_geodesics(self, tangent_vecs: Array, frames: Array, tol: float) -> Array:
        initial_states = self._make_initial_states(tangent_vecs, frames)
        final_states = integrate_states(
            self._differentiate_states,
            initial_states,
            max_length=compute_norms(tangent_vecs).max(),
            tol=tol,
        )
        return final_states[:, : self.n_coords]

    def exp(self, tangent_vecs: Array, frame: Array) -> Array:
        n_samples, n_components = tangent_vecs.shape[:2]
        frames = frame[np.tile(np.arange(n_components), n_samples)]
        end_coords = self._shoot_geodesics(
            tangent_vecs.reshape(-1, self.dim), frames, INTEGRATION_TOL
        )
        return end_coords.reshape(n_samples, n_components, self.n_coords)

    def log(self, point_coords: Array, frame: Array) -> Array:
        n_samples, n_components = point_coords.shape[:2]
        frames = frame[np.tile(np.arange(n_components), n_samples)]
        target_coords = point_coords.reshape(-1, self.n_coords)

        def compute_residuals(velocities: Array, indices: Array, tol: float) -> Array:
            end_coords = self._shoot_geodesics(velocities, frames[indices], tol)
            return self._compute_residuals(
                end_coords, target_coords[indices], frames[indices]
            )

        initial_logs = self._approximate_logs(target_coords, frames)
        logs = solve_logs(compute_residuals, initial_logs)
        return logs.reshape(n_samples, n_components, self.dim)
