"""Time rotations, subspaces, frames and other metrics beside a baseline space.

    python tests/benchmarks/spaces_speed.py DATA_DIRECTORY [--geomstats] [--only TEXT]

Times are milliseconds of CPU time, the best of several runs. The baseline has the same
rotations as quaternions on spheres, or the affine metric on matrices of the same size.
With --geomstats, the last column is one fit of RiemannianMinimumDistanceToMean.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from common import (
    make_parser,
    measure_best_seconds,
    measure_seconds,
    print_header,
    print_row,
)
from geomstats.geometry import full_rank_correlation_matrices as correlations
from geomstats.geometry.grassmannian import Grassmannian
from geomstats.geometry.hypersphere import Hypersphere
from geomstats.geometry.nfold_manifold import NFoldManifold
from geomstats.geometry.spd_matrices import SPDBuresWassersteinMetric, SPDMatrices
from geomstats.geometry.special_euclidean import SpecialEuclidean
from geomstats.geometry.special_orthogonal import SpecialOrthogonal
from geomstats.geometry.stiefel import Stiefel
from geomstats.learning.mdm import RiemannianMinimumDistanceToMean
from real_sets import Dataset, load_connectomes
from samples import simulate_covariances, simulate_gaussians
from scipy.spatial.transform import Rotation

import geomstats_msvm as gm

CORRELATION_METRICS = [
    correlations.FullRankCorrelationAffineQuotientMetric,
    correlations.OffLogMetric,
    correlations.LogScaledMetric,
    correlations.EuclideanCholeskyMetric,
    correlations.LogEuclideanCholeskyMetric,
    correlations.PolyHyperbolicCholeskyMetric,
]
CALL_NAMES = [
    "`TangentDWD.fit`",
    "`TangentDWD.predict`",
    "`ManifoldDWD.fit`",
    "`ManifoldDWD.predict`",
    "`mean_test`",
]


class Case(NamedTuple):
    name: str
    dataset: Dataset
    baseline: Dataset | None = None


def make_correlation_space(n_channels, metric_class):
    space = correlations.FullRankCorrelationMatrices(n_channels, equip=False)
    return space.equip_with_metric(metric_class)


def make_spd_space(n_channels, metric_class):
    return SPDMatrices(n_channels, equip=False).equip_with_metric(metric_class)


def generate_rotation_cases(name, matrices, y):
    n_samples, n_joints = matrices.shape[:2]
    rotations = Rotation.from_matrix(matrices.reshape(-1, 3, 3))
    quaternions = rotations.as_quat().reshape(n_samples, n_joints, 4)
    quaternions *= np.sign(np.vecdot(quaternions, quaternions[0]))[..., None]
    baseline = Dataset(NFoldManifold(Hypersphere(3), n_joints), quaternions, y)
    vectors = rotations.as_rotvec().reshape(n_samples, n_joints, 3)
    for point_type, X in (("matrix", matrices), ("vector", vectors)):
        space = NFoldManifold(SpecialOrthogonal(3, point_type), n_joints)
        yield Case(f"{name}, {point_type}", Dataset(space, X, y), baseline)


def simulate_frames(n_rows, n_columns):
    space = Stiefel(n_rows, n_columns)
    noise, y = simulate_gaussians(80, n_rows * n_columns)
    noise = 0.5 / np.sqrt(n_rows) * noise.reshape(-1, n_rows, n_columns)
    return Dataset(space, space.projection(np.eye(n_rows, n_columns) + noise), y)


def simulate_rigid_motions():
    noise, y = simulate_gaussians(80, 6)
    poses = np.tile(np.eye(4), (80, 1, 1))
    poses[:, :3, :3] = Rotation.from_rotvec(0.3 * noise[:, :3]).as_matrix()
    poses[:, :3, 3] = noise[:, 3:]
    return Dataset(SpecialEuclidean(3), poses, y)


def generate_cases(data_directory):
    with np.load(data_directory / "drill-rotations/drill.npz") as arrays:
        yield from generate_rotation_cases("161 arm postures", arrays["X"], arrays["y"])
    noise, y = simulate_gaussians(320, 30, n_classes=4)
    deviations = Rotation.from_rotvec(0.2 * noise.reshape(-1, 3)).as_matrix()
    joints = Rotation.random(10, 0).as_matrix() @ deviations.reshape(320, 10, 3, 3)
    yield from generate_rotation_cases("320 × SO(3)¹⁰", joints, y)

    frames = simulate_frames(36, 3)
    subspaces = Dataset(Grassmannian(36, 3), frames.X @ frames.X.mT, frames.y)
    yield Case("80 × Grassmannian(36, 3)", subspaces, simulate_covariances(80, 36))
    yield Case("80 × Stiefel(10, 3)", simulate_frames(10, 3))
    yield Case("80 × SE(3)", simulate_rigid_motions())

    connectomes = load_connectomes()
    spaces = {"Bures-Wasserstein": make_spd_space(28, SPDBuresWassersteinMetric)}
    for metric_class in CORRELATION_METRICS:
        spaces[f"`{metric_class.__name__}`"] = make_correlation_space(28, metric_class)
    for name, space in spaces.items():
        dataset = connectomes._replace(space=space)
        yield Case(f"Connectomes, {name}", dataset, baseline=connectomes)


def time_calls(dataset):
    """Return the milliseconds of each of `CALL_NAMES`."""
    space, X, y, _ = dataset
    tangent_model, intrinsic_model = gm.TangentDWD(space), gm.ManifoldDWD(space)
    calls = [
        partial(tangent_model.fit, X, y),
        partial(tangent_model.predict, X),
        partial(intrinsic_model.fit, X, y),
        partial(intrinsic_model.predict, X),
        partial(gm.mean_test, space, X, y),
    ]
    call_by_name = dict(zip(CALL_NAMES, calls, strict=True))
    best_seconds = measure_best_seconds(call_by_name, n_runs=7)
    return 1e3 * np.array(list(best_seconds.values()))


def format_geomstats_time(dataset):
    model = RiemannianMinimumDistanceToMean(dataset.space)
    try:
        seconds = measure_seconds(partial(model.fit, dataset.X.copy(), dataset.y))
    except NotImplementedError, ValueError:
        return "does not run"
    return f"{1e3 * seconds:.0f}"


def main():
    parser = make_parser(__doc__, requires_data=True)
    parser.add_argument("--geomstats", action="store_true")
    parser.add_argument("--only", default="", help="a part of the rows' names")
    options = parser.parse_args()
    print_header(["Data", *CALL_NAMES, "geomstats"])
    for case in generate_cases(options.data_directory):
        if options.only not in case.name:
            continue
        milliseconds = time_calls(case.dataset)
        peer_cell = format_geomstats_time(case.dataset) if options.geomstats else ""
        print_row([case.name, *milliseconds.round(1), peer_cell])
        if case.baseline is not None:
            ratios = milliseconds / time_calls(case.baseline)
            print_row(["Its ratio to the baseline", *ratios.round(1), ""])


if __name__ == "__main__":
    main()
