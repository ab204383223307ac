"""Every call matches rows to samples by one rule, or raises an error with the cause."""

import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from geomstats.geometry.hypersphere import Hypersphere
from numpy.testing import assert_allclose
from study_helpers import make_noise, run_study

import geomstats_msvm as gm
from geomstats_msvm import visualization

N_SAMPLES = 24
NAMES = pd.Index([f"s{number:02}" for number in range(N_SAMPLES)], name="id")
TABLE = pd.DataFrame(
    {
        "y": np.arange(N_SAMPLES) % 2,
        "age": 40 + 5 * make_noise(N_SAMPLES, seed=1),
        "site": np.arange(N_SAMPLES) // 12,
        "subject": np.arange(N_SAMPLES) // 4 * 2 + np.arange(N_SAMPLES) % 2,
    },
    index=NAMES,
)
# Unit vectors, so that the figure of the sphere accepts them too.
POINTS = make_noise((N_SAMPLES, 3)) + np.c_[TABLE.y, TABLE.age / 10, TABLE.site]
POINTS /= np.linalg.norm(POINTS, axis=1, keepdims=True)
MEANS = gm.GeodesicMeanDifference()
SEEDED = {"random_state": 0, "verbose": False}
CAUSE_PATTERN = re.compile("another index|not indexed by|no row for|several rows for")


def get_design(table):
    return {"y": table.y, "covariates": table[["age"]], "subjects": table.subject}


def plot_sphere_and_get_markers(X, table):
    model = gm.GeodesicMeanDifference(Hypersphere(2)).fit(POINTS, TABLE.y)
    artists = visualization.plot_sphere_classifier(model, X, table.y)
    plt.close("all")
    return artists["data"][0].get_offsets()


def plot_scores_and_get_markers(X, table):
    artists = visualization.plot_scores(MEANS, X, cv=2, **get_design(table), **SEEDED)
    plt.close("all")
    return artists[0].get_offsets()


# Each call takes the data and a table, and returns numbers that depend on every row.
CALLS = {
    "mean_test": lambda X, table: (
        gm.mean_test(None, X, n_permutations=19, **get_design(table), **SEEDED).F
    ),
    "manifold_anova": lambda X, table: (
        gm.manifold_anova(None, X, "y + age", table, 19, **SEEDED).table.F
    ),
    "factor_permutation_test": lambda X, table: (
        gm.factor_permutation_test(
            None, X, n_permutations=19, **get_design(table), **SEEDED
        ).statistics
    ),
    "direction_permutation_test": lambda X, table: (
        gm.direction_permutation_test(
            MEANS, X, table.y, 19, table.site, statistic="training", **SEEDED
        ).statistic
    ),
    "out_of_fold_scores": lambda X, table: gm.out_of_fold_scores(
        MEANS, X, cv=2, **get_design(table), **SEEDED
    ),
    "estimate_performance": lambda X, table: (
        gm.estimate_performance(
            MEANS, X, table.y, groups=table.site, n_repeats=1, **SEEDED
        ).scores
    ),
    "sampling_variation": lambda X, table: (
        gm.sampling_variation(
            MEANS, X, table.y, 2, subjects=table.subject, **SEEDED
        ).angles
    ),
    "high_dimension_diagnostic": lambda X, table: (
        gm.high_dimension_diagnostic(None, X, **get_design(table)).variances
    ),
    "compare_dispersions": lambda X, table: (
        gm.compare_dispersions(
            None, X, n_permutations=19, **get_design(table), random_state=0
        ).variances
    ),
    "NormativeModel": lambda X, table: (
        gm.NormativeModel(None)
        .fit(X, covariates=table[["age"]])
        .score_samples(X, covariates=table[["age"]])
    ),
    "screen_samples": lambda X, table: gm.screen_samples(None, X, y=table.y).distances,
    "frechet_mean": lambda X, table: gm.frechet_mean(None, X, table.age),
    "TangentCoordinates.fit": lambda X, table: (
        gm.TangentCoordinates().fit(X, sample_weight=table.age).base_point_
    ),
    "TangentDWD.fit": lambda X, table: (
        gm.TangentDWD()
        .fit(X, table.y, table.age, subjects=table.subject)
        .decision_function(X)
    ),
    "GeodesicMeanDifference.score": lambda X, table: (
        gm.GeodesicMeanDifference().fit(X, table.y).score(X, table.y, table.age)
    ),
    "KernelDiscriminant.score": lambda X, table: (
        gm.KernelDiscriminant().fit(X, table.y).score(X, table.y, table.age)
    ),
    "GroupCentering": lambda X, table: gm.GroupCentering().fit_transform(
        X, table.y, groups=table.site
    ),
    "CovariateAdjustment": lambda X, table: (
        gm.CovariateAdjustment()
        .fit(X, covariates={"age": table.age}, groups=table.site)
        .transform(X, table[["age"]])
    ),
    "plot_sphere_classifier": plot_sphere_and_get_markers,
    "plot_scores": plot_scores_and_get_markers,
}
# These calls are slow, so they analyse one valid table. Errors cost them nothing.
SLOW_CALLS = {"plot_scores", "plot_sphere_classifier"}

