"""The sentences that describe a group comparison's samples and results."""

from collections.abc import Iterator

import pandas as pd

from geomstats_msvm.design.matching import StudyVariables
from geomstats_msvm.exceptions import format_truncated_list
from geomstats_msvm.inference.corrections import format_p_value
from geomstats_msvm.inference.monte_carlo import ALPHA
from geomstats_msvm.study.data_types.base import DataType
from geomstats_msvm.study.dispersion import describe_dispersion_findings
from geomstats_msvm.study.factor_map import FactorMap
from geomstats_msvm.study.input_description import describe_input
from geomstats_msvm.study.phrases import (
    format_count,
    format_covariate_name,
    format_estimate,
    join_with_and,
)
from geomstats_msvm.study.results import ComparisonResults
from geomstats_msvm.study.study_results import StudyResults
from geomstats_msvm.study.tables import get_predictor_name
from geomstats_msvm.study.terms import Interaction
from geomstats_msvm.study.volumes import compare_volumes

# A sentence lists at most this many classes or levels by name.
_MAX_LISTED_NAMES = 4


def describe_finding(study: ComparisonResults) -> str:
    """State whether the classes differ, and the result of any requested interaction."""
    class_labels = study.setup.class_order
    if len(class_labels) > _MAX_LISTED_NAMES:
        classes_text = f"{len(class_labels)} classes"
    else:
        classes_text = f"classes {join_with_and(class_labels)}"

    if not study.differs and study.dispersion.p_value <= ALPHA:
        finding = (
            "There is no evidence of a difference between the means of the "
            f"{classes_text}"
        )
    elif not study.differs:
        finding = f"There is no evidence of a difference between the {classes_text}"
    elif len(class_labels) > 2:
        finding = f"At least two of the {classes_text} differ"
    else:
        finding = f"The {classes_text} differ"

    confounders = format_confounders(study.setup.variables)
    if confounders:
        finding += f", adjusted for {confounders}"
    finding += f" ({format_p_value(study.mean_test)})."
    if study.interaction is not None and study.interaction.is_requested:
        finding += f" {describe_interaction(study.interaction)}"
    return finding


def describe_interaction(interaction: Interaction) -> str:
    """State whether the difference changes across a second variable."""
    if interaction.is_requested:
        claim = f"difference changes with {interaction.variable}"
    else:
        claim = "difference varies between the groups"
    p_value_text = format_p_value(interaction.test)
    if interaction.test.p_value <= ALPHA:
        return f"The {claim} ({p_value_text})."
    return f"There is no evidence that the {claim} ({p_value_text})."


def describe_main_results(study: ComparisonResults) -> list[str]:
    """Return the paragraphs that follow the finding: tests, accuracy and screening."""
    test_sentences = [
        *_describe_levels(study.interaction),
        *_describe_difference(study),
        *_describe_volumes(study),
    ]
    dispersion_sentences = describe_dispersion_findings(
        study.dispersion, study.kernel_performance, means_differ=study.differs
    )
    paragraphs = [
        " ".join(test_sentences),
        " ".join([*_describe_accuracy(study), *dispersion_sentences]),
        " ".join(describe_flagged_samples(study)),
    ]
    return [paragraph for paragraph in paragraphs if paragraph]


def _describe_levels(interaction: Interaction | None) -> Iterator[str]:
    if interaction is None or interaction.levels is None:
        return
    # A requested interaction is already part of the finding.
    if not interaction.is_requested:
        yield describe_interaction(interaction)
    levels = interaction.levels
    significant_levels = levels.index[levels["p_value"] <= ALPHA]
    can_list_levels = 0 < len(significant_levels) <= _MAX_LISTED_NAMES
    if interaction.test.p_value <= ALPHA and can_list_levels:
        level_names = " or ".join(str(level) for level in significant_levels)
        yield f"The classes differ where {interaction.variable} is {level_names}."


def _describe_difference(study: ComparisonResults) -> Iterator[str]:
    if study.differs:
        value, low, high = study.mean_test.corrected_explained_variance
        yield (
            f"Corrected for chance, the classes account for {value:.1%} of the "
            f"variance (95% interval {low:.1%} to {high:.1%})."
        )
    if study.differs and len(study.performance.classes) > 2:
        pair_p_values = pd.DataFrame(study.mean_test.pairs)["p_value"]
        n_significant = sum(pair_p_values <= ALPHA)
        yield (
            f"{n_significant} of their {len(pair_p_values)} pairs differ after "
            "correction."
        )
    if study.map is not None:
        yield describe_map(study.setup.data_type, study.map)
    if not study.differs:
        yield "This does not show that the class means are the same."


def _describe_volumes(study: ComparisonResults) -> Iterator[str]:
    volume_table = compare_volumes(study)
    if volume_table is None:
        return
    p_values = volume_table["Corrected p"]
    p_value_text = format_p_value(study.mean_test, p_values.min())
    if p_values.min() > ALPHA:
        yield f"There is no evidence of a difference in volume ({p_value_text})."
    elif len(volume_table) > 1:
        object_names = join_with_and(volume_table.index[p_values <= ALPHA])
        yield f"The classes differ in the volume of {object_names}."
    else:
        first_class, second_class = study.pair
        yield (
            f"The classes differ in volume ({p_value_text}), by "
            f"{volume_table['Change (%)'].item():+.1f}% from {first_class} to "
            f"{second_class}."
        )


