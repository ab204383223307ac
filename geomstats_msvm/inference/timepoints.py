r"""The bias of a covariance matrix that is estimated from a finite time series.

The sample covariance S of n independent time points has a Wishart distribution with
ν = n - 1 degrees of freedom. It is unbiased, but its logarithm is not. For p channels,

.. math:: E \log(Σ^{-1/2} S Σ^{-1/2}) = b I, \quad
          b = \frac{1}{p} \sum_{i=0}^{p-1} ψ\Big(\frac{ν - i}{2}\Big) + \log\frac{2}{ν},

which is about -(p + 1) / (2ν). So classes with one true covariance have different means
if their series differ in length. The functions here give every sample the bias of the
longest series.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import digamma
from scipy.stats import wishart

from geomstats_msvm._typing import Array
from geomstats_msvm.design.rows import align_rows
from geomstats_msvm.exceptions import SampleError, format_value
from geomstats_msvm.numerics.manifold.geometry_kernels.spd import compose_symmetric
from geomstats_msvm.numerics.manifold.tangent_space import TangentSpace

# The bias is averaged over this many simulated matrices for each sample, so that its
# Monte Carlo error is small beside a class mean's standard error, within these limits.
_DRAWS_PER_SAMPLE = 4
_MIN_DRAWS = 100
_MAX_DRAWS = 1000
# Matrices whose diagonals are all within this of 1 are correlation matrices.
_UNIT_DIAGONAL_ATOL = 1e-5


def align_timepoint_counts(X: Any, y: Any, subjects: Any, n_timepoints: Any) -> Any:
    """Put a pandas `n_timepoints` in the order of the samples, as the design does y."""
    if n_timepoints is None:
        return None
    arguments = {"y": y, "subjects": subjects, "n_timepoints": n_timepoints}
    return align_rows(X, arguments).arguments["n_timepoints"]


def validate_timepoint_counts(n_timepoints: Any, n_samples: int, minimum: int) -> Array:
    """Return a count of at least `minimum` for each sample, as floats."""
    values = np.asarray(n_timepoints)
    if values.shape not in [(), (n_samples,), (n_samples, 1)]:
        raise ValueError(
            f"n_timepoints must be one number, or one for each of the {n_samples} "
            f"samples; got shape {values.shape}."
        )
    values = np.broadcast_to(values.ravel(), n_samples)
    counts = pd.to_numeric(pd.Series(values, dtype=object), errors="coerce")
    counts = counts.to_numpy(dtype=float, na_value=np.nan)
    is_valid = np.isfinite(counts) & (counts >= minimum)
    if not is_valid.all():
        sample_index = int(is_valid.argmin())
        raise SampleError(
            "n_timepoints: ",
            sample_index,
            f" has {format_value(values[sample_index])}, but this analysis of a sample "
            f"covariance needs a number of at least {minimum}. The correction does not "
            "apply to matrices that were estimated with shrinkage.",
        )
    return counts


def has_unit_diagonals(matrices: Array) -> bool:
    """Return whether all the matrices, [n_samples, p, p], are correlation matrices."""
    return bool(np.abs(np.einsum("nii->ni", matrices) - 1).max() <= _UNIT_DIAGONAL_ATOL)


def compute_log_variance_bias(counts: Array, n_conditioned: Any = 0) -> Array:
    """Compute the bias of a log variance, given `n_conditioned` other channels."""
    dfs = counts - 1
    return digamma((dfs - n_conditioned) / 2) + np.log(2 / dfs)


def equalise_bias(matrices: Array, tangent_space: TangentSpace, counts: Array) -> Array:
    """Move `matrices`, whose logs `tangent_space` holds, to the longest series' bias.

    The bias depends on the metric, and on whether the matrices are correlations. It is
    therefore simulated, at the samples' mean, for the shortest and the longest series.
    Between those two it is interpolated linearly in b.
    """
    operations = tangent_space.operations
    mean_matrix = operations.decode_rows(tangent_space.base_row[None])[0]
    are_correlations = has_unit_diagonals(matrices)
    log_biases = _compute_log_scale_bias(counts, n_channels=len(mean_matrix))
    root = _compute_canonical_root(mean_matrix * np.exp(-log_biases.mean()))
    n_draws = np.clip(_DRAWS_PER_SAMPLE * len(counts), _MIN_DRAWS, _MAX_DRAWS)

    def simulate_mean_coordinates(count: float) -> Array:
        estimates = root @ _draw_white_covariances(count, len(root), n_draws) @ root.T
        if are_correlations:
            stds = np.sqrt(np.einsum("nii->ni", estimates))
            estimates /= stds[:, None] * stds[..., None]
        return tangent_space.log(operations.encode_points(estimates)).mean(axis=0)

    shortest_mean = simulate_mean_coordinates(counts.min())
    longest_mean = simulate_mean_coordinates(counts.max())
    fractions = (log_biases.max() - log_biases) / np.ptp(log_biases)
    shifts = np.outer(fractions, longest_mean - shortest_mean)
    return operations.decode_rows(tangent_space.exp(tangent_space.coordinates + shifts))


def _compute_log_scale_bias(counts: Array, n_channels: int) -> Array:
    """Compute b for each of `counts`."""
    channel_biases = compute_log_variance_bias(counts[:, None], np.arange(n_channels))
    return channel_biases.mean(axis=1)


def _compute_canonical_root(covariance: Array) -> Array:
    """Compute A with ``A @ A.T == covariance``, whose rows follow the channels.

    Reordering or rescaling the channels only reorders or rescales those rows, so it
    does not change the simulated matrices in any other way.
    """
    stds = np.sqrt(covariance.diagonal())
    eigenvalues, eigenvectors = np.linalg.eigh(covariance / np.outer(stds, stds))
    signs = np.copysign(1, np.sum(eigenvectors**3, axis=0))
    return stds[:, None] * eigenvectors * signs * np.sqrt(eigenvalues)


def _draw_white_covariances(count: float, n_channels: int, n_draws: int) -> Array:
    """Draw sample covariances of white noise whose mean logarithm is exactly b I.

    That removes most of the Monte Carlo error, and all of it for covariances under the
    affine-invariant metric.
    """
    identity = np.eye(n_channels)
    distribution = wishart(df=count - 1, scale=identity / (count - 1))
    draws = distribution.rvs(n_draws, random_state=np.random.default_rng(0))
    logs = _apply_to_eigenvalues(np.log, draws)
    log_bias = _compute_log_scale_bias(np.array([count]), n_channels)
    return _apply_to_eigenvalues(np.exp, logs - logs.mean(axis=0) + log_bias * identity)


def _apply_to_eigenvalues(function: np.ufunc, matrices: Array) -> Array:
    eigenvalues, eigenvectors = np.linalg.eigh(matrices)
    return compose_symmetric(function(eigenvalues), eigenvectors)
