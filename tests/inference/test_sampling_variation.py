"""sampling_variation and out_of_fold_scores agree with explicit refits."""

import numpy as np
import pytest
from geomstats.geometry.hypersphere import Hypersphere
from geomstats.geometry.nfold_manifold import NFoldManifold
from geomstats.geometry.special_orthogonal import SpecialOrthogonal
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, LeaveOneOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from spaces import ESTIMATORS, make_sphere_samples

import geomstats_msvm as gm
from geomstats_msvm.design.resampling import generate_resample_counts
from geomstats_msvm.design.study_design import StudyDesign

TEN_SPHERES = NFoldManifold(Hypersphere(2), 10)


def generate_counts(X, y, n_resamples, leave_out=None):
    """Return the resamples that sampling_variation uses with random_state=0."""
    return generate_resample_counts(StudyDesign(X, y), n_resamples, leave_out, 0)


def compute_mean_difference(X, y):
    return X[y == 1].mean(axis=0) - X[y == 0].mean(axis=0)


def compute_selected_direction(X, y):
    is_selected = SelectKBest(k=5).fit(X, y).get_support()
    mean_difference = compute_mean_difference(X, y) * is_selected
    return mean_difference / np.linalg.norm(mean_difference)


@pytest.mark.parametrize("estimator_class", ESTIMATORS)
def test_sampling_variation_scores_and_shares_support_every_estimator(estimator_class):
    X, y = gm.make_sphere_classes((6, 7, 8), 10, 0.6, 0.01, 2, random_state=0)
    model = estimator_class(TEN_SPHERES)
    held_out_scores = gm.out_of_fold_scores(model, X, y, cv=2, classes=(2, 0))
    assert held_out_scores[y == 2].max() < 0 < held_out_scores[y == 0].min()
    result = gm.sampling_variation(model, X, y, 3, classes=(0, 2), random_state=0)
    assert 0 < result.angles.min() <= result.angles.max() < 0.5
    assert (result.shares[:, :2].sum(axis=1) > 0.8).all()
    assert gm.factor_shares(model.fit(X, y))[:2].sum() > 0.8


def test_sampling_variation_bootstrap_estimates_variance_of_mean():
    X, y = gm.make_gaussian_classes((8, 20), 30, 1.0, (4, 1), random_state=0)
    model = gm.GeodesicMeanDifference()
    result = gm.sampling_variation(model, X, y, n_resamples=300, random_state=0)

    expected_variances = [
        X[y == 0].var(axis=0).sum() / 8,
        X[y == 1].var(axis=0).sum() / 20,
    ]
    assert_allclose(result.variances, expected_variances, rtol=0.1)
    whole_difference = compute_mean_difference(X, y)
    whole_norm = np.linalg.norm(whole_difference)
    assert result.relative_variation == pytest.approx(result.variation / whole_norm**2)

    contrast_weights = generate_counts(X, y, 300) * np.where(y, 1 / 20, -1 / 8)
    resample_differences = contrast_weights @ X
    resample_norms = np.linalg.norm(resample_differences, axis=1)
    cosines = resample_differences @ whole_difference / resample_norms / whole_norm
    assert_allclose(result.angles, np.arccos(cosines))


@pytest.mark.parametrize(
    "space", [TEN_SPHERES, SpecialOrthogonal(3, point_type="vector")]
)
def test_sampling_variation_is_frechet_variance_of_refitted_control_points(space):
    X, y = gm.make_sphere_classes((7, 8), 10, random_state=0)
    if space is not TEN_SPHERES:
        X = 0.1 * gm.make_gaussian_classes((7, 8), 3, 2.0, random_state=0)[0]
    model = gm.ManifoldDWD(space, C="scale")
    result = gm.sampling_variation(model, X, y, 5, leave_out=3, random_state=0)

    resample_masks = generate_counts(X, y, 5, leave_out=3) > 0
    control_points = np.array(
        [model.fit(X[mask], y[mask]).control_points_ for mask in resample_masks]
    )
    expected_variances = []
    for class_points in control_points.swapaxes(0, 1):
        mean_point = gm.frechet_mean(space, class_points)
        squared_distances = space.metric.squared_dist(class_points, mean_point)
        expected_variances.append(squared_distances.sum() / 4)
    assert_allclose(result.variances, expected_variances, rtol=1e-2)


