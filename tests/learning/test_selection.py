"""Factor selection finds a local difference, and never uses a held-out label."""

import numpy as np
import pytest
from geomstats.geometry.hypersphere import Hypersphere
from geomstats.geometry.nfold_manifold import NFoldManifold
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_selection import f_classif
from spaces import MARGIN_ESTIMATORS

import geomstats_msvm as gm
from geomstats_msvm.inference import gaps
from geomstats_msvm.learning import selection
from geomstats_msvm.learning.selection import (
    FactorRanking,
    select_factors_without_validation,
)

SELECTING_ESTIMATORS = [*MARGIN_ESTIMATORS, gm.KernelDiscriminant]


def make_shifted_samples(
    seed, shift=2.0, n_samples=240, dim=2000, shared_std=0.0, n_shifted=6, n_classes=2
):
    """Shift the first columns in class 1; each sample may have an overall level."""
    rng = np.random.default_rng(seed)
    y = np.arange(n_samples) % n_classes
    X = rng.normal(size=(n_samples, dim))
    X += shared_std * rng.normal(size=(n_samples, 1))
    X[y == 1, :n_shifted] += shift
    return X, y


def compute_test_accuracy(model, X, y):
    return model.fit(X[:40], y[:40]).score(X[40:], y[40:])


@pytest.mark.parametrize("estimator_class", SELECTING_ESTIMATORS)
def test_select_factors_finds_few_columns_among_thousands(estimator_class):
    X, y = make_shifted_samples(0)
    model = estimator_class()
    assert compute_test_accuracy(model, X, y) > 0.93
    assert set(range(6)) <= set(model.selected_factors_)
    assert len(model.selected_factors_) < 40
    model = estimator_class(select_factors=False)
    assert compute_test_accuracy(model, X, y) < 0.85
    assert_array_equal(model.selected_factors_, np.arange(2000))


@pytest.mark.parametrize("estimator_class", SELECTING_ESTIMATORS)
def test_numeric_select_factors_matches_fit_to_best_columns(estimator_class):
    X, y = make_shifted_samples(0, shift=3.0, n_samples=40, dim=30)
    model = estimator_class(select_factors=6).fit(X, y)
    assert_array_equal(model.selected_factors_, np.arange(6))
    subset_model = estimator_class(select_factors=False).fit(X[:, :6], y)
    assert_allclose(
        model.decision_function(X), subset_model.decision_function(X[:, :6]), atol=0.02
    )


def test_published_method_and_nearest_mean_keep_all_factors():
    X, y = make_shifted_samples(0, n_samples=40)
    for model in (gm.TangentDWD(debias=False), gm.GeodesicMeanDifference()):
        assert len(model.fit(X, y).selected_factors_) == 2000


@pytest.mark.parametrize("estimator_class", MARGIN_ESTIMATORS)
def test_separating_geodesic_changes_only_selected_factors(estimator_class):
    space = NFoldManifold(Hypersphere(2), 200)
    X, y = gm.make_sphere_classes((20, 20), 200, 0.5, n_informative=3, random_state=0)
    model = estimator_class(space).fit(X, y)
    geodesic = model.separating_geodesic()
    ends = geodesic.points(geodesic.ends)
    assert_allclose(np.linalg.norm(ends, axis=-1), 1)
    changed_factors = np.flatnonzero(np.abs(ends[1] - ends[0]).max(axis=1) > 1e-9)
    assert_array_equal(changed_factors, model.selected_factors_)
    assert {0, 1, 2} <= set(changed_factors)
    assert len(changed_factors) < 20


def test_select_factors_finds_displaced_landmark():
    rng = np.random.default_rng(0)
    y = np.arange(40) % 2
    X = rng.normal(size=(60, 2)) + 0.02 * rng.normal(size=(40, 60, 2))
    X[y == 1, 17] += 0.05
    model = gm.ManifoldDWD(gm.shape_space(60, 2)).fit(X, y)
    assert 17 in model.selected_factors_
    assert len(model.selected_factors_) < 10
    assert gm.factor_shares(model)[17] > 0.5


