"""The classifiers on curved spaces, checked against geomstats' distances."""

from functools import partial
from itertools import combinations, permutations

import numpy as np
import pytest
from autograd import grad
from autograd import numpy as anp
from geomstats.datasets.utils import load_hands
from geomstats.geometry.hypersphere import Hypersphere
from geomstats.geometry.spd_matrices import SPDMatrices
from numpy.testing import assert_allclose
from scipy.linalg import expm
from scipy.optimize import minimize_scalar
from scipy.stats import special_ortho_group
from sklearn.exceptions import ConvergenceWarning
from spaces import (
    ESTIMATORS,
    make_kendall_space,
    make_mrep_samples,
    make_spd_samples,
    make_sphere_samples,
)

import geomstats_msvm as gm

INTRINSIC_CLASSES = [gm.ManifoldSVM, gm.ManifoldDWD]


def compute_objective(model, squared_dist, control_points, X, y, class_means):
    """Evaluate the formula in the docstrings of ManifoldSVM and ManifoldDWD."""
    n_classes = len(class_means)
    margin = model.margin_
    pair_term = sum(
        squared_dist(control_points[a], control_points[b])
        for a, b in combinations(range(n_classes), 2)
    )
    shrinkage_term = sum(
        squared_dist(class_means[label], control_points[label])
        for label in range(n_classes)
    )
    loss_term = 0
    for true_class, competing_class in permutations(range(n_classes), 2):
        members = X[y == true_class]
        class_weight = len(X) / n_classes / len(members)
        true_squared_dists = squared_dist(members, control_points[true_class])
        competing_squared_dists = squared_dist(members, control_points[competing_class])
        margins = (competing_squared_dists - true_squared_dists) / margin
        if isinstance(model, gm.ManifoldSVM):
            losses = anp.maximum(1 - margins, 0)
        else:
            tail_losses = 0.25 / anp.maximum(margins, 0.5)
            losses = anp.where(margins <= 0.5, 1 - margins, tail_losses)
        loss_term = loss_term + class_weight * anp.sum(losses)
    return (
        2 / n_classes * pair_term
        + model.shrinkage * shrinkage_term
        + model.C_ * margin**2 / 2 * loss_term
    )


def compute_class_means(space, X, y):
    return np.array([gm.frechet_mean(space, X[y == label]) for label in np.unique(y)])


@pytest.mark.parametrize("margin", ["auto", "scale"])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("make_samples", "size"),
    [
        (make_sphere_samples, 2),
        (make_sphere_samples, 40),
        (make_spd_samples, 3),
        (make_spd_samples, 8),
    ],
)
@pytest.mark.parametrize("estimator_class", INTRINSIC_CLASSES)
def test_manifold_svm_and_manifold_dwd_control_points_are_local_minima(
    estimator_class, make_samples, size, n_classes, margin
):
    space, X, y = make_samples(31, size, n_classes)
    model = estimator_class(space, margin=margin, multi_class="joint").fit(X, y)
    metric = space.metric
    points = model.control_points_
    class_means = compute_class_means(space, X, y)
    minimum = compute_objective(model, metric.squared_dist, points, X, y, class_means)
    assert_allclose(model.objective_, minimum, rtol=1e-6)
    assert margin == "scale" or model.n_iter_ <= 15
    rng = np.random.default_rng(0)
    for step_size in (1e-1, 1e-2, 1e-3) * 4:
        # Perturb in the span of the data, where the objective changes most.
        coefficient_rows = rng.normal(size=(n_classes, len(X))) / np.sqrt(len(X))
        moved_points = [
            metric.exp(
                step_size * np.tensordot(coefficients, metric.log(X, point), 1), point
            )
            for coefficients, point in zip(coefficient_rows, points, strict=True)
        ]
        assert (
            compute_objective(
                model, metric.squared_dist, moved_points, X, y, class_means
            )
            > minimum
        )


@pytest.mark.parametrize("n_classes", [2, 3])
def test_manifold_dwd_gradient_vanishes_at_solution(n_classes):
    space, X, y = make_sphere_samples(30, 4, n_classes)
    model = gm.ManifoldDWD(space, multi_class="joint").fit(X, y)
    class_means = compute_class_means(space, X, y)

    def compute_ambient_objective(vectors):
        points = vectors / anp.sqrt(anp.sum(vectors**2, axis=1, keepdims=True))
        return compute_objective(
            model,
            lambda a, b: anp.arccos(anp.dot(a, b)) ** 2,
            points,
            X,
            y,
            class_means,
        )

    initial_gradient_norm = np.linalg.norm(
        grad(compute_ambient_objective)(class_means + 1e-3)
    )
    assert (
        np.linalg.norm(grad(compute_ambient_objective)(model.control_points_))
        < 1e-4 * initial_gradient_norm
    )


