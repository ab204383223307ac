"""The report is self-contained, escapes users' text, and claims only what is tested."""

import re
import sys
from functools import partial
from html.parser import HTMLParser

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from geomstats.geometry.hypersphere import Hypersphere
from geomstats.geometry.nfold_manifold import NFoldManifold
from numpy.testing import assert_allclose
from study_helpers import run_study

import geomstats_msvm as gm
from geomstats_msvm.inference.performance import Estimate
from geomstats_msvm.study.page import (
    Collapsible,
    InlineCode,
    Page,
    Paragraph,
    ReferenceList,
    Section,
    Table,
    render_page,
)

LABELS_WITH_MARKUP = ["-/- <b>mice</b>", "=A1 & $\\frac{$"]
STANDARD_FIGURES = {
    "scores",
    "roc",
    "permutations",
    "means",
    "direction",
    "map",
    "axes",
    "axis_1",
    "axis_2",
}


class ParsedPage(HTMLParser):
    def __init__(self, html_source):
        super().__init__()
        self.tags = []
        self.links = []
        self.text = ""
        self.feed(html_source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for key, value in attributes if key in ("src", "href")]

    def handle_data(self, text):
        self.text += text


@pytest.fixture(scope="module")
def markup_study():
    """A study whose labels, sample names and column names all contain markup."""
    X, y = gm.make_gaussian_classes((12, 12), 3, gap=3, random_state=0)
    sample_names = [f"<i>{index}</i>" for index in range(24)]
    table = pd.DataFrame(X, index=sample_names, columns=["<u>a</u>", "$\\b{$", "@c"])
    covariates = {"<s>age</s>": np.arange(24) % 5}
    return run_study(table, np.array(LABELS_WITH_MARKUP)[y], covariates=covariates)


def test_render_page_escapes_every_block_and_truncates_tables():
    markup = "<b>text</b>"
    cells = [markup, Estimate(value=0.5, low=0.25, high=0.75), "third row"]
    table_data = pd.DataFrame(
        {markup: cells}, index=pd.Index([markup] * 3, name=markup)
    )
    blocks = [
        Paragraph([markup, InlineCode(markup)], is_warning=True),
        Collapsible(label=markup, blocks=[Table(table_data, markup, max_rows=2)]),
        ReferenceList([markup]),
    ]
    page = Page(title=markup, introduction=markup, sections=[Section(markup, blocks)])

    parsed_page = ParsedPage(render_page(page, is_standalone=False))

    assert "b" not in parsed_page.tags
    assert parsed_page.text.count(markup) == 13
    assert "0.50 (0.25 to 0.75)" in parsed_page.text
    assert "the first 2 of 3 rows" in parsed_page.text
    assert "third row" not in parsed_page.text


def test_group_comparison_save_embeds_figures_and_escapes_labels(
    markup_study, tmp_path
):
    open_figures = plt.get_fignums()
    report_path = markup_study.save(tmp_path / "report.html")
    page = ParsedPage(report_path.read_text("utf-8"))
    assert plt.get_fignums() == open_figures
    assert len(page.links) == len(STANDARD_FIGURES)
    assert all(link.startswith("data:image/png") for link in page.links)
    assert not {"b", "i", "u", "s", "script", "link"} & set(page.tags)
    expected_texts = [markup_study.finding, "<u>a</u>", "<s>age</s>", "seed was 0"]
    for expected_text in expected_texts + LABELS_WITH_MARKUP:
        assert expected_text in page.text


def test_group_comparison_methods_lists_reference_for_every_citation(markup_study):
    paragraph, *references = markup_study.methods().split("\n\n")
    cited_works = set(re.findall(r"(\w+)(?: et al\.| and \w+)?, (\d{4})", paragraph))
    listed_works = {
        re.match(r"(\w+).*?\((\d{4})\)", reference).groups() for reference in references
    }
    assert cited_works == listed_works


def test_group_comparison_export_writes_figures_and_escapes_formulas(
    markup_study, tmp_path
):
    output_directory = tmp_path / "results"
    written_paths = markup_study.export(output_directory, "svg")
    figure_names = {path.stem for path in written_paths if path.suffix == ".svg"}
    assert figure_names == STANDARD_FIGURES

    score_table = pd.read_csv(output_directory / "scores.csv")
    assert set(score_table["Class"]) == {f"'{label}" for label in LABELS_WITH_MARKUP}
    assert_allclose(score_table["Score"], markup_study.performance.scores)
    confusion_table = pd.read_csv(output_directory / "confusion.csv", index_col=0)
    for label in [*confusion_table.index, *confusion_table.columns]:
        assert label.startswith("'")


def test_group_comparison_marks_figures_as_noise_without_difference():
    X, y = gm.make_gaussian_classes((12, 12), 20, gap=0, random_state=1)
    study = run_study(X, y)
    figures = study.figures()
    html_fragment = study._repr_html_()
    assert "map" not in figures
    assert "no map to show" in html_fragment
    for figure_name in ("means", "direction"):
        figure_title = figures[figure_name].get_suptitle()
        assert figure_title.startswith("No evidence of a difference")
    assert "<html" not in html_fragment
    assert "Show them anyway" in html_fragment


def test_group_comparison_save_rejects_other_suffix_and_names_missing_extra(
    markup_study, tmp_path, monkeypatch
):
    with pytest.raises(ValueError, match="must end in .html"):
        markup_study.save(tmp_path / "report.pdf")
    for module_name in ("jinja2", "matplotlib.figure"):
        monkeypatch.setitem(sys.modules, module_name, None)
    with pytest.raises(ImportError, match="the 'report' extra"):
        markup_study.save(tmp_path / "report.html")
    assert not list(tmp_path.iterdir())


def make_landmark_data(dim, has_size):
    rng = np.random.default_rng(0)
    y = np.arange(24) // 12
    X = rng.normal(size=(8, dim)) + rng.normal(0, 0.02, (24, 8, dim))
    X[y == 1, 2] += 0.3
    X[3, 5] = np.nan
    return X, y, gm.shape_space(8, dim, has_size)


def make_sphere_product_data():
    X, y = gm.make_sphere_classes((12, 12), 6, 0.8, n_informative=1, random_state=1)
    return X, y, NFoldManifold(Hypersphere(2), 6)


def make_single_sphere_data():
    X, y, _ = make_sphere_product_data()
    return X[:, 0], y, Hypersphere(2)


def make_tensor_data():
    population, y, _ = gm.make_tensor_fields(
        (10, 10), (10, 10, 4), angle=40, random_state=0
    )
    return population, y, None


@pytest.mark.parametrize(
    ("make_data", "expected_figures", "expected_first_finding"),
    [
        (partial(make_landmark_data, dim=2, has_size=False), STANDARD_FIGURES, 3),
        (partial(make_landmark_data, dim=3, has_size=True), STANDARD_FIGURES, 3),
        (make_sphere_product_data, STANDARD_FIGURES, 0),
        (make_single_sphere_data, STANDARD_FIGURES - {"map"}, None),
        (make_tensor_data, STANDARD_FIGURES | {"means_fa", "means_md"}, 1),
    ],
)
def test_group_comparison_has_figures_and_findings_for_each_data_type(
    make_data, expected_figures, expected_first_finding
):
    X, y, space = make_data()
    study = run_study(X, y, space)
    assert ParsedPage(study._repr_html_()).tags.count("figure") == len(expected_figures)
    if expected_first_finding is not None:
        assert study.tables()["findings"].index[0] == expected_first_finding
