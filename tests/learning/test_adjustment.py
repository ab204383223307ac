import pickle
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import sklearn
from geomstats.geometry.hyperboloid import Hyperboloid
from geomstats.geometry.spd_matrices import SPDBuresWassersteinMetric, SPDMatrices
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import sqrtm
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from spaces import (
    equip_space,
    make_gaussian_samples,
    make_kendall_space,
    make_mrep_samples,
    make_samples_near,
    make_spd_samples,
    make_sphere_samples,
)

import geomstats_msvm as gm

N_SAMPLES = 24
SITES = np.repeat(["a", "b", "c"], 8)
AGES = np.random.default_rng(0).uniform(20, 60, N_SAMPLES)

EXACT_TRANSPORT_SPACES = [
    "sphere",
    "SPD 3",
    "SPD 4",
    "m-reps",
    "hyperboloid",
    "Kendall 2",
    "size and shape",
]
ALL_SPACES = [*EXACT_TRANSPORT_SPACES, "Kendall 3", "Bures"]


def make_landmarks(dim):
    rng = np.random.default_rng(0)
    return rng.normal(size=(5, dim)) + 0.25 * rng.normal(size=(N_SAMPLES, 5, dim))


def make_space_and_points(space_name):
    match space_name.split():
        case ["hyperboloid"]:
            space = Hyperboloid(2)
            return space, make_samples_near(space, np.eye(3)[0], N_SAMPLES, scale=0.8).X
        case ["Bures"]:
            space = equip_space(SPDMatrices(2), SPDBuresWassersteinMetric)
            return space, make_spd_samples(N_SAMPLES, 2, scale=1.0).X
        case ["Kendall", dim]:
            space = make_kendall_space(5, int(dim))
            return space, space.projection(make_landmarks(int(dim)))
        case ["size", "and", "shape"]:
            return gm.shape_space(5, 2, size=True), make_landmarks(2)
        case ["m-reps"]:
            samples = make_mrep_samples(N_SAMPLES, 2)
        case ["sphere"]:
            samples = make_sphere_samples(N_SAMPLES, 3)
        case ["SPD", matrix_size]:
            samples = make_spd_samples(N_SAMPLES, int(matrix_size))
    return samples.space, samples.X


def compute_distances_to_first(space, X):
    return np.array([space.metric.dist(point, X[0]) for point in X[1:]]).ravel()


@pytest.mark.parametrize("space_name", ALL_SPACES)
def test_group_centering_equalises_means_and_preserves_distances(space_name):
    space, X = make_space_and_points(space_name)
    X_before = X.copy()
    centering = gm.GroupCentering(space)

    X_centred = centering.fit_transform(X, groups=SITES)

    assert_array_equal(X, X_before)
    assert np.all(space.belongs(X_centred, atol=1e-7))
    is_exact = space_name in EXACT_TRANSPORT_SPACES
    mean_atol = 1e-6 if is_exact else 5e-3
    distance_atol = 1e-6 if is_exact else 0.03
    for site in np.unique(SITES):
        is_member = site == SITES
        site_mean = gm.frechet_mean(space, X_centred[is_member])
        assert space.metric.dist(site_mean, centering.base_point_) < mean_atol
        assert_allclose(
            compute_distances_to_first(space, X_centred[is_member]),
            compute_distances_to_first(space, X[is_member]),
            atol=distance_atol,
        )


@pytest.mark.parametrize("space_name", ["sphere", "SPD 3", "SPD 4", "hyperboloid"])
def test_group_centering_matches_geomstats_parallel_transport(space_name):
    space, X = make_space_and_points(space_name)
    centering = gm.GroupCentering(space).fit(X, groups=SITES)

    X_centred = centering.transform(X, groups=["b"] * N_SAMPLES)

    site_mean = centering.means_["b"]
    base_point = centering.base_point_
    tangent_vecs = space.metric.parallel_transport(
        space.metric.log(X, site_mean), site_mean, end_point=base_point
    )
    assert_allclose(X_centred, space.metric.exp(tangent_vecs, base_point), atol=1e-7)
    if space_name.startswith("SPD"):
        congruence = sqrtm(base_point @ np.linalg.inv(site_mean)).real
        assert_allclose(X_centred, congruence @ X @ congruence.T, atol=1e-9)


