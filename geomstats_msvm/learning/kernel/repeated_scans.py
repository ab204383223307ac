"""Detection of repeated scans of one subject, which must be held out together."""

import numpy as np

from geomstats_msvm._typing import Array

# Repeated scans are this many times nearer to each other than to surrounding samples.
_ISOLATION_RATIO = 3.0
# A cluster with this many samples, or a quarter of its class, is a subgroup instead.
_MAX_CLUSTER_SIZE = 10


def find_repeated_scans(squared_dists: Array, labels: Array) -> Array:
    """Find pairs of samples that are probably scans of the same subject.

    A held-out sample is easy to predict from another scan of its subject, so the most
    overfitted regression would score best. A false pair is harmless, since leaving out
    two samples estimates nearly the same error as leaving out one.

    Parameters
    ----------
    squared_dists : ndarray, shape=[n_samples, n_samples]
    labels : ndarray of int, shape=[n_samples]

    Returns
    -------
    sample_pairs : ndarray of int, shape=[2, n_pairs]
    """
    class_pairs = []
    for label in range(labels.max() + 1):
        members = np.flatnonzero(labels == label)
        member_dists = squared_dists[members]
        within_class_dists = member_dists[:, members]

        # The surrounding samples begin with the nearest one of another class, or with
        # the classmate of this rank, where the sample itself has rank 0.
        cluster_size = np.clip(len(members) // 4, 2, _MAX_CLUSTER_SIZE)
        rank = min(cluster_size, len(members)) - 1
        classmate_dists = np.partition(within_class_dists, rank, axis=1)[:, rank]
        member_dists[:, members] = np.inf
        surrounding_dists = np.minimum(classmate_dists, member_dists.min(axis=1))

        is_repeat = (
            _ISOLATION_RATIO**2 * within_class_dists < surrounding_dists[:, None]
        )
        class_pairs.append(members[np.array(np.nonzero(is_repeat))])
    return np.hstack(class_pairs)
