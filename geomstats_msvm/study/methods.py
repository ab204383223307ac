"""The methods paragraph of a group comparison."""

import platform
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

import geomstats
import numpy as np

from geomstats_msvm._version import __version__
from geomstats_msvm.design.covariates import is_categorical
from geomstats_msvm.exceptions import format_truncated_list
from geomstats_msvm.inference.monte_carlo import ALPHA
from geomstats_msvm.learning.base import ManifoldClassifier
from geomstats_msvm.learning.defaults import resolve_switch
from geomstats_msvm.study.dispersion import describe_dispersion_method
from geomstats_msvm.study.phrases import (
    format_count,
    format_covariate_name,
    format_estimator,
    join_with_and,
)
from geomstats_msvm.study.results import ComparisonResults
from geomstats_msvm.study.study_results import StudyResults
from geomstats_msvm.study.wording import describe_sample_counts, format_confounders

_REPORTED_LIBRARIES = ("NumPy", "SciPy", "scikit-learn")


def describe_methods(study: ComparisonResults) -> str:
    """Describe the analysis, for the methods section of a paper."""
    data_type = study.setup.data_type
    sentences = [
        describe_sample_counts(study),
        f"Each sample was treated as a point of {data_type.describe_space()}.",
        *data_type.describe_preparation(study.setup.preparation),
        *describe_screening(study),
        *_describe_mean_tests(study),
        *describe_factor_tests(study),
        *data_type.describe_volumes(),
        describe_dispersion_method(study.dispersion),
        *_describe_classifiers(study),
        *_describe_factor_selection(study),
        *_describe_cross_validation(study),
        f"The random seed was {study.setup.seed}.",
        describe_software(),
    ]
    return " ".join(sentences)


def describe_screening(study: StudyResults) -> Iterator[str]:
    """State which samples were flagged, and which of them were excluded."""
    sample_names = study.setup.variables.names
    flagged_indices = study.screening.flagged
    n_flagged = len(flagged_indices)
    count_text = format_count(n_flagged, "sample") if n_flagged else "none"
    screened_errors = study.setup.data_type.screening_description
    yield f"Screening for {screened_errors} flagged {count_text}."

    mirrored_indices = np.setdiff1d(
        study.setup.excluded_indices, study.screening.strays
    )
    stray_indices = np.setdiff1d(study.strays, mirrored_indices)
    kept_indices = np.setdiff1d(flagged_indices, study.strays)
    if len(stray_indices):
        stray_names = join_with_and(sample_names[stray_indices])
        yield (
            "Isolated outliers, at over four typical distances from the centre of "
            "their category or group, were excluded from the tests and fits, but "
            f"still count in the accuracy: {stray_names}."
        )
    if len(mirrored_indices):
        mirrored_names = join_with_and(sample_names[mirrored_indices])
        yield f"The tests also excluded these mirror images: {mirrored_names}."
    if len(kept_indices):
        kept_names = join_with_and(sample_names[kept_indices])
        yield f"These were flagged, and kept: {kept_names}."


def _describe_mean_tests(study: ComparisonResults) -> Iterator[str]:
    yield from describe_test_statistic(study, hypothesis="Equal class means were")
    if len(study.setup.class_order) > 2:
        yield "The pairs were tested by the same flips, with family-wise p-values."
    confounders = format_confounders(study.setup.variables)
    if confounders:
        yield (
            f"The tests and the class means were adjusted for {confounders} by "
            "regression."
        )
    yield from describe_covariate_coding(study)
    if study.setup.design.subjects is not None:
        yield (
            "A subject's samples of one class counted as one observation, and a "
            "subject seen in several classes or at several levels was compared with "
            "itself."
        )
    yield from describe_other_terms(study)
    yield from describe_effect_sizes("explained variances and distances between means")


