"""The tables, figures, page and summary of a report of deviations."""

import numpy as np
import pandas as pd

from geomstats_msvm._typing import Array
from geomstats_msvm.inference.monte_carlo import ALPHA
from geomstats_msvm.study.normative import wording
from geomstats_msvm.study.normative.results import (
    ControlSetup,
    DeviationResults,
    tabulate_variables,
)
from geomstats_msvm.study.normative.views import FactorView, make_view
from geomstats_msvm.study.page import (
    Block,
    CaptionedFigure,
    FigureGrid,
    InlineCode,
    Page,
    Paragraph,
    ReferenceList,
    Section,
    Table,
)
from geomstats_msvm.study.phrases import format_number
from geomstats_msvm.study.references import find_references
from geomstats_msvm.study.summary import format_table, wrap_text
from geomstats_msvm.visualization.deviations import ValueMap

# Of a cohort, the report details this many samples, which deviate the most.
_MAX_DETAILED_SAMPLES = 4

type _Figures = dict[str, CaptionedFigure]


def make_tables(result: DeviationResults) -> dict[str, pd.DataFrame]:
    """Tabulate the samples, their findings and, for a cohort, the counts."""
    view = make_view(result)
    sample_tables = [view.tabulate_sample(index) for index in range(len(result.names))]
    findings = pd.concat(sample_tables, keys=result.names.rename("Sample"))
    tables = {
        "samples": _tabulate_samples(view),
        "findings": findings.reset_index(level=1, allow_duplicates=True),
        "controls": _tabulate_controls(result.controls),
    }
    if len(result.names) > 1:
        tables["cohort"] = view.tabulate_cohort()
    return tables


def _tabulate_samples(view: FactorView) -> pd.DataFrame:
    """Tabulate the samples in their input order."""
    result = view.result
    columns = {
        "p": result.p_values,
        view.count_heading: [view.count_factors(m) for m in result.is_significant],
    }
    if result.factor_p_values_tfce is not None:
        columns["With their clusters"] = [
            view.count_factors(m) for m in result.is_flagged
        ]
    columns["Largest z-score"] = _compute_largest_z_scores(result)
    if result.overall_size_z_scores is not None:
        columns["z-score of overall size"] = result.overall_size_z_scores
    columns["Typicality"] = result.typicalities
    return pd.DataFrame(columns, index=result.names.rename("Sample"))


def _format_samples_table(view: FactorView) -> pd.DataFrame:
    """Sort and round the table of the samples, for display."""
    table = _tabulate_samples(view).iloc[_sort_samples(view.result)]
    return table.assign(Typicality=table["Typicality"].map(wording.format_typicality))


def _tabulate_controls(controls: ControlSetup) -> pd.DataFrame:
    """Tabulate the range of each covariate, and the size of each category and site."""
    table = tabulate_variables(controls.variables).iloc[controls.used_indices]
    descriptions = []
    for _, column in table.items():
        if pd.api.types.is_numeric_dtype(column):
            low, median, high = map(
                format_number, np.quantile(column.astype(float), [0, 0.5, 1])
            )
            descriptions.append(f"{low} to {high}, median {median}")
        elif column.dtype.kind in "mM":
            descriptions.append(f"{column.min()} to {column.max()}")
        else:
            counts = column.value_counts(sort=False).items()
            descriptions.append(", ".join(f"{name}: {count}" for name, count in counts))
    return pd.DataFrame(
        {"In the controls": descriptions}, index=table.columns.rename("Variable")
    )


def _compute_largest_z_scores(result: DeviationResults) -> Array:
    """Return the z-score of each sample's most deviating factor."""
    z_scores = result.z_scores.reshape(len(result.names), -1)
    magnitudes = np.where(result.is_signed[0].ravel(), np.abs(z_scores), z_scores)
    return z_scores[np.arange(len(z_scores)), magnitudes.argmax(axis=1)]


def _sort_samples(result: DeviationResults) -> Array:
    """Return the samples' indices by p-value, and then by their largest z-score."""
    return np.lexsort([-np.abs(_compute_largest_z_scores(result)), result.p_values])


def _select_detailed_samples(result: DeviationResults) -> Array:
    if len(result.names) == 1:
        return np.zeros(1, dtype=int)
    order = _sort_samples(result)
    return order[result.deviates[order]][:_MAX_DETAILED_SAMPLES]


def draw_figures(result: DeviationResults) -> _Figures:
    """Draw the cohort's map, and the samples that the report details, by name."""
    view = make_view(result)
    figures = {}
    if len(result.names) > 1 and result.is_flagged.any():
        figures["cohort"] = _draw_counts(view)
    indices = _select_detailed_samples(result)
    # All the samples share one colour scale.
    limit = np.abs(_compute_largest_z_scores(result)[indices]).max(initial=0)
    for index in indices:
        figures |= _draw_sample(view, index, limit)
    return figures


def _draw_counts(view: FactorView) -> CaptionedFigure:
    result = view.result
    counts = result.deviation_counts
    value_map = ValueMap(
        values=counts,
        is_flagged=counts > 0,
        is_significant=None,
        limit=counts.max(),
        label="Samples",
        alpha=ALPHA,
        title=f"Deviations among {len(result.names):,} samples",
    )
    caption = f"How many samples deviate at each {view.data_type.factor_noun}"
    if result.factor_p_values_tfce is not None:
        caption += ", by itself or within a cluster"
    figure = view.draw_map(value_map, result.expected_points[0])
    return CaptionedFigure(figure=figure, caption=f"{caption}.")


