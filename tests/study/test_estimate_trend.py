"""`estimate_trend` against least squares, geomstats' metric and planted trends."""

import numpy as np
import pandas as pd
import pytest
from geomstats.geometry.hypersphere import Hypersphere
from geomstats.geometry.spd_matrices import SPDMatrices
from numpy.testing import assert_allclose

import geomstats_msvm as gm


def run_trend(data, x, space=None, **options):
    return gm.estimate_trend(
        data, x, space, n_permutations=199, verbose=False, **options
    )


def fit_least_squares(X, columns):
    """Return the first column's coefficients, and the residual sum of squares."""
    design_matrix = np.column_stack(columns).astype(float)
    coefficients = np.linalg.lstsq(design_matrix, X)[0]
    return coefficients[0], np.square(X - design_matrix @ coefficients).sum()


@pytest.fixture(scope="module")
def cohort():
    """Samples whose first two columns change with age, in three confounded sites."""
    rng = np.random.default_rng(0)
    sites = np.arange(45) % 3
    table = pd.DataFrame(
        {
            "age": rng.normal(50 + 4 * sites, 10),
            "weight": rng.normal(70, 10, 45),
            "site": np.array(["a", "b", "c"])[sites],
        }
    )
    X = rng.normal(size=(45, 6)) + rng.normal(size=(3, 6))[sites]
    X[:, :2] += 0.15 * table[["age"]].to_numpy()
    X[:, 2] += 0.1 * table.weight
    return X, table


@pytest.fixture(scope="module")
def cohort_study(cohort):
    X, table = cohort
    return run_trend(X, table.age, covariates=table[["weight"]], groups=table.site)


def simulate_visits(baseline_std, within_slope, between_slope):
    """Simulate 20 subjects at three visits, with two slopes in different columns."""
    rng = np.random.default_rng(1)
    subjects = np.repeat(np.arange(20), 3)
    mean_ages = rng.normal(50, baseline_std, 20)[subjects]
    elapsed_years = np.tile([-2, 0, 2], 20)
    X = rng.normal(size=(20, 4))[subjects] + 0.3 * rng.normal(size=(60, 4))
    X[:, 0] += within_slope * elapsed_years
    X[:, 1] += between_slope * mean_ages
    return X, pd.Series(mean_ages + elapsed_years, name="age"), subjects


def test_estimate_trend_slope_and_f_equal_least_squares(cohort, cohort_study):
    X, table = cohort
    nuisance_columns = [table.weight, pd.get_dummies(table.site)]
    slope, full_sum = fit_least_squares(X, [table.age, *nuisance_columns])
    _, reduced_sum = fit_least_squares(X, nuisance_columns)
    expected_f = (reduced_sum - full_sum) / (full_sum / (len(X) - 5))
    assert_allclose(cohort_study.line.slope, slope)
    assert_allclose(cohort_study.mean_test.F, expected_f)
    assert_allclose(np.diff(cohort_study.compute_points([30, 31]), axis=0)[0], slope)
    assert_allclose(cohort_study.compute_points(table.age.mean()), X.mean(axis=0))


def test_estimate_trend_finds_changing_columns_and_covers_rate(cohort_study):
    assert cohort_study.finding.startswith("The samples change with age, after")
    assert cohort_study.tables()["findings"].index.sort_values().tolist() == [0, 1]
    rate = cohort_study.line.rate
    assert rate.low < 0.15 * np.sqrt(2) < rate.high
    assert cohort_study.held_out.correlation > 0.8
    assert cohort_study.curvature_test.p_value > 0.05
    assert list(cohort_study.anova) == ["age", "age (quadratic)", "weight", "group"]


def test_estimate_trend_ignores_units_order_and_origin(cohort, cohort_study):
    X, table = cohort
    order = np.random.default_rng(0).permutation(len(X))
    shuffled = table.iloc[order].reset_index(drop=True)
    study = run_trend(
        1e3 * X[order],
        12 * shuffled.age + 2000,
        covariates=shuffled[["weight"]],
        groups=shuffled.site,
    )
    assert_allclose(study.anova.table.p_value, cohort_study.anova.table.p_value)
    assert_allclose(study.line.slope, 1e3 / 12 * cohort_study.line.slope)
    assert_allclose(study.held_out.scores, 1e3 * cohort_study.held_out.scores[order])


def test_estimate_trend_matches_named_rows_by_name(cohort, cohort_study):
    X, table = cohort
    names = [f"m{index}" for index in range(len(X))]
    shuffled = table.set_axis(names).sample(frac=1, random_state=0)
    study = run_trend(
        pd.DataFrame(X, index=names),
        shuffled.age,
        covariates=shuffled[["weight"]],
        groups=shuffled.site,
    )
    assert_allclose(study.line.slope, cohort_study.line.slope)


def test_estimate_trend_held_out_scores_do_not_correlate_in_noise():
    rng = np.random.default_rng(0)
    X, x = rng.normal(size=(30, 500)), rng.normal(size=30)
    study = run_trend(X, x)
    assert np.corrcoef(X @ study.line.slope, x)[0, 1] > 0.9
    assert study.held_out.correlation < 0.3
    assert study.finding.startswith("There is no evidence that the samples change")


def test_estimate_trend_points_follow_geodesic_of_sphere():
    sphere = Hypersphere(2)
    angles = np.linspace(-1, 1, 21)
    base_point, direction = np.array([0, 0, 1.0]), np.array([0.6, 0.8, 0])
    X = sphere.metric.exp(np.outer(angles, direction), base_point)
    study = run_trend(X, 10 * angles, sphere)
    assert_allclose(study.compute_points(10 * angles), X, atol=1e-6)
    assert_allclose(study.line.rate.value, 0.1, atol=1e-6)


