import matplotlib.pyplot as plt
import numpy as np
import pytest
from figure_checks import assert_texts_disjoint, get_strings
from geomstats.geometry.spd_matrices import SPDMatrices
from numpy.testing import assert_allclose

from geomstats_msvm import GeodesicMeanDifference, TangentDWD
from geomstats_msvm.visualization import plot_covariance_change
from geomstats_msvm.visualization.report import create_axes

CLASS_MEANS = np.array([[[1, 0.5], [0.5, 1]], [[4, -1.5], [-1.5, 9]]])
N_ATLAS_REGIONS = 116


def make_geodesic(scale=1):
    # Matplotlib raises if it parses the first label as mathtext.
    labels = ["$^$", "b"]
    model = GeodesicMeanDifference(SPDMatrices(2)).fit(scale * CLASS_MEANS, labels)
    return model.separating_geodesic()


@pytest.fixture(scope="module")
def atlas_model():
    identity = np.eye(N_ATLAS_REGIONS)
    model = GeodesicMeanDifference(SPDMatrices(N_ATLAS_REGIONS))
    return model.fit([identity, identity + 0.1], [0, 1])


@pytest.mark.parametrize("scale", [1, 1e-24])
def test_plot_covariance_change_shows_means_on_one_scale_and_their_difference(scale):
    figure, axes = plt.subplots(1, 3)
    images = plot_covariance_change(
        make_geodesic(scale), channels=["$_$", "Cz"], unit="$^$", ax=axes
    )

    first_mean, second_mean = CLASS_MEANS
    drawn_matrices = [image.get_array() / scale for image in images]
    assert_allclose(drawn_matrices, [first_mean, second_mean, second_mean - first_mean])
    colour_limits = [np.divide(image.get_clim(), scale) for image in images]
    assert_allclose(colour_limits, [(-9, 9), (-9, 9), (-8, 8)])
    assert axes[2].get_yticklabels()[1].get_text() == "Cz"
    figure.canvas.draw()


def test_plot_covariance_change_with_correlation_excludes_variances():
    images = plot_covariance_change(make_geodesic(), correlation=True)
    assert_allclose([image.get_array()[0, 1] for image in images], [0.5, -0.25, -0.75])
    assert_allclose(images[0].get_clim(), (-0.5, 0.5))


def test_plot_covariance_change_rejects_invalid_arguments():
    vector_model = GeodesicMeanDifference().fit(np.eye(2), [0, 1])
    with pytest.raises(ValueError, match="square matrices"):
        plot_covariance_change(vector_model.separating_geodesic())
    with pytest.raises(ValueError, match="channels must hold 2 names"):
        plot_covariance_change(make_geodesic(), channels=["a"])
    with pytest.raises(ValueError, match="networks must hold 2 names"):
        plot_covariance_change(make_geodesic(), networks="ab")
    _, two_axes = plt.subplots(2)
    with pytest.raises(ValueError, match="one axes or three"):
        plot_covariance_change(make_geodesic(), ax=two_axes)


@pytest.mark.parametrize(
    ("p_values", "expected_message"),
    [
        (np.ones(3), "2×2 matrix"),
        (np.eye(2) > 0, "not booleans"),
        (np.tri(2), "symmetric"),
        (np.full((2, 2), 2.0), "between 0 and 1"),
    ],
)
def test_plot_covariance_change_rejects_invalid_p_values(p_values, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        plot_covariance_change(make_geodesic(), p_values=p_values)


@pytest.mark.parametrize(
    ("estimator_class", "expected_title"),
    [
        (GeodesicMeanDifference, "Difference between the class means"),
        (TangentDWD, "The classifier's direction"),
    ],
)
def test_plot_covariance_change_title_distinguishes_means_from_direction(
    estimator_class, expected_title
):
    X = np.concatenate([CLASS_MEANS, 1.1 * CLASS_MEANS])
    model = estimator_class(SPDMatrices(2)).fit(X, ["a", "b"] * 2)
    (image,) = plot_covariance_change(model, ax=plt.subplot())
    assert image.axes.get_title() == f"{expected_title}\nFrom a to b"


def test_plot_covariance_change_is_grey_without_significant_edges():
    p_values = np.ones((2, 2))
    (image,) = plot_covariance_change(make_geodesic(), p_values=p_values, ax=plt.gca())

    assert "No significant edges" in image.axes.get_title()
    rgb_values = image.to_rgba(image.get_array())[..., :3]
    assert np.ptp(rgb_values) == 0
    assert image.colorbar is None


@pytest.mark.parametrize("figure_width", [3, 7, 16])
def test_plot_covariance_change_labels_significant_channels_without_overlap(
    atlas_model, figure_width
):
    channel_names = [f"Area_{index}" for index in range(N_ATLAS_REGIONS)]
    p_values = np.where(np.eye(N_ATLAS_REGIONS), np.nan, 0.06)
    p_values[[17, 90], [90, 17]] = 0.05
    figure, ax = plt.subplots(figsize=(figure_width, figure_width))
    plot_covariance_change(
        atlas_model, channels=channel_names, p_values=p_values, ax=ax
    )
    figure.draw_without_rendering()

    assert ax.collections[0].get_offsets().tolist() == [[90, 17], [17, 90]]
    assert "1 significant edge (" in ax.get_title()
    for axis in (ax.xaxis, ax.yaxis):
        labelled_rows = axis.get_ticklocs()
        tick_labels = axis.get_ticklabels()
        assert get_strings(tick_labels) == [channel_names[row] for row in labelled_rows]
        assert {17, 90} <= set(labelled_rows)
        assert len(labelled_rows) > 3 * figure_width
        assert_texts_disjoint(tick_labels)


@pytest.mark.parametrize("network_sizes", [[60, 50, 2, 2, 1, 1], [1] * 100 + [16]])
def test_plot_covariance_change_labels_small_networks_without_overlap(
    atlas_model, network_sizes
):
    networks = np.repeat(range(len(network_sizes)), network_sizes)
    ax = create_axes()
    plot_covariance_change(atlas_model, networks=networks, ax=ax)
    ax.figure.draw_without_rendering()

    tick_labels = ax.get_xticklabels()
    assert len(tick_labels) >= min(len(network_sizes), 25)
    assert tick_labels[-1].get_text() == str(networks[-1])
    assert_texts_disjoint(tick_labels)


def test_plot_covariance_change_fades_nonsignificant_edges_and_truncates_long_names():
    ax = create_axes()
    (image,) = plot_covariance_change(
        make_geodesic(),
        channels=["Left " + "x" * 90 + " cortex", "b"],
        p_values=[[1, 0.01], [0.01, 1]],
        ax=ax,
    )

    assert image.get_alpha()[0, 0] < 0.5
    assert image.get_alpha()[0, 1] == 1
    tick_label = ax.get_yticklabels()[0].get_text()
    assert len(tick_label) < 30
    assert tick_label.startswith("Left")
    assert tick_label.endswith("cortex")
