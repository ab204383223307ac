"""`NormativeModel` finds where one sample deviates, in any space and design."""

import pickle

import numpy as np
import pandas as pd
import pytest
from geomstats.geometry.hypersphere import Hypersphere
from geomstats.geometry.spd_matrices import SPDMatrices
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import geomstats_msvm as gm


def make_fields(n_samples, lesion="orientation", **options):
    options = {"angle": 40, "scale": 1.8, "subject_spread": 0.04} | options
    return gm.make_tensor_fields(
        n_samples, shape=(10, 10, 4), lesion=lesion, random_state=0, **options
    )


def make_table(n_samples=30):
    values = np.random.default_rng(0).normal(size=(n_samples, 4))
    names = [f"s{index}" for index in range(n_samples)]
    return pd.DataFrame(values, index=names, columns=list("abcd"))


@pytest.mark.parametrize("lesion", ["orientation", "size"])
def test_compute_deviations_locates_tensor_lesion_and_names_its_type(lesion):
    population, y, in_lesion = make_fields((24, 2), lesion)
    model = gm.NormativeModel().fit(population, exclude=[24, 25])
    result = model.compute_deviations(population.tensors[y == 1])
    assert result.p_values.tolist() == [0.04, 0.04]
    assert result.is_significant[:, in_lesion].mean() > 0.8
    assert result.is_significant[:, ~in_lesion].sum() <= 1
    assert np.mean(result.deviation_types[:, in_lesion] == lesion) > 0.8
    assert set(result.deviation_types[~result.is_flagged]) == {""}
    assert result.deviation_counts[in_lesion].max() == 2
    assert np.linalg.eigvalsh(result.expected_points).min() > 0


@pytest.mark.parametrize("metric", ["affine", "log-euclidean"])
def test_compute_deviations_tests_overall_size_apart_from_voxels(metric):
    population, _, _ = make_fields((25, 1), metric=metric)
    model = gm.NormativeModel(population.space).fit(population.tensors[:24])
    healthy = population.tensors[24]
    result = model.compute_deviations([healthy, healthy / 2])
    assert_allclose(result.z_scores[1], result.z_scores[0], atol=1e-6)
    assert result.deviates.tolist() == [False, True]
    assert result.overall_size_z_scores[1] < -5
    assert "smaller throughout" in result.select(1).summary().replace("\n", " ")


def test_compute_deviations_expects_norm_of_sample_covariates_and_site():
    age, sites = np.linspace(20, 80, 32), np.array(list("AB") * 16)
    scales = 1.01**age * np.where(sites == "A", 1, 1.5)
    population, _, _ = make_fields((31, 1), subject_scales=scales, subject_spread=0)
    X = population.tensors
    model = gm.NormativeModel(neighbours=population)
    model.fit(X[:30], {"age": age[:30]}, sites[:30])

    result = model.compute_deviations(X[30], {"age": age[30]}, "A")
    size_ratios = np.linalg.det(result.expected_points[0]) / np.linalg.det(X[30])
    assert np.median(size_ratios) == pytest.approx(1, abs=0.08)
    assert abs(result.overall_size_z_scores[0]) < 2
    result = model.compute_deviations(X[[30, 30]], {"age": [60, age[30]]}, ["A", "B"])
    assert result.overall_size_p_values.max() <= 0.05
    assert np.sign(result.overall_size_z_scores).tolist() == [1, -1]


def test_compute_deviations_maps_connections_as_symmetric_matrices():
    series = np.random.default_rng(0).normal(size=(31, 5, 300))
    series[30, 1] -= 0.6 * series[30, 3]
    X = np.array([np.corrcoef(channels) for channels in series])
    result = gm.NormativeModel(SPDMatrices(5)).fit(X[:30]).compute_deviations(X[30])
    assert np.argwhere(result.is_significant[0]).tolist() == [[1, 3], [3, 1]]
    assert result.z_scores[0, 1, 3] < -5


def test_compute_deviations_prepares_landmarks_and_ignores_their_pose():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12, 2)) + 0.02 * rng.normal(size=(31, 12, 2))
    X[30, 4] += 0.12
    model = gm.NormativeModel(gm.shape_space(12, 2)).fit(X[:30])
    moved = 5 * X[30] @ [[0, 1], [-1, 0]] + 3
    result = model.compute_deviations([X[30], moved])
    assert np.flatnonzero(result.is_significant[0]).tolist() == [4]
    assert_allclose(result.z_scores[1], result.z_scores[0], atol=1e-8)
    assert model.score_samples(X[0] * [-1, 1]) < 1e-6


