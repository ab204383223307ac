"""The methods that turn the result of any study into text, a page or files."""

from abc import ABC, abstractmethod
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from geomstats_msvm.study.export import export_report
from geomstats_msvm.study.page import (
    CaptionedFigure,
    Page,
    can_render_page,
    render_page,
    save_page,
)
from geomstats_msvm.study.references import append_references


class Reportable(ABC):
    """A result that prints as its summary, and that a notebook shows as its report."""

    @property
    @abstractmethod
    def finding(self) -> str:
        """The sentence that opens the report."""

    @abstractmethod
    def summary(self) -> str:
        """Return the finding, the main tables and any warnings, as plain text."""

    @abstractmethod
    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the report's tables by name, neither truncated nor rounded."""

    @abstractmethod
    def _describe_methods(self) -> str:
        """Return the methods paragraph, without its references."""

    @abstractmethod
    def _draw_figures(self) -> dict[str, CaptionedFigure]:
        """Draw the report's figures, by name."""

    @abstractmethod
    def _build_page(self) -> Page:
        """Assemble the report's sections."""

    def methods(self) -> str:
        """Return a methods paragraph with the settings, versions and references."""
        return append_references(self._describe_methods())

    def figures(self) -> dict[str, Any]:
        """Draw the report's Matplotlib figures, by name, with the ``plot`` extra."""
        return {name: item.figure for name, item in self._draw_figures().items()}

    def save(self, path: str | PathLike) -> Path:
        """Write the report, as one HTML file that needs no network.

        This needs the ``report`` extra.

        Parameters
        ----------
        path : path-like
            A file name that ends in ``.html``.

        Returns
        -------
        path : pathlib.Path
        """
        return save_page(self._build_page, Path(path).expanduser())

    def export(self, folder: str | PathLike, figure_format: str = "pdf") -> list[Path]:
        """Write each figure, each table as CSV, and the methods to separate files.

        The files are recorded in ``export_checksums.txt``. A later export to the same
        directory overwrites or deletes those that are unmodified, and no other file.

        Parameters
        ----------
        folder : path-like
            The output directory, which is created if it does not exist.
        figure_format : str
            Any that Matplotlib writes, such as ``"svg"``, ``"png"`` or ``"tiff"``.

        Returns
        -------
        paths : list of pathlib.Path
            The figures, the tables and the methods.

        Raises
        ------
        FileExistsError
            If any other file would be overwritten. Nothing is written in that case.
        """
        return export_report(
            Path(folder).expanduser(),
            figures=self.figures(),
            tables=self.tables(),
            methods_text=self.methods(),
            figure_format=figure_format,
        )

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str | None:
        # If this returns None, a notebook displays the summary instead.
        if not can_render_page():
            return None
        return render_page(self._build_page(), is_standalone=False)
