"""Studies of two objects: simulated complexes, and real hippocampi and caudates.

The real s-reps are those of Liu, Schulz, Taheri, Styner, Damon, Pizer and Marron
(2023), from the Infant Brain Imaging Study. They are not part of this repository.

    python tests/benchmarks/complex_study.py [--n-studies 200] [--figures DIRECTORY]
"""

import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import numpy as np
from common import DEFAULT_DATA_DIRECTORY, make_parser, print_header, print_row
from sklearn.pipeline import make_pipeline

import geomstats_msvm as gm
from geomstats_msvm.visualization import plot_medial_difference

DEFAULT_DATA_PATH = DEFAULT_DATA_DIRECTORY / "caudate-sreps/hippocampus_and_caudate.npz"
OBJECT_NAMES = ["hippocampus", "caudate"]
CLASS_DIFFERENCES = {
    "Relative pose": {},
    "Shape of the second object": {"shift": 0, "turn": 0, "bend": 0.15},
    "None": {"shift": 0, "turn": 0},
}


def run_simulated_study(seed, difference, by_object):
    """Return the accuracy on new subjects, and which tests reject at 5%."""
    X, y, grid = gm.make_ellipsoid_complexes(random_state=seed, **difference)
    X_new, y_new, _ = gm.make_ellipsoid_complexes(
        200, random_state=10_000 + seed, **difference
    )
    alignment = gm.MedialAlignment(gm.MRepSpace, grid=grid, by_object=by_object)
    model = make_pipeline(alignment, gm.TangentDWD(gm.MRepSpace)).fit(X, y)
    mean_test = gm.mean_test(model, X, y, 99, random_state=seed, verbose=False)
    factor_test = gm.factor_permutation_test(
        model, X, y, 99, regions=grid.atom_objects, random_state=seed, verbose=False
    )
    object_p_values = factor_test.regions.p_value_fwer[list(grid.objects)]
    is_rejected = np.r_[mean_test.p_value, object_p_values] <= 0.05
    return np.r_[model.score(X_new, y_new), is_rejected]


def print_simulation_table(n_studies):
    print_header(
        ["Difference", "Alignment", "Accuracy", "Test of means", "First", "Second"]
    )
    for name, difference in CLASS_DIFFERENCES.items():
        for by_object in (False, True):
            results = [
                run_simulated_study(seed, difference, by_object)
                for seed in range(n_studies)
            ]
            cells = [f"{mean:.2f}" for mean in np.mean(results, axis=0)]
            print_row([name, "by object" if by_object else "whole", *cells])


def write_and_read_population(arrays):
    """Write each subject's objects as the source has them, and read them back."""
    grid = gm.EllipticalGrid(24, 2)
    labels = arrays["y"].tolist()
    with TemporaryDirectory() as root:
        directories = {label: Path(root, label) for label in sorted(set(labels))}
        for directory in directories.values():
            directory.mkdir()
        for name in OBJECT_NAMES:
            for index, srep in enumerate(arrays[name]):
                path = directories[labels[index]] / f"{index:03}_{name}.srep.json"
                gm.write_medial_model(path, srep, grid)
        return gm.read_medial_population(directories, objects=OBJECT_NAMES)


def run_real_study(arrays, figure_directory):
    population = write_and_read_population(arrays)
    grid, y = population.grid, population.labels
    alignment = gm.MedialAlignment(gm.SRepSpace, grid=grid, by_object=True)
    X = alignment.fit_transform(population.sreps)
    is_renumbered = alignment.find_numbering(population.sreps) != "as given"
    renumbered_counts = is_renumbered.sum(axis=0).tolist()
    print("\nRenumbered:", dict(zip(OBJECT_NAMES, renumbered_counts, strict=True)))

    factor_test = gm.factor_permutation_test(
        gm.SRepSpace,
        X,
        y,
        neighbours=grid,
        regions=grid.spoke_objects,
        random_state=0,
        verbose=False,
    )
    print(factor_test.regions)
    print(
        f"Smallest enhanced p-value of a spoke: {factor_test.p_values_tfce.min():.3f}"
    )

    _, axes = plt.subplots(1, 2, figsize=(11, 5.5), layout="constrained")
    models = [gm.GeodesicMeanDifference(gm.SRepSpace), gm.ManifoldDWD(gm.SRepSpace)]
    surface_maps = []
    for model, ax in zip(models, axes, strict=True):
        model.fit(X, y)
        print(type(model).__name__, gm.factor_shares(model, regions=grid.spoke_objects))
        drawing = plot_medial_difference(model, X, grid=grid, unit="mm", ax=ax)
        surface_maps.append(drawing.values[1] - drawing.values[0])
    vertex_objects = gm.implied_surface(drawing.models[0]).vertex_objects
    for name in OBJECT_NAMES:
        mean_map, direction_map = np.array(surface_maps)[:, vertex_objects == name]
        correlation = np.corrcoef(mean_map, direction_map)[0, 1]
        opposite_fraction = np.mean(mean_map * direction_map < 0)
        print(
            f"{name}: the maps correlate at {correlation:.2f}, "
            f"and differ in sign at {opposite_fraction:.0%} of vertices."
        )
    if figure_directory is not None:
        plt.savefig(figure_directory / "hippocampus-and-caudate.png", dpi=80)


if __name__ == "__main__":
    parser = make_parser(__doc__)
    parser.add_argument("--n-studies", type=int, default=200)
    parser.add_argument("--data", type=Path, default=DEFAULT_DATA_PATH)
    parser.add_argument("--figures", type=Path, help="a directory for the figure")
    options = parser.parse_args()
    warnings.simplefilter("ignore", gm.SampleWarning)
    if options.n_studies:
        print_simulation_table(options.n_studies)
    if options.data.exists():
        run_real_study(np.load(options.data), options.figures)
