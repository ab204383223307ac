"""The curves of Sen (2008), chapter 3, for 177 real hippocampi.

    python tests/benchmarks/sen_study.py [--data hippocampus.npz] [--figure PNG]

The methods are as published, with k = 0.01. Sen leaves out five random subjects many
times; ten stratified folds test every subject once, at less cost.
"""

import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from common import make_parser, print_header, print_row
from hippocampus_study import HIPPOCAMPUS_PATH
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import StratifiedKFold

import geomstats_msvm as gm

DEFAULT_FIGURE_PATH = Path(__file__).resolve().parents[2] / "docs/images/sen-study.png"
# Sen starts at 0. In millimetres that is nearly a hard margin, so these start lower.
EXPONENTS = np.arange(-3, 8)
MARGIN = 0.01
N_FOLDS = 10
COLOURS = ["black", "#0072B2", "#56B4E9", "#009E73", "#999999", "#D55E00", "#E69F00"]
MARKERS = ".o+sx^v"
# The axis label and the axis scale of each plotted quantity.
PANELS = {
    "training_error": ("Training error", "linear"),
    "error": ("Cross-validation error", "linear"),
    "balanced_error": ("Balanced cross-validation error", "linear"),
    "distance": ("Distance between control points (mm)", "log"),
    "variation": ("Sampling variation V (mm²)", "log"),
}


def make_published_models(space):
    margin_models = {
        "TSVM": gm.TangentSVM(space),
        "ITanSVM": gm.IterativeTangentSVM(space),
        "TDWD": gm.TangentDWD(space),
        "ITanDWD": gm.IterativeTangentDWD(space),
        "MSVM": gm.ManifoldSVM(space, shrinkage=0, margin=MARGIN, max_iter=30),
        "MSVM, ν = 15": gm.ManifoldSVM(space, shrinkage=15, margin=MARGIN, max_iter=30),
    }
    for model in margin_models.values():
        model.set_params(class_weight=None, debias=False)
    return {"GMD": gm.GeodesicMeanDifference(space, debias=False)} | margin_models


def compute_frechet_variance(space, points):
    return space.metric.squared_dist(points, gm.frechet_mean(space, points)).mean()


def cross_validate_model(model, X, y, folds):
    """Return the quantities of `PANELS`, and the fraction of fits that warn."""
    training_errors, control_points = [], []
    predictions = np.empty_like(y)
    n_warned = 0
    for train, test in folds:
        with warnings.catch_warnings(record=True) as caught_warnings:
            warnings.simplefilter("always", ConvergenceWarning)
            model.fit(X[train], y[train])
        n_warned += bool(caught_warnings)
        training_errors.append(1 - model.score(X[train], y[train]))
        predictions[test] = model.predict(X[test])
        if hasattr(model, "control_points_"):
            control_points.append(model.control_points_)
    results = {
        "training_error": np.mean(training_errors),
        "error": np.mean(predictions != y),
        "balanced_error": 1 - balanced_accuracy_score(y, predictions),
        "warned": n_warned / len(folds),
        "distance": np.nan,
        "variation": np.nan,
    }
    if control_points:
        space = model.space
        first_points, second_points = np.swapaxes(control_points, 0, 1)
        results["distance"] = np.median(space.metric.dist(first_points, second_points))
        first_variance = compute_frechet_variance(space, first_points)
        second_variance = compute_frechet_variance(space, second_points)
        results["variation"] = first_variance + second_variance
    return results


def plot_curves(curves, figure_path):
    figure, axes = plt.subplots(2, 3, figsize=(10, 6), layout="constrained")
    *panel_axes, legend_axes = axes.flat
    for ax, (quantity, (label, scale)) in zip(panel_axes, PANELS.items(), strict=True):
        for method, colour, marker in zip(curves, COLOURS, MARKERS, strict=True):
            ax.plot(
                EXPONENTS,
                curves[method][quantity],
                label=method,
                color=colour,
                marker=marker,
                fillstyle="none",
            )
        ax.set(xlabel="log₁₅ λ", ylabel=label, yscale=scale)
    legend_axes.legend(handles=panel_axes[0].get_lines(), loc="center")
    legend_axes.set_axis_off()
    figure.savefig(figure_path, dpi=90)


def print_smallest_errors(name, results):
    print_row(
        [
            name,
            f"{results.error.min():.2f}",
            f"{results.balanced_error.min():.2f}",
            f"{results.warned.mean():.0%}",
        ]
    )


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--data", type=Path, default=HIPPOCAMPUS_PATH)
    parser.add_argument("--figure", type=Path, default=DEFAULT_FIGURE_PATH)
    options = parser.parse_args()
    if not options.data.is_file():
        parser.error(f"{options.data} is missing; pass the file as --data")
    with np.load(options.data) as arrays:
        X, y = arrays["X"], arrays["y"].astype(int)

    # One alignment, which uses no labels, gives every fold's control points one pose.
    space = gm.MRepSpace.from_samples(X)
    X = gm.MedialAlignment(space).fit_transform(X)
    folds = list(StratifiedKFold(N_FOLDS, shuffle=True, random_state=0).split(X, y))
    n_training_samples = len(y) * (N_FOLDS - 1) / N_FOLDS

    curves = {}
    print_header(["Method", "Least error", "Least balanced error", "Fits that warn"])
    for name, model in make_published_models(space).items():
        records = []
        for exponent in EXPONENTS:
            if name != "GMD":
                model.set_params(C=2 * 15.0**exponent / (n_training_samples * MARGIN))
            records.append(cross_validate_model(model, X, y, folds))
        curves[name] = pd.DataFrame(records)
        print_smallest_errors(name, curves[name])
    for balance_factors in (False, True):
        model = gm.ManifoldDWD(space, balance_factors=balance_factors)
        results = pd.DataFrame([cross_validate_model(model, X, y, folds)])
        print_smallest_errors(f"`ManifoldDWD({balance_factors=})`", results)
    plot_curves(curves, options.figure)


if __name__ == "__main__":
    main()