def test_select_factors_finds_columns_of_three_collinear_classes():
    rng = np.random.default_rng(0)
    y = np.arange(300) % 3
    X = rng.normal(size=(300, 1000)) + 2.0 * y[:, None] * (np.arange(1000) < 5)
    model = gm.TangentDWD().fit(X[:45], y[:45])
    assert set(range(5)) <= set(model.selected_factors_)
    assert model.score(X[45:], y[45:]) > 0.9


def test_select_factors_is_invariant_to_order_units_and_label_names():
    X, y = make_shifted_samples(1, shift=1.3, n_samples=40)
    order = np.random.default_rng(0).permutation(40)
    expected = gm.TangentDWD().fit(X, y).selected_factors_
    reordered_model = gm.TangentDWD().fit(
        1e-9 * X[order], np.array(["b", "a"])[y[order]]
    )
    assert len(expected) < 2000
    assert_array_equal(reordered_model.selected_factors_, expected)


@pytest.mark.parametrize("select_factors", ["auto", 5])
def test_select_factors_gives_chance_auc_and_p_values_on_noise(select_factors):
    model = gm.TangentDWD(select_factors=select_factors)
    aucs = []
    p_values = []
    for seed in range(12):
        X, y = make_shifted_samples(seed, shift=0.0, n_samples=30, dim=300)
        test_result = gm.direction_permutation_test(model, X, y, 19, random_state=0)
        p_values.append(test_result.p_value)
        aucs.append(gm.estimate_performance(model, X, y).auc.value)
    assert_allclose([np.mean(aucs), np.mean(p_values)], 0.5, atol=0.15)


