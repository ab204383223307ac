"""How well a distant subtype of the patients, and the other patients, are recognised.

python tests/benchmarks/subgroups.py
"""

import warnings
from itertools import product

import numpy as np
from common import print_header, print_row

import geomstats_msvm as gm

CLASSIFIER_CLASSES = [
    gm.TangentDWD,
    gm.TangentSVM,
    gm.ManifoldDWD,
    gm.ManifoldSVM,
    gm.KernelDiscriminant,
]
SUBTYPE_FRACTION = 0.1


def simulate_study(rng, class_size, dim, distance):
    """Return points, labels and subgroups: 0 controls, 1 patients, 2 the subtype.

    Patients lie 4 standard deviations from the controls, and the subtype lies
    `distance` typical distances from them.
    """
    n_samples = 2 * class_size
    y = np.repeat([0, 1], class_size)
    is_subtype = np.arange(n_samples) >= n_samples - round(
        SUBTYPE_FRACTION * class_size
    )
    subgroups = y + is_subtype
    X = rng.normal(size=(n_samples, dim))
    X[subgroups == 1, 0] += 4
    X[subgroups == 2, 1] += distance * np.sqrt(dim)
    return X, y, subgroups


def measure_recalls(classifier_class, class_size, dim, distance, seed):
    rng = np.random.default_rng(seed)
    X, y, _ = simulate_study(rng, class_size, dim, distance)
    model = classifier_class().fit(X, y)
    X_new, y_new, subgroups = simulate_study(rng, 500, dim, distance)
    is_correct = model.predict(X_new) == y_new
    return np.bincount(subgroups, is_correct) / np.bincount(subgroups)


if __name__ == "__main__":
    warnings.simplefilter("ignore", gm.SampleWarning)
    setting_columns = ["Class size", "Dimension", "Distance", "Classifier"]
    print_header([*setting_columns, "Controls", "Other patients", "Subtype"])
    for (class_size, dim), distance, classifier_class in product(
        [(20, 100), (50, 10), (50, 500)], [3, 5, 10, 1000], CLASSIFIER_CLASSES
    ):
        recalls = [
            measure_recalls(classifier_class, class_size, dim, distance, seed)
            for seed in range(10)
        ]
        setting_cells = [class_size, dim, distance, classifier_class.__name__]
        print_row([*setting_cells, *np.mean(recalls, axis=0).round(2)])
