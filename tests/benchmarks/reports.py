"""Whole studies through compare_groups: their reports, times and error rate.

    python tests/benchmarks/reports.py hippocampi skulls connectomes ssvep tensors
    python tests/benchmarks/reports.py large
    python tests/benchmarks/reports.py medium many-sites emg --passes
    python tests/benchmarks/reports.py noise

With --passes, no report is written. The time of compare_groups is divided by that of
TangentCoordinates.fit_transform on the same data, which depends less on the machine.

Each report is written to --output-directory. The hippocampi, skulls and ssvep are read
from a data directory, whose files and their sources docs/accuracy.md lists.
"""

import resource
import time
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from common import (
    DEFAULT_DATA_DIRECTORY,
    make_parser,
    measure_best_seconds,
    measure_seconds,
    print_table,
)
from geomstats.datasets.utils import load_connectomes
from geomstats.geometry.hypersphere import Hypersphere
from geomstats.geometry.nfold_manifold import NFoldManifold
from geomstats.geometry.spd_matrices import SPDMatrices
from hippocampus_study import GRID, assemble_sreps
from real_sets import load_real_set

import geomstats_msvm as gm

N_UNADJUSTED_STUDIES = 20

# Each `prepare_*` function writes any input files. It returns a function that reads
# them, and returns the keyword arguments of `compare_groups`. Only that one is timed.


def prepare_hippocampi(data_directory, scratch_directory):
    arrays = np.load(data_directory / "hippocampus-sreps/hippocampus.npz")
    labels = np.where(arrays["y"], "autism", "control")
    directories = {label: scratch_directory / label for label in ("control", "autism")}
    for directory in directories.values():
        directory.mkdir()
    for index, srep in enumerate(assemble_sreps(arrays)):
        path = directories[labels[index]] / f"infant{index:03}.srep.json"
        gm.write_medial_model(path, srep, GRID)
    return lambda: {"data": gm.read_medial_population(directories), "unit": "mm"}


def prepare_skulls(data_directory, scratch_directory):
    path = data_directory / "landmark-files/Thylacine2020_NeuroGM.txt"
    return lambda: {"data": gm.read_landmarks(path), "y": "FeedCat1"}


def prepare_connectomes(data_directory, scratch_directory):
    X, _, is_patient = load_connectomes()
    y = np.where(is_patient, "schizophrenia", "control")
    return lambda: {"data": X, "y": y, "space": SPDMatrices(28)}


def prepare_ssvep(data_directory, scratch_directory):
    arrays = np.load(data_directory / "ssvep-covariances/ssvep.npz")
    X, y, subjects = arrays["X"], arrays["y"], arrays["groups"]
    return lambda: {"data": X, "y": y, "space": SPDMatrices(24), "subjects": subjects}


def simulate_tensors(class_size, volume_shape):
    """Simulate patients who have a lesion and are older. Diffusivity rises with age."""
    ages = np.random.default_rng(0).normal(np.repeat([50, 58], class_size), 6)
    population, y, _ = gm.make_tensor_fields(
        (class_size, class_size),
        volume_shape,
        subject_scales=1.01 ** (ages - 50),
        random_state=0,
    )
    labels = np.where(y, "patient", "control")
    names = [f"s{index:02}" for index in range(len(y))]
    return population, pd.DataFrame({"diagnosis": labels, "age": ages}, names)


def prepare_tensors(data_directory, scratch_directory):
    population, table = simulate_tensors(20, (24, 28, 16))
    for name, field in zip(table.index, population.tensors, strict=True):
        path = scratch_directory / f"{name}_tensor.nii.gz"
        gm.write_tensor_field(path, field, population)
    paths = sorted(scratch_directory.iterdir())
    shuffled_table = table.sample(frac=1, random_state=0)
    return lambda: {
        "data": gm.read_tensor_population(paths),
        "y": shuffled_table.diagnosis,
        "covariates": shuffled_table.age,
    }


def prepare_simulated_tensors(volume_shape, data_directory, scratch_directory):
    population, table = simulate_tensors(30, volume_shape)
    print(f"{population.n_voxels:,} voxels")
    return lambda: {"data": population, "y": table.diagnosis, "covariates": table.age}


def prepare_many_sites(data_directory, scratch_directory):
    """Simulate 865 connectomes of 40 regions, with effects of class, age and site."""
    rng = np.random.default_rng(0)
    n_samples, n_regions, n_sites = 865, 40, 20
    y = rng.integers(2, size=n_samples)
    sites = rng.integers(n_sites, size=n_samples)
    ages = rng.normal(20 + y, 6)

    def draw_mixings(count, std):
        return rng.normal(0, std, (count, n_regions, n_regions))

    mixings = np.eye(n_regions) + 0.05 + draw_mixings(n_samples, 0.03)
    mixings += draw_mixings(n_sites, 0.03)[sites] + draw_mixings(2, 0.003)[y]
    mixings += (ages - 20)[:, None, None] * draw_mixings(1, 0.001)
    signals = mixings @ rng.normal(size=(n_samples, n_regions, 200))
    X = np.array([np.corrcoef(sample_signals) for sample_signals in signals])
    space = SPDMatrices(n_regions)
    design = {"covariates": {"age": ages}, "groups": sites}
    return lambda: {"data": X, "y": y, "space": space, **design}


