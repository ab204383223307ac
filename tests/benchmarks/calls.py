"""Time each analysis call on real sets, and on ten times their samples.

    python tests/benchmarks/calls.py DATA_DIRECTORY [--sets ...]

Everything is at its defaults, except that the direction test makes 19 permutations and
`sampling_variation` 20 resamples. The larger set has ten noisy versions of each sample.
"""

import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from common import make_parser, measure_seconds, print_table
from geomstats.geometry.spd_matrices import SPDMatrices
from real_sets import load_real_set
from speed import CLASSIFIER_CLASSES

import geomstats_msvm as gm


def enlarge_tenfold(space, X, y):
    coordinates = gm.TangentCoordinates(space).fit(X)
    features = coordinates.transform(X)
    mixing = np.random.default_rng(0).normal(size=(10 * len(X), len(X)))
    noise = mixing @ features / np.sqrt(len(X)) / 2
    noisy_features = np.tile(features, (10, 1)) + noise
    return coordinates.inverse_transform(noisy_features), np.tile(y, 10)


def fit_and_predict(classifier_class, space, X, y):
    return classifier_class(space).fit(X, y).predict(X)


def make_calls(space, X, y):
    """Return each analysis call, by name, as a function of no arguments."""
    rng = np.random.default_rng(0)
    ages = rng.normal(size=len(y))
    sites = rng.integers(4, size=len(y))
    model = gm.TangentDWD(space).fit(X, y)
    first_class, second_class = np.unique(y)[:2]
    geodesic = model.separating_geodesic(first_class, second_class)

    iterated_classes = [gm.IterativeTangentDWD, gm.IterativeTangentSVM]
    calls = {
        model_class.__name__: partial(fit_and_predict, model_class, space, X, y)
        for model_class in CLASSIFIER_CLASSES + iterated_classes
    }
    calls |= {
        "frechet_mean": partial(gm.frechet_mean, space, X),
        "TangentCoordinates": partial(gm.TangentCoordinates(space).fit_transform, X),
        "GroupCentering": partial(
            gm.GroupCentering(space).fit_transform, X, groups=sites
        ),
        "CovariateAdjustment": partial(
            gm.CovariateAdjustment(space).fit_transform, X, covariates=ages
        ),
        "screen_samples": partial(gm.screen_samples, space, X),
        "project": partial(geodesic.project, X),
        "factor_shares": partial(gm.factor_shares, model),
        "high_dimension_diagnostic": partial(gm.high_dimension_diagnostic, space, X, y),
    }

    seeded_calls = [
        partial(gm.estimate_performance, model, X, y),
        partial(gm.out_of_fold_scores, model, X, y),
        partial(gm.factor_permutation_test, model, X, y),
        partial(gm.direction_permutation_test, model, X, y, n_permutations=19),
        partial(
            gm.sampling_variation,
            model,
            X,
            y,
            n_resamples=20,
            classes=(first_class, second_class),
        ),
    ]
    if isinstance(space, SPDMatrices):
        seeded_calls.append(partial(gm.edge_permutation_test, X, y))
    for call in seeded_calls:
        calls[call.func.__name__] = partial(call, random_state=0, verbose=False)
    return calls


def time_calls(space, X, y):
    return {
        name: measure_seconds(call, time.perf_counter)
        for name, call in make_calls(space, X, y).items()
    }


def main():
    parser = make_parser(__doc__, requires_data=True)
    parser.add_argument(
        "--sets", nargs="+", default=["connectomes", "hippocampi", "skulls"]
    )
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    seconds = {}
    for set_name in options.sets:
        space, X, y, _ = load_real_set(set_name, options.data_directory)
        seconds[set_name] = time_calls(space, X, y)
        X_large, y_large = enlarge_tenfold(space, X, y)
        seconds[f"{set_name} × 10"] = time_calls(space, X_large, y_large)
    print_table("Call, ms", 1e3 * pd.DataFrame(seconds), decimals=1)


if __name__ == "__main__":
    main()
