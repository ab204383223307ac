"""The sentences of a report of deviations, and its methods paragraph."""

from collections.abc import Iterator

import numpy as np

from geomstats_msvm.inference.monte_carlo import ALPHA
from geomstats_msvm.study.methods import describe_software
from geomstats_msvm.study.normative.results import (
    ControlSetup,
    DeviationResults,
)
from geomstats_msvm.study.phrases import (
    format_count,
    format_number,
    join_with_and,
)

_MIN_REPORTED_TYPICALITY = 0.001


def format_sample_name(result: DeviationResults, index: int) -> str:
    """Return a sample's name, or "Sample 3" if that is only a number."""
    name = result.names[index]
    return f"Sample {name}" if name.isdigit() else name


def describe_finding(result: DeviationResults) -> str:
    """State in one sentence which samples deviate."""
    controls = f"the {result.controls.n_controls:,} controls"
    n_samples = len(result.names)
    if n_samples > 1:
        n_deviating = int(result.deviates.sum())
        verb = "deviates" if n_deviating == 1 else "deviate"
        return f"{n_deviating:,} of {n_samples:,} samples {verb} from {controls}."
    name = format_sample_name(result, 0)
    p_value = f"(p = {format_number(result.p_values[0])})"
    if result.deviates[0]:
        return f"{name} deviates from {controls} {p_value}."
    return f"{name} shows no significant deviation from {controls} {p_value}."


def describe_main_results(result: DeviationResults) -> str:
    """Say what the finding rests on, and what chance alone would give."""
    n_samples = len(result.names)
    factor_noun = result.controls.data_type.factor_noun
    sentences = []
    if n_samples == 1:
        sentences.append(describe_sample(result, 0))
    else:
        sentences.append(
            f"Each sample is tested at the {ALPHA:.0%} level, over all its "
            f"{factor_noun}s together. If all were healthy, about "
            f"{ALPHA * n_samples:.2g} would be flagged by chance."
        )
    adjustments = result.variable_table.columns
    if n_samples > 1 and len(adjustments):
        sentences.append(f"The norm is adjusted for {join_with_and(adjustments)}.")
    smallest_p_value = format_number(1 / (result.controls.n_controls + 1))
    sentences.append(
        f"With these controls, no p-value can be under {smallest_p_value}."
    )
    return " ".join(sentences)


def describe_sample(result: DeviationResults, index: int) -> str:
    """Say where one sample deviates, and how typical it is as a whole."""
    data_type = result.controls.data_type
    is_flagged, is_significant = result.is_flagged[index], result.is_significant[index]
    sentences = []
    if is_significant.any():
        count = data_type.format_significant_count(is_significant)
        sentences.append(f"It deviates in {count}{_describe_types(result, index)}.")
    n_cluster_only = int(np.sum(is_flagged & ~is_significant))
    if n_cluster_only and is_significant.any():
        sentences.append(f"The deviating clusters hold {n_cluster_only:,} more.")
    elif n_cluster_only:
        factors = format_count(n_cluster_only, data_type.factor_noun)
        sentences.append(
            f"It deviates in clusters of {factors} in all"
            f"{_describe_types(result, index)}, though in none by itself."
        )
    if not is_flagged.any():
        sentences.append(f"No {data_type.factor_noun} deviates significantly.")

    size_z_scores, size_p_values = (
        result.overall_size_z_scores,
        result.overall_size_p_values,
    )
    if (
        size_z_scores is not None
        and size_p_values is not None
        and size_p_values[index] <= ALPHA
    ):
        direction = "larger" if size_z_scores[index] > 0 else "smaller"
        sentences.append(
            f"Its tensors are {direction} throughout (z = {size_z_scores[index]:.1f}), "
            "which a difference in units or b-values would also cause."
        )
    typicality = format_typicality(result.typicalities[index])
    sentences.append(
        f"Its typicality, the proportion of controls that lie farther from the norm as "
        f"a whole, is {typicality}."
    )
    variable_texts = [
        f"{name} {format_number(column.iloc[index])}"
        for name, column in result.variable_table.items()
    ]
    if variable_texts:
        sentences.append(f"Its norm is that for {join_with_and(variable_texts)}.")
    return " ".join(sentences)