def prepare_emg(data_directory, scratch_directory):
    emg = load_real_set("EMG", data_directory)
    return lambda: {"data": emg.X, "y": emg.y, "space": emg.space, "groups": emg.groups}


STUDIES = {
    "hippocampi": prepare_hippocampi,
    "skulls": prepare_skulls,
    "connectomes": prepare_connectomes,
    "ssvep": prepare_ssvep,
    "tensors": prepare_tensors,
    "medium": partial(prepare_simulated_tensors, (34, 36, 26)),
    "large": partial(prepare_simulated_tensors, (60, 64, 50)),
    "many-sites": prepare_many_sites,
    "emg": prepare_emg,
}


def simulate_confounded_study(seed):
    """Simulate 10 and 20 points on 20 spheres, whose mean only age and site move."""
    rng = np.random.default_rng(seed)
    y = np.repeat([0, 1], [10, 20])
    ages = rng.normal(y, 1)
    # The classes take turns, from seed to seed, at having twice the standard deviation.
    deviations = np.where(y == seed % 2, 0.16, 0.08)
    offsets = rng.normal(size=(30, 20, 2)) * deviations[:, None, None]
    offsets += ages[:, None, None] * rng.normal(0, 0.1, (20, 2))
    sites = None
    if seed % 4 > 1:
        sites = np.r_[np.arange(10) < 3, np.arange(20) < 14]
        offsets += sites[:, None, None] * rng.normal(0, 0.1, (20, 2))
    tangent_vecs = np.pad(offsets.reshape(-1, 2), [(0, 0), (0, 1)])
    points = Hypersphere(2).metric.exp(tangent_vecs, np.array([0, 0, 1.0]))
    return points.reshape(30, 20, 3), y, ages, sites


def summarise_claims(study):
    accuracy = study.performance.balanced_accuracy
    return {
        "claims a difference": "no evidence" not in study.finding,
        "map has a finding": study.map is not None and study.map.is_marked.any(),
        "balanced accuracy": accuracy.value,
        "interval above chance": accuracy.low > 0.5,
    }


def print_false_claim_rates(n_studies):
    warnings.simplefilter("ignore", UserWarning)
    space = NFoldManifold(Hypersphere(2), 20)
    records = []
    for seed in range(n_studies):
        X, y, ages, sites = simulate_confounded_study(seed)
        run_study = partial(
            gm.compare_groups,
            X,
            y,
            space,
            random_state=seed,
            n_permutations=99,
            verbose=False,
        )
        adjusted_study = run_study(covariates=ages, groups=sites)
        records.append({"setting": "adjusted"} | summarise_claims(adjusted_study))
        if seed < N_UNADJUSTED_STUDIES:
            records.append({"setting": "not adjusted"} | summarise_claims(run_study()))
    by_setting = pd.DataFrame(records).groupby("setting")
    print_table("Setting", by_setting.mean().assign(studies=by_setting.size()))


def time_report(name, options):
    with TemporaryDirectory() as scratch_directory:
        read_arguments = STUDIES[name](options.data, Path(scratch_directory))
        start_time, start_cpu_time = time.perf_counter(), time.process_time()
        study = gm.compare_groups(
            **read_arguments(), n_jobs=options.n_jobs, verbose=False
        )
    report_path = study.save(options.output_directory / f"{name}.html")
    seconds = time.perf_counter() - start_time
    cpu_seconds = time.process_time() - start_cpu_time
    peak_gibibytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(
        f"{study.summary()}\n\n"
        f"{name}: {seconds:.1f} s ({cpu_seconds:.1f} CPU seconds), "
        f"peak {peak_gibibytes:.2f} GiB so far, "
        f"report {report_path.stat().st_size / 1e6:.1f} MB\n"
    )


def count_passes(name, options):
    with TemporaryDirectory() as scratch_directory:
        arguments = STUDIES[name](options.data, Path(scratch_directory))()
    data = arguments["data"]
    points = getattr(data, "tensors", data)
    space = arguments.get("space") or data.space
    calls = {"pass": partial(gm.TangentCoordinates(space).fit_transform, points)}
    pass_seconds = measure_best_seconds(calls, n_runs=3)["pass"]
    study_seconds = measure_seconds(
        partial(gm.compare_groups, **arguments, verbose=False)
    )
    peak_gibibytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    n_passes = study_seconds / pass_seconds
    print(
        f"{name}: {study_seconds:.1f} CPU seconds, or {n_passes:.0f} passes of "
        f"{pass_seconds:.2f}; peak {peak_gibibytes:.2f} GiB so far"
    )


if __name__ == "__main__":
    parser = make_parser(__doc__)
    parser.add_argument("studies", nargs="+", choices=[*STUDIES, "noise"])
    parser.add_argument("--data", type=Path, default=DEFAULT_DATA_DIRECTORY)
    parser.add_argument("--output-directory", type=Path, default=Path())
    parser.add_argument("--n-jobs", type=int)
    parser.add_argument("--n-studies", type=int, default=200)
    parser.add_argument("--passes", action="store_true")
    options = parser.parse_args()
    for name in options.studies:
        if name == "noise":
            print_false_claim_rates(options.n_studies)
        elif options.passes:
            count_passes(name, options)
        else:
            time_report(name, options)
