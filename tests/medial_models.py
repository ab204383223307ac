"""Medial models, and transformations of them, that several test files share."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from geomstats_msvm import EllipticalGrid, deformed_ellipsoid

#: Multiplying an m-rep by these signs reflects it in the plane x = 0.
NEGATE_X = np.array([-1, 1, 1, 1, -1, 1, 1, -1, 1, 1])


class Hippocampi(NamedTuple):
    """Real m-reps, with consistent numbering and as their source numbers them."""

    repaired: np.ndarray
    source: np.ndarray
    is_misnumbered: np.ndarray


def apply_random_poses(X, seed=0, sizes=1.0):
    """Rotate and translate each model at random, and multiply its size by `sizes`."""
    rng = np.random.default_rng(seed)
    rotations = Rotation.random(len(X), random_state=seed).as_matrix()
    posed_models = X.copy()
    for first_column in [0, *range(4, X.shape[2], 3)]:
        columns = slice(first_column, first_column + 3)
        posed_models[..., columns] = posed_models[..., columns] @ rotations
    posed_models[..., :4] *= np.reshape(sizes, (-1, 1, 1))
    posed_models[..., :3] += 30 * rng.normal(size=(len(X), 1, 3))
    return posed_models


def make_asymmetric_mreps(n_samples, grid=(7, 3), seed=0):
    """Return bent, twisted and tapered m-reps, which like an organ have no symmetry."""
    noise = 0.04 * np.random.default_rng(seed).normal(size=(n_samples, 3))
    bend, twist, taper = ([0.4, 0.7, 0.4] + noise).T
    return deformed_ellipsoid(bend=bend, twist=twist, taper=taper, grid=grid)


def renumber_mreps(mreps, atom_order, swap):
    """Permute the atoms, and exchange the up and down spokes if `swap`."""
    column_order = np.r_[:4, 7:10, 4:7] if swap else np.arange(10)
    return mreps[:, atom_order][..., column_order]


def load_hippocampi(shared_data):
    """Load the hippocampi, and restore the reversed ends that some have at source."""
    archive = np.load(shared_data / "hippocampus-sreps" / "hippocampus.npz")
    repaired = archive["X"]
    is_misnumbered = archive["relabelled"]
    atom_table = EllipticalGrid(24, 2, "lines").table
    reversed_table = atom_table[(12 - np.arange(24)) % 24]
    source = repaired.copy()
    for subject in np.flatnonzero(is_misnumbered):
        source[subject, atom_table] = repaired[subject, reversed_table]
    return Hippocampi(repaired=repaired, source=source, is_misnumbered=is_misnumbered)
