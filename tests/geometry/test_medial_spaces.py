"""The medial spaces, compared with geomstats' ProductManifold and with closed forms."""

import copy
import os
import pickle
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import geomstats.backend as gs
import numpy as np
import pytest
from geomstats.geometry.euclidean import Euclidean
from geomstats.geometry.hypersphere import Hypersphere
from geomstats.geometry.positive_reals import PositiveReals
from geomstats.geometry.product_manifold import ProductManifold
from geomstats.learning.frechet_mean import FrechetMean
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

from geomstats_msvm import MRepSpace, SRepSpace

RADIUS_SCALES = np.array([0.5, 1.0, 2.0, 3.0])
GEODESIC_TIMES = [0.3, 0.5]
USES_AUTOGRAD = gs.__name__.endswith("autograd")
METHOD_NAMES = [
    "belongs",
    "projection",
    "to_tangent",
    "is_tangent",
    "exp",
    "log",
    "dist",
    "inner_product",
    "geodesic_to_point",
    "geodesic_along_vector",
    "transport_to_point",
    "transport_along_vector",
]


class MethodInputs(NamedTuple):
    """Two points, and a vector that is tangent at the first."""

    start: np.ndarray
    end: np.ndarray
    vector: np.ndarray


@pytest.fixture(params=[MRepSpace, SRepSpace])
def space_class(request):
    gs.random.seed(0)
    return request.param


@pytest.fixture
def space(space_class):
    return space_class(len(RADIUS_SCALES), RADIUS_SCALES)


def get_directions(points):
    """Return the unit vectors of models, shape=[..., n_elements, n_directions, 3]."""
    return points[..., 4:].reshape((*points.shape[:-1], -1, 3))


def make_geomstats_product(space):
    n_elements, n_columns = space.shape
    spheres = [Hypersphere(2) for _ in range(4, n_columns, 3)]
    element = ProductManifold([Euclidean(3), PositiveReals(), *spheres], point_ndim=1)
    return ProductManifold([element] * n_elements, point_ndim=2)


def replace_last_direction(point, direction):
    changed_point = point.copy()
    changed_point[-1, -3:] = direction
    return changed_point


def sample_inputs(space, n_samples):
    start = space.random_point(n_samples)
    end = space.random_point(n_samples)
    vector = space.random_tangent_vec(start, n_samples)
    return MethodInputs(start=start, end=end, vector=vector)


def call_method(space, method_name, inputs):
    start, end, vector = inputs
    metric = space.metric
    match method_name:
        case "belongs":
            return space.belongs(start)
        case "projection":
            return space.projection(start)
        case "to_tangent":
            return space.to_tangent(end, start)
        case "is_tangent":
            return space.is_tangent(vector, start)
        case "exp":
            return metric.exp(vector, start)
        case "log":
            return metric.log(end, start)
        case "dist":
            return metric.dist(start, end)
        case "inner_product":
            return metric.inner_product(vector, vector, start)
        case "geodesic_to_point":
            return metric.geodesic(start, end)(GEODESIC_TIMES)
        case "geodesic_along_vector":
            return metric.geodesic(start, initial_tangent_vec=vector)(GEODESIC_TIMES)
        case "transport_to_point":
            return metric.parallel_transport(vector, start, end_point=end)
        case "transport_along_vector":
            return metric.parallel_transport(vector, start, direction=vector)
    raise KeyError(method_name)


def test_mrep_space_has_eight_dimensions_for_each_atom():
    assert MRepSpace(24).shape == (24, 10)
    assert MRepSpace(24).dim == 24 * 8


def test_srep_space_has_six_dimensions_for_each_spoke():
    assert SRepSpace(5).shape == (5, 7)
    assert SRepSpace(5).dim == 5 * 6


def test_mrep_space_is_product_manifold_with_optional_metric():
    assert isinstance(MRepSpace(2), ProductManifold)
    assert not hasattr(MRepSpace(2, equip=False), "metric")


