"""Logarithms of many SPD matrices, by matrix products instead of eigendecompositions.

The eigendecomposition of a small matrix costs as much as forty products. If A has the
eigenvalues exp θ, then ``C = A + A⁻¹ - 2`` has the eigenvalues 2 cosh θ - 2, and

    log A = (A - A⁻¹) g(C),   g = θ / (2 sinh θ).

The function g is smooth enough for a short Chebyshev series. The scheme of Paterson and
Stockmeyer (1973) evaluates n terms of it with about 2√n matrix products.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import eval_chebyt, eval_chebyu

from geomstats_msvm._typing import Array

# The series has at least this many correct digits, and usually two more.
_N_ACCURATE_DIGITS = 11
# Above this norm of C, a condition number near 60,000, eigendecomposition is as fast.
_MAX_ARGUMENT_NORM = 256.0
# Below this norm of C, the shortest series is exact.
_MIN_ARGUMENT_NORM = 1e-3
# The shortest series has two groups of three terms.
_MIN_TERMS = 6
# The number of arrays that hold the terms and the group sums of the longest series.
_N_WORKSPACE_ARRAYS = 24


class SeriesLogs(NamedTuple):
    """The result of `compute_series_logs`."""

    #: Shape [n_matrices, size, size].
    logs: Array
    #: Shape [n_matrices]. These matrices are too ill-conditioned for the series, and
    #: their entries of `logs` are meaningless.
    is_skipped: Array


def compute_series_logs(matrices: Array) -> SeriesLogs:
    """Compute the logs of C-contiguous SPD matrices, [n_matrices, size, size]."""
    inverses = np.linalg.inv(matrices)
    # C is nearly minimal when A is scaled to have the same norm as its inverse.
    squared_norm_ratios = _sum_squares(matrices) / _sum_squares(inverses)
    scales = squared_norm_ratios**0.25
    inverses *= scales[:, None, None]

    # Compute the difference A - A⁻¹ and the argument C, reusing buffers.
    differences = matrices * (1 / scales)[:, None, None]
    arguments = differences + inverses
    differences -= inverses
    _get_strided_diagonals(arguments)[:] -= 2
    squared_arguments = np.matmul(arguments, arguments, out=inverses)

    # The fourth root of Σ λ⁴ is a tight upper bound on the largest eigenvalue of C.
    argument_norms = _sum_squares(squared_arguments) ** 0.25
    # The negated comparison also skips NaN.
    is_skipped = ~(argument_norms <= _MAX_ARGUMENT_NORM)
    arguments[is_skipped] = 0
    squared_arguments[is_skipped] = 0
    argument_norms[is_skipped] = 0

    # Round up to a power of 2^(1/4), so that many calls share one cached series.
    max_norm = max(argument_norms.max(), _MIN_ARGUMENT_NORM)
    upper_bound = 2 ** (math.ceil(4 * math.log2(max_norm)) / 4)
    coefficients = _fit_series(upper_bound)
    n_groups, group_size = coefficients.shape

    # The allocator reuses one block of a constant size, whereas separate arrays would
    # each get fresh memory pages.
    workspace = np.empty((_N_WORKSPACE_ARRAYS, *matrices.shape))
    group_sums = workspace[:n_groups]
    terms = workspace[n_groups : n_groups + group_size + 1]
    _fill_chebyshev_terms(terms, arguments, squared_arguments, upper_bound)
    series_values = _sum_series(coefficients, terms, group_sums)

    logs = np.matmul(differences, series_values, out=arguments)
    _get_strided_diagonals(logs)[:] += np.log(scales)[:, None]
    return SeriesLogs(logs=logs, is_skipped=is_skipped)


def _sum_squares(matrices: Array) -> Array:
    flat_matrices = matrices.reshape(len(matrices), -1)
    return np.vecdot(flat_matrices, flat_matrices)


def _get_strided_diagonals(matrices: Array) -> Array:
    """Return a writeable view of the diagonals of C-contiguous matrices."""
    diagonal_stride = matrices.shape[-1] + 1
    return matrices.reshape(len(matrices), -1)[:, ::diagonal_stride]


@cache
def _fit_series(upper_bound: float) -> Array:
    """Interpolate g on [0, upper_bound], and return c of shape [n_groups, group_size].

    The series is ``Σ c[i, j] U_i(T_s(x)) 2 T_j(x)``. Here s is the group size, T and U
    are the Chebyshev polynomials of the first and second kind, and x is in [-1, 1].
    """
    # The nearest singularity of g, at -4, determines the rate of convergence.
    digits_per_term = math.acosh(1 + 8 / upper_bound) / math.log(10)
    n_terms = max(math.ceil(_N_ACCURATE_DIGITS / digits_per_term), _MIN_TERMS)
    n_groups = math.isqrt(n_terms)
    group_size = math.ceil(n_terms / n_groups)

    nodes = chebyshev.chebpts1(n_groups * group_size)
    inner_basis = 2 * chebyshev.chebvander(nodes, group_size - 1)
    outer_basis = eval_chebyu(range(n_groups), eval_chebyt(group_size, nodes)[:, None])
    product_basis = outer_basis[:, :, None] * inner_basis[:, None]
    design_matrix = product_basis.reshape(len(nodes), -1)

    log_eigenvalues = 2 * np.arcsinh(np.sqrt(upper_bound * (nodes + 1) / 8))
    function_values = log_eigenvalues / (2 * np.sinh(log_eigenvalues))
    return np.linalg.solve(design_matrix, function_values).reshape(n_groups, -1)


def _fill_chebyshev_terms(
    terms: Array, arguments: Array, squared_arguments: Array, upper_bound: float
) -> None:
    """Set ``terms[j] = 2 T_j(2 C / upper_bound - 1)``, from C and its square."""
    terms[0] = 2 * np.eye(arguments.shape[-1])
    np.multiply(arguments, 4 / upper_bound, out=terms[1])
    terms[1] -= terms[0]
    np.multiply(squared_arguments, 16 / upper_bound**2, out=terms[2])
    terms[2] -= 4 * terms[1]
    _get_strided_diagonals(terms[2])[:] -= 6
    for degree in range(3, len(terms)):
        np.matmul(terms[1], terms[degree - 1], out=terms[degree])
        terms[degree] -= terms[degree - 2]


def _sum_series(coefficients: Array, terms: Array, group_sums: Array) -> Array:
    """Sum each group of terms, and then the groups by Clenshaw's recurrence.

    `group_sums` and ``terms[0]`` are overwritten.
    """
    n_groups = len(group_sums)
    flat_terms = terms.reshape(len(terms), -1)
    np.matmul(coefficients, flat_terms[:-1], out=group_sums.reshape(n_groups, -1))
    for index in reversed(range(n_groups - 1)):
        group_sums[index] += np.matmul(terms[-1], group_sums[index + 1], out=terms[0])
        if index + 2 < n_groups:
            group_sums[index] -= group_sums[index + 2]
    return group_sums[0]
