"""How much of a planted lesion cluster enhancement detects, beside nilearn's.

Each row is the mean of 5 simulated studies of 15 + 15 subjects, with 99 permutations.
It counts the significant voxels inside or outside the lesion.
"""

import nibabel
import numpy as np
from common import print_header, print_row
from nilearn.maskers import NiftiMasker
from nilearn.mass_univariate import permuted_ols

import geomstats_msvm as gm

LESION_OPTIONS = {
    "Size × 1.2": {"lesion": "size", "scale": 1.2},
    "Size × 1.15": {"lesion": "size", "scale": 1.15},
    "Turned by 10°": {"lesion": "orientation", "angle": 10},
    "Turned by 7°": {"lesion": "orientation", "angle": 7},
}


def run_nilearn_tfce(population, y, scalar_maps, n_permutations, seed=None):
    """Return the family-wise p-values of nilearn's cluster enhancement."""
    mask = nibabel.Nifti1Image(population.mask.astype(np.uint8), population.affine)
    result = permuted_ols(
        y[:, None].astype(float),
        scalar_maps,
        n_perm=n_permutations,
        random_state=seed,
        tfce=True,
        masker=NiftiMasker(mask).fit(),
        verbose=0,
    )
    return 10 ** -result["logp_max_tfce"][0]


def count_significant_voxels(seed, lesion_options):
    """Return counts of shape [2, n_tests]: inside the lesion, and outside it."""
    population, y, is_lesion = gm.make_tensor_fields(
        shape=(20, 20, 10),
        smoothness=1.0,
        subject_spread=0.04,
        random_state=seed,
        **lesion_options,
    )
    X = population.tensors
    factor_test = gm.factor_permutation_test(
        population.space, X, y, 99, random_state=seed, neighbours=population
    )
    p_values = [factor_test.p_values_fwer, factor_test.p_values_tfce]
    measures = [gm.fractional_anisotropy, gm.mean_diffusivity, gm.radial_diffusivity]
    for compute_measure in measures:
        p_values.append(run_nilearn_tfce(population, y, compute_measure(X), 99, seed))
    is_significant = np.array(p_values) <= 0.05 + 1e-9
    return [
        is_significant[:, is_lesion].sum(axis=1),
        is_significant[:, ~is_lesion].sum(axis=1),
    ]


if __name__ == "__main__":
    print_header(
        ["Lesion", "Voxels", "Voxel by voxel", "Enhanced", "nilearn, FA", "MD", "RD"]
    )
    for name, lesion_options in LESION_OPTIONS.items():
        counts = [count_significant_voxels(seed, lesion_options) for seed in range(5)]
        mean_counts = np.mean(counts, axis=0).round(1)
        print_row([name, "Inside", *mean_counts[0]])
        print_row([name, "Outside", *mean_counts[1]])
