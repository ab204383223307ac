"""CPU time of the permutation tests, and of nilearn's cluster test.

    OMP_NUM_THREADS=1 python tests/benchmarks/inference_speed.py [mreps] [tensors]

nilearn's time is measured for 3 and 13 permutations, and extrapolated to 999.
"""

import resource
from functools import partial

import numpy as np
from cluster_lesions import run_nilearn_tfce
from common import make_parser, measure_seconds, print_header, print_row

import geomstats_msvm as gm


def print_test_seconds(title, run_test):
    seconds = measure_seconds(partial(run_test, random_state=0, verbose=False))
    print_row([title, f"{seconds:.1f}"])


def simulate_covariates(y):
    rng = np.random.default_rng(0)
    return {"age": rng.normal(60 + 4 * y, 8), "sex": rng.choice(["F", "M"], len(y))}


def time_mrep_tests():
    X, y = gm.make_ellipsoids((40, 40), grid=(8, 3), random_state=0)
    space = gm.MRepSpace.from_samples(X)
    covariates = simulate_covariates(y)
    for model in (gm.TangentDWD(space), gm.GeodesicMeanDifference(space)):
        print_test_seconds(
            f"Direction, `{type(model).__name__}`, 80 m-reps, two covariates",
            partial(gm.direction_permutation_test, model, X, y, covariates=covariates),
        )
    print_test_seconds(
        "Factors, 80 m-reps, two covariates",
        partial(gm.factor_permutation_test, space, X, y, covariates=covariates),
    )


def time_tensor_tests():
    population, y, _ = gm.make_tensor_fields((30, 30), (64, 64, 47), random_state=0)
    space, X = population.space, population.tensors
    data_name = f"60 × {population.n_voxels:,} tensors"
    direction_test = partial(gm.direction_permutation_test, gm.TangentDWD(space), X, y)
    factor_test = partial(gm.factor_permutation_test, space, X, y)
    cluster_test = partial(factor_test, neighbours=population)
    adjusted_test = partial(cluster_test, covariates=simulate_covariates(y))
    print_test_seconds(f"Direction, {data_name}", direction_test)
    print_test_seconds(f"Factors, {data_name}", factor_test)
    print_test_seconds(f"Clusters, {data_name}", cluster_test)
    print_test_seconds(f"Clusters, {data_name}, two covariates", adjusted_test)
    peak_gibibytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20

    nilearn_test = partial(run_nilearn_tfce, population, y, gm.fractional_anisotropy(X))
    seconds_for_3 = measure_seconds(partial(nilearn_test, n_permutations=3))
    seconds_for_13 = measure_seconds(partial(nilearn_test, n_permutations=13))
    seconds_per_permutation = (seconds_for_13 - seconds_for_3) / 10
    seconds_for_999 = seconds_for_3 + 996 * seconds_per_permutation
    print_row(["nilearn's clusters, one map", f"{seconds_for_999:.0f}"])
    print(f"\nPeak memory of this package's tests: {peak_gibibytes:.1f} GiB")


BENCHMARKS = {"mreps": time_mrep_tests, "tensors": time_tensor_tests}

if __name__ == "__main__":
    parser = make_parser(__doc__)
    parser.add_argument("benchmarks", nargs="*", choices=list(BENCHMARKS))
    benchmark_names = parser.parse_args().benchmarks or BENCHMARKS
    print_header(["Test", "Seconds"])
    for name in benchmark_names:
        BENCHMARKS[name]()
