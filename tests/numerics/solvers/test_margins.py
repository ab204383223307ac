"""Every representation of the margin matrix agrees with the dense matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from spaces import MARGIN_ESTIMATORS, make_gaussian_samples

from geomstats_msvm.numerics.solvers import margins
from geomstats_msvm.numerics.solvers.margins import MarginIndex, make_margin_matrix

N_CLASSES = 4


def build_dense_matrix(features, class_basis, labels):
    def compute_score_row(class_index, sample_index):
        sample_features = features[class_index % len(features), sample_index]
        return np.outer(class_basis[class_index], sample_features).ravel()

    matrix_rows = []
    for sample_index, true_class in enumerate(labels):
        true_row = compute_score_row(true_class, sample_index)
        for class_shift in range(1, N_CLASSES):
            competing_class = (true_class + class_shift) % N_CLASSES
            matrix_rows.append(
                true_row - compute_score_row(competing_class, sample_index)
            )
    return np.array(matrix_rows)


@pytest.mark.parametrize("n_feature_sets", [1, N_CLASSES])
@pytest.mark.parametrize(
    ("n_samples", "dim", "active_fraction", "max_direct_order"),
    [
        pytest.param(8, 12, 1.0, 1500, id="small-dual"),
        pytest.param(60, 3, 1.0, 1500, id="small-primal"),
        pytest.param(900, 9, 1.0, 1500, id="implicit-primal"),
        pytest.param(900, 9, 0.005, 1500, id="implicit-dual"),
        pytest.param(900, 9, 1.0, 10, id="implicit-iterative"),
    ],
)
def test_margin_matrix_products_and_newton_system_match_dense_matrix(
    monkeypatch, n_feature_sets, n_samples, dim, active_fraction, max_direct_order
):
    monkeypatch.setattr(margins, "_MAX_DIRECT_ORDER", max_direct_order)
    monkeypatch.setattr(margins, "_CG_RTOL", 1e-4)
    monkeypatch.setattr(margins, "_CACHE_BLOCK_ENTRIES", 1000)
    rng = np.random.default_rng(0)
    features = rng.normal(size=(n_feature_sets, n_samples, dim))
    class_basis = rng.normal(size=(N_CLASSES, 3))
    labels = np.arange(n_samples) % N_CLASSES
    margin_index = MarginIndex(labels, N_CLASSES)

    matrix = make_margin_matrix(features, class_basis, margin_index, variance=dim)

    dense_matrix = build_dense_matrix(features, class_basis, labels)
    n_margins, n_coefficients = dense_matrix.shape
    vector = rng.normal(size=n_coefficients)
    margin_weights = rng.random(n_margins)
    assert_allclose(matrix.multiply(vector), dense_matrix @ vector, atol=1e-10)
    assert_allclose(
        matrix.multiply_transpose(margin_weights),
        margin_weights @ dense_matrix,
        atol=1e-10,
    )

    curvatures = margin_weights * (rng.random(n_margins) < active_fraction)
    hessian = np.eye(n_coefficients) + dense_matrix.T * curvatures @ dense_matrix
    solution = matrix.solve_newton_system(curvatures, right_hand_side=vector)
    residual_atol = 1e-9 if matrix.uses_direct_solver else 1e-3
    assert_allclose(hessian @ solution, vector, atol=residual_atol)


@pytest.mark.parametrize("estimator_class", MARGIN_ESTIMATORS)
def test_fit_by_conjugate_gradients_matches_direct_solver(monkeypatch, estimator_class):
    X, y = make_gaussian_samples(90, 70, class_separation=0.5)
    expected = estimator_class().fit(X, y).decision_function(X)
    monkeypatch.setattr(margins, "_MAX_DIRECT_ORDER", 5)
    monkeypatch.setattr(margins, "_CACHE_BLOCK_ENTRIES", 1000)
    decisions = estimator_class().fit(X, y).decision_function(X)
    assert_allclose(decisions, expected, atol=1e-5)
