"""A test for each entry of a covariance matrix: its edges and its variances."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from geomstats.geometry.full_rank_correlation_matrices import (
    FullRankCorrelationMatrices,
)
from geomstats.geometry.spd_matrices import SPDMatrices
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from geomstats_msvm._typing import Array, Seed, Space
from geomstats_msvm.design.study_design import StudyDesign
from geomstats_msvm.design.term import Term
from geomstats_msvm.design.testability import build_class_term
from geomstats_msvm.exceptions import SampleError, format_value
from geomstats_msvm.inference.corrections import (
    CorrectedPValues,
    MapOutcome,
    Regions,
    compute_corrected_p_values,
    run_map_test,
)
from geomstats_msvm.inference.enhancement import ClusterEnhancement
from geomstats_msvm.inference.factor_statistics import FactorStatistics
from geomstats_msvm.inference.shares import encode_regions
from geomstats_msvm.inference.timepoints import (
    align_timepoint_counts,
    compute_log_variance_bias,
    has_unit_diagonals,
    validate_timepoint_counts,
)
from geomstats_msvm.numerics.manifold.validation import validate_points

# An entry whose range is under this is constant, up to the digits of a text file.
_CONSTANT_ENTRY_ATOL = 1e-5
# A text file may round the two triangles of a correlation matrix differently.
_SYMMETRY_ATOL = 1e-3
# A correlation matrix with an eigenvalue under this cannot be inverted accurately.
_MIN_EIGENVALUE = 1e-10
# A correlation over this equals 1 up to rounding, where Fisher's z is infinite.
_MAX_CORRELATION = 1 - 1e-15


@dataclass(frozen=True, eq=False)
class EdgeTestResult(CorrectedPValues):
    """The result of :func:`edge_permutation_test`.

    Every matrix is symmetric, with the channels in the caller's order. Its diagonal
    refers to the channels' variances.

    Attributes
    ----------
    statistics : ndarray, shape=[n_channels, n_channels]
        Each entry's statistic, which grows with the evidence for a difference.
    explained_variance : ndarray, shape=[n_channels, n_channels]
        The effect size: the fraction of each entry's variance that the labels explain.
    corrected_explained_variance : ndarray, shape=[n_channels, n_channels]
        That fraction corrected for chance, as an adjusted R² is, and at least 0.
    p_values, p_values_fwer, p_values_fdr : ndarray, shape=[n_channels, n_channels]
        Not corrected, corrected for the family-wise error rate, and corrected for the
        false discovery rate.
    null_distribution : ndarray, shape=[n_permutations]
        The largest statistic under each sign flip.
    tfce, p_values_tfce : ndarray, shape=[n_channels, n_channels]
        The statistics after cluster enhancement over entries that share a channel, and
        their family-wise p-values. A small one shows a difference somewhere in the
        entry's cluster; only ``p_values_fwer`` shows that the entry itself differs.
    cluster_labels, clusters : ndarray of int, pandas.DataFrame
        The significant clusters, as in `FactorTestResult`. The labels are a matrix, and
        the table counts each connection once.
    regions : pandas.DataFrame or None
        Given ``networks``, a test of each block within or between them, as
        `FactorTestResult` has for regions. Its index is the two networks.
    differences : ndarray, shape=[n_classes - 1, n_channels, n_channels]
        The mean of each later class minus that of the first, in sorted order, adjusted
        for the groups and covariates: in Fisher's z, and in log variance on the
        diagonal. For another term of a formula, the slope of each of its columns.
    """

    differences: Array


class _SplitCovariances(NamedTuple):
    """Variances, [n_samples, n_channels], and the matching correlation matrices."""

    variances: Array
    correlations: Array


def edge_permutation_test(
    X: ArrayLike,
    y: ArrayLike,
    n_permutations: int | None = None,
    groups: ArrayLike | None = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: bool = True,
    *,
    covariates: Any = None,
    subjects: ArrayLike | None = None,
    kind: str = "correlation",
    networks: ArrayLike | None = None,
    n_timepoints: ArrayLike | None = None,
) -> EdgeTestResult:
    r"""Test each connection between two channels for a difference in means.

    Each matrix is turned into Fisher's :math:`z = \operatorname{artanh} \rho` for every
    pair of channels, and the log variance of every channel. These are tested as
    :func:`factor_permutation_test` tests coordinates, and corrected together. So the
    result does not depend on the channels' units, and follows their order.

    Parameters
    ----------
    X : array-like, shape=[n_samples, n_channels, n_channels]
        Covariance or correlation matrices.
    y, n_permutations, groups, n_jobs, random_state, verbose, covariates, subjects
        As in :func:`factor_permutation_test`.
    kind : {"correlation", "partial correlation"}
        A partial correlation is that of two channels given all the others, and needs
        positive definite matrices. The diagonal is then each channel's variance given
        the others.
    networks : array-like, shape=[n_channels], optional
        A label for each channel. It adds a test of each block of connections.
    n_timepoints : array-like, shape=[n_samples], optional
        As in :func:`mean_test`.

    Returns
    -------
    result : EdgeTestResult
        Statistics, differences and p-values, as symmetric matrices.

    Examples
    --------
    >>> series = np.random.default_rng(0).normal(size=(30, 5, 200))
    >>> y = np.repeat([0, 1], 15)
    >>> series[y == 1, 1] += 0.4 * series[y == 1, 3]
    >>> X = [np.corrcoef(channels) for channels in series]
    >>> result = edge_permutation_test(X, y, random_state=0)
    >>> np.argwhere(np.triu(result.p_values_fwer <= 0.05))
    array([[1, 3]])
    """
    n_timepoints = align_timepoint_counts(X, y, subjects, n_timepoints)
    entries = compute_edge_entries(X, kind, n_timepoints=n_timepoints)
    # The sign flips depend on the samples' values. Sorting each sample's edges makes
    # them independent of the order of the channels.
    n_channels = np.shape(X)[-1]
    sorted_edges = np.sort(entries[:, n_channels:], axis=1)
    design = StudyDesign(
        sorted_edges, y, groups=groups, subjects=subjects, covariates=covariates
    )
    term = build_class_term(design)
    test_edges = partial(
        run_edge_tests, entries, networks=networks, n_jobs=n_jobs, verbose=verbose
    )
    return run_map_test(test_edges, design, term, n_permutations, random_state)


def is_covariance_space(space: Space | None) -> bool:
    """Return whether the points are covariances or correlations between channels."""
    return isinstance(space, SPDMatrices | FullRankCorrelationMatrices) and space.n > 1


def validate_connection_kind(kind: Any, name: str = "kind") -> None:
    """Raise ValueError unless `kind` names a type of connection."""
    if kind not in ("correlation", "partial correlation"):
        raise ValueError(
            f"{name} must be 'correlation' or 'partial correlation'; got "
            f"{format_value(kind)}."
        )


def compute_edge_entries(X: ArrayLike, kind: str, *, n_timepoints: Any = None) -> Array:
    """Compute the centred entries to test, of shape [n_samples, n_entries].

    The columns are the log variances, and then Fisher's z of the upper triangle.
    """
    validate_connection_kind(kind)
    matrices = validate_points(X).astype(float)
    covariances = _split_covariances(matrices)
    if kind == "partial correlation":
        covariances = _compute_partial_correlations(covariances)
    n_channels = covariances.variances.shape[1]
    row_indices, column_indices = np.triu_indices(n_channels, k=1)
    fisher_z = np.arctanh(covariances.correlations[:, row_indices, column_indices])
    entries = np.hstack([np.log(covariances.variances), fisher_z])
    entries -= entries.mean(axis=0)
    entries[:, np.ptp(entries, axis=0) < _CONSTANT_ENTRY_ATOL] = 0
    if n_timepoints is not None:
        biases = _estimate_entry_biases(matrices, fisher_z, kind, n_timepoints)
        entries -= (biases - biases.mean(axis=0)) * entries.any(axis=0)
    return entries


def _estimate_entry_biases(
    matrices: Array, fisher_z: Array, kind: str, n_timepoints: Any
) -> Array:
    """Estimate the bias of each sample's entries, [n_samples, n_entries].

    That of Fisher's z is ``correlation / (2 * df)``, and each channel on which a
    partial correlation is conditioned costs one degree of freedom.
    """
    n_samples, n_channels, _ = matrices.shape
    n_other_channels = n_channels - 2 if kind == "partial correlation" else 0
    counts = validate_timepoint_counts(n_timepoints, n_samples, n_other_channels + 3)
    mean_correlations = np.tanh(fisher_z.mean(axis=0))
    z_biases = np.outer(1 / (2 * (counts - 1 - n_other_channels)), mean_correlations)

    n_conditioned = n_channels - 1 if kind == "partial correlation" else 0
    variance_biases = compute_log_variance_bias(counts, n_conditioned)
    if has_unit_diagonals(matrices):
        # The entry is then a ratio to the channel's own sample variance.
        variance_biases -= compute_log_variance_bias(counts)
    return np.hstack([np.tile(variance_biases[:, None], n_channels), z_biases])


def run_edge_tests(
    entries: Array,
    term: Term,
    signs: Array,
    *,
    networks: ArrayLike | None,
    n_jobs: int | None,
    verbose: bool,
) -> MapOutcome[EdgeTestResult]:
    """Test a term in each column of `entries`, from `compute_edge_entries`."""
    n_entries = entries.shape[1]
    row_indices, column_indices = _locate_entries(n_entries)

    network_blocks = None
    if networks is not None:
        network_blocks = _encode_network_blocks(networks, row_indices, column_indices)
    outcome = compute_corrected_p_values(
        FactorStatistics(term, entries, np.arange(n_entries), n_factors=n_entries),
        signs,
        enhancement=_build_edge_enhancement(row_indices, column_indices),
        regions=network_blocks,
        n_jobs=n_jobs,
        verbose=verbose,
    )

    flat_result = outcome.result
    # The first block holds the variances, which are not connections.
    block_table = None if flat_result.regions is None else flat_result.regions.iloc[1:]
    result = EdgeTestResult(
        statistics=convert_entries_to_matrices(flat_result.statistics),
        explained_variance=convert_entries_to_matrices(flat_result.explained_variance),
        corrected_explained_variance=convert_entries_to_matrices(
            flat_result.corrected_explained_variance
        ),
        p_values=convert_entries_to_matrices(flat_result.p_values),
        p_values_fwer=convert_entries_to_matrices(flat_result.p_values_fwer),
        p_values_fdr=convert_entries_to_matrices(flat_result.p_values_fdr),
        null_distribution=flat_result.null_distribution,
        tfce=convert_entries_to_matrices(flat_result.tfce),
        p_values_tfce=convert_entries_to_matrices(flat_result.p_values_tfce),
        cluster_labels=convert_entries_to_matrices(flat_result.cluster_labels),
        regions=block_table,
        differences=convert_entries_to_matrices(_estimate_differences(entries, term)),
    )
    return MapOutcome(result=result, maxima=outcome.maxima)


def convert_entries_to_matrices(entry_values: Any) -> Array:
    """Convert values, [..., n_entries], to matrices, [..., n_channels, n_channels]."""
    n_entries = entry_values.shape[-1]
    row_indices, column_indices = _locate_entries(n_entries)
    n_channels = row_indices.max() + 1
    entry_indices = np.empty((n_channels, n_channels), dtype=int)
    entry_indices[row_indices, column_indices] = np.arange(n_entries)
    entry_indices[column_indices, row_indices] = np.arange(n_entries)
    return entry_values[..., entry_indices]


def _locate_entries(n_entries: int) -> tuple[Array, Array]:
    """Return the row and the column of each entry of `compute_edge_entries`."""
    # There are n_channels * (n_channels + 1) / 2 entries.
    n_channels = math.isqrt(2 * n_entries)
    upper_rows, upper_columns = np.triu_indices(n_channels, k=1)
    row_indices = np.concatenate([np.arange(n_channels), upper_rows])
    column_indices = np.concatenate([np.arange(n_channels), upper_columns])
    return row_indices, column_indices


def _build_edge_enhancement(
    row_indices: Array, column_indices: Array
) -> ClusterEnhancement:
    """Build the enhancement in which entries that share a channel are adjacent.

    Each entry links to a hub node for each of its two channels. That takes far fewer
    links than one for every two adjacent entries.
    """
    n_entries = len(row_indices)
    n_channels = row_indices.max() + 1
    n_nodes = n_entries + n_channels
    entry_nodes = np.tile(np.arange(n_entries), 2)
    hub_nodes = n_entries + np.concatenate([row_indices, column_indices])
    adjacency = csr_array(
        (np.ones(2 * n_entries), (entry_nodes, hub_nodes)), shape=(n_nodes, n_nodes)
    )
    return ClusterEnhancement(adjacency, n_hubs=n_channels)


def _encode_network_blocks(
    networks: ArrayLike, row_indices: Array, column_indices: Array
) -> Regions:
    """Assign each entry to the block of its two networks, and variances to block 0."""
    n_channels = row_indices.max() + 1
    network_indices, network_names = encode_regions(
        networks, n_channels, "networks", "channel"
    )
    network_pairs = np.sort(
        [network_indices[row_indices], network_indices[column_indices]], axis=0
    )
    network_pairs[:, row_indices == column_indices] = -1
    distinct_pairs, block_indices = np.unique(
        network_pairs, axis=1, return_inverse=True
    )
    block_labels = pd.MultiIndex.from_arrays(
        [network_names[distinct_pairs[0]], network_names[distinct_pairs[1]]]
    )
    return Regions(indices=block_indices.ravel(), labels=block_labels)


def _estimate_differences(entries: Array, term: Term) -> Array:
    """Estimate the term's regression coefficients, of shape [n_columns, n_entries]."""
    columns = term.columns
    are_class_indicators = columns.shape[1] > 1 and np.allclose(columns.sum(axis=1), 1)
    if are_class_indicators:
        # The first class is the reference.
        columns = columns[:, 1:]
    residual_columns = term.nuisance_regression.compute_residuals(columns)
    return np.linalg.pinv(residual_columns) @ term.average_samples(entries)


