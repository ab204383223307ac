"""screen_samples flags simulated input errors by index, and no correct sample."""

import numpy as np
import pytest
from geomstats.datasets.utils import load_connectomes, load_hands
from geomstats.geometry.hypersphere import Hypersphere
from geomstats.geometry.nfold_manifold import NFoldManifold
from geomstats.geometry.poincare_ball import PoincareBall
from geomstats.geometry.spd_matrices import SPDMatrices
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation
from sklearn.covariance import ledoit_wolf, oas
from spaces import (
    make_gaussian_samples,
    make_kendall_space,
    make_mrep_samples,
    make_samples_near,
    make_spd_samples,
    make_sphere_samples,
)

import geomstats_msvm as gm
from geomstats_msvm.geometry.medial.frames import mirror_models

CATEGORIES = (
    "outliers",
    "subgroups",
    "mirrored",
    "duplicates",
    "near_singular",
    "no_signal",
    "negated",
)


def find_flagged(space, X, y=None):
    """Return the flagged indices of each category that has any."""
    screening = gm.screen_samples(space, X, y=y)
    flagged_indices = {name: getattr(screening, name).tolist() for name in CATEGORIES}
    return {name: indices for name, indices in flagged_indices.items() if indices}


def make_specimens(n_landmarks=12, dim=2):
    """Make thirty noisy versions of one shape, each with a random translation."""
    rng = np.random.default_rng(0)
    mean_shape = rng.uniform(0, 100, (n_landmarks, dim))
    landmark_noise = rng.normal(size=(30, n_landmarks, dim))
    return mean_shape + 1.5 * landmark_noise + rng.uniform(20, 200, (30, 1, dim))


@pytest.mark.parametrize("make_space", [make_kendall_space, gm.shape_space])
@pytest.mark.parametrize(("n_landmarks", "dim"), [(12, 2), (150, 3)])
@pytest.mark.parametrize("missing_code", [-1, 9999])
def test_screen_samples_flags_missing_and_exchanged_landmarks(
    make_space, n_landmarks, dim, missing_code
):
    space = make_space(n_landmarks, dim)
    X = make_specimens(n_landmarks, dim)
    assert find_flagged(space, X) == {}
    X[4, 7] = missing_code
    X[21, [2, 9]] = X[21, [9, 2]]
    assert find_flagged(space, X) == {"outliers": [4, 21]}
    evidence = gm.screen_samples(space, X).evidence
    assert f"landmark 8 at {missing_code}" in evidence[4]
    assert "landmarks 3 and 10 exchanged" in evidence[21]


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize("n_mirrored", [1, 7, 14])
def test_screen_samples_finds_outlier_among_mirrored_specimens(dim, n_mirrored):
    X = make_specimens(dim=dim)
    X[:n_mirrored, :, 0] *= -1
    X[25] += 12 * np.random.default_rng(0).normal(size=(12, dim))
    expected_flags = {"outliers": [25], "mirrored": list(range(n_mirrored))}
    assert find_flagged(gm.shape_space(12, dim), X) == expected_flags


def test_screen_samples_flags_rounded_duplicate_in_another_pose():
    X = make_specimens(dim=3)
    X[17] = (2 * Rotation.random(random_state=0).apply(X[3]) + 50).round(3)
    screening = gm.screen_samples(gm.shape_space(12, 3), X)
    assert screening.flagged.tolist() == [17]
    assert screening.originals == {17: 3}


@pytest.mark.parametrize("n_tiles", [1, 5])
def test_screen_samples_flags_flipped_tensor_field(n_tiles):
    population, _, _ = gm.make_tensor_fields(random_state=0)
    X = np.tile(population.tensors, (1, n_tiles, 1, 1))
    space = NFoldManifold(SPDMatrices(3), X.shape[1])
    assert find_flagged(space, X) == {}
    X[7] *= np.outer([-1, 1, 1], [-1, 1, 1])
    X[11] *= 1000
    X[12] = X[2]
    expected_flags = {"outliers": [11], "mirrored": [7], "duplicates": [12]}
    assert find_flagged(space, X) == expected_flags
    assert "flipped in x" in gm.screen_samples(space, X).evidence[7]


def test_screen_samples_flags_band_passed_correlations_without_shrinkage():
    white_noise = np.random.default_rng(0).normal(size=(12, 100, 150))
    frequencies = np.fft.rfftfreq(150, d=2.0)
    is_in_band = (frequencies > 0.01) & (frequencies < 0.08)
    filtered_noise = np.fft.irfft(is_in_band * np.fft.rfft(white_noise))
    time_series = filtered_noise + 1e-5 * white_noise
    X = np.array([np.corrcoef(series) for series in time_series])
    assert np.mean(np.linalg.eigvalsh(X) < 1e-9) > 0.5

    screening = gm.screen_samples(SPDMatrices(100), X)
    assert screening.near_singular.tolist() == list(range(12))
    assert "shrinkage" in screening.summary()
    assert screening.summary().endswith("and 2 more")
    shrunk_covariances = [oas(series.T)[0] for series in time_series]
    assert find_flagged(SPDMatrices(100), shrunk_covariances) == {}


