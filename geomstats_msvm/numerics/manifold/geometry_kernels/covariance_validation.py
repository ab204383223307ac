"""Validation of covariance matrices, with a diagnosis of each invalid one."""

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.numerics.manifold.geometry_kernels.base import (
    MEMBERSHIP_TOL,
    get_diagonals,
)
from geomstats_msvm.numerics.manifold.invalid_points import raise_if_invalid

# Summing many observations leaves errors of this size in a correlation's eigenvalues.
_EIGENVALUE_ATOL = 1e-13
# Fisher's z of a correlation that equals 1 up to rounding error is above this.
_MIN_DIAGONAL_FISHER_Z = 5.0
# Smaller matrices, such as diffusion tensors, are not taken for connectomes.
_MIN_CONNECTOME_SIZE = 4

_FISHER_Z_REMEDY = (
    "Fisher's z is no covariance: undo it with np.tanh, and put 1 on the diagonal."
)
_DIAGONAL_REMEDY = (
    "Restore the diagonal, which is 1 for correlations: X[:, range(n), range(n)] = 1. "
    "If the entries are Fisher's z, first undo that with np.tanh."
)
_VECTORISE_REMEDY = "Pass X[:, *np.triu_indices(n)] as plain vectors, with space=None."


def get_singularity_threshold(input_eps: float) -> float:
    """Return the eigenvalue of a correlation matrix that rounding alone can produce."""
    return max(4 * input_eps, _EIGENVALUE_ATOL)


def convert_to_correlations(covariances: Array) -> Array:
    """Rescale covariance matrices, of shape [..., n, n], to a unit diagonal."""
    standard_deviations = np.sqrt(get_diagonals(covariances).real)
    return (
        covariances / standard_deviations[..., None] / standard_deviations[..., None, :]
    )


def validate_covariances(matrices: Array, input_eps: float) -> Array:
    """Raise unless the matrices are positive definite, and return them symmetrised.

    `matrices` has shape [n_samples, n_components, n, n], and may be complex. Each entry
    is compared with the variances of its two channels, so their units do not matter.
    """
    variances = get_diagonals(matrices).real
    if variances.min() <= 0:
        is_invalid = variances.min(axis=-1) <= 0
        raise_if_invalid(is_invalid, _describe_non_positive_diagonal, matrices)
    matrices = _symmetrise_matrices(matrices, variances)
    _validate_positive_definite(matrices, input_eps)
    return matrices


def validate_correlations(matrices: Array, input_eps: float) -> Array:
    """Raise unless the matrices are correlations, and return them with diagonal 1."""
    matrices = validate_covariances(matrices, input_eps)
    diagonal_errors = np.abs(get_diagonals(matrices) - 1).max(axis=-1)
    raise_if_invalid(
        diagonal_errors > MEMBERSHIP_TOL,
        "is a covariance, but its diagonal is not 1. Use SPDMatrices, or pass "
        "space.from_covariance(X).",
    )
    return convert_to_correlations(matrices)


def _symmetrise_matrices(matrices: Array, variances: Array) -> Array:
    """Average each matrix with its adjoint, or raise if they differ too much."""
    adjoints = matrices.conj().mT
    if np.array_equal(matrices, adjoints):
        return matrices
    standard_deviations = np.sqrt(variances)
    asymmetries = np.abs(matrices - adjoints)
    asymmetries /= standard_deviations[..., None] * standard_deviations[..., None, :]
    is_asymmetric = asymmetries.max(axis=(-1, -2)) > MEMBERSHIP_TOL
    raise_if_invalid(is_asymmetric, _describe_asymmetry, asymmetries)
    return (matrices + adjoints) / 2


def _validate_positive_definite(matrices: Array, input_eps: float) -> None:
    # The Cholesky factorisation with a reduced diagonal succeeds if the eigenvalues of
    # the correlation matrices exceed the threshold. It is faster than computing them.
    threshold = get_singularity_threshold(input_eps)
    shifted_matrices = matrices.copy()
    get_diagonals(shifted_matrices)[...] *= 1 - threshold
    try:
        np.linalg.cholesky(shifted_matrices)
    except np.linalg.LinAlgError:
        min_eigenvalues = np.linalg.eigvalsh(convert_to_correlations(matrices))[..., 0]
        is_invalid = min_eigenvalues <= 2 * threshold
        raise_if_invalid(is_invalid, _describe_non_positive_spectrum, matrices)


def describe_non_finite_matrix(point: Array) -> str:
    """Return the likely cause and the remedy for a matrix with NaN or infinity."""
    is_non_finite = ~np.isfinite(point)
    is_off_diagonal = ~np.eye(len(point), dtype=bool)
    if len(point) > 1 and not is_non_finite[is_off_diagonal].any():
        diagonal = point.diagonal().real
        if diagonal.max() == np.inf and diagonal.min() > _MIN_DIAGONAL_FISHER_Z:
            return f"has infinity on its diagonal. {_FISHER_Z_REMEDY}"
        if is_non_finite.diagonal().all():
            return f"has NaN on its diagonal. {_DIAGONAL_REMEDY}"
    if is_non_finite.all():
        return "holds NaN or infinity in every entry. Correct it or drop the sample."
    is_missing_channel = np.asarray(is_non_finite.all(axis=1))
    if is_missing_channel.any():
        return (
            f"holds NaN or infinity throughout {_format_channels(is_missing_channel)}. "
            "A constant channel has no correlations: remove it from every sample."
        )
    return (
        f"holds NaN or infinity at entry {_locate_maximum(is_non_finite)}. "
        "Correct it or drop the sample."
    )