def test_group_centering_uses_fitted_mean_for_known_group_and_batch_mean_for_new():
    space, X = make_space_and_points("SPD 4")
    centering = gm.GroupCentering(space).fit(X[:16], groups=SITES[:16])

    X_centred = centering.transform(X, groups=SITES)

    new_group_mean = gm.frechet_mean(space, X_centred[16:])
    assert_allclose(new_group_mean, centering.base_point_, atol=1e-8)
    single_sample = centering.transform(X[3:4], groups=["a"])
    assert_allclose(single_sample, X_centred[3:4], atol=1e-12)
    with pytest.warns(UserWarning, match="sample 1 is the only one of group 'z'"):
        X_partly_centred = centering.transform(X[:2], groups=["a", "z"])
    assert_allclose(X_partly_centred, [X_centred[0], X[1]], atol=1e-12)


def test_group_centering_receives_routed_groups_in_cross_validation():
    X, y = make_gaussian_samples(60, 10, class_separation=2.0)
    sites = np.arange(60) // 10
    X = X + 10 * np.random.default_rng(1).normal(size=(6, 10))[sites]

    def compute_accuracy(model):
        with sklearn.config_context(enable_metadata_routing=True):
            fold_scores = cross_val_score(
                model, X, y, cv=GroupKFold(3), params={"groups": sites}
            )
        return fold_scores.mean()

    classifier = gm.GeodesicMeanDifference()
    assert compute_accuracy(classifier) < 0.75
    assert compute_accuracy(make_pipeline(gm.GroupCentering(), classifier)) > 0.95


def test_covariate_adjustment_in_euclidean_space_matches_least_squares_residuals():
    X, _ = make_gaussian_samples(N_SAMPLES, 5)
    covariates = pd.DataFrame({"age": AGES, "months": 12 * AGES, "site": SITES})

    adjustment = gm.CovariateAdjustment().fit(X[:20], covariates=covariates[:20])
    X_adjusted = adjustment.transform(X, covariates=covariates)

    design_matrix = pd.get_dummies(covariates).to_numpy(float)
    regression = LinearRegression().fit(design_matrix[:20], X[:20])
    expected = X - regression.predict(design_matrix) + X[:20].mean(axis=0)
    assert_allclose(X_adjusted, expected, atol=1e-10)


@pytest.mark.parametrize("space_name", ALL_SPACES)
def test_covariate_adjustment_returns_valid_points_without_trend(space_name):
    space, X = make_space_and_points(space_name)
    covariates = {"age": AGES, "site": SITES}
    adjustment = gm.CovariateAdjustment(space)

    X_adjusted = adjustment.fit_transform(X, covariates=covariates)

    assert np.all(space.belongs(X_adjusted, atol=1e-7))
    assert_allclose(
        adjustment.transform(X, covariates=covariates), X_adjusted, atol=1e-9
    )
    # The trend vanishes in the tangent space at the mean of the original points.
    coordinates = gm.TangentCoordinates(space).fit(X).transform(X_adjusted)
    assert_allclose((AGES - AGES.mean()) @ coordinates, 0, atol=1e-5)


def test_covariate_adjustment_undoes_rotation_proportional_to_covariate():
    space, points, _ = make_sphere_samples(20, 2, scale=0.1)
    symmetric_points = np.vstack([points, points * [1, -1, -1]])
    X_unrotated = np.tile(symmetric_points, (3, 1))
    angles = np.repeat([-1.2, 0, 1.2], len(symmetric_points))
    rotated_xy = (X_unrotated[:, 0] + 1j * X_unrotated[:, 1]) * np.exp(1j * angles)
    X = np.column_stack([rotated_xy.real, rotated_xy.imag, X_unrotated[:, 2]])

    X_adjusted = gm.CovariateAdjustment(space).fit_transform(X, covariates=angles)

    # Residuals in a single tangent space would have an error of 0.04.
    assert_allclose(X_adjusted, X_unrotated, atol=2e-3)


class Adjuster(NamedTuple):
    transformer_class: type
    parameter_name: str
    parameter_values: np.ndarray

    def make_metadata(self, values):
        return {self.parameter_name: values}


@pytest.fixture(
    params=[
        Adjuster(gm.GroupCentering, parameter_name="groups", parameter_values=SITES),
        Adjuster(
            gm.CovariateAdjustment, parameter_name="covariates", parameter_values=AGES
        ),
    ],
    ids=["group_centering", "covariate_adjustment"],
)
def adjuster(request):
    return request.param


def test_adjuster_result_for_other_samples_ignores_stray(adjuster):
    X, _ = make_gaussian_samples(N_SAMPLES, 50)
    transformer = adjuster.transformer_class()
    clean_metadata = adjuster.make_metadata(adjuster.parameter_values[1:])
    expected = transformer.fit_transform(X[1:], **clean_metadata)
    X[0, 0] = 9999

    metadata = adjuster.make_metadata(adjuster.parameter_values)
    X_adjusted = transformer.fit_transform(X, **metadata)[1:]

    assert_allclose(X_adjusted - X_adjusted[0], expected - expected[0], atol=1e-9)


