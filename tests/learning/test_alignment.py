import pickle

import numpy as np
import pytest
from medial_models import (
    apply_random_poses,
    load_hippocampi,
    make_asymmetric_mreps,
    renumber_mreps,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import geomstats_msvm as gm
from geomstats_msvm import MedialAlignment, MRepSpace, SRepSpace

pytestmark = pytest.mark.filterwarnings("ignore:X. renumbered")


def compute_distances_to_first_three(space, X):
    return np.array([space.metric.dist(X, model) for model in X[:3]])


def compute_signed_volumes(X):
    """Return a determinant for each m-rep, whose sign is its handedness."""
    return np.linalg.det(X[:, [0, 2, 19], :3] - X[:, [10], :3])


def convert_to_sreps(mreps, grid):
    """Add crest spokes that depend only on their atom, and so follow a renumbering."""
    rim_atoms = mreps[:, grid.rim]
    bisectors = rim_atoms[..., 4:7] + rim_atoms[..., 7:]
    bisectors /= np.linalg.norm(bisectors, axis=-1, keepdims=True)
    crest_spokes = np.dstack([rim_atoms[..., :4], bisectors])
    return gm.sreps_from_mreps(mreps, grid, crest=crest_spokes)


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("space_class", [MRepSpace, SRepSpace])
def test_medial_alignment_is_invariant_to_pose_and_units(space_class, scale):
    X, _ = gm.make_ellipsoids(8, random_state=0, noise=0.02)
    if space_class is SRepSpace:
        X = gm.sreps_from_mreps(X)
    space = space_class.from_samples(X)
    expected = MedialAlignment(space, scale).fit_transform(X)

    unit_ratio = 1e-6
    relative_sizes = np.tile([0.5, 2], 4) if scale else 1.0
    X_small = apply_random_poses(X, sizes=unit_ratio * relative_sizes)
    X_small[..., :3] -= X_small[..., :3].mean(axis=1, keepdims=True) * (1 - unit_ratio)
    X_before = X_small.copy()
    small_space = space_class(X.shape[1], unit_ratio * space.radius_scale)
    X_aligned = MedialAlignment(small_space, scale).fit_transform(X_small)

    assert_allclose(
        compute_distances_to_first_three(small_space, X_aligned) / unit_ratio,
        compute_distances_to_first_three(space, expected),
        atol=1e-6,
    )
    assert_array_equal(X_small, X_before)


def test_medial_alignment_matches_scipy_rotations_and_preserves_shape():
    X = apply_random_poses(make_asymmetric_mreps(6))

    X_aligned = MedialAlignment(MRepSpace(21)).fit_transform(X)

    centred_positions = X_aligned[..., :3] - X_aligned[0, :, :3].mean(axis=0)
    up_spokes = X_aligned[..., 3:4] * X_aligned[..., 4:7]
    down_spokes = X_aligned[..., 3:4] * X_aligned[..., 7:10]
    vectors = np.concatenate([centred_positions, up_spokes, down_spokes], axis=1)
    for model, aligned_model, model_vectors in zip(X, X_aligned, vectors, strict=True):
        residual_rotation, _ = Rotation.align_vectors(
            vectors.mean(axis=0), model_vectors
        )
        assert residual_rotation.magnitude() < 1e-9
        assert_allclose(pdist(aligned_model[:, :3]), pdist(model[:, :3]))
        assert_allclose(aligned_model[:, 3], model[:, 3])


def test_medial_alignment_without_renumbering_preserves_handedness():
    X = make_asymmetric_mreps(4)
    alignment = MedialAlignment(MRepSpace(21), renumber=False).fit(X)
    X_mirrored = X * [1, 1, -1, 1, 1, 1, -1, 1, 1, -1]
    X_aligned = alignment.transform(X_mirrored)
    assert_allclose(
        compute_signed_volumes(X_mirrored), compute_signed_volumes(X_aligned)
    )


@pytest.mark.parametrize("space_class", [MRepSpace, SRepSpace])
@pytest.mark.parametrize(
    "grid",
    [
        gm.RectangularGrid(7, 3),
        gm.RectangularGrid(4, 4),
        gm.EllipticalGrid(8, 2, "lines"),
    ],
    ids=repr,
)
def test_transform_undoes_and_find_numbering_names_every_symmetry(grid, space_class):
    X_train = make_asymmetric_mreps(10, grid)
    X_new = make_asymmetric_mreps(1, grid, seed=1)
    X_misnumbered = np.concatenate(
        [
            renumber_mreps(X_new, atom_order, swap)
            for atom_order in grid.symmetries.values()
            for swap in (False, True)
        ]
    )
    if space_class is SRepSpace:
        X_train = convert_to_sreps(X_train, grid)
        X_new = convert_to_sreps(X_new, grid)
        X_misnumbered = convert_to_sreps(X_misnumbered, grid)
    X_misnumbered = apply_random_poses(X_misnumbered)

    alignment = MedialAlignment(space_class.from_samples(X_train)).fit(X_train)

    assert alignment.grid_ == grid
    assert not alignment.renumbered_.any()
    expected = alignment.transform(X_new).repeat(len(X_misnumbered), axis=0)
    assert_allclose(alignment.transform(X_misnumbered), expected, atol=1e-9)
    symmetry_names = alignment.find_numbering(X_misnumbered).tolist()
    first_symmetry = list(grid.symmetries)[1]
    assert symmetry_names[:3] == ["as given", "up and down swapped", first_symmetry]
    assert len(set(symmetry_names)) == len(X_misnumbered)


@pytest.mark.parametrize("n_misnumbered", [1, 5, 6])
@pytest.mark.parametrize("swap", [False, True])
def test_medial_alignment_renumbers_minority_in_any_sample_order(n_misnumbered, swap):
    X = make_asymmetric_mreps(12)
    is_misnumbered = np.arange(12) < n_misnumbered
    rows_reversed = np.arange(21).reshape(7, 3)[::-1].ravel()
    X[is_misnumbered] = renumber_mreps(X[is_misnumbered], rows_reversed, swap)
    X = apply_random_poses(X)
    alignment = MedialAlignment(MRepSpace(21))

    X_aligned = alignment.fit_transform(X)

    is_renumbered = alignment.renumbered_
    acceptable_masks = [is_misnumbered.tolist()]
    if n_misnumbered == 6:
        # In a tie, either half may be renumbered.
        acceptable_masks.append((~is_misnumbered).tolist())
    assert is_renumbered.tolist() in acceptable_masks
    for seed in range(3):
        sample_order = np.random.default_rng(seed).permutation(12)
        X_shuffled = alignment.fit_transform(X[sample_order])
        assert_allclose(X_shuffled, X_aligned[sample_order], atol=1e-9)
        assert_array_equal(alignment.renumbered_, is_renumbered[sample_order])


def test_medial_alignment_warns_about_radius_scale_from_mixed_numberings():
    X = make_asymmetric_mreps(8)
    X[:3] = X[:3, ::-1]
    with pytest.warns(UserWarning, match="3 models were renumbered"):
        MedialAlignment(MRepSpace.from_samples(X)).fit(X)


@pytest.mark.parametrize("n_samples", [6, 25])
def test_medial_alignment_keeps_numbering_of_nearly_symmetric_shapes(n_samples):
    for seed in range(20):
        X, _ = gm.make_ellipsoids(n_samples, random_state=seed, noise=0.02 * (seed % 3))
        alignment = MedialAlignment(MRepSpace(21), grid=(7, 3)).fit(X)
        assert not alignment.renumbered_.any()


def test_medial_alignment_requires_fit_and_supports_clone_and_pickle():
    X = make_asymmetric_mreps(4)
    alignment = MedialAlignment(MRepSpace(21), scale=True)
    with pytest.raises(NotFittedError):
        alignment.transform(X)
    restored = pickle.loads(pickle.dumps(clone(alignment).fit(X)))
    assert_allclose(restored.transform(X[2:3]), alignment.fit_transform(X)[2:3])


def test_medial_alignment_supports_set_output_in_pipeline():
    X = make_asymmetric_mreps(6)
    pipeline = make_pipeline(
        MedialAlignment(MRepSpace), gm.TangentCoordinates(MRepSpace)
    )
    expected = pipeline.fit_transform(X)
    with config_context(transform_output="pandas"):
        assert_allclose(pipeline.fit_transform(X).to_numpy(), expected)
    table = clone(pipeline.set_output(transform="pandas")).fit_transform(X)
    assert_allclose(table.to_numpy(), expected)
    assert table.columns.tolist() == pipeline.get_feature_names_out().tolist()


def test_medial_alignment_get_feature_names_out_names_atoms():
    alignment = MedialAlignment(MRepSpace).fit(make_asymmetric_mreps(6))
    assert alignment.get_feature_names_out()[[0, -1]].tolist() == ["atom0", "atom20"]
    with pytest.raises(ValueError, match="name the 21 atoms"):
        alignment.get_feature_names_out(["tip"])


@pytest.mark.parametrize(
    ("alignment", "message"),
    [
        (MedialAlignment(MRepSpace, mirrored=True), "mirrored must be one of"),
        (MedialAlignment(MRepSpace, renumber="pose"), "renumber must be one of"),
        (
            MedialAlignment(MRepSpace, mirrored="mirror", renumber=False),
            "needs renumber=True",
        ),
        (MedialAlignment(MRepSpace, by_object=True), "needs the complex's grid"),
        (MedialAlignment(None), "MRepSpace or an SRepSpace"),
        (MedialAlignment(MRepSpace(21), grid=(3, 8)), "Check the grid"),
    ],
)
def test_medial_alignment_rejects_invalid_parameter(alignment, message):
    with pytest.raises(ValueError, match=message):
        alignment.fit(make_asymmetric_mreps(4))


def test_medial_alignment_warns_if_no_grid_fits():
    X = make_asymmetric_mreps(4)[:, :19]
    with pytest.warns(UserWarning, match="numbering is not checked"):
        MedialAlignment(MRepSpace(19)).fit(X)


def test_medial_alignment_rejects_negative_radius():
    X = make_asymmetric_mreps(4)
    X[2, 7, 3] = -1
    with pytest.raises(ValueError, match="sample 2, atom 7"):
        MedialAlignment(MRepSpace(21)).fit(X)


def test_medial_alignment_restores_decisions_on_misnumbered_hippocampi(shared_data):
    hippocampi = load_hippocampi(shared_data)
    y = np.load(shared_data / "hippocampus-sreps" / "hippocampus.npz")["y"]
    X = hippocampi.repaired
    X_misnumbered = apply_random_poses(hippocampi.source)
    space = MRepSpace.from_samples(X)
    pipeline = make_pipeline(MedialAlignment(space), gm.ManifoldDWD(space, C="scale"))
    is_train = np.arange(len(X)) % 5 > 0
    expected = pipeline.fit(X[is_train], y[is_train]).decision_function(X)

    pipeline.fit(X_misnumbered[is_train], y[is_train])

    assert_allclose(pipeline.decision_function(X_misnumbered), expected, atol=1e-6)
    symmetry_names = pipeline[0].find_numbering(X_misnumbered)
    assert_array_equal(symmetry_names == "ends reversed", hippocampi.is_misnumbered)


def test_medial_alignment_with_space_class_makes_analyses_invariant_to_numbering():
    X = make_asymmetric_mreps(24)
    X[..., 3] *= np.linspace(1, 2, X.shape[1])
    y = np.arange(24) % 2
    X_misnumbered = X.copy()
    X_misnumbered[:8] = X[:8, ::-1]
    pipeline = make_pipeline(MedialAlignment(MRepSpace), gm.ManifoldDWD(MRepSpace))
    expected = pipeline.fit(X, y).decision_function(X)

    pipeline.fit(X_misnumbered, y)

    assert_allclose(pipeline.decision_function(X_misnumbered), expected, atol=1e-6)
    assert pipeline[0].renumbered_.sum() == 8
    space_result = gm.factor_permutation_test(
        MRepSpace, X, y, n_permutations=19, random_state=0
    )
    model_result = gm.factor_permutation_test(
        pipeline[1], X, y, n_permutations=19, random_state=0
    )
    assert_allclose(space_result.statistics, model_result.statistics)
    assert gm.high_dimension_diagnostic(pipeline, X, y).dim == 21 * 8
