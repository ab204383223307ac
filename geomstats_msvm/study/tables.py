"""The tables of a group comparison's report."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_float_dtype

from geomstats_msvm._typing import Array
from geomstats_msvm.inference.anova import Anova
from geomstats_msvm.inference.corrections import format_p_value
from geomstats_msvm.inference.performance import Estimate, Performance
from geomstats_msvm.study.covariate_table import (
    make_compact_covariate_table,
    make_covariate_table,
)
from geomstats_msvm.study.data_types.base import DataType
from geomstats_msvm.study.dispersion import make_dispersion_tables
from geomstats_msvm.study.factor_map import FactorMap
from geomstats_msvm.study.results import ComparisonResults
from geomstats_msvm.study.study_results import StudyResults
from geomstats_msvm.study.volumes import compare_volumes, get_sample_volumes

_REGION_HEADINGS = {"statistic": "Statistic", "p_value_fwer": "Corrected p"}
_P_VALUE_HEADINGS = ("Corrected p", "Peak p")
_DISTANCE_COLUMNS = ("distance", "distance_low", "distance_high", "sample_distance")
# The ends of an interval have the heading of their value, with these suffixes.
_LOW_SUFFIX = ", low"
_HIGH_SUFFIX = ", high"


def make_tables(study: ComparisonResults) -> dict[str, pd.DataFrame]:
    """Make every table that applies to the study, by name."""
    tables = {
        "classes": _make_class_table(study),
        "covariates_by_class": make_covariate_table(study),
        "flagged": make_flagged_table(study),
        "terms": make_term_table(study.anova),
        get_pair_table_name(study): _make_pair_table(study),
        "levels": _make_level_table(study),
        "volume_tests": compare_volumes(study),
        "sample_volumes": get_sample_volumes(study),
        **make_map_tables(study.setup.data_type, study.map),
        **make_dispersion_tables(study.dispersion, study.setup.class_order),
        "performance": _make_performance_table(study),
        "sensitivities": _make_sensitivity_table(study),
        "sites": _make_site_table(study),
        "confusion": _make_confusion_table(study),
        "scores": _make_score_table(study),
        "roc": _make_roc_table(study),
    }
    return {name: table for name, table in tables.items() if table is not None}


def make_display_tables(study: ComparisonResults) -> dict[str, pd.DataFrame]:
    """Make the tables of a group comparison for reading."""
    tables = make_tables(study)
    display_tables = format_display_tables(study, tables, study.map)
    if "covariates_by_class" in tables:
        display_tables["covariates_by_class"] = make_compact_covariate_table(study)
    if "dispersion_pairs" in tables:
        # That test has its own number of permutations, and so its own bound.
        display_tables["dispersion_pairs"] = _format_p_value_columns(
            tables["dispersion_pairs"], study.dispersion
        )
    return display_tables


def format_display_tables(
    study: StudyResults, tables: dict[str, pd.DataFrame], factor_map: FactorMap | None
) -> dict[str, pd.DataFrame]:
    """Return the tables with each interval and its value in one cell.

    P-values become text, so that a bound reads as "< 0.001".
    """
    display_tables = {
        name: _format_p_value_columns(merge_interval_columns(table), study.mean_test)
        for name, table in tables.items()
    }
    display_tables["terms"]["p"] = [
        format_p_value_cell(term_test, term_test.p_value)
        for term_test in study.anova.values()
    ]
    if factor_map is not None:
        display_tables["findings"] = _shorten_change_headings(
            display_tables["findings"], factor_map
        )
    return display_tables


def _format_p_value_columns(table: pd.DataFrame, test_result: Any) -> pd.DataFrame:
    text_columns = {
        heading: [format_p_value_cell(test_result, value) for value in table[heading]]
        for heading in _P_VALUE_HEADINGS
        if heading in table and is_float_dtype(table[heading])
    }
    return table.assign(**text_columns)


def get_performances(study: ComparisonResults) -> dict[str, Performance]:
    """Return the three classifiers' performances by name, with the predictor first."""
    classifier_name = type(study.model[-1]).__name__
    kernel_name = "KernelDiscriminant"
    if classifier_name == kernel_name:
        kernel_name += " (defaults)"
    performances = [
        (classifier_name, study.model_performance),
        (kernel_name, study.kernel_performance),
    ]
    if study.predictor[-1] is study.kernel:
        performances.reverse()
    return dict(performances) | {"Nearest mean": study.baseline}


