"""In flat space the classifiers are the ordinary SVM and DWD."""

from typing import NamedTuple

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.svm import SVC
from spaces import ESTIMATORS, make_gaussian_samples

import geomstats_msvm as gm

SVM_CLASSES = [gm.TangentSVM, gm.IterativeTangentSVM, gm.ManifoldSVM]
DWD_CLASSES = [gm.TangentDWD, gm.IterativeTangentDWD, gm.ManifoldDWD]
SIZES = [(41, 3), (25, 60)]


def make_published(estimator_class, **parameters):
    """Return the classifier as published: no class weights, debiasing or shrinkage."""
    model = estimator_class(class_weight=None, debias=False).set_params(**parameters)
    if hasattr(model, "shrinkage"):
        model.set_params(shrinkage=0.0)
    return model


def compute_svc_distances(X, y, sample_weight=None, **parameters):
    svc = SVC(kernel="linear", tol=1e-10, **parameters).fit(X, y, sample_weight)
    return svc.decision_function(X) / np.linalg.norm(svc.coef_)


class ConvexSolution(NamedTuple):
    scores: np.ndarray
    objective: float


def solve_with_cvxpy(X, y, C, power=None, weights=None):
    """Solve the SVM (power=None) or DWD problem as a cone program.

    The DWD loss V(u) is the minimum over slack of slack + c / (u + slack)^power.
    """
    n_samples, n_features = X.shape
    n_classes = y.max() + 1
    normals = cp.Variable((n_features, n_classes))
    intercepts = cp.Variable((1, n_classes))
    scores = X @ normals + np.ones((n_samples, 1)) @ intercepts
    sample_indices, competing_classes = np.nonzero(y[:, None] != np.arange(n_classes))
    true_scores = scores[sample_indices, y[sample_indices]]
    margins = true_scores - scores[sample_indices, competing_classes]
    if power is None:
        losses = cp.pos(1 - margins)
    else:
        slack = cp.Variable(len(sample_indices), nonneg=True)
        tail_coefficient = power**power / (power + 1) ** (power + 1)
        losses = slack + tail_coefficient * cp.power(margins + slack, -power)
    if weights is None:
        weights = np.ones(n_samples)
    costs = C * weights[sample_indices]
    problem = cp.Problem(cp.Minimize(cp.sum_squares(normals) + costs @ losses))
    problem.solve(cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-10)

    weight_norm = np.sqrt(2 * np.sum(normals.value**2) / (n_classes - 1))
    centred_scores = scores.value - scores.value.mean(axis=1, keepdims=True)
    return ConvexSolution(
        scores=centred_scores / (weight_norm or 1), objective=problem.value
    )


@pytest.mark.parametrize("C", [0.5, 10.0, 1000.0])
@pytest.mark.parametrize(("n_samples", "dim"), SIZES)
@pytest.mark.parametrize("estimator_class", SVM_CLASSES)
def test_svm_decisions_match_svc(estimator_class, n_samples, dim, C):
    X, y = make_gaussian_samples(n_samples, dim)
    decisions = (
        make_published(estimator_class, C=C).fit(X + 5, y).decision_function(X + 5)
    )
    assert_allclose(decisions, compute_svc_distances(X, y, C=C), atol=1e-4)


@pytest.mark.parametrize("margin", [1e-3, 10.0, "scale"])
def test_manifold_svm_without_shrinkage_is_independent_of_margin(margin):
    X, y = make_gaussian_samples(41, 3)
    model = make_published(gm.ManifoldSVM, C=8.0, margin=margin).fit(X, y)
    assert_allclose(
        model.decision_function(X), compute_svc_distances(X, y, C=8.0), atol=1e-4
    )


