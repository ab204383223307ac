"""The tests and the interval of `estimate_trend`."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from calibration_runner import (
    ALPHA,
    N_PERMUTATIONS,
    Table,
    make_coverage,
    make_error_rate,
)

import geomstats_msvm as gm
from geomstats_msvm.design.formula import Effect
from geomstats_msvm.design.testability import build_term
from geomstats_msvm.inference.screened_samples import ScreenedSamples
from geomstats_msvm.inference.trend import fit_trend_line, scale_to_unit_range

N_SUBJECTS = 30
# The change of each coordinate for one standard deviation of the variable.
SLOPE = 0.3


@dataclass(frozen=True, kw_only=True)
class TrendDesign:
    """A design whose nuisance variables have effects, and are related to x."""

    has_covariate: bool = False
    has_sites: bool = False
    has_visits: bool = False


def simulate_null_study(design, noise, rng):
    """Return samples that do not change with x, x itself, and the design's keywords."""
    x = rng.normal(size=N_SUBJECTS)
    X = noise(rng, N_SUBJECTS) * np.exp(0.2 * x)[:, None]
    arguments = {"by": np.arange(N_SUBJECTS) % 3 == 0}
    if design.has_covariate:
        arguments["covariates"] = x + rng.normal(size=N_SUBJECTS)
        X += np.outer(arguments["covariates"], rng.normal(0, 0.5, X.shape[1]))
    if design.has_sites:
        sites = np.digitize(x + rng.normal(size=N_SUBJECTS), [-0.6, 0.6])
        arguments["groups"] = sites
        X += rng.normal(size=(3, X.shape[1]))[sites]
    if design.has_visits:
        subjects = np.repeat(np.arange(N_SUBJECTS), rng.integers(1, 4, N_SUBJECTS))
        arguments = {name: values[subjects] for name, values in arguments.items()}
        arguments["subjects"] = subjects
        X = X[subjects] + 0.5 * noise(rng, len(subjects))
        x = x[subjects] + rng.normal(0, 0.3, len(subjects))
    return X, x, arguments


def measure_trend(design, noise, rng):
    X, x, arguments = simulate_null_study(design, noise, rng)
    null_study = gm.estimate_trend(
        X,
        x,
        n_permutations=N_PERMUTATIONS,
        random_state=rng,
        verbose=False,
        **arguments,
    )
    outcomes = {
        "slope": null_study.differs,
        "map": null_study.map.is_significant.any(),
        "curvature": null_study.curvature_test.p_value <= ALPHA,
        "by": null_study.interaction.test.p_value <= ALPHA,
    }
    if design.has_visits:
        outcomes["within"] = null_study.within_test.p_value <= ALPHA

    slope = SLOPE * rng.choice([-1, 1], X.shape[1])
    rate = estimate_rate(X + np.outer(x, slope), x, null_study.setup.design)
    return outcomes | {"rate": rate.low <= np.linalg.norm(slope) <= rate.high}


def estimate_rate(X, x, design):
    """Return the ``line.rate`` of `estimate_trend`, without the cost of its tests."""
    columns = scale_to_unit_range(x)[:, None]
    effect = Effect(
        name="x",
        variables=pd.DataFrame({"x": x}),
        columns=columns,
        nuisance_columns=design.nuisance_columns,
        full_model_columns=columns,
    )
    screened_samples = ScreenedSamples(None, X, design)
    term = build_term(design, effect, screened_samples.excluded_indices)
    return fit_trend_line(term, screened_samples.point_set, x).rate


TABLES = [
    Table(
        name="trends",
        title="Trends along a continuous variable",
        description="""
`estimate_trend` runs on 30 subjects, whose standard deviation rises by 22% for each
standard deviation of the variable. The covariate and the sites have effects, and are
related to the variable. With visits, a subject has one to three scans. For the
coverage, a slope of 0.3 standard deviations is added to every coordinate. A cell has
200 studies.
""",
        measure=measure_trend,
        quantities={
            "slope": make_error_rate("False trend"),
            "map": make_error_rate("False finding in its map"),
            "within": make_error_rate("False change within subjects"),
            "curvature": make_error_rate("False curvature"),
            "by": make_error_rate("False difference of slopes"),
            "rate": make_coverage("Coverage of the rate"),
        },
        designs={
            "No design": TrendDesign(),
            "A covariate and sites": TrendDesign(has_covariate=True, has_sites=True),
            "Those, and visits": TrendDesign(
                has_covariate=True, has_sites=True, has_visits=True
            ),
        },
        n_studies=200,
    ),
]
