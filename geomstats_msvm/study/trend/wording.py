"""The sentences of a trend's report, and its methods paragraph."""

from collections.abc import Iterator

import numpy as np

from geomstats_msvm.inference.corrections import format_p_value
from geomstats_msvm.inference.mean import MeanTestResult
from geomstats_msvm.inference.monte_carlo import ALPHA
from geomstats_msvm.study import methods, wording
from geomstats_msvm.study.phrases import format_estimate
from geomstats_msvm.study.trend.results import TrendResults
from geomstats_msvm.study.trend.terms import BETWEEN_SUBJECTS, WITHIN_SUBJECTS


def describe_finding(study: TrendResults) -> str:
    """Return the sentence that opens the report."""
    claim = f"{study.setup.data_type.samples_noun} change with {study.x.name}"
    if study.comparison is not None:
        claim += f" {study.comparison}"
    confounders = wording.format_confounders(study.setup.variables)
    if confounders:
        claim += f", after adjustment for {confounders}"
    sentences = [_describe_outcome(f"the {claim}", study.mean_test)]
    if study.interaction is not None:
        claim = f"the slope depends on {study.interaction.variable}"
        sentences.append(_describe_outcome(claim, study.interaction.test))
    return " ".join(sentences)


def describe_main_results(study: TrendResults) -> list[str]:
    """Return the paragraphs that follow the finding."""
    paragraphs = [
        " ".join(_describe_size_of_trend(study)),
        " ".join(_describe_secondary_tests(study)),
        " ".join(wording.describe_flagged_samples(study)),
    ]
    return [paragraph for paragraph in paragraphs if paragraph]


def describe_methods(study: TrendResults) -> str:
    """Describe the analysis, for the methods section of a paper."""
    data_type = study.setup.data_type
    sentences = [
        wording.describe_sample_counts(study),
        f"Each sample was treated as a point of {data_type.describe_space()}.",
        *data_type.describe_preparation(study.setup.preparation),
        *methods.describe_screening(study),
        *_describe_regression(study),
        *methods.describe_factor_tests(study),
        f"The scores are projections on the slope that {_count_folds(study)}-fold "
        "cross-validation fitted without the sample's subject.",
        f"The random seed was {study.setup.seed}.",
        methods.describe_software(),
    ]
    return " ".join(sentences)


def _describe_outcome(claim: str, test: MeanTestResult) -> str:
    """State a claim that starts in lower case, or that there is no evidence for it."""
    p_value_text = format_p_value(test, test.p_value)
    if test.p_value <= ALPHA:
        return f"{claim[0].upper()}{claim[1:]} ({p_value_text})."
    return f"There is no evidence that {claim} ({p_value_text})."


def _describe_size_of_trend(study: TrendResults) -> Iterator[str]:
    x_name = study.x.name
    if study.differs:
        value, low, high = study.mean_test.corrected_explained_variance
        rate_text = format_estimate(study.line.rate)
        yield (
            f"Corrected for chance, {x_name} accounts for {value:.1%} of the variance "
            f"(95% interval {low:.1%} to {high:.1%}), and the expected point moves by "
            f"a distance of {rate_text} for each unit of {x_name}."
        )
        if np.isfinite(study.held_out.correlation):
            yield (
                f"Held-out samples' scores along the trend correlate with {x_name} at "
                f"{study.held_out.correlation:z.2f}."
            )
    if study.map is not None:
        yield wording.describe_map(study.setup.data_type, study.map)
    if not study.differs:
        yield f"This does not show that {x_name} has no effect."


def _describe_secondary_tests(study: TrendResults) -> Iterator[str]:
    x_name = study.x.name
    if study.comparison == BETWEEN_SUBJECTS and study.within_test is not None:
        claim = f"a subject changes with {x_name} from one of its samples to another"
        yield _describe_outcome(claim, study.within_test)
    if study.comparison == WITHIN_SUBJECTS and study.between_test is not None:
        claim = f"subjects differ according to their mean {x_name}"
        yield _describe_outcome(claim, study.between_test)
    if study.curvature_test is not None:
        yield _describe_outcome("the trend is curved", study.curvature_test)
        if study.curvature_test.p_value <= ALPHA:
            yield (
                "The slope and the figures show its linear part only. Compare the "
                "held-out scores with a straight line, and consider another scale for "
                "the variable."
            )


def _describe_regression(study: TrendResults) -> Iterator[str]:
    x_name = study.x.name
    sentence = f"The tangent coordinates were regressed on {x_name} by least squares"
    confounders = wording.format_confounders(study.setup.variables)
    yield f"{sentence}, together with {confounders}." if confounders else f"{sentence}."
    yield from methods.describe_covariate_coding(study)
    if study.within_test is not None:
        yield f"The slope {WITHIN_SUBJECTS} had an intercept for each subject."
    if study.between_test is not None:
        yield f"The slope {BETWEEN_SUBJECTS} was fitted to the subjects' means."
    if study.within_test is not None and study.between_test is not None:
        yield f"The main test was {study.comparison}, where {x_name} varies more."
    if study.comparison is None and study.setup.design.subjects is not None:
        yield "A subject's samples were averaged, and counted as one observation."
    yield from methods.describe_test_statistic(study, hypothesis="A slope of zero was")
    yield from methods.describe_other_terms(study)


def _count_folds(study: TrendResults) -> int:
    return len(np.unique(study.held_out.folds))
