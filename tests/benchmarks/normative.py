"""False findings, power and speed of NormativeModel, for docs/normative.md.

Each study fits 39 controls, and scores new samples against them.
"""

import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from common import make_parser, measure_seconds, print_table
from real_sets import load_real_set
from scipy import stats

import geomstats_msvm as gm

ALPHA = 0.05
N_CONTROLS = 39
N_NEW_SAMPLES = 20
N_PATIENTS = 5
REAL_SET_NAMES = ["hippocampi", "ERP", "connectomes", "larval_heads", "apes"]
LESIONS = {
    "Turned by 25°": {"lesion": "orientation", "angle": 25},
    "Turned by 15°": {"lesion": "orientation", "angle": 15},
    "Scaled by 1.4": {"lesion": "size", "scale": 1.4},
}
#: Whether each design has age, and whether it has three sites.
DESIGNS = {
    "no design": (False, False),
    "age": (True, False),
    "sites": (False, True),
    "age and sites": (True, True),
}
SITE_SCALES = np.array([1.0, 1.1, 0.92])

make_fields = partial(gm.make_tensor_fields, smoothness=1, subject_spread=0.04)


def draw_design(rng, has_age, has_sites):
    """Draw the arguments of the controls and the new samples together."""
    n_samples = N_CONTROLS + N_NEW_SAMPLES
    arguments = {}
    if has_age:
        arguments["covariates"] = rng.uniform(20, 80, n_samples)
    if has_sites:
        arguments["groups"] = np.arange(n_samples) % 3
    return arguments


def score_healthy_samples(model, X, arguments, rng):
    """Fit the first samples, and return the rates at which the others are flagged."""
    model.fit(X[:N_CONTROLS], **{k: v[:N_CONTROLS] for k, v in arguments.items()})
    new_arguments = {name: values[N_CONTROLS:] for name, values in arguments.items()}
    result = model.compute_deviations(X[N_CONTROLS:], **new_arguments)
    return {
        "Flagged": result.deviates.mean(),
        "Typicality at most 0.05": np.mean(result.typicalities <= ALPHA),
    } | score_scrambled_samples(model, X[N_CONTROLS:], new_arguments, rng)


def score_scrambled_samples(model, X, arguments, rng):
    """Permute the voxels, landmarks or channels of the first three samples."""
    if isinstance(model.space_, gm.MRepSpace):
        # The alignment rejects a model whose atoms form no grid.
        return {}
    scrambled = []
    for point in X[:3]:
        order = rng.permutation(len(point))
        is_matrix = point.ndim == 2 and point.shape[0] == point.shape[1]
        scrambled.append(point[order][:, order] if is_matrix else point[order])
    arguments = {name: values[:3] for name, values in arguments.items()}
    typicalities = model.score_samples(np.array(scrambled), **arguments)
    return {"The same, scrambled": np.mean(typicalities <= ALPHA)}


def measure_simulated_level(rng, has_age, has_sites):
    arguments = draw_design(rng, has_age, has_sites)
    scales = np.ones(N_CONTROLS + N_NEW_SAMPLES)
    if has_age:
        scales *= 1.01 ** (arguments["covariates"] - 50)
    if has_sites:
        scales *= SITE_SCALES[arguments["groups"]]
    population, _, _ = make_fields(
        (len(scales) - 1, 1),
        angle=0,
        subject_scales=scales,
        random_state=draw_seed(rng),
    )
    model = gm.NormativeModel(neighbours=population)
    return score_healthy_samples(model, population.tensors, arguments, rng)


def measure_real_level(rng, real_set, has_age, has_sites):
    """Draw real samples, and move each by simulated effects of its age and site."""
    arguments = draw_design(rng, has_age, has_sites)
    X = rng.permutation(real_set.X)[: N_CONTROLS + N_NEW_SAMPLES]
    if arguments:
        transformer = gm.TangentCoordinates(real_set.space)
        coordinates = transformer.fit_transform(X)
        # Each effect is a random combination of the samples, as large as one sample.
        effects = rng.normal(size=(4, len(X))) @ coordinates / np.sqrt(len(X))
        if has_age:
            coordinates += np.outer((arguments["covariates"] - 50) / 30, effects[3])
        if has_sites:
            coordinates += effects[arguments["groups"]]
        X = transformer.inverse_transform(coordinates)
    model = gm.NormativeModel(real_set.space, preparation="passthrough")
    return score_healthy_samples(model, X, arguments, rng)


