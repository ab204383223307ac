"""The tests of covariance matrices, from series of unequal length."""

from dataclasses import replace

import numpy as np
from calibration_runner import ALPHA, N_PERMUTATIONS, Table, make_error_rate
from calibration_studies import STANDARD_DESIGNS
from geomstats.geometry.spd_matrices import SPDMatrices
from scipy.linalg import expm

import geomstats_msvm as gm

N_CHANNELS = 12
SPACE = SPDMatrices(N_CHANNELS)
NETWORKS = np.arange(N_CHANNELS) // 4
COMMON_ROOT = np.linalg.cholesky(0.3 + 0.7 * np.eye(N_CHANNELS))
TIMEPOINT_COUNTS = np.array([100, 200])
# The variation between subjects, about half the error of an estimated correlation.
SUBJECT_STD = 0.04
CORRELATION_CHANGE = 0.15
IS_CHANGED = np.outer(NETWORKS == 0, NETWORKS == 0) & ~np.eye(N_CHANNELS, dtype=bool)


def convert_to_covariances(coordinates):
    """Map some of each sample's coordinates to a covariance near the common one."""
    entries = coordinates[:, : N_CHANNELS**2].reshape(-1, N_CHANNELS, N_CHANNELS)
    logs = SUBJECT_STD * (entries + entries.mT) / np.sqrt(2)
    return COMMON_ROOT @ expm(logs) @ COMMON_ROOT.T


def estimate_covariances(covariances, counts, rng):
    roots = np.linalg.cholesky(covariances)
    return np.array(
        [
            np.cov(root @ rng.normal(size=(N_CHANNELS, count)))
            for root, count in zip(roots, counts, strict=True)
        ]
    )


def measure_covariances(design, noise, rng):
    # Unequal variances of the logarithms would make the mean correlations differ.
    study = replace(design, std_ratio=1).simulate(noise, rng)
    counts = TIMEPOINT_COUNTS[study.y]
    options = {"n_timepoints": counts, "random_state": rng, **study.arguments}
    covariances = convert_to_covariances(study.X)
    X = estimate_covariances(covariances, counts, rng)
    result = gm.mean_test(SPACE, X, study.y, N_PERMUTATIONS, **options)

    stds = np.sqrt(np.einsum("nii->ni", covariances))
    changes = CORRELATION_CHANGE * IS_CHANGED * stds[:, None] * stds[..., None]
    X = estimate_covariances(
        covariances + study.y[:, None, None] * changes, counts, rng
    )
    edge_test = gm.edge_permutation_test(
        X, study.y, N_PERMUTATIONS, networks=NETWORKS, **options
    )
    true_clusters = edge_test.cluster_labels[IS_CHANGED]
    return {
        "mean": result.p_value <= ALPHA,
        "edge": edge_test.p_values_fwer[~IS_CHANGED].min() <= ALPHA,
        "cluster": not edge_test.clusters.index.isin(true_clusters).all(),
        "block": edge_test.regions.p_value_fwer.iloc[1:].min() <= ALPHA,
    }


TABLES = [
    Table(
        name="covariances",
        title="False findings in covariances from series of unequal length",
        description="""
Each sample is the covariance of 12 channels over 100 time points in the smaller class
and 200 in the larger, and `n_timepoints` is given. The noise perturbs each subject's
true covariance, equally in both classes. In the first row the classes have the same
mean. In the others, the six correlations within one of three networks rise by 0.15.
A cell has 200 studies.
""",
        measure=measure_covariances,
        designs={
            label: STANDARD_DESIGNS[label] for label in ("No design", "All three")
        },
        quantities={
            "mean": make_error_rate("`mean_test`"),
            "edge": make_error_rate("An unchanged entry is significant by itself"),
            "cluster": make_error_rate("A cluster has no changed connection"),
            "block": make_error_rate("An unchanged block of networks is significant"),
        },
        noises={
            "Gaussian noise": ("Gaussian",),
            "Real noise, from EEG covariances": ("EEG",),
        },
        n_studies=200,
    ),
]
