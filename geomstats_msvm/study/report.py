"""The sections of a group comparison's report, and what each one holds."""

from collections.abc import Iterable

import pandas as pd

from geomstats_msvm.study import methods, wording
from geomstats_msvm.study.data_types.base import DataType
from geomstats_msvm.study.dispersion import describe_dispersion
from geomstats_msvm.study.factor_map import FactorMap
from geomstats_msvm.study.figures import draw_figures
from geomstats_msvm.study.page import (
    Block,
    CaptionedFigure,
    Collapsible,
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
from geomstats_msvm.study.results import ComparisonResults
from geomstats_msvm.study.study_results import StudyResults
from geomstats_msvm.study.tables import (
    get_pair_table_name,
    get_predictor_name,
    make_display_tables,
)
from geomstats_msvm.study.terms import Interaction

type _Tables = dict[str, pd.DataFrame]
type _Figures = dict[str, CaptionedFigure]


def build_report_page(study: ComparisonResults) -> Page:
    """Assemble the sections that apply to a study."""
    tables = make_display_tables(study)
    figures = draw_figures(study)
    sections = [
        _build_samples_section(study, tables, figures),
        _build_tests_section(study, tables, figures),
    ]
    if study.interaction is not None and "levels" in tables:
        sections.append(_build_levels_section(study.interaction, tables, figures))
    if "means" in figures:
        sections.append(_build_differences_section(study, figures))
    if study.map is not None:
        data_type = study.setup.data_type
        heading = (
            "Where they differ" if study.differs else f"Each {data_type.factor_noun}"
        )
        map_blocks = build_map_blocks(data_type, study.map, tables, figures)
        sections.append(Section(heading=heading, blocks=map_blocks))
    if "volume_tests" in tables:
        sections.append(_build_volume_section(study, tables))
    sections.append(_build_dispersion_section(study, tables))
    sections.append(_build_performance_section(study, tables, figures))
    sections.append(build_methods_section(methods.describe_methods(study)))
    return Page(
        title=wording.describe_finding(study),
        introduction=wording.describe_main_results(study),
        sections=sections,
        is_highlighted=study.differs,
    )


def select_figures(figures: _Figures, names: Iterable[str]) -> FigureGrid:
    """Return a grid of those of the named figures that were drawn."""
    return FigureGrid([figures[name] for name in names if name in figures])


def _build_samples_section(
    study: ComparisonResults, tables: _Tables, figures: _Figures
) -> Section:
    blocks: list[Block] = [
        Paragraph(wording.describe_samples(study)),
        Table(tables["classes"], caption="The size of each class.", max_rows=None),
    ]
    if "covariates_by_class" in tables:
        first_class, second_class = study.pair
        covariates_caption = (
            "The variables in each class, where each subject counts once. The "
            f"standardised difference is from {first_class} to {second_class}, in "
            "pooled standard deviations."
        )
        blocks.append(
            Table(tables["covariates_by_class"], covariates_caption, max_rows=None)
        )
    blocks += build_screening_blocks(study, tables)
    blocks.append(select_figures(figures, ["axes", "axis_1", "axis_2"]))
    return Section(heading="Samples", blocks=blocks)


def build_screening_blocks(study: StudyResults, tables: _Tables) -> list[Block]:
    """Return the flagged samples, or a sentence that there are none, and the notes."""
    blocks: list[Block] = []
    if len(tables["flagged"]):
        instructions: list[str | InlineCode] = [
            "Check each flagged sample against its source. Correct it, or name it in ",
            InlineCode("exclude"),
            ".",
        ]
        if len(study.screening.duplicates):
            instructions.append(" A duplicate inflates the accuracy and the evidence.")
        blocks.append(Paragraph(instructions, is_warning=True))
        caption = "Flagged samples. An excluded one takes no part in tests or fits."
        blocks.append(Table(tables["flagged"], caption=caption))
    else:
        blocks.append(Paragraph(study.screening.summary()))
    blocks.extend(Paragraph(note, is_warning=True) for note in study.notes)
    return blocks


def build_term_table_block(tables: _Tables) -> Table:
    """Return the table of terms with its caption."""
    terms_caption = (
        "Each term is adjusted for those that do not contain it, and is tested over "
        "its independent sampling units. The explained variance is R² corrected for "
        "chance, with a 95% interval. The p-values come from sign flips, and not from "
        "F, which assumes equal variances."
    )
    return Table(tables["terms"], caption=terms_caption, max_rows=None)


def _build_tests_section(
    study: ComparisonResults, tables: _Tables, figures: _Figures
) -> Section:
    blocks: list[Block] = [build_term_table_block(tables)]
    pairs_caption = (
        "The distance between two class means, corrected for chance, with a 95% "
        "interval. Noise alone separates sample means, so the uncorrected distance is "
        "too large. The p-values are family-wise."
    )
    blocks.append(Table(tables[get_pair_table_name(study)], caption=pairs_caption))
    blocks.append(select_figures(figures, ["permutations"]))
    return Section(heading="Whether the means differ", blocks=blocks)


def _build_levels_section(
    interaction: Interaction, tables: _Tables, figures: _Figures
) -> Section:
    caption = (
        "The classes compared within each level, with distances that are corrected for "
        "chance, their 95% intervals and family-wise p-values. A difference at one "
        "level and none at another does not by itself show a change."
    )
    figure_names = [name for name in figures if name.startswith("level_")]
    return Section(
        heading=f"The difference by {interaction.variable}",
        blocks=[
            Paragraph(wording.describe_interaction(interaction)),
            Table(tables["levels"], caption=caption),
            select_figures(figures, figure_names),
        ],
    )


def _build_differences_section(study: ComparisonResults, figures: _Figures) -> Section:
    blocks: list[Block] = []
    if len(study.performance.classes) > 2:
        first_class, second_class = study.pair
        pair_text = (
            f"The figures compare {first_class} with {second_class}, the pair whose "
            "means differ most for their sizes. To draw another pair, pass it as "
        )
        blocks.append(Paragraph([pair_text, InlineCode("classes"), "."]))
    figure_grid = select_figures(
        figures, ["means", "direction", "means_fa", "means_md"]
    )
    if study.differs:
        return Section(heading="How they differ", blocks=[*blocks, figure_grid])
    noise_text = (
        "Any two sets of samples have different means, and every classifier has a "
        "direction. With no evidence of a difference, these figures may show only "
        "noise."
    )
    blocks.append(Paragraph(noise_text))
    blocks.append(Collapsible(label="Show them anyway", blocks=[figure_grid]))
    return Section(heading="The class means", blocks=blocks)


def build_map_blocks(
    data_type: DataType, factor_map: FactorMap, tables: _Tables, figures: _Figures
) -> list[Block]:
    """Return the sentence, the figure and the tables of a map."""
    map_text = wording.describe_map(data_type, factor_map)
    if "map" not in figures:
        min_p_value = format_number(factor_map.p_values.min())
        map_text += (
            f" The smallest corrected p-value is {min_p_value}, so there is no map to "
            "show."
        )
    blocks: list[Block] = [Paragraph(map_text), select_figures(figures, ["map"])]
    if len(tables["findings"]):
        findings_caption = data_type.make_findings_table(factor_map).caption
        blocks.append(Table(tables["findings"], caption=findings_caption))
    cluster_table = data_type.make_cluster_table(factor_map)
    if cluster_table is not None:
        blocks.append(Table(tables["clusters"], caption=cluster_table.caption))
    if "objects" in tables:
        objects_caption = "A test of each as a whole, corrected for their number."
        blocks.append(Table(tables["objects"], caption=objects_caption))
    return blocks


def _build_volume_section(study: ComparisonResults, tables: _Tables) -> Section:
    caption = (
        "The volume inside each model's implied surface, before alignment, in "
        f"{study.setup.data_type.volume_unit}. The means are adjusted as the test of "
        "shape is, and the change has a 95% interval. This is a separate test, whose "
        "p-values are corrected for the number of objects."
    )
    return Section(
        heading="Volume", blocks=[Table(tables["volume_tests"], caption=caption)]
    )


def _build_dispersion_section(study: ComparisonResults, tables: _Tables) -> Section:
    caption = (
        "The mean squared distance of a sample from its class mean, with a 95% "
        "interval, adjusted for any covariates and groups."
    )
    blocks: list[Block] = [
        Paragraph(describe_dispersion(study.dispersion)),
        Table(tables["dispersions"], caption=caption, max_rows=None),
    ]
    if "dispersion_pairs" in tables:
        pairs_caption = (
            "The second class's variance divided by the first's. The p-values are "
            "family-wise."
        )
        blocks.append(Table(tables["dispersion_pairs"], caption=pairs_caption))
    return Section(heading="Whether one class is more variable", blocks=blocks)


def _build_performance_section(
    study: ComparisonResults, tables: _Tables, figures: _Figures
) -> Section:
    predictor_name = get_predictor_name(study)
    predictor_text: list[str | InlineCode] = [
        f"{predictor_name} is the classifier behind ",
        InlineCode("predict"),
        ", the figures below and the accuracy at the top. The other two are for "
        "comparison, in the same folds.",
    ]
    blocks: list[Block] = [
        Paragraph(predictor_text),
        _build_performance_table(study, tables["performance"]),
    ]
    if "sensitivities" in tables:
        caption = f"Each class against the others, for {predictor_name}."
        blocks.append(Table(tables["sensitivities"], caption=caption))
    if "sites" in tables:
        sites_caption = "The balanced accuracy on each group's samples."
        blocks.append(Table(tables["sites"], caption=sites_caption))
    blocks.append(select_figures(figures, ["scores", "roc"]))
    confusion_caption = (
        "The number of held-out samples by true class (row) and predicted class "
        "(column)."
    )
    if study.performance.n_repeats > 1:
        confusion_caption += (
            " This table and the figure of scores show the first of "
            f"{study.performance.n_repeats} repeats, and the estimates average all."
        )
    confusion_table = Table(tables["confusion"], confusion_caption, max_rows=None)
    blocks.append(Collapsible(label="Confusion matrix", blocks=[confusion_table]))
    return Section(heading="Classification of held-out samples", blocks=blocks)


def _build_performance_table(study: ComparisonResults, table: pd.DataFrame) -> Table:
    """Append the values that are expected by chance to the classifiers' estimates."""
    performance = study.performance
    chance_values = {
        "Balanced accuracy": f"{1 / len(performance.classes):.2f}",
        "AUC": "0.50",
    }
    chance_row = pd.DataFrame(chance_values, index=["Chance"])
    caption = f"Performance for {performance.target}, with 95% intervals."
    if performance.positive_class is not None:
        caption += f" The positive class is {performance.positive_class}."
    if study.setup.variables.n_timepoints is not None:
        caption += (
            " A classifier can still use the greater noise of a shorter recording, if "
            "the classes differ in their numbers of time points."
        )
    return Table(pd.concat([table, chance_row]).rename_axis("Classifier"), caption)


def build_methods_section(methods_paragraph: str) -> Section:
    """Return a methods paragraph, followed by the references that it cites."""
    references = find_references(methods_paragraph)
    return Section(
        heading="Methods",
        blocks=[Paragraph(methods_paragraph), ReferenceList(references)],
    )
