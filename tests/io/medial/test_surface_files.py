"""Tests of the validation in write_surface."""

import pytest

from geomstats_msvm import deformed_ellipsoid, implied_surface, write_surface


def test_write_surface_rejects_model_instead_of_surface(tmp_path):
    with pytest.raises(ValueError, match=r"Call implied_surface\(model\) first"):
        write_surface(tmp_path / "surface.vtp", deformed_ellipsoid())


def test_write_surface_names_array_of_wrong_length_and_writes_nothing(tmp_path):
    surface = implied_surface(deformed_ellipsoid())
    with pytest.raises(ValueError, match=r"^values\['p'\]: "):
        write_surface(tmp_path / "surface.vtp", surface, {"p": [0.1, 0.2]})
    assert not list(tmp_path.iterdir())
