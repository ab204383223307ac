"""Imputation of bad tensors that is not biased towards either group of a study.

A *donor* is a subject whose good tensors contribute to a voxel's mean.
"""

from typing import NamedTuple

import numpy as np
from sklearn.utils import gen_batches

from geomstats_msvm._typing import Array
from geomstats_msvm.geometry.tensor_measures import compute_determinants
from geomstats_msvm.geometry.tensor_population import TensorPopulation
from geomstats_msvm.geometry.voxel_grid import VoxelGrid

# This many tensors are gathered at a time, so that they fit in the cache.
_TENSORS_PER_BATCH = 2**15


class _Donors(NamedTuple):
    """The subjects from which voxel means are computed."""

    #: Shape [n_donors, n_voxels, 3, 3].
    tensors: Array
    #: Shape [n_donors, n_voxels].
    is_good: Array


class _PairMeans(NamedTuple):
    """The mean tensors in both voxels of some pairs, shape=[n_pairs, 3, 3]."""

    target: Array
    source: Array


def replace_bad_tensors(
    tensors: Array,
    bad: Array,
    grid: VoxelGrid,
    reference: TensorPopulation | None = None,
) -> None:
    r"""Impute each bad tensor in place, from the subject's tensor in an adjacent voxel.

    Let D be that tensor, and let M and N be the donors' means in the bad voxel and in
    its neighbour. The imputed tensor is

    .. math::

        A D A^T, \quad A = M^{1/2} N^{-1/2}

    so it differs from M as D does from N. It preserves the subject's lesion and noise,
    whereas M alone would make a group with many bad fits look more average and less
    variable, which a classifier can learn. M is used only where no neighbour is good.

    Both means are over the same donors, those that are good in both voxels, so that
    noise which the voxels share cancels. The neighbour is the one with the most such
    donors: each excluded donor correlates the imputed tensor slightly with the other
    group, which biases held-out scores. Ties go to the neighbour with the nearest mean.

    Parameters
    ----------
    tensors : ndarray, shape=[n_subjects, n_voxels, 3, 3]
        Zero where `bad`.
    bad : ndarray of bool, shape=[n_subjects, n_voxels]
    grid : VoxelGrid
    reference : TensorPopulation, optional
        The donors. By default they are the subjects themselves.
    """
    subject_indices, voxel_indices = np.nonzero(bad)
    if len(voxel_indices) == 0:
        return
    if reference is None:
        donors = _Donors(tensors=tensors, is_good=~bad)
    else:
        donors = _Donors(tensors=reference.tensors, is_good=~reference.replaced)
    neighbour_indices = _select_neighbours(bad, grid, donors)

    # Many subjects use the same pair of voxels, so compute each pair's means once.
    pair_keys, pair_indices = np.unique(
        voxel_indices * grid.n_voxels + neighbour_indices, return_inverse=True
    )
    target_voxels, source_voxels = np.divmod(pair_keys, grid.n_voxels)
    means = _compute_pair_means(donors, target_voxels, source_voxels)
    transforms = _compute_power(means.target, 0.5) @ _compute_power(means.source, -0.5)
    transforms = transforms[pair_indices]

    imputed = transforms @ tensors[subject_indices, neighbour_indices] @ transforms.mT
    has_no_neighbour = neighbour_indices == voxel_indices
    imputed[has_no_neighbour] = means.target[pair_indices[has_no_neighbour]]
    tensors[subject_indices, voxel_indices] = (imputed + imputed.mT) / 2


def _select_neighbours(is_bad: Array, grid: VoxelGrid, donors: _Donors) -> Array:
    """Return the voxel from which to impute each bad tensor, shape=[n_bad].

    A tensor with no usable neighbour gets the index of its own voxel.
    """
    subject_indices, voxel_indices = np.nonzero(is_bad)
    voxel_means = np.einsum("svij,sv->vij", donors.tensors, donors.is_good)
    voxel_means /= donors.is_good.sum(axis=0)[:, None, None]

    # Each entry of these two arrays pairs a bad tensor with one adjacent voxel.
    bad_indices, candidate_voxels = grid.adjacency()[voxel_indices].nonzero()
    # Packed into bits, the donors of two voxels are intersected eight at a time.
    donor_bits = np.packbits(donors.is_good, axis=0)
    shared_bits = (
        donor_bits[:, voxel_indices[bad_indices]] & donor_bits[:, candidate_voxels]
    )
    n_shared_donors = np.bitwise_count(shared_bits).sum(axis=0, dtype=int)

    is_bad_candidate = is_bad[subject_indices[bad_indices], candidate_voxels]
    is_usable = (n_shared_donors > 0) & ~is_bad_candidate
    bad_indices = bad_indices[is_usable]
    candidate_voxels = candidate_voxels[is_usable]
    n_shared_donors = n_shared_donors[is_usable]

    squared_distances = np.square(
        voxel_means[voxel_indices[bad_indices]] - voxel_means[candidate_voxels]
    ).sum(axis=(1, 2))
    # Sort by bad tensor, then by the most donors, then by the nearest mean.
    ranking = np.lexsort((squared_distances, -n_shared_donors, bad_indices))
    imputable_indices, first_ranks = np.unique(bad_indices[ranking], return_index=True)
    neighbour_indices = voxel_indices.copy()
    neighbour_indices[imputable_indices] = candidate_voxels[ranking[first_ranks]]
    return neighbour_indices


def _compute_pair_means(
    donors: _Donors, target_voxels: Array, source_voxels: Array
) -> _PairMeans:
    """Average both voxels of each pair over the donors that are good in both."""
    n_pairs = len(target_voxels)
    target_means = np.empty((n_pairs, 3, 3))
    source_means = np.empty((n_pairs, 3, 3))
    batch_size = max(_TENSORS_PER_BATCH // len(donors.tensors), 1)
    for batch in gen_batches(n_pairs, batch_size):
        targets = target_voxels[batch]
        sources = source_voxels[batch]
        is_shared = donors.is_good[:, targets] & donors.is_good[:, sources]
        target_means[batch] = _average_tensors(donors.tensors[:, targets], is_shared)
        source_means[batch] = _average_tensors(donors.tensors[:, sources], is_shared)
    return _PairMeans(target=target_means, source=source_means)


def _average_tensors(tensors: Array, is_included: Array) -> Array:
    """Average tensors, shape=[n_donors, n_voxels, 3, 3], over the included donors.

    The arithmetic mean inflates the determinant, so it is rescaled to the geometric
    mean of the determinants.
    """
    weights = is_included / is_included.sum(axis=0)
    arithmetic_means = np.einsum("sv,svij->vij", weights, tensors)
    log_determinants = np.log(np.where(is_included, compute_determinants(tensors), 1))
    mean_determinants = np.exp((weights * log_determinants).sum(axis=0))
    determinant_ratios = mean_determinants / compute_determinants(arithmetic_means)
    return arithmetic_means * np.cbrt(determinant_ratios)[:, None, None]


def _compute_power(tensors: Array, exponent: float) -> Array:
    """Raise positive definite matrices, shape=[n_tensors, 3, 3], to a power."""
    eigenvalues, eigenvectors = np.linalg.eigh(tensors)
    return (eigenvectors * eigenvalues[:, None] ** exponent) @ eigenvectors.mT
