"""The result of `compare_groups`, with its report and its predictions."""

from functools import cached_property
from typing import Any

import pandas as pd

from geomstats_msvm.exceptions import collect_warnings
from geomstats_msvm.inference.direction import DirectionTestResult, run_direction_test
from geomstats_msvm.inference.gaps import can_refit_in_tangent_space
from geomstats_msvm.inference.models import apply_transformers
from geomstats_msvm.inference.performance import Performance
from geomstats_msvm.inference.screened_samples import ScreenedSamples
from geomstats_msvm.learning.classifiers import TangentDWD
from geomstats_msvm.study.figures import draw_figures
from geomstats_msvm.study.methods import describe_methods
from geomstats_msvm.study.page import CaptionedFigure, Page
from geomstats_msvm.study.prediction import (
    TypicalityModel,
    evaluate_new_samples,
    fit_typicality_model,
    predict_new_samples,
)
from geomstats_msvm.study.report import build_report_page
from geomstats_msvm.study.reportable import Reportable
from geomstats_msvm.study.results import ComparisonResults
from geomstats_msvm.study.summary import format_summary
from geomstats_msvm.study.tables import make_tables
from geomstats_msvm.study.wording import describe_finding


class GroupComparison(ComparisonResults, Reportable):
    """The result of :func:`compare_groups`. A notebook displays it as the report.

    Attributes
    ----------
    anova : Anova
        The test of each term: the classes, the covariates, the groups, and any
        interaction.
    interaction : tuple or None
        The second ``variable``, the ``test`` of its interaction with the classes, and
        a table of its ``levels``.
    dispersion : DispersionResult
        Whether one class is more variable, as :func:`compare_dispersions` tests it, but
        without the map.
    axes : tuple or None
        The ``scores``, ``shares`` and ``geodesics`` of the first two principal axes.
    predictor : sklearn.pipeline.Pipeline
        The fitted steps behind `predict` and `evaluate`. It ends in the ``model`` that
        was passed, or else in ``kernel``.
    performance : Performance
        The held-out performance of ``predictor``, which the report states first.
    calibrator : object or None
        If ``predictor`` has no probabilities, this converts its scores to them.
    model : sklearn.pipeline.Pipeline
        The same fitted steps, ending in the classifier whose direction is drawn: the
        ``model`` that was passed, or else `ManifoldDWD`.
    kernel : KernelDiscriminant
        Fitted to the input of that pipeline's last step.
    model_performance, kernel_performance, baseline : Performance
        The held-out performance of ``model``, of ``kernel`` and of the nearest class
        mean, in the same folds.
    notes : list of str
        The warnings of the reader and of the study's steps.
    """

    @cached_property
    def direction_test(self) -> DirectionTestResult:
        """The permutation test of the classifier's direction, run on first access.

        It needs thousands of fits, so `TangentDWD` replaces any slower classifier.
        """
        setup = self.setup
        space = setup.data_type.space
        classifier = self.model[-1]
        if not can_refit_in_tangent_space(classifier):
            balance_factors = getattr(classifier, "balance_factors", False)
            classifier = TangentDWD(space, balance_factors=balance_factors)
        # The study has already issued the warnings about these samples.
        with collect_warnings():
            transformers = [] if setup.preparation is None else [setup.preparation]
            points = apply_transformers(transformers, setup.design.X, metadata={})
            screened_samples = ScreenedSamples(
                space, points, setup.design, n_timepoints=setup.variables.n_timepoints
            )
            return run_direction_test(
                classifier,
                screened_samples.points,
                setup.design,
                screened_samples,
                n_permutations=setup.n_permutations,
                n_jobs=setup.n_jobs,
                random_state=setup.seed,
                verbose=True,
            )

    @cached_property
    def _typicality_model(self) -> TypicalityModel:
        return fit_typicality_model(self)

    def predict(
        self, new_data: Any, covariates: Any = None, groups: Any = None
    ) -> pd.DataFrame:
        """Classify new samples, and estimate how typical each is of its class.

        Parameters
        ----------
        new_data, covariates, groups
            As in :func:`compare_groups`. The covariates include ``by``. `new_data` may
            also be a single point, `MedialModel` or `TensorField`, and a group or a
            covariate may be one value for all the samples. Pass all the samples of a
            group that the study did not have in one call.

        Returns
        -------
        table : pandas.DataFrame
            A row for each sample, with its ``"label"``, a probability under each
            class's name, and its ``"typicality"``: the proportion of held-out members
            of that class that lie farther from its mean. A sample with a typicality
            near 0 may belong to none of the classes. The labels and probabilities are
            those of ``predictor``.
        """
        return predict_new_samples(
            self, self._typicality_model, new_data, covariates=covariates, groups=groups
        )

    def evaluate(
        self,
        new_data: Any,
        y: Any = None,
        covariates: Any = None,
        groups: Any = None,
        subjects: Any = None,
    ) -> Performance:
        """Estimate the performance of `predict` on an external cohort with labels y."""
        return evaluate_new_samples(
            self, new_data, y=y, covariates=covariates, groups=groups, subjects=subjects
        )

    @property
    def population(self) -> Any:
        """The studied population of voxels or None, for a reader's ``reference``."""
        return self.setup.data_type.voxel_population

    @property
    def finding(self) -> str:
        """The sentence that opens the report."""
        return describe_finding(self)

    def summary(self) -> str:
        """Return the finding, the main tables and any warnings, as plain text."""
        return format_summary(self)

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the report's tables by name, neither truncated nor rounded."""
        return make_tables(self)

    def _describe_methods(self) -> str:
        return describe_methods(self)

    def _draw_figures(self) -> dict[str, CaptionedFigure]:
        return draw_figures(self)

    def _build_page(self) -> Page:
        return build_report_page(self)
