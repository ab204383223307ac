"""Integration of many geodesic equations at once, and shooting for their logs."""

from collections.abc import Callable

import numpy as np
from scipy.integrate import DOP853
from tqdm import tqdm

from geomstats_msvm._typing import Array
from geomstats_msvm.numerics.blocks import split_range

#: The integrator's error in each step. It is so small that the geodesics that happen to
#: share a batch, and so its step sizes, do not affect each other's results.
INTEGRATION_TOL = 1e-9
# A geodesic needs a few steps for each unit of length, and this many only if rounding
# error dominates its equation.
_MAX_INTEGRATION_STEPS = 300
# The number of coordinates that are integrated together, which bounds memory.
_INTEGRATION_BLOCK_ENTRIES = 2**16

# Most iterations for a log integrate only to this error, in a third of the steps, ...
_COARSE_INTEGRATION_TOL = 1e-5
# ... until the next correction is below this fraction of the log's norm.
_COARSE_LOG_RTOL = 1e-4
# The last correction is below this fraction, and leaves a far smaller error.
_LOG_RTOL = 1e-7
# A correction below this distance is rounding error.
_LOG_ATOL = 1e-13
# A log usually needs under ten iterations.
_MAX_LOG_ITER = 100
# A longer correction could shoot a geodesic out of the floating-point range.
_MAX_CORRECTION_NORM = 1.0
# A correction stalls if it removes less than this fraction of the predicted error.
_MIN_PROGRESS_RATIO = 0.1
# The step of the Jacobian's finite differences, which balances their two errors.
_DIFFERENCE_STEP = INTEGRATION_TOL**0.5
# A progress bar appears if one batch of logs takes longer than this.
_PROGRESS_DELAY_SECONDS = 2.0

#: A function of initial velocities, [n, dim], of the indices of the logs that they are
#: tried for, [n], and of the integrator's tolerance. It returns residuals, [n, dim].
type ResidualFunction = Callable[[Array, Array, float], Array]


