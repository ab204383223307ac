"""Measure the landmark tools on real data, and time them on simulated files.

    python tests/benchmarks/landmark_studies.py [files] [size] [repair] [speed]

All but "speed" need the directory of real data beside this clone.
"""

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
    print_table,
)
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import (
    StratifiedGroupKFold,
    StratifiedKFold,
    cross_val_predict,
)
from sklearn.pipeline import make_pipeline

import geomstats_msvm as gm

# The fish are omitted, since they were scaled to one size before they were stored.
SETS_WITH_SIZE = [
    "apes",
    "hand_outlines",
    "larval_heads",
    "larval_tails",
    "mice",
    "mice_outlines",
    "rats",
    "salamanders",
    "skulls",
]


def load_raw_landmarks(set_name):
    arrays = np.load(DEFAULT_DATA_DIRECTORY / "kendall-landmarks" / f"{set_name}.npz")
    return arrays["X"].astype(float), arrays["y"], arrays.get("groups")


def make_shape_space(X, size=False):
    _, n_landmarks, ambient_dim = X.shape
    return gm.shape_space(n_landmarks, ambient_dim, size)


def estimate_accuracy(model, X, y, groups=None):
    """Average the balanced accuracy of five pooled folds over four shuffles."""
    splitter_class = StratifiedKFold if groups is None else StratifiedGroupKFold
    accuracies = []
    for seed in range(4):
        splitter = splitter_class(5, shuffle=True, random_state=seed)
        predictions = cross_val_predict(model, X, y, groups=groups, cv=splitter)
        accuracies.append(balanced_accuracy_score(y, predictions))
    return np.mean(accuracies)


def estimate_prepared_accuracy(X, y, mirror=False):
    classifier = gm.TangentDWD(make_shape_space(X))
    model = make_pipeline(gm.LandmarkPreparation(mirror), classifier)
    return estimate_accuracy(model, X, y)


def print_file_accuracy(population, labels, min_class_size):
    is_kept = (labels.map(labels.value_counts()) >= min_class_size).to_numpy()
    X, y = population.landmarks[is_kept], labels[is_kept].to_numpy()
    print(
        f"{population}: {len(y)} in {len(set(y))} classes of {labels.name}, "
        f"{np.isnan(X[..., 0]).sum()} missing landmarks, accuracy "
        f"{estimate_prepared_accuracy(X, y):.3f}"
    )


def measure_real_files():
    directory = DEFAULT_DATA_DIRECTORY / "landmark-files"
    for name in ("Phacops_flat_20230619.tps", "slicer-json", "slicer-fcsv"):
        population = gm.read_landmarks(directory / name)
        space = make_shape_space(population.landmarks)
        mean_shape = gm.frechet_mean(space, population.landmarks)
        distance = np.median(space.metric.dist(population.landmarks, mean_shape))
        print(f"{name}: {population}, median distance from the mean {distance:.3f}")

    skulls = gm.read_landmarks(directory / "Thylacine2020_NeuroGM.txt")
    print_file_accuracy(skulls, skulls.labels["FeedCat1"], min_class_size=8)

    with warnings.catch_warnings(action="ignore"):
        heads = gm.read_landmarks(directory / "data_landmark_trilobite_cephala.tps")
    table = pd.read_csv(directory / "meta_landmark_trilobite_cephala.csv", index_col=0)
    print_file_accuracy(heads, table["min_age"][heads.names], min_class_size=15)


def measure_gain_from_size():
    accuracies = {}
    for set_name in SETS_WITH_SIZE:
        X, y, groups = load_raw_landmarks(set_name)
        sized_space = make_shape_space(X, size=True)
        models = {
            "shape": gm.TangentDWD(make_shape_space(X)),
            "size": gm.TangentDWD(sized_space),
            "balanced": gm.TangentDWD(sized_space, balance_factors=True),
        }
        accuracies[set_name] = {
            name: estimate_accuracy(model, X, y, groups)
            for name, model in models.items()
        }
    table = pd.DataFrame(accuracies).T
    table.loc["Mean"] = table.mean()
    print_table("Set", table, decimals=2)


def measure_repairs():
    """Delete a tenth of the landmarks, or mirror a fifth of the specimens."""
    rng = np.random.default_rng(0)
    accuracies = {}
    for set_name in ("mice_outlines", "pupfish", "skulls"):
        X, y, _ = load_raw_landmarks(set_name)
        X_incomplete, X_mirrored = X.copy(), X.copy()
        X_incomplete[rng.random(X.shape[:2]) < 0.1] = np.nan
        X_mirrored[rng.random(len(X)) < 0.2, :, 0] *= -1
        accuracies[set_name] = {
            "clean": estimate_prepared_accuracy(X, y),
            "missing": estimate_prepared_accuracy(X_incomplete, y),
            "mirrored": estimate_prepared_accuracy(X_mirrored, y),
            "mirror=True": estimate_prepared_accuracy(X_mirrored, y, mirror=True),
        }
    print_table("Set", pd.DataFrame(accuracies).T, decimals=2)


def write_landmark_files(directory, X):
    """Write one TPS file, one Morphologika file and a directory of .fcsv files."""
    n_samples, n_landmarks, _ = X.shape
    blocks = [
        "\n".join(f"{x:.5f} {y:.5f} {z:.5f}" for x, y, z in specimen) for specimen in X
    ]
    tps_records = [
        f"LM3={n_landmarks}\n{block}\nID={index}\nSCALE=0.5"
        for index, block in enumerate(blocks)
    ]
    (directory / "all.tps").write_text("\n".join(tps_records))
    header = f"[individuals]\n{n_samples}\n[landmarks]\n{n_landmarks}\n[dimensions]\n3"
    (directory / "all.txt").write_text("\n".join([header, "[rawpoints]", *blocks]))
    (directory / "slicer").mkdir()
    for index, block in enumerate(blocks):
        text = "# columns = x,y,z\n" + block.replace(" ", ",")
        (directory / "slicer" / f"{index}.fcsv").write_text(text)


def measure_speed():
    rng = np.random.default_rng(0)
    seconds = {}
    for n_samples in (1000, 10_000):
        X = 50 * rng.normal(size=(72, 3)) + 3 * rng.normal(size=(n_samples, 72, 3))
        X_incomplete = X.copy()
        X_incomplete[rng.random(X.shape[:2]) < 0.02] = np.nan
        with TemporaryDirectory() as directory:
            write_landmark_files(Path(directory), X)
            calls = {
                f"read {name}": partial(gm.read_landmarks, Path(directory) / name)
                for name in ("all.tps", "all.txt", "slicer")
            }
            calls["mean shape"] = partial(gm.frechet_mean, gm.shape_space(72, 3), X)
            preparation = gm.LandmarkPreparation()
            calls["impute 2%"] = partial(preparation.fit_transform, X_incomplete)
            seconds[f"{n_samples}×72×3"] = measure_best_seconds(calls, n_runs=2)
    print_table("Seconds", pd.DataFrame(seconds))


BENCHMARKS = {
    "files": measure_real_files,
    "size": measure_gain_from_size,
    "repair": measure_repairs,
    "speed": measure_speed,
}

if __name__ == "__main__":
    parser = make_parser(__doc__)
    parser.add_argument("benchmarks", nargs="*", choices=list(BENCHMARKS))
    for name in parser.parse_args().benchmarks or BENCHMARKS:
        BENCHMARKS[name]()
