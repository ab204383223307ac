"""Tests of `TangentCoordinates` on a single sample."""

import pytest
from numpy.testing import assert_allclose

import geomstats_msvm as gm


def test_tangent_coordinates_fit_transform_warns_that_one_sample_is_its_own_mean():
    with pytest.warns(gm.SampleWarning, match="1 sample, which is its own mean"):
        gm.TangentCoordinates().fit_transform([[1.0, 2.0]])


@pytest.mark.filterwarnings("error")
def test_tangent_coordinates_accepts_one_sample_as_base_point():
    transformer = gm.TangentCoordinates().fit([[1.0, 2.0]])
    assert_allclose(transformer.transform([[2.0, 2.0]]), [[1, 0]])
