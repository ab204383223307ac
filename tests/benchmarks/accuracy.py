"""Balanced accuracy on the 22 real sets, beside the peers.

    python tests/benchmarks/accuracy.py DATA_DIRECTORY [--cache DIRECTORY]
        [--settings whole stray ...] [--methods KernelDiscriminant LDA ...]

Everything is fitted inside the fold. A setting changes the training folds only.
"""

import json
import warnings
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from common import make_parser, measure_seconds, print_table
from geomstats.geometry.hypersphere import Hypersphere
from geomstats.geometry.spd_matrices import SPDMatrices
from pyriemann.classification import MDM, FgMDM, TSClassifier
from real_sets import SET_NAMES, load_real_set, make_repeated_folds
from sklearn.covariance import LedoitWolf
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, log_loss
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.svm import SVC
from sklearn.utils import compute_sample_weight

import geomstats_msvm as gm

# The distance of a planted stray, in root-mean-square distances from the mean.
STRAY_DISTANCE = 15
CLASSIFIER_NAMES = [
    "KernelDiscriminant",
    "ManifoldDWD",
    "TangentDWD",
    "IterativeTangentDWD",
    "ManifoldSVM",
    "TangentSVM",
    "IterativeTangentSVM",
    "GeodesicMeanDifference",
]


class FoldResult(NamedTuple):
    predictions: np.ndarray
    probabilities: np.ndarray | None
    fit_seconds: float


def is_landmark_space(space):
    return hasattr(space, "k_landmarks")


def compute_total_deviation(features):
    return np.sqrt(features.var(axis=0).sum())


def keep_all_samples(space, X, y, rng):
    return X, y


def keep_quarter_of_smallest_class(space, X, y, rng):
    class_members = rng.permutation(np.flatnonzero(y == np.bincount(y).argmin()))
    n_kept = max(2, round(len(class_members) / 4))
    dropped_indices = class_members[n_kept:]
    return np.delete(X, dropped_indices, axis=0), np.delete(y, dropped_indices)


def plant_stray(space, X, y, rng):
    """Move one sample far away, or nearly as far as a compact space allows."""
    coordinates = gm.TangentCoordinates(space).fit(X)
    features = coordinates.transform(X)
    distance = STRAY_DISTANCE * compute_total_deviation(features)
    X = X.copy()
    sample_index = rng.integers(len(X))
    if isinstance(space, SPDMatrices):
        # Change the units, since a matrix so far in a random direction is singular.
        X[sample_index] *= np.exp(distance / np.sqrt(space.n))
        return X, y
    if is_landmark_space(space):
        distance = min(distance, 0.9 * np.pi / 2)
    elif isinstance(space, Hypersphere):
        distance = min(distance, 0.9 * np.pi)
    # The round trip removes the component that is not tangent to the space.
    noise = rng.normal(size=(1, features.shape[1]))
    nearby_point = coordinates.inverse_transform(1e-3 * noise / np.linalg.norm(noise))
    direction = coordinates.transform(nearby_point)
    stray_features = distance * direction / np.linalg.norm(direction)
    X[sample_index] = coordinates.inverse_transform(stray_features)[0]
    return X, y


def mirror_one_specimen(space, X, y, rng):
    X = X.copy()
    X[rng.integers(len(X)), :, 0] *= -1
    return X, y


def exchange_two_landmarks(space, X, y, rng):
    X = X.copy()
    sample_index = rng.integers(len(X))
    landmark_pair = rng.choice(X.shape[1], 2, replace=False)
    X[sample_index, landmark_pair] = X[sample_index, landmark_pair[::-1]]
    return X, y


SETTINGS = {
    "whole": keep_all_samples,
    "quarter": keep_quarter_of_smallest_class,
    "stray": plant_stray,
    "mirrored": mirror_one_specimen,
    "exchanged": exchange_two_landmarks,
}
LANDMARK_SETTINGS = ["mirrored", "exchanged"]


