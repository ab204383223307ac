"""Run a complete study of a trend in one call."""

from typing import Any

from geomstats_msvm._typing import Seed, Space
from geomstats_msvm.design.matching import match_variables
from geomstats_msvm.inference.populations import make_preparation
from geomstats_msvm.inference.trend import compute_held_out_scores, fit_trend_line
from geomstats_msvm.study.notes import collect_notes, emit_notes, format_notes
from geomstats_msvm.study.options import validate_options
from geomstats_msvm.study.samples import gather_samples, make_data_type
from geomstats_msvm.study.screening_step import screen_study
from geomstats_msvm.study.steps import make_stage_bar, resolve_seed, start_stage
from geomstats_msvm.study.trend.terms import run_trend_tests
from geomstats_msvm.study.trend.trend_study import TrendStudy
from geomstats_msvm.study.trend.variables import build_trend_design
from geomstats_msvm.study.variables import index_by_sample_names

_N_STAGES = 3


def estimate_trend(
    data: Any,
    x: Any,
    space: Space | None = None,
    *,
    covariates: Any = None,
    subjects: Any = None,
    groups: Any = None,
    by: Any = None,
    exclude: Any = None,
    preparation: Any = None,
    factor_names: Any = None,
    unit: str = "model units",
    edges: Any = None,
    networks: Any = None,
    connections: str = "correlation",
    n_timepoints: Any = None,
    atlas: Any = None,
    atlas_names: Any = None,
    correction: str = "fwer",
    n_permutations: int | None = None,
    random_state: Seed = 0,
    n_jobs: int | None = None,
    verbose: bool = True,
) -> TrendStudy:
    """Test whether, where and how the samples change with a continuous variable.

    In the tangent space at the mean, the samples are regressed on `x`, the covariates
    and the groups by least squares: ``log(sample) = intercept + slope * x + ...``. The
    slope is tested as in :func:`manifold_anova`, and so is a quadratic term. The
    exponential map turns the fitted line into valid shapes or tensors.

    Parameters
    ----------
    data : population, or array-like of shape [n_samples, *space.shape]
        What a reader returns, or points of ``space``.
    x : array-like, pandas.Series, dict or str
        A number for each sample, such as its age, dose, clinical score or log size. It
        is matched to the samples as ``y`` is in :func:`compare_groups`, and may name a
        column of ``data.labels``. The report uses the name of a Series or column.
    space : Manifold or class, optional
        By default, the data's own space, or Euclidean space for a matrix.
    covariates, groups : array-like, pandas object, dict or str, optional
        What to adjust for, as in :func:`compare_groups`.
    subjects : array-like, pandas object, dict or str, optional
        The individual of each sample. If `x` varies within subjects, change within them
        and differences between them are tested separately. The main result is the one
        along which `x` varies more.
    by : array-like, pandas.Series, dict or str, optional
        A second variable, such as a species or a treatment. The study adjusts for it,
        tests whether the slope depends on it, and shows the slope at each level.
    exclude, preparation, factor_names, unit, edges, networks, connections
        As in :func:`compare_groups`.
    n_timepoints, atlas, atlas_names, correction
        Likewise.
    n_permutations, random_state, n_jobs, verbose
        Likewise.

    Returns
    -------
    study : TrendStudy
        It has ``summary()``, ``save("trend.html")`` and ``compute_points(x)``.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> rng = np.random.default_rng(0)
    >>> age = pd.Series(rng.uniform(20, 80, 40), name="age")
    >>> X = np.outer(age, [0.1, 0, 0]) + rng.normal(size=(40, 3))
    >>> study = estimate_trend(X, age, n_permutations=999, verbose=False)
    >>> study.finding
    'The samples change with age (p < 0.001).'
    >>> study.compute_points([20, 80]).shape
    (2, 3)
    """
    # Extract the points, and choose the steps that suit their data type.
    samples = gather_samples(data, space)
    validate_options(
        n_samples=len(samples.points),
        n_permutations=n_permutations,
        correction=correction,
        random_state=random_state,
        n_jobs=n_jobs,
        preparation=preparation,
    )
    data_type = make_data_type(
        samples,
        factor_names=factor_names,
        length_unit=unit,
        edges=edges,
        networks=networks,
        connections=connections,
        atlas=atlas,
        atlas_names=atlas_names,
    )
    if preparation is None:
        preparation = make_preparation(samples)

    # Match the variables to the samples, and build the design.
    user_variables = {
        "x": x,
        "covariates": covariates,
        "subjects": subjects,
        "groups": groups,
        "by": by,
        "n_timepoints": n_timepoints,
    }
    variables = match_variables(
        index_by_sample_names(user_variables, samples),
        n_samples=len(samples.points),
        names=samples.names,
        label_table=samples.label_table,
        exclude=exclude,
    )
    with collect_notes(variables.names) as design_notes:
        trend_design = build_trend_design(samples.points, variables)

    progress_bar = make_stage_bar(_N_STAGES, verbose=verbose)
    with progress_bar, collect_notes(variables.names) as analysis_notes:
        start_stage(progress_bar, "Screening")
        setup, mean_tester = screen_study(
            trend_design.design,
            trend_design.variables,
            data_type=data_type,
            preparation=preparation,
            correction=correction,
            n_permutations=n_permutations,
            seed=resolve_seed(random_state),
            n_jobs=n_jobs,
        )

        start_stage(progress_bar, "Testing the slope")
        tests = run_trend_tests(mean_tester, trend_design)

        start_stage(progress_bar, "Cross-validating")
        point_set = mean_tester.screened_samples.point_set
        x_values = trend_design.x.to_numpy()
        line = fit_trend_line(tests.main_term, point_set, x_values)
        held_out = compute_held_out_scores(
            tests.main_term, point_set.features, x_values, setup.design
        )

    notes = design_notes + analysis_notes
    emit_notes(notes)
    return TrendStudy(
        anova=tests.anova,
        x=trend_design.x,
        line=line,
        comparison=tests.comparison,
        within_test=tests.within_test,
        between_test=tests.between_test,
        curvature_test=tests.curvature_test,
        interaction=tests.interaction,
        held_out=held_out,
        setup=setup,
        notes=[*samples.notes, *format_notes(notes)],
    )