def test_compute_deviations_works_in_space_with_one_factor():
    X = np.random.default_rng(0).normal([0, 0, 1], 0.1, size=(20, 3))
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    result = gm.NormativeModel(Hypersphere(2)).fit(X).compute_deviations(np.eye(3)[1:])
    assert result.deviates.tolist() == [True, False]


def test_normative_model_results_depend_on_neither_order_nor_units_nor_other_samples():
    table = make_table(34)
    age = pd.Series(np.linspace(20, 80, 34), index=table.index, name="age")
    controls, new_table = table[:30], 2 * table[30:]
    model = gm.NormativeModel().fit(controls, age)
    result = model.compute_deviations(new_table, age)
    assert_allclose(result.typicalities, model.score_samples(new_table, age))

    units = [1e-6, 1, 1e6, 1]
    other_model = pickle.loads(
        pickle.dumps(clone(model).fit(controls[::-1] * units, age))
    )
    other = other_model.compute_deviations(
        (new_table * units).iloc[2:3, ::-1], age[::-1]
    )
    assert_allclose(other.z_scores, result.select("s32").z_scores)
    assert_array_equal(
        other.factor_p_values_fwer, result.select(2).factor_p_values_fwer
    )
    with pytest.raises(ValueError, match="one of the names 's30'"):
        result.select("s3")


def test_normative_model_fit_states_number_of_controls_needed():
    X = make_table(38).to_numpy()
    with pytest.raises(ValueError, match=r"has 12 subjects\. At least 19 .* Add 7 "):
        gm.NormativeModel().fit(X[:12])
    with pytest.raises(ValueError, match=r"has 13 subjects\. At least 19"):
        gm.NormativeModel().fit(X, subjects=np.arange(38) // 3)
    with pytest.raises(ValueError, match=r"19 subjects, of which 18 .* Add 1 "):
        gm.NormativeModel().fit(X[:19], groups=["a"] * 18 + ["b"])
    model = gm.NormativeModel().fit(X, subjects=np.arange(38) // 2)
    assert model.compute_deviations(np.full(4, 9.0)).p_values.tolist() == [0.05]


def test_normative_model_fit_asks_for_subjects_if_names_suggest_repeated_scans():
    table = make_table(40)
    table.index = [f"s{index // 2}_{('pre', 'post')[index % 2]}" for index in range(40)]
    with pytest.raises(ValueError, match="subjects"):
        gm.NormativeModel().fit(table)
    table.index = [f"s{index // 2}" for index in range(40)]
    assert gm.NormativeModel().fit(table).n_controls_ == 20


def test_normative_model_fit_excludes_stray_and_names_it():
    table = make_table()
    table.loc["s7"] += 100
    with pytest.warns(gm.StrayWarning, match="'s7'"):
        model = gm.NormativeModel().fit(table, exclude="s0")
    assert model.strays_.tolist() == [7]
    assert model.n_controls_ == 28
    assert "isolated outliers: s7" in model.compute_deviations(table[:1]).methods()


def test_normative_model_rejects_missing_or_unexpected_variables_and_new_site():
    X = make_table().to_numpy()
    with pytest.raises(NotFittedError):
        gm.NormativeModel().score_samples(X)
    model = gm.NormativeModel().fit(X, groups=["a", "b"] * 15)
    with pytest.raises(ValueError, match="groups must be given"):
        model.compute_deviations(X)
    with pytest.raises(ValueError, match="fit had no covariates"):
        model.compute_deviations(X, np.arange(30.0), "a")
    with pytest.raises(ValueError, match="the site 'c' has no controls"):
        model.compute_deviations(X, groups="c")
    with pytest.warns(gm.NewGroupWarning, match="centred on their own mean"):
        typicalities = model.score_samples(X + 50, groups="c")
    assert np.median(typicalities) > 0.3
    with pytest.warns(gm.NewGroupWarning, match="compared with the average site"):
        assert model.score_samples(X[0] + 50, groups="c") < 0.01