@pytest.mark.parametrize(
    ("baseline_std", "expected_comparison"),
    [(10, "between subjects"), (1, "within subjects")],
)
@pytest.mark.parametrize("is_change_within", [False, True])
def test_estimate_trend_separates_within_from_between_subjects(
    baseline_std, expected_comparison, is_change_within
):
    X, ages, subjects = simulate_visits(
        baseline_std,
        within_slope=0.3 if is_change_within else 0,
        between_slope=0 if is_change_within else 3 / baseline_std,
    )
    study = run_trend(X, ages, subjects=subjects)
    assert study.comparison == expected_comparison
    assert (study.within_test.p_value <= 0.05) == is_change_within
    assert (study.between_test.p_value <= 0.05) != is_change_within
    if expected_comparison == "within subjects":
        slope, _ = fit_least_squares(X, [ages, pd.get_dummies(subjects)])
    else:
        mean_ages = ages.groupby(subjects).transform("mean")
        slope, _ = fit_least_squares(X, [mean_ages, np.ones(len(X))])
    assert_allclose(study.line.slope, slope)
    assert pd.Series(study.held_out.folds).groupby(subjects).nunique().max() == 1


def test_estimate_trend_detects_curvature():
    rng = np.random.default_rng(0)
    doses = rng.uniform(0, 4, 40)
    X = np.column_stack([doses, (doses - 2) ** 2]) + 0.3 * rng.normal(size=(40, 2))
    study = run_trend(X, doses)
    assert study.curvature_test.p_value <= 0.01
    assert "The trend is curved" in " ".join(study.summary().split())


@pytest.mark.parametrize("second_slope", [1, -1])
def test_estimate_trend_by_compares_slopes(second_slope):
    rng = np.random.default_rng(2)
    species = pd.Series(np.repeat(["a", "b"], 20), name="species")
    sizes = rng.normal(size=40)
    X = 0.5 * rng.normal(size=(40, 3)) + 2 * (species == "b").to_numpy()[:, None]
    X[:, 0] += np.where(species == "a", 1, second_slope) * sizes
    study = run_trend(X, sizes, by=species)
    assert (study.interaction.test.p_value <= 0.05) == (second_slope == -1)
    for name, line in study.interaction.levels["line"].items():
        is_member = species == name
        slope, _ = fit_least_squares(X[is_member], [sizes[is_member], np.ones(20)])
        assert_allclose(line.slope, slope)


def test_estimate_trend_excludes_stray(cohort):
    X, table = cohort
    X = X.copy()
    X[3] += 200
    with pytest.warns(gm.ScreeningWarning):
        study = run_trend(X, table.age)
    is_kept = np.arange(len(X)) != 3
    slope, _ = fit_least_squares(X[is_kept], [table.age[is_kept], np.ones(44)])
    assert study.strays.tolist() == [3]
    assert_allclose(study.line.slope, slope)


def test_estimate_trend_reports_change_of_connection_over_whole_range():
    rng = np.random.default_rng(0)
    ages = pd.Series(np.linspace(20, 80, 30), name="age")
    X = np.tile(np.eye(3), (30, 1, 1))
    rows, columns = np.triu_indices(3, k=1)
    fisher_z = 0.02 * rng.normal(size=(30, 3)) + np.outer(ages - 20, [0.01, 0, 0])
    X[:, rows, columns] = X[:, columns, rows] = np.tanh(fisher_z)
    findings = run_trend(X, ages, SPDMatrices(3)).tables()["findings"]
    changes = findings["Change in Fisher's z from age 20 to age 80"]
    assert_allclose(changes, [0.6], atol=0.03)


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (["low", "high"] * 10, {}, "x must hold numbers.*compare_groups"),
        (np.ones(20), {}, "x is 1 for every sample"),
        (np.r_[np.nan, np.arange(19)], {}, "x: .*sample '0'.*missing"),
        (np.arange(19), {}, "x .*20"),
        (np.arange(40).reshape(20, 2), {}, "x must be one variable"),
        (pd.Series(pd.date_range("2020-01-01", periods=20)), {}, "x holds dates"),
        (np.arange(20), {"covariates": 2.5 * np.arange(20)}, "x cannot be tested"),
        (np.arange(20) // 4, {"groups": np.arange(20) // 4}, "groups as subjects"),
    ],
)
def test_estimate_trend_rejects_invalid_variable(x, options, message):
    X = np.random.default_rng(0).normal(size=(20, 3))
    with pytest.raises(ValueError, match=message):
        run_trend(X, x, **options)


def test_trend_study_saves_report_and_exports_files(cohort, tmp_path):
    X, table = cohort
    study = run_trend(X, table.age.rename("<b>$age$"), by=table.site)
    document = study.save(tmp_path / "trend.html").read_text("utf-8")
    assert "The samples change with &lt;b&gt;$age$" in document
    assert "<b>$age$" not in document
    exported_names = {path.name for path in study.export(tmp_path / "results", "svg")}
    expected_names = {"trend.svg", "scores.svg", "map.svg", "levels.csv", "methods.txt"}
    assert expected_names <= exported_names
    assert "Hemerik" in study.methods()


def test_estimate_trend_finds_growth_of_rats(shared_data):
    arrays = np.load(shared_data / "kendall-landmarks/rats.npz")
    space = gm.shape_space(8, 2)
    ages = arrays["y"].astype(float)
    study = run_trend(arrays["X"], np.log(ages), space, subjects=arrays["groups"])
    assert study.comparison == "within subjects"
    assert study.between_test is None
    assert study.differs
    assert study.held_out.correlation > 0.9
