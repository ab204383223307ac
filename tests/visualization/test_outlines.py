import numpy as np
import pytest
from figure_checks import get_strings
from numpy.testing import assert_allclose, assert_array_equal
from outline_samples import make_leaves, retrace_outlines

import geomstats_msvm as gm
from geomstats_msvm.visualization import plot_outline_change, plot_outlines

SPACE = gm.OutlineSpace(64)


@pytest.fixture(scope="module")
def leaves():
    outlines, y = make_leaves(8, seed=0)
    return gm.resample_outlines(retrace_outlines(outlines, seed=0), 64), y


def get_closed_curve(line):
    points = line.get_xydata()
    assert_array_equal(points[0], points[-1])
    return points[:-1]


def test_plot_outlines_draws_each_sample_closed_and_aligned(leaves):
    X, y = leaves
    artists = plot_outlines(X, y)
    curves = np.array([get_closed_curve(line) for line in artists["outlines"]])
    assert_allclose(curves, gm.OutlineAlignment().fit_transform(X))
    assert len({line.get_color() for line in artists["outlines"]}) == 2
    assert get_strings(artists["numbers"])[:2] == ["1", "9"]


def test_plot_outline_change_draws_the_closed_class_means(leaves):
    X, y = leaves
    model = gm.GeodesicMeanDifference(SPACE).fit(X, y)
    lines = plot_outline_change(model, magnification=1)["outlines"]
    for label, line in enumerate(lines):
        class_mean = gm.frechet_mean(SPACE, X[y == label])
        assert SPACE.metric.dist(get_closed_curve(line), class_mean) < 1e-6


def test_plot_outline_change_rejects_other_spaces():
    model = gm.GeodesicMeanDifference().fit([[0, 0], [4, 0]], [0, 1])
    with pytest.raises(ValueError, match="must be outlines"):
        plot_outline_change(model)
