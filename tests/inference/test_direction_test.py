"""direction_permutation_test: its statistics, error rates, and invariances."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from geomstats.geometry.hypersphere import Hypersphere
from geomstats.geometry.nfold_manifold import NFoldManifold
from joblib import parallel_config
from scipy.spatial.transform import Rotation
from sklearn.base import clone
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVR
from spaces import ESTIMATORS
from threadpoolctl import ThreadpoolController, threadpool_limits

import geomstats_msvm as gm
from geomstats_msvm import (
    GeodesicMeanDifference,
    TangentCoordinates,
    TangentDWD,
    direction_permutation_test,
    make_gaussian_classes,
    make_sphere_classes,
)
from geomstats_msvm.design.study_design import StudyDesign
from geomstats_msvm.design.testability import build_class_term
from geomstats_msvm.inference import parallel
from geomstats_msvm.inference.gaps import HeldOutGap

SPACE = NFoldManifold(Hypersphere(2), 10)


run_training_test = partial(direction_permutation_test, statistic="training")


def list_permuted_labels(X, y, n_permutations, seed):
    """Return the true labels, then those that the test uses for each permutation."""
    term = build_class_term(StudyDesign(X, y))
    observation_labels = term.columns.argmax(axis=1)
    permutations = term.generate_permutations(n_permutations, seed)
    return observation_labels[permutations][:, term.observation_indices]


def compute_residuals(values, covariates):
    design_matrix = np.column_stack([np.ones(len(values)), covariates])
    return values - design_matrix @ np.linalg.lstsq(design_matrix, values)[0]


@pytest.mark.parametrize("n_covariates", [0, 2])
def test_held_out_statistic_is_studentised_gap_of_held_out_scores(n_covariates):
    X, y = make_gaussian_classes((10, 21), 40, 0.3, random_state=0)
    Z = np.random.default_rng(0).normal(y[:, None], size=(31, n_covariates))
    covariates = Z if n_covariates else None
    design = StudyDesign(X, y, covariates=covariates)
    term = build_class_term(design)
    folds = HeldOutGap(TangentDWD(), X, design, term).folds[term.observation_indices]
    products = np.empty(31)
    clusters = np.arange(31)
    for fold in set(folds):
        is_held_out = folds == fold
        class_counts = np.bincount(y[is_held_out])
        if (
            len(set(folds)) == 10
            and class_counts.min() == 1
            and class_counts.max() >= 3
        ):
            clusters[is_held_out] = 31 + fold
        model = TangentDWD().fit(
            compute_residuals(X[~is_held_out], Z[~is_held_out]), y[~is_held_out]
        )
        scores = compute_residuals(
            model.decision_function(X[is_held_out]), Z[is_held_out]
        )
        products[is_held_out] = (
            compute_residuals(y[is_held_out], Z[is_held_out]) * scores
        )
    result = direction_permutation_test(
        TangentDWD(), X, y, 1, random_state=0, covariates=covariates
    )
    expected = products.sum() / np.linalg.norm(np.bincount(clusters, products))
    assert result.statistic == pytest.approx(expected, rel=1e-3)


def test_tangent_shortcut_matches_refitting_the_model_in_flat_space():
    X, y = make_gaussian_classes((12, 14), 30, 0.3, random_state=0)
    design = {"groups": np.arange(26) % 2, "covariates": np.cos(np.arange(26))}
    model = GeodesicMeanDifference()
    pipeline = make_pipeline(StandardScaler(with_std=False), model)
    tangent_result = direction_permutation_test(
        model, X, y, 9, random_state=0, **design
    )
    refitted_result = direction_permutation_test(
        pipeline, X, y, 9, random_state=0, **design
    )
    np.testing.assert_allclose(
        refitted_result.null_distribution, tangent_result.null_distribution, 1e-6
    )


def compute_rejection_rate(simulate_study, n_studies=100, **options):
    """Return the fraction of simulated studies that reject at the 10% level."""
    p_values = []
    for seed in range(n_studies):
        X, y, design = simulate_study(np.random.default_rng(seed))
        result = direction_permutation_test(
            GeodesicMeanDifference(), X, y, 9, random_state=seed, **design, **options
        )
        p_values.append(result.p_value)
    return np.mean(np.array(p_values) <= 0.1)


def test_unequal_variances_inflate_only_the_training_statistic():
    def simulate_study(rng):
        X, y = make_gaussian_classes((8, 20), 200, 0.0, (3, 1), random_state=rng)
        return X, y, {}

    assert 0.03 < compute_rejection_rate(simulate_study) < 0.18
    assert compute_rejection_rate(simulate_study, 20, statistic="training") > 0.9


def test_held_out_statistic_of_tiny_class_ignores_variance_of_large_class():
    y = np.repeat([0, 1], [3, 30])
    statistics = []
    X = np.random.default_rng(0).normal(size=(33, 50)) + 3 * (y == 0)[:, None]
    for noise_scale in (1, 0.01):
        X_rescaled = np.where(y[:, None] == 1, noise_scale * X, X)
        result = direction_permutation_test(GeodesicMeanDifference(), X_rescaled, y, 1)
        statistics.append(result.statistic)
    # Three equal products give √3, and the other class adds a third to their squares.
    assert statistics == pytest.approx([1.1 * np.sqrt(3 / (4 / 3))] * 2, rel=0.01)


def test_direction_permutation_test_keeps_level_with_confounder_and_rescans():
    def simulate_study(rng):
        X, y = make_gaussian_classes((12, 12), 50, 0.0, random_state=rng)
        age = rng.normal(1.5 * y)
        subjects = np.repeat(np.arange(24), 2)
        X = (X + age[:, None])[subjects] + 0.1 * rng.normal(size=(48, 50))
        return X, y[subjects], {"covariates": age[subjects], "subjects": subjects}

    def simulate_unadjusted_study(rng):
        X, y, _ = simulate_study(rng)
        return X, y, {}

    assert 0.03 < compute_rejection_rate(simulate_study) < 0.18
    assert compute_rejection_rate(simulate_unadjusted_study, 20) > 0.9


@pytest.mark.parametrize("estimator_class", [TangentDWD, gm.ManifoldDWD])
def test_direction_permutation_test_adjusts_for_covariate_on_curved_space(
    estimator_class,
):
    def compute_statistic(gap, is_adjusted):
        X, y = make_sphere_classes((15, 15), 10, gap, 0.01, random_state=0)
        age = np.random.default_rng(0).normal(2 * y)
        rotations = Rotation.from_rotvec(np.outer(age, [0.1] * 3)).as_matrix()
        return direction_permutation_test(
            estimator_class(SPACE),
            X @ rotations,
            y,
            1,
            random_state=0,
            covariates=age if is_adjusted else None,
        ).statistic

    assert compute_statistic(gap=0, is_adjusted=True) < 2
    assert compute_statistic(gap=0, is_adjusted=False) > 2.5
    assert compute_statistic(gap=0.4, is_adjusted=True) > 2.5


def test_direction_test_result_of_nearest_mean_matches_distance_between_means():
    X, y = make_gaussian_classes((6, 9), 20, 0.3, random_state=0)
    result = run_training_test(GeodesicMeanDifference(), X, y, 99, random_state=0)
    gaps = np.array(
        [
            np.linalg.norm(X[labels == 1].mean(axis=0) - X[labels == 0].mean(axis=0))
            for labels in list_permuted_labels(X, y, 99, 0)
        ]
    )
    assert result.statistic == pytest.approx(gaps[0])
    np.testing.assert_allclose(result.null_distribution, gaps[1:])
    assert result.p_value == pytest.approx(np.mean(gaps >= gaps[0]))
    assert result.z_score == pytest.approx((gaps[0] - gaps[1:].mean()) / gaps[1:].std())


def test_training_statistic_of_three_classes_is_mean_gap_over_pairs():
    X, y = make_gaussian_classes((5, 7, 9), 8, 0.5, random_state=0)
    model = TangentDWD(C="scale")
    scores = clone(model).fit(X, y).decision_function(X)
    gaps = [
        (scores[:, b] - scores[:, a])[y == b].mean()
        - (scores[:, b] - scores[:, a])[y == a].mean()
        for a, b in [(0, 1), (0, 2), (1, 2)]
    ]
    result = run_training_test(model, X, y, 1)
    assert result.statistic == pytest.approx(np.mean(gaps), rel=1e-5)


@pytest.mark.parametrize("sizes", [(6, 9), (5, 6, 7)])
@pytest.mark.parametrize("estimator_class", ESTIMATORS)
def test_direction_permutation_test_detects_difference_with_every_classifier(
    estimator_class, sizes
):
    X, y = make_sphere_classes(sizes, 10, 0.5, random_state=0)
    model = estimator_class(SPACE)
    result = direction_permutation_test(model, X, y, 9, random_state=0)
    assert isinstance(result, gm.DirectionTestResult)
    assert result.p_value == 0.1
    assert result.statistic > 3
    assert not hasattr(model, "classes_")


@pytest.mark.parametrize(
    "estimator_class", [GeodesicMeanDifference, gm.TangentSVM, gm.ManifoldDWD]
)
def test_training_statistic_ties_for_true_and_swapped_labels(estimator_class):
    X, y = make_sphere_classes((4, 4), 10, 0.8, random_state=0)
    permuted_labels = list_permuted_labels(X, y, 69, 1)
    is_identity = (permuted_labels == y).all(axis=1)
    is_swapped = (permuted_labels != y).all(axis=1)
    assert is_identity[1:].any()
    assert is_swapped.any()
    result = run_training_test(estimator_class(SPACE), X, y, 69, random_state=1)
    assert result.p_value == pytest.approx(np.mean(is_identity | is_swapped))


@pytest.mark.parametrize(
    "test_function", [run_training_test, direction_permutation_test]
)
def test_direction_permutation_test_gives_only_ties_on_regular_simplex(test_function):
    X = np.linalg.qr(np.random.default_rng(0).normal(size=(8, 8)))[0]
    result = test_function(
        TangentDWD(C="scale", select_factors=False), X, [0] * 3 + [1] * 5, 30
    )
    assert (result.p_value, result.z_score) == (1, 0)


def test_direction_permutation_test_is_invariant_to_order_names_units_and_jobs():
    X, y = make_gaussian_classes((7, 10), 30, 0.2, random_state=0)
    order = np.random.default_rng(0).permutation(len(y))
    expected = direction_permutation_test(TangentDWD(), X, y, 30, random_state=3)
    actual = direction_permutation_test(
        TangentDWD(),
        1e-9 * X[order],
        np.array(["patient", "control"])[y[order]],
        30,
        n_jobs=2,
        random_state=3,
    )
    assert expected.p_value == actual.p_value
    np.testing.assert_allclose(
        expected.null_distribution, actual.null_distribution, 1e-5
    )


def test_direction_permutation_test_with_pairs_detects_masked_difference():
    X, y = make_gaussian_classes((10, 10), 20, 1.0, random_state=0)
    subjects = np.tile(np.arange(10), 2)
    X += 10 * np.random.default_rng(1).normal(size=(10, 20))[subjects]
    model = GeodesicMeanDifference()
    unpaired = direction_permutation_test(model, X, y, 199, random_state=0)
    paired = direction_permutation_test(
        model, X, y, 199, groups=subjects, random_state=0
    )
    assert unpaired.p_value > 0.5
    assert paired.p_value <= 0.02


def test_direction_permutation_test_refits_supervised_steps():
    X, y = make_sphere_classes((8, 8), 10, 0.0, random_state=0)
    model = make_pipeline(
        TangentCoordinates(SPACE), SelectKBest(k=3), GeodesicMeanDifference()
    )
    result = run_training_test(model, X, y, 5, random_state=0)
    permuted_labels = list_permuted_labels(X, y, 5, 0)
    for labels, gap in zip(permuted_labels[1:], result.null_distribution, strict=True):
        scores = clone(model).fit(X, labels).decision_function(X)
        assert gap == pytest.approx(
            scores[labels == 1].mean() - scores[labels == 0].mean()
        )


def test_direction_permutation_test_fits_label_free_alignment_once(monkeypatch):
    X, y = gm.make_ellipsoids((5, 6), random_state=0)
    X[..., :3] += np.random.default_rng(0).normal(size=(11, 1, 3))
    space = gm.MRepSpace.from_samples(X)
    model = make_pipeline(gm.MedialAlignment(space), TangentDWD(space))
    expected = []
    for labels in list_permuted_labels(X, y, 3, 0):
        scores = clone(model).fit(X, labels).decision_function(X)
        expected.append(scores[labels == 1].mean() - scores[labels == 0].mean())
    monkeypatch.delattr(type(model), "fit")
    result = run_training_test(model, X, y, 3, random_state=0)
    np.testing.assert_allclose([result.statistic, *result.null_distribution], expected)


def test_direction_permutation_test_shows_progress_only_for_long_runs(
    capsys, monkeypatch
):
    X, y = make_gaussian_classes((4, 4), 3, random_state=0)
    run_test = partial(direction_permutation_test, GeodesicMeanDifference(), X, y, 7)
    monkeypatch.setattr(parallel, "_PROGRESS_DELAY_SECONDS", 1e6)
    run_test()
    monkeypatch.setattr(parallel, "_PROGRESS_DELAY_SECONDS", 0)
    run_test(verbose=False)
    assert capsys.readouterr().err == ""
    run_test()
    assert "7/7" in capsys.readouterr().err


@pytest.mark.parametrize("model", [SVR(), SPACE, TangentDWD, make_pipeline(SVR())])
def test_direction_permutation_test_rejects_non_classifiers(model):
    X, y = make_gaussian_classes((4, 4), 3, random_state=0)
    with pytest.raises(ValueError, match="model must be a classifier"):
        direction_permutation_test(model, X, y)


@pytest.mark.parametrize(
    "model", [TangentDWD(SPACE), make_pipeline(TangentCoordinates(SPACE), TangentDWD())]
)
@pytest.mark.parametrize(
    "function",
    [
        direction_permutation_test,
        gm.factor_permutation_test,
        gm.out_of_fold_scores,
        gm.estimate_performance,
        gm.sampling_variation,
        gm.high_dimension_diagnostic,
    ],
)
def test_inference_names_invalid_sample_by_original_index(function, model):
    X, y = make_sphere_classes((6, 6), 10, random_state=0)
    X[11, 0] *= -2
    with pytest.raises(ValueError, match="sample 11,"):
        function(model, X, y)


def test_direction_permutation_test_keeps_level_for_order_dependent_model():
    def add_row_number(X):
        return np.column_stack([X, np.arange(len(X))])

    model = make_pipeline(
        StandardScaler(), FunctionTransformer(add_row_number), GeodesicMeanDifference()
    )
    X, y = make_gaussian_classes((10, 10), 5, 0.0, random_state=0)
    assert direction_permutation_test(model, X, y, 39, random_state=0).p_value > 0.05


@pytest.mark.parametrize(
    "test_function", [direction_permutation_test, gm.factor_permutation_test]
)
def test_permutation_tests_warn_with_name_of_stray(test_function):
    X, y = make_gaussian_classes((10, 10), 30, random_state=0)
    X[13, 2] = 9999
    labels = pd.Series(y, [f"sub-{index}" for index in range(20)])
    with pytest.warns(UserWarning, match="sub-13"):
        result = test_function(GeodesicMeanDifference(), X, labels, 3)
    assert result.screening.outliers.tolist() == [13]


@pytest.mark.parametrize(
    "test_function", [direction_permutation_test, gm.factor_permutation_test]
)
def test_permutation_tests_match_under_multiprocessing_backend(test_function):
    X, y = make_gaussian_classes((6, 6), 5, random_state=0)
    with parallel_config(backend="multiprocessing"):
        parallel_result = test_function(
            TangentDWD(), X, y, 49, n_jobs=2, random_state=0
        )
    serial_result = test_function(TangentDWD(), X, y, 49, random_state=0)
    np.testing.assert_allclose(
        parallel_result.null_distribution, serial_result.null_distribution
    )


def test_direction_permutation_test_limits_blas_to_one_thread():
    thread_counts = set()

    class ThreadCountingDWD(TangentDWD):
        def mean_decisions(self, X):
            blas = ThreadpoolController().select(user_api="blas")
            thread_counts.update(
                library.num_threads for library in blas.lib_controllers
            )
            return super().mean_decisions(X)

    X = np.random.default_rng(0).normal(size=(10, 3))
    y = np.arange(10) % 2
    with threadpool_limits(2):
        direction_permutation_test(ThreadCountingDWD(), X, y, 19)
    assert thread_counts == {1}


def test_direction_permutation_test_uses_subclass_fit_and_class_weight():
    X, y = make_gaussian_classes((8, 20), 6, 0.5, random_state=0)

    class FailingDWD(TangentDWD):
        def fit(self, X, y):
            raise RuntimeError("no fit")

    with pytest.raises(RuntimeError, match="no fit"):
        direction_permutation_test(FailingDWD(), X, y, 19)
    weighted = direction_permutation_test(
        TangentDWD(class_weight={0: 30, 1: 1}), X, y, 1
    )
    balanced = direction_permutation_test(TangentDWD(), X, y, 1)
    assert weighted.statistic != pytest.approx(balanced.statistic, rel=1e-3)


def test_held_out_statistic_is_independent_of_random_state():
    X, y = make_gaussian_classes((9, 9), 30, 0.3, random_state=0)
    results = [
        direction_permutation_test(TangentDWD(), X, y, 1, random_state=seed)
        for seed in range(3)
    ]
    assert len({result.statistic for result in results}) == 1
