from io import BytesIO

import numpy as np
import pytest
from figure_checks import assert_texts_disjoint, get_strings
from numpy.testing import assert_allclose
from PIL import Image

from geomstats_msvm.visualization.report import (
    add_noise_warning,
    create_axes,
    draw_edge_differences,
    draw_significant_landmarks,
    render_figure,
)


@pytest.mark.parametrize("n_columns", [1, 2])
def test_render_figure_crops_to_contents_and_restores_layout(n_columns):
    ax = np.ravel(create_axes(n_columns=n_columns))[0]
    ax.set_yticks([0], ["a name that is far too long for the margin"])
    figure = ax.figure
    layout_engine = figure.get_layout_engine()

    png_bytes = render_figure(figure, "png", dpi=50)

    red_channel = np.asarray(Image.open(BytesIO(png_bytes)))[..., 0]
    for axis in (0, 1):
        has_content = red_channel.min(axis=axis) < 255
        leading_border_width = has_content.argmax()
        trailing_border_width = has_content[::-1].argmax()
        assert 3 <= leading_border_width <= 8
        assert 3 <= trailing_border_width <= 8
    assert figure.get_layout_engine() is layout_engine
    assert figure.dpi == 100
    assert render_figure(figure, "pdf", dpi=50).startswith(b"%PDF")


def test_add_noise_warning_does_not_overlap_title():
    ax = create_axes()
    ax.set_title("one\ntwo\nthree")
    add_noise_warning(ax.figure, p_value=0.5)
    render_figure(ax.figure, "png", dpi=50)

    (warning_text,) = ax.figure.texts
    assert_texts_disjoint([warning_text, ax.title])


def test_draw_edge_differences_orders_entries_circles_and_labels_by_network():
    differences = np.add.outer([1.0, 2, 4, 8], [1, 2, 4, 8])
    np.fill_diagonal(differences, np.nan)
    ax = create_axes()
    image = draw_edge_differences(
        differences,
        title="$_$",
        label="z",
        channels=["p", "q", "r", "s"],
        networks=["$^$", None, "$^$", "b"],
        p_values=np.where(differences == 5, 0.01, 1),
        alpha=0.05,
        ax=ax,
    )
    render_figure(ax.figure, "png", dpi=50)

    assert image.get_array().tolist()[:2] == [[None, 5, 3, 9], [5, None, 6, 12]]
    assert image.get_clim() == (-12, 12)
    assert image.colorbar.ax.get_ylabel() == "z"
    assert ax.collections[0].get_offsets().tolist() == [[1, 0], [0, 1]]
    assert get_strings(ax.get_yticklabels()) == ["p", "r", "q", "s"]
    assert get_strings(ax.get_xticklabels()) == [r"\$^\$", "none", "b"]
    assert_allclose(ax.get_xticks(), [0.5, 2, 3])


def test_draw_significant_landmarks_numbers_only_significant_landmarks_from_one():
    shape = np.random.default_rng(0).normal(size=(72, 3))
    explained_variance = np.full(72, np.nan)
    explained_variance[[0, 71]] = [0.2, 0.5]
    axes = create_axes(n_columns=2)
    draw_significant_landmarks(
        shape, explained_variance, names=None, edges="open", ax=axes
    )

    assert [get_strings(ax.texts) for ax in axes] == [["1", "72"], ["1", "72"]]
    edge_line, landmark_line = axes[0].lines
    assert edge_line.get_zorder() < landmark_line.get_zorder()
    assert edge_line.get_alpha() < 1