def describe_test_statistic(study: StudyResults, hypothesis: str) -> Iterator[str]:
    """Describe the main test. `hypothesis` is the subject and verb of "tested"."""
    if study.setup.variables.n_timepoints is not None:
        yield (
            "For the tests, the bias of each covariance matrix was equalised for its "
            "number of time points, under the Wishart distribution."
        )
    n_flips = len(study.mean_test.null_distribution)
    map_clause = ""
    if study.factor_test is not None:
        map_clause = ", and the largest statistics of the map"
    yield (
        f"{hypothesis} tested at the {ALPHA:.0%} level in the tangent space at the "
        f"Fréchet mean, by {n_flips:,} random sign flips of the residuals (Hemerik et "
        "al., 2020). The test combines, by their ranks among the flips, the squared "
        "norms of the effect before and after whitening with two ridges (1 and 0.1 "
        "times the mean eigenvalue), after subtraction of the samples' own "
        f"variances{map_clause}."
    )


def describe_other_terms(study: StudyResults) -> Iterator[str]:
    """List the terms after the first, with their numbers of sign flips."""
    other_terms = [
        f"{term_name} ({len(term_test.null_distribution):,} flips)"
        for term_name, term_test in list(study.anova.items())[1:]
    ]
    if other_terms:
        yield (
            f"The test was repeated for {join_with_and(other_terms)}, each adjusted "
            "for the terms that do not contain it."
        )


def describe_effect_sizes(quantities: str = "explained variances") -> Iterator[str]:
    """Describe F, and how `quantities` were corrected for chance."""
    yield "F is the classical ratio of mean squares (Goodall, 1991)."
    yield (
        f"The {quantities} were corrected for chance by subtracting an unbiased "
        "estimate of the contribution of noise, with a floor of zero. Their 95% "
        "intervals are Student's, on a square-root scale."
    )


def describe_covariate_coding(study: StudyResults) -> Iterator[str]:
    """State whether each covariate was a slope or categories."""
    codings = [
        f"{format_covariate_name(column_key)} as "
        + (f"{column.nunique()} categories" if is_categorical(column) else "a slope")
        for column_key, column in study.setup.design.covariate_table.items()
    ]
    if codings:
        yield f"The model had {join_with_and(codings)}."


def describe_factor_tests(study: StudyResults) -> Iterator[str]:
    """Describe the test of each factor, and its correction."""
    if study.factor_test is None:
        return
    data_type = study.setup.data_type
    yield f"{data_type.describe_map_test()}, by the same flips."
    yield (
        "Where the residuals were skewed, the flipped statistics were given the "
        "estimated skewness by a Cornish–Fisher expansion."
    )
    if study.setup.correction == "fdr":
        yield (
            f"The false discovery rate was controlled at {ALPHA:.0%} (Benjamini and "
            "Hochberg, 1995), with one null distribution pooled over the map."
        )
    else:
        yield (
            f"The family-wise error rate was controlled at {ALPHA:.0%} by the maximum "
            "statistic (Westfall and Young, 1993)."
        )
        if study.factor_test.tfce is not None:
            yield (
                "Clusters were tested likewise after threshold-free cluster "
                "enhancement (Smith and Nichols, 2009) over "
                f"{data_type.neighbours_description}, with the exponents 0.5 for "
                "extent and 2 for height, in steps of 0.1. An enhanced p-value was "
                "attributed to the cluster, and not to a single "
                f"{data_type.factor_noun}."
            )
    yield "Each corrected p-value was raised to at least that of the overall test."


def _is_dwd_classifier(classifier: Any) -> bool:
    return "DWD" in type(classifier).__name__


def _describe_classifiers(study: ComparisonResults) -> Iterator[str]:
    """Describe the classifier that predicts, and the two that it is compared with."""
    classifier = study.model[-1]
    kernel_text = "a mixture of kernel discriminants (Hastie et al., 1994)"
    if study.predictor[-1] is study.kernel:
        yield f"The classifier was KernelDiscriminant, {kernel_text}."
        yield (
            "It was compared with the nearest Fréchet mean and with "
            f"{_cite_classifier(classifier)}, whose direction is shown."
        )
    else:
        yield f"The classifier was {_cite_classifier(classifier)}."
        yield f"It was compared with the nearest Fréchet mean and with {kernel_text}."
    if study.calibrator is not None:
        yield "The classifier's scores were calibrated by temperature scaling."
    if isinstance(classifier, ManifoldClassifier):
        departures = _list_departures(classifier)
        if departures:
            yield (
                f"{type(classifier).__name__} departs from Sen's method by "
                f"{join_with_and(departures)}."
            )


