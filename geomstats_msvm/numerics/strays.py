"""Detection of outliers and duplicates, from tangent coordinates.

A *set* is a class or a site. Its *typical distance* is the median distance of its
samples from its centre. A sample is *far* if it lies over `FAR_THRESHOLD` typical
distances from that centre. A *stray* is an isolated outlier: a far sample with no
neighbour in its set. The other far samples form *subgroups*. *Duplicates* of a sample
count as that one sample, which is their *original*.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csc_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.special import fdtri

from geomstats_msvm._typing import Array
from geomstats_msvm.numerics.blocks import split_range
from geomstats_msvm.numerics.span import compute_gram_matrix

#: The minimum distance of a far sample from its set's centre, in typical distances.
FAR_THRESHOLD = 4.0
#: A far sample's neighbours lie within this fraction of its distance from the centre.
NEIGHBOUR_RADIUS_RATIO = 2 / 3

# The fraction of clean Gaussian data sets that may have a far sample, or a duplicate.
_FALSE_POSITIVE_RATE = 1e-3
# The largest distance between duplicates, in typical distances. Repeated digitisings
# of a specimen are at least 0.18 apart, and duplicates written with six digits 1e-4.
_MAX_DUPLICATE_RADIUS = 1e-3
# A distance below this fraction of the typical distance is rounding error.
_DISTANCE_RTOL = 1e-10
# Equal samples are not duplicates if chance explains this fraction of the ties.
_MIN_CHANCE_TIE_FRACTION = 0.1
# The number of samples that suffices to estimate the effective dimension.
_N_DIMENSION_SAMPLES = 32
# The number of samples that suffices to cover a subgroup.
_N_SUBGROUP_SAMPLES = 200
# Points that are close in a random projection of this dimension are seldom far apart.
_PROJECTION_DIM = 4
# The number of array entries in a block that fits the cache.
_BLOCK_ENTRIES = 2**16
# The number of entries in a block of pairwise distances, which is a matrix product.
_PAIRWISE_BLOCK_ENTRIES = 2**20


class OutlierAnalysis(NamedTuple):
    """The result of `detect_outliers`."""

    #: The distance from the set's centre in typical distances, [n_samples].
    relative_distances: Array
    #: Boolean, [n_samples].
    is_far: Array
    #: Boolean, [n_samples].
    is_stray: Array
    #: The centre of each set, [n_sets, dim].
    centres: Array
    #: The distance from each centre beyond which a sample is far, [n_sets].
    far_radii: Array


def detect_outliers(
    vectors: Array, set_indices: Array, original_indices: Array
) -> OutlierAnalysis:
    """Find the far samples, and the strays among them.

    A set's centre is the mean of its samples that are not far. Its typical distance is
    at least that of all the sets pooled, so that the ordinary members of a tight or
    small set are not far.

    Parameters
    ----------
    vectors : ndarray, shape=[n_samples, dim]
        Tangent coordinates at or near the samples' mean.
    set_indices : ndarray of int, shape=[n_samples]
        The set of each sample, numbered from 0. No set may be empty.
    original_indices : ndarray of int, shape=[n_samples]
        The result of `find_original_indices`.
    """
    first_duplicates = find_first_duplicate_in_set(original_indices, set_indices)
    is_distinct = first_duplicates == np.arange(len(set_indices))
    if is_distinct.all():
        return _detect_distinct_outliers(vectors, set_indices)

    analysis = _detect_distinct_outliers(vectors[is_distinct], set_indices[is_distinct])
    distinct_indices = (is_distinct.cumsum() - 1)[first_duplicates]
    return analysis._replace(
        relative_distances=analysis.relative_distances[distinct_indices],
        is_far=analysis.is_far[distinct_indices],
        is_stray=analysis.is_stray[distinct_indices],
    )


def _detect_distinct_outliers(vectors: Array, set_indices: Array) -> OutlierAnalysis:
    """Run `detect_outliers` on samples that include no duplicate within a set."""
    # A gross error biases any mean, but is never in the nearer half of its set. So the
    # first two estimates of the centres use that half, and the third all but the far.
    squared_norms = np.einsum("ij,ij->i", vectors, vectors)
    median_squared_norms = _compute_set_medians(squared_norms, set_indices)
    is_inlier = squared_norms <= median_squared_norms[set_indices]
    for threshold in (0.0, FAR_THRESHOLD, FAR_THRESHOLD):
        centres = _compute_set_means(vectors, set_indices, is_inlier)
        distances = _compute_centre_distances(vectors, centres, set_indices)
        set_medians = _compute_set_medians(distances, set_indices)
        pooled_median = _compute_typical_distance(distances)
        typical_distances = np.maximum(set_medians, pooled_median)
        inlier_radii = np.maximum(set_medians, threshold * typical_distances)
        is_inlier = distances <= inlier_radii[set_indices]

    subsample = subsample_by_rank(distances, is_inlier, _N_DIMENSION_SAMPLES)
    residuals = vectors[subsample] - centres[set_indices[subsample]]
    effective_dim = _estimate_effective_dim(residuals)
    set_thresholds = _compute_far_threshold(effective_dim, np.bincount(set_indices))
    pooled_threshold = _compute_far_threshold(effective_dim, len(set_indices))
    far_radii = np.maximum(
        set_thresholds * set_medians, pooled_threshold * pooled_median
    )

    is_far = distances > far_radii[set_indices]
    return OutlierAnalysis(
        relative_distances=distances / typical_distances[set_indices],
        is_far=is_far,
        is_stray=_find_isolated_samples(vectors, set_indices, distances, is_far),
        centres=centres,
        far_radii=far_radii,
    )


def _find_isolated_samples(
    vectors: Array, set_indices: Array, centre_distances: Array, is_far: Array
) -> Array:
    """Return a mask of the far samples that have no neighbour in their set."""
    is_isolated = is_far.copy()
    for set_index in np.unique(set_indices[is_far]):
        is_member = set_indices == set_index
        # Most members of a subgroup have a neighbour in a small subsample of the far
        # samples. Only the remainder are compared with the whole set.
        far_subsample = subsample_by_rank(centre_distances, is_far & is_member)
        for reference_indices in (far_subsample, np.flatnonzero(is_member)):
            candidates = np.flatnonzero(is_isolated & is_member)
            nearest_distances = _compute_nearest_distances(
                vectors, candidates, reference_indices
            )
            neighbour_radii = NEIGHBOUR_RADIUS_RATIO * centre_distances[candidates]
            is_isolated[candidates] = nearest_distances > neighbour_radii
    return is_isolated


def find_original_indices(vectors: Array, rows: Array) -> Array:
    """Return for each sample the index of its first duplicate, which may be itself.

    Duplicates lie within a thousandth of the typical distance. Equal samples do not
    count if their values make ties likely, as discrete scores and counts do.

    Parameters
    ----------
    vectors : ndarray, shape=[n_samples, dim]
        Tangent coordinates, in which distances are measured.
    rows : ndarray, shape=[n_samples, n_columns]
        The flattened points, whose values show whether ties are likely.
    """
    n_samples, dim = vectors.shape
    sample_indices = np.arange(n_samples)

    projections = vectors
    if dim > _PROJECTION_DIM:
        projections = vectors @ _make_projection_matrix(dim)
    median = np.partition(projections, n_samples // 2, axis=0)[n_samples // 2]
    projections = projections - median

    radius = _compute_duplicate_radius(projections)
    candidate_pairs = _find_candidate_pairs(projections, radius)
    if candidate_pairs.size == 0:
        return sample_indices

    differences = vectors[candidate_pairs[0]] - vectors[candidate_pairs[1]]
    is_duplicate_pair = np.linalg.norm(differences, axis=1) <= radius
    duplicate_pairs = candidate_pairs[:, is_duplicate_pair]
    original_indices = merge_sampling_units(duplicate_pairs, sample_indices)
    is_chance_tie = _find_chance_ties(rows, original_indices)[original_indices]
    return np.where(is_chance_tie, sample_indices, original_indices)


def merge_sampling_units(sample_pairs: Array, sampling_units: Array) -> Array:
    """Merge the sampling units that a pair of samples links, under the lowest index.

    `sample_pairs` has shape [2, n_pairs]. `sampling_units` and the result hold the
    index of each sample's unit, and have shape [n_samples].
    """
    first_units, second_units = sampling_units[sample_pairs]
    if np.array_equal(first_units, second_units):
        return sampling_units
    n_units = sampling_units.max() + 1
    adjacency_matrix = coo_array(
        (np.ones(len(first_units)), (first_units, second_units)),
        shape=(n_units, n_units),
    )
    _, component_labels = connected_components(adjacency_matrix, directed=False)
    _, lowest_units = np.unique(component_labels, return_index=True)
    return lowest_units[component_labels][sampling_units]


def find_first_duplicate_in_set(original_indices: Array, set_indices: Array) -> Array:
    """Return for each sample the index of its first duplicate within its own set."""
    if np.array_equal(original_indices, np.arange(len(set_indices))):
        return original_indices
    combined_keys = original_indices * (set_indices.max() + 1) + set_indices
    _, first_indices, key_indices = np.unique(
        combined_keys, return_index=True, return_inverse=True
    )
    return first_indices[key_indices]


def subsample_by_rank(
    lengths: Array, mask: Array, max_count: int = _N_SUBGROUP_SAMPLES
) -> Array:
    """Return at most `max_count` indices in `mask`, evenly spaced in rank of length.

    The subsample therefore does not depend on the order of the samples.
    """
    candidates = np.flatnonzero(mask)
    stride = max(math.ceil(len(candidates) / max_count), 1)
    return candidates[lengths[candidates].argsort()[::stride]]


@lru_cache(maxsize=1)
def _make_projection_matrix(dim: int) -> Array:
    """Return a fixed Gaussian projection, which preserves squared norms on average."""
    rng = np.random.default_rng(0)
    return rng.normal(0, _PROJECTION_DIM**-0.5, size=(dim, _PROJECTION_DIM))


def _compute_duplicate_radius(projections: Array) -> float:
    """Compute the distance within which two of these centred points are duplicates."""
    norms = np.linalg.norm(projections, axis=1)
    typical_distance = _compute_typical_distance(norms)
    clipped_projections = projections / np.maximum(norms, typical_distance)[:, None]
    effective_dim = _estimate_effective_dim(clipped_projections)
    # Many samples in few dimensions come close by chance, so the radius shrinks.
    pair_probability = _FALSE_POSITIVE_RATE / len(projections) ** 2
    chance_radius = pair_probability ** (1 / effective_dim)
    relative_radius = np.clip(chance_radius, _DISTANCE_RTOL, _MAX_DUPLICATE_RADIUS)
    return typical_distance * relative_radius


def _find_candidate_pairs(projections: Array, radius: float) -> Array:
    """Find pairs, [2, n_pairs], that connect the points within about `radius`."""
    n_samples, dim = projections.shape
    # A cluster of duplicates has quadratically many pairs. So the points are hashed to
    # a grid, and each is paired only with the first point of its grid cell.
    grid_coordinates = np.round(projections * (4 / radius))
    cell_hashes = grid_coordinates @ np.sin(1 + np.arange(dim))
    _, representatives, cell_indices = np.unique(
        cell_hashes, return_index=True, return_inverse=True
    )
    tree = KDTree(projections[representatives])
    close_cells = tree.query_pairs(2 * radius, output_type="ndarray")

    between_cells = representatives[close_cells].T
    within_cells = np.array([representatives[cell_indices], np.arange(n_samples)])
    sample_pairs = np.hstack([between_cells, within_cells])
    return sample_pairs[:, sample_pairs[0] != sample_pairs[1]]


def _find_chance_ties(rows: Array, original_indices: Array) -> Array:
    """Return a mask of the originals whose ties independent columns would explain."""
    n_samples = len(rows)
    n_duplicates = np.bincount(original_indices, minlength=n_samples) - 1
    tied_indices = np.flatnonzero((n_duplicates > 0) & (n_duplicates < n_samples - 1))
    # The expected number of other samples that agree in all the columns seen so far.
    expected_ties = np.full(len(tied_indices), n_samples - 1.0)
    for column in rows.T:
        if len(tied_indices) == 0:
            break
        sorted_column = np.sort(column)
        tied_values = column[tied_indices]
        run_starts = np.searchsorted(sorted_column, tied_values, side="left")
        run_stops = np.searchsorted(sorted_column, tied_values, side="right")
        expected_ties *= (run_stops - run_starts - 1) / (n_samples - 1)
        min_ties = _MIN_CHANCE_TIE_FRACTION * n_duplicates[tied_indices]
        is_likely = expected_ties >= min_ties
        tied_indices = tied_indices[is_likely]
        expected_ties = expected_ties[is_likely]
    return np.bincount(tied_indices, minlength=n_samples) > 0


def _compute_set_means(vectors: Array, set_indices: Array, mask: Array) -> Array:
    """Compute the mean of the samples in `mask` for each set, [n_sets, dim]."""
    n_samples = len(set_indices)
    sample_weights = mask / np.bincount(set_indices, weights=mask)[set_indices]
    column_pointers = np.arange(n_samples + 1)
    averaging_matrix = csc_array(
        (sample_weights, set_indices, column_pointers),
        shape=(set_indices.max() + 1, n_samples),
    )
    return averaging_matrix @ vectors


def _compute_centre_distances(
    vectors: Array, centres: Array, set_indices: Array
) -> Array:
    """Compute each sample's distance from the centre of its set."""
    n_samples, dim = vectors.shape
    squared_dists = np.empty(n_samples)
    for block in split_range(n_samples, _BLOCK_ENTRIES // max(dim, 1)):
        residuals = vectors[block] - centres[set_indices[block]]
        squared_dists[block] = np.einsum("ij,ij->i", residuals, residuals)
    return np.sqrt(squared_dists)


def _compute_nearest_distances(
    vectors: Array, query_indices: Array, reference_indices: Array
) -> Array:
    """Compute each query's distance from the nearest reference other than itself."""
    references = vectors[reference_indices]
    reference_squared_norms = np.einsum("ij,ij->i", references, references)
    squared_dists = np.empty(len(query_indices))
    block_length = _PAIRWISE_BLOCK_ENTRIES // len(reference_indices)
    for block in split_range(len(query_indices), block_length):
        queries = vectors[query_indices[block]]
        query_squared_norms = np.einsum("ij,ij->i", queries, queries)
        # The query's own squared norm does not affect which reference is nearest.
        partial_dists = reference_squared_norms - 2 * queries @ references.T
        partial_dists[query_indices[block, None] == reference_indices] = np.inf
        squared_dists[block] = partial_dists.min(axis=1) + query_squared_norms
    return np.sqrt(np.maximum(squared_dists, 0))


def _compute_set_medians(values: Array, set_indices: Array) -> Array:
    """Compute the lower median of `values` within each set."""
    set_sizes = np.bincount(set_indices)
    sort_order = np.lexsort([values, set_indices])
    median_ranks = set_sizes.cumsum() - set_sizes // 2 - 1
    return values[sort_order[median_ranks]]


def _compute_typical_distance(distances: Array) -> float:
    """Compute the lower median of the nonzero distances, or 1 if there are none."""
    sorted_distances = np.sort(distances)
    upper_quartile = sorted_distances[3 * len(distances) // 4]
    is_nonzero = sorted_distances > _DISTANCE_RTOL * upper_quartile
    nonzero_distances = sorted_distances[is_nonzero]
    if len(nonzero_distances) == 0:
        return 1.0
    return float(nonzero_distances[(len(nonzero_distances) - 1) // 2])


def _estimate_effective_dim(vectors: Array) -> float:
    """Estimate the dimension as (Σ λ)² / Σ λ², for the scatter matrix's eigenvalues."""
    if not vectors.any():
        return 1.0
    scaled_vectors = vectors / np.abs(vectors).max()
    # The rows' and the columns' Gram matrices have the same nonzero eigenvalues.
    n_vectors, dim = vectors.shape
    if dim < n_vectors:
        scaled_vectors = scaled_vectors.T
    gram_matrix = compute_gram_matrix(scaled_vectors)
    return float(np.trace(gram_matrix) ** 2 / np.vdot(gram_matrix, gram_matrix))


def _compute_far_threshold(effective_dim: float, n_samples: Array | int) -> Array:
    """Return `FAR_THRESHOLD`, raised if Gaussian samples would often exceed it.

    The squared ratio of a distance to the median distance has about an F distribution.
    """
    # A median is as precise as the mean of about half as many samples.
    denominator_dof = effective_dim * n_samples / 2
    tail_level = 1 - _FALSE_POSITIVE_RATE / n_samples
    tail_quantile = fdtri(effective_dim, denominator_dof, tail_level)
    median_quantile = fdtri(effective_dim, denominator_dof, 0.5)
    return np.maximum(FAR_THRESHOLD, np.sqrt(tail_quantile / median_quantile))