@pytest.mark.parametrize(
    ("space", "X", "stray_point"),
    [
        (None, make_gaussian_samples(30, 40).X, np.eye(40)[0] * 1e30),
        (Hypersphere(2), make_sphere_samples(30, 2, scale=0.1).X, [-1, 0, 0]),
        (SPDMatrices(6), make_spd_samples(30, 6).X, 1e6 * np.eye(6)),
        (
            PoincareBall(2),
            make_samples_near(PoincareBall(2), np.zeros(2), 30).X,
            [0.95, 0],
        ),
    ],
)
def test_screen_samples_flags_stray_and_duplicates_in_any_space(space, X, stray_point):
    assert find_flagged(space, X) == {}
    X = X.copy()
    X[5] = stray_point
    X[[8, 20]] = X[2]
    assert find_flagged(space, X) == {"outliers": [5], "duplicates": [8, 20]}
    forward_distances = gm.screen_samples(space, X).distances
    reversed_distances = gm.screen_samples(space, X[::-1]).distances
    assert_allclose(reversed_distances[::-1], forward_distances, rtol=1e-6)


def test_screen_samples_accepts_space_class():
    X, _ = gm.make_ellipsoids(random_state=0)
    assert find_flagged(gm.MRepSpace, X) == {}
    X[3, :, :4] *= 1000
    assert find_flagged(gm.MRepSpace, X) == {"outliers": [3]}
    assert find_flagged(gm.MRepSpace, make_mrep_samples(10, 2).X) == {}


@pytest.mark.parametrize("length_unit", [1e-20, 1e9])
def test_screening_distances_are_multiples_of_median_in_any_unit(length_unit):
    X = np.array([[1, 0], [-1, 0], [0, 1], [0, -1], [30, 0], [-30, 0]])
    relative_distances = gm.screen_samples(None, length_unit * X).distances
    assert_allclose(relative_distances, [1, 1, 1, 1, 30, 30], rtol=0.02)


@pytest.mark.parametrize(
    ("n_samples", "n_features"), [(6, 1), (20, 2), (40, 5), (8, 500), (2000, 1)]
)
def test_screen_samples_rarely_flags_gaussian_samples(n_samples, n_features):
    data_sets = np.random.default_rng(0).normal(size=(100, n_samples, n_features))
    assert sum(bool(find_flagged(None, X)) for X in data_sets) <= 2


def test_screen_samples_measures_distance_within_each_class():
    X = make_gaussian_samples(40, 50, class_separation=0.0).X
    y = np.arange(40) < 6
    X[y] += 2
    assert find_flagged(None, X) == {"subgroups": list(range(6))}
    assert find_flagged(None, X, y=y) == {}
    X[1, 0] = 9999
    assert find_flagged(None, X, y=y) == {"outliers": [1]}


@pytest.mark.parametrize(
    ("sample_indices", "expected_flagged"),
    [([0], []), ([0, 1], []), ([0, 0, 0], [1, 2])],
)
def test_screen_samples_handles_one_to_three_samples(sample_indices, expected_flagged):
    spd_samples = make_spd_samples(2, 4)
    mrep_samples = make_mrep_samples(2, 2)
    for space, X in [
        (spd_samples.space, spd_samples.X),
        (make_kendall_space(12, 2), make_specimens()),
        (mrep_samples.space, mrep_samples.X),
    ]:
        screening = gm.screen_samples(space, X[sample_indices])
        assert screening.flagged.tolist() == expected_flagged


def test_screen_samples_distinguishes_duplicates_from_ties_of_discrete_values():
    rng = np.random.default_rng(0)
    binary_scores = rng.integers(2, size=(20_000, 3))
    assert find_flagged(None, binary_scores) == {}
    repeated_points = rng.normal(size=(8, 5))[binary_scores @ [1, 2, 4]]
    for noise_std in (0, 1e-13):
        X = repeated_points + noise_std * rng.normal(size=repeated_points.shape)
        assert len(gm.screen_samples(None, X).duplicates) == 20_000 - 8


