"""`MedialAlignment` on mirror images, and on models that already share a pose."""

import warnings
from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest
from medial_models import (
    NEGATE_X,
    apply_random_poses,
    load_hippocampi,
    make_asymmetric_mreps,
    renumber_mreps,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist

from geomstats_msvm import (
    MedialAlignment,
    MRepSpace,
    SRepSpace,
    deformed_ellipsoid,
    make_ellipsoids,
    sreps_from_mreps,
)
from geomstats_msvm.geometry.medial.correspondence import find_mirrored_models

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
ROWS_REVERSED = np.arange(21).reshape(7, 3)[::-1].ravel()


def compute_shape_distances(X):
    """Compute distances between aligned models, which ignore their common pose."""
    return pdist(X.reshape(len(X), -1))


def compute_handedness(X):
    return np.sign(np.linalg.det(X[:, [0, 2, 19], :3] - X[:, [10], :3]))


def make_opposite_tapers():
    """Return two alternating classes that differ by a half turn."""
    class_signs = np.tile([-1, 1], 12)
    bend, twist, taper = 0.02 * np.random.default_rng(0).normal(size=(3, 24))
    return deformed_ellipsoid(bend, twist, taper + 0.3 * class_signs)


@pytest.mark.parametrize("swaps_spokes", [False, True])
def test_medial_alignment_rejects_keeps_or_mirrors_mirror_images(swaps_spokes):
    X = make_asymmetric_mreps(12)
    is_mirrored = np.isin(np.arange(12), [1, 4, 5, 9])
    X_pooled = X.copy()
    X_pooled[is_mirrored] *= NEGATE_X
    if swaps_spokes:
        # A fitting tool numbers both sides of the body with the same orientation.
        X_pooled[is_mirrored] = renumber_mreps(
            X_pooled[is_mirrored], np.arange(21), swap=True
        )
    X_pooled = apply_random_poses(X_pooled)

    with pytest.raises(ValueError, match=r"mirrored.*samples 1, 4, 5, 9\."):
        MedialAlignment(MRepSpace).fit(X_pooled)
    with pytest.raises(ValueError, match=r"mirrored.*sample 1\."):
        MedialAlignment(MRepSpace).fit(X).transform(X_pooled[:3])

    alignment = MedialAlignment(MRepSpace, mirrored="keep")
    X_aligned = alignment.fit_transform(X_pooled)
    assert_array_equal(compute_handedness(X_aligned), compute_handedness(X_pooled))
    assert_array_equal(alignment.mirrored_, is_mirrored)
    assert not alignment.renumbered_.any()

    alignment = MedialAlignment(MRepSpace, mirrored="mirror")
    with pytest.warns(match="renumbered") if swaps_spokes else nullcontext():
        X_aligned = alignment.fit_transform(X_pooled)
    expected = compute_shape_distances(MedialAlignment(MRepSpace).fit_transform(X))
    assert_allclose(compute_shape_distances(X_aligned), expected, atol=1e-8)

    mirrored_models = find_mirrored_models(X_pooled)
    assert mirrored_models.indices.tolist() == [1, 4, 5, 9]
    assert mirrored_models.ratios.min() > 2


def test_find_mirrored_models_detects_flipped_axis_among_six_hippocampi(shared_data):
    batches = load_hippocampi(shared_data).repaired[:60].reshape(10, 6, 61, 10)
    for X in batches:
        X[:2] *= NEGATE_X
        assert find_mirrored_models(X).indices.tolist() == [0, 1]


def test_medial_alignment_gives_kept_mirror_images_common_numbering():
    X = make_asymmetric_mreps(12)
    X[:5] *= NEGATE_X
    X_misnumbered = X.copy()
    X_misnumbered[0] = X[0, ROWS_REVERSED]
    alignment = MedialAlignment(MRepSpace, mirrored="keep")
    expected = alignment.fit_transform(apply_random_poses(X))

    with pytest.warns(match=r"renumbered sample 0 .*\(rows reversed\)"):
        X_aligned = alignment.fit_transform(apply_random_poses(X_misnumbered))

    assert_allclose(X_aligned, expected, atol=1e-8)


def test_medial_alignment_detects_mirroring_and_misnumbering_despite_outlier():
    X = make_asymmetric_mreps(16)
    X[0] = deformed_ellipsoid(1.2, 2.0, 0.9)
    X[1] *= NEGATE_X
    X[2] = X[2, ::-1]
    alignment = MedialAlignment(MRepSpace, mirrored="mirror")
    with pytest.warns(match="renumbered sample 2 "):
        alignment.fit(apply_random_poses(X))
    assert np.flatnonzero(alignment.mirrored_).tolist() == [1]


@pytest.mark.parametrize(
    "make_models",
    [
        make_ellipsoids,
        partial(make_ellipsoids, bend=0, taper=0),
        partial(make_ellipsoids, noise=0.05),
    ],
    ids=["default", "twist-only", "noisy"],
)
def test_medial_alignment_does_not_repair_simulated_ellipsoids_in_any_pose(make_models):
    for seed in range(5):
        X, _ = make_models(random_state=seed)
        for models in (X, apply_random_poses(X, seed)):
            alignment = MedialAlignment(MRepSpace).fit(models)
            assert not (alignment.renumbered_ | alignment.mirrored_).any()
            assert len(find_mirrored_models(models).indices) == 0


@pytest.mark.parametrize("space_class", [MRepSpace, SRepSpace])
@pytest.mark.parametrize("class_difference", ["taper", "twist"])
def test_medial_alignment_in_shared_pose_keeps_classes_that_differ_by_symmetry(
    space_class, class_difference
):
    if class_difference == "taper":
        X = make_opposite_tapers()[:16]
    else:
        X = make_asymmetric_mreps(16)
        X[::2] = renumber_mreps(X[::2] * NEGATE_X, ROWS_REVERSED, swap=False)
    if space_class is SRepSpace:
        X = sreps_from_mreps(X)
    alignment = MedialAlignment(space_class)

    with pytest.warns(match="All share a pose"):
        X_aligned = alignment.fit_transform(X)

    assert not (alignment.renumbered_ | alignment.mirrored_).any()
    expected = MedialAlignment(space_class, renumber=False).fit_transform(X)
    assert_allclose(X_aligned, expected)
    assert_allclose(alignment.transform(X), X_aligned)


@pytest.mark.parametrize(
    "X", [make_opposite_tapers(), make_ellipsoids(random_state=0)[0]]
)
def test_medial_alignment_in_shared_pose_renumbers_symmetric_shapes(X):
    warnings.filterwarnings("ignore", message=".*All share a pose")
    X_misnumbered = X.copy()
    X_misnumbered[[2, 3]] = X[[2, 3], ::-1]
    X_misnumbered[[6, 7]] = X[[6, 7]][:, ROWS_REVERSED]
    alignment = MedialAlignment(MRepSpace)

    with pytest.warns(match="renumbered samples 2, 3, 6, 7 "):
        X_aligned = alignment.fit_transform(X_misnumbered)

    assert_allclose(X_aligned, alignment.fit_transform(X), atol=1e-8)
    with pytest.warns(match=r"renumbered sample 1 .*\(rows and columns reversed\)"):
        X_transformed = alignment.transform(X_misnumbered[1:3])
    assert_allclose(X_transformed, X_aligned[1:3], atol=1e-8)


def test_medial_alignment_renumber_by_shape_ignores_pose_from_earlier_alignment():
    X = make_asymmetric_mreps(12)
    X[:3] = X[:3, ::-1]
    X_prealigned = MedialAlignment(MRepSpace, renumber=False).fit_transform(X)
    with pytest.warns(match="samples 0, 1, 2 would fit.*renumber='shape'"):
        MedialAlignment(MRepSpace).fit(X_prealigned)
    with pytest.warns(match="renumbered samples 0, 1, 2 "):
        MedialAlignment(MRepSpace, renumber="shape").fit(X_prealigned)


def test_medial_alignment_keeps_numbering_of_models_rotated_by_half_turn():
    X = make_asymmetric_mreps(12)
    X[:3] *= [-1, -1, 1, 1, -1, -1, 1, -1, -1, 1]
    assert not MedialAlignment(MRepSpace).fit(X).renumbered_.any()


def test_medial_alignment_renumbers_hippocampi_in_any_pose(shared_data):
    hippocampi = load_hippocampi(shared_data)
    X = hippocampi.source
    X_prealigned = MedialAlignment(MRepSpace, renumber=False).fit_transform(X)
    space = MRepSpace.from_samples(hippocampi.repaired)
    for models in (X, apply_random_poses(X), X_prealigned):
        with pytest.warns(match="renumbered .* and 81 more"):
            alignment = MedialAlignment(space).fit(models)
        assert_array_equal(alignment.renumbered_, hippocampi.is_misnumbered)


@pytest.mark.parametrize("n_samples", [21, 177])
def test_medial_alignment_detects_hippocampi_with_flipped_axis(shared_data, n_samples):
    warnings.filterwarnings("ignore", message="X: renumbered")
    hippocampi = load_hippocampi(shared_data)
    X = hippocampi.repaired[:n_samples]
    is_mirrored = np.arange(n_samples) % 2 == 1
    expected = compute_shape_distances(MedialAlignment(MRepSpace).fit_transform(X))
    for models in (X, hippocampi.source[:n_samples]):
        X_pooled = np.where(is_mirrored[:, None, None], models * NEGATE_X, models)
        with pytest.raises(ValueError, match="mirrored.*samples 1, 3, 5"):
            MedialAlignment(MRepSpace).fit(X_pooled)
        alignment = MedialAlignment(MRepSpace, mirrored="mirror")
        X_aligned = alignment.fit_transform(X_pooled)
        assert_array_equal(alignment.mirrored_, is_mirrored)
        assert_allclose(compute_shape_distances(X_aligned), expected, atol=1e-6)
