import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from geomstats_msvm import (
    EllipticalGrid,
    MedialModel,
    RectangularGrid,
    deformed_ellipsoid,
    infer_grid,
    make_ellipsoids,
    mreps_from_sreps,
    sreps_from_mreps,
)

# The rows of an s-rep on the default 7 × 3 grid.
UP_SPOKES = slice(0, 21)
DOWN_SPOKES = slice(21, 42)
CREST_SPOKES = slice(42, 58)


@pytest.mark.parametrize(
    "grid",
    [
        RectangularGrid(7, 3),
        RectangularGrid(3, 7),
        RectangularGrid(3, 8),
        RectangularGrid(5, 5),
        RectangularGrid(2, 6),
        EllipticalGrid(8, 2, order="spine"),
        EllipticalGrid(8, 2, order="lines"),
        EllipticalGrid(24, 2, order="spine"),
        EllipticalGrid(24, 2, order="lines"),
    ],
    ids=repr,
)
def test_infer_grid_recovers_grid_of_mreps_and_sreps(grid):
    mreps, _ = make_ellipsoids(2, grid, random_state=0, noise=0.01)
    assert infer_grid(mreps) == grid
    assert infer_grid(sreps_from_mreps(mreps, grid)) == grid


def test_infer_grid_rejects_shuffled_atoms():
    shuffled_mrep = np.random.default_rng(0).permutation(deformed_ellipsoid())
    with pytest.raises(ValueError, match="Pass grid="):
        infer_grid(shuffled_mrep)


def test_sreps_from_mreps_uses_supplied_lengths_and_crest():
    mreps = deformed_ellipsoid(twist=[0.1, 0.2])
    original_mreps = mreps.copy()
    radii = mreps[..., 3]
    crest = np.tile([1.0, 2, 3, 4, 0, 1, 0], (2, 16, 1))

    sreps = sreps_from_mreps(
        mreps, up_lengths=4 * radii, down_lengths=radii / 4, crest=crest
    )

    assert_allclose(sreps[:, UP_SPOKES, 3], 4 * radii)
    assert_allclose(sreps[:, DOWN_SPOKES, 4:], mreps[..., 7:])
    assert_array_equal(sreps[:, CREST_SPOKES], crest)
    assert_allclose(mreps_from_sreps(sreps), mreps)
    assert_array_equal(mreps, original_mreps)
    with pytest.raises(ValueError, match=r"crest must have shape \(2, 16, 7\)"):
        sreps_from_mreps(mreps, crest=crest[:, 1:])


def test_sreps_from_mreps_limits_crest_spokes_to_two_radii():
    grid = RectangularGrid(2, 5)
    mreps, _ = make_ellipsoids(10, grid, random_state=0, noise=0.1)
    crest_lengths = sreps_from_mreps(mreps, grid)[:, grid.spoke_kinds == "crest", 3]
    assert (crest_lengths <= 2 * mreps[:, grid.rim, 3]).all()


def test_medial_model_crest_spokes_follow_bisectors():
    model = MedialModel(deformed_ellipsoid(bend=0.2, twist=0.5, taper=0.2))
    rim_atoms = model.mrep[model.grid.rim]
    bisectors = rim_atoms[:, 4:7] + rim_atoms[:, 7:]
    bisectors /= np.linalg.norm(bisectors, axis=1, keepdims=True)
    assert_allclose(model.srep[CREST_SPOKES, 4:], bisectors, atol=1e-12)


@pytest.mark.parametrize("outward_tilt", [0, -0.1])
def test_medial_model_crest_points_outward_without_outward_bisector(outward_tilt):
    mrep = deformed_ellipsoid()
    for columns, height in [(slice(4, 7), 1), (slice(7, 10), -1)]:
        spokes = outward_tilt * mrep[:, :3] + [0, 0, height]
        mrep[:, columns] = spokes / np.linalg.norm(spokes, axis=1, keepdims=True)
    crest = MedialModel(mrep).srep[CREST_SPOKES]
    outward_components = (crest[:, :3] * crest[:, 4:]).sum(axis=1)
    assert (outward_components > 0.25).all()


@pytest.mark.parametrize(
    ("column", "value", "reason"),
    [(0, np.nan, "finite"), (3, 0, "positive"), (8, 3, "unit vector")],
)
def test_sreps_from_mreps_reports_invalid_atom(column, value, reason):
    mreps = deformed_ellipsoid(twist=[0, 1])
    mreps[1, 5, column] = value
    with pytest.raises(ValueError, match=rf"mreps\[1, 5\] has .*{reason}"):
        sreps_from_mreps(mreps)


def test_medial_model_rejects_wrong_grid_and_batch():
    with pytest.raises(ValueError, match="24 rows"):
        MedialModel(deformed_ellipsoid(), grid=(3, 8))
    with pytest.raises(ValueError, match="one model"):
        MedialModel(deformed_ellipsoid(twist=[0, 1]))


def test_mreps_from_sreps_rejects_mreps():
    with pytest.raises(ValueError, match="must have shape"):
        mreps_from_sreps(deformed_ellipsoid())
