"""high_dimension_diagnostic agrees with Hall's theorems and with fitted classifiers."""

import numpy as np
import pytest
from geomstats.geometry.hypersphere import Hypersphere
from geomstats.geometry.nfold_manifold import NFoldManifold
from numpy.testing import assert_allclose
from sklearn.neighbors import KNeighborsClassifier

import geomstats_msvm as gm
from geomstats_msvm import high_dimension_diagnostic, make_gaussian_classes


def make_exact_simplices(class_sizes, variances, gap):
    """Make Hall's limit exactly: orthogonal samples, and a gap along one more axis."""
    y = np.repeat([0, 1], class_sizes)
    X = np.column_stack([np.diag(np.sqrt(variances)[y]), gap * y])
    return X * np.sqrt(X.shape[1]), y


@pytest.mark.parametrize(
    ("class_sizes", "variances", "expected_gaps"),
    [
        ((16, 16), (20, 4), [1, 1, 1, 4]),
        ((2, 5), (1, 1), [0.55, 0.55, 0.77, 0]),
        ((5, 2), (1, 1), [0.55, 0.55, 0.77, 0]),
    ],
)
def test_high_dimension_diagnostic_reproduces_thresholds_of_halls_figures(
    class_sizes, variances, expected_gaps
):
    X, y = make_exact_simplices(class_sizes, variances, gap=0.6)
    result = high_dimension_diagnostic(None, X, y)
    assert_allclose(result.variances, variances)
    assert_allclose(result.squared_gaps, [[0, 0.36], [0.36, 0]])
    threshold_gaps = [np.sqrt(matrix[0, 1]) for matrix in result.thresholds.values()]
    assert_allclose(threshold_gaps, expected_gaps, atol=0.005)
    assert result.simplex_deviation < 1e-12


def test_high_dimension_diagnostic_dwd_threshold_tends_to_svm_with_power():
    X, y = make_exact_simplices((2, 5), (1, 1), gap=1)
    result = high_dimension_diagnostic(None, X, y, power=1e9)
    assert_allclose(result.thresholds["DWD"], result.thresholds["SVM"])


def test_high_dimension_diagnostic_is_unbiased_in_small_samples():
    n_studies = 400
    study_estimates = np.empty((n_studies, 3))
    for seed in range(n_studies):
        X, y = make_gaussian_classes((2, 5), 50, 0.5, (3, 1), random_state=seed)
        result = high_dimension_diagnostic(None, X, y)
        study_estimates[seed] = [*result.variances, result.squared_gaps[0, 1]]
    standard_errors = study_estimates.std(axis=0) / np.sqrt(n_studies)
    estimated_biases = study_estimates.mean(axis=0) - [3, 1, 0.25]
    assert (np.abs(estimated_biases) < 3 * standard_errors).all()


def test_high_dimension_diagnostic_error_matches_explicit_jackknife():
    X, y = make_gaussian_classes((4, 6), 10, random_state=0)
    jackknife_gaps = np.empty(10)
    for index in range(10):
        is_kept = np.arange(10) != index
        result = high_dimension_diagnostic(None, X[is_kept], y[is_kept])
        jackknife_gaps[index] = result.squared_gaps[0, 1]
    expected_variance = 3 * jackknife_gaps[:4].var() + 5 * jackknife_gaps[4:].var()
    standard_error = high_dimension_diagnostic(None, X, y).squared_gap_errors[1, 0]
    assert standard_error**2 == pytest.approx(expected_variance)


def test_high_dimension_diagnostic_uses_geodesic_distances():
    X, y = gm.make_sphere_classes((3, 4, 2), 5, 0.8, 0.3, random_state=0)
    space = NFoldManifold(Hypersphere(2), 5)
    squared_distances = np.array([space.metric.squared_dist(X, point) for point in X])
    squared_distances /= space.dim
    expected_variances = [
        squared_distances[:3, :3].sum() / 12,
        squared_distances[3:7, 3:7].sum() / 24,
        squared_distances[7, 8] / 2,
    ]
    between_mean = squared_distances[:3, 7:].mean()
    expected_gap = between_mean - expected_variances[0] - expected_variances[2]

    result = high_dimension_diagnostic(gm.ManifoldDWD(space), X, y)
    assert_allclose(result.variances, expected_variances)
    assert result.squared_gaps[2, 0] == pytest.approx(expected_gap)


def test_high_dimension_diagnostic_effective_dim_ignores_repeated_coordinates():
    X, y = make_gaussian_classes((30, 30), 200, 0.0, random_state=0)
    result = high_dimension_diagnostic(None, np.tile(X, 10), y)
    assert result.dim == 2000
    assert result.effective_dim == pytest.approx(200, rel=0.25)


def test_high_dimension_diagnostic_deviation_falls_with_number_of_spheres():
    simplex_deviations = {}
    for n_spheres in (10, 1000):
        X, y = gm.make_sphere_classes((15, 15), n_spheres, random_state=0)
        space = NFoldManifold(Hypersphere(2), n_spheres)
        result = high_dimension_diagnostic(space, X, y)
        simplex_deviations[n_spheres] = result.simplex_deviation
    deviation_ratio = simplex_deviations[10] / simplex_deviations[1000]
    assert deviation_ratio == pytest.approx(10, rel=0.3)


