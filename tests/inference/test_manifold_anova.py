"""Tests of the table of terms, against linear regression and a real study."""

import numpy as np
import pandas as pd
import pytest
from geomstats.geometry.spd_matrices import SPDMatrices
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression

import geomstats_msvm as gm
from geomstats_msvm.visualization import plot_landmark_change


def make_noise(shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def test_manifold_anova_matches_type_ii_sums_of_squares():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "a": rng.choice(list("xy"), 40),
            "b c": rng.choice(list("pqr"), 40),
            "size": make_noise(40),
        }
    )
    X = make_noise((40, 5), seed=1) + table[["size"]].to_numpy()
    formula = "shape ~ a * `b c` + size"
    anova = gm.manifold_anova(None, X, formula, table, 199, random_state=0)
    expected_df = [1, 2, 2, 1]
    assert anova.table.index.tolist() == ["a", "b c", "a:b c", "size"]
    assert anova.table.df.tolist() == expected_df
    assert (anova.table.p_value < 0.05).tolist() == [False, False, False, True]
    assert anova["b c:a"] is anova["a:b c"]

    crossed_table = table.assign(crossed=table["a"] + table["b c"])

    def compute_residual_sum(column_names):
        regressors = pd.get_dummies(crossed_table[column_names])
        fitted_values = LinearRegression().fit(regressors, X).predict(regressors)
        return np.square(X - fitted_values).sum()

    full_model_sum = compute_residual_sum(["crossed", "size"])
    additive_model_sum = compute_residual_sum(["a", "b c", "size"])
    term_sums = np.array(
        [
            compute_residual_sum(["b c", "size"]) - additive_model_sum,
            compute_residual_sum(["a", "size"]) - additive_model_sum,
            additive_model_sum - full_model_sum,
            compute_residual_sum(["crossed"]) - full_model_sum,
        ]
    )
    assert_allclose(anova.table.F, term_sums / expected_df / (full_model_sum / 33))
    total_sum = 40 * X.var(axis=0).sum()
    assert_allclose(anova.table.explained_variance, term_sums / total_sum)

    full_regressors = pd.get_dummies(crossed_table[["size", "crossed"]])
    size_slopes = LinearRegression().fit(full_regressors, X).coef_[:, 0]
    size_effect = anova["size"].effect
    low_end, high_end = size_effect.points(size_effect.ends)
    assert_allclose(high_end - low_end, size_slopes * np.ptp(table["size"]))


@pytest.mark.parametrize("effect_size", [0, 1.5])
def test_manifold_anova_and_mean_test_detect_treatment_in_two_arm_trial(effect_size):
    subjects, visits = np.divmod(np.arange(48), 2)
    table = pd.DataFrame({"id": subjects, "visit": visits, "arm": subjects % 2})
    missed_visits = [3, 9]
    table = table.drop(missed_visits)
    is_treated = table["arm"] * table["visit"]
    subject_effects = 5 * make_noise((24, 20), seed=1)[table["id"]]
    X = make_noise((46, 20)) + subject_effects + table[["visit"]].to_numpy()
    X += effect_size * is_treated.to_numpy()[:, None]
    has_effect = effect_size > 0

    anova = gm.manifold_anova(
        None, X, "arm * visit", table, 999, subjects=table["id"], random_state=0
    )
    assert (anova.table.p_value < 0.05).tolist() == [False, True, has_effect]

    with pytest.warns(gm.SampleWarning, match="leaves out"):
        result = gm.mean_test(
            None,
            X,
            is_treated,
            n_permutations=999,
            covariates=table["visit"],
            subjects=table["id"],
            random_state=0,
        )
    assert (result.p_value < 0.05) == has_effect


def test_manifold_anova_tests_nearly_constant_subject_size_between_subjects():
    subjects = np.repeat(np.arange(20), 2)
    sizes = make_noise(20)[subjects] + 0.01 * make_noise(40, seed=1)
    subject_effects = make_noise((20, 10), seed=2)[subjects]
    X = subject_effects + 0.1 * make_noise((40, 10)) + sizes[:, None]
    anova = gm.manifold_anova(
        None, X, "size", {"size": sizes}, 199, subjects=subjects, random_state=0
    )
    assert anova["size"].p_value < 0.05