def test_select_factors_keeps_each_subject_in_one_fold():
    n_selected = []
    for seed in range(8):
        X, y = make_shifted_samples(seed, shift=0.0, n_samples=12, dim=500)
        scan_noise = np.random.default_rng(seed + 99).normal(size=(60, 500))
        X = np.repeat(X, 5, axis=0) + 0.3 * scan_noise
        model = gm.TangentDWD().fit(X, y.repeat(5), subjects=np.arange(60) // 5)
        n_selected.append(len(model.selected_factors_))
    assert np.mean(np.array(n_selected) == 500) >= 0.75


def test_sampling_variation_reports_selection_rates():
    X, y = make_shifted_samples(0, shift=2.5, n_samples=40)
    result = gm.sampling_variation(gm.TangentDWD(), X, y, 20, random_state=0)
    assert result.selection_rates[:6].mean() > 0.9
    assert result.selection_rates[6:].mean() < 0.1


def test_removing_shared_variation_improves_accuracy(monkeypatch):
    def compute_mean_accuracy():
        studies = [
            make_shifted_samples(seed, shift=1.4, shared_std=1.0, n_shifted=20)
            for seed in range(6)
        ]
        return np.mean(
            [compute_test_accuracy(gm.TangentDWD(), X, y) for X, y in studies]
        )

    default_accuracy = compute_mean_accuracy()
    monkeypatch.setattr(
        FactorRanking,
        "_remove_shared_variation",
        lambda self, coordinates, labels: coordinates,
    )
    assert default_accuracy > compute_mean_accuracy() + 0.03


def compute_selection_rate(gap, dim):
    """Return the fraction of 40 simulated studies in which some factor is dropped."""
    n_selected = []
    for seed in range(40):
        X, y = gm.make_gaussian_classes((15, 15), dim, gap, random_state=seed)
        n_selected.append(len(gm.TangentDWD().fit(X, y).selected_factors_))
    return np.mean(np.array(n_selected) < dim)


def test_significance_level_keeps_all_factors_for_noise_and_dense_signal(monkeypatch):
    assert max(compute_selection_rate(gap, 200) for gap in (0, 0.3, 1)) <= 0.1
    monkeypatch.setattr(selection, "_SIGNIFICANCE_LEVEL", 1.0)
    assert compute_selection_rate(0, 200) > 0.2


def test_min_error_reduction_keeps_factors_that_do_no_harm(monkeypatch):
    X, y = make_shifted_samples(0, shift=30.0, n_samples=40, dim=50, n_shifted=3)
    assert len(gm.TangentDWD().fit(X, y).selected_factors_) == 50
    monkeypatch.setattr(selection, "_MIN_ERROR_REDUCTION", -1.0)
    assert len(gm.TangentDWD().fit(X, y).selected_factors_) < 50


def test_variance_floor_keeps_nearly_constant_factor_from_top_rank(monkeypatch):
    X, y = make_shifted_samples(0, n_samples=40, dim=30)
    X[:, -1] = 1e-6 * (y + 0.1 * X[:, -1])
    assert 29 not in gm.TangentDWD(select_factors=3).fit(X, y).selected_factors_
    monkeypatch.setattr(selection, "_VARIANCE_FLOOR_FRACTION", 0.0)
    assert 29 in gm.TangentDWD(select_factors=3).fit(X, y).selected_factors_


def test_select_factors_finds_phantom_lesion_in_smooth_noise():
    options = {"smoothness": 1.0, "subject_spread": 0.04, "lesion_size": 30}
    population, y, is_lesion = gm.make_tensor_fields(
        (15, 15), (20, 20, 10), "size", scale=1.3, random_state=0, **options
    )
    assert is_lesion.sum() == 30
    model = gm.ManifoldDWD(population.space)
    assert gm.estimate_performance(model, population.tensors, y).auc.value > 0.9
    selected_factors = model.fit(population.tensors, y).selected_factors_
    assert is_lesion[selected_factors].mean() > 0.5


def make_wide_samples(seed, shift, n_classes=2):
    """Make 252,000 numbers: too many for the direction test to cross-validate."""
    return make_shifted_samples(
        seed,
        shift,
        n_samples=42,
        dim=6000,
        shared_std=1.0,
        n_shifted=20,
        n_classes=n_classes,
    )


def make_unlabelled_ranking(X):
    return FactorRanking.from_unlabelled(X - X.mean(axis=0), np.arange(X.shape[1]))


@pytest.mark.parametrize("unit", [1.0, 1e-30, 1e30])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_select_factors_without_validation_finds_shifted_columns(n_classes, unit):
    X, y = make_wide_samples(0, shift=3, n_classes=n_classes)
    ranking = make_unlabelled_ranking(unit * X)
    selected = select_factors_without_validation(ranking, y, np.arange(42) < 6)
    assert set(selected) >= set(range(20))
    assert len(selected) < 150


def test_select_factors_without_validation_ignores_held_out_labels():
    X, y = make_wide_samples(0, shift=3)
    ranking = make_unlabelled_ranking(X)
    is_held_out = np.arange(42) < 10
    y_flipped = np.where(is_held_out, 1 - y, y)
    assert_array_equal(
        select_factors_without_validation(ranking, y_flipped, is_held_out),
        select_factors_without_validation(ranking, y, is_held_out),
    )


def test_factor_ranking_ratios_match_analysis_of_variance(monkeypatch):
    monkeypatch.setattr(selection, "_VARIANCE_FLOOR_FRACTION", 0.0)
    X, y = make_shifted_samples(0, n_samples=42, dim=30, n_classes=3)
    is_held_out = np.arange(42) < 6
    f_statistics, _ = f_classif(X[~is_held_out], y[~is_held_out])
    between_df, within_df = 3 - 1, 36 - 3
    ratios = make_unlabelled_ranking(X).compute_ratios(y, is_held_out)
    assert_allclose(ratios, f_statistics * between_df / within_df, rtol=1e-4)


def run_direction_test(X, y, n_permutations, **parameters):
    model = gm.TangentDWD(**parameters)
    return gm.direction_permutation_test(model, X, y, n_permutations, random_state=0)


def test_direction_permutation_test_selects_in_wide_data_without_validation(
    monkeypatch,
):
    monkeypatch.delattr(gaps, "select_factors")
    X, y = make_wide_samples(0, shift=1.5)
    with_selection = run_direction_test(X, y, 39)
    without_selection = run_direction_test(X, y, 1, select_factors=False)
    assert with_selection.p_value == 1 / 40
    assert with_selection.statistic > without_selection.statistic + 1


def test_keeping_multiple_of_significant_factors_raises_statistic(monkeypatch):
    def compute_mean_statistic():
        studies = [make_wide_samples(seed, shift=1.4) for seed in range(8)]
        return np.mean([run_direction_test(X, y, 1).statistic for X, y in studies])

    default_statistic = compute_mean_statistic()
    monkeypatch.setattr(selection, "_UNVALIDATED_MULTIPLE", 1)
    assert default_statistic > compute_mean_statistic() + 0.3
