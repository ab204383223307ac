"""The statistics of one sample against controls, compared with independent results."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial.transform import Rotation

from geomstats_msvm.inference import norm as norm_module
from geomstats_msvm.inference.deviation_components import make_components
from geomstats_msvm.inference.deviation_statistics import ComponentStatistics
from geomstats_msvm.inference.deviations import DeviationTest, classify_tensor_changes
from geomstats_msvm.inference.norm import Norm


def compute_maps(controls, X, *, neighbours=None, design=None, new_design=None):
    new_design = {"covariates": None, "groups": None} | (new_design or {})
    norm = Norm(None, controls, **(design or {}))
    test = DeviationTest(
        norm, controls, neighbours=neighbours, connections="correlation"
    )
    return test.test_samples(X, norm.predict(X, **new_design), **new_design)


def compute_single_case_t(controls, case):
    """Compute the t-test of one value against a sample, in each column."""
    standard_errors = controls.std(axis=0, ddof=1) * np.sqrt(1 + 1 / len(controls))
    return (case - controls.mean(axis=0)) / standard_errors


def test_deviation_test_matches_single_case_t_and_explicit_leave_one_out():
    rng = np.random.default_rng(0)
    controls = rng.normal(size=(24, 6)) * [1, 1e-6, 1e6, 1, 1, 1]
    X = 2 * rng.normal(size=(5, 6)) * controls.std(axis=0)
    maps = compute_maps(controls, X)

    z_scores = stats.norm.ppf(stats.t.cdf(compute_single_case_t(controls, X), df=23))
    assert_allclose(maps.z_scores, z_scores, atol=1e-6)
    held_out_t = [
        compute_single_case_t(np.delete(controls, index, axis=0), control)
        for index, control in enumerate(controls)
    ]
    null_maxima = stats.norm.ppf(stats.t.cdf(np.abs(held_out_t).max(axis=1), df=22))
    n_reaching = np.sum(null_maxima >= np.abs(z_scores)[..., None], axis=-1)
    assert_allclose(maps.factor_p_values_fwer, (1 + n_reaching) / 25)
    assert_allclose(maps.p_values, maps.factor_p_values_fwer.min(axis=1))


@pytest.mark.parametrize("pool_variances", [False, True])
def test_component_statistics_held_out_tails_equal_those_of_refit(
    pool_variances, monkeypatch
):
    monkeypatch.setattr(norm_module, "_estimate_scan_correlation", lambda *_: 0.6)
    rng = np.random.default_rng(0)
    subjects = np.arange(30) // 3
    X, age = rng.normal(size=(30, 12)), rng.uniform(20, 80, 30)

    def fit_statistics(rows):
        norm = Norm(None, X[rows], covariates=age[rows], subjects=subjects[rows])
        components = make_components(None, norm.tangent_space)
        return norm, ComponentStatistics(
            norm, components, pool_variances=pool_variances
        )

    norm, statistics = fit_statistics(slice(None))
    held_out_tails = list(statistics.generate_held_out_tails(norm.held_out_subjects[0]))
    norm, statistics = fit_statistics(slice(3, None))
    errors = norm.predict(X[:3], covariates=age[:3]).errors
    expected_tails = [statistics.compute_tails(error, 0) for error in errors]
    assert_allclose(held_out_tails, expected_tails)


def test_deviation_test_holds_level_within_noisy_site():
    rng = np.random.default_rng(0)
    sites, new_sites = np.arange(39) % 3, np.full(30, 2)
    site_stds = np.array([1, 1, 1.6])[:, None]
    p_values = []
    for _ in range(12):
        controls = rng.normal(size=(39, 100)) * site_stds[sites] + sites[:, None]
        X = rng.normal(size=(30, 100)) * site_stds[new_sites] + 2
        maps = compute_maps(
            controls, X, design={"groups": sites}, new_design={"groups": new_sites}
        )
        p_values.append(maps.p_values)
    # With one variance for all sites, this site would be the top third of the null.
    assert np.mean(p_values) == pytest.approx(0.5, abs=0.1)
    assert np.mean(np.array(p_values) <= 0.05) < 0.09


def test_deviation_test_enhancement_finds_weak_cluster_and_keeps_isolated_factor():
    rng = np.random.default_rng(0)
    controls, X = rng.normal(size=(39, 200)), np.zeros((2, 200))
    X[0, 50:90] = 2.7
    X[1, 120] = -5.5
    maps = compute_maps(controls, X, neighbours=np.eye(200, k=1))
    assert maps.p_values.tolist() == [0.025, 0.025]
    assert maps.factor_p_values_fwer[0].min() > 0.05
    assert np.flatnonzero(maps.factor_p_values_tfce[0] <= 0.05).tolist() == [
        *range(50, 90)
    ]
    assert np.flatnonzero(maps.factor_p_values_fwer[1] <= 0.05).tolist() == [120]


def test_deviation_test_flags_constant_feature_only_if_sample_differs():
    controls = np.random.default_rng(0).normal(size=(20, 4))
    controls[:, 1] = 0.1
    maps = compute_maps(controls, np.array([[0, 0.1, 0, 0], [0, 0.2, 0, 0]]))
    assert abs(maps.z_scores[0, 1]) < 1e-3
    assert (maps.factor_p_values_fwer <= 0.05).nonzero() == ([1], [1])


def test_classify_tensor_changes_tells_size_shape_and_orientation_apart():
    tensor = np.diag([1.7, 0.4, 0.3])
    rotation = Rotation.from_euler("z", 20, degrees=True).as_matrix()
    # The isotropic tensor has the same mean diffusivity, but a larger determinant.
    observed = [1.3 * tensor, 0.8 * np.eye(3), 1.1 * rotation @ tensor @ rotation.T]
    types = classify_tensor_changes(np.array([tensor] * 3), np.array(observed))
    assert types.tolist() == ["size", "shape", "orientation"]
