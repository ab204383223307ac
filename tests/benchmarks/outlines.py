"""Print the table of docs/outlines.md: accuracy on real outlines, and its invariance.

Accuracy is balanced, from five stratified folds. The last column refits the first fold
after each outline is moved, scaled, turned, restarted and perhaps reversed, and counts
the samples whose prediction changes. The run takes about two CPU-minutes.
"""

import numpy as np
from common import make_parser, print_header, print_row
from geomstats.datasets.utils import load_cells
from sklearn.base import clone
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import StratifiedKFold

import geomstats_msvm as gm


def retrace_outline(outline, rng):
    """Translate, scale, rotate and restart an outline, and perhaps reverse it."""
    vertices = np.roll(outline @ [1, 1j], rng.integers(len(outline)))
    vertices = vertices * np.exp(rng.normal() + 2j * np.pi * rng.random()) + 100
    return np.c_[vertices.real, vertices.imag][:: rng.choice([-1, 1])]


def load_tasks(data_directory):
    """Return the outlines and the labels of each task, by name."""
    cells, cell_lines, treatments = load_cells()
    mice = np.load(data_directory / "kendall-landmarks" / "mice_outlines.npz")
    return {
        "650 cells: cell line (2 classes)": (cells, np.array(cell_lines)),
        "650 cells: treatment (3 classes)": (cells, np.array(treatments)),
        "76 mouse vertebrae (3 classes)": (mice["X"], mice["y"]),
    }


def evaluate_model(model, outlines, y):
    """Return the accuracy, and the number of predictions that retracing changes."""
    X = gm.resample_outlines(outlines)
    folds = list(StratifiedKFold(5, shuffle=True, random_state=0).split(X, y))
    models = [clone(model).fit(X[train], y[train]) for train, _ in folds]
    predictions = np.empty_like(y)
    for fold_model, (_, test) in zip(models, folds, strict=True):
        predictions[test] = fold_model.predict(X[test])

    rng = np.random.default_rng(0)
    retraced = gm.resample_outlines(retrace_outline(curve, rng) for curve in outlines)
    first_train, _ = folds[0]
    retraced_model = clone(model).fit(retraced[first_train], y[first_train])
    is_changed = retraced_model.predict(retraced) != models[0].predict(X)
    return balanced_accuracy_score(y, predictions), is_changed.sum()


def main():
    arguments = make_parser(__doc__, requires_data=True).parse_args()
    print_header(["Outlines", "Classifier", "Accuracy", "Changed predictions"])
    for task_name, (outlines, y) in load_tasks(arguments.data_directory).items():
        for model_class in (gm.KernelDiscriminant, gm.ManifoldDWD):
            model = model_class(gm.OutlineSpace())
            accuracy, n_changed = evaluate_model(model, outlines, y)
            model_name = f"`{model_class.__name__}`"
            print_row([task_name, model_name, f"{accuracy:.3f}", n_changed])


if __name__ == "__main__":
    main()