@pytest.mark.parametrize(
    ("formula", "expected_message"),
    [
        ("age + sexe", r"from the columns \['age', 'sex', 'twin'\]"),
        ("age +* sex", "cannot be made"),
        ("sex + twin", "'sex' cannot be tested"),
        ("log(age)", "NaN or infinity for sample 0"),
        ("1", "names none"),
    ],
)
def test_manifold_anova_rejects_invalid_formula(formula, expected_message):
    table = {"age": np.arange(20.0), "sex": ["F", "M"] * 10, "twin": [0, 1] * 10}
    with pytest.raises(ValueError, match=expected_message):
        gm.manifold_anova(None, make_noise((20, 3)), formula, table)


def test_manifold_anova_reads_n_timepoints_from_table():
    n_timepoints = np.arange(10, 170, 10)
    X = np.array([np.cov(make_noise((3, n), seed=n)) for n in n_timepoints])
    table = {"arm": [0, 1] * 8, "length": n_timepoints}
    options = {"n_permutations": 99, "random_state": 0}
    space = SPDMatrices(3)
    anova = gm.manifold_anova(space, X, "arm", table, n_timepoints="length", **options)
    expected = gm.mean_test(
        space, X, table["arm"], n_timepoints=n_timepoints, **options
    )
    assert_allclose(anova["arm"].F, expected.F)
    assert not np.isclose(expected.F, gm.mean_test(space, X, table["arm"], 99).F)


def make_named_landmarks(n_digitisations=1):
    """Return unaligned landmarks of 16 specimens as a reader does, and their table."""
    names = pd.Index([f"s{index:02}" for index in range(16)], name="id")
    table = pd.DataFrame({"sex": ["F", "M"] * 8, "age": make_noise(16)}, index=names)
    specimens = np.repeat(np.arange(16), n_digitisations)
    coordinates = make_noise(8, seed=1) + 0.05 * make_noise((len(specimens), 8))
    coordinates += make_noise((len(specimens), 1), seed=2)
    column_names = [f"{axis}{number}" for number in range(1, 5) for axis in "xy"]
    landmark_table = pd.DataFrame(coordinates, columns=column_names)
    landmark_table["id"] = names[specimens]
    landmark_table["site"] = np.where(specimens < 8, "north", "south")
    return gm.read_landmarks(landmark_table), table


@pytest.mark.parametrize("n_digitisations", [1, 2])
def test_manifold_anova_matches_table_to_population_by_name(n_digitisations):
    population, table = make_named_landmarks(n_digitisations)
    formula = "sex + age + site"
    anova = gm.manifold_anova(None, population, formula, table.sort_values("age"), 99)

    specimens = np.repeat(np.arange(16), n_digitisations)
    ordered_table = table.iloc[specimens].reset_index().assign(site=specimens < 8)
    X = gm.LandmarkPreparation().fit_transform(population.landmarks)
    expected_anova = gm.manifold_anova(
        gm.shape_space(4, 2), X, formula, ordered_table, 99, subjects=specimens
    )
    assert_allclose(anova.table.F, expected_anova.table.F)
    assert anova.table.n_units.tolist() == [16] * 3


def test_manifold_anova_rejects_table_of_population_without_names():
    population, table = make_named_landmarks()
    with pytest.raises(ValueError, match="table is not indexed by the samples' names"):
        gm.manifold_anova(None, population, "sex", table.reset_index())


def test_manifold_anova_and_compare_groups_reproduce_salamander_table(shared_data):
    arrays = np.load(shared_data / "kendall-landmarks/salamanders.npz")
    X = arrays["X"]
    space = gm.shape_space(12, 2)
    table = pd.Series(arrays["y"]).str.extract("(?P<species>.+)(?P<site>Allo|Symp)")

    anova = gm.manifold_anova(space, X, "species * site", table, random_state=0)
    assert_allclose(anova.table.F, [14.5, 32.0, 15.4], atol=0.06)
    assert_allclose(anova.table.explained_variance, [0.149, 0.327, 0.157], atol=6e-4)
    assert plot_landmark_change(anova["species:site"])

    study = gm.compare_groups(X, table.species, space, groups=table.site, verbose=False)
    assert "varies between the groups" in study.summary().replace("\n", " ")
    assert_allclose(study.anova.table.F, anova.table.F)
