"""The figures of a group comparison's report, with their captions."""

from typing import NamedTuple

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.inference.corrections import format_p_value
from geomstats_msvm.inference.monte_carlo import ALPHA
from geomstats_msvm.learning.geodesic import SeparatingGeodesic
from geomstats_msvm.study.data_types.base import DataType
from geomstats_msvm.study.factor_map import FactorMap
from geomstats_msvm.study.page import CaptionedFigure
from geomstats_msvm.study.results import ComparisonResults
from geomstats_msvm.study.study_results import StudyResults
from geomstats_msvm.study.tables import (
    compute_ordered_scores,
    get_positive_classes,
    get_predictor_name,
)
from geomstats_msvm.study.terms import get_level_geodesic
from geomstats_msvm.visualization.report import add_noise_warning, create_axes
from geomstats_msvm.visualization.statistics import (
    draw_class_scatter,
    draw_roc_curves,
    draw_scores,
    plot_permutation_null,
)

# If there are more levels, those with the smallest p-values are drawn.
MAX_LEVEL_FIGURES = 4
# The heights of figures, in inches.
_HISTOGRAM_HEIGHT = 3.4
_SCATTER_HEIGHT = 4.4

type _Figures = dict[str, CaptionedFigure]


class _Change(NamedTuple):
    """A geodesic to draw, with the caption of its figure."""

    geodesic: SeparatingGeodesic
    caption: str


def draw_figures(study: ComparisonResults) -> _Figures:
    """Draw every figure that applies to the study, by name."""
    figures = _draw_principal_axes(study)
    figures["scores"] = _draw_held_out_scores(study)
    figures["roc"] = _draw_roc(study)
    figures["permutations"] = draw_null_distribution(study)
    figures |= _draw_changes(study)
    # A data type returns None for a change that it cannot draw.
    return {name: item for name, item in figures.items() if item.figure is not None}


def describe_map_marks(data_type: DataType, factor_map: FactorMap) -> str:
    """Return the caption of a map, which explains its marks."""
    factor_noun = data_type.factor_noun
    sentences = []
    if factor_map.is_significant.any():
        sentences.append(
            f"{data_type.significance_marker} marks each {factor_noun} whose own "
            f"corrected p-value is at most {ALPHA}."
        )
    if factor_map.is_cluster_only.any():
        sentences.append(
            f"{data_type.cluster_marker} marks the {factor_noun}s that are only in a "
            "significant cluster, and need not differ."
        )
    return " ".join(sentences) + data_type.map_caption_suffix


def _get_ordered_class_indices(study: ComparisonResults) -> Array:
    """Return each sample's index in the class order, which sets its colour."""
    design = study.setup.design
    ranks = [study.setup.class_order.index(label) for label in design.classes.tolist()]
    return np.array(ranks)[design.class_indices]


def _get_class_names(study: ComparisonResults) -> list[str]:
    return [str(label) for label in study.setup.class_order]


def _draw_principal_axes(study: ComparisonResults) -> _Figures:
    if study.axes is None:
        return {}
    is_shown = ~np.isin(np.arange(len(study.axes.scores)), study.screening.strays)
    ax = create_axes()
    draw_class_scatter(
        ax,
        points=study.axes.scores[is_shown],
        class_indices=_get_ordered_class_indices(study)[is_shown],
        class_names=_get_class_names(study),
    )
    ax.locator_params("x", nbins=5)
    first_fraction, second_fraction = study.axes.shares
    ax.set_xlabel(f"Axis 1 ({first_fraction:.0%})")
    ax.set_ylabel(f"Axis 2 ({second_fraction:.0%})")
    caption = (
        "The samples on their first two principal axes, with the proportion of the "
        "variance along each. The axes use no labels, and are not adjusted for any "
        "variable."
    )
    figures = {"axes": CaptionedFigure(figure=ax.figure, caption=caption)}
    data_type = study.setup.data_type.share_scale(study.axes.geodesics)
    for axis_number, geodesic in enumerate(study.axes.geodesics, start=1):
        figures[f"axis_{axis_number}"] = CaptionedFigure(
            figure=data_type.draw_difference(geodesic, study.map),
            caption=f"The change along axis {axis_number}, from its lowest sample to "
            f"its highest.{data_type.difference_caption_suffix}",
        )
    return figures


def _draw_held_out_scores(study: ComparisonResults) -> CaptionedFigure:
    scores = compute_ordered_scores(study)
    if scores.ndim == 1:
        ax = create_axes(height=_HISTOGRAM_HEIGHT)
        _, second_class = study.pair
        explanation = (
            f"Those right of the dashed line were classified as {second_class}."
        )
    else:
        ax = create_axes(height=_SCATTER_HEIGHT)
        explanation = "The axes are the principal components of the classes' scores."
    draw_scores(
        ax,
        scores,
        class_indices=_get_ordered_class_indices(study),
        class_names=_get_class_names(study),
    )
    return CaptionedFigure(
        figure=ax.figure,
        caption=f"Each sample's score from a {get_predictor_name(study)} that was "
        f"fitted without it. {explanation}",
    )


