import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from outline_samples import make_blobs, make_leaves, retrace_outlines
from scipy.optimize import minimize_scalar

import geomstats_msvm as gm
from geomstats_msvm.numerics.manifold.operations import Operations
from geomstats_msvm.numerics.manifold.tangent_space import TangentSpace

TRIANGLE = np.array([[0.0, 0], [4, 0], [0, 3]])


def sample_series(coefficient_by_frequency, n_points, shift=0.0):
    angles = 2 * np.pi * np.arange(n_points) / n_points + shift
    vertices = sum(
        coefficient * np.exp(1j * frequency * angles)
        for frequency, coefficient in coefficient_by_frequency.items()
    )
    return np.c_[vertices.real, vertices.imag]


def search_distance(first_outline, second_outline):
    """Evaluate the documented formula by brute force, for an odd number of points."""
    frequencies = np.fft.fftfreq(len(first_outline), 1 / len(first_outline))
    spectra = np.fft.fft(np.array([first_outline, second_outline]) @ [1, 1j])
    spectra *= np.sqrt(np.abs(frequencies))
    first, second = spectra / np.linalg.norm(spectra, axis=1, keepdims=True)

    def compute_angles(shifts):
        ramps = np.exp(1j * np.multiply.outer(shifts, frequencies))
        return np.arccos(np.abs(ramps @ (first * second.conj())))

    shifts, spacing = np.linspace(0, 2 * np.pi, 3000, retstep=True)
    best_shift = shifts[compute_angles(shifts).argmin()]
    bounds = (best_shift - spacing, best_shift + spacing)
    return minimize_scalar(compute_angles, bounds=bounds, options={"xatol": 1e-9}).fun


def test_resample_outlines_spaces_points_equally_along_the_polygon():
    expected = [[4, 0], [2.4, 1.2], [0.8, 2.4], [0, 2], [0, 0], [2, 0]]
    assert_allclose(gm.resample_outlines([TRIANGLE], 6)[0], expected, atol=1e-12)


def test_resample_outlines_ignores_start_direction_and_repeated_points():
    variants = [
        TRIANGLE[::-1],
        TRIANGLE[[1, 2, 0]],
        TRIANGLE[[0, 1, 2, 0]],
        TRIANGLE[[1, 1, 0, 0, 0, 2, 1]],
        [[0, 0], [1, 0], [3, 0], [4, 0], [0, 3]],
        TRIANGLE.astype(np.uint8),
    ]
    for resampled in gm.resample_outlines(iter(variants)):
        assert_allclose(resampled, gm.resample_outlines([TRIANGLE])[0], atol=1e-12)


@pytest.mark.parametrize(
    ("outline", "message"),
    [
        (TRIANGLE[:2], "at least 3 vertices"),
        (np.eye(3), r"has shape \(3, 3\)"),
        ([0, 1], r"pass \[outline\]"),
        ([[0, 0], [1, np.nan], [0, 1]], "coordinate in point 2"),
        (np.ma.masked_equal(TRIANGLE, 3), "coordinate in point 3"),
        (np.float32([[0.1, 0.3], [0.2, 0.6], [0.7, 2.1]]), "encloses no area"),
        (np.ones((4, 2)), "encloses no area"),
        ([[0, 0], [1], [0, 1]], "array of real numbers"),
        (TRIANGLE * 1j, "array of real numbers"),
    ],
)
def test_resample_outlines_names_the_invalid_sample(outline, message):
    with pytest.raises(gm.SampleError, match=f"outlines: sample 1 .*{message}"):
        gm.resample_outlines([TRIANGLE, outline])


def test_resample_outlines_rejects_invalid_arguments():
    with pytest.raises(ValueError, match="it is empty"):
        gm.resample_outlines([])
    with pytest.raises(TypeError, match="use read_outlines"):
        gm.resample_outlines("leaves.tps")
    with pytest.raises(ValueError, match="n_points must be an integer of at least 5"):
        gm.resample_outlines([TRIANGLE], 4)


def test_outline_distance_matches_brute_force_search():
    X = gm.resample_outlines(make_blobs(12, seed=0)[0], 33)
    expected = [search_distance(X[0], outline) for outline in X[1:]]
    assert_allclose(gm.OutlineSpace(33).metric.dist(X[0], X[1:]), expected, atol=1e-9)


