import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from geomstats_msvm import (
    EllipticalGrid,
    deformed_ellipsoid,
    make_ellipsoid_complexes,
    make_ellipsoids,
)

SEMI_AXES = np.array([1, 0.5, 0.3])

parametrize_spoke = pytest.mark.parametrize(
    "direction_columns", [slice(4, 7), slice(7, 10)], ids=["up", "down"]
)


def compute_tips(mrep, direction_columns):
    return mrep[:, :3] + mrep[:, 3:4] * mrep[:, direction_columns]


@pytest.mark.parametrize("grid", [(7, 3), (3, 8), EllipticalGrid(24, 2)])
@parametrize_spoke
def test_deformed_ellipsoid_spokes_are_normal_to_ellipsoid(grid, direction_columns):
    mrep = deformed_ellipsoid(grid=grid)
    tips = compute_tips(mrep, direction_columns)
    assert_allclose(np.linalg.norm(tips / SEMI_AXES, axis=1), 1)
    surface_normals = tips / SEMI_AXES**2
    assert_allclose(
        np.cross(surface_normals, mrep[:, direction_columns]), 0, atol=1e-12
    )


@parametrize_spoke
def test_deformed_ellipsoid_has_no_tip_inside_any_atom(direction_columns):
    mrep = deformed_ellipsoid(bend=0.3, twist=-0.6, taper=0.3, grid=(25, 11))
    tips = compute_tips(mrep, direction_columns)
    distances_to_atoms = np.linalg.norm(tips[:, None] - mrep[:, :3], axis=-1)
    assert (distances_to_atoms - mrep[:, 3]).min() > -1e-9


def test_deformed_ellipsoid_matches_documented_deformations():
    undeformed, bent, twisted, tapered = deformed_ellipsoid(
        bend=[0, 0.3, 0, 0], twist=[0, 0, 0.3, 0], taper=[0, 0, 0, 0.3]
    )
    x = undeformed[:, 0]
    assert_allclose(bent[:, 2], 0.3 * x**2)
    assert_allclose(twisted[:, 2], twisted[:, 1] * np.tan(0.3 * x))
    assert_allclose(tapered[:, 3], undeformed[:, 3] * np.exp(0.3 * x))


def test_make_ellipsoids_labels_by_sign_of_twist():
    X, y, deformations = make_ellipsoids(random_state=0, return_parameters=True)
    bends, twists, tapers = deformations.T
    assert np.bincount(y).tolist() == [11, 14]
    assert_array_equal(y, twists > 0)
    assert_allclose(X, deformed_ellipsoid(bends, twists, tapers), atol=1e-14)
    assert_array_equal(X, make_ellipsoids(random_state=0)[0])


def test_make_ellipsoids_truncates_deformations():
    _, _, deformations = make_ellipsoids(
        600, grid=(2, 2), random_state=0, return_parameters=True
    )
    standard_scores = deformations / [0.2, 0.4, 0.2]
    assert 2.3 < np.abs(standard_scores).max() <= 2.5


def test_make_ellipsoids_returns_valid_mreps_for_strong_noisy_deformations():
    X, _ = make_ellipsoids(200, random_state=0, bend=1, twist=2, taper=1, noise=0.1)
    assert (X[..., 3] > 0).all()
    assert_allclose(np.linalg.norm(X[..., 4:].reshape(-1, 3), axis=1), 1)


@pytest.mark.parametrize(
    ("name", "value"), [("twist", -1), ("noise", np.nan), ("grid", 7)]
)
def test_make_ellipsoids_names_invalid_argument(name, value):
    with pytest.raises(ValueError, match=name):
        make_ellipsoids(**{name: value})


def test_make_ellipsoid_complexes_shifts_second_object_in_class_one():
    X, y, grid = make_ellipsoid_complexes(
        4, random_state=0, shift=0.25, turn=0, spread=0, noise=0
    )
    mreps_by_object = grid.split(X)
    offsets = mreps_by_object["second"][..., :3] - mreps_by_object["first"][..., :3]
    # The central atom lies at the origin of its object, whatever the deformation.
    central_distances = np.linalg.norm(offsets[:, 10], axis=1)
    assert_allclose(central_distances, 1.5 + 0.25 * y)
