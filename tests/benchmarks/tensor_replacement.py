"""Does replacing bad tensors create or hide a difference? All groups are simulated.

    python tests/benchmarks/tensor_replacement.py [N_STUDIES]

In each study of 20 + 20 subjects, 15% of the patients' tensors are bad. Each statistic
is computed on the tensors' logarithms: with the true tensors, with the reader's
replacements, and with the voxel's mean instead. Standard errors are those of the change
from the true tensors.
"""

import numpy as np
from common import make_parser, print_header, print_row
from samples import map_eigenvalues
from scipy.ndimage import gaussian_filter
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC

import geomstats_msvm as gm
from geomstats_msvm.geometry.tensor_imputation import replace_bad_tensors

CLASS_SIZE = 20
LABELS = np.repeat([0, 1], CLASS_SIZE)
STATISTIC_NAMES = [
    "Agreement of two halves (0)",
    "RBF accuracy (0.5)",
    "Patients' variance over controls' (1)",
    "Group effect after adjusting for age, % (0)",
    "Lesion's effect, % (20)",
]


def simulate_null_fields(smoothing, rng):
    """Simulate fields with no group difference, and spatially smooth noise."""
    grid, _, is_lesion = gm.make_tensor_fields((50, 1), noise=0.01, random_state=0)
    noise = rng.standard_normal((len(LABELS), *grid.mask.shape, 3, 3))
    noise = gaussian_filter(noise, smoothing, axes=(1, 2, 3), mode="wrap")[:, grid.mask]
    noise = 0.075 * (noise + noise.mT) / noise.std()
    mean_logs = map_eigenvalues(np.log, grid.tensors[0])
    return grid, map_eigenvalues(np.exp, mean_logs + noise), is_lesion


def compute_imputed_logs(tensors, is_bad, grid):
    """Return the logarithms of the true, the replaced and the mean-imputed tensors."""
    true_logs = map_eigenvalues(np.log, tensors)
    replaced_tensors = tensors * ~is_bad[..., None, None]
    replace_bad_tensors(replaced_tensors, is_bad, grid)
    weights = ~is_bad / (~is_bad).sum(axis=0)
    voxel_means = np.einsum("svij,sv->vij", true_logs, weights)
    mean_imputed_logs = np.where(is_bad[..., None, None], voxel_means, true_logs)
    return true_logs, map_eigenvalues(np.log, replaced_tensors), mean_imputed_logs


def compute_split_half_agreement(logs):
    """Correlate the group differences of two halves, in standard errors of noise."""
    half_means = logs.reshape(2, CLASS_SIZE // 2, 2, -1).mean(axis=1)
    first_difference, second_difference = half_means[1] - half_means[0]
    norm_product = np.linalg.norm(first_difference) * np.linalg.norm(second_difference)
    cosine = first_difference @ second_difference / norm_product
    return cosine * np.sqrt(6 * logs.shape[1])


def estimate_kernel_accuracy(logs):
    features = (logs - logs.mean(axis=0)).reshape(len(LABELS), -1)
    return cross_val_score(SVC(C=100), features, LABELS).mean()


def compute_variance_ratio(logs):
    class_variances = logs.reshape(2, CLASS_SIZE, -1).var(axis=1).mean(axis=1)
    return class_variances[1] / class_variances[0]


def estimate_group_effect(logs, covariates=()):
    """Regress the subjects' log diffusivities, and return the label's effect in %."""
    design_matrix = np.column_stack([LABELS, np.ones(len(LABELS)), *covariates])
    log_diffusivities = np.einsum("svii->s", logs) / 3 / logs.shape[1]
    coefficients = np.linalg.lstsq(design_matrix, log_diffusivities)[0]
    return 100 * coefficients[0]


def run_study(smoothing, rng):
    """Return each of `STATISTIC_NAMES` for each of the three versions of the data."""
    grid, tensors, is_lesion = simulate_null_fields(smoothing, rng)
    is_bad = (rng.random(tensors.shape[:2]) < 0.15) & (LABELS == 1)[:, None]
    ages = rng.normal(8 * LABELS, 4)
    age_scales = np.exp(0.01 * ages)[:, None, None, None]
    lesion_scales = np.exp(0.2 * np.outer(LABELS, is_lesion))[..., None, None]
    null_logs = compute_imputed_logs(tensors, is_bad, grid)
    aged_logs = compute_imputed_logs(tensors * age_scales, is_bad, grid)
    lesion_logs = compute_imputed_logs(tensors * lesion_scales, is_bad, grid)
    return [
        [compute_split_half_agreement(logs) for logs in null_logs],
        [estimate_kernel_accuracy(logs) for logs in null_logs],
        [compute_variance_ratio(logs) for logs in null_logs],
        [estimate_group_effect(logs, covariates=[ages]) for logs in aged_logs],
        [estimate_group_effect(logs[:, is_lesion]) for logs in lesion_logs],
    ]


def main():
    parser = make_parser(__doc__)
    parser.add_argument("n_studies", type=int, nargs="?", default=100)
    n_studies = parser.parse_args().n_studies
    print_header(
        ["Smoothing", "Statistic (expected)", "True", "Replaced", "Voxel mean"]
    )
    for smoothing in (0, 1):
        rng = np.random.default_rng(0)
        studies = np.array([run_study(smoothing, rng) for _ in range(n_studies)])
        means = studies.mean(axis=0)
        errors = (studies - studies[..., :1]).std(axis=0) / np.sqrt(n_studies)
        for row, name in enumerate(STATISTIC_NAMES):
            imputed_cells = [
                f"{means[row, column]:.2f} ± {errors[row, column]:.2f}"
                for column in (1, 2)
            ]
            print_row([smoothing, name, f"{means[row, 0]:.2f}", *imputed_cells])


if __name__ == "__main__":
    main()