@pytest.mark.parametrize("estimator_class", SVM_CLASSES)
@pytest.mark.parametrize("class_weight", [{0: 1.3, 1: 0.8}, None])
def test_svm_sample_and_class_weights_match_svc(estimator_class, class_weight):
    X, y = make_gaussian_samples(41, 3)
    weights = np.random.default_rng(0).uniform(0.2, 3, len(X))
    model = make_published(estimator_class, C=2.0, class_weight=class_weight).fit(
        X, y, weights
    )
    expected = compute_svc_distances(X, y, weights, C=2.0, class_weight=class_weight)
    assert_allclose(model.decision_function(X), expected, atol=1e-4)


def test_tangent_svm_centres_undetermined_intercept_like_svc():
    X, y = make_gaussian_samples(20, 3)
    decisions = make_published(gm.TangentSVM, C=0.01).fit(X, y).decision_function(X)
    assert_allclose(decisions, compute_svc_distances(X, y, C=0.01), atol=1e-4)


@pytest.mark.parametrize(
    ("C", "power"), [(1.0, 1.0), (100.0, 1.0), (10.0, 0.5), (10.0, 3.0)]
)
@pytest.mark.parametrize(("n_samples", "dim"), SIZES)
def test_dwd_decisions_match_cone_program(n_samples, dim, C, power):
    X, y = make_gaussian_samples(n_samples, dim)
    scores = solve_with_cvxpy(X, y, C, power).scores
    for estimator_class in DWD_CLASSES:
        decisions = (
            make_published(estimator_class, C=C, power=power)
            .fit(X, y)
            .decision_function(X)
        )
        assert_allclose(decisions, scores[:, 1] - scores[:, 0], atol=1e-4)


@pytest.mark.parametrize(("n_samples", "dim"), [(40, 2), (24, 30)])
@pytest.mark.parametrize(
    ("estimator_classes", "power"), [(SVM_CLASSES[:2], None), (DWD_CLASSES[:2], 1.0)]
)
def test_joint_fit_of_four_classes_matches_cone_program(
    n_samples, dim, estimator_classes, power
):
    X, y = make_gaussian_samples(n_samples, dim, n_classes=4)
    scores, objective = solve_with_cvxpy(X, y, 5.0, power)
    for estimator_class in estimator_classes:
        model = make_published(estimator_class, C=5.0).fit(X, y)
        assert_allclose(model.decision_function(X), scores, atol=1e-4)
        assert_allclose(model.objective_, objective, rtol=1e-6)


@pytest.mark.parametrize("estimator_class", [gm.TangentSVM, gm.TangentDWD])
def test_tangent_svm_and_tangent_dwd_converge_at_huge_C(estimator_class):
    X, y = make_gaussian_samples(200, 5, class_separation=0.5)
    large_C_model = make_published(estimator_class, C=1e7).fit(X, y)
    huge_C_model = make_published(estimator_class, C=1e9).fit(X, y)
    assert_allclose(
        large_C_model.decision_function(X), huge_C_model.decision_function(X), atol=1e-4
    )


@pytest.mark.parametrize("estimator_class", ESTIMATORS)
def test_debias_offset_on_regular_simplex_equals_squared_error_of_means(
    estimator_class,
):
    y = np.repeat([0, 1], [3, 11])
    X = np.column_stack([np.diag(np.where(y, 1.0, 1.7)), 0.8 * y])
    options = (
        {}
        if estimator_class is gm.GeodesicMeanDifference
        else {"select_factors": False}
    )
    biased_model = estimator_class(debias=False, **options).fit(X, y)
    debiased_model = estimator_class(debias=True, **options).fit(X, y)

    class_means = np.array([X[y == label].mean(axis=0) for label in (0, 1)])
    squared_errors = [
        X[y == label].var(axis=0, ddof=1).sum() / np.sum(y == label) for label in (0, 1)
    ]
    squared_separation = np.sum((class_means[1] - class_means[0]) ** 2)
    slope = np.diff(biased_model.decision_function(class_means))[0] / squared_separation
    shift = debiased_model.decision_function(X) - biased_model.decision_function(X)
    expected_shift = slope * (squared_errors[1] - squared_errors[0]) / 2
    assert_allclose(shift, expected_shift, rtol=1e-6)