@pytest.mark.parametrize("estimator_class", INTRINSIC_CLASSES)
@pytest.mark.parametrize("make_samples", [make_sphere_samples, make_spd_samples])
def test_large_shrinkage_moves_control_points_to_class_means(
    estimator_class, make_samples
):
    space, X, y = make_samples(30, 3, 3)
    model = estimator_class(space, shrinkage=1e8).fit(X, y)
    assert_allclose(model.control_points_, compute_class_means(space, X, y), atol=1e-5)


def test_manifold_dwd_without_shrinkage_stops_diverging_points_on_sphere():
    space, X, y = make_sphere_samples(30, 2, scale=0.2)
    with pytest.warns(ConvergenceWarning, match="move away from the data"):
        model = gm.ManifoldDWD(space, shrinkage=0.0).fit(X, y)
    assert space.metric.dist(model.control_points_, gm.frechet_mean(space, X)).max() < 1


@pytest.mark.parametrize(
    "estimator_class", [*INTRINSIC_CLASSES, gm.IterativeTangentSVM]
)
def test_fit_warns_at_caller_when_max_iter_is_reached(estimator_class):
    space, X, y = make_sphere_samples(30, 2)
    with pytest.warns(ConvergenceWarning, match="max_iter") as caught_warnings:
        estimator_class(space, max_iter=1).fit(X, y)
    assert caught_warnings[0].filename == __file__


@pytest.mark.parametrize("estimator_class", INTRINSIC_CLASSES)
def test_default_control_points_stay_near_class_means_of_hand_shapes(estimator_class):
    X, y, _ = load_hands()
    space = make_kendall_space(22, 3)
    model = estimator_class(space).fit(X, y)
    class_means = compute_class_means(space, X, y)
    class_separation = space.metric.dist(class_means[0], class_means[1])
    assert (
        space.metric.dist(model.control_points_, class_means).max() < class_separation
    )
    sides = model.separating_geodesic().project(X) > 0
    assert np.mean(sides == model.predict(X)) > 0.95


def make_rotated_samples(n_classes):
    space, X, y = make_sphere_samples(24, 3, n_classes)
    return space, X, X @ special_ortho_group.rvs(4, random_state=0), y


def make_congruent_samples(size, n_classes):
    space, X, y = make_spd_samples(24, size, n_classes)
    mixing_matrix = 1e-13 * np.random.default_rng(0).normal(size=(size, size))
    return space, X, mixing_matrix @ X @ mixing_matrix.T, y


def make_reposed_landmarks(n_classes):
    rng = np.random.default_rng(0)
    y = np.arange(24) % n_classes
    X = rng.normal(size=(6, 3)) + 0.2 * rng.normal(size=(n_classes, 6, 3))[y]
    X += 0.2 * rng.normal(size=X.shape)
    rotations = special_ortho_group.rvs(3, size=24, random_state=0)
    return (
        make_kendall_space(6, 3),
        X,
        40 * X @ rotations + rng.normal(size=(24, 1, 3)),
        y,
    )


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "make_samples",
    [
        make_rotated_samples,
        partial(make_congruent_samples, 3),
        partial(make_congruent_samples, 5),
        make_reposed_landmarks,
    ],
)
@pytest.mark.parametrize("estimator_class", ESTIMATORS)
def test_decision_function_is_invariant_to_isometry_order_and_label_names(
    estimator_class, make_samples, n_classes
):
    space, X, moved_points, y = make_samples(n_classes)
    expected = estimator_class(space).fit(X, y).decision_function(X)
    order = np.random.default_rng(0).permutation(len(X))
    reversed_labels = np.array(["z", "y", "x"])[y]
    actual = (
        estimator_class(space)
        .fit(moved_points[order], reversed_labels[order])
        .decision_function(moved_points)
    )
    # The new names reverse the order of the classes.
    actual = -actual if n_classes == 2 else actual[:, ::-1]
    assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize("estimator_class", ESTIMATORS)
def test_decision_function_scales_with_units_of_medial_models(estimator_class):
    _, X, y = make_mrep_samples(20, 3)
    X_scaled = X * np.repeat([1e-9, 1], [4, 6])
    expected = (
        estimator_class(gm.MRepSpace.from_samples(X)).fit(X, y).decision_function(X)
    )
    actual = estimator_class(gm.MRepSpace).fit(X_scaled, y).decision_function(X_scaled)
    assert_allclose(1e9 * actual, expected, atol=1e-6)


