"""factor_shares agrees with closed forms, geomstats and scikit-learn."""

import numpy as np
import pytest
from geomstats.geometry.euclidean import Euclidean
from geomstats.geometry.hypersphere import Hypersphere
from geomstats.geometry.nfold_manifold import NFoldManifold
from geomstats.geometry.pre_shape import PreShapeSpace
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import geomstats_msvm as gm


def test_factor_shares_are_normalised_squared_distances_on_each_sphere():
    X, y = gm.make_sphere_classes((6, 9), 10, random_state=0)
    model = gm.ManifoldDWD(NFoldManifold(Hypersphere(2), 10)).fit(X, y)
    first_point, second_point = model.control_points_
    squared_distances = Hypersphere(2).metric.squared_dist(first_point, second_point)
    expected_shares = squared_distances / squared_distances.sum()
    assert_allclose(gm.factor_shares(model), expected_shares, rtol=1e-6)


def test_factor_shares_of_euclidean_svm_match_scikit_learn_weights():
    X, y = gm.make_gaussian_classes((10, 10), 6, random_state=0)
    squared_weights = SVC(kernel="linear", tol=1e-9).fit(X, y).coef_[0] ** 2
    pipeline = make_pipeline(gm.TangentSVM(C=1.0)).fit(X, y)
    expected_shares = squared_weights / squared_weights.sum()
    assert_allclose(gm.factor_shares(pipeline), expected_shares, atol=1e-4)


def test_factor_shares_average_over_class_pairs_by_default():
    model = gm.GeodesicMeanDifference().fit([[0, 0], [3, 0], [0, 4]], ["a", "b", "c"])
    assert_allclose(gm.factor_shares(model, ("c", "b")), [0.36, 0.64])
    assert_allclose(gm.factor_shares(model), [1.36 / 3, 1.64 / 3])


def test_factor_shares_with_balanced_factors_are_invariant_to_units():
    X, y = gm.make_gaussian_classes((10, 10), 4, random_state=0)
    X = X.reshape(20, 2, 2)
    model = gm.TangentDWD(NFoldManifold(Euclidean(2), 2), balance_factors=True)
    original_shares = gm.factor_shares(model.fit(X, y))
    rescaled_shares = gm.factor_shares(model.fit(X * [[1e-3], [1e3]], y))
    assert_allclose(original_shares, rescaled_shares, rtol=1e-5)


def test_factor_shares_find_moved_landmark_for_either_class_order():
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1], 10)
    X = rng.normal(size=(8, 2)) + 0.02 * rng.normal(size=(20, 8, 2))
    X[y == 1, 3] += 1
    pre_shape_space = PreShapeSpace(8, 2)
    pre_shape_space.equip_with_group_action("rotations")
    pre_shape_space.equip_with_quotient()
    X = pre_shape_space.projection(X)
    model = gm.GeodesicMeanDifference(pre_shape_space.quotient)

    landmark_shares = gm.factor_shares(model.fit(X, y))
    assert landmark_shares.shape == (8,)
    assert landmark_shares.argmax() == 3
    assert_allclose(gm.factor_shares(model.fit(X, 1 - y)), landmark_shares, rtol=1e-6)


def test_factor_shares_reject_model_without_direction():
    with pytest.raises(NotFittedError):
        gm.factor_shares(gm.ManifoldDWD())
    degenerate_model = gm.GeodesicMeanDifference().fit([[1.0], [1.0]], [0, 1])
    with pytest.raises(ValueError, match="no direction from class 0 to class 1"):
        gm.factor_shares(degenerate_model)


def test_factor_shares_sum_by_region():
    model = gm.GeodesicMeanDifference().fit([[0, 0, 0], [1, 2, 2]], ["a", "b"])
    region_shares = gm.factor_shares(model, regions=["y", "x", "y"])
    assert region_shares.to_dict() == pytest.approx({"y": 5 / 9, "x": 4 / 9})
