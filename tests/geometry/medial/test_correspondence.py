"""One case for each threshold of handedness and numbering, which fails without it."""

import numpy as np
import pytest
from medial_models import NEGATE_X, apply_random_poses, make_asymmetric_mreps

import geomstats_msvm as gm

pytestmark = pytest.mark.filterwarnings("ignore::geomstats_msvm.SampleWarning")


def fit_alignment(X):
    return gm.MedialAlignment(gm.MRepSpace, mirrored="keep").fit(X)


@pytest.mark.parametrize(("n_samples", "n_seeds"), [(2, 30), (4, 12)])
def test_medial_alignment_ignores_chance_agreement_of_few_models(n_samples, n_seeds):
    for seed in range(n_seeds):
        X, _ = gm.make_ellipsoids(n_samples, random_state=seed)
        alignment = fit_alignment(apply_random_poses(X, seed))
        assert not alignment.mirrored_.any()
        assert not alignment.renumbered_.any()


def test_medial_alignment_does_not_infer_shared_pose_from_shared_centroid():
    X, _ = gm.make_ellipsoids(random_state=0)
    X = apply_random_poses(X)
    X[..., :3] -= X[..., :3].mean(axis=1, keepdims=True)
    assert not fit_alignment(X).renumbered_.any()


def test_medial_alignment_detects_misnumbering_despite_symmetric_stray():
    X = make_asymmetric_mreps(16)
    X[0] = gm.deformed_ellipsoid()
    X[2] = X[2, ::-1]
    is_renumbered = fit_alignment(apply_random_poses(X)).renumbered_
    assert np.setdiff1d(np.flatnonzero(is_renumbered), [0]).tolist() == [2]


def test_medial_alignment_detects_reversals_among_exact_duplicates():
    X = apply_random_poses(np.array([gm.deformed_ellipsoid()] * 12))
    # Of the seven wrong numberings, three are rotations of an ellipsoid by 180°.
    assert len(fit_alignment(X).detectable_) == 4


def test_medial_alignment_detects_mirror_images_when_half_are_in_shared_pose():
    X = make_asymmetric_mreps(16)
    X[:6] *= NEGATE_X
    rows_reversed = np.arange(21).reshape(7, 3)[::-1].ravel()
    X[:3] = X[:3, rows_reversed]
    assert np.flatnonzero(fit_alignment(X).mirrored_).tolist() == list(range(6))
