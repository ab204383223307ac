"""Time fits and predictions on real sets, at the defaults, beside the peers.

    python tests/benchmarks/speed.py DATA_DIRECTORY [--sets ...]

Each time is the best of several interleaved runs.
"""

import time
import warnings
from functools import partial

import pandas as pd
from common import make_parser, measure_best_seconds, print_table
from geomstats.geometry.spd_matrices import SPDMatrices
from pyriemann.classification import MDM, TSClassifier
from real_sets import load_real_set
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import geomstats_msvm as gm

DEFAULT_SET_NAMES = ["connectomes", "EMG", "ERP", "ssvep", "hippocampi", "skulls"]
CLASSIFIER_CLASSES = [
    gm.GeodesicMeanDifference,
    gm.TangentDWD,
    gm.TangentSVM,
    gm.ManifoldDWD,
    gm.ManifoldSVM,
    gm.KernelDiscriminant,
]


def make_models(space):
    models = {
        classifier_class.__name__: classifier_class(space)
        for classifier_class in CLASSIFIER_CLASSES
    }
    if isinstance(space, SPDMatrices):
        return models | {"MDM": MDM(), "TSClassifier": TSClassifier()}
    linear_svc = make_pipeline(gm.TangentCoordinates(space), SVC(kernel="linear"))
    return models | {"linear SVC": linear_svc}


def main():
    parser = make_parser(__doc__, requires_data=True)
    parser.add_argument("--sets", nargs="+", default=DEFAULT_SET_NAMES)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", module="pyriemann")
    fit_seconds, predict_seconds = {}, {}
    for set_name in options.sets:
        space, X, y, _ = load_real_set(set_name, options.data_directory)
        models = make_models(space)
        fit_calls = {name: partial(model.fit, X, y) for name, model in models.items()}
        fit_seconds[set_name] = measure_best_seconds(
            fit_calls, n_runs=7, clock=time.perf_counter
        )
        predict_calls = {
            name: partial(model.predict, X) for name, model in models.items()
        }
        predict_seconds[set_name] = measure_best_seconds(
            predict_calls, n_runs=3, clock=time.perf_counter
        )
    print_table("Fit, ms", 1e3 * pd.DataFrame(fit_seconds), decimals=1)
    print_table("Predict, ms", 1e3 * pd.DataFrame(predict_seconds), decimals=1)


if __name__ == "__main__":
    main()
