"""The kernels and regressions, against direct computation and refitting."""

from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import KernelCenterer
from spaces import make_gaussian_samples

from geomstats_msvm.learning.kernel.kernels import (
    KERNEL_NAMES,
    KernelSet,
    ReferenceMatrices,
    get_ridges,
)
from geomstats_msvm.learning.kernel.low_rank import fit_low_rank_regressions
from geomstats_msvm.learning.kernel.repeated_scans import find_repeated_scans
from geomstats_msvm.learning.kernel.ridge import fit_exact_regressions
from geomstats_msvm.learning.kernel.scoring import fit_optimal_scoring
from geomstats_msvm.numerics.strays import merge_sampling_units

N_SAMPLES = 18
ALL_SAMPLES = np.arange(N_SAMPLES)


class KernelProblem(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    targets: np.ndarray
    kernel_set: KernelSet
    references: ReferenceMatrices


@pytest.fixture(params=[4, 40], ids=["narrow", "wide"])
def problem(request):
    """Three equal classes with correlated columns, and the kernels fitted to them."""
    dim = request.param
    X, y = make_gaussian_samples(N_SAMPLES, dim, n_classes=3)
    X = X @ np.random.default_rng(0).normal(size=(dim, dim))
    X -= X.mean(axis=0)
    kernel_set = KernelSet()
    references = kernel_set.fit(X, component_indices=np.arange(dim))
    targets = np.eye(3)[y] - 1 / 3
    return KernelProblem(
        X=X, y=y, targets=targets, kernel_set=kernel_set, references=references
    )


def predict_by_kernel_ridge(kernel_matrix, targets, ridge, train):
    """Predict all samples with scikit-learn, after centring on the training samples."""
    centerer = KernelCenterer().fit(kernel_matrix[train][:, train])
    centred_matrix = centerer.transform(kernel_matrix[:, train])
    centred_targets = targets[train] - targets[train].mean(axis=0)
    model = KernelRidge(alpha=ridge, kernel="precomputed")
    return model.fit(centred_matrix[train], centred_targets).predict(centred_matrix)


def iter_ridge_fits(references, ridge_fits):
    """Yield the kernel matrix, the ridge and the result of each regression."""
    for kernel_name, kernel_matrix, kernel_fits in zip(
        KERNEL_NAMES, references.kernel_matrices, ridge_fits, strict=True
    ):
        variance = KernelCenterer().fit_transform(kernel_matrix).diagonal().mean()
        ridges = get_ridges(kernel_name, variance)
        for ridge, ridge_fit in zip(ridges, kernel_fits, strict=True):
            yield kernel_matrix, ridge, ridge_fit


def test_kernel_set_is_positive_definite_and_consistent_on_new_points(problem):
    fitted_matrices = problem.references.kernel_matrices
    new_matrices = problem.kernel_set.compute_matrices(problem.X[:5])
    for fitted_matrix, new_matrix in zip(fitted_matrices, new_matrices, strict=True):
        assert np.linalg.eigvalsh(fitted_matrix)[0] > -1e-9
        assert_allclose(new_matrix, fitted_matrix[:5], atol=1e-9)


def test_kernel_set_matches_gaussian_and_laplace_formulas(problem):
    squared_dists = cdist(problem.X, problem.X, "sqeuclidean")
    squared_dists /= np.quantile(squared_dists[squared_dists > 0], 0.5, method="higher")
    _, gaussian_matrix, laplace_matrix, _ = problem.references.kernel_matrices
    assert_allclose(gaussian_matrix, np.exp(-0.7 * squared_dists), atol=1e-8)
    assert_allclose(laplace_matrix, np.exp(-0.9 * squared_dists**0.5), atol=1e-8)


@pytest.mark.parametrize("unit_sizes", [[1] * N_SAMPLES, [4, 1, 2, 2, 1, 3, 5]])
def test_fit_exact_regressions_matches_refits_without_each_unit(problem, unit_sizes):
    sorted_units = np.repeat(range(len(unit_sizes)), unit_sizes)
    sampling_units = np.random.default_rng(0).permutation(sorted_units)
    targets = problem.targets

    ridge_fits = fit_exact_regressions(problem.references, problem.y, sampling_units)

    for kernel_matrix, ridge, fit in iter_ridge_fits(problem.references, ridge_fits):
        expected = predict_by_kernel_ridge(kernel_matrix, targets, ridge, ALL_SAMPLES)
        fitted_values = kernel_matrix @ fit.coefficients + fit.intercept
        assert_allclose(fitted_values, expected, atol=1e-7)
        assert_allclose(fit.explained_scatter, targets.T @ expected, atol=1e-7)
        for unit_index in (0, 1, 5):
            is_held_out = sampling_units == unit_index
            expected = predict_by_kernel_ridge(
                kernel_matrix, targets, ridge, ~is_held_out
            )
            predictions = fit.held_out_predictions[is_held_out]
            assert_allclose(predictions, expected[is_held_out], atol=1e-6)


def test_fit_low_rank_regressions_with_all_references_matches_refits(problem):
    fold_indices = ALL_SAMPLES % 5
    held_out_indices = np.array([7, 0, 12, 2, 1, 3, 4])
    targets = problem.targets

    ridge_fits = fit_low_rank_regressions(
        problem.kernel_set,
        problem.references,
        coordinates=problem.X,
        labels=problem.y,
        fold_indices=fold_indices,
        held_out_indices=held_out_indices,
    )

    is_in_fold = fold_indices[held_out_indices] == 2
    for kernel_matrix, ridge, fit in iter_ridge_fits(problem.references, ridge_fits):
        expected = predict_by_kernel_ridge(kernel_matrix, targets, ridge, ALL_SAMPLES)
        fitted_values = kernel_matrix @ fit.coefficients + fit.intercept
        assert_allclose(fitted_values, expected, atol=1e-5)
        expected = predict_by_kernel_ridge(
            kernel_matrix, targets, ridge, fold_indices != 2
        )
        predictions = fit.held_out_predictions[is_in_fold]
        assert_allclose(predictions, expected[[7, 12, 2]], atol=1e-5)


def test_fit_optimal_scoring_of_linear_regression_equals_lda():
    y = np.repeat([0, 1, 2], [3000, 1000, 2000])
    X = np.random.default_rng(0).normal(size=(6000, 3)) + 2.0 * y[:, None] * [1, 0, 0]
    targets = np.eye(3)[y] - np.bincount(y) / 6000
    fitted_values = LinearRegression().fit(X, targets).predict(X)
    # The regression alone masks the middle class.
    assert np.mean(fitted_values[y == 1].argmax(axis=1) == 1) < 0.2

    calibration = fit_optimal_scoring(
        explained_scatters=(targets.T @ fitted_values)[None],
        class_sizes=np.bincount(y),
        held_out_predictions=fitted_values[None],
        held_out_labels=y,
        n_sampling_units=6000,
    )

    log_odds = fitted_values @ calibration.weights[0] + calibration.intercepts[0]
    lda = LinearDiscriminantAnalysis(priors=[1 / 3] * 3).fit(X, y)
    assert_allclose(softmax(log_odds, axis=1), lda.predict_proba(X), atol=0.02)


@pytest.mark.parametrize(("n_scans", "noise_std"), [(2, 0), (2, 0.01), (1, 0.01)])
def test_find_repeated_scans_recovers_subjects(n_scans, noise_std):
    X, y = make_gaussian_samples(40, 30)
    subject_indices = np.tile(np.arange(40), n_scans)
    noise = noise_std * np.random.default_rng(0).normal(size=(40 * n_scans, 30))
    scans = X[subject_indices] + noise

    squared_dists = cdist(scans, scans, "sqeuclidean")
    sample_pairs = find_repeated_scans(squared_dists, y[subject_indices])

    sampling_units = merge_sampling_units(sample_pairs, np.arange(len(scans)))
    assert_array_equal(sampling_units, subject_indices)