def _cite_classifier(classifier: Any) -> str:
    citations = []
    if _is_dwd_classifier(classifier):
        citations.append("Marron et al., 2007")
    if isinstance(classifier, ManifoldClassifier):
        citations.append("Sen, 2008")
    citation_text = f" ({'; '.join(citations)})" if citations else ""
    return f"{format_estimator(classifier)}{citation_text}"


def _list_departures(classifier: ManifoldClassifier) -> list[str]:
    """List the ways in which a fitted classifier differs from the published method."""
    penalty = getattr(classifier, "C", None)
    margin = getattr(classifier, "margin", None)
    shrinkage = getattr(classifier, "shrinkage", None)
    excludes_strays = resolve_switch(classifier.strays, classifier.debias)
    is_active_by_description = {
        "a smooth DWD loss": _is_dwd_classifier(classifier),
        "equal weights for the classes": classifier.class_weight == "balanced",
        "an offset that corrects the high-dimensional bias": classifier.debias,
        "a penalty chosen by leave-one-out": penalty == "auto",
        "a margin set from the data": margin == "auto",
        "control points shrunk towards the class means": bool(shrinkage),
        "a fit for each pair of classes": classifier.offsets_.ndim == 2,
        "no weight for isolated outliers": excludes_strays,
    }
    return [text for text, is_active in is_active_by_description.items() if is_active]


def _describe_factor_selection(study: ComparisonResults) -> Iterator[str]:
    selected_factors = getattr(study.model[-1], "selected_factors_", None)
    p_values = study.corrected_p_values
    # The map of covariances is a matrix, whose entries are not factors of the space.
    if selected_factors is None or p_values is None or p_values.ndim != 1:
        return
    classifier_name = type(study.model[-1]).__name__
    factor_noun = study.setup.data_type.factor_noun
    factor_labels = study.setup.data_type.get_factor_labels(len(p_values))
    if len(selected_factors) >= len(factor_labels):
        yield f"Fitted to all the samples, {classifier_name} used every {factor_noun}."
        return
    selected_names = [str(label) for label in factor_labels[selected_factors]]
    yield (
        f"{classifier_name} selected its factors in each fit. Fitted to all the "
        f"samples, it used {len(selected_factors):,} of "
        f"{format_count(len(factor_labels), factor_noun)}: "
        f"{format_truncated_list(selected_names)}."
    )


def _describe_cross_validation(study: ComparisonResults) -> Iterator[str]:
    design = study.setup.design
    performance = study.performance
    scheme = f"Stratified {performance.folds.max() + 1}-fold cross-validation"
    if performance.n_repeats > 1:
        scheme += f" with {performance.n_repeats} repeats"
    undivided_units = []
    if design.sampling_unit_name == "group":
        undivided_units.append("group")
    if design.subjects is not None:
        undivided_units.append("subject")
    if undivided_units:
        scheme += f" that kept each {join_with_and(undivided_units)} in one fold"
    yield (
        f"{scheme} assessed the three classifiers. Every step was fitted within the "
        "training folds."
    )
    if "adjustment" in study.model.named_steps:
        covariates = format_confounders(study.setup.variables, include_groups=False)
        yield (
            f"The effect of {covariates} was learned without the labels, and removed "
            "(Snoek et al., 2019)."
        )
    if design.has_blocks:
        yield "Each group, held out or not, was centred on its own mean."
    yield (
        "Balanced accuracy, sensitivity, specificity and the area under the ROC curve "
        "(AUC) were computed from the pooled folds. Their 95% intervals are score "
        "intervals (Wilson, 1927), from a variance (DeLong et al., 1988) that was "
        "doubled because the folds share training samples. Their upper ends were "
        "raised because the final fit has more training samples than a fold."
    )


def describe_software() -> str:
    """State the versions of this package and of the main libraries."""
    library_versions = [f"{name} {version(name)}" for name in _REPORTED_LIBRARIES]
    return (
        f"The analysis used geomstats-msvm {__version__}, geomstats "
        f"{geomstats.__version__} (Miolane et al., 2020), "
        f"{', '.join(library_versions)} and Python {platform.python_version()}."
    )
