"""False findings, power and coverage of the test of dispersions."""

from dataclasses import replace

import numpy as np
from calibration_runner import (
    ALPHA,
    N_PERMUTATIONS,
    Quantity,
    Table,
    make_coverage,
    make_error_rate,
)
from calibration_studies import PAIR_STD, SCAN_STD, STANDARD_DESIGNS, Design
from scipy.stats import ttest_ind

import geomstats_msvm as gm

# The difference of the class means in each coordinate, in standard deviations.
MEAN_SHIFT = 1.0
# The ratio of standard deviations at which the power is measured.
STD_RATIO = 1.3

UNBALANCED = Design(class_sizes=(8, 32), std_ratio=1)
DESIGNS = {
    "8 and 32": UNBALANCED,
    **{name: replace(design, std_ratio=1) for name, design in STANDARD_DESIGNS.items()},
    "12 pairs": Design(class_sizes=(12, 12), std_ratio=1, is_paired=True),
}


def run_test(study, rng):
    return gm.compare_dispersions(
        None, study.X, study.y, N_PERMUTATIONS, random_state=rng, **study.arguments
    )


def run_distance_t_test(study):
    """Compare the distances to the class means by Student's t, ignoring the design."""
    classes = [study.X[study.y == label] for label in (0, 1)]
    distances = [np.linalg.norm(X - X.mean(axis=0), axis=1) for X in classes]
    return ttest_ind(*distances).pvalue


def compute_true_variance(design, study):
    """Compute the variance of either class, averaged over the subjects' sites."""
    variance = 1.0
    if design.has_sites:
        subjects = study.arguments.get("subjects", np.arange(len(study.y)))
        _, first_scans = np.unique(subjects, return_index=True)
        variance = np.mean((1 + study.arguments["groups"][first_scans] / 4) ** 2)
    variance += design.has_repeats * SCAN_STD**2 + design.is_paired * PAIR_STD**2
    return variance * study.X.shape[1]


def measure_false_findings(design, noise, rng):
    study = design.simulate(noise, rng, shift=MEAN_SHIFT)
    result = run_test(study, rng)
    variances = result.variances
    true_variance = compute_true_variance(design, study)
    is_covered = (variances.low <= true_variance) & (true_variance <= variances.high)
    return {
        "test": result.p_value <= ALPHA,
        "map": result.factor_test.p_value <= ALPHA,
        "t-test": run_distance_t_test(study) <= ALPHA,
        "first coverage": is_covered[0],
        "second coverage": is_covered[1],
    }


def measure_rejections(setting, noise, rng):
    std_ratio, shift = setting
    study = replace(UNBALANCED, std_ratio=std_ratio).simulate(noise, rng, shift=shift)
    return {
        "test": run_test(study, rng).p_value <= ALPHA,
        "t-test": run_distance_t_test(study) <= ALPHA,
    }


TABLES = [
    Table(
        name="dispersions",
        title="False differences in dispersion",
        description="The classes have equal dispersions, and their means differ by one "
        "standard deviation in every coordinate. The t-test compares the samples' "
        "distances to their class means, and ignores the design.",
        measure=measure_false_findings,
        quantities={
            "test": make_error_rate("`compare_dispersions`"),
            "map": make_error_rate("Its map"),
            "t-test": Quantity("t-test of distances"),
            "first coverage": make_coverage("Coverage, first variance"),
            "second coverage": make_coverage("Coverage, second variance"),
        },
        designs=DESIGNS,
    ),
    Table(
        name="dispersion-power",
        title="Differences in dispersion found, 8 against 32",
        description="The class means are equal. In the first row the dispersions are "
        "equal too, so its findings are false.",
        measure=measure_rejections,
        quantities={
            "test": Quantity("`compare_dispersions`"),
            "t-test": Quantity("t-test of distances"),
        },
        designs={
            "Equal": (1.0, 0.0),
            "1.3 : 1": (STD_RATIO, 0.0),
            "1 : 1.3": (1 / STD_RATIO, 0.0),
        },
    ),
]
