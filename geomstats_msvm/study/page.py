"""A self-contained HTML page, made of a title and a list of sections.

This module knows nothing of the study that a page describes. All text is escaped, so
a user's labels and names are never interpreted as markup.
"""

from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd

from geomstats_msvm._extras import import_extra
from geomstats_msvm.inference.performance import Estimate
from geomstats_msvm.io.atomic_write import write_atomically
from geomstats_msvm.study.phrases import format_estimate_numbers, format_number
from geomstats_msvm.visualization.report import render_figure

# Enough for a figure to look sharp on a high-density screen.
_SCREEN_DPI = 170
# The default length at which a table is truncated on the page.
_MAX_TABLE_ROWS = 20


@dataclass(frozen=True)
class InlineCode:
    """A fragment of a paragraph that is set as code, such as a parameter's name."""

    text: str


@dataclass(frozen=True)
class Paragraph:
    """Plain text, or a sequence of text and code fragments."""

    text: str | Sequence[str | InlineCode]
    is_warning: bool = False


@dataclass(frozen=True, eq=False)
class Table:
    """A table with a caption, truncated to `max_rows` rows unless that is None.

    A cell that holds an `Estimate` is shown as its value and its interval.
    """

    data: pd.DataFrame
    caption: str
    max_rows: int | None = _MAX_TABLE_ROWS


@dataclass(frozen=True, eq=False)
class CaptionedFigure:
    """A Matplotlib figure with its caption."""

    figure: Any
    caption: str


@dataclass(frozen=True)
class FigureGrid:
    """Figures that are laid out side by side, as far as the window allows."""

    figures: Sequence[CaptionedFigure]


@dataclass(frozen=True)
class ReferenceList:
    """Bibliographic references."""

    references: Sequence[str]


@dataclass(frozen=True)
class Collapsible:
    """Blocks that are hidden until the reader clicks the `label`."""

    label: str
    blocks: Sequence[Block]


type Block = Paragraph | Table | FigureGrid | ReferenceList | Collapsible


@dataclass(frozen=True)
class Section:
    """A heading and the blocks under it, in order."""

    heading: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Page:
    """A title and one or more introductory paragraphs, followed by sections.

    With `is_highlighted`, the header is coloured to mark a significant result.
    """

    title: str
    introduction: str | Sequence[str]
    sections: Sequence[Section]
    is_highlighted: bool = False


def can_render_page() -> bool:
    """Return whether the libraries of the ``report`` extra are installed."""
    return all(find_spec(library) for library in ("jinja2", "matplotlib"))


def render_page(page: Page, *, is_standalone: bool) -> str:
    """Return the page as an HTML document, or as a fragment for a notebook."""
    jinja2 = import_extra("jinja2")
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters["format_number"] = format_number
    environment.filters["format_estimate_numbers"] = format_estimate_numbers
    environment.filters["encode_png"] = _encode_png
    environment.tests["instance_of"] = isinstance
    template_path = files(__package__) / "page.html.jinja"
    template = environment.from_string(template_path.read_text("utf-8"))
    return template.render(
        page=page,
        is_standalone=is_standalone,
        Collapsible=Collapsible,
        Estimate=Estimate,
        FigureGrid=FigureGrid,
        Paragraph=Paragraph,
        ReferenceList=ReferenceList,
        Table=Table,
    )


def save_page(build_page: Callable[[], Page], path: Path) -> Path:
    """Write a page to `path`. If that fails, an existing file is left intact.

    `build_page` draws the figures, which is slow, so it is called only after `path`
    and the ``report`` extra have been checked.
    """
    if path.suffix.lower() not in (".html", ".htm"):
        raise ValueError(
            f"path must end in .html; got {str(path)!r}. To write the figures and "
            "tables to separate files, use export."
        )
    import_extra("jinja2")
    document = render_page(build_page(), is_standalone=True)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(document, encoding="utf-8")
    return path


def _encode_png(figure: Any) -> str:
    png_bytes = render_figure(figure, figure_format="png", dpi=_SCREEN_DPI)
    return b64encode(png_bytes).decode()
