"""The time of KernelDiscriminant: on the 22 real sets, and as the samples grow.

    python tests/benchmarks/kernel_speed.py DATA_DIRECTORY [--cpu-time]

Both sides start from points, so the SVC's time includes its tangent coordinates.
"""

import time
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
from accuracy import TANGENT_PEERS, compute_total_deviation
from common import (
    make_parser,
    measure_best_seconds,
    measure_seconds,
    print_header,
    print_row,
    print_table,
)
from geomstats.geometry.spd_matrices import SPDMatrices
from real_sets import SET_NAMES, load_real_set

import geomstats_msvm as gm


def fit_tuned_svc(space, X, y):
    features = gm.TangentCoordinates(space).fit_transform(X)
    search = TANGENT_PEERS["RBF SVC"](y)
    return search.fit(features / compute_total_deviation(features), y)


def print_real_set_times(data_directory, clock):
    seconds = {}
    for set_name in SET_NAMES:
        space, X, y, _ = load_real_set(set_name, data_directory)
        y = np.unique(y, return_inverse=True)[1]
        calls = {
            "KernelDiscriminant": partial(gm.KernelDiscriminant(space).fit, X, y),
            "Tuned RBF SVC": partial(fit_tuned_svc, space, X, y),
        }
        seconds[set_name] = measure_best_seconds(calls, n_runs=2, clock=clock)
    table = pd.DataFrame(seconds).T
    table.loc["Sum"] = table.sum()
    table["Ratio"] = table["Tuned RBF SVC"] / table["KernelDiscriminant"]
    print_table("Seconds", table)


def simulate_nonlinear_classes(rng, n_samples):
    signals = rng.normal(size=(n_samples, 6, 20))
    X = signals @ signals.mT
    return X, X[:, 0, 1] * X[:, 2, 3] > 0


def print_growth_times(clock):
    print_header(["6×6 covariances", "Seconds", "Peak MB", "Accuracy"])
    rng = np.random.default_rng(0)
    X_new, y_new = simulate_nonlinear_classes(rng, 2000)
    for n_samples in (2000, 10_000, 30_000, 100_000):
        X, y = simulate_nonlinear_classes(rng, n_samples)
        model = gm.KernelDiscriminant(SPDMatrices(6))
        tracemalloc.start()
        seconds = measure_seconds(partial(model.fit, X, y), clock)
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        print_row(
            [
                f"{n_samples:,}",
                f"{seconds:.1f}",
                f"{peak_bytes / 1e6:.0f}",
                f"{model.score(X_new, y_new):.3f}",
            ]
        )


if __name__ == "__main__":
    parser = make_parser(__doc__, requires_data=True)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter
    print_real_set_times(options.data_directory, clock)
    print_growth_times(clock)