@pytest.mark.parametrize("n_samples", [1, 5])
@pytest.mark.parametrize(
    "method_name", [name for name in METHOD_NAMES if "transport" not in name]
)
def test_medial_space_with_unit_scale_matches_geomstats_product(
    space_class, method_name, n_samples
):
    space = space_class(3)
    product = make_geomstats_product(space)
    inputs = sample_inputs(space, n_samples)
    if method_name.startswith("geodesic"):
        # The product's geodesic is computed from its exp and log.
        velocity = inputs.vector
        if method_name == "geodesic_to_point":
            velocity = product.metric.log(inputs.end, inputs.start)
        expected = np.stack(
            [product.metric.exp(t * velocity, inputs.start) for t in GEODESIC_TIMES],
            axis=-3,
        )
    else:
        expected = call_method(product, method_name, inputs)

    result = call_method(space, method_name, inputs)
    assert np.shape(result) == np.shape(expected)
    assert_allclose(result, expected, rtol=1e-9, atol=1e-9)


def test_medial_metric_squared_dist_matches_formula(space):
    start, end, _ = sample_inputs(space, 6)
    position_terms = ((end - start)[..., :3] ** 2).sum(axis=(1, 2))
    length_terms = np.log(end[..., 3] / start[..., 3]) ** 2
    angles = np.arccos((get_directions(start) * get_directions(end)).sum(axis=-1))
    direction_terms = (angles**2).sum(axis=-1)
    expected = position_terms + (length_terms + direction_terms) @ RADIUS_SCALES**2
    assert_allclose(space.metric.squared_dist(start, end), expected, rtol=1e-10)


def test_medial_metric_inner_product_matches_formula(space):
    base_point, _, vector_a = sample_inputs(space, 6)
    vector_b = space.random_tangent_vec(base_point, 6)
    products = vector_a * vector_b
    position_terms = products[..., :3].sum(axis=(1, 2))
    length_terms = products[..., 3] / base_point[..., 3] ** 2
    direction_terms = products[..., 4:].sum(axis=-1)
    expected = position_terms + (length_terms + direction_terms) @ RADIUS_SCALES**2
    inner_products = space.metric.inner_product(vector_a, vector_b, base_point)
    assert_allclose(inner_products, expected, rtol=1e-10)


def test_medial_metric_geodesic_midpoint_matches_closed_form(space):
    start, end = space.random_point(2)
    (midpoint,) = space.metric.geodesic(start, end)(0.5)
    bisectors = get_directions(start + end)
    bisectors /= np.linalg.norm(bisectors, axis=-1, keepdims=True)
    assert_allclose(midpoint[:, :3], (start + end)[:, :3] / 2)
    assert_allclose(midpoint[:, 3], np.sqrt(start[:, 3] * end[:, 3]))
    assert_allclose(get_directions(midpoint), bisectors)


@pytest.mark.parametrize("angle", [0, 1e-12, 1e-7, 1, np.pi - 1e-7, np.pi - 1e-11])
def test_medial_metric_log_is_precise_from_zero_to_antipode(space, angle):
    rotation = Rotation.from_rotvec([0.3, -0.5, 0.7]).as_matrix()
    start = replace_last_direction(space.random_point(), rotation[0])
    end = replace_last_direction(start, [np.cos(angle), np.sin(angle), 0] @ rotation)
    tangent_vec = space.metric.log(end, start)
    assert_allclose(
        space.metric.dist(start, end), RADIUS_SCALES[-1] * angle, rtol=1e-13, atol=1e-14
    )
    assert space.is_tangent(tangent_vec, start)
    assert_allclose(space.metric.exp(tangent_vec, start), end, atol=1e-13)


@pytest.mark.parametrize("direction", [*np.eye(3), [2 / 7, -3 / 7, 6 / 7]])
def test_medial_metric_geodesic_ends_at_antipode(space, direction):
    start = replace_last_direction(space.random_point(), direction)
    end = replace_last_direction(start, -np.array(direction))
    path = space.metric.geodesic(start, end)([0.5, 1.0])
    assert_allclose(path[1], end, atol=1e-13)
    expected_distances = RADIUS_SCALES[-1] * np.array([np.pi / 2, np.pi])
    assert_allclose(space.metric.dist(path, start), expected_distances)