HARMLESS_EDITS = [
    lambda table: table.set_axis("scans/" + table.index + ".nii.gz"),
    lambda table: table.set_axis(table.index.str.upper()),
    lambda table: table.rename_axis(None),
    lambda table: pd.concat([table, table.iloc[:2].set_axis(["x1", "x2"])]),
]
DESTRUCTIVE_EDITS = [
    lambda table: table.drop(table.index[table.age.argmax()]),
    lambda table: table.reset_index(drop=True),
    lambda table: table.reset_index().sort_values("age"),
    lambda table: table.rename({table.index[table.age.argmax()]: "s99"}),
    lambda table: pd.concat([table, table.iloc[[table.age.argmax()]]]),
]


def generate_edited_tables(n_tables, seed):
    """Yield the table after random harmless edits, in a random order of the rows."""
    rng = np.random.default_rng(seed)
    for _ in range(n_tables):
        table = TABLE
        for edit_index in rng.choice(len(HARMLESS_EDITS), size=2, replace=False):
            table = HARMLESS_EDITS[edit_index](table)
        yield table.sample(frac=1, random_state=rng)


@pytest.mark.parametrize("call_name", CALLS)
def test_call_gives_result_of_clean_table_or_names_cause(call_name):
    call = CALLS[call_name]
    X = pd.DataFrame(POINTS, index=NAMES)
    expected = call(POINTS, TABLE.reset_index(drop=True))
    n_tables = 1 if call_name in SLOW_CALLS else 2
    for table in generate_edited_tables(n_tables, seed=list(CALLS).index(call_name)):
        assert_allclose(call(X, table), expected)
        for edit in DESTRUCTIVE_EDITS:
            with pytest.raises(ValueError, match=CAUSE_PATTERN):
                call(X, edit(table))


@pytest.mark.parametrize("call_name", sorted(CALLS.keys() - SLOW_CALLS))
def test_call_never_reorders_rows_for_data_without_names(call_name):
    call = CALLS[call_name]
    sorted_table = TABLE.reset_index(drop=True).sort_values("age")
    X = POINTS[sorted_table.index]
    expected = call(X, sorted_table.reset_index(drop=True))
    assert_allclose(call(X, sorted_table), expected)
    # A new DataFrame has the same row numbers, but they mean other rows.
    with pytest.raises(ValueError, match="another index"):
        call(pd.DataFrame(X), sorted_table)


def test_compare_groups_gives_result_of_clean_table_or_names_cause():
    X = pd.DataFrame(POINTS, index=NAMES)
    table = next(generate_edited_tables(1, seed=0))
    expected = CALLS["mean_test"](POINTS, TABLE.reset_index(drop=True))
    assert_allclose(run_study(X, **get_design(table)).mean_test.F, expected)
    for edit in DESTRUCTIVE_EDITS:
        with pytest.raises(ValueError, match=CAUSE_PATTERN):
            run_study(X, **get_design(edit(table)))


def test_compare_groups_matches_sorted_table_to_array_by_position():
    table = TABLE.reset_index(drop=True).sort_values("age")
    X = POINTS[table.index]
    study = run_study(X, table.y.to_numpy(), covariates=table[["age"]])
    expected = gm.mean_test(
        None, X, table.y.to_numpy(), 19, covariates=table.age.to_numpy()
    )
    assert_allclose(study.mean_test.F, expected.F)


def test_edge_permutation_test_rejects_arguments_whose_indices_disagree():
    X = [np.cov(series) for series in make_noise((N_SAMPLES, 3, 20))]
    with pytest.raises(ValueError, match="covariates has another index than y"):
        gm.edge_permutation_test(X, TABLE.y, covariates=TABLE.age[::-1])


def test_compare_groups_rejects_leftover_index_that_overlaps_specimen_names():
    column_names = [f"{axis}{number}" for number in range(1, 5) for axis in "xy"]
    coordinates = pd.DataFrame(make_noise((N_SAMPLES, 8)), columns=column_names)
    specimens = gm.read_landmarks(coordinates.assign(id=range(1, N_SAMPLES + 1)))
    table = TABLE.set_axis(range(1, N_SAMPLES + 1)).sort_values("age")
    with pytest.raises(ValueError, match="y is not indexed by.*set_index"):
        run_study(specimens, table.y)


def test_fit_ignores_default_index_that_pipeline_gave_to_array():
    # `set_output` numbers the rows of a fold from 0, while y keeps its own numbers.
    y = TABLE.y.set_axis(range(100, 100 + N_SAMPLES))
    model = gm.GeodesicMeanDifference().fit(pd.DataFrame(POINTS), y)
    expected = gm.GeodesicMeanDifference().fit(POINTS, y.to_numpy())
    assert_allclose(model.control_points_, expected.control_points_)


# Like `compare_groups`, a `NormativeModel` reads such a table as landmarks.
@pytest.mark.parametrize(
    "call_name", sorted(CALLS.keys() - SLOW_CALLS - {"NormativeModel"})
)
def test_call_rejects_table_of_coordinates_without_space(call_name):
    column_names = [f"RawCoord{number}" for number in range(1, 7)]
    X = pd.DataFrame(make_noise((N_SAMPLES, 6)), index=NAMES, columns=column_names)
    with pytest.raises(ValueError, match=r"read_landmarks.*to_numpy"):
        CALLS[call_name](X, TABLE)
