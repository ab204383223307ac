"""The page and the plain-text summary of a trend."""

import pandas as pd

from geomstats_msvm.study.page import (
    Block,
    CaptionedFigure,
    Collapsible,
    Page,
    Paragraph,
    Section,
    Table,
)
from geomstats_msvm.study.report import (
    build_map_blocks,
    build_methods_section,
    build_screening_blocks,
    build_term_table_block,
    select_figures,
)
from geomstats_msvm.study.summary import assemble_summary
from geomstats_msvm.study.tables import format_display_tables
from geomstats_msvm.study.trend import wording
from geomstats_msvm.study.trend.figures import draw_figures
from geomstats_msvm.study.trend.results import TrendResults
from geomstats_msvm.study.trend.tables import make_tables
from geomstats_msvm.study.wording import describe_samples

type _Tables = dict[str, pd.DataFrame]
type _Figures = dict[str, CaptionedFigure]

_SUMMARY_TABLE_NAMES = ("variable", "terms", "levels", "findings", "clusters")


def format_summary(study: TrendResults) -> str:
    """Return the report's main sentences, tables and warnings as plain text."""
    return assemble_summary(
        study,
        paragraphs=[
            wording.describe_finding(study),
            *wording.describe_main_results(study),
        ],
        tables=format_display_tables(study, make_tables(study), study.map),
        table_names=_SUMMARY_TABLE_NAMES,
    )


def build_page(study: TrendResults) -> Page:
    """Assemble the sections that apply to a study."""
    tables = format_display_tables(study, make_tables(study), study.map)
    figures = draw_figures(study)
    sample_blocks: list[Block] = [
        Paragraph(describe_samples(study)),
        Table(tables["variable"], caption="The variable of the trend."),
        *build_screening_blocks(study, tables),
    ]
    test_blocks: list[Block] = [
        build_term_table_block(tables),
        select_figures(figures, ["scores", "permutations"]),
    ]
    sections = [
        Section(heading="Samples", blocks=sample_blocks),
        Section(heading="Whether there is a trend", blocks=test_blocks),
    ]
    if "trend" in figures:
        sections.append(_build_change_section(study, figures))
    if "levels" in tables:
        sections.append(_build_levels_section(tables, figures))
    if study.map is not None:
        data_type = study.setup.data_type
        heading = (
            "Where they change" if study.differs else f"Each {data_type.factor_noun}"
        )
        map_blocks = build_map_blocks(data_type, study.map, tables, figures)
        sections.append(Section(heading=heading, blocks=map_blocks))
    sections.append(build_methods_section(wording.describe_methods(study)))
    return Page(
        title=wording.describe_finding(study),
        introduction=wording.describe_main_results(study),
        sections=sections,
        is_highlighted=study.differs,
    )


def _build_change_section(study: TrendResults, figures: _Figures) -> Section:
    figure_grid = select_figures(figures, ["trend", "means_fa", "means_md"])
    if study.differs:
        return Section(heading="How they change", blocks=[figure_grid])
    blocks: list[Block] = [
        Paragraph(
            "Any set of samples has a least-squares slope. With no evidence of a "
            "trend, these figures may show only noise."
        ),
        Collapsible(label="Show them anyway", blocks=[figure_grid]),
    ]
    return Section(heading="The fitted slope", blocks=blocks)


def _build_levels_section(tables: _Tables, figures: _Figures) -> Section:
    caption = (
        "The length of the slope within each level, corrected for chance, with its 95% "
        "interval and a family-wise p-value. A trend at one level and none at another "
        "does not by itself show that the slopes differ."
    )
    figure_names = [name for name in figures if name.startswith("level_")]
    return Section(
        heading=f"The trend by {tables['levels'].index.name}",
        blocks=[
            Table(tables["levels"], caption=caption),
            select_figures(figures, figure_names),
        ],
    )
