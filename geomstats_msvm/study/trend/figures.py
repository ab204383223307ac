"""The figures of a trend's report, with their captions."""

import numpy as np

from geomstats_msvm.inference.corrections import format_p_value
from geomstats_msvm.learning.geodesic import SeparatingGeodesic
from geomstats_msvm.study.figures import (
    MAX_LEVEL_FIGURES,
    describe_map_marks,
    draw_null_distribution,
)
from geomstats_msvm.study.page import CaptionedFigure
from geomstats_msvm.study.trend.results import TrendResults
from geomstats_msvm.study.wording import format_confounders
from geomstats_msvm.visualization.report import add_noise_warning, create_axes
from geomstats_msvm.visualization.trend import draw_trend_scores

type _Figures = dict[str, CaptionedFigure]


def draw_figures(study: TrendResults) -> _Figures:
    """Draw every figure that applies to the study, by name."""
    figures = {
        "scores": _draw_held_out_scores(study),
        "permutations": draw_null_distribution(study),
    }
    figures |= _draw_changes(study)
    # A data type returns None for a change that it cannot draw.
    return {name: item for name, item in figures.items() if item.figure is not None}


def _draw_held_out_scores(study: TrendResults) -> CaptionedFigure:
    held_out = study.held_out
    design = study.setup.design
    is_shown = np.isfinite(held_out.scores)
    is_shown[study.strays] = False
    level_indices = np.zeros(len(is_shown), dtype=int)
    level_names = []
    if study.interaction is not None and study.interaction.levels is not None:
        levels = study.interaction.levels
        level_indices = np.stack(levels["sample_mask"].tolist()).argmax(axis=0)
        level_names = [str(name) for name in levels.index]

    caption = (
        "Each sample's distance along a slope that was fitted without its subject. A "
        "bend in the cloud shows a trend that is not linear."
    )
    x_label = study.x.name
    confounders = format_confounders(study.setup.variables)
    if confounders:
        x_label += ", adjusted"
        caption += f" Both axes are adjusted for {confounders}."
    if design.subjects is not None:
        caption += " A line joins the samples of one subject."
    ax = create_axes()
    draw_trend_scores(
        ax,
        x=held_out.adjusted_x[is_shown],
        scores=held_out.scores[is_shown],
        subjects=design.individuals[is_shown],
        level_indices=level_indices[is_shown],
        level_names=level_names,
        x_label=x_label,
    )
    return CaptionedFigure(figure=ax.figure, caption=caption)


def _draw_changes(study: TrendResults) -> _Figures:
    """Draw the trend, its levels and the map, all on one scale."""
    factor_map = study.map
    geodesic = study.line.make_geodesic(study.x_range, study.end_names)
    if not np.ptp(geodesic.ends):
        return {}
    geodesic.title = f"The trend with {study.x.name}"
    level_geodesics = _make_level_geodesics(study)
    data_type = study.setup.data_type.share_scale(
        [geodesic, *level_geodesics.values()], factor_map
    )
    caption_suffix = data_type.difference_caption_suffix

    figures = {
        "trend": CaptionedFigure(
            figure=data_type.draw_effect(geodesic, factor_map),
            caption=f"{_describe_change(geodesic)}.{caption_suffix}",
        )
    }
    figures |= data_type.draw_measures(geodesic, factor_map)
    if not study.differs:
        for item in figures.values():
            if item.figure is not None:
                add_noise_warning(item.figure, study.mean_test.p_value)
    for number, (level_text, level_geodesic) in enumerate(level_geodesics.items(), 1):
        figures[f"level_{number}"] = CaptionedFigure(
            figure=data_type.draw_difference(level_geodesic, factor_map),
            caption=f"{_describe_change(level_geodesic)}, at {level_text}."
            f"{caption_suffix}",
        )
    if factor_map is not None and factor_map.is_marked.any():
        figures["map"] = CaptionedFigure(
            figure=data_type.draw_map(geodesic, factor_map),
            caption=describe_map_marks(data_type, factor_map),
        )
    return figures


def _describe_change(geodesic: SeparatingGeodesic) -> str:
    start_name, end_name = geodesic.classes
    return f"The change in the expected point from {start_name} to {end_name}"


def _make_level_geodesics(study: TrendResults) -> dict[str, SeparatingGeodesic]:
    """Return the trend at the most significant levels of ``by``, by their captions."""
    if study.interaction is None or study.interaction.levels is None:
        return {}
    levels = study.interaction.levels.dropna(subset="line")
    shown_levels = levels.nsmallest(MAX_LEVEL_FIGURES, "p_value").index
    geodesics = {}
    for level_name, row in levels[levels.index.isin(shown_levels)].iterrows():
        level_text = f"{levels.index.name} {level_name}"
        level_x = study.x[row["sample_mask"]]
        x_range = np.array([level_x.min(), level_x.max()])
        geodesic = row["line"].make_geodesic(x_range, study.format_range(x_range))
        geodesic.title = f"The trend at {level_text}"
        p_value_text = format_p_value(study.mean_test, row["p_value"])
        geodesics[f"{level_text} (corrected {p_value_text})"] = geodesic
    return geodesics
