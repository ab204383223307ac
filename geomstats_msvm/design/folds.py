"""Assignment of samples to stratified folds that keep sampling units whole."""

import numpy as np

from geomstats_msvm._typing import Array

#: The training indices and the test indices, as scikit-learn's splitters yield them.
type Fold = tuple[Array, Array]


def assign_folds(
    sampling_units: Array, labels: Array, sort_keys: Array, n_folds: int
) -> Array:
    """Assign each sample to a fold, stratified by class, with sampling units whole.

    The sampling units are sorted by the classes that they contain, rarest class first,
    and then by their smallest sort key. They are assigned round-robin in that order.
    For fixed `sort_keys`, the result depends neither on the order of the samples nor on
    how the classes and sampling units are numbered.

    Parameters
    ----------
    sampling_units, labels : ndarray of int, shape=[n_samples]
    sort_keys : ndarray, shape=[n_samples]
    n_folds : int

    Returns
    -------
    fold_indices : ndarray of int, shape=[n_samples]
    """
    _, unit_indices = np.unique(sampling_units, return_inverse=True)
    n_units = unit_indices.max() + 1
    contains_class = np.zeros((labels.max() + 1, n_units), dtype=bool)
    contains_class[labels, unit_indices] = True
    smallest_keys = np.full(n_units, np.inf)
    np.minimum.at(smallest_keys, unit_indices, sort_keys)

    # The last key of lexsort is the primary one.
    class_key_sums = np.bincount(labels, weights=sort_keys)
    classes_by_rarity = np.lexsort([class_key_sums, contains_class.sum(axis=1)])
    lacks_class = ~contains_class[classes_by_rarity[::-1]]
    unit_order = np.lexsort([smallest_keys, *lacks_class])
    unit_folds = np.argsort(unit_order) % n_folds
    return unit_folds[unit_indices]


def assign_folds_within_blocks(
    blocks: Array, labels: Array, sort_keys: Array, n_folds: int
) -> Array:
    """Assign folds so that a fold has two classes of every block that it intersects.

    Each block is split into as many subsets as its second largest class allows, and
    the subsets are assigned to folds whole. All arrays have shape [n_samples].
    """
    subset_indices = np.empty_like(blocks)
    for block in range(blocks.max() + 1):
        member_indices = np.flatnonzero(blocks == block)
        _, class_indices = np.unique(labels[member_indices], return_inverse=True)
        # The extra 1 leaves a block of a single class in one subset.
        class_counts = np.append(np.bincount(class_indices), 1)
        second_largest_count = np.sort(class_counts)[-2]
        subsets_in_block = assign_folds(
            sampling_units=member_indices,
            labels=class_indices,
            sort_keys=sort_keys[member_indices],
            n_folds=min(second_largest_count, n_folds),
        )
        subset_indices[member_indices] = block * n_folds + subsets_in_block

    # The subsets of a block get consecutive keys, and therefore different folds.
    block_ranks = np.bincount(blocks, weights=sort_keys).argsort().argsort()
    subset_keys = block_ranks[blocks] * n_folds + subset_indices % n_folds
    return assign_folds(
        sampling_units=subset_indices,
        labels=np.zeros_like(subset_indices),
        sort_keys=subset_keys,
        n_folds=n_folds,
    )