def test_adjuster_is_invariant_to_sample_order_labels_and_pickling(adjuster):
    space, X, y = make_spd_samples(N_SAMPLES, 3)
    transformer = adjuster.transformer_class(space)
    metadata = adjuster.make_metadata(adjuster.parameter_values)
    expected = transformer.fit_transform(X, y, **metadata)
    sample_order = np.random.default_rng(0).permutation(N_SAMPLES)
    shuffled_metadata = adjuster.make_metadata(adjuster.parameter_values[sample_order])

    refitted = clone(transformer).fit(X[sample_order], **shuffled_metadata)
    restored = pickle.loads(pickle.dumps(refitted))

    assert_allclose(restored.transform(X, **metadata), expected, atol=1e-8)


def test_adjuster_rejects_invalid_metadata(adjuster):
    X, y = make_gaussian_samples(N_SAMPLES, 3)
    transformer_class, name, values = adjuster

    def fit_transformer(metadata_values):
        return transformer_class().fit(X, **adjuster.make_metadata(metadata_values))

    with pytest.raises(ValueError, match=f"needs {name}="):
        transformer_class().fit(X, y)
    with pytest.raises(ValueError, match=f"needs {name}="):
        fit_transformer(values).transform(X)
    with pytest.raises(ValueError, match=f"{name} must .* each of the 24 samples"):
        fit_transformer(values[1:])
    with pytest.raises(ValueError, match=f"{name}: .*sample 2.* missing"):
        fit_transformer([*values[:2], None, *values[3:]])
    with pytest.raises(ValueError, match="nothing"):
        fit_transformer(pd.Categorical(range(N_SAMPLES)))


def test_adjuster_warns_if_metadata_determines_label(adjuster):
    X, _ = make_gaussian_samples(N_SAMPLES, 3)
    y = SITES == "a"
    with pytest.warns(UserWarning, match="determine the label"):
        adjuster.transformer_class().fit(X, y, **adjuster.make_metadata(SITES))


@pytest.mark.parametrize("dim", [5, 500])
def test_adjuster_reduces_accuracy_from_confounded_sites_to_chance(adjuster, dim):
    rng = np.random.default_rng(0)

    def make_confounded_samples(n_samples):
        """Return samples that depend only on the site, which predicts 80% of labels."""
        sites = np.arange(n_samples) % 2
        y = np.where(np.arange(n_samples) % 10 < 8, sites, 1 - sites)
        X = rng.normal(size=(n_samples, dim)) + sites[:, None]
        return X, y, adjuster.make_metadata(sites)

    raw_accuracies = []
    adjusted_accuracies = []
    for _ in range(10):
        X_train, y_train, train_metadata = make_confounded_samples(60)
        X_test, y_test, test_metadata = make_confounded_samples(200)
        classifier = gm.GeodesicMeanDifference()
        raw_accuracies.append(classifier.fit(X_train, y_train).score(X_test, y_test))
        pipeline = make_pipeline(adjuster.transformer_class(), clone(classifier))
        with sklearn.config_context(enable_metadata_routing=True):
            pipeline.fit(X_train, y_train, **train_metadata)
            predictions = pipeline.predict(X_test, **test_metadata)
        adjusted_accuracies.append(np.mean(predictions == y_test))

    assert np.mean(raw_accuracies) > 0.68
    assert abs(np.mean(adjusted_accuracies) - 0.5) < 0.04


def test_adjuster_set_output_returns_data_frame_only_for_vectors(adjuster):
    vectors = np.random.default_rng(0).uniform(1, 2, size=(12, 2))
    table = pd.DataFrame(vectors, index=list("abcdefghijkl"), columns=["u", "v"])
    metadata = adjuster.make_metadata([0, 1] * 6)
    expected_values = adjuster.transformer_class().fit_transform(vectors, **metadata)

    transformer = adjuster.transformer_class().set_output(transform="pandas")
    pd.testing.assert_frame_equal(
        transformer.fit_transform(table, **metadata),
        pd.DataFrame(expected_values, index=table.index, columns=table.columns),
    )

    matrices = vectors[:, None] * np.eye(2)
    transformer = adjuster.transformer_class(SPDMatrices(2)).set_output(
        transform="pandas"
    )
    assert transformer.fit_transform(matrices, **metadata).shape == (12, 2, 2)
