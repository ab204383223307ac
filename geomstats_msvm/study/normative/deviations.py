"""The result of `NormativeModel.compute_deviations`, with its report."""

from dataclasses import fields, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd

from geomstats_msvm.exceptions import format_truncated_list, format_value
from geomstats_msvm.study.normative import report, wording
from geomstats_msvm.study.normative.results import DeviationResults
from geomstats_msvm.study.page import (
    CaptionedFigure,
    Page,
)
from geomstats_msvm.study.reportable import Reportable


class Deviations(DeviationResults, Reportable):
    """The result of :meth:`NormativeModel.compute_deviations`.

    A notebook displays it as the report. For covariances, each map is a symmetric
    matrix of shape [n_channels, n_channels], whose diagonal refers to the variances.

    Attributes
    ----------
    names : pandas.Index
        The samples' names or, if they have none, their indices as strings.
    p_values : ndarray, shape=[n_samples]
        The p-value of the hypothesis that a sample deviates nowhere. It is corrected
        for the number of factors, but not for the number of samples.
    z_scores : ndarray, shape=[n_samples, n_factors]
        Near a standard normal in a healthy sample. A factor that is one number has the
        sign of its deviation. In any other, only a large positive value is a deviation.
    factor_p_values_fwer : ndarray, shape=[n_samples, n_factors]
        Each factor's own p-value, corrected for the family-wise error rate.
    factor_p_values_tfce : ndarray, shape=[n_samples, n_factors], or None
        Given neighbours, the family-wise p-values after cluster enhancement. A small
        one says that the factor's cluster deviates, not that the factor itself does.
    overall_size_z_scores, overall_size_p_values : ndarray, shape=[n_samples], or None
        For fields of 20 or more tensors, the test of the median voxel's size, which is
        removed from the maps. Its p-value is corrected together with theirs.
    typicalities : ndarray, shape=[n_samples]
        As :meth:`NormativeModel.score_samples` returns them.
    points, expected_points : ndarray, shape=[n_samples, *space.shape]
        The samples after preparation, and the norm for their covariates and sites.
    notes : list of str
        The warnings about the new samples.
    """

    def select(self, sample: Any) -> Self:
        """Return the result of one sample, given by name or by position.

        Its report shows that sample alone.
        """
        n_samples = len(self.names)
        if isinstance(sample, Integral) and -n_samples <= int(sample) < n_samples:
            indices = np.array([sample])
        else:
            indices = np.flatnonzero(self.names == sample)
        if len(indices) == 0:
            names = format_truncated_list([repr(name) for name in self.names])
            raise ValueError(
                f"sample must be a position under {n_samples}, or one of the names "
                f"{names}; got {format_value(sample)}."
            )
        values_by_name = {item.name: getattr(self, item.name) for item in fields(self)}
        selected: dict[str, Any] = {
            name: values.take(indices, axis=0)
            for name, values in values_by_name.items()
            if isinstance(values, np.ndarray | pd.Index | pd.DataFrame)
        }
        return replace(self, **selected)

    @property
    def finding(self) -> str:
        """The sentence that opens the report."""
        return wording.describe_finding(self)

    def summary(self) -> str:
        """Return the finding, the main tables and any warnings, as plain text."""
        return report.format_summary(self)

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the report's tables by name, neither truncated nor rounded."""
        return report.make_tables(self)

    def _describe_methods(self) -> str:
        return wording.describe_methods(self)

    def _draw_figures(self) -> dict[str, CaptionedFigure]:
        return report.draw_figures(self)

    def _build_page(self) -> Page:
        return report.build_page(self)
