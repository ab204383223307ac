"""The results of a trend study, from which its tables, figures and text derive."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from geomstats_msvm._typing import Array
from geomstats_msvm.inference.mean import MeanTestResult
from geomstats_msvm.inference.trend import HeldOutScores, TrendLine
from geomstats_msvm.study.factor_map import FactorMap
from geomstats_msvm.study.phrases import format_number
from geomstats_msvm.study.study_results import StudyResults
from geomstats_msvm.study.terms import Interaction


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TrendResults(StudyResults):
    """The fields of `TrendStudy`, which documents them and adds the report."""

    x: pd.Series
    line: TrendLine
    comparison: str | None
    within_test: MeanTestResult | None
    between_test: MeanTestResult | None
    curvature_test: MeanTestResult | None
    interaction: Interaction | None
    held_out: HeldOutScores

    @property
    def x_range(self) -> Array:
        """The lowest and the highest value of the variable."""
        return np.array([self.x.min(), self.x.max()])

    @property
    def end_names(self) -> list[str]:
        """What the figures call those two values, such as "age 20"."""
        return self.format_range(self.x_range)

    def format_range(self, x_range: Array) -> list[str]:
        """Name two values of the variable, with enough digits to tell them apart."""
        value_texts = [format_number(value) for value in x_range]
        if value_texts[0] == value_texts[1]:
            value_texts = [str(value) for value in x_range]
        return [f"{self.x.name} {text}" for text in value_texts]

    @property
    def map(self) -> FactorMap | None:
        """The corrected test of each factor, with the points at the trend's ends."""
        if self.factor_test is None:
            return None
        start_name, end_name = self.end_names
        return FactorMap(
            test=self.factor_test,
            correction=self.setup.correction,
            start_name=start_name,
            end_name=end_name,
            end_points=self.line.compute_points(self.x_range),
            level_indices=[0, 1],
            term_name=self.x.name,
            difference_title=f"The trend with {self.x.name}",
        )
