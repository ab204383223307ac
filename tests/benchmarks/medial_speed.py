"""Time the calls on medial models, at a usual size and at ten times that.

python tests/benchmarks/medial_speed.py
"""

import io
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import pandas as pd
from common import measure_best_seconds, print_table

import geomstats_msvm as gm
from geomstats_msvm.visualization import plot_atom_values, plot_medial_difference

SAMPLE_COUNTS_AND_GRIDS = [(200, (12, 5)), (2000, (12, 5)), (200, (40, 15))]


def render_drawing(drawing):
    drawing.figure.savefig(io.BytesIO())
    plt.close("all")


def time_calls(n_samples, grid, directory):
    X, y = gm.make_ellipsoids(n_samples, grid, random_state=0, noise=0.01)
    space = gm.MRepSpace.from_samples(X)
    path = f"{directory}/model.m3d"
    model = gm.MedialModel(X[0])
    classifier = gm.GeodesicMeanDifference(space).fit(X, y)
    calls = {
        "crest of one m-rep": lambda: gm.MedialModel(X[0]),
        "write one .m3d": lambda: gm.write_medial_model(path, model),
        "read one .m3d": lambda: gm.read_medial_model(path),
        "align all": lambda: gm.MedialAlignment(space).fit_transform(X),
        "one surface": lambda: gm.implied_surface(model),
        "plot difference": lambda: render_drawing(
            plot_medial_difference(classifier, X)
        ),
        "plot atom values": lambda: render_drawing(plot_atom_values(model, X[0, :, 3])),
    }
    return measure_best_seconds(calls, n_runs=2)


if __name__ == "__main__":
    seconds = {}
    with TemporaryDirectory() as directory:
        for n_samples, grid in SAMPLE_COUNTS_AND_GRIDS:
            title = f"{n_samples} × {grid[0] * grid[1]} atoms"
            seconds[title] = time_calls(n_samples, grid, directory)
    print_table("Seconds", pd.DataFrame(seconds))
