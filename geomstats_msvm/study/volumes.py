"""The comparison of the classes in volume, for data that enclose one."""

import numpy as np
import pandas as pd

from geomstats_msvm.design.testability import build_class_term
from geomstats_msvm.exceptions import collect_warnings
from geomstats_msvm.inference.corrections import compute_corrected_p_values
from geomstats_msvm.inference.effect_sizes import EffectSizes, compute_mean_weights
from geomstats_msvm.inference.factor_statistics import FactorStatistics
from geomstats_msvm.study.results import ComparisonResults


def get_sample_volumes(study: ComparisonResults) -> pd.DataFrame | None:
    """Return each sample's volume before alignment, by object, or None without one."""
    setup = study.setup
    volumes = setup.data_type.measure_volumes(setup.design.X)
    if volumes is None:
        return None
    return volumes.set_axis(setup.variables.names.rename("Sample"))


def compare_volumes(study: ComparisonResults) -> pd.DataFrame | None:
    """Test each object's volume, with the samples and the design of the test of means.

    A row has each class's adjusted mean, the change within `study.pair` with its 95%
    interval, and a p-value of all the classes that is corrected over the objects.
    """
    sample_volumes = get_sample_volumes(study)
    if sample_volumes is None:
        return None
    setup = study.setup
    volumes = sample_volumes.to_numpy()
    n_objects = volumes.shape[1]
    # The study has already issued the warnings about these samples.
    with collect_warnings():
        term = build_class_term(setup.design, setup.excluded_indices)

    observations = term.average_samples(term.remove_nuisance_effects(volumes))
    observation_labels = setup.design.y[term.first_sample_indices]
    class_means = pd.DataFrame(observations).groupby(observation_labels).mean()
    columns = {
        f"Mean of {label}": means.to_numpy()
        for label, means in class_means.reindex(setup.class_order).iterrows()
    }

    first_class, second_class = study.pair
    mean_weights = compute_mean_weights(term, setup.design.y, setup.design.classes)
    sorted_classes = setup.design.classes.tolist()
    first_index, second_index = (sorted_classes.index(label) for label in study.pair)
    pair_weights = mean_weights[second_index] - mean_weights[first_index]
    estimates = [
        EffectSizes(term, object_volumes[:, None]).estimate_difference(pair_weights)
        for object_volumes in volumes.T
    ]
    changes, lows, highs = np.transpose(estimates)
    heading = f"Change from {first_class} to {second_class}"
    columns |= {heading: changes, f"{heading}, low": lows, f"{heading}, high": highs}
    columns["Change (%)"] = 100 * changes / columns[f"Mean of {first_class}"]

    n_flips = len(study.mean_test.null_distribution)
    outcome = compute_corrected_p_values(
        FactorStatistics(term, volumes, np.arange(n_objects), n_factors=n_objects),
        term.generate_sign_flips(n_flips, setup.seed),
        enhancement=None,
        regions=None,
        n_jobs=None,
        verbose=False,
    )
    columns["Corrected p"] = outcome.result.p_values_fwer
    return pd.DataFrame(columns, index=sample_volumes.columns.rename("Volume"))