@pytest.mark.parametrize(
    "estimator_class", [gm.IterativeTangentSVM, gm.IterativeTangentDWD]
)
def test_iterative_tangent_svm_and_iterative_tangent_dwd_reach_fixed_point(
    estimator_class,
):
    space, X, y = make_sphere_samples(31, 3)
    model = estimator_class(space, C=5.0, debias=False).fit(X, y)
    midpoint = gm.frechet_mean(space, model.control_points_)
    linear_class = (
        gm.TangentSVM if estimator_class is gm.IterativeTangentSVM else gm.TangentDWD
    )
    linear_model = linear_class(C=5.0, debias=False).fit(
        space.metric.log(X, midpoint), y
    )
    logs = space.metric.log(model.control_points_, midpoint)
    expected = np.linalg.norm(logs, axis=1) * [-1, 1]
    assert_allclose(linear_model.decision_function(logs), expected, atol=1e-5)


@pytest.mark.parametrize(
    "make_samples", [make_sphere_samples, make_spd_samples, make_mrep_samples]
)
@pytest.mark.parametrize("estimator_class", ESTIMATORS)
def test_separating_geodesic_has_unit_speed_and_projects_to_nearest_points(
    estimator_class, make_samples
):
    space, X, y = make_samples(15, 3)
    y[:4] = 0
    model = estimator_class(space).fit(X, y)
    geodesic = model.separating_geodesic()
    scores = np.array([-0.3, 0.0, 0.4])
    points = geodesic.points(scores)
    assert np.all(space.belongs(points, atol=1e-9))
    assert_allclose(space.metric.dist(points[[0, 2]], points[1]), [0.3, 0.4])
    assert_allclose(model.decision_function(points), scores, atol=1e-9)
    assert_allclose(geodesic.project(points), scores, atol=1e-9)
    assert_allclose(model.separating_geodesic(1, 0).points(-scores), points, atol=1e-9)
    if hasattr(model, "control_points_"):
        assert_allclose(
            geodesic.points(geodesic.ends), model.control_points_, atol=1e-9
        )
    for point, score in zip(X[:3], geodesic.project(X[:3]), strict=True):
        nearest_result = minimize_scalar(
            lambda s, point=point: space.metric.squared_dist(point, geodesic.points(s)),
            bounds=(-10, 10) if make_samples is make_spd_samples else (-2.5, 2.5),
            options={"xatol": 1e-9},
        )
        assert_allclose(score, nearest_result.x, atol=1e-6)


def test_separating_geodesic_requires_two_labels_among_three_classes():
    space, X, y = make_sphere_samples(15, 2, 3)
    model = gm.ManifoldDWD(space, multi_class="joint").fit(
        X, np.array(["a", "b", "c"])[y]
    )
    decisions = model.decision_function(model.separating_geodesic("c", "a").points([0]))
    assert_allclose(decisions[0, 0], decisions[0, 2])
    for class_a, class_b in [(None, None), ("a", "a"), ("a", "d")]:
        with pytest.raises(ValueError, match="two different labels"):
            model.separating_geodesic(class_a, class_b)


def test_balance_factors_gives_unit_variance_in_any_units():
    space, X, y = make_mrep_samples(20, 3)
    X[:, 0, :3] = 7.0
    transformer = gm.TangentCoordinates(space, balance_factors=True)
    feature_variances = np.mean(transformer.fit_transform(X) ** 2, axis=0)
    assert_allclose(np.bincount(transformer.factors_, feature_variances), [3, 4, 4])
    X_stretched = X * np.repeat([1e6, 1], [3, 7])
    model = gm.ManifoldDWD(space, balance_factors=True).fit(X, y)
    stretched_model = gm.ManifoldDWD(space, balance_factors=True).fit(X_stretched, y)
    assert_allclose(
        model.decision_function(X),
        stretched_model.decision_function(X_stretched),
        atol=1e-7,
    )
    assert_allclose(model.factor_weights_[5], 1 / np.log(X[:, 1, 3]).var())


@pytest.mark.parametrize("estimator_class", INTRINSIC_CLASSES)
def test_default_geodesic_agrees_with_predictions_on_sphere_example(estimator_class):
    X, y = gm.make_sphere_example(random_state=0)
    model = estimator_class(Hypersphere(2)).fit(X, y)
    sides = model.separating_geodesic().project(X) > 0
    assert np.mean(sides == model.predict(X)) > 0.95


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("estimator_class", INTRINSIC_CLASSES)
def test_solver_rejects_step_to_numerically_singular_matrix(estimator_class):
    space = SPDMatrices(3)
    y = np.arange(30) % 2
    for seed in range(8):
        logs = 3 * np.random.default_rng(seed).normal(size=(30, 3, 3))
        X = expm((logs + logs.mT + y[:, None, None] * np.eye(3)) / 2)
        model = estimator_class(space, C=1e3).fit(X, y)
        assert np.isfinite(model.decision_function(X)).all()