def _split_covariances(matrices: Array) -> _SplitCovariances:
    """Validate covariance matrices, and split them into variances and correlations."""
    n_channels = matrices.shape[1]
    if matrices.shape[1:] != (n_channels, n_channels) or n_channels < 2:
        raise ValueError(
            "X must have shape (n_samples, n_channels, n_channels), with at least two "
            f"channels; got {matrices.shape}."
        )
    _raise_if_invalid(
        ~np.isfinite(matrices), "holds NaN or infinity. Correct it or drop it."
    )
    variances = np.einsum("nii->ni", matrices)
    _raise_if_invalid(
        variances <= 0,
        "has a variance that is not positive. If the diagonal was zeroed, restore it, "
        "and undo any Fisher's z with tanh.",
    )
    channel_stds = np.sqrt(variances)
    correlations = matrices / channel_stds[:, None] / channel_stds[..., None]
    _raise_if_invalid(
        np.abs(correlations - correlations.mT) > _SYMMETRY_ATOL, "is not symmetric."
    )
    _raise_if_invalid(
        np.abs(np.triu(correlations, k=1)) > _MAX_CORRELATION,
        "has a correlation of 1 or more in size. Drop a channel that is repeated, and "
        "undo any Fisher's z with tanh.",
    )
    return _SplitCovariances(
        variances=variances, correlations=(correlations + correlations.mT) / 2
    )


def _compute_partial_correlations(covariances: _SplitCovariances) -> _SplitCovariances:
    """Compute each variance and correlation conditional on all the other channels."""
    smallest_eigenvalues = np.linalg.eigvalsh(covariances.correlations)[:, :1]
    _raise_if_invalid(
        smallest_eigenvalues < _MIN_EIGENVALUE,
        "is singular. Estimate it with shrinkage.",
    )
    precisions = _split_covariances(np.linalg.inv(covariances.correlations))
    return _SplitCovariances(
        variances=covariances.variances / precisions.variances,
        correlations=-precisions.correlations,
    )


def _raise_if_invalid(is_invalid: Array, cause: str) -> None:
    """Raise SampleError for the first true entry of a mask, [n_samples, ...]."""
    if not is_invalid.any():
        return
    sample_index, *channel_indices = np.argwhere(is_invalid)[0].tolist()
    location = ""
    if is_invalid[0].size > 1:
        channels = " and ".join(str(index) for index in channel_indices)
        location = f", at channel {channels},"
    raise SampleError("X: ", sample_index, f"{location} {cause}")
