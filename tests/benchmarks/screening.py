"""Time `screen_samples` on large studies.

python tests/benchmarks/screening.py
"""

import time

import numpy as np
from geomstats.geometry.nfold_manifold import NFoldManifold
from geomstats.geometry.spd_matrices import SPDMatrices

import geomstats_msvm as gm


def simulate_spd_matrices(rng, batch_shape, size):
    roots = np.eye(size) + 0.1 * rng.normal(size=(*batch_shape, size, size))
    return roots @ roots.mT


def generate_studies(rng):
    """Yield a space and its points."""
    field_space = NFoldManifold(SPDMatrices(3), 100_000)
    yield field_space, simulate_spd_matrices(rng, (60, 100_000), 3)
    yield SPDMatrices(8), simulate_spd_matrices(rng, (100_000,), 8)
    mean_shape = rng.uniform(0, 50, (20, 2))
    yield gm.shape_space(20, 2), mean_shape + rng.normal(size=(100_000, 20, 2))
    yield None, rng.normal(size=(100_000, 50))
    yield None, rng.normal(size=(100_000, 1))


if __name__ == "__main__":
    for space, X in generate_studies(np.random.default_rng(0)):
        start_time = time.process_time()
        n_flagged = len(gm.screen_samples(space, X).flagged)
        seconds = time.process_time() - start_time
        print(f"{X.shape}: {seconds:.2f} s, {n_flagged} flagged")
