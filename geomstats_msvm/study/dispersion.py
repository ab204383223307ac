"""What a group comparison's report says about the classes' dispersions."""

from collections.abc import Iterator

import pandas as pd

from geomstats_msvm.inference.corrections import format_p_value
from geomstats_msvm.inference.dispersion import DispersionResult
from geomstats_msvm.inference.monte_carlo import ALPHA
from geomstats_msvm.inference.performance import Performance
from geomstats_msvm.study.phrases import format_number

_VARIANCE_HEADINGS = {
    "variance": "Fréchet variance",
    "low": "Fréchet variance, low",
    "high": "Fréchet variance, high",
}
_PAIR_HEADINGS = {
    "first": "Class",
    "second": "With",
    "ratio": "Ratio of variances",
    "p_value": "Corrected p",
}


def describe_dispersion(dispersion: DispersionResult) -> str:
    """State whether the classes differ in dispersion, and which is most variable."""
    p_value_text = format_p_value(dispersion)
    if dispersion.p_value > ALPHA:
        return f"There is no evidence that one class is more variable ({p_value_text})."
    variances = dispersion.variances["variance"]
    finding = f"The classes differ in variability ({p_value_text})"
    if variances.min() == 0:
        return f"{finding}: the samples of class {variances.idxmin()} do not vary."
    ratio_text = format_number(variances.max() / variances.min())
    return (
        f"{finding}: the variance of class {variances.idxmax()} is {ratio_text} times "
        f"that of class {variances.idxmin()}."
    )


def describe_dispersion_findings(
    dispersion: DispersionResult, kernel_performance: Performance, *, means_differ: bool
) -> Iterator[str]:
    """Yield any difference in dispersion, and whether it explains the accuracy."""
    if dispersion.p_value > ALPHA:
        return
    yield describe_dispersion(dispersion)
    chance_accuracy = 1 / len(kernel_performance.classes)
    if not means_differ and kernel_performance.balanced_accuracy.low > chance_accuracy:
        yield (
            "That can explain why KernelDiscriminant classifies better than chance "
            "without a difference in means: it uses how far a sample lies from the "
            "others."
        )


def describe_dispersion_method(dispersion: DispersionResult) -> str:
    """Describe the test of dispersions, for a methods paragraph."""
    return (
        "Each class's Fréchet variance was estimated from its samples' squared "
        "distances to their fitted means, corrected for the error of those means. "
        "Equal dispersions were tested by the F ratio of the inverse hyperbolic sines "
        "of those squared distances, relative to their average, under "
        f"{len(dispersion.null_distribution):,} random permutations, with at most one "
        "outlying value replaced by its prediction."
    )


def make_dispersion_tables(
    dispersion: DispersionResult, class_order: list
) -> dict[str, pd.DataFrame]:
    """Tabulate the variances and, for more than two classes, the pairs, by name."""
    variances = dispersion.variances.reindex(class_order).rename_axis("Class")
    tables = {"dispersions": variances.rename(columns=_VARIANCE_HEADINGS)}
    if len(variances) > 2:
        pairs = dispersion.pairs.sort_values("p_value", kind="stable")
        pairs = _orient_pairs(pairs, class_order)
        tables["dispersion_pairs"] = pairs.rename(columns=_PAIR_HEADINGS).set_index(
            "Class"
        )
    return tables


def _orient_pairs(pairs: pd.DataFrame, class_order: list) -> pd.DataFrame:
    """Put the earlier class of each pair first, and invert its ratio to match."""
    is_ordered = pairs["first"].map(class_order.index) < pairs["second"].map(
        class_order.index
    )
    return pairs.assign(
        first=pairs["first"].where(is_ordered, pairs["second"]),
        second=pairs["second"].where(is_ordered, pairs["first"]),
        ratio=pairs["ratio"].where(is_ordered, 1 / pairs["ratio"]),
    )