def get_pair_table_name(study: ComparisonResults) -> str:
    """Return the name of the table of distances between the class means."""
    return "pairs" if len(study.setup.class_order) > 2 else "distance"


def get_predictor_name(study: ComparisonResults) -> str:
    """Return the name of the classifier behind the headline and `predict`."""
    return next(iter(get_performances(study)))


def get_positive_classes(study: ComparisonResults) -> list:
    """Return the classes that get a ROC curve: the second of two, or else all."""
    class_order = study.setup.class_order
    return class_order[1:] if len(class_order) == 2 else class_order


def make_term_table(anova: Anova) -> pd.DataFrame:
    """Tabulate each term's sampling units, effect size and test."""
    rows = {
        term_name: {
            "Sampling unit": result.sampling_unit,
            "Units": result.n_units,
            "df": result.df,
            "R²": result.explained_variance,
            **split_estimate("Explained variance", result.corrected_explained_variance),
            "F": result.F,
            "p": result.p_value,
        }
        for term_name, result in anova.items()
    }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("Term")


def make_map_tables(
    data_type: DataType, factor_map: FactorMap | None
) -> dict[str, pd.DataFrame]:
    """Make those of the tables "findings", "clusters" and "objects" that a map has."""
    if factor_map is None:
        return {}
    tables = {"findings": data_type.make_findings_table(factor_map).data}
    cluster_table = data_type.make_cluster_table(factor_map)
    if cluster_table is not None:
        tables["clusters"] = cluster_table.data
    region_tests = factor_map.test.regions
    if region_tests is not None:
        tables["objects"] = _make_region_table(region_tests, data_type.region_noun)
    return tables


