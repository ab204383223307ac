"""How many models does alignment need to recognise mirror images?

Half of a random set of real hippocampi are mirrored. They keep their numbering, as
when an axis is flipped, or have up and down exchanged, as when a tool fits each side
anew. Sen's ellipsoids, in random poses, show how often models are wrongly taken for
mirror images.

    python tests/benchmarks/mirror_images.py [--n-studies 100]
"""

import warnings

import numpy as np
from common import make_parser, print_header, print_row
from hippocampus_study import HIPPOCAMPUS_PATH, N_ATOMS
from scipy.spatial.transform import Rotation

import geomstats_msvm as gm

# The columns of an atom at which its position and its two spoke directions start.
VECTOR_START_COLUMNS = [0, 4, 7]
COLUMNS_WITH_SPOKES_EXCHANGED = np.r_[:4, 7:10, 4:7]


def detect_mirrored_in_random_poses(X, seed):
    rotations = Rotation.random(len(X), random_state=seed).as_matrix()
    X = X.copy()
    for start in VECTOR_START_COLUMNS:
        X[..., start : start + 3] = X[..., start : start + 3] @ rotations
    return gm.MedialAlignment(gm.MRepSpace, mirrored="keep").fit(X).mirrored_


def is_same_partition(first_mask, second_mask):
    return len(set(first_mask ^ second_mask)) == 1


def run_study(hippocampi, n_samples, seed):
    """Return whether each kind of mirror image is recognised, and any false alarm."""
    is_mirrored = np.arange(n_samples) % 2 == 1
    X_flipped = np.random.default_rng(seed).choice(hippocampi, n_samples, replace=False)
    X_flipped[np.ix_(is_mirrored, range(N_ATOMS), VECTOR_START_COLUMNS)] *= -1
    X_refitted = X_flipped.copy()
    X_refitted[is_mirrored] = X_flipped[is_mirrored][..., COLUMNS_WITH_SPOKES_EXCHANGED]
    ellipsoids, _ = gm.make_ellipsoids(n_samples, random_state=seed)
    return [
        is_same_partition(
            detect_mirrored_in_random_poses(X_flipped, seed), is_mirrored
        ),
        is_same_partition(
            detect_mirrored_in_random_poses(X_refitted, seed), is_mirrored
        ),
        detect_mirrored_in_random_poses(ellipsoids, seed).any(),
    ]


if __name__ == "__main__":
    parser = make_parser(__doc__)
    parser.add_argument("--n-studies", type=int, default=100)
    n_studies = parser.parse_args().n_studies
    warnings.simplefilter("ignore", gm.SampleWarning)
    hippocampi = np.load(HIPPOCAMPUS_PATH)["X"]
    print_header(
        ["Models", "Axis flipped", "Fitted anew", "Ellipsoids wrongly flagged"]
    )
    for n_samples in (6, 12, 20, 40):
        outcomes = [run_study(hippocampi, n_samples, seed) for seed in range(n_studies)]
        print_row([n_samples, *(f"{rate:.0%}" for rate in np.mean(outcomes, axis=0))])