def test_medial_metric_dist_is_precise_for_rounded_directions(space):
    start, end = space.random_point(2)
    near_antipode = -start[-1, -3:] + [1e-3, 0, 0]
    end = space.projection(replace_last_direction(end, near_antipode))
    rounded_start = np.c_[start[:, :4], start[:, 4:].round(6)]
    rounded_end = np.c_[end[:, :4], end[:, 4:].round(6)]
    assert_allclose(
        space.metric.dist(rounded_start, rounded_end),
        space.metric.dist(start, end),
        rtol=1e-6,
    )
    assert space.metric.dist(rounded_start, rounded_start) < 1e-14


def test_medial_metric_parallel_transport_is_isometry(space):
    metric = space.metric
    start, end, vector_a = sample_inputs(space, 5)
    vector_b = space.random_tangent_vec(start, 5)
    transported_a = metric.parallel_transport(vector_a, start, end_point=end)
    transported_b = metric.parallel_transport(vector_b, start, end_point=end)
    assert space.is_tangent(transported_a, end).all()
    assert_allclose(
        metric.inner_product(transported_a, transported_b, end),
        metric.inner_product(vector_a, vector_b, start),
    )


def test_medial_metric_parallel_transport_preserves_geodesic_velocity(space):
    start, end, _ = sample_inputs(space, 5)
    velocity = space.metric.log(end, start)
    transported = space.metric.parallel_transport(velocity, start, direction=velocity)
    assert_allclose(transported, -space.metric.log(start, end))


def test_medial_metric_parallel_transport_rotates_directions_and_scales_lengths(space):
    start, end, vector = sample_inputs(space, 1)
    transported = space.metric.parallel_transport(vector, start, end_point=end)
    assert_allclose(transported[:, :3], vector[:, :3])
    assert_allclose(transported[:, 3] / end[:, 3], vector[:, 3] / start[:, 3])
    for index in np.ndindex(get_directions(start).shape[:2]):
        shortest_rotation, _ = Rotation.align_vectors(
            get_directions(end)[index], get_directions(start)[index]
        )
        expected = shortest_rotation.apply(get_directions(vector)[index])
        assert_allclose(get_directions(transported)[index], expected, atol=1e-12)


@pytest.mark.parametrize("method_name", METHOD_NAMES)
def test_medial_space_batch_matches_single_points(space, method_name):
    # As many samples as elements, so that confusing the two axes would not raise.
    inputs = sample_inputs(space, len(RADIUS_SCALES))
    original_inputs = copy.deepcopy(inputs)
    single_results = [
        call_method(space, method_name, single_inputs)
        for single_inputs in zip(inputs.start, inputs.end, inputs.vector, strict=True)
    ]
    batch_result = call_method(space, method_name, inputs)
    assert_allclose(batch_result, single_results, rtol=1e-12, atol=1e-12)
    assert_array_equal(inputs, original_inputs)


def test_medial_metric_dist_broadcasts_batches(space):
    points = space.random_point(3)
    expected = [[space.metric.dist(start, end) for end in points] for start in points]
    assert_allclose(space.metric.dist(points[:, None], points), expected, atol=1e-14)
    assert_allclose(space.metric.dist_pairwise(points), expected, atol=1e-14)


@pytest.mark.parametrize("method_name", METHOD_NAMES)
@pytest.mark.parametrize(
    "convert_array", [np.uint8, np.int64, np.float32, np.ndarray.tolist], ids=repr
)
def test_mrep_space_results_do_not_depend_on_dtype(method_name, convert_array):
    start = [[3.0, 2, 1, 4, 0, 0, 1, 1, 0, 0]]
    end = [[1.0, 5, 0, 2, 0, 1, 0, 0, 0, 1]]
    vector = [[1.0, 0, 2, 1, 1, 1, 0, 0, 2, 0]]
    float_inputs = np.array([start, end, vector])
    space = MRepSpace(1)
    assert_allclose(
        call_method(space, method_name, convert_array(float_inputs)),
        call_method(space, method_name, float_inputs),
        rtol=1e-14,
    )


