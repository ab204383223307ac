"""Fit every manifold and metric of geomstats 2.8.0, and print the outcome of each.

    python tests/benchmarks/sweep.py [--only TEXT]

Each space gets 40 nearby points, and one fit of TangentDWD, ManifoldDWD and
TangentCoordinates. The sweep fails if a fit takes over 10 s of CPU time, if it raises
an error that does not name the space, or if its distances differ from geomstats' own.
It also fails if no case covers a class of manifold or metric.
"""

import importlib
import inspect
import logging
import pkgutil
import signal
import sys
import warnings
from collections import Counter
from contextlib import suppress
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple

import geomstats.backend as gs
import numpy as np
from common import make_parser, measure_seconds, print_header, print_row
from geomstats import geometry, information_geometry

import geomstats_msvm as gm
from geomstats_msvm.numerics.manifold.geometry_kernels.generic import GenericKernel
from geomstats_msvm.numerics.manifold.geometry_kernels.shooting import ShootingKernel
from geomstats_msvm.numerics.manifold.operations import Operations

N_SAMPLES = 40
TIMEOUT_SECONDS = 10
DISTANCE_RTOL = 1e-3
# Base classes, templates, factories and solvers, of which no user passes an instance.
IGNORED_CLASS_NAMES = {
    "ComplexManifold",
    "ComplexRiemannianMetric",
    "DiffeomorphicManifold",
    "GTPSolver",
    "LieGroup",
    "Manifold",
    "MatrixLieAlgebra",
    "MatrixLieGroup",
    "Minkowski",
    "MyManifold",
    "PullbackDiffeoMetric",
    "QuotientMetric",
    "RiemannianMetric",
}
# The triangles of a tetrahedron.
FACES = np.array([[0, 1, 2], [0, 1, 3], [0, 2, 3], [1, 2, 3]])
CASE_EXPRESSIONS = """
Euclidean(3)
equip(Euclidean(2), EuclideanMetric, metric_matrix=np.diag([1.0, 4]))
Minkowski(3)
Hermitian(2)
PositiveReals()
Matrices(2, 3)
equip(Matrices(2, 2), MatricesDiagMetric, metric_coeffs=np.array([[1.0, 2], [3, 4]]))
ComplexMatrices(2, 2)
HermitianMatrices(2)
SquareMatrices(2)
SymmetricMatrices(3)
SkewSymmetricMatrices(3)
SymmetricHollowMatrices(4)
equip(SymmetricHollowMatrices(4), HollowMatricesPermutationInvariantMetric)
NullRowSumsSymmetricMatrices(4)
equip(NullRowSumsSymmetricMatrices(4), NullRowSumsPermutationInvariantMetric)
LowerTriangularMatrices(3)
StrictlyLowerTriangularMatrices(3)
PLTUnitDiagMatrices(3)
PositiveLowerTriangularMatrices(3)
equip(PositiveLowerTriangularMatrices(2), InvariantCholeskyMetric)
UnitNormedRowsPLTMatrices(3)
FullRankMatrices(3, 2)
GeneralLinear(2)
Hypersphere(2)
Hypersphere(2, intrinsic=True)
OpenHemisphere(2)
OpenHemispheresProduct(3)
HilbertSphere(np.linspace(0, 1, 6))
KleinBottle()
Hyperboloid(2)
PoincareBall(2)
PoincareHalfSpace(2)
PoincarePolydisk(2)
ComplexPoincareDisk()
Siegel(2)
ProductPositiveRealsAndComplexPoincareDisks(3)
ProductHPDMatricesAndSiegelDisks(2, 2)
SPDMatrices(3)
equip(SPDMatrices(3), SPDBuresWassersteinMetric)
equip(SPDMatrices(3), SPDEuclideanMetric)
equip(SPDMatrices(3), SPDLogEuclideanMetric)
make_power_space(SPDAffineMetric)
make_power_space(SPDEuclideanMetric)
equip(SPDMatrices(2), LieCholeskyMetric)
HPDMatrices(2)
equip(HPDMatrices(2), HPDBuresWassersteinMetric)
equip(HPDMatrices(2), HPDEuclideanMetric)
equip(HPDMatrices(2), HPDLogEuclideanMetric)
PSDMatrices(3, 2)
equip(PSDMatrices(3, 2), PSDBuresWassersteinMetric)
FullRankCorrelationMatrices(4)
equip(FullRankCorrelationMatrices(4), OffLogMetric)
equip(FullRankCorrelationMatrices(4), LogScaledMetric)
equip(FullRankCorrelationMatrices(4), EuclideanCholeskyMetric)
equip(FullRankCorrelationMatrices(4), LogEuclideanCholeskyMetric)
equip(FullRankCorrelationMatrices(4), PolyHyperbolicCholeskyMetric)
SpecialOrthogonal(2)
SpecialOrthogonal(3)
SpecialOrthogonal(4)
SpecialOrthogonal(2, "vector")
SpecialOrthogonal(3, "vector")
equip(SpecialOrthogonal(3), InvariantMetric, metric_mat_at_identity=np.diag([1, 2, 3]))
SpecialEuclidean(2)
SpecialEuclidean(3)
SpecialEuclidean(2, "vector")
SpecialEuclidean(3, "vector")
equip(SpecialEuclidean(3, "vector"), InvariantMetric, left=False)
SpecialEuclideanMatricesLieAlgebra(2)
HeisenbergVectors()
Grassmannian(4, 2)
Stiefel(4, 2)
Stiefel(3, 3)
PreShapeSpace(4, 2)
make_quotient(PreShapeSpace(4, 2), "rotations")
Landmarks(Hypersphere(2), 3)
NFoldManifold(SpecialEuclidean(3), 2)
ProductManifold([Hypersphere(2), PoincareBall(2)], point_ndim=1)
DiscreteCurvesStartingAtOrigin(2, 6)
equip(DiscreteCurvesStartingAtOrigin(2, 6), L2CurvesMetric)
equip(DiscreteCurvesStartingAtOrigin(2, 6), ElasticMetric, a=1.0, b=0.7)
make_quotient(DiscreteCurvesStartingAtOrigin(2, 6), "rotations")
make_quotient(DiscreteCurvesStartingAtOrigin(2, 6), "reparametrizations")
DiscreteSurfaces(FACES)
equip(DiscreteSurfaces(FACES, equip=False), L2SurfacesMetric)
TangentBundle(Hypersphere(2))
make_paraboloid()
NormalDistributions(1)
NormalDistributions(2, "centered")
NormalDistributions(2, "diagonal")
NormalDistributions(2)
BetaDistributions()
DirichletDistributions(3)
GammaDistributions()
BinomialDistributions(5)
ExponentialDistributions()
GeometricDistributions()
PoissonDistributions()
CategoricalDistributions(2)
MultinomialDistributions(2, 5)
equip(PoissonDistributions(), FisherRaoMetric, support=(0, 20))
GraphSpace(3)
make_quotient(GraphSpace(3))
Spider(3)
TreeSpace(4)
WaldSpace(4)
""".strip().splitlines()