def _draw_sample(view: FactorView, index: int, limit: float) -> _Figures:
    result = view.result
    name = wording.format_sample_name(result, index)
    figures = {}
    for figure_name, item in view.draw_comparison(index).items():
        caption = f"{name}: {item.caption}"
        if not result.deviates[index]:
            caption += " Every sample differs from the norm somewhat, by chance."
        figures[f"sample_{index}_{figure_name}"] = CaptionedFigure(item.figure, caption)
    if result.is_flagged[index].any():
        value_map = ValueMap(
            values=result.z_scores[index],
            is_flagged=result.is_flagged[index],
            is_significant=result.is_significant[index],
            limit=limit,
            label="z-score",
            alpha=ALPHA,
            title="Where the sample deviates",
        )
        figures[f"sample_{index}_map"] = CaptionedFigure(
            figure=view.draw_map(value_map, result.expected_points[index]),
            caption=f"{name}: the z-scores of its {view.data_type.factor_noun}s. "
            f"{view.map_caption}",
        )
    return figures


def build_page(result: DeviationResults) -> Page:
    """Assemble the sections that apply to a result."""
    view = make_view(result)
    figures = draw_figures(result)
    sections = []
    if len(result.names) > 1:
        sections.append(_build_cohort_section(view, figures))
    for index in _select_detailed_samples(result):
        sections.append(_build_sample_section(view, index, figures))
    notes = [Paragraph(note, is_warning=True) for note in _list_notes(result)]
    if notes:
        sections.insert(0, Section(heading="Warnings", blocks=notes))
    sections.append(_build_controls_section(result.controls))
    methods_paragraph = wording.describe_methods(result)
    references = ReferenceList(find_references(methods_paragraph))
    sections.append(Section("Methods", [Paragraph(methods_paragraph), references]))
    return Page(
        title=wording.describe_finding(result),
        introduction=wording.describe_main_results(result),
        sections=sections,
        is_highlighted=bool(result.deviates.any()),
    )


def _build_controls_section(controls: ControlSetup) -> Section:
    blocks: list[Block] = [
        Paragraph(wording.describe_controls(controls)),
        Paragraph(controls.input_description),
    ]
    table = _tabulate_controls(controls)
    if len(table):
        caption = "The norm is linear in each covariate, and holds within these ranges."
        blocks.append(Table(table, caption=caption))
    return Section(heading="The controls", blocks=blocks)


def _list_notes(result: DeviationResults) -> list[str]:
    control_notes = [f"In the controls: {note}" for note in result.controls.notes]
    return [*result.notes, *control_notes]


def _build_cohort_section(view: FactorView, figures: _Figures) -> Section:
    result = view.result
    blocks: list[Block] = [
        Table(
            _format_samples_table(view),
            caption="The samples, the most deviating first. Typicality is the "
            "proportion of controls that lie farther from the norm as a whole.",
        )
    ]
    if "cohort" in figures:
        blocks.append(FigureGrid([figures["cohort"]]))
        blocks.append(Table(view.tabulate_cohort(), caption="Where samples deviate."))
    if result.deviates.sum() > _MAX_DETAILED_SAMPLES:
        text = (
            f"The {_MAX_DETAILED_SAMPLES} samples that deviate most follow. For the "
            "report of any other, use "
        )
        blocks.append(Paragraph([text, InlineCode("result.select(name)"), "."]))
    return Section(heading="The cohort", blocks=blocks)


def _build_sample_section(view: FactorView, index: int, figures: _Figures) -> Section:
    result = view.result
    heading = "The sample and its norm"
    blocks: list[Block] = []
    if len(result.names) > 1:
        p_value = format_number(result.p_values[index])
        heading = f"{wording.format_sample_name(result, index)} (p = {p_value})"
        blocks.append(Paragraph(wording.describe_sample(result, index)))
    sample_figures = [
        item for name, item in figures.items() if name.startswith(f"sample_{index}_")
    ]
    blocks.append(FigureGrid(sample_figures))
    if result.is_flagged[index].any():
        blocks.append(Table(view.tabulate_sample(index), caption=view.table_caption))
    elif len(result.names) == 1:
        caption = "The sample's statistics."
        blocks.append(Table(_format_samples_table(view), caption=caption))
    return Section(heading=heading, blocks=blocks)


def format_summary(result: DeviationResults) -> str:
    """Return the report's main sentences, tables and warnings as plain text."""
    view = make_view(result)
    paragraphs = [
        wrap_text(wording.describe_finding(result)),
        wrap_text(wording.describe_main_results(result)),
    ]
    if len(result.names) > 1:
        paragraphs.append(format_table(_format_samples_table(view), "samples"))
    elif result.is_flagged.any():
        paragraphs.append(format_table(view.tabulate_sample(0), "findings"))
    paragraphs += [wrap_text(f"Warning: {note}") for note in _list_notes(result)]
    return "\n\n".join(paragraphs)