@pytest.mark.parametrize("unit_scale", [1e-9, 1e6])
def test_medial_metric_dist_scales_with_units_and_ignores_rigid_motion(
    space_class, space, unit_scale
):
    models = space.random_point(4)
    rotation = Rotation.from_rotvec([1.0, 0.2, -0.4]).as_matrix()
    positions = unit_scale * (models[..., :3] @ rotation + 2)
    lengths = unit_scale * models[..., 3:4]
    directions = (get_directions(models) @ rotation).reshape(4, len(RADIUS_SCALES), -1)
    moved_models = np.concatenate([positions, lengths, directions], axis=-1)

    original_metric = space_class.from_samples(models).metric
    moved_metric = space_class.from_samples(moved_models).metric
    assert_allclose(
        moved_metric.dist(moved_models[1:], moved_models[0]),
        unit_scale * original_metric.dist(models[1:], models[0]),
    )


def test_from_samples_sets_radius_scale_to_geometric_mean(space_class, space):
    models = space.random_point(2)
    expected = np.sqrt(models[0, :, 3] * models[1, :, 3])
    assert_allclose(space_class.from_samples(models).radius_scale, expected)


def test_injectivity_radius_is_pi_times_smallest_radius_scale(space):
    assert space.metric.injectivity_radius() == np.pi * RADIUS_SCALES.min()


@pytest.mark.parametrize(
    ("column", "value"), [(0, np.nan), (3, 0), (3, -1), (3, np.inf), (-1, 1.5)]
)
def test_belongs_is_false_only_for_invalid_sample(space, column, value):
    models = space.random_point(3)
    models[1, 2, column] = value
    assert space.belongs(models).tolist() == [True, False, True]


@pytest.mark.parametrize("n_elements", [1, 50])
@pytest.mark.parametrize("n_samples", [1, 200])
def test_random_tangent_vec_is_tangent_and_has_valid_exp(
    space_class, n_elements, n_samples
):
    space = space_class(n_elements)
    base_point = space.random_point()
    base_point[:, 3] = 1e-6
    vectors = space.random_tangent_vec(base_point, n_samples)
    unit_vectors = space.metric.random_unit_tangent_vec(base_point, n_samples)
    assert vectors.shape == unit_vectors.shape == space.random_point(n_samples).shape
    assert np.all(space.belongs(space.metric.exp(vectors, base_point)))
    assert np.all(space.is_tangent(unit_vectors, base_point))
    assert_allclose(space.metric.norm(unit_vectors, base_point), 1)


@pytest.mark.parametrize("n_elements", [0, -1, 2.0, "3", None, True])
def test_medial_space_rejects_invalid_element_count(space_class, n_elements):
    with pytest.raises(ValueError, match="n_(atoms|spokes) must be a positive integer"):
        space_class(n_elements)


@pytest.mark.parametrize(
    "radius_scale",
    [0, -1.0, np.nan, np.inf, [1, 2], [1, 0, 1], [[1, 1, 1]], "auto", None, {}],
)
def test_medial_space_rejects_invalid_radius_scale(space_class, radius_scale):
    with pytest.raises(ValueError, match="radius_scale must be"):
        space_class(3, radius_scale)


def test_from_samples_rejects_invalid_models(space_class, space):
    models = space.random_point(3)
    for misshapen_models in (models[0], models[:0], np.moveaxis(models, 0, -1)):
        with pytest.raises(ValueError, match="with the samples first"):
            space_class.from_samples(misshapen_models)
    with pytest.raises(ValueError, match="X .* same number of (atoms|spokes)"):
        space_class.from_samples([models[0], models[1, :2]])
    models[2, 1, 3] = -0.5
    with pytest.raises(ValueError, match="sample 2, (atom|spoke) 1: the .* is -0.5"):
        space_class.from_samples(models)