@pytest.mark.parametrize("n_points", [31, 32])
def test_outline_distance_ignores_tracing_but_not_reflection(n_points):
    metric = gm.OutlineSpace(n_points).metric
    leaves, _ = make_leaves(6, seed=0)
    X = gm.resample_outlines(leaves, n_points)
    retraced_before = gm.resample_outlines(retrace_outlines(leaves, 0), n_points)
    assert metric.dist(X, retraced_before).max() < 1e-10
    assert metric.dist(X, np.array(retrace_outlines(X, 1))).max() < 1e-10
    assert metric.dist(X, X * [1e-9, 1e-9]).max() < 1e-10
    assert metric.dist(X, X * [1, -1]).min() > 0.02


@pytest.mark.parametrize(
    "series", [{1: 1}, {1: 1, -1: 0.3, 2: 0.003}, {1: 1, 6: 0.1, -4: 0.05j, 3: 0.01}]
)
def test_outline_distance_ignores_fractional_shifts_of_symmetric_curves(series):
    shifted = np.array([sample_series(series, 32, shift) for shift in np.arange(20.0)])
    assert gm.OutlineSpace(32).metric.dist(shifted[0], shifted).max() < 1e-9


def test_outline_log_of_rough_curves_is_accurate_at_any_starting_point():
    rng = np.random.default_rng(0)
    frequencies = np.r_[-15:0, 2:16]
    noise = rng.normal(size=(100, len(frequencies), 2)) @ [1, 1j] / np.abs(frequencies)
    series = [{1: 3, **dict(zip(frequencies, row, strict=True))} for row in noise / 2]
    X = np.array([sample_series(terms, 32) for terms in series])
    shifted = np.array([sample_series(terms, 32, shift=0.04) for terms in series])
    metric = gm.OutlineSpace(32).metric
    assert_allclose(metric.log(shifted, X[0]), metric.log(X, X[0]), atol=1e-9)


@pytest.mark.parametrize("n_points", [15, 16])
def test_outline_tangent_space_has_the_stated_dimension(n_points):
    space = gm.OutlineSpace(n_points)
    base_point = gm.resample_outlines([TRIANGLE], n_points)[0]
    displacements = np.eye(2 * n_points).reshape(-1, n_points, 2)
    tangent_vecs = space.to_tangent(displacements, base_point)
    assert space.is_tangent(tangent_vecs, base_point).all()
    assert not space.is_tangent(displacements, base_point).any()
    singular_values = np.linalg.svdvals(tangent_vecs.reshape(2 * n_points, -1))
    assert np.count_nonzero(singular_values > 1e-9) == space.dim


def test_outline_geodesic_is_shortest_from_either_direction_of_travel():
    space = gm.OutlineSpace(32)
    metric = space.metric
    *starts, end = retrace_outlines(gm.resample_outlines(make_leaves(3, 0)[0], 32), 0)
    times = np.linspace(0, 1, 5)
    for start in starts:
        distance = metric.dist(start, end)
        assert_allclose(metric.norm(metric.log(end, start), start), distance)
        path = metric.geodesic(start, end)(times)
        assert space.belongs(path).all()
        assert_allclose(metric.dist(start, path), times * distance, atol=1e-9)
        assert_allclose(metric.dist(end, path), (1 - times) * distance, atol=1e-9)


def test_outline_kernel_matches_the_metric():
    space = gm.OutlineSpace(16)
    # geomstats' random_point uses NumPy's global generator.
    np.random.seed(0)  # noqa: NPY002
    X = space.random_point(6)
    operations = Operations(space)
    rows = operations.encode_points(X)
    assert_allclose(operations.decode_rows(rows), space.projection(X), atol=1e-12)
    tangent_space = TangentSpace(operations, rows[0], rows)
    coordinates = tangent_space.coordinates
    logs = space.metric.log(X, X[0])
    expected_gram = space.metric.inner_product(logs[:, None], logs, X[0])
    assert_allclose(coordinates @ coordinates.T, expected_gram, atol=1e-10)
    end_points = operations.decode_rows(tangent_space.exp(coordinates))
    assert space.metric.dist(end_points, X).max() < 1e-10


def test_outline_space_rejects_invalid_points():
    space = gm.OutlineSpace(8)
    X = gm.resample_outlines([TRIANGLE] * 3, 8)
    X[1, :, 1] = 0
    X[2, 0] = np.inf
    assert_array_equal(space.belongs(X), [True, False, False])
    with pytest.raises(gm.SampleError, match="sample 1.*encloses no area"):
        gm.frechet_mean(space, X)
    with pytest.raises(gm.SampleError, match="use resample_outlines"):
        gm.frechet_mean(space, make_leaves(3, 0)[0])


def test_outline_space_neighbours_form_a_cycle():
    successors = np.roll(np.eye(6), 1, axis=1)
    assert_array_equal(
        gm.OutlineSpace(6).neighbours.toarray(), successors + successors.T
    )