@pytest.mark.parametrize(
    ("class_sizes", "variances", "gap"),
    [((2, 5), 1, 0.4), ((2, 5), 1, 0.66), ((2, 5), 1, 0.9), ((4, 4), (5, 1), 1.5)],
)
def test_high_dimension_diagnostic_predicts_accuracy_of_published_classifiers(
    class_sizes, variances, gap
):
    X, y = make_gaussian_classes(class_sizes, 20_000, gap, variances, random_state=0)
    X_test, y_test = make_gaussian_classes(
        (10, 10), 20_000, gap, variances, random_state=1
    )
    published_classifiers = {
        "nearest mean": gm.GeodesicMeanDifference(debias=False),
        "SVM": gm.TangentSVM(class_weight=None, debias=False, C=1e3),
        "DWD": gm.TangentDWD(class_weight=None, debias=False, C=1e3),
    }
    if gap > 0.5:
        published_classifiers["nearest neighbour"] = KNeighborsClassifier(1)
    expected_to_work = high_dimension_diagnostic(None, X, y).expected_to_work
    for rule_name, classifier in published_classifiers.items():
        expected_accuracy = 1 if expected_to_work[rule_name] else 0.5
        test_accuracy = classifier.fit(X, y).score(X_test, y_test)
        assert test_accuracy == expected_accuracy, rule_name
    assert gm.ManifoldDWD().fit(X, y).score(X_test, y_test) == 1


def test_high_dimension_diagnostic_subsamples_large_class_but_uses_its_full_size():
    X, y = make_gaussian_classes((20_000, 10), 20, 1.0, random_state=0)
    result = high_dimension_diagnostic(None, X, y)
    assert result.variances[0] == pytest.approx(1, rel=0.05)
    expected_threshold = result.variances[1] / 10 - result.variances[0] / 20_000
    assert result.thresholds["SVM"][0, 1] == pytest.approx(expected_threshold)
    reversed_result = high_dimension_diagnostic(None, X[::-1], 1 - y[::-1])
    assert_allclose(reversed_result.variances, result.variances[::-1])


def test_high_dimension_diagnostic_summary_lists_each_verdict():
    X, y = make_exact_simplices((3, 6), (1, 1), gap=0.5)
    result = high_dimension_diagnostic(None, X, np.array(["a", "b"])[y])
    _, pair_line, *verdict_lines = str(result).splitlines()
    assert "'a' and 'b': variances 1 and 1, squared gap 0.25" in pair_line
    verdicts = [line.split()[-1] for line in verdict_lines]
    assert verdicts == ["works", "works", "fails", "works", "works"]


def test_high_dimension_diagnostic_rejects_class_of_one_and_zero_power():
    X, y = make_gaussian_classes((1, 5), 4, random_state=0)
    with pytest.raises(ValueError, match="Class 0 .* its variance"):
        high_dimension_diagnostic(None, X, y)
    X, y = make_gaussian_classes((3, 5), 4, random_state=0)
    with pytest.raises(ValueError, match="power"):
        high_dimension_diagnostic(None, X, y, power=0)


def test_high_dimension_diagnostic_is_undecided_on_noise():
    results = []
    for seed in range(40):
        X, y = make_gaussian_classes((10, 10), 100, 0.0, random_state=seed)
        results.append(high_dimension_diagnostic(None, X, y))
    assert sum(str(result).endswith("undecided") for result in results) >= 38
    assert sum(result.expected_to_work["SVM"] is None for result in results) >= 38


def test_high_dimension_diagnostic_is_unbiased_with_confounder_and_repeated_scans():
    X, y = make_gaussian_classes((6, 8), 20_000, 0.5, 2.0, random_state=0)
    subject_ages = np.random.default_rng(0).normal(2 * y)
    subjects = np.tile(np.arange(14), 2)
    X = (X + subject_ages[:, None])[subjects]
    result = high_dimension_diagnostic(
        None, X, y[subjects], covariates=subject_ages[subjects], subjects=subjects
    )
    assert_allclose(result.variances, 2, rtol=0.02)
    assert result.squared_gaps[0, 1] == pytest.approx(0.25, abs=0.05)


def test_high_dimension_diagnostic_estimates_sparse_gap_within_selected_factors():
    y = np.arange(40) % 2
    total_gaps = []
    for seed in range(5):
        X = np.random.default_rng(seed).normal(size=(40, 50_000))
        assert high_dimension_diagnostic(None, X[:, :300], y).selection is None
        X[y == 1, :5] += 2.5
        result = high_dimension_diagnostic(None, X, y)
        assert result.expected_to_work["nearest mean"] is None
        assert str(result).endswith("works")
        n_selected = len(result.selection.factors)
        total_gaps.append(result.selection.squared_gaps[0, 1] * n_selected)
    assert np.mean(total_gaps) == pytest.approx(5 * 2.5**2, rel=0.25)
