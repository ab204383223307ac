"""Validation of the type and shape of points and weights."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from spaces import make_mrep_samples

import geomstats_msvm as gm
from geomstats_msvm.numerics.manifold.validation import (
    resolve_space,
    validate_points,
    validate_weights,
)


def test_validate_points_converts_integers_and_keeps_float32():
    assert validate_points([[1, 2], [3, 4]]).dtype == np.float64
    assert validate_points(np.ones((2, 3), dtype=np.float32)).dtype == np.float32


@pytest.mark.parametrize(
    ("array_shape", "expected_pattern"),
    [
        ((5, 3, 3), r"Z must have shape \(n_samples, 4, 2\) .* got \(5, 3, 3\)\.$"),
        ((4, 2), r"for a single point, pass Z\[None\]"),
        ((4, 2, 5), r"np.moveaxis\(Z, -1, 0\)"),
    ],
)
def test_validate_points_describes_shape_mismatch(array_shape, expected_pattern):
    with pytest.raises(ValueError, match=expected_pattern):
        validate_points(np.ones(array_shape), name="Z", shape=(4, 2))


def test_validate_weights_broadcasts_scalar_and_defaults_to_ones():
    assert_array_equal(validate_weights(2, 3, "weights"), [2.0, 2.0, 2.0], strict=True)
    assert_array_equal(validate_weights(None, 3, "weights"), np.ones(3), strict=True)


@pytest.mark.parametrize(
    ("weights", "expected_pattern"),
    [
        ([1, 1], "weights must hold one number for each of the 3 samples"),
        ([1, -2, 1], "weights: sample 1 has the weight -2"),
        ([1, 1, np.nan], "weights: sample 2 has the weight nan"),
        ([0, 0, 0], "weights is zero for all samples"),
    ],
)
def test_validate_weights_rejects_invalid_weights(weights, expected_pattern):
    with pytest.raises(ValueError, match=expected_pattern):
        validate_weights(weights, 3, "weights")


def test_resolve_space_instantiates_class_and_returns_instance_unchanged():
    space, X, _ = make_mrep_samples(4, 3)
    assert resolve_space(space, X) is space
    resolved_space = resolve_space(gm.MRepSpace, X)
    assert isinstance(resolved_space, gm.MRepSpace)
    assert resolved_space.shape == (3, 10)