class Outcome(NamedTuple):
    #: "fast", "solved", "generic", "rejected" or "failed".
    category: str
    #: The error message, or the categories of the warnings.
    details: str = ""
    #: The CPU time of the slowest fit.
    max_seconds: float = 0.0


def import_geomstats_classes():
    """Return geomstats' classes by name, with a module prefix if a name is taken."""
    class_by_name = {}
    for package in (geometry, information_geometry):
        for module_info in pkgutil.walk_packages(
            package.__path__, f"{package.__name__}."
        ):
            try:
                module = importlib.import_module(module_info.name)
            except ImportError as error:
                print(f"{module_info.name} needs {error.name}", file=sys.stderr)
                continue
            for name, member_class in inspect.getmembers(module, inspect.isclass):
                if member_class.__module__ != module_info.name:
                    continue
                if name in class_by_name:
                    name = f"{module_info.name.rpartition('.')[2]}_{name}"
                class_by_name[name] = member_class
    return class_by_name


CLASS_BY_NAME = import_geomstats_classes()
classes = SimpleNamespace(**CLASS_BY_NAME)
InvariantCholeskyMetric = classes.InvariantPositiveLowerTriangularMatricesMetric


def equip(space, metric_class, **metric_options):
    space.equip_with_metric(metric_class, **metric_options)
    return space


def make_quotient(space, *group_action):
    return space.equip_with_group_action(*group_action).equip_with_quotient()


def make_power_space(metric_class):
    image_space = equip(classes.SPDMatrices(3), metric_class)
    image_space.metric = classes.ScalarProductMetric(image_space, 4.0)
    return equip(
        classes.SPDMatrices(3), classes.SPDPowerMetric, image_space=image_space
    )


def make_paraboloid():
    class Paraboloid(classes.ImmersedSet):
        def _define_embedding_space(self):
            return classes.Euclidean(3)

        def immersion(self, point):
            return gs.concatenate([point, gs.sum(point**2, -1, keepdims=True)], -1)

        def belongs(self, point, atol=0):
            return gs.ones(point.shape[:-1], dtype=bool)

    return Paraboloid(2)


