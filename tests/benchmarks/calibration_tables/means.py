"""The test of means, its pairs and maps, and its effect sizes."""

from functools import cache

import numpy as np
import pandas as pd
from calibration_runner import (
    ALPHA,
    N_PERMUTATIONS,
    Quantity,
    Table,
    make_coverage,
    make_error_rate,
)
from calibration_studies import DIFFICULT_DESIGNS
from scipy.sparse import eye_array

import geomstats_msvm as gm

REGION_SIZE = 25
# Class 1 is moved by this many standard deviations, in the first region.
REGION_SHIFT = 1.2
N_REPLICATES = 8


@cache
def get_map_options(n_factors):
    """Return a chain of neighbours, and regions of consecutive factors."""
    return {
        "neighbours": eye_array(n_factors, k=1).tocsr(),
        "regions": np.arange(n_factors) // REGION_SIZE,
    }


def measure_equal_means(design, noise, rng):
    study = design.simulate(noise, rng)
    arguments = (None, study.X, study.y, N_PERMUTATIONS)
    result = gm.mean_test(*arguments, random_state=rng, **study.arguments)
    factor_test = gm.factor_permutation_test(
        *arguments, random_state=rng, **study.arguments
    )
    return {
        "mean": result.p_value <= ALPHA,
        "map": result.factor_test.p_value <= ALPHA,
        "factor": factor_test.p_value <= ALPHA,
        "fdr": factor_test.p_values_fdr.min() <= ALPHA,
        "uncorrected": np.mean(factor_test.p_values <= ALPHA),
        "distance": result.pairs.distance_low[0] == 0,
        "variance": result.corrected_explained_variance.low == 0,
    }


def compute_true_explained_variance(replicates):
    """Compute the classes' share of the variance, from studies that differ in noise."""
    study = replicates[0]
    table = pd.DataFrame({"y": study.y, **study.arguments.get("covariates", {})})
    table["site"] = pd.Categorical(study.arguments.get("groups", 0 * study.y))
    table = table.groupby(study.arguments.get("subjects", table.index)).first()
    labels = table.pop("y").to_numpy(float)
    regressors = pd.get_dummies(table).to_numpy(float)
    residuals = labels - regressors @ np.linalg.lstsq(regressors, labels)[0]
    explained_variance = np.mean(residuals**2) * np.sum(study.true_difference**2)
    total_variances = [other.X.var(axis=0, ddof=1).sum() for other in replicates]
    return explained_variance / np.mean(total_variances)


def measure_shifted_region(design, noise, rng):
    n_factors = noise(rng, 1).shape[1]
    is_shifted = np.arange(n_factors) < REGION_SIZE
    design_seed = rng.integers(2**31)
    study, *replicates = (
        design.simulate(
            lambda _, n_samples: noise(rng, n_samples),
            np.random.default_rng(design_seed),
            shift=REGION_SHIFT * is_shifted,
        )
        for _ in range(1 + N_REPLICATES)
    )
    # Every other subject of class 1 forms class 2, which has the same mean.
    subjects = study.arguments.get("subjects", np.arange(len(study.y)))
    result = gm.mean_test(
        None,
        study.X,
        study.y * (1 + subjects % 2),
        N_PERMUTATIONS,
        random_state=rng,
        **study.arguments,
        **get_map_options(n_factors),
    )

    factor_test = result.factor_test
    is_discovery = factor_test.p_values_fdr <= ALPHA
    true_clusters = factor_test.cluster_labels[is_shifted]
    pair = result.pairs.iloc[0]
    true_square = np.sum(study.true_difference**2)
    variance = result.corrected_explained_variance
    true_variance = compute_true_explained_variance(replicates)
    return {
        "pair": result.pairs.p_value[2] <= ALPHA,
        "factor": factor_test.p_values_fwer[~is_shifted].min() <= ALPHA,
        "fdr": np.sum(is_discovery & ~is_shifted) / max(is_discovery.sum(), 1),
        "cluster": not factor_test.clusters.index.isin(true_clusters).all(),
        "region": factor_test.regions.p_value_fwer[1:].min() <= ALPHA,
        "distance": pair.distance_low**2 <= true_square <= pair.distance_high**2,
        "variance": variance.low <= true_variance <= variance.high,
        "distance_ratio": pair.distance / np.sqrt(true_square),
        "sample_distance_ratio": pair.sample_distance / np.sqrt(true_square),
        "variance_ratio": variance.value / true_variance,
        "sample_variance_ratio": result.explained_variance / true_variance,
    }


def make_ratio(field_name):
    return Quantity(f"`{field_name}` over the true value", is_fraction=False)


TEST_QUANTITIES = {
    "mean": make_error_rate("`mean_test`"),
    "map": make_error_rate("Any factor in its map"),
    "factor": make_error_rate("Any factor in `factor_permutation_test`"),
}
TABLES = [
    Table(
        name="means",
        title="False findings when the means are equal",
        description="""
A factor counts if its family-wise p-value is at most 0.05, unless the row says
otherwise.
""",
        measure=measure_equal_means,
        quantities=TEST_QUANTITIES
        | {
            "fdr": make_error_rate("Any factor at a false discovery rate of 5%"),
            "uncorrected": make_error_rate("One factor, not corrected"),
            "distance": make_coverage("The distance's interval contains 0"),
            "variance": make_coverage("The explained variance's interval contains 0"),
        },
    ),
    Table(
        name="effects",
        title="Pairs, maps and effect sizes when the means differ",
        description="""
The larger class is moved by 1.2 in 25 adjacent factors, which form one region, and is
then split into two classes of 12. A cell has 200 studies. A corrected effect size
that would be negative is 0, and the distance is a square root, so the mean of neither
is exact where the effect is small beside its standard error. Over 400 studies, the two
bold cells of repeated scans are 6.8% and 7.0%.
""",
        measure=measure_shifted_region,
        quantities={
            "pair": make_error_rate("The pair of equal classes is significant"),
            "factor": make_error_rate("An unmoved factor is significant by itself"),
            "fdr": make_error_rate("False discovery rate"),
            "cluster": make_error_rate("A cluster has no moved factor"),
            "region": make_error_rate("An unmoved region is significant"),
            "distance": make_coverage("The distance's interval covers"),
            "variance": make_coverage("The explained variance's interval covers"),
            "distance_ratio": make_ratio("distance"),
            "sample_distance_ratio": make_ratio("sample_distance"),
            "variance_ratio": make_ratio("corrected_explained_variance"),
            "sample_variance_ratio": make_ratio("explained_variance"),
        },
        n_studies=200,
    ),
    Table(
        name="difficult",
        title="False findings in difficult designs",
        description="""
The class means are equal, and the noise is exponential, which is very skewed. In a
ratio such as 1.5 : 1, the first class has the larger standard deviation. The
[correction for skewness](methods.md#skewed-noise) makes most of these maps
conservative. With a class of three, `mean_test` finds only a large difference.
""",
        measure=measure_equal_means,
        quantities=TEST_QUANTITIES
        | {"distance": make_coverage("The distance's interval contains 0")},
        designs=DIFFICULT_DESIGNS,
        noises={"Exponential noise, which is very skewed": ("exponential",)},
    ),
]