def test_sampling_variation_is_invariant_to_rotation_in_pipeline():
    X, y = gm.make_gaussian_classes((10, 10), 4, random_state=0)
    pipeline = make_pipeline(PCA(), gm.TangentDWD())
    plain_result = gm.sampling_variation(gm.TangentDWD(), X, y, 10, random_state=0)
    rotated_result = gm.sampling_variation(pipeline, X, y, 10, random_state=0)
    assert rotated_result.variation == pytest.approx(plain_result.variation, rel=1e-5)


def test_sampling_variation_and_scores_are_invariant_to_order_names_and_n_jobs():
    X, y = gm.make_sphere_classes((7, 9), 10, random_state=0)
    model = gm.ManifoldDWD(TEN_SPHERES)
    permutation = np.random.default_rng(0).permutation(16)
    X_shuffled = X[permutation]
    # These names reverse the sorted order of the classes.
    y_renamed = np.array(["z", "a"])[y[permutation]]

    original_scores = gm.out_of_fold_scores(model, X, y)
    shuffled_scores = gm.out_of_fold_scores(model, X_shuffled, y_renamed, n_jobs=2)
    assert_allclose(shuffled_scores, -original_scores[permutation], atol=1e-5)

    original_result = gm.sampling_variation(model, X, y, 5, random_state=0)
    shuffled_result = gm.sampling_variation(
        model, X_shuffled, y_renamed, 5, n_jobs=2, random_state=0
    )
    assert_allclose(shuffled_result.variances[::-1], original_result.variances, 1e-4)
    assert_allclose(shuffled_result.angles, original_result.angles, rtol=1e-4)


def test_sampling_variation_refits_feature_selection_on_each_resample():
    X, y = gm.make_gaussian_classes((20, 20), 500, 0.0, random_state=0)
    model = make_pipeline(SelectKBest(k=5), gm.GeodesicMeanDifference())
    result = gm.sampling_variation(model, X, y, 20, random_state=0)

    whole_direction = compute_selected_direction(X, y)
    expected_angles = []
    for sample_counts in generate_counts(X, y, 20):
        sample_indices = np.repeat(np.arange(40), sample_counts)
        direction = compute_selected_direction(X[sample_indices], y[sample_indices])
        expected_angles.append(np.arccos(direction @ whole_direction))
    assert_allclose(result.angles, expected_angles)
    assert np.degrees(np.median(result.angles)) > 60
    shifted_result = gm.sampling_variation(model, X + 100, y, 20, random_state=0)
    assert shifted_result.variation == pytest.approx(result.variation)


def test_sampling_variation_rejects_model_without_direction_in_input_space():
    X, y = gm.make_gaussian_classes((6, 6), 5, random_state=0)
    pipeline = make_pipeline(Nystroem(n_components=5), gm.TangentDWD())
    with pytest.raises(ValueError, match="Nystroem has no inverse_transform"):
        gm.sampling_variation(pipeline, X, y)
    with pytest.raises(ValueError, match="SVC has none"):
        gm.sampling_variation(SVC(), X, y)


def test_out_of_fold_scores_match_scikit_learn_in_euclidean_space():
    X, y = gm.make_gaussian_classes((6, 8), 20, random_state=0)
    model = make_pipeline(PCA(5), gm.TangentDWD(C="scale"))
    expected_scores = cross_val_predict(
        model, X, y, cv=LeaveOneOut(), method="decision_function"
    )
    held_out_scores = gm.out_of_fold_scores(model, X, y, LeaveOneOut())
    assert_allclose(held_out_scores, expected_scores, atol=1e-6)


def test_out_of_fold_scores_do_not_separate_noise():
    X, y = gm.make_gaussian_classes((30, 30), 2000, 0.0, random_state=0)
    training_scores = gm.TangentDWD().fit(X, y).separating_geodesic().project(X)
    held_out_scores = gm.out_of_fold_scores(gm.TangentDWD(), X, y)
    assert roc_auc_score(y, training_scores) == 1
    assert 0.3 < roc_auc_score(y, held_out_scores) < 0.7


@pytest.mark.parametrize("estimator_class", [gm.TangentDWD, gm.GeodesicMeanDifference])
def test_out_of_fold_scores_agree_with_predictions_on_dispersed_sphere(estimator_class):
    space, X, y = make_sphere_samples(60, 2, scale=3.0)
    held_out_scores = gm.out_of_fold_scores(estimator_class(space), X, y, KFold(3))
    predictions = cross_val_predict(estimator_class(space), X, y, cv=KFold(3))
    assert_array_equal(held_out_scores > 0, predictions)