def sample_nearby_points(space):
    """Mix random points with a common one, and project them onto the space."""
    np.random.seed(0)  # noqa: NPY002
    try:
        random_points = space.random_point(N_SAMPLES + 1)
    except NotImplementedError, AttributeError:
        return np.random.default_rng(0).uniform(0.5, 1, (N_SAMPLES, *space.shape))
    if not isinstance(random_points, np.ndarray):
        return random_points[1:]
    if isinstance(space, classes.Stiefel) and space.n == space.p:
        # No geodesic joins a rotation to a reflection.
        random_points[..., 0] *= np.linalg.det(random_points)[:, None]

    mixtures = 0.8 * random_points[0] + 0.2 * random_points[1:]
    if np.all(space.belongs(mixtures)):
        return mixtures
    with suppress(NotImplementedError, AttributeError):
        projections = space.projection(mixtures)
        if np.all(space.belongs(projections)):
            return projections
    return random_points[1:]


def raise_timeout(signal_number, stack_frame):
    raise TimeoutError(f"a fit took over {TIMEOUT_SECONDS} s")


def time_fit(estimator, X, y):
    """Return the CPU time of a fit, or raise TimeoutError."""
    signal.setitimer(signal.ITIMER_PROF, TIMEOUT_SECONDS)
    try:
        return measure_seconds(partial(estimator.fit, X, y))
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def assert_geomstats_distances(space, transformer, X):
    """Compare the norms of the tangent coordinates with geomstats' distances."""
    if isinstance(space, classes._Hypersphere) and space.intrinsic:
        # geomstats' own distances are wrong in intrinsic coordinates.
        return
    try:
        expected_distances = np.real(space.metric.dist(X, transformer.base_point_))
    except NotImplementedError, ValueError:
        return
    distances = np.linalg.norm(transformer.transform(X), axis=1)
    np.testing.assert_allclose(distances, expected_distances, rtol=DISTANCE_RTOL)


def classify_computation(space):
    kernels = [batch.kernel for batch in Operations(space).component_batches]
    if any(isinstance(kernel, GenericKernel) for kernel in kernels):
        return "generic"
    if any(isinstance(kernel, ShootingKernel) for kernel in kernels):
        return "solved"
    return "fast"


def run_case(space):
    X = sample_nearby_points(space)
    y = np.arange(N_SAMPLES) % 2
    classifiers = [gm.TangentDWD(space), gm.ManifoldDWD(space)]
    transformer = gm.TangentCoordinates(space)
    try:
        with warnings.catch_warnings(record=True) as caught_warnings:
            seconds = [time_fit(model, X, y) for model in [*classifiers, transformer]]
            for classifier in classifiers:
                classifier.predict(X)
        assert_geomstats_distances(space, transformer, X[:2])
    except Exception as error:
        message = " ".join(str(error).split())
        if message.startswith("space"):
            return Outcome("rejected", message)
        return Outcome("failed", f"{type(error).__name__}: {message}")
    warning_names = {warning.category.__name__ for warning in caught_warnings}
    return Outcome(
        classify_computation(space), ", ".join(sorted(warning_names)), max(seconds)
    )


def find_uncovered_names(spaces):
    """Return the names of the manifolds and metrics that no space is an instance of."""
    instances = [*spaces, *(getattr(space, "metric", None) for space in spaces)]
    return [
        name
        for name, member_class in CLASS_BY_NAME.items()
        if hasattr(member_class, "belongs") or hasattr(member_class, "squared_dist")
        if not inspect.isabstract(member_class)
        if name not in IGNORED_CLASS_NAMES and not name.startswith("_")
        if not any(isinstance(instance, member_class) for instance in instances)
    ]


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--only", default="", help="a part of the cases' expressions")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    signal.signal(signal.SIGPROF, raise_timeout)

    spaces = []
    category_counts = Counter()
    print_header(["Space", "Outcome", "Details", "Slowest fit, seconds"])
    for expression in CASE_EXPRESSIONS:
        if options.only not in expression:
            continue
        spaces.append(eval(expression, globals() | CLASS_BY_NAME))
        category, details, max_seconds = run_case(spaces[-1])
        category_counts[category] += 1
        print_row([f"`{expression}`", category, details, f"{max_seconds:.2f}"])

    print_header(["Outcome", "Number of spaces"])
    for category, count in category_counts.most_common():
        print_row([category, count])
    uncovered_names = [] if options.only else find_uncovered_names(spaces)
    if uncovered_names:
        sys.exit(f"No case covers {', '.join(uncovered_names)}.")
    if category_counts["failed"]:
        sys.exit("Some spaces failed.")


if __name__ == "__main__":
    main()