@pytest.mark.parametrize(
    "method_name", [name for name in METHOD_NAMES if name != "belongs"]
)
@pytest.mark.parametrize(
    ("called_space", "input_space"),
    [
        (SRepSpace(3), MRepSpace(3)),
        (MRepSpace(3), SRepSpace(3)),
        (MRepSpace(3), MRepSpace(1)),
        (MRepSpace(1), MRepSpace(3)),
    ],
    ids=repr,
)
def test_medial_space_rejects_points_of_another_space(
    called_space, input_space, method_name
):
    inputs = sample_inputs(input_space, 2)
    assert called_space.belongs(inputs.start).tolist() == [False, False]
    with pytest.raises(ValueError, match=r"RepSpace\(n_\w+=\d\) takes arrays of shape"):
        call_method(called_space, method_name, inputs)


def test_parallel_transport_requires_either_direction_or_end_point(space):
    start, end, vector = sample_inputs(space, 1)
    with pytest.raises(ValueError, match="exactly one"):
        space.metric.parallel_transport(vector, start)
    with pytest.raises(ValueError, match="exactly one"):
        space.metric.parallel_transport(vector, start, direction=vector, end_point=end)


@pytest.mark.parametrize(
    "copy_space", [copy.deepcopy, lambda space: pickle.loads(pickle.dumps(space))]
)
def test_medial_space_copy_has_equal_and_independent_metric(space, copy_space):
    start, end = space.random_point(2)
    original_distance = space.metric.dist(start, end)
    copied_space = copy_space(space)
    space.radius_scale *= 2
    assert repr(copied_space) == repr(space)
    assert copied_space.metric.dist(start, end) == original_distance
    assert space.metric.dist(start, end) != original_distance


def test_medial_space_works_with_geomstats_frechet_mean(space_class):
    # The tolerance of FrechetMean is absolute, so large units make it tight.
    space = space_class(len(RADIUS_SCALES), 1e6 * RADIUS_SCALES)
    centre = space.random_point()
    vectors = 0.2 * space.random_tangent_vec(centre, 4)
    symmetric_models = space.metric.exp(np.concatenate([vectors, -vectors]), centre)
    estimate = FrechetMean(space).fit(symmetric_models).estimate_
    assert_allclose(estimate, centre, atol=1e-6)


def count_profiler_events(space, method_name):
    inputs = sample_inputs(space, 3)
    call_method(space, method_name, inputs)  # Fill any caches.
    events = []
    sys.setprofile(lambda frame, event, argument: events.append(event))
    try:
        call_method(space, method_name, inputs)
    finally:
        sys.setprofile(None)
    return len(events)


@pytest.mark.parametrize("method_name", METHOD_NAMES)
def test_medial_space_does_not_loop_over_elements(space_class, method_name):
    n_events_large = count_profiler_events(space_class(302), method_name)
    n_events_small = count_profiler_events(space_class(2), method_name)
    # One call for each element would add at least 300 events.
    assert 0 < n_events_large < n_events_small + 100


@pytest.mark.skipif(not USES_AUTOGRAD, reason="runs in the autograd subprocess below")
def test_medial_metric_squared_dist_gradient_is_minus_twice_log(space):
    start, end, vector = sample_inputs(space, 1)
    end[0] = start[0]
    _, gradient = gs.autodiff.value_and_grad(
        lambda point: space.metric.squared_dist(point, end), point_ndims=2
    )(start)
    log_product = space.metric.inner_product(
        space.metric.log(end, start), vector, start
    )
    assert_allclose(np.sum(gradient * vector), -2 * log_product)


@pytest.mark.skipif(USES_AUTOGRAD, reason="this process already uses autograd")
def test_medial_spaces_pass_tests_with_autograd_backend():
    # geomstats selects its backend once, at import.
    test_paths = [__file__, str(Path(__file__).with_name("test_geomstats_cases.py"))]
    process = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *test_paths],
        env=os.environ | {"GEOMSTATS_BACKEND": "autograd"},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stdout + process.stderr
