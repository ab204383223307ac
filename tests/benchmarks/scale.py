"""Check that the time and the memory of a fit grow linearly.

    python tests/benchmarks/scale.py [voxels] [samples] [classes] [square]

Memory is the peak of NumPy's allocations during the fit, plus the data.
"""

import time
import tracemalloc
from functools import partial

from common import make_parser, measure_seconds, print_header, print_row
from samples import simulate_covariances, simulate_gaussians, simulate_tensor_fields

import geomstats_msvm as gm


def print_fit_cost(data_name, model, X, y):
    seconds = measure_seconds(partial(model.fit, X, y), time.perf_counter)
    tracemalloc.start()
    model.fit(X, y)
    peak_bytes = tracemalloc.get_traced_memory()[1] + X.nbytes
    tracemalloc.stop()
    print_row(
        [
            data_name,
            f"`{type(model).__name__}`",
            f"{seconds:.2f}",
            f"{peak_bytes / 2**20:.0f}",
            f"{peak_bytes / X.nbytes:.1f}",
        ]
    )


def measure_many_voxels():
    for n_voxels in (10_000, 30_000, 100_000):
        space, X, y, _ = simulate_tensor_fields(60, n_voxels)
        data_name = f"60 subjects × {n_voxels:,} voxels"
        print_fit_cost(data_name, gm.ManifoldDWD(space), X, y)


def measure_covariances(n_samples, n_channels, n_classes):
    space, X, y, _ = simulate_covariances(n_samples, n_channels, n_classes)
    data_name = f"{n_samples:,} SPD {n_channels}×{n_channels}, {n_classes} classes"
    for classifier_class in (gm.GeodesicMeanDifference, gm.TangentDWD, gm.ManifoldDWD):
        print_fit_cost(data_name, classifier_class(space), X, y)


def measure_many_samples():
    for n_samples in (10_000, 100_000):
        measure_covariances(n_samples, n_channels=8, n_classes=5)


def measure_many_classes():
    for n_samples, n_channels in [(2000, 8), (20_000, 8), (200, 28)]:
        measure_covariances(n_samples, n_channels, n_classes=20)


def measure_square_matrix():
    X, y = simulate_gaussians(5000, 5000)
    print_fit_cost("5,000 × 5,000", gm.TangentDWD(), X, y)


BENCHMARKS = {
    "voxels": measure_many_voxels,
    "samples": measure_many_samples,
    "classes": measure_many_classes,
    "square": measure_square_matrix,
}

if __name__ == "__main__":
    parser = make_parser(__doc__)
    parser.add_argument("benchmarks", nargs="*", choices=list(BENCHMARKS))
    benchmark_names = parser.parse_args().benchmarks or BENCHMARKS
    print_header(["Data", "Fit, at defaults", "Seconds", "Peak, MiB", "Peak / data"])
    for name in benchmark_names:
        BENCHMARKS[name]()