def merge_interval_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Replace the columns "x", "x, low" and "x, high" with one column of `Estimate`."""
    merged_table = table.copy()
    for heading in table.columns:
        end_headings = [f"{heading}{_LOW_SUFFIX}", f"{heading}{_HIGH_SUFFIX}"]
        if not set(end_headings) <= set(table.columns):
            continue
        rows = table[[heading, *end_headings]].to_numpy()
        cells = [np.nan if np.isnan(row[0]) else Estimate(*row) for row in rows]
        merged_table[heading] = pd.Series(cells, dtype=object).to_numpy()
        merged_table = merged_table.drop(columns=end_headings)
    return merged_table


def _shorten_change_headings(
    table: pd.DataFrame, factor_map: FactorMap
) -> pd.DataFrame:
    """Remove the direction from the headings of all but the first change."""
    suffix = f" {factor_map.direction}"
    change_headings = [heading for heading in table if heading.endswith(suffix)]
    return table.rename(
        columns={
            heading: heading.removesuffix(suffix) for heading in change_headings[1:]
        }
    )


def format_p_value_cell(test_result: Any, p_value: float) -> str:
    """Format a p-value from the sign flips of `test_result`, as "0.02" or "< 0.001"."""
    p_value_text = format_p_value(test_result, p_value)
    return p_value_text.removeprefix("p ").removeprefix("= ")


def split_estimate(heading: str, estimate: Any) -> dict[str, Any]:
    """Name a value and the ends of its interval, which may be numbers or columns."""
    value, low, high = estimate
    return {
        heading: value,
        f"{heading}{_LOW_SUFFIX}": low,
        f"{heading}{_HIGH_SUFFIX}": high,
    }


def _make_class_table(study: ComparisonResults) -> pd.DataFrame:
    """Tabulate the number of samples and subjects in each class."""
    design = study.setup.design
    labels = pd.Series(design.y)
    columns = {"Samples": labels.value_counts()}
    if design.subjects is not None:
        columns["Subjects"] = pd.Series(design.subjects).groupby(labels).nunique()
    return pd.DataFrame(columns).reindex(study.setup.class_order).rename_axis("Class")


def make_flagged_table(study: StudyResults) -> pd.DataFrame:
    """List the samples that were flagged or excluded, with the evidence."""
    screening = study.screening
    variables = study.setup.variables
    sample_indices = np.union1d(screening.flagged, study.strays)
    # A step of the model can exclude a stray that screening did not flag.
    default_evidence = (
        "lies far from the rest after adjustment for the covariates and groups"
    )
    is_excluded = np.isin(sample_indices, study.strays)
    columns = {} if variables.y is None else {"Class": variables.y[sample_indices]}
    columns |= {
        "Evidence": [
            screening.evidence.get(index, default_evidence) for index in sample_indices
        ],
        "Treatment": np.where(is_excluded, "excluded", "kept"),
    }
    if screening.originals:
        original_names = {
            duplicate_index: variables.names[original_index]
            for duplicate_index, original_index in screening.originals.items()
        }
        columns["Duplicate of"] = [
            original_names.get(index, "") for index in sample_indices
        ]
    return pd.DataFrame(columns, index=variables.names[sample_indices].rename("Sample"))


def _make_performance_table(study: ComparisonResults) -> pd.DataFrame:
    """Tabulate each classifier's estimates, with the bounds of their intervals."""
    rows = {}
    for classifier_name, performance in get_performances(study).items():
        row = split_estimate("Balanced accuracy", performance.balanced_accuracy)
        row |= split_estimate("AUC", performance.auc)
        if performance.positive_class is not None:
            row |= split_estimate("Sensitivity", performance.sensitivity)
            row |= split_estimate("Specificity", performance.specificity)
        rows[classifier_name] = row
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("Classifier")


def _make_sensitivity_table(study: ComparisonResults) -> pd.DataFrame | None:
    """Tabulate the predictor's rates for each of more than two classes."""
    performance = study.performance
    if performance.positive_class is not None:
        return None
    class_order = study.setup.class_order
    rows = [
        split_estimate("Sensitivity", performance.sensitivities[label])
        | split_estimate("Specificity", performance.specificities[label])
        for label in class_order
    ]
    return pd.DataFrame(rows, index=pd.Index(class_order, name="Class"))


def _make_roc_table(study: ComparisonResults) -> pd.DataFrame:
    """Tabulate the points of the predictor's ROC curves."""
    curve_tables = []
    for label in get_positive_classes(study):
        curve = study.performance.roc_curves[label]
        sensitivities = (curve.sensitivities, curve.low, curve.high)
        columns = {"False positive rate": curve.false_positive_rates}
        columns |= split_estimate("Sensitivity", sensitivities)
        labels = [label] * len(curve.false_positive_rates)
        index = pd.Index(labels, name="Positive class")
        curve_tables.append(pd.DataFrame(columns, index=index))
    return pd.concat(curve_tables)


def _make_confusion_table(study: ComparisonResults) -> pd.DataFrame:
    classes = study.performance.classes
    table = pd.DataFrame(study.performance.confusion, index=classes, columns=classes)
    class_order = study.setup.class_order
    table = table.reindex(index=class_order, columns=class_order)
    return table.rename_axis("True class")


def compute_ordered_scores(study: ComparisonResults) -> Array:
    """Return the held-out scores for the study's order of the classes.

    With two classes they are positive for the second. With more, they have a column
    for each class.
    """
    scores = study.performance.scores
    sorted_classes = study.performance.classes.tolist()
    class_order = study.setup.class_order
    if scores.ndim == 1:
        return scores if class_order == sorted_classes else -scores
    return scores[:, [sorted_classes.index(label) for label in class_order]]


