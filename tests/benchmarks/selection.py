"""Accuracy on differences in a few factors, from 20 + 20 samples, beside the peers.

    python tests/benchmarks/selection.py DATA_DIRECTORY [--studies 20] [--methods ...]

The peers receive tangent coordinates, and their times exclude computing those.
"""

import warnings
from functools import cache, partial

import nibabel
import numpy as np
import pandas as pd
from common import make_parser, measure_seconds, print_table
from nilearn.decoding import Decoder
from real_sets import Dataset, load_real_set
from scipy.ndimage import gaussian_filter
from sklearn.feature_selection import SelectPercentile
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import geomstats_msvm as gm

N_TRAINING_SAMPLES = 40
MAX_SAMPLES = 200


def simulate_tensor_lesion(n_voxels, scale, rng, data_directory):
    population, y, _ = gm.make_tensor_fields(
        (60, 60),
        (24, 24, 16),
        "size",
        scale=scale,
        smoothness=1.0,
        subject_spread=0.04,
        lesion_size=n_voxels,
        random_state=rng.integers(2**31),
    )
    alternating = np.arange(120).reshape(2, -1).T.ravel()
    return Dataset(population.space, population.tensors[alternating], y[alternating])


def simulate_scalar_lesion(shift, rng, data_directory):
    y = np.arange(MAX_SAMPLES) % 2
    white_noise = rng.normal(size=(MAX_SAMPLES, 20, 20, 12))
    maps = gaussian_filter(white_noise, 0.8, axes=(1, 2, 3), mode="wrap")
    maps = maps / maps.std() + 0.4 * rng.normal(size=(MAX_SAMPLES, 1, 1, 1))
    maps[y == 1, 5:8, 5:8, 5:8] += shift
    return Dataset(None, maps.reshape(MAX_SAMPLES, -1), y)


@cache
def load_tangent_features(set_name, data_directory):
    space, X, _, _ = load_real_set(set_name, data_directory)
    coordinates = gm.TangentCoordinates(space).fit(X)
    return space, coordinates, coordinates.transform(X)


def plant_shift(set_name, n_shifted, shift, rng, data_directory, as_table=False):
    """Shift some columns, or every coordinate of some factors, in a random half."""
    space, coordinates, features = load_tangent_features(set_name, data_directory)
    features = rng.permutation(features)[:MAX_SAMPLES]
    y = np.arange(len(features)) % 2
    factors = np.arange(features.shape[1]) if as_table else coordinates.factors_
    shifted_factors = rng.choice(factors.max() + 1, n_shifted, replace=False)
    is_shifted = np.isin(factors, shifted_factors)
    signs = rng.choice([-1, 1], len(factors))
    class_difference = shift * is_shifted * features.std(axis=0) * signs
    features = features + np.outer(y, class_difference)
    if as_table:
        return Dataset(None, features, y)
    return Dataset(space, coordinates.inverse_transform(features), y)


SETTINGS = {
    "5 of 4,840 tensors × 1.3": partial(simulate_tensor_lesion, 5, 1.3),
    "27 tensors × 1.15": partial(simulate_tensor_lesion, 27, 1.15),
    "27 tensors × 1.25": partial(simulate_tensor_lesion, 27, 1.25),
    "97 tensors × 1.15": partial(simulate_tensor_lesion, 97, 1.15),
    "27 of 4,800 scalar voxels, 1 SD": partial(simulate_scalar_lesion, 1.0),
    "The same, 1.4 SD": partial(simulate_scalar_lesion, 1.4),
    "8 columns of connectomes, 1 SD": partial(
        plant_shift, "connectomes", 8, 1, as_table=True
    ),
    "5 columns of ERP, 1.2 SD": partial(plant_shift, "ERP", 5, 1.2, as_table=True),
    "2 atoms of hippocampi, 0.7 SD": partial(plant_shift, "hippocampi", 2, 0.7),
    "2 landmarks of skulls, 1 SD": partial(plant_shift, "skulls", 2, 1.0),
    "1 landmark of pupfish, 1 SD": partial(plant_shift, "pupfish_sex", 1, 1.0),
}


def convert_to_images(X):
    padded_features = np.pad(X, [(0, 0), (0, -X.shape[1] % 100)])
    return nibabel.Nifti1Image(padded_features.T.reshape(10, 10, -1, len(X)), np.eye(4))


class FeatureDecoder:
    """nilearn's Decoder at its defaults, with each feature as a voxel."""

    def fit(self, X, y):
        mask = convert_to_images(np.ones_like(X[:1])).slicer[..., 0]
        self.decoder = Decoder(mask=mask, cv=5).fit(convert_to_images(X), y)
        return self

    def predict(self, X):
        return self.decoder.predict(convert_to_images(X)).astype(int)


def make_percentile_search():
    pipeline = make_pipeline(StandardScaler(), SelectPercentile(), SVC(kernel="linear"))
    parameter_grid = {"selectpercentile__percentile": [0.1, 0.4, 1.5, 6, 25, 100]}
    return GridSearchCV(pipeline, parameter_grid, cv=5)


def make_l1_logistic_regression():
    model = LogisticRegressionCV(
        Cs=8, l1_ratios=[1], solver="liblinear", cv=5, scoring="accuracy"
    )
    return make_pipeline(StandardScaler(), model)


CLASSIFIERS = {
    "All factors": partial(gm.ManifoldDWD, select_factors=False),
    "ManifoldDWD": gm.ManifoldDWD,
    "TangentDWD": gm.TangentDWD,
    "KernelDiscriminant": gm.KernelDiscriminant,
}
PEERS = {
    "Decoder": FeatureDecoder,
    "Percentile": make_percentile_search,
    "L1": make_l1_logistic_regression,
}


def score_methods(dataset, methods):
    """Yield a record for each method."""
    space, X, y, _ = dataset
    train, test = slice(N_TRAINING_SAMPLES), slice(N_TRAINING_SAMPLES, None)
    if set(methods) & set(PEERS):
        features = gm.TangentCoordinates(space).fit(X[train]).transform(X)
    for method in methods:
        if method in CLASSIFIERS:
            model, model_input = CLASSIFIERS[method](space), X
        else:
            model, model_input = PEERS[method](), features
        seconds = measure_seconds(partial(model.fit, model_input[train], y[train]))
        accuracy = np.mean(model.predict(model_input[test]) == y[test])
        yield {"method": method, "accuracy": accuracy, "seconds": seconds}


def main():
    parser = make_parser(__doc__, requires_data=True)
    parser.add_argument("--studies", type=int, default=20)
    parser.add_argument("--methods", nargs="+", default=[*CLASSIFIERS, *PEERS])
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    records = []
    for setting, make_dataset in SETTINGS.items():
        for seed in range(options.studies):
            dataset = make_dataset(np.random.default_rng(seed), options.data_directory)
            for record in score_methods(dataset, options.methods):
                records.append({"setting": setting} | record)
    results = pd.DataFrame(records)
    for quantity in ("accuracy", "seconds"):
        table = results.pivot_table(quantity, "setting", "method", sort=False)
        table.loc["Mean"] = table.mean()
        print_table(quantity, table)


if __name__ == "__main__":
    main()
