"""Tests of nested and random effects, against the classical tables of mean squares."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import geomstats_msvm as gm

N_FEATURES = 4


def make_tank_study(tank_sizes=(4,) * 12):
    """Simulate fish in tanks, with effects of the tanks and none of the two diets."""
    n_tanks = len(tank_sizes)
    tanks = np.repeat(np.arange(n_tanks), tank_sizes)
    diets, tank_numbers = np.divmod(tanks, n_tanks // 2)
    table = pd.DataFrame(
        {
            "diet": np.array(["lean", "rich"])[diets],
            "tank": tanks + 1,
            "label": [f"T{tank}" for tank in tanks],
            "number": tank_numbers + 1,
            "fish": np.arange(len(tanks)) // 2 + 1,
            "sex": np.resize(["F", "M"], len(tanks)),
        }
    )
    rng = np.random.default_rng(0)
    X = rng.normal(size=(len(tanks), N_FEATURES))
    X += rng.normal(size=(n_tanks, N_FEATURES))[tanks]
    return X, table


def run_anova(X, formula, table, **options):
    return gm.manifold_anova(None, X, formula, table, 99, random_state=0, **options)


def compute_means(X, table, *column_names):
    """Replace each sample with the mean of its cell."""
    keys = [table[name] for name in column_names]
    return pd.DataFrame(X).groupby(keys).transform("mean").to_numpy()


def compute_mean_square(deviations, df):
    return np.square(deviations).sum() / df


@pytest.mark.parametrize(
    "tank_sizes",
    [(4,) * 12, (2, 7, 3, 1, 5, 4, 6, 2), (2,) * 30],
    ids=["equal", "unequal", "pairs"],
)
def test_manifold_anova_gives_one_test_for_every_spelling_of_nesting(tank_sizes):
    X, table = make_tank_study(tank_sizes)
    expected = run_anova(X, "diet", table, subjects="tank")["diet"]
    assert (expected.sampling_unit, expected.n_units) == ("tank", len(tank_sizes))
    for formula in [
        "diet / tank",
        "diet / number",
        "diet + diet:number",
        "label %in% diet",
        "tank + diet",
        "diet * label",
        "diet + (1 | tank)",
        "(1|diet:number) + diet",
        "diet + (1 | diet / number)",
    ]:
        result = run_anova(X, formula, table)["diet"]
        assert_allclose(result.F, expected.F, err_msg=formula)
        assert_allclose(result.null_distribution, expected.null_distribution)
        assert result.p_value == expected.p_value
        assert result.n_units == len(tank_sizes)


@pytest.mark.parametrize("formula", ["diet / tank", "diet + tank", "diet / label"])
def test_manifold_anova_recognises_units_of_which_most_have_one_sample(formula):
    X, table = make_tank_study((1, 1, 1, 2) * 4)
    assert run_anova(X, formula, table)["diet"].n_units == 16


def test_manifold_anova_fits_separate_slopes_for_nested_integers_with_few_ties():
    X, table = make_tank_study()
    table["size"] = 100 + np.arange(48) % 20
    anova_table = run_anova(X, "diet / size", table).table
    assert anova_table.df.tolist() == [1, 2]
    assert anova_table.n_units.tolist() == [48, 48]


def test_manifold_anova_matches_mean_squares_of_two_levels_of_nesting():
    X, table = make_tank_study()
    diet_means, tank_means, fish_means = (
        compute_means(X, table, name) for name in ("diet", "tank", "fish")
    )
    mean_squares = np.array(
        [
            compute_mean_square(diet_means - X.mean(axis=0), df=1),
            compute_mean_square(tank_means - diet_means, df=10),
            compute_mean_square(fish_means - tank_means, df=12),
            compute_mean_square(X - fish_means, df=24),
        ]
    )
    for formula in ["diet / tank / fish", "diet + (1 | tank) + (1 | fish)"]:
        anova_table = run_anova(X, formula, table).table
        assert_allclose(anova_table.F, mean_squares[:-1] / mean_squares[1:])
        assert anova_table.df.tolist() == [1, 10, 12]
        assert anova_table.n_units.tolist() == [12, 24, 48]
        assert (anova_table.p_value < 0.05).tolist() == [False, True, False]
    assert anova_table.sampling_unit.tolist() == ["tank", "fish", "sample"]


@pytest.mark.parametrize(
    "formula", ["diet * sex + (1 | tank)", "diet / tank * sex", "diet * sex + label"]
)
def test_manifold_anova_matches_mean_squares_of_split_plot(formula):
    X, table = make_tank_study()
    grand_mean = X.mean(axis=0)
    diet_means, tank_means, sex_means = (
        compute_means(X, table, name) for name in ("diet", "tank", "sex")
    )
    cell_means = compute_means(X, table, "diet", "sex")
    tank_errors = compute_mean_square(tank_means - diet_means, df=10)
    sex_errors = compute_mean_square(
        compute_means(X, table, "tank", "sex") - tank_means - cell_means + diet_means,
        df=10,
    )
    interaction = cell_means - diet_means - sex_means + grand_mean
    expected_ratios = [
        compute_mean_square(diet_means - grand_mean, df=1) / tank_errors,
        compute_mean_square(sex_means - grand_mean, df=1) / sex_errors,
        compute_mean_square(interaction, df=1) / sex_errors,
    ]
    anova_table = run_anova(X, formula, table).table.loc[["diet", "sex", "diet:sex"]]
    assert_allclose(anova_table.F, expected_ratios)
    assert_array_equal(anova_table.n_units, 12)


def test_manifold_anova_tests_term_over_tanks_within_random_sites():
    X, table = make_tank_study()
    table["site"] = (table["number"] - 1) // 2
    X += 9 * table[["site"]].to_numpy()
    result = run_anova(X, "diet + (1 | site / tank)", table)["diet"]

    diet_effects = compute_means(X, table, "diet") - X.mean(axis=0)
    tank_effects = compute_means(X, table, "tank") - compute_means(X, table, "site")
    tank_errors = compute_mean_square(tank_effects - diet_effects, df=8)
    assert_allclose(result.F, compute_mean_square(diet_effects, df=1) / tank_errors)
    assert (result.sampling_unit, result.n_units) == ("site:tank", 12)


@pytest.mark.parametrize(
    "formula", ["dose / tank", "dose + label", "dose + (1 | dose:number)"]
)
def test_manifold_anova_tests_slope_of_tank_variable_over_tanks(formula):
    X, table = make_tank_study()
    table["dose"] = np.repeat([0.5, 1.5, 4.5], 16)
    table["number"] = (table["tank"] - 1) % 4
    tank_means = pd.DataFrame(X).groupby(table["tank"]).mean().to_numpy()
    expected = run_anova(tank_means, "dose", table[::4])["dose"]
    assert_allclose(run_anova(X, formula, table)["dose"].F, expected.F)


def test_manifold_anova_warns_if_labels_of_random_term_may_restart():
    X, table = make_tank_study()
    with pytest.warns(gm.SampleWarning, match="write 'diet / number'"):
        result = run_anova(X, "diet + (1 | number)", table)["diet"]
    confirmed_result = run_anova(X, "diet + (1 | number / diet)", table)["diet"]
    paired_result = run_anova(X, "diet", table, subjects="number")["diet"]
    assert result.n_units == 6
    assert result.p_value == confirmed_result.p_value == paired_result.p_value


@pytest.mark.parametrize(
    ("formula", "expected_message"),
    [
        ("diet + (1 | tank) + (1 | batch)", "'batch' and 'tank' are crossed"),
        ("diet / (tank + batch)", "Crossed random effects are not supported"),
        ("diet + (1 + size | tank)", "random slope of 'size' for each 'tank'"),
        ("diet + (0 + sex || tank)", "random slope of 'sex'"),
        ("diet / tank / size", "random slope of 'size'"),
        ("diet + (1 | diet)", "one unit in each level"),
        ("diet / sex", "levels of 'diet:sex'. There are 4, too few"),
        ("diet / code", r"Write 'C\(code\)' if they number units"),
        ("dose / batch", r"Write '\(1 \| dose:batch\)' if its combinations"),
        ("diet + temperature", r"Write '\(1 \| temperature\)' to test 'diet'"),
    ],
)
def test_manifold_anova_rejects_unsupported_or_ambiguous_nesting(
    formula, expected_message
):
    X, table = make_tank_study((4,) * 16)
    table["batch"] = np.resize(list("pqrs"), len(X))
    table["size"] = np.sin(np.arange(len(X)))
    table["code"] = 100 + table["fish"] % 8
    table["dose"] = 0.5 + table["tank"] % 3
    table["temperature"] = np.sin(table["tank"])
    with pytest.raises(ValueError, match=expected_message):
        run_anova(X, formula, table)


@pytest.mark.parametrize("keyword", ["covariates", "groups"])
@pytest.mark.parametrize("column_name", ["label", "tank", "fish", "temperature"])
def test_mean_test_and_compare_groups_request_subjects_for_nested_variable(
    keyword, column_name
):
    X, table = make_tank_study()
    table["temperature"] = np.sin(table["tank"])
    arguments = {keyword: table[column_name]}
    with pytest.raises(ValueError, match="as subjects"):
        gm.mean_test(None, X, table["diet"], **arguments)
    with pytest.raises(ValueError, match="as subjects"):
        gm.compare_groups(X, table["diet"], verbose=False, **arguments)


def test_mean_test_accepts_covariate_of_tanks_with_tanks_as_subjects():
    X, table = make_tank_study()
    table["temperature"] = np.sin(table["tank"])
    result = gm.mean_test(
        None, X, table.diet, 99, covariates=table.temperature, subjects=table.tank
    )
    anova = run_anova(X, "diet + temperature + (1 | tank)", table)
    assert_allclose(anova["diet"].F, result.F)


def test_mean_test_accepts_few_ties_that_fall_within_classes_by_chance():
    X, _ = make_tank_study((1,) * 12)
    ages = np.repeat([20.5, 40.5, 60.5, 30.5, 50.5, 70.5], 2)
    result = gm.mean_test(None, X, np.arange(12) // 6, 99, covariates=ages)
    assert result.n_units == 12


def test_mean_test_and_manifold_anova_warn_of_ties_in_disjoint_ranges():
    X, table = make_tank_study((2, 3, 1, 2) * 4)
    table["code"] = table["number"] + np.where(table["diet"] == "lean", 20, 60)
    with pytest.warns(gm.SampleWarning) as records:
        gm.mean_test(None, X, table["diet"], 99, covariates=table["code"])
    assert any("as subjects" in str(record.message) for record in records)
    with pytest.warns(gm.SampleWarning, match=r"Write '\(1 \| code\)'"):
        run_anova(X, "diet + code", table)


def test_manifold_anova_is_invariant_to_sample_order_and_unit_labels():
    X, table = make_tank_study((2, 7, 3, 1, 5, 4, 6, 2))
    formula = "diet * sex + (1 | tank)"
    expected_table = run_anova(X, formula, table).table
    sample_order = np.random.default_rng(0).permutation(len(X))
    shuffled_table = table.assign(tank=-table["tank"]).iloc[sample_order]
    anova = run_anova(X[sample_order], formula, shuffled_table)
    pd.testing.assert_frame_equal(anova.table, expected_table)
