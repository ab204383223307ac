import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import xlogy
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from specimens import apply_random_poses, make_specimens

import geomstats_msvm as gm

in_both_dims = pytest.mark.parametrize("dim", [2, 3])


def remove_one_landmark_each(X):
    """Return a copy in which no specimen is complete."""
    n_samples, n_landmarks, _ = X.shape
    X_incomplete = X.copy()
    X_incomplete[np.arange(n_samples), np.arange(n_samples) % n_landmarks] = np.nan
    return X_incomplete


def evaluate_bookstein_spline(source, observed_targets):
    """Map all of `source` by the spline that takes its first points to the targets."""
    n_observed, dim = observed_targets.shape
    distances = cdist(source, source[:n_observed])
    radial_basis = xlogy(distances**2, distances) if dim == 2 else -distances
    affine_basis = np.column_stack([np.ones(len(source)), source])
    system_matrix = np.block(
        [
            [radial_basis[:n_observed], affine_basis[:n_observed]],
            [affine_basis[:n_observed].T, np.zeros((dim + 1, dim + 1))],
        ]
    )
    right_hand_side = np.vstack([observed_targets, np.zeros((dim + 1, dim))])
    spline_weights = np.linalg.solve(system_matrix, right_hand_side)
    return np.hstack([radial_basis, affine_basis]) @ spline_weights


@in_both_dims
def test_landmark_preparation_imputes_by_bookstein_spline_of_training_mean(dim):
    X, _ = make_specimens(20, 9, dim)
    preparation = gm.LandmarkPreparation().fit(X[1:])
    X_incomplete = X[:1].copy()
    X_incomplete[0, 7:, 0] = np.nan

    imputed_specimen = preparation.transform(X_incomplete)[0]

    expected = evaluate_bookstein_spline(preparation.mean_, X[0, :7])
    assert_allclose(imputed_specimen[7:], expected[7:], atol=1e-2)
    assert_array_equal(imputed_specimen[:7], X[0, :7])
    assert np.isnan(X_incomplete).sum() == 2


@in_both_dims
def test_landmark_preparation_estimates_mean_despite_missing_values_and_outlier(dim):
    X, _ = make_specimens(60, 10, dim, noise_std=0.02)
    space = gm.shape_space(10, dim)
    X_incomplete = remove_one_landmark_each(X)
    X_incomplete[0, 3] = 9999
    preparation = gm.LandmarkPreparation().fit(X_incomplete)
    assert space.metric.dist(preparation.mean_, gm.frechet_mean(space, X)) < 0.003


@in_both_dims
def test_landmark_preparation_is_invariant_to_units_poses_and_sample_order(dim):
    X, _ = make_specimens(30, 10, dim)
    X = remove_one_landmark_each(X)
    expected = gm.LandmarkPreparation().fit_transform(X)

    X_transformed = 1e-6 * apply_random_poses(X, seed=1)[::-1]
    X_imputed = 1e6 * gm.LandmarkPreparation().fit_transform(X_transformed)[::-1]

    metric = gm.shape_space(10, dim, size=True).metric
    assert metric.dist(expected, X_imputed).max() < 1e-6


@in_both_dims
def test_landmark_preparation_reflects_mirror_images_only_if_mirror_is_true(dim):
    X, _ = make_specimens(30, 10, dim)
    X = remove_one_landmark_each(X)
    X_pooled = X.copy()
    X_pooled[:9, :, 1] *= -1
    metric = gm.shape_space(10, dim, size=True).metric
    expected = gm.LandmarkPreparation().fit_transform(X)

    preparation = gm.LandmarkPreparation(mirror=True).fit(X_pooled)
    preparation = pickle.loads(pickle.dumps(preparation))
    assert metric.dist(preparation.transform(X_pooled), expected).max() < 1e-6
    # The training majority also decides for a batch that holds only mirror images.
    assert metric.dist(preparation.transform(X_pooled[:2]), expected[:2]).max() < 1e-6

    X_unreflected = gm.LandmarkPreparation().fit_transform(X_pooled)
    assert metric.dist(X_unreflected[:9], expected[:9]).min() > 0.3


def test_landmark_preparation_imputes_coplanar_and_coincident_landmarks():
    X_planar, _ = make_specimens(20, 8, 2, noise_std=0.01)
    X = np.dstack([X_planar, np.zeros((20, 8))])
    X = apply_random_poses(np.concatenate([X, X[:, :1]], axis=1), seed=0)
    X_imputed = gm.LandmarkPreparation().fit_transform(remove_one_landmark_each(X))
    assert gm.shape_space(9, 3).metric.dist(X_imputed, X).max() < 0.05


def test_landmark_preparation_works_in_cross_validated_pipeline():
    X, y = make_specimens(40, 20, 2, noise_std=0.05)
    pipeline = make_pipeline(
        gm.LandmarkPreparation(), gm.TangentDWD(gm.shape_space(20, 2))
    )
    assert cross_val_score(pipeline, remove_one_landmark_each(X), y).mean() > 0.75


@pytest.mark.parametrize(
    ("array_index", "invalid_value", "message"),
    [
        (np.s_[:, 2], np.nan, "landmark 3 is missing from every"),
        (np.s_[4, 2:], np.nan, "sample 4 has 2 of its 6"),
        (np.s_[4], np.nan, "sample 4 has 0 of its 6"),
        (np.s_[3, 1], np.inf, "sample 3, landmark 2 is infinite"),
        (np.s_[:], 1.0, "landmarks of each sample coincide"),
    ],
)
def test_landmark_preparation_rejects_unusable_samples(
    array_index, invalid_value, message
):
    X, _ = make_specimens(10, 6, 2)
    X[array_index] = invalid_value
    with pytest.raises(ValueError, match=message):
        gm.LandmarkPreparation(mirror=True).fit_transform(X)


def test_landmark_preparation_rejects_wrong_array_shape():
    X, _ = make_specimens(10, 6, 2)
    with pytest.raises(ValueError, match="samples first"):
        gm.LandmarkPreparation().fit(np.moveaxis(X, 0, -1))
    with pytest.raises(ValueError, match="as in fit"):
        gm.LandmarkPreparation().fit(X).transform(X[:, :5])