def integrate_states(
    differentiate_states: Callable[[Array], Array],
    initial_states: Array,
    max_length: float,
    tol: float,
) -> Array:
    """Integrate independent geodesic equations from time 0 to 1, as one system.

    The method is Dormand and Prince's of order 8, with adaptive steps. The states have
    shape [n_geodesics, state_size], and `max_length` is that of the longest geodesic.
    """
    n_geodesics, state_size = initial_states.shape
    # At unit curvature, a step of this length has about the tolerated error.
    step_length = 3 * tol ** (1 / 8)

    def differentiate_system(time: float, system_state: Array) -> Array:
        return differentiate_states(system_state.reshape(-1, state_size)).ravel()

    final_states = np.empty_like(initial_states)
    for block in split_range(n_geodesics, _INTEGRATION_BLOCK_ENTRIES // state_size):
        # A trial step that overflows is rejected, and repeated with a shorter one.
        with np.errstate(all="ignore"):
            integrator = DOP853(
                differentiate_system,
                t0=0.0,
                y0=initial_states[block].ravel(),
                t_bound=1.0,
                rtol=tol,
                atol=tol,
                first_step=step_length / max(max_length, step_length),
            )
            for _ in range(_MAX_INTEGRATION_STEPS):
                integrator.step()
                if integrator.status != "running":
                    break
        if integrator.status != "finished":
            raise make_no_geodesic_error()
        final_states[block] = integrator.y.reshape(-1, state_size)
    return final_states


def solve_logs(compute_residuals: ResidualFunction, initial_logs: Array) -> Array:
    """Find the velocities, [n_logs, dim], whose residuals are zero.

    The residuals should be near the errors of the velocities, since their Jacobians
    start as the identity.
    """
    solver = _BroydenSolver(compute_residuals, initial_logs)
    solver.refine_velocities(_COARSE_LOG_RTOL, _COARSE_INTEGRATION_TOL)
    solver.refine_velocities(_LOG_RTOL, INTEGRATION_TOL)
    return solver.velocities


def make_no_geodesic_error() -> FloatingPointError:
    """Build the error for points that the solver cannot join."""
    return FloatingPointError(
        "X: no geodesic was found between some of the samples, since they are too far "
        "apart or too near the boundary of the space. Check the most extreme ones."
    )


class _BroydenSolver:
    """Broyden's quasi-Newton method with a trust region, for independent systems."""

    def __init__(
        self, compute_residuals: ResidualFunction, initial_velocities: Array
    ) -> None:
        n_systems, dim = initial_velocities.shape
        self.velocities = initial_velocities.copy()
        self._compute_residuals = compute_residuals
        self._residuals = np.empty((n_systems, dim))
        self._inverse_jacobians = np.tile(np.eye(dim), (n_systems, 1, 1))
        self._trust_radii = np.empty(n_systems)

    def refine_velocities(self, rtol: float, integration_tol: float) -> None:
        """Correct each velocity until its correction is below `rtol` of its norm."""
        n_systems = len(self.velocities)
        indices = np.arange(n_systems)
        self._residuals[:] = self._compute_residuals(
            self.velocities, indices, integration_tol
        )
        self._trust_radii[:] = _MAX_CORRECTION_NORM
        with tqdm(
            desc="Solving geodesics",
            total=n_systems,
            leave=False,
            delay=_PROGRESS_DELAY_SECONDS,
        ) as progress_bar:
            for _ in range(_MAX_LOG_ITER):
                corrections = -np.matvec(
                    self._inverse_jacobians[indices], self._residuals[indices]
                )
                velocity_norms = np.linalg.norm(self.velocities[indices], axis=-1)
                correction_norms = np.linalg.norm(corrections, axis=-1)
                is_solved = correction_norms <= rtol * velocity_norms + _LOG_ATOL
                self.velocities[indices[is_solved]] += corrections[is_solved]
                progress_bar.update(np.count_nonzero(is_solved))
                indices = indices[~is_solved]
                if not len(indices):
                    return
                self._try_corrections(corrections[~is_solved], indices, integration_tol)
        raise make_no_geodesic_error()

    def _try_corrections(
        self, corrections: Array, indices: Array, integration_tol: float
    ) -> None:
        """Step along the corrections, and keep the steps that reduce the error."""
        correction_norms = np.linalg.norm(corrections, axis=-1)
        trust_radii = self._trust_radii[indices]
        step_norms = np.minimum(correction_norms, trust_radii)
        steps = corrections * (step_norms / correction_norms)[:, None]
        new_residuals = self._compute_residuals(
            self.velocities[indices] + steps, indices, integration_tol
        )

        # The corrections measure the error, whatever the coordinates of the residuals.
        new_corrections = -np.matvec(self._inverse_jacobians[indices], new_residuals)
        error_decreases = correction_norms - np.linalg.norm(new_corrections, axis=-1)
        is_improved = error_decreases > 0
        self.velocities[indices[is_improved]] += steps[is_improved]
        self._residuals[indices[is_improved]] = new_residuals[is_improved]

        is_effective = error_decreases > _MIN_PROGRESS_RATIO * step_norms
        self._trust_radii[indices] = np.where(
            is_effective,
            np.minimum(2 * trust_radii, _MAX_CORRECTION_NORM),
            step_norms / 2,
        )
        predicted_steps = corrections - new_corrections
        self._update_inverse_jacobians(
            indices[is_effective], steps[is_effective], predicted_steps[is_effective]
        )
        if not is_effective.all():
            self._recompute_inverse_jacobians(indices[~is_effective])

    def _update_inverse_jacobians(
        self, indices: Array, steps: Array, predicted_steps: Array
    ) -> None:
        """Apply the rank-one update after which `predicted_steps` would be `steps`.

        `predicted_steps` are the inverse Jacobians times the changes of the residuals.
        """
        errors = (steps - predicted_steps) / np.vecdot(steps, predicted_steps)[:, None]
        row_vectors = steps[:, None] @ self._inverse_jacobians[indices]
        self._inverse_jacobians[indices] += errors[..., None] * row_vectors

    def _recompute_inverse_jacobians(self, indices: Array) -> None:
        """Compute the Jacobians by forward differences, and invert them."""
        dim = self.velocities.shape[1]
        offsets = _DIFFERENCE_STEP * np.eye(dim + 1, dim, k=-1)
        velocities = (self.velocities[indices, None] + offsets).reshape(-1, dim)
        residuals = self._compute_residuals(
            velocities, indices.repeat(dim + 1), INTEGRATION_TOL
        ).reshape(-1, dim + 1, dim)
        jacobians = (residuals[:, 1:] - residuals[:, :1]).mT / _DIFFERENCE_STEP
        self._inverse_jacobians[indices] = np.linalg.inv(jacobians)
