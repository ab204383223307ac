"""The results of a group comparison, from which its tables, figures and text derive."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from geomstats_msvm._typing import Array
from geomstats_msvm.inference.calibration import ScoreCalibrator
from geomstats_msvm.inference.dispersion import DispersionResult
from geomstats_msvm.inference.performance import Performance
from geomstats_msvm.learning.classifiers import GeodesicMeanDifference
from geomstats_msvm.study.axes import PrincipalAxes
from geomstats_msvm.study.factor_map import FactorMap, make_class_map
from geomstats_msvm.study.study_results import StudyResults, StudySetup
from geomstats_msvm.study.terms import Interaction


@dataclass(frozen=True, eq=False, kw_only=True)
class ComparisonSetup(StudySetup):
    """The input and the settings of a group comparison.

    Attributes
    ----------
    class_order : list
        The class labels, with the reference class first.
    """

    class_order: list


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ComparisonResults(StudyResults):
    """The fields of `GroupComparison`, which documents them and adds the report."""

    interaction: Interaction | None
    dispersion: DispersionResult
    axes: PrincipalAxes | None
    performance: Performance
    model_performance: Performance
    kernel_performance: Performance
    baseline: Performance
    predictor: Pipeline
    calibrator: ScoreCalibrator | None
    model: Pipeline
    kernel: Any
    setup: ComparisonSetup

    @property
    def means(self) -> GeodesicMeanDifference:
        """A classifier whose ``control_points_`` are the adjusted class means."""
        return self.mean_test.means

    @property
    def corrected_p_values(self) -> Array | None:
        """Each factor's p-value, corrected as ``correction`` specifies.

        Family-wise p-values use cluster enhancement if the factors have neighbours. An
        enhanced p-value belongs to a factor's cluster; ``map.p_values`` are those of
        the factors by themselves.
        """
        factor_test = self.factor_test
        if factor_test is None:
            return None
        if self.setup.correction == "fdr":
            return factor_test.p_values_fdr
        if factor_test.tfce is None:
            return factor_test.p_values_fwer
        return factor_test.p_values_tfce

    @property
    def map(self) -> FactorMap | None:
        """The corrected test of each factor, with the means of `pair`."""
        return make_class_map(self.mean_test, self.pair, self.setup.correction)

    @property
    def strays(self) -> Array:
        """The samples that the tests, or any step of the model, excluded."""
        index_arrays = [self.setup.excluded_indices]
        for _, step in self.model.steps:
            index_arrays.append(getattr(step, "strays_", np.empty(0)))
        return np.unique(np.concatenate(index_arrays)).astype(int)

    @property
    def pair(self) -> tuple[Any, Any]:
        """The two classes in the figures: their means differ most, for their sizes."""
        effect_classes = self.mean_test.effect.classes
        first_class, second_class = sorted(
            effect_classes, key=self.setup.class_order.index
        )
        return first_class, second_class
