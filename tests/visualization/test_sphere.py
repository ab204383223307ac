import matplotlib.pyplot as plt
import numpy as np
import pytest
from figure_checks import assert_axes_disjoint
from geomstats.geometry.hypersphere import Hypersphere
from numpy.testing import assert_allclose

from geomstats_msvm import GeodesicMeanDifference, TangentSVM, make_sphere_example
from geomstats_msvm.visualization import plot_sphere_classifier

SPHERE = Hypersphere(2)


def make_unit_vectors(longitudes, latitudes):
    """Convert angles in degrees to points on the sphere."""
    longitudes = np.radians(longitudes)
    latitudes = np.radians(latitudes)
    x = np.cos(latitudes) * np.cos(longitudes)
    y = np.cos(latitudes) * np.sin(longitudes)
    return np.column_stack([x, y, np.sin(latitudes)])


def test_plot_sphere_classifier_preserves_distances_along_equator():
    X = make_unit_vectors(longitudes=[60, 80, 120, 140], latitudes=[0, 0, 0, 0])
    y = ["_a", "_a", "$^$", "$^$"]
    model = GeodesicMeanDifference(SPHERE).fit(X, y)
    ax = plt.subplot()
    artists = plot_sphere_classifier(model, X, y, ax=ax)

    assert_allclose(artists["data"][1].get_offsets(), [[-40, 0], [-20, 0]], atol=1e-9)
    assert_allclose(artists["control_points"][0].get_offsets(), [[30, 0]], atol=1e-6)
    assert_allclose(artists["geodesics"][0].get_xdata()[[0, -1]], [30, -30], atol=1e-6)
    boundary_vertices = artists["boundaries"][0].get_paths()[0].vertices
    assert_allclose(boundary_vertices[:, 0], 0, atol=1e-3)
    assert ax.get_legend().get_texts()[1].get_text() == "Class _a"
    ax.figure.canvas.draw()


def test_plot_sphere_classifier_draws_north_up():
    X = make_unit_vectors(longitudes=[170, 170], latitudes=[10, 70])
    y = [0, 1]
    artists = plot_sphere_classifier(GeodesicMeanDifference(SPHERE).fit(X, y), X, y)
    assert_allclose(artists["data"][1].get_offsets(), [[0, 30]], atol=1e-9)


@pytest.mark.parametrize(
    ("estimator_class", "n_control_points"),
    [(GeodesicMeanDifference, 3), (TangentSVM, 0)],
)
def test_plot_sphere_classifier_regions_match_predictions(
    estimator_class, n_control_points
):
    y = np.arange(45) % 3
    X = np.eye(3)[y] + 0.4 * np.random.default_rng(0).normal(size=(45, 3))
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    model = estimator_class(SPHERE).fit(X, y)
    artists = plot_sphere_classifier(model, X, model.predict(X))

    assert len(artists["geodesics"]) == 3
    assert len(artists["control_points"]) == n_control_points
    for class_dots, class_region in zip(
        artists["data"], artists["regions"], strict=True
    ):
        region_path = class_region.get_paths()[0]
        assert region_path.contains_points(class_dots.get_offsets()).all()


def test_plot_sphere_classifier_rejects_invalid_arguments():
    X = np.eye(3)
    y = [0, 1, 1]
    model = GeodesicMeanDifference(SPHERE).fit(X, y)
    with pytest.raises(ValueError, match=r"Hypersphere\(2\)"):
        plot_sphere_classifier(GeodesicMeanDifference().fit(X, y), X, y)
    with pytest.raises(ValueError, match="not fitted"):
        plot_sphere_classifier(GeodesicMeanDifference(SPHERE), X, y)
    with pytest.raises(ValueError, match="y has 2"):
        plot_sphere_classifier(model, X, y[1:])
    with pytest.raises(ValueError, match="not fitted to"):
        plot_sphere_classifier(model, X, [0, 1, 2])
    with pytest.raises(ValueError, match="sample 0"):
        plot_sphere_classifier(model, 2 * X, y)


def test_plot_sphere_classifier_does_not_overlap_in_subplot_grid():
    X, y = make_sphere_example(random_state=0)
    model = GeodesicMeanDifference(SPHERE).fit(X, y)
    figure, axes = plt.subplots(2, 3)
    for ax in axes.flat:
        plot_sphere_classifier(model, X, y, ax=ax)
    figure.canvas.draw()

    assert_axes_disjoint(axes.flat)
    assert all(ax.get_position().width > 0.1 for ax in axes.flat)
