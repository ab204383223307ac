"""Tests of the test of means, against closed forms and simulations."""

import pickle

import numpy as np
import pandas as pd
import pytest
from geomstats.geometry.special_orthogonal import SpecialOrthogonal
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation
from scipy.stats import f_oneway, ttest_rel
from spaces import make_spd_samples, make_sphere_samples

import geomstats_msvm as gm
from geomstats_msvm.design.study_design import StudyDesign
from geomstats_msvm.design.testability import build_class_term
from geomstats_msvm.inference import mean_statistics
from geomstats_msvm.inference.mean_statistics import compute_mean_statistics


def make_noise(shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def test_compute_mean_statistics_matches_u_centred_inner_products():
    X = make_noise((16, 40))
    y = np.arange(16) % 2
    term = build_class_term(StudyDesign(X, y))
    statistics = compute_mean_statistics(term, X, signs=np.ones((1, 16)))

    gram_matrix = X @ X.T
    np.fill_diagonal(gram_matrix, 0)
    row_terms = gram_matrix.sum(axis=1) / 14
    grand_term = gram_matrix.sum() / (15 * 14)
    u_centred_gram = gram_matrix - row_terms[:, None] - row_terms + grand_term
    np.fill_diagonal(u_centred_gram, 0)
    contrast = (2 * y - 1) / 4
    total_variance = X.var(axis=0, ddof=1).sum()
    expected_statistic = contrast @ u_centred_gram @ contrast / total_variance
    assert statistics[0, 0] == pytest.approx(expected_statistic)


@pytest.mark.parametrize("dim", [3, 60])
def test_compute_mean_statistics_dense_and_factored_forms_agree(monkeypatch, dim):
    X = make_noise((36, dim))
    design = StudyDesign(
        X,
        np.arange(36) % 3,
        subjects=np.arange(36) // 2,
        covariates=make_noise(36, seed=1),
    )
    term = build_class_term(design)
    signs = term.generate_sign_flips(20, random_state=0)
    dense_statistics = compute_mean_statistics(term, X, signs)
    monkeypatch.setattr(mean_statistics, "_MAX_DENSE_OBSERVATIONS", 0)
    factored_statistics = compute_mean_statistics(term, X, signs)
    assert_allclose(factored_statistics, dense_statistics, atol=1e-9)


def add_diffuse_shift(X, y):
    X[y == 1] += 0.3


def add_shift_hidden_by_larger_variation(X, y):
    X[y == 1] += 0.3
    X += 3 * make_noise((len(y), 3), seed=1) @ make_noise((3, X.shape[1]), seed=2)


def add_single_factor_shift(X, y):
    X[y == 1, 7] += 2.2


def add_subgroup_shift(X, y):
    X[-7:] += 25 * make_noise(X.shape[1], seed=1)


@pytest.mark.filterwarnings("ignore::geomstats_msvm.ScreeningWarning")
@pytest.mark.parametrize(
    ("add_difference", "n_features"),
    [
        (add_diffuse_shift, 200),
        (add_shift_hidden_by_larger_variation, 200),
        (add_single_factor_shift, 1000),
        (add_subgroup_shift, 200),
    ],
)
def test_mean_test_detects_each_type_of_difference(add_difference, n_features):
    X = make_noise((60, n_features))
    y = np.repeat([0, 1], 30)
    add_difference(X, y)
    for seed in range(3):
        assert gm.mean_test(None, X, y, 999, random_state=seed).p_value < 0.03


def test_mean_test_excludes_stray_with_screening_warning_and_keeps_power():
    X = make_noise((30, 100))
    y = np.repeat([0, 1], 15)
    X[y == 1] += 0.4
    X[2, 5] = 9999
    with pytest.warns(gm.ScreeningWarning, match="tests exclude sample 2"):
        result = gm.mean_test(None, X, y, 999, random_state=0)
    assert result.p_value < 0.01


@pytest.mark.parametrize("class_sizes", [(10, 30), (30, 10), (3, 30)])
def test_mean_test_controls_error_rate_for_unequal_variances(class_sizes):
    y = np.repeat([0, 1], class_sizes)
    sample_stds = np.where(y, 1, 2)[:, None]
    p_values = []
    for seed in range(80):
        X = make_noise((len(y), 300), seed=seed) * sample_stds
        p_values.append(gm.mean_test(None, X, y, 39, random_state=seed).p_value)
    assert np.mean(np.array(p_values) <= 0.05) < 0.11
    # The p-values need not be uniform for a class of three.
    if min(class_sizes) > 3:
        assert 0.35 < np.mean(p_values) < 0.65


def test_mean_test_result_has_no_corrected_p_value_under_global_one():
    y = np.repeat(list("abcd"), 12)
    result = gm.mean_test(None, make_noise((48, 30)), y, 199, random_state=0)
    assert result.p_value > 0.05
    assert result.pairs.p_value.min() >= result.p_value
    assert result.factor_test.p_values_fdr.min() >= result.p_value


def test_mean_test_result_identifies_class_and_factor_after_pickling():
    X = make_noise((48, 30))
    y = np.repeat(list("abcd"), 12)
    X[y == "c", 4] += 3
    result = pickle.loads(pickle.dumps(gm.mean_test(None, X, y, 999, random_state=0)))

    significant_pairs = result.pairs[result.pairs.p_value <= 0.05]
    pair_names = significant_pairs["first"] + significant_pairs["second"]
    assert pair_names.tolist() == ["ac", "bc", "cd"]
    class_means = pd.DataFrame(X).groupby(y).mean()
    expected_distance = np.linalg.norm(class_means.loc["a"] - class_means.loc["c"])
    assert significant_pairs.sample_distance.iloc[0] == pytest.approx(expected_distance)
    assert np.flatnonzero(result.factor_test.p_values_fwer <= 0.05).tolist() == [4]


@pytest.mark.parametrize(
    ("make_samples", "dim"), [(make_sphere_samples, 4), (make_spd_samples, 3)]
)
def test_mean_test_ignores_sample_order_and_class_names(make_samples, dim):
    space, X, y = make_samples(30, dim, 3)
    y[:20] = y[:20][::-1]
    sample_order = np.random.default_rng(0).permutation(30)
    renamed_y = np.array(["z", "a", "m"])[y[sample_order]]
    expected_result = gm.mean_test(space, X, y, 199, random_state=0)
    result = gm.mean_test(space, X[sample_order], renamed_y, 199, random_state=0)
    assert_allclose(result.null_distribution, expected_result.null_distribution)
    assert_allclose(sorted(result.pairs.p_value), sorted(expected_result.pairs.p_value))


def test_mean_test_returns_p_value_one_for_constant_data():
    with pytest.warns(gm.ScreeningWarning):
        result = gm.mean_test(None, np.ones((12, 3)), np.arange(12) % 2, random_state=0)
    assert result.p_value == 1


@pytest.mark.parametrize("point_type", ["matrix", "vector"])
def test_mean_test_and_compare_groups_accept_scipy_rotations(point_type):
    space = SpecialOrthogonal(3, point_type=point_type)
    y = np.arange(20) % 2
    rotations = Rotation.from_rotvec(0.1 * make_noise((20, 3)) + 0.3 * y[:, None])
    assert gm.mean_test(space, rotations, y, 99, random_state=0).p_value < 0.05
    assert gm.estimate_performance(gm.TangentDWD(space), rotations, y).auc.value > 0.9
    assert gm.compare_groups(rotations, y, space, n_permutations=99).differs


def test_mean_test_f_ratio_matches_one_way_anova():
    X = make_noise((30, 1))
    result = gm.mean_test(None, X, np.arange(30) % 3, 19, random_state=0)
    expected_f_ratio = f_oneway(X[0::3, 0], X[1::3, 0], X[2::3, 0]).statistic
    assert pytest.approx(expected_f_ratio) == result.F


def test_mean_test_f_ratio_matches_squared_paired_t_statistic():
    X = make_noise((30, 1))
    subjects, y = np.divmod(np.arange(30), 2)
    result = gm.mean_test(None, X, y, 19, subjects=subjects, random_state=0)
    expected_f_ratio = ttest_rel(X[0::2, 0], X[1::2, 0]).statistic ** 2
    assert pytest.approx(expected_f_ratio) == result.F
