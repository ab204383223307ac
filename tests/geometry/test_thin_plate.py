import numpy as np
from numpy.testing import assert_allclose

from geomstats_msvm.geometry.thin_plate import evaluate_thin_plate_spline


def test_evaluate_thin_plate_spline_ignores_rounding_error_of_coplanar_landmarks():
    rng = np.random.default_rng(0)
    coplanar_landmarks = np.c_[rng.normal(size=(8, 2)), np.zeros(8)]
    source, target = coplanar_landmarks + 1e-7 * rng.normal(size=(2, 8, 3))
    mapped_points = evaluate_thin_plate_spline(source, target, points=[[0, 0, 0.5]])
    assert_allclose(mapped_points, 0, atol=1e-5)
