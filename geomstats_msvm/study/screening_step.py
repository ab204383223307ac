"""The first stage of a study: prepare and screen its samples, ready for any test."""

from typing import Any, NamedTuple

from geomstats_msvm.design.matching import StudyVariables
from geomstats_msvm.design.study_design import StudyDesign
from geomstats_msvm.inference.mean import MeanTester
from geomstats_msvm.inference.screened_samples import ScreenedSamples
from geomstats_msvm.study.data_types.base import DataType
from geomstats_msvm.study.steps import (
    choose_permutation_count,
    fit_preparation_and_data_type,
)
from geomstats_msvm.study.study_results import StudySetup


class ScreenedStudy(NamedTuple):
    """What the report needs to know of a study, and the tester of its terms.

    The tester holds the screened samples, which are as large as the data.
    """

    setup: StudySetup
    mean_tester: MeanTester


def screen_study(
    design: StudyDesign,
    variables: StudyVariables,
    *,
    data_type: DataType,
    preparation: Any,
    correction: str,
    n_permutations: int | None,
    seed: int,
    n_jobs: int | None,
) -> ScreenedStudy:
    """Fit `preparation` and `data_type` to the design's points, and screen them."""
    prepared_points, fitted_preparation = fit_preparation_and_data_type(
        design.X, preparation, data_type
    )
    screened_samples = ScreenedSamples(
        data_type.space,
        prepared_points,
        design,
        data_type.factor_names,
        n_timepoints=variables.n_timepoints,
    )
    mean_tester = MeanTester(
        design=design,
        screened_samples=screened_samples,
        n_permutations=n_permutations or choose_permutation_count(design.X),
        is_count_fixed=n_permutations is not None,
        random_state=seed,
        n_jobs=n_jobs,
        neighbours=data_type.map_options.neighbours,
        regions=data_type.map_options.regions,
        kind=data_type.map_options.connections,
    )
    setup = StudySetup(
        data_type=data_type,
        variables=variables,
        design=design,
        preparation=fitted_preparation,
        excluded_indices=screened_samples.excluded_indices,
        correction=correction,
        seed=seed,
        n_permutations=n_permutations,
        n_jobs=n_jobs,
    )
    return ScreenedStudy(setup=setup, mean_tester=mean_tester)
