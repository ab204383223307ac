"""A fast solver for large batches of orthogonal Procrustes problems in 3-D."""

from typing import NamedTuple

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.geometry.procrustes import RotationFit, find_best_rotations

# For fewer matrices, one call of LAPACK is faster than Markley's algorithm.
_MIN_BATCH_SIZE = 24
# The algorithm divides by a product of sums of singular values. It would lose more
# than four digits where that is smaller than this, as for collinear landmarks.
_MIN_DENOMINATOR = 1e-4
# Newton's method converges quadratically, so only rounding error follows such a step.
_NEWTON_STEP_RTOL = 1e-9
# From its upper bound, a root with the smallest allowed denominator takes about 15.
_MAX_NEWTON_STEPS = 20

# The cofactor of entry (i, j) is m[i+1, j+1] m[i+2, j+2] - m[i+1, j+2] m[i+2, j+1].
# Each row lists the flat index of one of these four operands, for all nine entries.
_COFACTOR_OPERAND_INDICES = np.array(
    [
        np.roll(np.arange(9).reshape(3, 3), shift, axis=(0, 1)).ravel()
        for shift in [(-1, -1), (-2, -2), (-1, -2), (-2, -1)]
    ]
)


class _MarkleySolution(NamedTuple):
    """The fields of `RotationFit`, and a mask of the problems for which they hold."""

    rotations: Array
    inner_products: Array
    is_accurate: Array


class _Roots(NamedTuple):
    """The results of Newton's method, each of shape [n_matrices]."""

    values: Array
    is_converged: Array


def find_nearest_rotations(cross_products: Array) -> RotationFit:
    """Find the rotations R that maximise ``trace(R.T @ M)``, and those maxima.

    The `cross_products` M have shape [..., dim, dim]. If M is ``X.T @ Y`` for centred
    landmarks, ``X @ R`` is the pose of X nearest to Y, and the maximum is the inner
    product of ``X @ R`` and Y.
    """
    dim = cross_products.shape[-1]
    if dim != 3 or cross_products.size < 9 * _MIN_BATCH_SIZE:
        return find_best_rotations(np.eye(dim), cross_products)

    matrices = cross_products.reshape(-1, 3, 3)
    with np.errstate(divide="ignore", invalid="ignore"):
        solution = _solve_by_markley(matrices)
    if not solution.is_accurate.all():
        needs_svd = ~solution.is_accurate
        svd_solution = find_best_rotations(np.eye(3), matrices[needs_svd])
        solution.rotations[needs_svd] = svd_solution.rotations
        solution.inner_products[needs_svd] = svd_solution.inner_products
    return RotationFit(
        rotations=solution.rotations.reshape(cross_products.shape),
        inner_products=solution.inner_products.reshape(cross_products.shape[:-2]),
    )


def _solve_by_markley(matrices: Array) -> _MarkleySolution:
    """Solve problems of shape [n_matrices, 3, 3] without a matrix decomposition.

    This is Markley (1993), Attitude determination using vector observations: a fast
    optimal matrix algorithm, Journal of the Astronautical Sciences. The maximum t is
    the sum of M's singular values, the smallest taking the sign of det M. With
    ``|M| = 1`` and ``p = (t² - 1) / 2``, the rotation is::

        ((p + 1) M + t cofactors(M) - M Mᵀ M) / (p t - det M)
    """
    # With shape [9, n_matrices], each operation runs along contiguous memory.
    entries = np.ascontiguousarray(matrices.reshape(-1, 9).T)
    norms = np.sqrt(np.einsum("en,en->n", entries, entries))
    entries = entries / norms
    cofactors = _compute_cofactors(entries)
    # The cofactors of the cofactors are M det M. For thin shapes this preserves digits
    # that an expansion along a row loses.
    determinants = np.einsum("en,en->n", entries, _compute_cofactors(cofactors))
    squared_cofactor_norms = np.einsum("en,en->n", cofactors, cofactors)

    roots = _find_largest_roots(determinants, squared_cofactor_norms)
    maxima = roots.values
    pair_sums = (maxima * maxima - 1) / 2
    denominators = pair_sums * maxima - determinants

    unit_matrices = entries.reshape(3, 3, -1)
    gram_matrices = np.einsum("ikn,jkn->ijn", unit_matrices, unit_matrices)
    cubes = np.einsum("ijn,jkn->ikn", gram_matrices, unit_matrices).reshape(9, -1)
    rotation_entries = (pair_sums + 1) * entries + maxima * cofactors - cubes
    rotation_entries /= denominators
    return _MarkleySolution(
        rotations=np.ascontiguousarray(rotation_entries.T).reshape(-1, 3, 3),
        inner_products=maxima * norms,
        is_accurate=roots.is_converged,
    )


def _find_largest_roots(determinants: Array, squared_cofactor_norms: Array) -> _Roots:
    """Find the largest root t of ``(t² - 1)² - 8 t det M - 4 |cofactors|²``.

    Newton's method starts from an upper bound. Both arguments have shape [n_matrices],
    and describe matrices M of norm 1.
    """
    # t² = 1 + 2 p, where p sums the products of pairs of singular values. Then
    # p² = |cofactors|² + 2 t det M, which refines a first upper bound of t.
    first_bounds = np.sqrt(1 + 2 * np.sqrt(3 * squared_cofactor_norms))
    determinant_terms = 2 * first_bounds * np.maximum(determinants, 0)
    roots = np.sqrt(1 + 2 * np.sqrt(squared_cofactor_norms + determinant_terms))

    for _ in range(_MAX_NEWTON_STEPS):
        pair_sums = (roots * roots - 1) / 2
        residuals = (pair_sums * pair_sums - squared_cofactor_norms) / 2
        residuals -= roots * determinants
        derivatives = pair_sums * roots - determinants
        # NaN removes a problem from the iteration, and marks it as not converged.
        derivatives[derivatives < _MIN_DENOMINATOR] = np.nan
        steps = residuals / derivatives
        roots -= steps
        is_active = np.abs(steps) > _NEWTON_STEP_RTOL * derivatives
        if not is_active.any():
            break
    return _Roots(values=roots, is_converged=np.isfinite(roots) & ~is_active)


def _compute_cofactors(entries: Array) -> Array:
    """Compute the cofactors of flattened 3×3 matrices, shape=[9, n_matrices]."""
    top_left, bottom_right, top_right, bottom_left = entries[_COFACTOR_OPERAND_INDICES]
    return top_left * bottom_right - top_right * bottom_left
