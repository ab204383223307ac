"""geomstats' test cases for manifolds and metrics, run on the medial spaces.

geomstats collects them with a metaclass; here they are plain pytest parameters.
"""

import inspect
import warnings

import geomstats.backend as gs
import pytest
from geomstats.test import vectorization
from geomstats.test.random import RandomDataGenerator

from geomstats_msvm import MRepSpace, SRepSpace

# The cases carry marks that only geomstats' pytest configuration registers.
with warnings.catch_warnings(action="ignore", category=pytest.PytestUnknownMarkWarning):
    from geomstats.test_cases.geometry.mixins import ProjectionTestCaseMixins
    from geomstats.test_cases.geometry.product_manifold import ProductManifoldTestCase
    from geomstats.test_cases.geometry.riemannian_metric import RiemannianMetricTestCase

ATOL = 1e-10
# These need intrinsic coordinates, which a space with unit vectors lacks.
INTRINSIC_METHODS = ("metric_matrix", "riemann_tensor", "geodesic_equation")
VECTORISED_SPACE_METHODS = ("belongs", "is_tangent", "regularize")
VECTORISED_METRIC_METHODS = (
    "exp",
    "log",
    "inner_product",
    "squared_norm",
    "norm",
    "normalize",
    "squared_dist",
    "dist",
    "injectivity_radius",
)


class SpaceCases(ProjectionTestCaseMixins, ProductManifoldTestCase):
    pass


class MedialDataGenerator(RandomDataGenerator):
    def point_to_project(self, n_points=1):
        batch_shape = () if n_points == 1 else (n_points,)
        return gs.random.normal(size=batch_shape + self.space.shape)


def list_random_data_cases(case_class):
    """List the applicable test methods that generate their data."""
    cases = []
    for method_name, method in inspect.getmembers(case_class, inspect.isfunction):
        parameter_names = inspect.signature(method).parameters
        generates_data = "n_points" in parameter_names or "n_reps" in parameter_names
        is_intrinsic = any(name in method_name for name in INTRINSIC_METHODS)
        if method_name.startswith("test_") and generates_data and not is_intrinsic:
            cases.append(pytest.param(case_class, method_name, id=method_name))
    return cases


def make_test_case(case_class, space):
    gs.random.seed(0)
    test_case = case_class()
    test_case.space = space
    # Short vectors, so that no direction rotates past its antipode.
    test_case.data_generator = MedialDataGenerator(space, amplitude=4.0)
    return test_case


@pytest.fixture(
    params=[MRepSpace(3, [0.5, 1.0, 2.0]), SRepSpace(3, [0.5, 1.0, 2.0]), MRepSpace(1)],
    ids=repr,
)
def space(request):
    return request.param


@pytest.mark.parametrize(
    ("case_class", "method_name"),
    list_random_data_cases(SpaceCases)
    + list_random_data_cases(RiemannianMetricTestCase),
)
def test_medial_space_passes_geomstats_case(space, case_class, method_name):
    method = getattr(make_test_case(case_class, space), method_name)
    parameter_names = inspect.signature(method).parameters
    for n_points in (1, 3):
        value_by_name = {
            "n_points": n_points,
            "n_reps": n_points + 1,
            "n_times": n_points,
            "atol": ATOL,
        }
        method(**{name: value_by_name[name] for name in parameter_names})


@pytest.mark.parametrize(
    ("case_class", "method_name"),
    [(SpaceCases, name) for name in VECTORISED_SPACE_METHODS]
    + [(RiemannianMetricTestCase, name) for name in VECTORISED_METRIC_METHODS],
)
def test_medial_space_passes_geomstats_vectorization_case(
    space, case_class, method_name
):
    test_case = make_test_case(case_class, space)
    method = getattr(case_class, f"test_{method_name}")
    vectorization.test_vectorization(test_case, method, 3, ATOL)
