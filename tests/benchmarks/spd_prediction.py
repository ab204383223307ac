"""Time prediction and `transform` on covariances, beside pyRiemann.

    python tests/benchmarks/spd_prediction.py [N_THREADS]

The first three columns are pyRiemann's time over this package's. The last compares the
nearest mean with its lower bound, the eigenvalues of each matrix for each class.
"""

import time
from functools import partial

import numpy as np
from common import make_parser, measure_best_seconds, print_header, print_row
from geomstats.geometry.spd_matrices import SPDMatrices
from pyriemann.classification import MDM, TSClassifier
from pyriemann.tangentspace import TangentSpace
from threadpoolctl import threadpool_limits

import geomstats_msvm as gm


def simulate_sample_covariances(n_samples, n_channels):
    """Return covariances of four times as many time points as channels, and labels."""
    rng = np.random.default_rng(0)
    signals = rng.normal(size=(n_samples, n_channels, 4 * n_channels))
    y = np.arange(n_samples) % 2
    signals[y == 1, 0] *= 1.5
    return signals @ signals.mT, y


def measure_ratios(X, y, clock):
    space = SPDMatrices(X.shape[1])
    methods = {
        "TangentCoordinates": gm.TangentCoordinates(space).fit(X).transform,
        "TangentSpace": TangentSpace().fit(X).transform,
        "TangentDWD": gm.TangentDWD(space).fit(X, y).predict,
        "TSClassifier": TSClassifier().fit(X, y).predict,
        "GeodesicMeanDifference": gm.GeodesicMeanDifference(space).fit(X, y).predict,
        "MDM": MDM().fit(X, y).predict,
        "eigenvalues": np.linalg.eigvalsh,
    }
    calls = {name: partial(method, X) for name, method in methods.items()}
    seconds = measure_best_seconds(calls, n_runs=5, clock=clock)
    return [
        seconds["TangentSpace"] / seconds["TangentCoordinates"],
        seconds["TSClassifier"] / seconds["TangentDWD"],
        seconds["MDM"] / seconds["GeodesicMeanDifference"],
        seconds["GeodesicMeanDifference"] / (2 * seconds["eigenvalues"]),
    ]


def print_ratios(n_threads):
    clock = time.process_time if n_threads == 1 else time.perf_counter
    print_header(
        ["Channels", "Samples", "Transform", "Tangent", "Nearest mean", "Over bound"]
    )
    for n_channels in (6, 8, 16, 22, 32, 48, 64):
        X, y = simulate_sample_covariances(8000 // n_channels, n_channels)
        print_row([n_channels, len(X), *np.round(measure_ratios(X, y, clock), 2)])


if __name__ == "__main__":
    parser = make_parser(__doc__)
    parser.add_argument("n_threads", type=int, nargs="?", default=1)
    n_threads = parser.parse_args().n_threads
    with threadpool_limits(n_threads):
        print_ratios(n_threads)