def make_search(model, parameter_grid, y, scoring="balanced_accuracy"):
    n_splits = min(3, np.bincount(y).min())
    inner_folds = StratifiedKFold(n_splits, shuffle=True, random_state=0)
    return GridSearchCV(model, parameter_grid, scoring=scoring, cv=inner_folds)


def compute_balanced_log_loss(y, probabilities):
    return log_loss(
        y,
        probabilities,
        sample_weight=compute_sample_weight("balanced", y),
        labels=range(probabilities.shape[1]),
    )


def score_probabilities(model, X, y):
    return -compute_balanced_log_loss(y, model.predict_proba(X))


def make_lda(y):
    n_classes = y.max() + 1
    return LinearDiscriminantAnalysis(
        "lsqr",
        priors=np.full(n_classes, 1 / n_classes),
        covariance_estimator=LedoitWolf(),
    )


# Each makes a model from the labels. It receives tangent coordinates of unit variance.
TANGENT_PEERS = {
    "LDA": make_lda,
    "linear SVC": partial(
        make_search,
        SVC(kernel="linear", class_weight="balanced"),
        {"C": [0.1, 1, 10, 100, 1000]},
    ),
    "RBF SVC": partial(
        make_search,
        SVC(class_weight="balanced"),
        {"C": [1, 10, 100, 1000], "gamma": [0.1, 0.5, 2]},
    ),
    "logistic": partial(
        make_search,
        LogisticRegression(class_weight="balanced", max_iter=300),
        {"C": [0.1, 1, 10, 100, 1000]},
        scoring=score_probabilities,
    ),
}
SPD_PEERS = {"MDM": MDM, "TSClassifier": TSClassifier, "FgMDM": FgMDM}


def is_applicable(space, setting, method):
    if method in SPD_PEERS and not isinstance(space, SPDMatrices):
        return False
    return is_landmark_space(space) or setting not in LANDMARK_SETTINGS


def fit_and_predict(model, X_train, y_train, X_test):
    fit_seconds = measure_seconds(partial(model.fit, X_train, y_train))
    has_probabilities = hasattr(model, "predict_proba")
    return FoldResult(
        predictions=model.predict(X_test),
        probabilities=model.predict_proba(X_test) if has_probabilities else None,
        fit_seconds=fit_seconds,
    )


def run_fold(space, X_train, y_train, X_test, methods, balance_factors):
    """Return the `FoldResult` of each method, by name."""
    if set(methods) & set(TANGENT_PEERS):
        coordinates = gm.TangentCoordinates(space, balance_factors).fit(X_train)
        train_features = coordinates.transform(X_train)
        total_deviation = compute_total_deviation(train_features)
        train_features = train_features / total_deviation
        test_features = coordinates.transform(X_test) / total_deviation
    results = {}
    for method in methods:
        if method in CLASSIFIER_NAMES:
            model = getattr(gm, method)(space, balance_factors=balance_factors)
            results[method] = fit_and_predict(model, X_train, y_train, X_test)
            continue
        with warnings.catch_warnings(action="ignore"):
            if method in SPD_PEERS:
                model = SPD_PEERS[method]()
                results[method] = fit_and_predict(model, X_train, y_train, X_test)
            else:
                model = TANGENT_PEERS[method](y_train)
                results[method] = fit_and_predict(
                    model, train_features, y_train, test_features
                )
    return results


def score_pooled_folds(y_true, fold_results):
    predictions = np.concatenate([result.predictions for result in fold_results])
    scores = {
        "seconds": np.mean([result.fit_seconds for result in fold_results]),
        "accuracy": balanced_accuracy_score(y_true, predictions),
    }
    if fold_results[0].probabilities is not None:
        probabilities = np.vstack([result.probabilities for result in fold_results])
        scores["log loss"] = compute_balanced_log_loss(y_true, probabilities)
    return scores