def _draw_roc(study: ComparisonResults) -> CaptionedFigure:
    performance = study.performance
    positive_classes = get_positive_classes(study)
    curves = {
        study.setup.class_order.index(label): performance.roc_curves[label]
        for label in positive_classes
    }
    if len(curves) == 1:
        ax = create_axes(height=_HISTOGRAM_HEIGHT)
        labels = [f"{positive_classes[0]}: AUC {performance.auc}"]
        explanation = (
            f"with {positive_classes[0]} as the positive class, and its pointwise "
            "95% band"
        )
    else:
        ax = create_axes(height=_SCATTER_HEIGHT)
        labels = _get_class_names(study)
        explanation = "for each class against the others"
    draw_roc_curves(ax, curves, labels)
    return CaptionedFigure(
        figure=ax.figure,
        caption=f"The ROC curve of the held-out scores, {explanation}.",
    )


def draw_null_distribution(study: StudyResults) -> CaptionedFigure:
    """Draw the statistic of the main test against its sign flips."""
    ax = create_axes(height=_HISTOGRAM_HEIGHT)
    plot_permutation_null(study.mean_test, ax=ax)
    return CaptionedFigure(
        figure=ax.figure,
        caption="The statistic of the main test, and its null distribution from "
        "random sign flips.",
    )


def _draw_changes(study: ComparisonResults) -> _Figures:
    """Draw the means, the direction, the levels and the map, all on one scale."""
    factor_map = study.map
    first_class, second_class = study.pair
    mean_geodesic = study.means.separating_geodesic(first_class, second_class)
    changes = _list_direction(study, mean_geodesic) | _list_levels(study)
    geodesics = [mean_geodesic, *(change.geodesic for change in changes.values())]
    data_type = study.setup.data_type.share_scale(geodesics, factor_map)
    caption_suffix = data_type.difference_caption_suffix

    figures = {}
    if np.ptp(mean_geodesic.ends) > 0:
        figures["means"] = CaptionedFigure(
            figure=data_type.draw_effect(mean_geodesic, factor_map),
            caption=f"The change from the mean of {first_class} to that of "
            f"{second_class}.{caption_suffix}",
        )
    for name, (geodesic, caption) in changes.items():
        figures[name] = CaptionedFigure(
            figure=data_type.draw_difference(geodesic, factor_map),
            caption=f"{caption}{caption_suffix}",
        )
    figures |= data_type.draw_measures(mean_geodesic, factor_map)
    if not study.differs:
        for name, item in figures.items():
            # A level has a test of its own, which its caption states.
            if item.figure is not None and not name.startswith("level_"):
                add_noise_warning(item.figure, study.mean_test.p_value)

    if factor_map is not None and factor_map.is_marked.any():
        caption = describe_map_marks(data_type, factor_map)
        if len(study.means.classes_) > 2:
            caption += " The test is of all the classes together."
        map_figure = data_type.draw_map(mean_geodesic, factor_map)
        figures["map"] = CaptionedFigure(figure=map_figure, caption=caption)
    return figures


def _list_direction(
    study: ComparisonResults, mean_geodesic: SeparatingGeodesic
) -> dict[str, _Change]:
    """Return any direction of the model, scaled to the largest change of the means."""
    classifier = study.model[-1]
    if not hasattr(classifier, "separating_geodesic"):
        return {}
    geodesic = classifier.separating_geodesic(*study.pair)
    if not np.ptp(geodesic.ends):
        return {}
    caption = (
        f"The direction along which {type(classifier).__name__} separates the classes. "
        "It also cancels variation within them, so it is not their difference."
    )
    # A direction has no natural length, so it gets the one that fills the shared scale.
    mean_change = study.setup.data_type.measure_change(mean_geodesic)
    direction_change = study.setup.data_type.measure_change(geodesic)
    if mean_change and direction_change and not geodesic.joins_means:
        geodesic.ends = geodesic.ends * mean_change / direction_change
        caption += " It is scaled to the largest change of the means."
    return {"direction": _Change(geodesic=geodesic, caption=caption)}


def _list_levels(study: ComparisonResults) -> dict[str, _Change]:
    """Return the change between two class means at each level of an interaction."""
    if study.interaction is None or study.interaction.levels is None:
        return {}
    levels = study.interaction.levels
    shown_levels = levels.nsmallest(MAX_LEVEL_FIGURES, "p_value").index
    first_class, second_class = study.pair
    changes = {}
    for level_number, (level_name, row) in enumerate(levels.iterrows(), start=1):
        if level_name not in shown_levels:
            continue
        geodesic = get_level_geodesic(row["means"], study.pair)
        if geodesic is None:
            continue
        level_text = f"{levels.index.name} {level_name}"
        p_value_text = format_p_value(study.mean_test, row["p_value"])
        geodesic.title = f"Difference at {level_text}"
        changes[f"level_{level_number}"] = _Change(
            geodesic=geodesic,
            caption=f"From {first_class} to {second_class}, at {level_text} (corrected "
            f"{p_value_text}).",
        )
    return changes