def _describe_accuracy(study: ComparisonResults) -> Iterator[str]:
    performance = study.performance
    accuracy_text = format_estimate(performance.balanced_accuracy, "95% interval")
    chance_accuracy = 1 / len(performance.classes)
    yield (
        f"The classifier that predicts is {get_predictor_name(study)}. For "
        f"{performance.target}, its balanced accuracy is {accuracy_text}, where chance "
        f"is {chance_accuracy:.2f}."
    )
    if performance.sensitivity is not None and performance.specificity is not None:
        yield (
            f"With {performance.positive_class} as the positive class, its sensitivity "
            f"is {format_estimate(performance.sensitivity)} and its specificity "
            f"{format_estimate(performance.specificity)}."
        )


def describe_flagged_samples(study: StudyResults) -> Iterator[str]:
    """Count the flagged and the excluded samples, if there are any."""
    n_flagged = len(study.screening.flagged)
    if n_flagged:
        yield (
            f"Screening flagged {format_count(n_flagged, 'sample')}, which you should "
            "check before you rely on this result."
        )
    n_excluded = len(study.strays)
    if n_excluded:
        yield f"The analysis excluded {format_count(n_excluded, 'sample')}."


def describe_map(data_type: DataType, factor_map: FactorMap) -> str:
    """State how many factors are significant by themselves, and how many clusters."""
    factor_noun = data_type.factor_noun
    has_clusters = factor_map.is_in_cluster.any()
    if not factor_map.is_significant.any():
        qualifier = " by itself" if has_clusters else ""
        sentence = (
            f"No single {factor_noun} differs{qualifier} after correction for multiple "
            "testing."
        )
    else:
        if factor_map.correction == "fdr":
            correction_text = f"At a false discovery rate of {ALPHA:.0%}"
        else:
            correction_text = "After correction for multiple testing"
        count_text = data_type.format_significant_count(factor_map.is_significant)
        qualifier = "individually " if has_clusters else ""
        sentence = (
            f"{correction_text}, the difference is {qualifier}significant in "
            f"{count_text}."
        )
    if not has_clusters:
        return sentence
    return f"{sentence} {_describe_clusters(factor_map.test.clusters, factor_noun)}"


def _describe_clusters(clusters: pd.DataFrame, factor_noun: str) -> str:
    n_members = clusters["n_factors"].sum()
    n_cluster_only = n_members - clusters["n_significant_factors"].sum()
    members_text = format_count(n_members, factor_noun)
    if len(clusters) == 1:
        sentence = f"One cluster of {members_text} is significant"
    else:
        sentence = (
            f"{len(clusters):,} clusters of {members_text} in all are significant"
        )
    if not n_cluster_only:
        return f"{sentence}."
    verb = "is" if n_cluster_only == 1 else "are"
    return (
        f"{sentence}; {n_cluster_only:,} of those {verb} only in a cluster, and need "
        "not differ."
    )


def describe_samples(study: StudyResults) -> str:
    """State what was studied, how the input was read, and what was omitted."""
    sentences = [
        _describe_size(study),
        describe_input(study.setup.variables, study.setup.design),
        *_describe_omitted_samples(study.setup.variables),
    ]
    return " ".join(sentences)


def describe_sample_counts(study: StudyResults) -> str:
    """State what was studied and what was omitted, without hints on the options."""
    n_subjects = study.setup.design.individuals.max() + 1
    sentences = [
        _describe_size(study, source=f" from {format_count(n_subjects, 'subject')}"),
        *_describe_omitted_samples(study.setup.variables),
    ]
    return " ".join(sentences)


def _describe_size(study: StudyResults, source: str = "") -> str:
    design = study.setup.design
    size_text = f"{len(design.X):,} {study.setup.data_type.samples_noun}{source}"
    if design.groups is not None:
        size_text += f" in {format_count(design.groups.max() + 1, 'group')}"
    return f"The study has {size_text}."


def _describe_omitted_samples(variables: StudyVariables) -> Iterator[str]:
    if variables.excluded_names:
        yield f"These were excluded on request: {', '.join(variables.excluded_names)}."
    if variables.unselected_names:
        count_text = format_count(len(variables.unselected_names), "sample")
        yield (
            f"The study leaves out {count_text} of other classes or of none: "
            f"{format_truncated_list(variables.unselected_names)}."
        )
    if variables.n_incomparable:
        count_text = format_count(variables.n_incomparable, "sample")
        yield (
            f"The study leaves out {count_text} whose group or subject has no other "
            "class to compare with."
        )
    if variables.unmatched_row_names:
        row_names = format_truncated_list(variables.unmatched_row_names)
        yield f"These rows of the tables have no sample: {row_names}."


def format_confounders(variables: StudyVariables, include_groups: bool = True) -> str:
    """List what the results are adjusted for, as in "age and 3 groups", or else ""."""
    column_keys = [] if variables.covariates is None else list(variables.covariates)
    if column_keys and all(isinstance(key, int) for key in column_keys):
        confounder_names = [format_count(len(column_keys), "covariate")]
    else:
        confounder_names = [format_covariate_name(key) for key in column_keys]
    if include_groups and variables.groups is not None:
        confounder_names.append(format_count(len(set(variables.groups)), "group"))
    return join_with_and(confounder_names) if confounder_names else ""