def format_typicality(typicality: float) -> str:
    """Format a typicality, whose smallest values are only an extrapolation."""
    if typicality < _MIN_REPORTED_TYPICALITY:
        return f"under {_MIN_REPORTED_TYPICALITY}"
    return f"{typicality:.2g}"


def _describe_types(result: DeviationResults, index: int) -> str:
    """Name the main type of a tensor field's deviations, as a clause."""
    if result.deviation_types is None:
        return ""
    is_flagged = result.is_flagged[index]
    types, type_indices = np.unique(
        result.deviation_types[index, is_flagged], return_inverse=True
    )
    evidence = np.bincount(type_indices, result.z_scores[index, is_flagged] ** 2)
    return f", mainly in {types[evidence.argmax()]}"


def describe_controls(controls: ControlSetup) -> str:
    """Say which samples the norm was estimated from."""
    names = controls.variables.names
    sentence = (
        f"The norm was estimated from {len(controls.used_indices):,} "
        f"{controls.data_type.samples_noun} of controls"
    )
    if controls.has_repeated_scans:
        sentence += f", who were {controls.n_controls:,} subjects"
    sentences = [f"{sentence}."]
    if len(controls.stray_indices):
        stray_names = join_with_and(names[controls.stray_indices])
        sentences.append(f"These were excluded as isolated outliers: {stray_names}.")
    duplicate_indices = np.setdiff1d(
        np.arange(len(names)), [*controls.used_indices, *controls.stray_indices]
    )
    if len(duplicate_indices):
        duplicate_names = join_with_and(names[duplicate_indices])
        sentences.append(f"These were excluded as duplicates: {duplicate_names}.")
    return " ".join(sentences)


def describe_methods(result: DeviationResults) -> str:
    """Describe the analysis, for the methods section of a paper."""
    controls = result.controls
    data_type = controls.data_type
    sentences = [
        describe_controls(controls),
        f"Each sample was treated as a point of {data_type.describe_space()}.",
        *data_type.describe_preparation(controls.preparation),
        *_describe_statistics(result),
        *_describe_p_values(result),
        "Typicality is the estimated proportion of controls with a larger regularised "
        "Mahalanobis distance from the norm, each computed without that control.",
        describe_software(),
    ]
    return " ".join(sentences)


def _describe_statistics(result: DeviationResults) -> Iterator[str]:
    controls = result.controls
    factor_noun = controls.data_type.factor_noun
    adjustments = result.variable_table.columns
    if len(adjustments):
        yield (
            "In the tangent space at the controls' Fréchet mean, the expected point "
            f"was their least-squares prediction from {join_with_and(adjustments)}."
        )
    else:
        yield "The expected point was the controls' mean, in the tangent space there."
    connections = getattr(controls.data_type, "connections", None)
    if connections is not None:
        yield (
            "For the maps, the same model was fitted to Fisher's z of each "
            f"{connections} and to each log variance."
        )
    if result.has_tensors:
        yield "Each tensor's size was tested separately from its shape and orientation."
    if result.overall_size_z_scores is not None:
        yield "The median voxel's size was removed, and tested as one more factor."
    variance = "the controls' residual variance"
    if controls.pools_variances:
        variance += f", shrunk towards that of the other {factor_noun}s"
    if controls.variables.groups is not None:
        variance += " and scaled to the site's noise level"
    yield (
        f"Each {factor_noun}'s squared prediction error was divided by one plus the "
        f"leverage and by {variance}, and converted to a z-score through the F "
        "distribution."
    )


def _describe_p_values(result: DeviationResults) -> Iterator[str]:
    controls = result.controls
    yield (
        f"The family-wise error rate within each sample was held at {ALPHA:.0%} by the "
        "largest statistic (Westfall and Young, 1993), whose null distribution was "
        f"that of each of the {controls.n_controls:,} controls, scored against the "
        "others."
    )
    if controls.has_repeated_scans:
        yield "A control's scans were held out together, and counted as one."
    if result.factor_p_values_tfce is not None:
        yield (
            "The same was done after threshold-free cluster enhancement (Smith and "
            f"Nichols, 2009) over {controls.data_type.neighbours_description}. A "
            "sample's p-value is that of the larger of the two standardised maxima, "
            "and no corrected p-value was allowed under it."
        )
    if len(result.names) > 1:
        yield "No correction was made for the number of samples."
