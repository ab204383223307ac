"""The classifiers accept valid input in any form, and reject invalid input."""

import enum
from functools import partial

import numpy as np
import pandas as pd
import pytest
from geomstats.geometry.hyperboloid import Hyperboloid
from geomstats.geometry.hypersphere import Hypersphere
from geomstats.geometry.nfold_manifold import NFoldManifold
from geomstats.geometry.spd_matrices import (
    SPDBuresWassersteinMetric,
    SPDLogEuclideanMetric,
    SPDMatrices,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from spaces import (
    ESTIMATORS,
    equip_space,
    make_gaussian_samples,
    make_kendall_space,
    make_mrep_samples,
    make_samples_near,
    make_spd_samples,
    make_sphere_samples,
)

import geomstats_msvm as gm


def compute_decisions(estimator_class, space, X, y):
    return estimator_class(space).fit(X, y).decision_function(X)


@pytest.mark.parametrize("estimator_class", ESTIMATORS)
def test_fit_accepts_any_numeric_type_and_six_digit_rounding(estimator_class):
    space, X, y = make_spd_samples(14, 4)
    X_integer = np.rint(1000 * X)
    expected = compute_decisions(estimator_class, space, X_integer, y)
    for X_converted in (
        X_integer.astype(np.int16),
        X_integer.astype(np.float32),
        X_integer.tolist(),
    ):
        assert_array_equal(
            compute_decisions(estimator_class, space, X_converted, y), expected
        )
    space, X, y = make_sphere_samples(14, 2)
    assert_allclose(
        compute_decisions(estimator_class, space, X.round(6), y),
        compute_decisions(estimator_class, space, X, y),
        atol=1e-4,
    )


@pytest.mark.parametrize("size", [3, 4])
@pytest.mark.parametrize("estimator_class", ESTIMATORS)
def test_decision_function_is_invariant_to_units_of_covariances(estimator_class, size):
    affine_space, X, y = make_spd_samples(14, size)
    for space in (affine_space, equip_space(SPDMatrices(size), SPDLogEuclideanMetric)):
        expected = compute_decisions(estimator_class, space, X, y)
        assert_allclose(
            compute_decisions(estimator_class, space, 1e-26 * X, y), expected, atol=1e-7
        )
    channel_scales = np.geomspace(1e-13, 1e-5, size)
    assert_allclose(
        compute_decisions(
            estimator_class,
            affine_space,
            X * channel_scales * channel_scales[:, None],
            y,
        ),
        compute_decisions(estimator_class, affine_space, X, y),
        atol=1e-7,
    )


@pytest.mark.parametrize("unit", [1e-26, 1e12])
@pytest.mark.parametrize("estimator_class", ESTIMATORS)
def test_decision_function_scales_with_units_under_bures_wasserstein(
    estimator_class, unit
):
    _, X, y = make_spd_samples(10, 2, scale=1.0)
    space = equip_space(SPDMatrices(2), SPDBuresWassersteinMetric)
    actual = compute_decisions(estimator_class, space, unit * X, y) / np.sqrt(unit)
    assert_allclose(actual, compute_decisions(estimator_class, space, X, y), atol=1e-5)


def make_average_referenced_covariance(size, dtype=float):
    signals = np.random.default_rng(0).normal(size=(size, 200)).astype(dtype)
    signals -= signals.mean(axis=0)
    return signals @ signals.T


def make_tensor_fields():
    tensors = make_spd_samples(40, 3).X
    return NFoldManifold(SPDMatrices(3), 5), tensors.reshape(8, 5, 3, 3)


def make_euclidean_samples(n_samples, dim):
    X, y = make_gaussian_samples(n_samples, dim)
    return None, X, y


def make_hyperboloid_points():
    return Hyperboloid(2), make_samples_near(Hyperboloid(2), np.eye(3)[0], 8).X


def make_landmarks():
    template = np.arange(8.0).reshape(4, 2) ** 2
    return make_kendall_space(4, 2), template + make_gaussian_samples(8, 8).X.reshape(
        8, 4, 2
    )


INVALID_POINT_CASES = [
    (
        lambda: make_spd_samples(8, 5),
        (3, 1, 1),
        np.nan,
        "sample 3: it holds NaN or infinity",
    ),
    (lambda: make_spd_samples(8, 5), (3, 0, 1), 9.0, "sample 3: it is not symmetric"),
    (
        lambda: make_spd_samples(8, 5),
        3,
        make_average_referenced_covariance(5),
        "sample 3: it is singular.*average ref",
    ),
    (
        lambda: make_spd_samples(8, 5),
        3,
        2 * np.ones((5, 5)) - np.eye(5),
        "sample 3.*negative eigenvalue",
    ),
    (
        make_tensor_fields,
        (6, 2),
        0.0,
        "sample 6, voxel 2: it is singular.*outside the mask",
    ),
    (
        make_tensor_fields,
        (6, 2),
        make_average_referenced_covariance(3),
        "sample 6, voxel 2: it is singular",
    ),
    (make_tensor_fields, (6, 2, 2, 0), 50.0, "sample 6, voxel 2: it is not symmetric"),
    (
        make_tensor_fields,
        (6, 2),
        -np.eye(3),
        "sample 6, voxel 2: it is not positive definite",
    ),
    (
        lambda: make_mrep_samples(8, 3),
        (5, 2, 3),
        0.0,
        "sample 5, atom 2: the radius is 0, but",
    ),
    (
        lambda: make_mrep_samples(8, 3),
        (5, 1, 0),
        np.inf,
        "sample 5, atom 1: the position holds NaN",
    ),
    (
        lambda: make_mrep_samples(8, 3),
        (5, 1, slice(7, 10)),
        0.0,
        "sample 5, atom 1: a direction has length 0",
    ),
    (
        lambda: make_sphere_samples(8, 2),
        7,
        [0, 0, 2],
        "sample 7: it has length 2.*projection",
    ),
    (
        make_hyperboloid_points,
        4,
        [1, 5, 5],
        "sample 4: it is far off the manifold Hyperboloid",
    ),
    (make_landmarks, 2, 0.1, "sample 2: it has all its landmarks in one place"),
]


@pytest.mark.parametrize(
    ("make_samples", "index", "value", "message"), INVALID_POINT_CASES
)
def test_fit_predict_and_project_name_invalid_point(
    make_samples, index, value, message
):
    space, X = make_samples()[:2]
    y = np.arange(8) % 2
    X_invalid = X.copy()
    X_invalid[index] = value
    model = gm.ManifoldDWD(space)
    with pytest.raises(ValueError, match=f"X: {message}"):
        model.fit(X_invalid, y)
    with pytest.raises(NotFittedError):
        model.predict(X)
    expected = model.fit(X, y).decision_function(X)
    for method in (
        model.predict,
        model.separating_geodesic().project,
        partial(model.fit, y=y),
    ):
        with pytest.raises(ValueError, match=f"X: {message}"):
            method(X_invalid)
    assert_array_equal(model.decision_function(X), expected)


@pytest.mark.parametrize("size", [8, 64])
def test_frechet_mean_rejects_singular_matrix_in_single_precision(size):
    X = np.stack(
        [
            np.eye(size, dtype=np.float32),
            make_average_referenced_covariance(size, np.float32),
        ]
    )
    with pytest.raises(ValueError, match="sample 1: it is singular"):
        gm.frechet_mean(SPDMatrices(size), X)


def test_frechet_mean_reports_index_of_invalid_voxel_in_late_block():
    X = np.tile(np.eye(3), (3, 40_000, 1, 1))
    X[2, 39_000, 0, 0] = np.nan
    with pytest.raises(ValueError, match="sample 2, voxel 39000"):
        gm.frechet_mean(NFoldManifold(SPDMatrices(3), 40_000), X)


def test_fit_and_predict_explain_wrong_array_shape():
    space, X, y = make_spd_samples(8, 4)
    model = gm.TangentSVM(space).fit(X, y)
    for method in (model.predict, partial(model.fit, y=y)):
        with pytest.raises(ValueError, match="sample axis is last"):
            method(np.moveaxis(X, 0, -1))
        with pytest.raises(ValueError, match="samples lie along the last axis"):
            method(np.moveaxis(X[:4], 0, -1))
        with pytest.raises(ValueError, match=r"single point, pass X\[None\]"):
            method(X[0])
        with pytest.raises(ValueError, match=r"sample 1 has shape \(3, 4\)"):
            method([X[0], X[1, :3]])
        with pytest.raises(ValueError, match="sample 0 has masked entries"):
            method(np.ma.masked_greater(X, 0))
    space, X, y = make_sphere_samples(8, 2)
    with pytest.raises(ValueError, match="sample axis is last"):
        gm.TangentSVM(space).fit(X, y).predict(X.T)


@pytest.mark.parametrize(
    ("y", "weights", "message"),
    [
        (["a"] * 4, None, "only one class, 'a'"),
        (
            [0, 0, 1, 1],
            [1, 1, 0, 0],
            "only one class among the samples with a positive",
        ),
        ([0, 1, 1], None, "4 points, but 3 labels"),
        ([0, 1, np.nan, 1], None, "y: sample 2"),
        (["a", "b", np.nan, "b"], None, "y: sample 2"),
        (pd.Series(["a", None, "b", "b"]), None, "y: sample 1"),
        ([0, 0, 1, 1], [1, -1, 1, 1], "sample_weight: sample 1"),
    ],
)
def test_fit_rejects_invalid_labels_and_weights(y, weights, message):
    with pytest.raises(ValueError, match=message):
        gm.ManifoldSVM().fit(np.eye(4), y, weights)


@pytest.mark.parametrize(
    "parameters",
    [
        {"C": 0},
        {"C": "large"},
        {"margin": np.inf},
        {"shrinkage": -1},
        {"power": 0},
        {"max_iter": 2.5},
        {"debias": "no"},
        {"multi_class": "ovr"},
        {"class_weight": "equal"},
        {"class_weight": {0: -1}},
        {"class_weight": {"0": 2}},
    ],
)
def test_fit_names_invalid_parameter(parameters):
    with pytest.raises(ValueError, match=f"^{next(iter(parameters))} "):
        gm.ManifoldDWD(**parameters).fit(np.eye(4), [0, 0, 1, 1])


def test_fit_rejects_identifiers_as_labels():
    with pytest.raises(ValueError, match="5000 classes, and the limit is 200"):
        gm.ManifoldDWD().fit(make_gaussian_samples(5000, 2).X, np.arange(5000))


def test_fit_rejects_space_without_metric():
    with pytest.raises(TypeError, match="equipped with a metric"):
        gm.ManifoldDWD(Hypersphere(2, equip=False)).fit(np.eye(3), [0, 1, 1])


Group = enum.Enum("Group", ["CONTROL", "PATIENT"])


@pytest.mark.parametrize(
    "class_labels",
    [
        [False, True],
        [-1, 7],
        [0.5, 1.5],
        ["é", "$"],
        list(Group),
        [1, "other"],
        [(1, 2), (1, 3)],
    ],
)
def test_predict_returns_labels_of_any_type(class_labels):
    X, y = make_gaussian_samples(12, 3, class_separation=20.0)
    labels = [class_labels[index] for index in y]
    assert gm.TangentDWD().fit(X, labels).predict(X).tolist() == labels


@pytest.mark.parametrize(
    "make_samples", [make_sphere_samples, make_spd_samples, make_euclidean_samples]
)
@pytest.mark.parametrize(
    ("sample_indices", "y"),
    [
        ([0, 0, 0, 1, 1, 1], [0, 0, 0, 1, 1, 1]),
        ([0, 1, 2, 3], [0, 0, 0, 1]),
        ([0, 1], [0, 1]),
        ([0, 1, 2, 0, 1, 2], [0, 0, 0, 1, 1, 1]),
        ([0, 1, 2, 2, 1, 0, 3], [0, 0, 0, 1, 1, 1, 2]),
        ([0] * 6, [0, 0, 0, 1, 1, 1]),
    ],
)
@pytest.mark.parametrize("estimator_class", ESTIMATORS)
def test_degenerate_classes_give_finite_decisions_and_geodesics(
    estimator_class, make_samples, sample_indices, y
):
    space, X, _ = make_samples(4, 4)
    X = X[sample_indices]
    X.flags.writeable = False
    model = estimator_class(space).fit(X, y)
    geodesic = model.separating_geodesic(0, 1)
    assert np.abs(model.decision_function(X)).max() < 100
    assert np.isfinite(geodesic.points(geodesic.project(X))).all()


@pytest.mark.parametrize("estimator_class", ESTIMATORS)
def test_predict_and_project_reject_table_with_reordered_columns(estimator_class):
    X, y = make_gaussian_samples(12, 3)
    table = pd.DataFrame(X, columns=["a", "b", "c"])
    model = estimator_class().fit(table, y)
    geodesic = model.separating_geodesic()
    for method in (model.predict, geodesic.project):
        with pytest.raises(ValueError, match="same order"):
            method(table[["b", "a", "c"]])
    expected = model.decision_function(table)
    model.fit(X[:, :2], y)
    assert_allclose(geodesic.project(table), expected, atol=1e-9)


def test_balance_factors_ignores_size_that_varies_by_rounding_only():
    X = np.random.default_rng(0).normal(size=(12, 5, 2))
    X -= X.mean(axis=1, keepdims=True)
    X /= np.linalg.norm(X, axis=(1, 2), keepdims=True)
    model = gm.TangentDWD(gm.shape_space(5, 2, size=True), balance_factors=True)
    assert model.fit(X, np.arange(12) % 2).factor_weights_[-1] == 1
