"""The solver of `IterativeTangentSVM` and `IterativeTangentDWD`.

See Sen (2008), Classification on Manifolds, sections 3.3.2 and 3.4.2.
"""

from typing import NamedTuple

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.numerics.manifold.mean import compute_frechet_mean
from geomstats_msvm.numerics.manifold.tangent_space import TangentSpace
from geomstats_msvm.numerics.solvers.hyperplanes import Hyperplanes, fit_hyperplanes
from geomstats_msvm.numerics.solvers.problem import (
    ControlPointProblem,
    ControlPointSolution,
    StopReason,
)
from geomstats_msvm.numerics.span import Span

# Normal vectors that change no score by this much define no direction.
_SCORE_ATOL = 1e-6
# Boundaries count as parallel along the directions in which the normal vectors have a
# singular value below this fraction of the largest.
_SINGULAR_VALUE_RTOL = 0.3
# A step longer than this fraction of the previous one may be part of a cycle.
_CYCLE_STEP_RATIO = 0.9


class _TangentControlPoints(NamedTuple):
    """Control points in a tangent space, and the offsets of their scores."""

    #: [n_classes, dim]
    coordinates: Array
    #: [n_classes]
    offsets: Array


def iterate_tangent_spaces(problem: ControlPointProblem) -> ControlPointSolution:
    """Find control points by a fixed-point iteration, starting from the class means.

    Each iteration fits hyperplanes in the tangent space at the mean of the control
    points, and moves those to the nearest points that have the same boundaries.
    """
    operations = problem.operations
    points = problem.class_means
    slopes: Array | None = None
    normal_rank: int | None = None
    step_fraction = 1.0
    previous_step_norm = np.inf

    for n_iter in range(1, problem.max_iter + 1):
        base_row = compute_frechet_mean(operations, points).row
        tangent_space = TangentSpace(operations, base_row, problem.rows, points)
        span = Span(tangent_space.coordinates)
        features = span.reduced_coordinates[: len(problem.rows)]
        current_coordinates = span.reduced_coordinates[len(problem.rows) :]

        hyperplanes = fit_hyperplanes(
            features,
            problem.margin_index,
            problem.loss,
            problem.costs,
            initial_slopes=slopes,
        )
        problem.on_iteration()
        slopes = hyperplanes.solution.slopes
        stop_reason = StopReason.from_convex_solver(hyperplanes.solution.converged)

        if np.abs(features @ hyperplanes.normals.T).max() < _SCORE_ATOL:
            # No direction helps. Scale the intercepts to outweigh any distances.
            data_radius = float(np.linalg.norm(features, axis=1).max())
            offsets = 8 * data_radius**2 * hyperplanes.intercepts
            break

        if normal_rank is None:
            # The rank is set once, since a change of rank would make the points jump.
            normal_rank = _estimate_normal_rank(hyperplanes.normals)
        target = _find_nearest_control_points(
            current_coordinates, features, hyperplanes, normal_rank
        )
        offsets = target.offsets

        step = target.coordinates - current_coordinates
        step_norm = float(np.linalg.norm(step))
        if step_norm > _CYCLE_STEP_RATIO * previous_step_norm:
            step_fraction /= 2
        previous_step_norm = step_norm
        separation = np.linalg.norm(
            target.coordinates - target.coordinates.mean(axis=0)
        )
        converged = step_fraction * step_norm <= problem.tol * separation

        # The last step is a full one, so that the result has the fitted boundaries.
        if converged or n_iter == problem.max_iter:
            new_coordinates = target.coordinates
        else:
            new_coordinates = current_coordinates + step_fraction * step
        points = tangent_space.exp(span.expand(new_coordinates))
        if converged:
            break
        # Free these before the next iteration allocates its own.
        del tangent_space, span
    else:
        stop_reason = StopReason.MAX_ITER_REACHED

    return ControlPointSolution(
        points=points,
        objective=hyperplanes.solution.objective,
        n_iter=n_iter,
        stop_reason=stop_reason,
        offsets=offsets,
    )


def _estimate_normal_rank(normals: Array) -> int:
    """Count the directions in which the normal vectors clearly differ."""
    singular_values = np.linalg.svd(normals, compute_uv=False)
    return int(np.sum(singular_values > _SINGULAR_VALUE_RTOL * singular_values[0]))


def _find_nearest_control_points(
    current_coordinates: Array,
    features: Array,
    hyperplanes: Hyperplanes,
    normal_rank: int,
) -> _TangentControlPoints:
    """Find the control points nearest the current ones with the fitted boundaries.

    They are a common centre plus a multiple of each normal vector. With two classes,
    the centre is projected on the hyperplane and the offsets are zero. With more, it
    moves only along the `normal_rank` leading directions, because nearly parallel
    boundaries intersect far away. It also stays within the radius of the `features`.
    The offsets make up the remaining difference.
    """
    normals = hyperplanes.normals
    squared_norms = np.einsum("ak,ak->a", normals, normals)
    # The absolute value swaps two control points that lie on the wrong sides.
    normal_scale = abs(np.vdot(current_coordinates, normals)) / squared_norms.sum()

    def compute_intercept_errors(centre: Array) -> Array:
        """Compute the fitted intercepts minus those that the control points imply."""
        scores = hyperplanes.intercepts + normals @ centre
        errors = scores + normal_scale * squared_norms / 2
        return errors - errors.mean()

    # Cancel the errors with the truncated pseudo-inverse of the normal vectors.
    left_vectors, singular_values, right_vectors = np.linalg.svd(
        normals, full_matrices=False
    )
    centre = current_coordinates.mean(axis=0)
    projected_errors = compute_intercept_errors(centre) @ left_vectors[:, :normal_rank]
    correction = projected_errors / singular_values[:normal_rank]
    centre -= correction @ right_vectors[:normal_rank]

    data_mean = features.mean(axis=0)
    data_radius = np.linalg.norm(features - data_mean, axis=1).max()
    relative_distance = np.linalg.norm(centre - data_mean) / data_radius
    centre = data_mean + (centre - data_mean) / max(relative_distance, 1)

    return _TangentControlPoints(
        coordinates=centre + normal_scale * normals,
        offsets=2 * normal_scale * compute_intercept_errors(centre),
    )