def flag_by_t_map(measure, controls, X):
    """Flag voxels by a single-case t-test, with Bonferroni's correction."""
    values = measure(controls)
    standard_errors = values.std(axis=0, ddof=1) * np.sqrt(1 + 1 / len(values))
    t_values = (measure(X) - values.mean(axis=0)) / standard_errors
    return np.abs(t_values) >= stats.t.isf(ALPHA / 2 / values.shape[1], len(values) - 1)


def measure_power(rng):
    """Return the rate of findings in the lesion, or anywhere in a healthy subject."""
    population, _, _ = make_fields(
        (N_CONTROLS + N_PATIENTS, 1), random_state=draw_seed(rng)
    )
    controls = population.tensors[:N_CONTROLS]
    plain_model = gm.NormativeModel(population.space).fit(controls)
    cluster_model = gm.NormativeModel(neighbours=population).fit(controls)
    cases = {"Healthy": (population.tensors[N_CONTROLS:-1], slice(None))}
    for name, options in LESIONS.items():
        patients, y, in_lesion = make_fields(
            (1, N_PATIENTS), random_state=draw_seed(rng), **options
        )
        cases[name] = (patients.tensors[y == 1], in_lesion)

    rates = {}
    for name, (X, voxels) in cases.items():
        flags_by_method = {
            "With neighbours": cluster_model.compute_deviations(X).is_flagged,
            "Without": plain_model.compute_deviations(X).is_flagged,
            "t-map of FA": flag_by_t_map(gm.fractional_anisotropy, controls, X),
            "t-map of MD": flag_by_t_map(gm.mean_diffusivity, controls, X),
        }
        for method, flags in flags_by_method.items():
            rates[name, method] = flags[:, voxels].any(axis=1).mean()
    return rates


def draw_seed(rng):
    return int(rng.integers(2**31))


def average_studies(measure, n_studies, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame([measure(rng) for _ in range(n_studies)]).mean()


def print_power(options):
    rates = average_studies(measure_power, options.studies, seed=0)
    rates.index = pd.MultiIndex.from_tuples(rates.index)
    print_table("Subjects with a finding", rates.unstack(sort=False))


def print_simulated_level(options):
    rows = {}
    for seed, (name, (has_age, has_sites)) in enumerate(DESIGNS.items()):
        measure = partial(measure_simulated_level, has_age=has_age, has_sites=has_sites)
        rows[name] = average_studies(measure, options.studies, seed)
    print_table("Healthy tensor fields", pd.DataFrame(rows).T)


def print_real_level(options):
    rows = {}
    for seed, set_name in enumerate(REAL_SET_NAMES):
        real_set = load_real_set(set_name, options.data_directory)
        for name in ("no design", "age and sites"):
            has_age, has_sites = DESIGNS[name]
            measure = partial(
                measure_real_level,
                real_set=real_set,
                has_age=has_age,
                has_sites=has_sites,
            )
            rows[f"{set_name}, {name}"] = average_studies(
                measure, options.studies, seed
            )
    print_table("Real samples", pd.DataFrame(rows).T)


def print_speed(options):
    population, y, _ = make_fields((60, 3), shape=(64, 64, 47), random_state=0)
    controls = population.tensors[:60]
    model = gm.NormativeModel(neighbours=population)
    start_time = time.perf_counter()
    fit_seconds = measure_seconds(lambda: model.fit(controls))
    wall_seconds = time.perf_counter() - start_time
    subject_seconds = [
        measure_seconds(partial(model.compute_deviations, tensors))
        for tensors in population.tensors[y == 1]
    ]
    print(
        f"\n{population.n_voxels:,} voxels, 60 controls: {fit_seconds:.1f} CPU-seconds "
        f"to fit ({wall_seconds:.1f} s of wall time), and at most "
        f"{max(subject_seconds):.2f} for each subject."
    )


PARTS = {
    "power": print_power,
    "simulated": print_simulated_level,
    "real": print_real_level,
    "speed": print_speed,
}

if __name__ == "__main__":
    parser = make_parser(__doc__, requires_data=True)
    parser.add_argument("parts", nargs="*", choices=list(PARTS), help="default: all")
    parser.add_argument("--studies", type=int, default=50)
    options = parser.parse_args()
    # Real sets have strays, which the model rightly reports.
    warnings.simplefilter("ignore", UserWarning)
    for part in options.parts or PARTS:
        PARTS[part](options)