def test_geodesic_mean_difference_class_weights_act_as_priors():
    X, y = np.array([[-2.0], [0.0], [3.0], [5.0]]), [0, 0, 1, 1]
    model = gm.GeodesicMeanDifference(class_weight={1: np.e}).fit(X, y)
    # Unit variance and means 5 apart: odds of e move the boundary by 1/5.
    assert_allclose(model.decision_function([[1.5]]), 0.2)


@pytest.mark.parametrize("estimator_class", [gm.TangentSVM, gm.ManifoldDWD])
def test_auto_C_finds_low_variance_signal_that_scale_C_misses(estimator_class):
    rng = np.random.default_rng(0)
    y = np.arange(2100) % 2
    X = rng.normal(size=(2100, 6)) * [1, 30, 30, 30, 30, 30]
    X[:, 0] += 3 * y
    auto_model = estimator_class(C="auto").fit(X[:100], y[:100])
    scale_model = estimator_class(C="scale").fit(X[:100], y[:100])
    auto_accuracy = auto_model.score(X[100:], y[100:])
    assert auto_accuracy > 0.88
    assert auto_accuracy > scale_model.score(X[100:], y[100:]) + 0.1
    assert_allclose(scale_model.C_, 10 / X[:100].var(axis=0).sum())


@pytest.mark.parametrize(
    "estimator_class", [gm.TangentSVM, gm.IterativeTangentSVM, gm.IterativeTangentDWD]
)
@pytest.mark.parametrize("heavy_class", [0, 1])
def test_dominant_class_weight_makes_predictions_constant(estimator_class, heavy_class):
    X, y = make_gaussian_samples(41, 3, class_separation=0.3)
    model = make_published(estimator_class, C=2.0, class_weight={heavy_class: 1e4}).fit(
        X, y
    )
    assert np.all(model.predict(X) == heavy_class)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("seed", range(8))
def test_auto_C_is_independent_of_sample_order(n_classes, seed):
    X, y = make_gaussian_samples(24, 20, n_classes, class_separation=0.0, seed=seed)
    model = gm.TangentDWD().fit(X, y)
    reversed_model = gm.TangentDWD().fit(X[::-1], y[::-1])
    assert_allclose(model.C_, reversed_model.C_, rtol=1e-7)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("seed", range(30))
def test_tangent_objective_matches_cone_program_on_imbalanced_problems(seed):
    rng = np.random.default_rng(seed)
    n_classes = rng.choice([2, 2, 3, 5])
    dim = rng.choice([1, 3, 40])
    X, y = make_gaussian_samples(31, dim, n_classes, rng.choice([0.3, 3]), seed)
    X *= np.exp(rng.normal(size=dim))
    weights = np.exp(2 * rng.normal(size=n_classes))[y]
    C = 10 ** rng.uniform(-3, 4)
    for estimator_class, power in ((gm.TangentSVM, None), (gm.TangentDWD, 1.0)):
        model = make_published(estimator_class, C=C).fit(X, y, weights)
        assert_allclose(
            model.objective_,
            solve_with_cvxpy(X, y, C, power, weights).objective,
            rtol=1e-5,
        )


@pytest.mark.parametrize("estimator_class", DWD_CLASSES[:2])
def test_dwd_converges_with_large_class_weight(estimator_class):
    X, y = make_gaussian_samples(41, 3, class_separation=0.3)
    scores = solve_with_cvxpy(
        X, y, C=2.0, power=1.0, weights=np.where(y, 30.0, 1.0)
    ).scores
    model = make_published(estimator_class, C=2.0, class_weight={1: 30.0}).fit(X, y)
    assert_allclose(model.decision_function(X), scores[:, 1] - scores[:, 0], atol=1e-4)
