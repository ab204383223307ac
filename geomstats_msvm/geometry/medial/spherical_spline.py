"""A smooth interpolating map from the unit sphere to 3-D space."""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from geomstats_msvm._typing import Array
from geomstats_msvm.geometry.vectors import normalise_vectors

# The coefficients of x, y, z and 1 follow those of the knots.
_N_AFFINE_TERMS = 4
# Evaluating about this many points at a time bounds the size of the basis matrix.
_POINTS_PER_BATCH = 500
# The knots need only be near their optimal positions.
_N_GAUSS_NEWTON_STEPS = 8
# The weight of the penalty on a knot's displacement, per unit of bending energy.
_DISPLACEMENT_PENALTY = 15.0
# Radial displacements of a knot have no effect. Smaller singular values belong to them.
_SINGULAR_VALUE_RTOL = 1e-12
# The line search tries these fractions of a Gauss-Newton step.
_STEP_FRACTIONS = (1, 0.5, 0.25, 0.125)
# A step may shrink a triangle to this fraction of its size, so that none folds over.
_MIN_TRIANGLE_RATIO = 0.25
# With more knots, their positions hardly matter and optimising them is slow.
_MAX_OPTIMISED_KNOTS = 600


class SplineDerivatives(NamedTuple):
    """The differential of a spline at some points, shape=[n_points, 2, 3]."""

    #: An orthonormal basis of the sphere's tangent space at each point.
    sphere_tangents: Array
    #: The derivative of the spline along each of those vectors.
    surface_tangents: Array


