"""False findings of the direction test."""

from calibration_runner import Table, make_error_rate
from calibration_studies import DIFFICULT_DESIGNS, STANDARD_DESIGNS

import geomstats_msvm as gm
from geomstats_msvm.design.study_design import StudyDesign
from geomstats_msvm.design.testability import build_class_term
from geomstats_msvm.inference.gaps import HeldOutGap
from geomstats_msvm.inference.screened_samples import ScreenedSamples

N_PERMUTATIONS = 19


def is_direction_significant(model, study, random_state):
    """Return whether `direction_permutation_test` gives p = 0.05 with 19 permutations.

    This stops at the first exceedance, which saves three quarters of the fits.
    """
    design = StudyDesign(study.X, study.y, **study.arguments)
    excluded_indices = ScreenedSamples(None, study.X, design).excluded_indices
    term = build_class_term(design, excluded_indices)
    compute_gap = HeldOutGap(model, study.X, design, term)
    identity, *permutations = term.generate_permutations(N_PERMUTATIONS, random_state)
    observed_gap = compute_gap(identity)
    return all(compute_gap(permutation) < observed_gap for permutation in permutations)


def make_measure(model):
    def measure_direction(design, noise, rng):
        study = design.simulate(noise, rng)
        return {"direction": is_direction_significant(model, study, rng)}

    return measure_direction


TABLES = [
    Table(
        name="direction",
        title="False findings of the direction test",
        description="""
The class means are equal. The model is `GeodesicMeanDifference`, the cheapest to refit,
each test has 19 permutations, and a cell has 200 studies.
""",
        measure=make_measure(gm.GeodesicMeanDifference()),
        quantities={"direction": make_error_rate("`direction_permutation_test`")},
        designs=STANDARD_DESIGNS,
        n_studies=200,
    ),
    Table(
        name="direction-skewed",
        title="False findings of the direction test in skewed noise",
        description="""
The class means are equal, the noise is exponential, and the model is `TangentDWD`.
Each test has 19 permutations. The test rejects too often in the second design. The
likely cause is the model's selection of factors, which skewed noise triggers more often
under the true labels than under permuted ones. For such data, use `mean_test`.
""",
        measure=make_measure(gm.TangentDWD()),
        quantities={"direction": make_error_rate("`direction_permutation_test`")},
        designs={
            label: DIFFICULT_DESIGNS[label]
            for label in (
                "10 and 30, 2 : 1 in a tenth of the factors",
                "20 and 20, standard deviations 2 : 1",
            )
        },
        noises={"Exponential noise": ("exponential",)},
    ),
]
