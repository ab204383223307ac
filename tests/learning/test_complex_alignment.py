"""`MedialAlignment` on complexes, which are medial models of several objects."""

import numpy as np
import pytest
from medial_models import NEGATE_X, apply_random_poses, make_asymmetric_mreps
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import geomstats_msvm as gm
from geomstats_msvm import MedialAlignment, MRepSpace

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
# Each complex has two objects of 21 atoms.
COMPLEXES, _, GRID = gm.make_ellipsoid_complexes(20, random_state=0)


def compute_shape_distances(X):
    """Compute distances between aligned models, which ignore their common pose."""
    return pdist(X.reshape(len(X), -1))


def make_classification_pipeline(grid, by_object):
    alignment = MedialAlignment(MRepSpace, grid=grid, by_object=by_object)
    return make_pipeline(alignment, gm.GeodesicMeanDifference(MRepSpace))


def test_medial_alignment_moves_complex_rigidly():
    X_aligned = MedialAlignment(MRepSpace, grid=GRID).fit_transform(COMPLEXES)
    for model, aligned_model in zip(COMPLEXES, X_aligned, strict=True):
        assert_allclose(pdist(aligned_model[:, :3]), pdist(model[:, :3]))


@pytest.mark.parametrize("scale", [False, True])
def test_medial_alignment_by_object_equals_aligning_each_object_separately(scale):
    alignment = MedialAlignment(MRepSpace, scale, GRID, by_object=True)
    aligned_by_object = GRID.split(alignment.fit_transform(COMPLEXES))

    joint_alignment = MedialAlignment(MRepSpace, scale, GRID)
    aligned_jointly = GRID.split(joint_alignment.fit_transform(COMPLEXES))
    for object_name, models in GRID.split(COMPLEXES).items():
        aligned_object = aligned_by_object[object_name]
        expected = MedialAlignment(MRepSpace, scale).fit_transform(models)
        assert_allclose(
            compute_shape_distances(aligned_object), compute_shape_distances(expected)
        )
        # The objects keep their mean positions, so that they can be drawn together.
        expected_mean = aligned_jointly[object_name].mean(axis=0)
        assert_allclose(aligned_object.mean(axis=0), expected_mean, atol=0.02)


def test_medial_alignment_by_object_removes_difference_in_relative_pose():
    X, y, grid = gm.make_ellipsoid_complexes(60, random_state=0, shift=0.2, turn=0.2)
    joint_pipeline = make_classification_pipeline(grid, by_object=False)
    by_object_pipeline = make_classification_pipeline(grid, by_object=True)
    assert cross_val_score(joint_pipeline, X, y, cv=3).mean() > 0.85
    assert cross_val_score(by_object_pipeline, X, y, cv=3).mean() < 0.65


def test_factor_shares_and_factor_permutation_test_identify_changed_object():
    X, y, grid = gm.make_ellipsoid_complexes(random_state=0, shift=0, turn=0, bend=0.2)
    pipeline = make_classification_pipeline(grid, by_object=True).fit(X, y)
    object_names = grid.atom_objects

    object_shares = gm.factor_shares(pipeline, regions=object_names)
    test_result = gm.factor_permutation_test(
        pipeline,
        X,
        y,
        n_permutations=199,
        random_state=0,
        neighbours=grid,
        regions=object_names,
    )

    assert object_shares["second"] > 0.9
    p_values = test_result.regions.p_value_fwer
    assert p_values["second"] <= 0.01
    assert p_values["first"] > 0.05
    assert set(object_names[test_result.p_values_tfce <= 0.05]) == {"second"}


@pytest.mark.parametrize("by_object", [False, True])
def test_medial_alignment_renumbers_each_object_separately(by_object):
    X_misnumbered = COMPLEXES.copy()
    X_misnumbered[2, :21] = COMPLEXES[2, :21][::-1]
    X_misnumbered[5, 21:, 4:] = COMPLEXES[5, 21:][:, [7, 8, 9, 4, 5, 6]]
    alignment = MedialAlignment(MRepSpace, grid=GRID, by_object=by_object)
    expected = clone(alignment).fit_transform(COMPLEXES)

    with pytest.warns(match="renumbered samples 2, 5 "):
        X_aligned = alignment.fit_transform(X_misnumbered)

    assert_allclose(X_aligned, expected, atol=1e-9)
    assert alignment.find_numbering(X_misnumbered)[[2, 5]].tolist() == [
        ["rows and columns reversed", "as given"],
        ["as given", "up and down swapped"],
    ]


def test_medial_alignment_renumbers_symmetric_object_by_its_relative_pose():
    bend, twist, taper = 0.05 * np.random.default_rng(0).normal(size=(3, 20))
    symmetric_object = gm.deformed_ellipsoid(bend, twist, taper)
    symmetric_object[..., 1] += 1.5
    asymmetric_object = make_asymmetric_mreps(20)
    X = np.concatenate([symmetric_object, asymmetric_object], axis=1)
    X_misnumbered = X.copy()
    X_misnumbered[[2, 7], :21] = symmetric_object[[2, 7], ::-1]
    X_misnumbered[[7, 9], 21:] = asymmetric_object[[7, 9], ::-1]
    alignment = MedialAlignment(MRepSpace, grid=GRID)
    expected = alignment.fit_transform(apply_random_poses(X))

    with pytest.warns(match="renumbered samples 2, 7, 9 "):
        X_aligned = alignment.fit_transform(apply_random_poses(X_misnumbered))

    assert_allclose(X_aligned, expected, atol=1e-9)


def test_medial_alignment_mirrors_whole_complex_even_in_tie():
    X_pooled = COMPLEXES.copy()
    X_pooled[::2] *= NEGATE_X
    alignment = MedialAlignment(MRepSpace, grid=GRID, mirrored="mirror")

    X_aligned = alignment.fit_transform(apply_random_poses(X_pooled))

    expected = MedialAlignment(MRepSpace, grid=GRID).fit_transform(COMPLEXES)
    assert_allclose(
        compute_shape_distances(X_aligned), compute_shape_distances(expected)
    )
    assert alignment.mirrored_.sum() == 10


def test_medial_alignment_rejects_partly_mirrored_complex():
    X = COMPLEXES.copy()
    X[3, 21:] *= NEGATE_X
    with pytest.raises(ValueError, match="in sample 3, some objects are mirror"):
        MedialAlignment(MRepSpace, grid=GRID, mirrored="mirror").fit(X)


def test_sreps_from_mreps_and_mreps_from_sreps_convert_each_object():
    mreps = COMPLEXES[:2]
    sreps = gm.sreps_from_mreps(mreps, GRID)
    for object_name, object_mreps in GRID.split(mreps).items():
        assert_allclose(
            GRID.split(sreps)[object_name], gm.sreps_from_mreps(object_mreps)
        )
    assert_allclose(gm.mreps_from_sreps(sreps, GRID), mreps)


def test_medial_model_objects_hold_atoms_and_grid_of_each_object():
    second_object = gm.MedialModel(COMPLEXES[0], GRID).objects["second"]
    assert_allclose(second_object.mrep, COMPLEXES[0, 21:])
    assert_array_equal(second_object.grid.rim, gm.RectangularGrid(7, 3).rim)