class SphericalSpline:
    """The interpolant ``f(u) = A u + b + sum_i w_i |u - knot_i|^3`` on the sphere.

    Parameters
    ----------
    knots : ndarray, shape=[n_knots, 3]
        Unit vectors, symmetric under reflection in x, y and z.
    points : ndarray, shape=[n_knots, 3]
        The value of the spline at each knot.
    triangles : ndarray of int, shape=[n_triangles, 3], or None
        If given, the knots are optimised to lower the spline's bending energy, without
        folding these triangles. That energy is zero for an ellipsoid, so one is
        recovered from any symmetric layout of points. The knots keep their symmetry:
        free knots would absorb noise by zigzagging, and tilt the surface between the
        points.
    """

    def __init__(self, knots: Array, points: Array, triangles: Array | None) -> None:
        self.knots = knots
        if triangles is not None and len(knots) <= _MAX_OPTIMISED_KNOTS:
            # Whitening weights the thin axis as much as the long one, in any units.
            centred_points = points - points.mean(axis=0)
            whitened_points = np.linalg.svd(centred_points, full_matrices=False).U
            self._optimise_knots(whitened_points, triangles)
        self._fit_coefficients(points)

    def __call__(self, sphere_points: Array) -> Array:
        """Evaluate the spline at unit vectors, shape=[n_points, 3]."""
        n_batches = 1 + len(sphere_points) // _POINTS_PER_BATCH
        return np.concatenate(
            [
                self._evaluate_basis(batch) @ self._coefficients
                for batch in np.array_split(sphere_points, n_batches)
            ]
        )

    @property
    def _radial_coefficients(self) -> Array:
        """The weights w, shape=[n_knots, 3]."""
        return self._coefficients[:-_N_AFFINE_TERMS]

    def compute_derivatives(self, sphere_points: Array) -> SplineDerivatives:
        """Differentiate the spline at unit vectors, shape=[n_points, 3]."""
        sphere_tangents = np.linalg.svd(sphere_points[:, None]).Vh[:, 1:]
        # For a tangent t at u, the derivative of |u - k|³ is 3 |u - k| (-t · k).
        projected_offsets = -sphere_tangents @ self.knots.T
        distances = cdist(sphere_points, self.knots)
        basis_derivatives = 3 * distances[:, None] * projected_offsets
        linear_coefficients = self._coefficients[-_N_AFFINE_TERMS:-1]
        return SplineDerivatives(
            sphere_tangents=sphere_tangents,
            surface_tangents=basis_derivatives @ self._radial_coefficients
            + sphere_tangents @ linear_coefficients,
        )

    def _evaluate_basis(self, sphere_points: Array) -> Array:
        """Evaluate the radial and affine functions, shape=[n_points, n_knots + 4]."""
        distances = cdist(sphere_points, self.knots)
        return np.column_stack(
            [distances**2 * distances, sphere_points, np.ones(len(sphere_points))]
        )

    def _fit_coefficients(self, points: Array) -> Array:
        """Interpolate `points`; return the bending energy matrix [n_knots, n_knots]."""
        basis = self._evaluate_basis(self.knots)
        # These rows make the radial coefficients orthogonal to the affine functions.
        constraints = np.c_[
            basis[:, -_N_AFFINE_TERMS:].T, np.zeros((_N_AFFINE_TERMS, _N_AFFINE_TERMS))
        ]
        inverse = np.linalg.inv(np.vstack([basis, constraints]))
        n_knots = len(self.knots)
        self._coefficients = inverse[:, :n_knots] @ points
        return inverse[:n_knots, :n_knots]

    def _optimise_knots(self, points: Array, triangles: Array) -> None:
        """Lower the bending energy by Gauss-Newton steps with a backtracking search."""
        initial_knots = self.knots
        displacement_basis = _make_symmetric_displacements(initial_knots)
        for _ in range(_N_GAUSS_NEWTON_STEPS):
            step = self._compute_step(points, initial_knots, displacement_basis)
            moved_knots = _search_step_length(self.knots, step, triangles)
            if moved_knots is None:
                return
            self.knots = moved_knots

    def _compute_step(
        self, points: Array, initial_knots: Array, displacement_basis: Array
    ) -> Array:
        """Compute the Gauss-Newton displacement of each knot, shape=[n_knots, 3].

        To first order, moving a knot equals moving its point the opposite way along
        the surface. The unknowns are two tangent coordinates for each knot.
        """
        n_knots = len(points)
        bending_matrix = self._fit_coefficients(points)
        bending_energy = (points * self._radial_coefficients).sum()
        derivatives = self.compute_derivatives(self.knots)
        sphere_tangents = derivatives.sphere_tangents

        jacobian = derivatives.surface_tangents.reshape(2 * n_knots, 3)
        hessian = np.kron(bending_matrix, np.ones((2, 2))) * (jacobian @ jacobian.T)
        descent = derivatives.surface_tangents @ self._radial_coefficients[:, :, None]
        # The penalty on displacement grows with the shape's distance from an ellipsoid.
        penalty = _DISPLACEMENT_PENALTY * bending_energy / n_knots
        hessian[np.diag_indices_from(hessian)] += penalty
        descent += penalty * sphere_tangents @ initial_knots[:, :, None]

        # Solve within the subspace of symmetric displacements.
        subspace = (sphere_tangents @ displacement_basis).reshape(2 * n_knots, -1)
        reduced_hessian = subspace.T @ hessian @ subspace
        reduced_descent = descent.ravel() @ subspace
        reduced_step = np.linalg.lstsq(
            reduced_hessian, reduced_descent, rcond=_SINGULAR_VALUE_RTOL
        )[0]
        tangent_coordinates = (subspace @ reduced_step).reshape(n_knots, 1, 2)
        return (tangent_coordinates @ sphere_tangents)[:, 0]


def _search_step_length(knots: Array, step: Array, triangles: Array) -> Array | None:
    """Return the knots after the longest step that folds no triangle, or None."""
    signed_volumes = np.linalg.det(knots[triangles])
    for fraction in _STEP_FRACTIONS:
        moved_knots = normalise_vectors(knots + fraction * step)
        volume_ratios = np.linalg.det(moved_knots[triangles]) / signed_volumes
        if (volume_ratios > _MIN_TRIANGLE_RATIO).all():
            return moved_knots
    return None


def _make_symmetric_displacements(knots: Array) -> Array:
    """Return a basis of the displacements that preserve the knots' symmetry.

    The reflections in x, y and z divide the knots into orbits. The result has shape
    [n_knots, 3, 3 * n_orbits].
    """
    reflections = np.array(list(product((1, -1), repeat=3)))
    image_indices = np.array(
        [cdist(knots * signs, knots).argmin(axis=1) for signs in reflections]
    )
    representatives = np.unique(image_indices.min(axis=0))
    n_orbits = len(representatives)
    basis = np.zeros((len(knots), 3, n_orbits, 3))
    for signs, images in zip(reflections, image_indices, strict=True):
        basis[images[representatives], :, np.arange(n_orbits)] += np.diag(signs)
    return basis.reshape(len(knots), 3, -1)