def test_screening_summary_uses_sample_names():
    X = make_gaussian_samples(12, 30).X
    assert "None of the 12" in gm.screen_samples(None, X).summary()
    X[4, 0] = 9999
    X[9] = X[1]
    sample_names = [f"mouse {letter}" for letter in "ABCDEFGHIJKL"]
    summary_text = gm.screen_samples(None, X).summary(sample_names)
    assert "mouse E (sample 4): lies" in summary_text
    assert "mouse J (sample 9): repeats mouse B (sample 1)" in summary_text
    named_screening = gm.screen_samples(None, X, names=np.array(sample_names))
    assert named_screening.summary() == summary_text
    with pytest.raises(ValueError, match="one name for each of the 12"):
        gm.screen_samples(None, X, names=sample_names[1:])


def test_screen_samples_flags_nothing_in_geomstats_data_sets():
    assert find_flagged(SPDMatrices(28), load_connectomes()[0]) == {}
    assert find_flagged(Hypersphere(2), make_sphere_samples(50, 2).X) == {}
    assert find_flagged(make_kendall_space(22, 3), load_hands()[0]) == {}


def test_screen_samples_flags_nothing_in_real_data_sets(shared_data):
    landmark_paths = sorted(shared_data.glob("kendall-landmarks/*.npz"))
    assert len(landmark_paths) > 10
    for landmark_path in landmark_paths:
        X = np.load(landmark_path)["X"]
        _, n_landmarks, dim = X.shape
        assert find_flagged(gm.shape_space(n_landmarks, dim), X) == {}
    for relative_path in ("erp-covariances/ERP.npz", "ssvep-covariances/ssvep.npz"):
        X = np.load(shared_data / relative_path)["X"]
        assert find_flagged(SPDMatrices(X.shape[1]), X) == {}


def test_screen_samples_flags_errors_inserted_into_real_data(shared_data):
    X = np.load(shared_data / "kendall-landmarks/apes.npz")["X"][:30].astype(float)
    X[:7, :, 0] *= -1
    X[12, 5] = 9999
    X[20, [1, 6]] = X[20, [6, 1]]
    expected_flags = {"outliers": [12, 20], "mirrored": list(range(7))}
    assert find_flagged(gm.shape_space(8, 2), X) == expected_flags

    X = np.load(shared_data / "hippocampus-sreps/hippocampus.npz")["X"]
    assert find_flagged(gm.MRepSpace, X) == {}
    X[:20] = mirror_models(X[:20])
    assert find_flagged(gm.MRepSpace, X) == {"mirrored": list(range(20))}


def test_screen_samples_names_landmark_at_sixteen_times_its_median_error():
    rng = np.random.default_rng(0)
    noise_std = 0.01
    X = rng.normal(size=(60, 2)) + noise_std * rng.normal(size=(50, 60, 2))
    # The median of a Rayleigh distribution.
    median_error = noise_std * np.sqrt(2 * np.log(2))
    X[9, 30, 0] += 16 * median_error
    evidence = gm.screen_samples(gm.shape_space(60, 2), X).evidence
    assert list(evidence) == [9]
    assert "landmark 31 off" in evidence[9]


@pytest.mark.parametrize("channel_gain", [0.0, 1e-4])
def test_screen_samples_names_channel_without_signal(channel_gain):
    rng = np.random.default_rng(0)
    time_series = rng.normal(size=(30, 100, 12)) + rng.normal(size=(30, 100, 1))
    time_series[:9, :, 4] *= channel_gain
    X = np.array([ledoit_wolf(series)[0] for series in time_series])
    screening = gm.screen_samples(SPDMatrices(12), X, factor_names=list("abcdefghijkl"))
    assert screening.no_signal.tolist() == list(range(9))
    assert "sample 8: has no signal in channel e" in screening.summary()
    assert len(gm.screen_samples(SPDMatrices(12), X[9:]).flagged) == 0


@pytest.mark.parametrize("n_negated", [1, 8, 14])
def test_screen_samples_flags_negated_quaternions(n_negated):
    rotation_vectors = 0.4 * np.random.default_rng(0).normal(size=(90, 3))
    X = Rotation.from_rotvec(rotation_vectors).as_quat().reshape(30, 3, 4)
    product_space = NFoldManifold(Hypersphere(3), 3)
    assert find_flagged(product_space, X) == {}
    X[:n_negated, 1] *= -1
    for space, points in [(product_space, X), (Hypersphere(3), X[:, 1])]:
        screening = gm.screen_samples(space, points)
        assert screening.negated.tolist() == list(range(n_negated))
        assert "SpecialOrthogonal" in screening.summary()


def test_screen_samples_flags_nothing_in_uniform_points_on_sphere():
    X = Rotation.random(3000, rng=0).as_quat().reshape(30, 100, 4)
    assert find_flagged(NFoldManifold(Hypersphere(3), 100), X) == {}
