"""The input of every test: screened samples, with their tangent coordinates."""

from typing import Any

import numpy as np

from geomstats_msvm._typing import Array, Space
from geomstats_msvm.design.study_design import StudyDesign
from geomstats_msvm.exceptions import emit_warning
from geomstats_msvm.inference.edges import is_covariance_space
from geomstats_msvm.inference.screening import compute_screening
from geomstats_msvm.inference.screening_by_space import validate_size_covariates
from geomstats_msvm.inference.timepoints import equalise_bias, validate_timepoint_counts
from geomstats_msvm.learning.point_sets import (
    ScreenedPointSet,
    exclude_strays,
    validate_point_set,
)
from geomstats_msvm.numerics.blocks import use_block_threads
from geomstats_msvm.numerics.manifold.validation import validate_points

# An error in the base point changes the differences between logs by far less than this.
_MEAN_TOL = 1e-6


class ScreenedSamples:
    """Points that are screened once for all the tests of a study.

    The constructor emits a `ScreeningWarning` if the screening flags any sample.

    `n_timepoints` is as in `mean_test`, and already in the order of the samples.

    Attributes
    ----------
    points, uncorrected_points : array-like, shape=[n_samples, ...]
        The points after and before the correction for `n_timepoints`.
    n_timepoints : ndarray, shape=[n_samples], or None
    point_set : ScreenedPointSet
        The points in the tangent space at the mean of those that are not strays.
    screening : Screening
    excluded_indices : ndarray of int
        The samples that the tests exclude: the strays, and the mirror images that are a
        minority of their class.
    """

    @use_block_threads()
    def __init__(
        self,
        space: Space | None,
        points: Any,
        design: StudyDesign,
        factor_names: Any = None,
        *,
        n_timepoints: Any = None,
    ) -> None:
        self.points = self.uncorrected_points = points
        self.point_set = _map_without_strays(space, points, design)
        self.n_timepoints = None
        if n_timepoints is not None:
            self.n_timepoints = _validate_timepoints(n_timepoints, self.point_set)
        if self.n_timepoints is not None and np.ptp(self.n_timepoints):
            self.points = equalise_bias(
                validate_points(points), self.point_set.tangent_space, self.n_timepoints
            )
            self.point_set = _map_without_strays(space, self.points, design)
        self.screening = compute_screening(
            self.point_set, points, names=design.names, factor_names=factor_names
        )
        validate_size_covariates(self.point_set.space, points, design.covariate_table)

        mirrored_indices = _select_class_minorities(self.screening.mirrored, design)
        self.excluded_indices = np.union1d(self.screening.strays, mirrored_indices)
        if len(self.screening.flagged):
            warning = self.screening.warning()
            if len(self.excluded_indices):
                warning.args += ("\nThe tests exclude ", self.excluded_indices, ".")
            emit_warning(warning)


def _map_without_strays(
    space: Space | None, points: Any, design: StudyDesign
) -> ScreenedPointSet:
    validated_sample = validate_point_set(space, points, mean_tol=_MEAN_TOL)
    return exclude_strays(validated_sample, design.class_indices)


def _validate_timepoints(n_timepoints: Any, point_set: ScreenedPointSet) -> Array:
    if not is_covariance_space(point_set.space):
        raise ValueError(
            "n_timepoints applies only to covariance or correlation matrices of at "
            "least two channels, in SPDMatrices or FullRankCorrelationMatrices."
        )
    # With fewer time points than this, a sample covariance is singular.
    minimum = point_set.operations.shape[0] + 1
    return validate_timepoint_counts(n_timepoints, len(point_set.rows), minimum)


def _select_class_minorities(sample_indices: Array, design: StudyDesign) -> Array:
    """Select those of the samples that together are under half of their class."""
    class_indices = design.class_indices[sample_indices]
    selected_counts = np.bincount(class_indices, minlength=len(design.classes))
    is_minority = 2 * selected_counts < design.class_counts
    return sample_indices[is_minority[class_indices]]
