"""The error for invalid points lists up to ten samples, with location and remedy."""

import re

import numpy as np
import pytest
from geomstats.geometry.nfold_manifold import NFoldManifold
from geomstats.geometry.spd_matrices import (
    SPDBuresWassersteinMetric,
    SPDLogEuclideanMetric,
    SPDMatrices,
)
from nilearn.connectome import ConnectivityMeasure
from spaces import equip_space, make_mrep_samples

import geomstats_msvm as gm

FISHER_Z_REMEDY = "Fisher's z is no covariance: undo it with np.tanh"


def get_error_message(space, X):
    with pytest.raises(ValueError) as error_info:
        gm.frechet_mean(space, X)
    return str(error_info.value)


def make_time_series(n_channels=6, common_scale=1.0):
    """Return 20 samples of shape [n_channels, 200], with a common signal in each."""
    rng = np.random.default_rng(0)
    common_signals = common_scale * rng.normal(size=(20, 1, 200))
    return common_signals + rng.normal(size=(20, n_channels, 200))


def replace_diagonal(matrices, diagonal_value):
    return np.where(np.eye(matrices.shape[-1], dtype=bool), diagonal_value, matrices)


@pytest.mark.parametrize(
    "space",
    [
        SPDMatrices(3),
        SPDMatrices(6),
        equip_space(SPDMatrices(6), SPDLogEuclideanMetric),
        equip_space(SPDMatrices(6), SPDBuresWassersteinMetric),
    ],
)
@pytest.mark.parametrize(
    ("is_fisher_z", "diagonal_value", "expected_remedy"),
    [
        (False, 0.0, "Restore the diagonal"),
        (False, np.nan, "Restore the diagonal"),
        (True, 0.0, FISHER_Z_REMEDY),
        (True, 1.0, FISHER_Z_REMEDY),
        (True, np.inf, FISHER_Z_REMEDY),
    ],
)
def test_validate_covariances_states_remedy_for_wrong_diagonal_once(
    space, is_fisher_z, diagonal_value, expected_remedy
):
    time_series = make_time_series(n_channels=space.n, common_scale=3.0)
    X = np.array([np.corrcoef(sample_series) for sample_series in time_series])
    if is_fisher_z:
        X = np.arctanh(replace_diagonal(X, 0.0))
    message = get_error_message(space, replace_diagonal(X, diagonal_value))
    assert message.count(expected_remedy) == 1
    assert "channel" not in message


def test_find_invalid_components_lists_different_errors_with_their_channels():
    time_series = make_time_series()
    time_series[2, 4] = 0
    time_series[9, 5] = -2 * time_series[9, 1]
    X = time_series @ time_series.mT
    X[11, 3, :] = np.nan
    X[11, :, 3] = np.nan
    X[14, 0, 2] *= 2
    X[17, 1, 2] = np.inf
    message = get_error_message(SPDMatrices(6), X)
    expected_patterns = [
        "sample 2: .*no variance in channel 4",
        "sample 9: .*channels 1 and 5 are perfectly correlated",
        "sample 11: .*throughout channel 3",
        r"sample 14: .*not symmetric.*\(0, 2\)",
        r"sample 17: .*entry \(1, 2\)",
    ]
    message_lines = message.removeprefix("X: ").splitlines()
    for pattern, line in zip(expected_patterns, message_lines, strict=True):
        assert re.match(pattern, line)


def test_make_sample_error_lists_first_ten_samples_of_all_blocks_and_counts_others():
    X = np.tile(np.eye(6), (5000, 1, 1))
    X[::200, 0, 0] = np.nan
    X[100::200, 0, 0] = -1
    message = get_error_message(SPDMatrices(6), X)
    listed_samples = [int(index) for index in re.findall(r"sample (\d+)", message)]
    assert listed_samples == list(range(0, 1000, 100))
    assert message.endswith("40 more samples are invalid.")


def test_encode_points_lists_sample_once_if_several_batches_are_invalid():
    space, X, _ = make_mrep_samples(8, 3)
    X[6, 1, 0] = np.nan
    X[1, :, 3] = 0
    X[1, 0, 4:7] = 0
    locations = re.findall(r"sample \d, atom \d", get_error_message(space, X))
    assert locations == ["sample 1, atom 0", "sample 6, atom 1"]


def test_encode_points_lists_sample_once_if_several_tiles_are_invalid():
    tensor_fields = np.tile(np.eye(3), (4, 40_000, 1, 1))
    tensor_fields[1, [5, 39_000]] = 0
    tensor_fields[3, 30_000] = 0
    message = get_error_message(NFoldManifold(SPDMatrices(3), 40_000), tensor_fields)
    locations = re.findall(r"sample (\d), voxel (\d+)", message)
    assert locations == [("1", "5"), ("3", "30000")]


def test_describe_non_finite_names_column_of_vector():
    X = np.ones((5, 9))
    X[3, 7] = np.nan
    assert "sample 3: it holds NaN or infinity in column 7" in get_error_message(
        None, X
    )


def test_validate_covariances_recognises_other_connectivity_measures():
    rng = np.random.default_rng(0)
    source_signals = rng.normal(size=(6, 400, 20))
    mixing_matrix = np.eye(20) + 0.3 * rng.normal(size=(20, 20))
    time_series = list(
        source_signals @ mixing_matrix + 2 * rng.normal(size=(6, 400, 1))
    )
    partial_correlations = ConnectivityMeasure(
        kind="partial correlation"
    ).fit_transform(time_series)
    tangent_matrices = ConnectivityMeasure(kind="tangent").fit_transform(time_series)
    directed_counts = rng.poisson(40, size=(6, 20, 20)) * (rng.random((20, 20)) < 0.6)
    streamline_counts = directed_counts + directed_counts.mT

    model = gm.TangentDWD(SPDMatrices(20))
    y = [0, 1] * 3
    for X, expected_pattern in [
        (
            partial_correlations,
            r"like partial correlations.*connections.*kind.*2 \* np.eye",
        ),
        (tangent_matrices, "tangent matrix.*plain vectors"),
        (streamline_counts, "streamlines.*plain vectors"),
        (replace_diagonal(streamline_counts, 0.0), "streamlines.*plain vectors"),
    ]:
        with pytest.raises(ValueError, match=expected_pattern):
            model.fit(X, y)
    scaled_precisions = 2 * np.eye(20) - partial_correlations
    assert model.fit(scaled_precisions, y).n_iter_
