"""Are planted lesions classified and located? All groups are simulated.

    python tests/benchmarks/tensor_lesions.py [TENSOR_FILE] [--n-studies 10]

Each row is the mean of studies that train on 15 + 15 subjects and test on 50 + 50. The
last rows start from a real tensor volume that MRtrix fitted.
"""

import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from common import DEFAULT_DATA_DIRECTORY, make_parser, print_table
from scipy.spatial.transform import Rotation

import geomstats_msvm as gm

DEFAULT_TENSOR_PATH = DEFAULT_DATA_DIRECTORY / "dti-small64/tensor_mrtrix.nii.gz"
LABELS = np.repeat([0, 1], 65)
IS_TRAINING = np.arange(130) % 65 < 15


def evaluate_features(space, X_train, X_test, is_lesion):
    y_train, y_test = LABELS[IS_TRAINING], LABELS[~IS_TRAINING]
    model = gm.ManifoldDWD(space).fit(X_train, y_train)
    top_voxels = np.argsort(gm.factor_shares(model))[-is_lesion.sum() :]
    factor_test = gm.factor_permutation_test(model, X_train, y_train, random_state=0)
    is_significant = factor_test.p_values_fwer <= 0.05
    return {
        "Accuracy": model.score(X_test, y_test),
        "Top voxels in lesion": is_lesion[top_voxels].mean(),
        "Lesion detected": is_significant[is_lesion].mean(),
        "False voxels": is_significant[~is_lesion].sum(),
    }


def compare_tensors_with_fa(space, X_train, X_test, is_lesion):
    """Return one record for the tensors, and one for their fractional anisotropy."""
    fa_train = gm.fractional_anisotropy(X_train)
    fa_test = gm.fractional_anisotropy(X_test)
    return [
        {"features": "tensors"} | evaluate_features(space, X_train, X_test, is_lesion),
        {"features": "FA"} | evaluate_features(None, fa_train, fa_test, is_lesion),
    ]


def run_phantom_study(lesion_type, seed):
    population, _, is_lesion = gm.make_tensor_fields(
        (65, 65),
        lesion=lesion_type,
        smoothness=1.0,
        subject_spread=0.04,
        random_state=seed,
    )
    X = population.tensors
    return compare_tensors_with_fa(
        population.space, X[IS_TRAINING], X[~IS_TRAINING], is_lesion
    )


def run_real_study(field, seed):
    """Rotate 3×3×3 voxels by 35°, and add noise that makes more tensors indefinite."""
    rng = np.random.default_rng(seed)
    is_lesion = np.zeros(field.mask.shape, dtype=bool)
    is_lesion[:3, :3, 3:6] = True
    rotation = Rotation.from_rotvec([20, 20, 20], degrees=True).as_matrix()
    rotated_tensors = rotation @ field.tensors @ rotation.T
    patient_tensors = np.where(
        is_lesion.reshape(-1, 1, 1), rotated_tensors, field.tensors
    )
    with TemporaryDirectory() as directory:
        paths = np.array([f"{directory}/{index}.nii" for index in range(len(LABELS))])
        for path, is_patient in zip(paths, LABELS, strict=True):
            tensors = patient_tensors if is_patient else field.tensors
            noise = rng.normal(0, 0.025 * field.diffusivity, tensors.shape)
            gm.write_tensor_field(path, tensors + noise + noise.mT, field)
        train = gm.read_tensor_population(paths[IS_TRAINING], "mrtrix")
        test = gm.read_tensor_population(paths[~IS_TRAINING], reference=train)
    records = compare_tensors_with_fa(
        train.space, train.tensors, test.tensors, is_lesion[train.mask]
    )
    reader_counts = {
        "Voxels dropped": train.dropped.sum(),
        "Tensors replaced": train.replaced.sum(),
    }
    return [record | reader_counts for record in records]


def print_means(title, studies):
    records = [record for study in studies for record in study]
    table = pd.DataFrame(records).groupby("features", sort=False).mean()
    print_table(title, table, decimals=2)


if __name__ == "__main__":
    parser = make_parser(__doc__)
    parser.add_argument(
        "tensor_file", type=Path, nargs="?", default=DEFAULT_TENSOR_PATH
    )
    parser.add_argument("--n-studies", type=int, default=10)
    options = parser.parse_args()
    warnings.simplefilter("ignore", gm.SampleWarning)
    seeds = range(options.n_studies)
    for lesion_type in ("orientation", "size"):
        print_means(
            lesion_type, [run_phantom_study(lesion_type, seed) for seed in seeds]
        )
    if options.tensor_file.exists():
        real_field = gm.read_tensor_field(options.tensor_file, "mrtrix")
        print_means("real volume", [run_real_study(real_field, seed) for seed in seeds])
