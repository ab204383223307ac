"""Operations on arrays of vectors."""

import numpy as np

from geomstats_msvm._typing import Array


def normalise_vectors(vectors: Array) -> Array:
    """Scale vectors to unit norm along the last axis. A zero vector stays zero."""
    norms = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(norms > 0, norms, 1)
