"""A permutation test of whether the classes differ along a classifier's direction."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from geomstats_msvm._typing import Array, Seed
from geomstats_msvm.design.study_design import StudyDesign
from geomstats_msvm.design.testability import build_class_term
from geomstats_msvm.exceptions import format_value
from geomstats_msvm.inference.gaps import HeldOutGap, TrainingGap
from geomstats_msvm.inference.models import (
    make_design,
    report_original_indices,
    validate_classifier,
)
from geomstats_msvm.inference.monte_carlo import MAX_COUNT_MULTIPLIER, is_undecided
from geomstats_msvm.inference.parallel import parallel_map
from geomstats_msvm.inference.preparation import fit_label_free_steps, get_input_points
from geomstats_msvm.inference.screened_samples import ScreenedSamples
from geomstats_msvm.inference.screening import Screening
from geomstats_msvm.inference.timepoints import align_timepoint_counts

_DEFAULT_N_PERMUTATIONS = 999
# Statistics that agree to this relative tolerance, the solvers' accuracy, are tied.
_TIE_RTOL = 1e-6


@dataclass(frozen=True, eq=False)
class DirectionTestResult:
    """The result of :func:`direction_permutation_test`.

    Attributes
    ----------
    statistic : float
        The gap between the classes' mean scores, under the true labels. A held-out
        gap is in standard errors, and a training gap in the units of the scores.
    p_value : float
        ``(1 + exceedances) / (1 + n_permutations)``. A tie is an exceedance.
    z_score : float
        How many standard deviations of the null distribution the statistic lies above
        its mean. It ranks results whose p-values are all at the floor. It is 0 if the
        null distribution is constant.
    null_distribution : ndarray, shape=[n_permutations]
        The statistic under each permutation.
    kind : {"held-out", "training"}
        Which statistic this is.
    screening : Screening or None
        The result of :func:`screen_samples`; None if the samples are not points.
    """

    statistic: float
    p_value: float
    z_score: float
    null_distribution: Array = field(repr=False)
    kind: str = "held-out"
    screening: Screening | None = field(default=None, repr=False)


def direction_permutation_test(
    model: Any,
    X: Any,
    y: ArrayLike,
    n_permutations: int | None = None,
    groups: ArrayLike | None = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: bool = True,
    *,
    covariates: Any = None,
    subjects: ArrayLike | None = None,
    statistic: str = "held-out",
    n_timepoints: ArrayLike | None = None,
) -> DirectionTestResult:
    r"""Test whether the class means differ along the direction that a classifier finds.

    The samples are split into up to ten folds, and each is scored by the model fitted
    to the others. Let :math:`c_i` and :math:`r_i` be a sample's label and score, minus
    their regression on the groups and covariates within its own fold. The statistic is

    .. math:: \sum_i c_i r_i \Big/ \sqrt{\sum_i c_i^2 r_i^2},

    the gap between the classes' held-out scores over its standard error. With equal
    means that gap is zero on average, whatever the sizes and variances of the classes.
    All of this is repeated for each permutation of the labels. With more classes,
    :math:`c_i r_i` is summed over the classes, each weighted by one over its size. If
    one of ten folds holds a single sample of one class and three or more of another,
    its terms are summed before they are squared.

    Parameters
    ----------
    model : estimator
        Any classifier, or a pipeline or parameter search around one. It is not changed.
        `TangentDWD`, `TangentSVM` and `GeodesicMeanDifference` are fitted in one
        tangent space, which is much faster. A classifier with curved boundaries, such
        as a kernel's, tests for any difference that it can use, variance included.
    X, y : array-like
        The samples, in any form that the model takes, and their two or more classes.
    n_permutations : int, optional
        The number of random relabellings. By default it is 999, and up to 9,999 while
        the p-value is within its Monte Carlo error of 0.05.
    groups, n_jobs, random_state, verbose, covariates, subjects, n_timepoints
        As in :func:`mean_test`. Labels are permuted within each group.
    statistic : {"held-out", "training"}
        ``"training"`` is the published DiProPerm statistic: the gap between the mean
        scores of the training samples. It tests whether the classes have the same
        *distribution*, so unequal variances alone make it reject. It takes no
        covariates.

    Returns
    -------
    result : DirectionTestResult
        With ``statistic``, ``p_value``, ``z_score`` and ``null_distribution``.

    Warns
    -----
    ScreeningWarning
        If :func:`screen_samples` flags a sample. Strays are excluded.

    References
    ----------
    Wei, Lee, Wichers and Marron (2016). Direction-projection-permutation for
    high-dimensional hypothesis tests.

    Examples
    --------
    >>> from geomstats_msvm import TangentDWD, make_gaussian_classes
    >>> X, y = make_gaussian_classes((10, 15), 200, gap=0.4, random_state=0)
    >>> direction_permutation_test(TangentDWD(), X, y, 99, random_state=0).p_value
    0.01
    """
    validate_classifier(model)
    if statistic not in ("held-out", "training"):
        raise ValueError(
            "statistic must be 'held-out' or 'training'; got "
            f"{format_value(statistic)}."
        )
    if statistic == "training" and covariates is not None:
        raise ValueError(
            "statistic='training' takes no covariates. Use the default statistic."
        )
    design = make_design(
        model, X, y, groups=groups, subjects=subjects, covariates=covariates
    )

    n_timepoints = align_timepoint_counts(X, y, subjects, n_timepoints)

    screened_samples = None
    with report_original_indices(model, design):
        model, X = fit_label_free_steps(
            model, design.X, design.get_metadata(), keep_points=True
        )
        input_points = get_input_points(model, X)
        if input_points is not None:
            screened_samples = ScreenedSamples(
                input_points.space,
                input_points.points,
                design,
                n_timepoints=n_timepoints,
            )
    if n_timepoints is not None:
        if screened_samples is None:
            raise ValueError(
                "n_timepoints needs a model whose first step names the space of the "
                "covariances, such as TangentDWD(SPDMatrices(n_channels))."
            )
        X = screened_samples.points
    return run_direction_test(
        model,
        X,
        design,
        screened_samples,
        n_permutations=n_permutations,
        n_jobs=n_jobs,
        random_state=random_state,
        verbose=verbose,
        statistic=statistic,
    )


def run_direction_test(
    model: Any,
    X: Any,
    design: StudyDesign,
    observations: ScreenedSamples | None,
    n_permutations: int | None,
    n_jobs: int | None,
    random_state: Seed,
    verbose: bool,
    statistic: str = "held-out",
) -> DirectionTestResult:
    """Run the test on the model's input X, for a validated design.

    `observations` is the screening of X, or None if X does not hold points.
    """
    excluded_indices = () if observations is None else observations.excluded_indices
    term = build_class_term(design, excluded_indices)
    rng = np.random.default_rng(random_state)
    max_batches = 1
    if n_permutations is None:
        n_permutations = _DEFAULT_N_PERMUTATIONS
        max_batches = MAX_COUNT_MULTIPLIER
    # The first permutation is the identity.
    permutations = term.generate_permutations(n_permutations, rng)
    gap_class = TrainingGap if statistic == "training" else HeldOutGap
    with report_original_indices(model, design, X):
        model, X = fit_label_free_steps(model, X, design.get_metadata())
        compute_gap = gap_class(model, X, design, term)
        # Run the true labels before the parallel loop, so that errors appear at once.
        observed_gap = compute_gap(permutations[0])

    # Refits are slow, so an undecided test keeps them and adds one batch at a time.
    null_gaps: list[float] = []
    for _ in range(max_batches):
        null_gaps += parallel_map(
            compute_gap, permutations[1:], n_jobs, verbose, description="Permutations"
        )
        result = _summarise_gaps(observed_gap, np.array(null_gaps))
        if max_batches == 1 or not is_undecided(result.p_value, len(null_gaps)):
            break
        permutations = term.generate_permutations(1 + n_permutations, rng)
    screening = None if observations is None else observations.screening
    return replace(result, kind=statistic, screening=screening)


def _summarise_gaps(
    observed_gap: float, null_distribution: Array
) -> DirectionTestResult:
    """Compare the observed statistic with those of the permutations."""
    if not np.isfinite(observed_gap) or not np.isfinite(null_distribution).all():
        raise ValueError("model returned a score that is NaN or infinite.")
    tie_atol = _TIE_RTOL * max(abs(observed_gap), np.abs(null_distribution).max())
    n_exceedances = np.count_nonzero(null_distribution >= observed_gap - tie_atol)
    null_std = null_distribution.std()
    z_score = 0.0
    if null_std > tie_atol:
        z_score = float((observed_gap - null_distribution.mean()) / null_std)
    return DirectionTestResult(
        statistic=observed_gap,
        p_value=float((1 + n_exceedances) / (1 + len(null_distribution))),
        z_score=z_score,
        null_distribution=null_distribution,
    )
