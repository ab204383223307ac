"""The whole study on 177 real hippocampi, from model files to figures.

The s-reps are those of Liu, Schulz, Taheri, Styner, Damon, Pizer and Marron (2023),
from the Infant Brain Imaging Study. They are not part of this repository.

    python tests/benchmarks/hippocampus_study.py [--data FILE] [--figures DIRECTORY]
"""

import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import numpy as np
import pyvista
from common import DEFAULT_DATA_DIRECTORY, make_parser, print_header, print_row
from scipy.spatial.transform import Rotation
from sklearn.model_selection import RepeatedStratifiedKFold, cross_validate
from sklearn.pipeline import make_pipeline

import geomstats_msvm as gm
from geomstats_msvm import visualization

HIPPOCAMPUS_PATH = DEFAULT_DATA_DIRECTORY / "hippocampus-sreps/hippocampus.npz"
N_LINES = 24
N_ATOMS = 61
GRID = gm.EllipticalGrid(N_LINES, 2, order="lines")
CLASSIFIERS = {
    "GeodesicMeanDifference": gm.GeodesicMeanDifference,
    "ManifoldDWD": gm.ManifoldDWD,
    "ManifoldDWD(balance_factors=True)": partial(gm.ManifoldDWD, balance_factors=True),
}


def assemble_sreps(arrays):
    return gm.sreps_from_mreps(
        arrays["X"],
        GRID,
        up_lengths=arrays["r_up"],
        down_lengths=arrays["r_down"],
        crest=arrays["crest"],
    )


def corrupt_sreps(sreps, is_reversed):
    """Number some subjects from the other end, and put each in a random pose."""
    line_order = (N_LINES // 2 - np.arange(N_LINES)) % N_LINES
    atom_order = np.empty(N_ATOMS, dtype=int)
    atom_order[GRID.table] = GRID.table[line_order]
    spoke_order = np.r_[atom_order, N_ATOMS + atom_order, 2 * N_ATOMS + line_order]
    sreps = sreps.copy()
    sreps[is_reversed] = sreps[is_reversed][:, spoke_order]
    rotations = Rotation.random(len(sreps), random_state=0).as_matrix()
    translations = np.random.default_rng(0).normal(0, 50, (len(sreps), 1, 3))
    sreps[..., :3] = sreps[..., :3] @ rotations + translations
    sreps[..., 4:] = sreps[..., 4:] @ rotations
    return sreps


def write_and_read_population(sreps):
    with TemporaryDirectory() as directory:
        for index, srep in enumerate(sreps):
            gm.write_medial_model(f"{directory}/{index:03}.srep.json", srep, GRID)
        return gm.read_medial_population(directory)


def make_model(space, make_classifier=gm.ManifoldDWD, renumber=True):
    alignment = gm.MedialAlignment(space, renumber=renumber)
    return make_pipeline(alignment, make_classifier(space))


def print_alignment_errors(space_class, X_clean, X_corrupt, y, is_reversed):
    space = space_class.from_samples(X_clean)
    expected_decisions = make_model(space).fit(X_clean, y).decision_function(X_clean)

    def measure_change(model):
        decisions = model.fit(X_corrupt, y).decision_function(X_corrupt)
        return np.abs(decisions - expected_decisions).max()

    model = make_model(space)
    change = measure_change(model)
    is_renumbered = model[0].renumbered_
    alignment = gm.MedialAlignment(space_class(X_clean.shape[1]))
    repaired_space = space_class.from_samples(alignment.fit_transform(X_corrupt))
    print(
        f"{space_class.__name__}: {is_renumbered.sum()} renumbered, "
        f"{(is_renumbered != is_reversed).sum()} wrongly. Decision values (standard "
        f"deviation {expected_decisions.std():.2f}) change by {change:.1e}; by "
        f"{measure_change(make_model(repaired_space)):.1e} with a space made from the "
        f"repaired models; by {measure_change(make_model(space, renumber=False)):.1e} "
        "without renumbering."
    )


def print_watertight_count(population):
    n_watertight = 0
    for srep in population.sreps:
        surface = gm.implied_surface(srep, population.grid)
        mesh = pyvista.PolyData.from_regular_faces(surface.vertices, surface.faces)
        n_watertight += mesh.is_manifold and not mesh.n_open_edges
    print(f"{n_watertight} of {len(population.sreps)} meshes are watertight.")


def print_scores(population, y):
    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=2, random_state=0)
    metrics = ["roc_auc", "balanced_accuracy"]
    print_header(["Space", "Classifier", "ROC AUC", "Balanced accuracy"])
    for space_class, X in [
        (gm.MRepSpace, population.mreps),
        (gm.SRepSpace, population.sreps),
    ]:
        for name, make_classifier in CLASSIFIERS.items():
            model = make_model(space_class.from_samples(X), make_classifier)
            results = cross_validate(model, X, y, cv=folds, scoring=metrics)
            cells = [f"`{space_class.__name__}`", f"`{name}`"]
            for metric in metrics:
                scores = results[f"test_{metric}"]
                cells.append(f"{scores.mean():.2f} ± {scores.std():.2f}")
            print_row(cells)


def run_tests_and_draw(X, y, figure_directory, n_permutations):
    space = gm.SRepSpace.from_samples(X)
    model = make_model(space, gm.TangentDWD).fit(X, y)
    mean_test = gm.mean_test(model, X, y, n_permutations, random_state=0)
    factor_test = gm.factor_permutation_test(model, X, y, 9999, random_state=0)
    print(f"\nTest of means: p = {mean_test.p_value:.3f}")
    print(f"Largest spoke statistic: p = {factor_test.p_value:.3f}")
    for name in ("p_values", "p_values_fwer", "p_values_fdr"):
        n_significant = (getattr(factor_test, name) <= 0.05).sum()
        print(f"Spokes with {name} <= 0.05: {n_significant}")
    if figure_directory is None:
        return
    mean_srep = gm.frechet_mean(space, model[0].transform(X))
    nearest_mean = make_model(space, gm.GeodesicMeanDifference).fit(X, y)
    drawings = {
        "model": visualization.plot_medial_model(mean_srep, unit="mm"),
        "difference": visualization.plot_medial_difference(nearest_mean, unit="mm"),
        "spokes": visualization.plot_significant_atoms(
            mean_srep, factor_test.p_values, label="uncorrected p-value", unit="mm"
        ),
    }
    for name, drawing in drawings.items():
        drawing.figure.savefig(figure_directory / f"hippocampus-{name}.png", dpi=80)
    plt.close("all")


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--data", type=Path, default=HIPPOCAMPUS_PATH)
    parser.add_argument("--figures", type=Path, help="a directory for the figures")
    parser.add_argument("--n-permutations", type=int, default=999)
    options = parser.parse_args()
    warnings.simplefilter("ignore", gm.SampleWarning)

    arrays = np.load(options.data)
    y = np.where(arrays["y"], "autism", "control")
    is_reversed = arrays["relabelled"]
    sreps = assemble_sreps(arrays)
    clean = write_and_read_population(sreps)
    corrupt = write_and_read_population(corrupt_sreps(sreps, is_reversed))
    print_alignment_errors(gm.MRepSpace, clean.mreps, corrupt.mreps, y, is_reversed)
    print_alignment_errors(gm.SRepSpace, clean.sreps, corrupt.sreps, y, is_reversed)
    print_watertight_count(clean)
    print_scores(clean, y)
    run_tests_and_draw(clean.sreps, y, options.figures, options.n_permutations)


if __name__ == "__main__":
    main()