def _describe_asymmetry(asymmetries: Array) -> str:
    return (
        f"is not symmetric, most of all at entry {_locate_maximum(asymmetries)}. "
        "Fill both triangles, or average it with its transpose."
    )


def _describe_non_positive_diagonal(matrix: Array) -> str:
    connectome_description = _describe_other_connectome(matrix)
    if connectome_description is not None:
        return connectome_description
    variances = matrix.diagonal().real
    if not matrix.any():
        return (
            "is singular: it is all zeros, as an empty recording or a voxel outside "
            "the mask is. Exclude it."
        )
    if not variances.any():
        remedy = _FISHER_Z_REMEDY if np.abs(matrix).max() > 1 else _DIAGONAL_REMEDY
        return f"has only zeros on its diagonal. {remedy}"
    if variances.min() < 0:
        return (
            f"is not positive definite: it has {variances.min():g} on its diagonal, "
            f"in row {variances.argmin()}. Refit it or drop it."
        )
    return (
        f"is singular: it has no variance in {_format_channels(variances == 0)}. "
        "Remove a constant channel from every sample."
    )


def _describe_non_positive_spectrum(matrix: Array) -> str:
    connectome_description = _describe_other_connectome(matrix)
    if connectome_description is not None:
        return connectome_description
    correlations = convert_to_correlations(matrix)
    abs_correlations = np.abs(correlations - np.eye(len(matrix)))
    if np.linalg.eigvalsh(correlations)[0] < -MEMBERSHIP_TOL:
        reason = "is not positive definite: it has a negative eigenvalue"
        if np.any(matrix.diagonal() != 1):
            return f"{reason}. Refit it or drop it."
        if abs_correlations.max() > 1:
            return f"{reason}, and a correlation over 1. {_FISHER_Z_REMEDY}"
        return (
            f"{reason}. Pass full correlations: not thresholded, not Fisher's z (undo "
            "that with np.tanh), and all from the same observations."
        )
    if abs_correlations.max() > 1 - MEMBERSHIP_TOL**2:
        first_channel, second_channel = _locate_maximum(abs_correlations)
        return (
            f"is singular: channels {first_channel} and {second_channel} are perfectly "
            "correlated. Remove one of them from every sample."
        )
    return (
        "is singular, as a covariance is after average referencing, band-pass "
        "filtering or with fewer observations than channels. Use a shrinkage estimate "
        "such as sklearn.covariance.oas, or after average referencing drop a channel."
    )


def _describe_other_connectome(matrix: Array) -> str | None:
    """Recognise the connectivity measures that are not covariances, or return None."""
    if len(matrix) < _MIN_CONNECTOME_SIZE or np.iscomplexobj(matrix):
        return None
    if _is_tangent_matrix(matrix):
        return (
            "has negative values on its diagonal, as a tangent matrix does, which is "
            f"already Euclidean. {_VECTORISE_REMEDY}"
        )
    if _is_count_matrix(matrix):
        return (
            f"holds counts, as of streamlines, and no covariances. {_VECTORISE_REMEDY}"
        )
    if _is_partial_correlation_matrix(matrix):
        return (
            "is not positive definite, and looks like partial correlations. Pass the "
            "correlations and, to map the partial ones, set connections (in "
            "compare_groups) or kind (in the tests) to 'partial correlation'. Or pass "
            "2 * np.eye(n) - X, the scaled precisions."
        )
    return None


def _is_tangent_matrix(matrix: Array) -> bool:
    is_negative = matrix.diagonal() < 0
    return bool(is_negative.mean() > 0.1 and is_negative.sum() > 1)


def _is_count_matrix(matrix: Array) -> bool:
    diagonal = matrix.diagonal()
    max_off_diagonal = np.max(matrix - np.diag(diagonal))
    has_large_entry = max_off_diagonal > max(_MIN_DIAGONAL_FISHER_Z, diagonal.min())
    if matrix.min() < 0 or not has_large_entry:
        return False
    has_varied_integers = not np.any(matrix % 1) and len(np.unique(matrix)) > 5
    return has_varied_integers or not diagonal.any()


def _is_partial_correlation_matrix(matrix: Array) -> bool:
    if np.any(matrix.diagonal() != 1):
        return False
    scaled_precision = 2 * np.eye(len(matrix)) - matrix
    return bool(np.linalg.eigvalsh(scaled_precision)[0] > 0)


def _locate_maximum(matrix: Array) -> tuple[int, int]:
    """Return the row and the column of the first largest entry of a square matrix."""
    return divmod(int(matrix.argmax()), len(matrix))


def _format_channels(is_listed: Array) -> str:
    channel_names = [str(index) for index in np.flatnonzero(is_listed)]
    if len(channel_names) == 1:
        return f"channel {channel_names[0]}"
    return f"channels {', '.join(channel_names[:-1])} and {channel_names[-1]}"
