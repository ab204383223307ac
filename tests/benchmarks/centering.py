"""What centring each subject gains on ssvep, and what it costs when class mixes differ.

python tests/benchmarks/centering.py DATA_DIRECTORY
"""

import time

import numpy as np
from accuracy import make_lda
from common import make_parser, print_header, print_row
from pyriemann.classification import MDM
from pyriemann.transfer import TLCenter, encode_domains
from real_sets import load_real_set, make_repeated_folds
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline

import geomstats_msvm as gm


def split_without_centring(real_set, train, test):
    return real_set.X[train], real_set.X[test]


def split_with_group_centering(real_set, train, test):
    space, X, _, groups = real_set
    centering = gm.GroupCentering(space)
    X_train = centering.fit_transform(X[train], groups=groups[train])
    return X_train, centering.transform(X[test], groups=groups[test])


def split_with_tl_center(real_set, train, test):
    """Move each subject's mean to the identity. `TLCenter` does not use the labels."""
    domains = real_set.groups.astype(str)
    X, encoded_labels = encode_domains(real_set.X, real_set.y, domains)
    centred_points = TLCenter(domains[0]).fit_transform(X, encoded_labels)
    return centred_points[train], centred_points[test]


CENTRING_METHODS = {
    "None": split_without_centring,
    "`TLCenter`": split_with_tl_center,
    "`GroupCentering`": split_with_group_centering,
}


def print_ssvep_table(data_directory):
    real_set = load_real_set("ssvep", data_directory)
    space = real_set.space
    y = np.unique(real_set.y, return_inverse=True)[1]
    models = {
        "`MDM`": MDM(),
        "LDA": make_pipeline(gm.TangentCoordinates(space), make_lda(y)),
        "`GeodesicMeanDifference`": gm.GeodesicMeanDifference(space),
        "`TangentDWD`": gm.TangentDWD(space),
        "`ManifoldDWD`": gm.ManifoldDWD(space),
        "`KernelDiscriminant`": gm.KernelDiscriminant(space),
    }
    print_header(["Centring", "Seconds", *models])
    for method_name, split_samples in CENTRING_METHODS.items():
        predictions = {name: np.empty_like(y) for name in models}
        centring_seconds = []
        for train, test in make_repeated_folds(real_set)[0]:
            start_time = time.process_time()
            X_train, X_test = split_samples(real_set, train, test)
            centring_seconds.append(time.process_time() - start_time)
            for name, model in models.items():
                if isinstance(model, gm.KernelDiscriminant):
                    model.fit(X_train, y[train], subjects=real_set.groups[train])
                else:
                    model.fit(X_train, y[train])
                predictions[name][test] = model.predict(X_test)
        accuracies = [
            f"{balanced_accuracy_score(y, y_predicted):.3f}"
            for y_predicted in predictions.values()
        ]
        print_row([method_name, f"{np.mean(centring_seconds):.2f}", *accuracies])


def simulate_two_sites(rng, n_samples, majority_fraction, class_gap, dim=100):
    """Simulate sites 5 standard deviations apart, with different majority classes."""
    sites = np.arange(n_samples) % 2
    is_majority = np.arange(n_samples) < majority_fraction * n_samples
    y = np.where(is_majority, sites, 1 - sites)
    X = rng.normal(size=(n_samples, dim))
    X[:, 0] += 5 * sites
    X[:, 1] += class_gap * y
    return X, y, sites


def score_two_sites(rng, majority_fraction, class_gap):
    """Return the accuracy on new samples, without and with centring."""
    X, y, sites = simulate_two_sites(rng, 80, majority_fraction, class_gap)
    X_new, y_new, new_sites = simulate_two_sites(rng, 400, majority_fraction, class_gap)
    uncentred_accuracy = gm.TangentDWD().fit(X, y).score(X_new, y_new)
    centering = gm.GroupCentering().fit(X, groups=sites)
    centred_model = gm.TangentDWD().fit(centering.transform(X, sites), y)
    centred_accuracy = centred_model.score(centering.transform(X_new, new_sites), y_new)
    return uncentred_accuracy, centred_accuracy


def print_class_mix_table():
    print_header(["Class gap", "Majority", "Not centred", "Centred"])
    rng = np.random.default_rng(0)
    for class_gap in (0, 4):
        for majority in (0.5, 0.65, 0.8):
            accuracies = [score_two_sites(rng, majority, class_gap) for _ in range(40)]
            cells = [f"{accuracy:.2f}" for accuracy in np.mean(accuracies, axis=0)]
            print_row([class_gap, f"{majority:.0%}", *cells])


if __name__ == "__main__":
    options = make_parser(__doc__, requires_data=True).parse_args()
    print_ssvep_table(options.data_directory)
    print_class_mix_table()