def score_methods(real_set, setting, methods, balance_factors=False):
    """Score each method on the pooled folds, and average over the repeats."""
    space, X = real_set.space, real_set.X
    y = np.unique(real_set.y, return_inverse=True)[1]
    records = []
    for repeat_index, folds in enumerate(make_repeated_folds(real_set)):
        results_by_fold = []
        for fold_index, (train, test) in enumerate(folds):
            rng = np.random.default_rng([repeat_index, fold_index])
            X_train, y_train = SETTINGS[setting](space, X[train], y[train], rng)
            results_by_fold.append(
                run_fold(space, X_train, y_train, X[test], methods, balance_factors)
            )
        y_true = np.concatenate([y[test] for _, test in folds])
        for method in methods:
            fold_results = [results[method] for results in results_by_fold]
            records.append(
                {"method": method} | score_pooled_folds(y_true, fold_results)
            )
    return pd.DataFrame(records).groupby("method").mean().to_dict("index")


def score_methods_with_cache(set_name, real_set, setting, methods, options):
    """Return `score_methods`, reading and writing one JSON file for each method."""
    suffix = ", balanced factors" if options.balance_factors else ""
    cache_directory = options.cache / f"{setting}{suffix}"
    paths = {
        method: cache_directory / method / f"{set_name}.json" for method in methods
    }
    uncached_methods = [method for method in methods if not paths[method].exists()]
    if uncached_methods:
        new_scores = score_methods(
            real_set, setting, uncached_methods, options.balance_factors
        )
        for method, scores in new_scores.items():
            paths[method].parent.mkdir(parents=True, exist_ok=True)
            paths[method].write_text(json.dumps(scores))
    return {method: json.loads(path.read_text()) for method, path in paths.items()}


def generate_records(set_name, options):
    """Yield the scores on one set, for each setting and method."""
    real_set = load_real_set(set_name, options.data_directory)
    for setting in options.settings:
        methods = [
            method
            for method in options.methods
            if is_applicable(real_set.space, setting, method)
        ]
        if not methods:
            continue
        if options.cache:
            scores = score_methods_with_cache(
                set_name, real_set, setting, methods, options
            )
        else:
            scores = score_methods(real_set, setting, methods, options.balance_factors)
        for method in methods:
            keys = {"set": set_name, "setting": setting, "method": method}
            yield keys | scores[method]


def average_by_method_and_setting(rows, score_name="accuracy"):
    return rows.pivot_table(score_name, "method", "setting", sort=False)


def print_results(results):
    general_rows = results[~results.method.isin(SPD_PEERS)]
    is_landmark_setting = general_rows.setting.isin(LANDMARK_SETTINGS)
    all_set_rows = general_rows[~is_landmark_setting]
    landmark_sets = general_rows.set[is_landmark_setting]
    landmark_rows = general_rows[general_rows.set.isin(landmark_sets)]
    whole_rows = results[results.setting == "whole"]
    spd_sets = whole_rows.set[whole_rows.method.isin(SPD_PEERS)]
    spd_rows = whole_rows[whole_rows.set.isin(spd_sets)]
    tables = {
        "Whole sets": whole_rows.pivot_table("accuracy", "set", "method", sort=False),
        "Means": average_by_method_and_setting(all_set_rows),
        "Means on the landmark sets": average_by_method_and_setting(landmark_rows),
        "Means on the SPD sets": average_by_method_and_setting(spd_rows),
    }
    if "log loss" in results:
        tables["Log loss"] = average_by_method_and_setting(all_set_rows, "log loss")
    tables["Seconds to fit, summed"] = whole_rows.groupby("method")[["seconds"]].sum()
    for title, table in tables.items():
        if not table.empty:
            print_table(title, table)


def main():
    parser = make_parser(__doc__, requires_data=True)
    parser.add_argument("--cache", type=Path, help="a directory that keeps the results")
    parser.add_argument("--balance-factors", action="store_true")
    choices_by_option = {
        "--sets": SET_NAMES,
        "--settings": list(SETTINGS),
        "--methods": [*CLASSIFIER_NAMES, *TANGENT_PEERS, *SPD_PEERS],
    }
    for option, choices in choices_by_option.items():
        parser.add_argument(option, nargs="+", choices=choices, default=choices)
    options = parser.parse_args()
    records = []
    for set_name in options.sets:
        records.extend(generate_records(set_name, options))
    print_results(pd.DataFrame(records))


if __name__ == "__main__":
    main()
