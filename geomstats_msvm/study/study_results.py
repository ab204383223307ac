"""What every study of a term has, whether that term is classes or a trend."""

from dataclasses import dataclass
from typing import Any

from geomstats_msvm._typing import Array
from geomstats_msvm.design.matching import StudyVariables
from geomstats_msvm.design.study_design import StudyDesign
from geomstats_msvm.inference.anova import Anova
from geomstats_msvm.inference.mean import MeanTestResult
from geomstats_msvm.inference.monte_carlo import ALPHA
from geomstats_msvm.inference.screening import Screening
from geomstats_msvm.study.data_types.base import DataType


@dataclass(frozen=True, eq=False, kw_only=True)
class StudySetup:
    """The input of a study, and the settings with which it ran.

    Attributes
    ----------
    data_type : DataType
    variables : StudyVariables
    design : StudyDesign
    preparation : transformer or None
        The preparation, fitted to all the samples.
    excluded_indices : ndarray of int
        The strays and mirror images that the tests excluded.
    seed : int
    correction, n_permutations, n_jobs
        As they were passed to the study.
    """

    data_type: DataType
    variables: StudyVariables
    design: StudyDesign
    preparation: Any
    excluded_indices: Array
    seed: int
    correction: str
    n_permutations: int | None
    n_jobs: int | None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class StudyResults:
    """The tests of a study's terms, of which the first is its main question."""

    anova: Anova
    setup: StudySetup
    notes: list[str]

    @property
    def mean_test(self) -> MeanTestResult:
        """The test of the study's main term."""
        return next(iter(self.anova.values()))

    @property
    def factor_test(self) -> Any:
        """The test of each factor. It is None if the space has only one factor."""
        return self.mean_test.factor_test

    @property
    def screening(self) -> Screening:
        """The samples that are outliers, mirror images or duplicates."""
        return self.mean_test.screening

    @property
    def differs(self) -> bool:
        """Whether the main term is significant at the 5% level."""
        return self.mean_test.p_value <= ALPHA

    @property
    def strays(self) -> Array:
        """The indices of the samples that the analysis excluded."""
        return self.setup.excluded_indices
