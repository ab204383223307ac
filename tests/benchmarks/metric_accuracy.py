"""Balanced accuracy of each fast metric on the four real sets of covariances.

    python tests/benchmarks/metric_accuracy.py DATA_DIRECTORY [--model TangentDWD]

The folds are those of accuracy.py. A metric on correlations receives each covariance
scaled to a unit diagonal.
"""

import numpy as np
import pandas as pd
from common import make_parser, print_table
from geomstats.geometry import spd_matrices as spd
from geomstats.geometry.scalar_product_metric import ScalarProductMetric
from real_sets import load_real_set, make_repeated_folds
from sklearn.metrics import balanced_accuracy_score
from spaces_speed import CORRELATION_METRICS, make_correlation_space, make_spd_space

import geomstats_msvm as gm

SET_NAMES = ["connectomes", "EMG", "ERP", "ssvep"]
SPD_METRICS = [
    spd.SPDAffineMetric,
    spd.SPDLogEuclideanMetric,
    spd.SPDBuresWassersteinMetric,
]
IMAGE_METRICS = {"affine": spd.SPDAffineMetric, "Euclidean": spd.SPDEuclideanMetric}


def generate_spaces(X):
    """Yield each metric's name, its space, and the points in that space."""
    n_channels = X.shape[1]
    for metric_class in SPD_METRICS:
        yield f"`{metric_class.__name__}`", make_spd_space(n_channels, metric_class), X
    for name, metric_class in IMAGE_METRICS.items():
        image_space = make_spd_space(n_channels, metric_class)
        image_space.metric = ScalarProductMetric(image_space, 4.0)
        space = spd.SPDMatrices(n_channels, equip=False)
        space.equip_with_metric(spd.SPDPowerMetric, image_space=image_space)
        yield f"`SPDPowerMetric`, {name}, ½", space, X
    for metric_class in CORRELATION_METRICS:
        space = make_correlation_space(n_channels, metric_class)
        yield f"`{metric_class.__name__}`", space, space.from_covariance(X)


def estimate_accuracy(model, X, y, repeated_folds):
    accuracies = []
    for folds in repeated_folds:
        predictions = np.empty_like(y)
        for train, test in folds:
            predictions[test] = model.fit(X[train], y[train]).predict(X[test])
        accuracies.append(balanced_accuracy_score(y, predictions))
    return np.mean(accuracies)


def main():
    parser = make_parser(__doc__, requires_data=True)
    parser.add_argument("--model", default="TangentDWD")
    options = parser.parse_args()
    classifier_class = getattr(gm, options.model)
    accuracies = {}
    for set_name in SET_NAMES:
        real_set = load_real_set(set_name, options.data_directory)
        folds = make_repeated_folds(real_set)
        accuracies[set_name] = {
            name: estimate_accuracy(classifier_class(space), X, real_set.y, folds)
            for name, space, X in generate_spaces(real_set.X)
        }
    table = pd.DataFrame(accuracies)
    print_table("Metric", table.assign(Mean=table.mean(axis=1)))


if __name__ == "__main__":
    main()