def _make_score_table(study: ComparisonResults) -> pd.DataFrame:
    """Tabulate each sample's held-out prediction and scores."""
    performance = study.performance
    columns = {
        "Class": performance.y,
        "Predicted": performance.predictions,
        "Fold": performance.folds,
    }
    scores = compute_ordered_scores(study)
    if scores.ndim == 1:
        columns["Score"] = scores
        _, positive_class = study.pair
        n_samples = len(performance.y)
        columns["Positive for"] = np.array([positive_class] * n_samples, dtype=object)
    else:
        for class_index, label in enumerate(study.setup.class_order):
            columns[f"Score for {label}"] = scores[:, class_index]
    return pd.DataFrame(columns, index=study.setup.variables.names.rename("Sample"))


def _make_pair_table(study: ComparisonResults) -> pd.DataFrame:
    """Tabulate the distance between each two means, the most significant first."""
    pair_tests = pd.DataFrame(study.mean_test.pairs)
    pair_tests = pair_tests.sort_values(
        ["p_value", "distance"], ascending=[True, False]
    )
    ordered_pairs = [
        sorted(class_pair, key=study.setup.class_order.index)
        for class_pair in zip(pair_tests["first"], pair_tests["second"], strict=True)
    ]
    table = pd.DataFrame(
        ordered_pairs, columns=["Class", "With"], index=pair_tests.index
    )
    distances = pair_tests[["distance", "distance_low", "distance_high"]].T.to_numpy()
    table = table.assign(**split_estimate("Distance", distances))
    table["Uncorrected distance"] = pair_tests["sample_distance"]
    table["Corrected p"] = pair_tests["p_value"]
    return table.set_index("Class")


def _make_level_table(study: ComparisonResults) -> pd.DataFrame | None:
    """Tabulate the distance between two class means at each level of a variable."""
    if study.interaction is None or study.interaction.levels is None:
        return None
    levels = study.interaction.levels
    distances = pd.DataFrame(
        [_find_pair_distances(pairs, study.pair) for pairs in levels["pairs"]],
        index=levels.index,
    )
    first_class, second_class = study.pair
    estimates = distances[["distance", "distance_low", "distance_high"]].T.to_numpy()
    columns = {
        "Samples": levels["n_samples"],
        **split_estimate(f"Distance from {first_class} to {second_class}", estimates),
        "Uncorrected distance": distances["sample_distance"],
        "Corrected p": levels["p_value"],
    }
    return pd.DataFrame(columns)


def _find_pair_distances(
    pairs: pd.DataFrame | None, class_pair: tuple[Any, Any]
) -> dict[str, float]:
    """Return the distances in the row of `class_pair`, or NaN if it has no row."""
    for row in [] if pairs is None else pairs.to_dict("records"):
        if {row["first"], row["second"]} == set(class_pair):
            return {name: row[name] for name in _DISTANCE_COLUMNS}
    return dict.fromkeys(_DISTANCE_COLUMNS, np.nan)


def _make_site_table(study: ComparisonResults) -> pd.DataFrame | None:
    """Tabulate each classifier's balanced accuracy within each site."""
    if not study.setup.design.has_sites:
        return None
    hit_rates = pd.DataFrame(
        {name: result.hits for name, result in get_performances(study).items()}
    )
    groups = pd.Series(study.setup.variables.groups, name="Group")
    class_recalls = hit_rates.groupby([groups, study.setup.design.class_indices]).mean()
    table = class_recalls.groupby(level=0).mean()
    table.insert(0, "Samples", groups.value_counts())
    return table


def _make_region_table(region_tests: pd.DataFrame, region_noun: str) -> pd.DataFrame:
    """Tabulate the test of each medial object, or of each pair of networks."""
    region_names = [
        " with ".join(map(str, region)) if isinstance(region, tuple) else region
        for region in region_tests.index
    ]
    table = region_tests[list(_REGION_HEADINGS)].rename(columns=_REGION_HEADINGS)
    return table.set_axis(pd.Index(region_names, name=region_noun))
