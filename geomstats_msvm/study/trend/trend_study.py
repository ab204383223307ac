"""The result of a trend study."""

from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

from geomstats_msvm._typing import Array
from geomstats_msvm.study.page import CaptionedFigure, Page
from geomstats_msvm.study.reportable import Reportable
from geomstats_msvm.study.trend import figures, report, tables, wording
from geomstats_msvm.study.trend.results import TrendResults


class TrendStudy(TrendResults, Reportable):
    """What :func:`estimate_trend` returns. A notebook shows it as the report.

    Attributes
    ----------
    anova : Anova
        The test of each term. The first is the slope, which is also ``mean_test``.
    x : pandas.Series
        The variable, for the samples that took part.
    line : TrendLine
        The ``slope`` per unit of the variable, in tangent coordinates, and its length
        as ``rate``, which is corrected for chance and has a 95% interval.
    comparison : {"within subjects", "between subjects"} or None
        What the main test and the slope compare. It is None if no subject has two
        values of the variable.
    within_test, between_test : MeanTestResult or None
        If some do, the tests of change within subjects and of differences between them.
    curvature_test : MeanTestResult or None
        The test of a quadratic term. It needs three distinct values of the variable.
    interaction : tuple or None
        For ``by``: its ``variable``, the ``test`` of whether the slopes differ, and a
        table of the ``levels`` with the ``line`` and the ``p_value`` of each.
    held_out : tuple
        Each sample's ``scores`` along a slope that was fitted without its subject, and
        their ``correlation`` with the variable.
    notes : list of str
        The warnings of the reader and of the steps.
    """

    def compute_points(self, x: ArrayLike) -> Array:
        """Compute the valid shapes or tensors that are expected at some values of x.

        Parameters
        ----------
        x : array-like, shape=[...]
            Values of the variable, in its own units.

        Returns
        -------
        points : ndarray, shape=[..., *space.shape]
            The points for the mean of the covariates and groups.
        """
        return self.line.compute_points(x)

    @property
    def population(self) -> Any:
        """The studied population of voxels or None, for a reader's ``reference``."""
        return self.setup.data_type.voxel_population

    @property
    def finding(self) -> str:
        """The sentence that opens the report."""
        return wording.describe_finding(self)

    def summary(self) -> str:
        """Return the finding, the main tables and any warnings, as plain text."""
        return report.format_summary(self)

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the report's tables by name, neither truncated nor rounded."""
        return tables.make_tables(self)

    def _describe_methods(self) -> str:
        return wording.describe_methods(self)

    def _draw_figures(self) -> dict[str, CaptionedFigure]:
        return figures.draw_figures(self)

    def _build_page(self) -> Page:
        return report.build_page(self)
