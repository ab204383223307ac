"""The description of a calibration table, and its measurement and formatting."""

import warnings
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from calibration_studies import STANDARD_DESIGNS, get_noise

ALPHA = 0.05
N_PERMUTATIONS = 99


class Quantity(NamedTuple):
    """A number that is averaged over the studies, and its acceptable range."""

    label: str
    low: float = -np.inf
    high: float = np.inf
    #: A fraction is printed as a percentage, and any other number with two decimals.
    is_fraction: bool = True


def make_error_rate(label):
    """Describe how often a test at the level `ALPHA` makes a false finding."""
    return Quantity(label, high=0.08)


def make_coverage(label):
    """Describe how often a 95% interval contains the true value."""
    return Quantity(label, low=0.92)


@dataclass(frozen=True, kw_only=True)
class Table:
    """Quantities that are measured in each design and noise.

    To register a table, list it in ``TABLES`` in any module of ``calibration_tables``.
    """

    #: The table's name on the command line.
    name: str
    #: The heading of its section, and the Markdown text that states the method.
    title: str
    description: str
    #: ``measure(design, noise, rng)`` simulates and analyses one study. It returns a
    #: number for each key of `quantities`. NaN, or a missing key, is not averaged.
    measure: Callable
    quantities: dict[str, Quantity]
    #: What `measure` receives as its design, by label. It may be any object.
    designs: dict = field(default_factory=lambda: STANDARD_DESIGNS)
    #: The names of the noises under each subheading. Of several, the worst is printed.
    noises: dict[str, tuple[str, ...]] = field(
        default_factory=lambda: {
            "Gaussian noise": ("Gaussian",),
            "Real noise, from hippocampi": ("hippocampi",),
        }
    )
    n_studies: int = 400

    @property
    def noise_names(self):
        return [name for names in self.noises.values() for name in names]


def measure_cell(table, design_label, noise_name, n_studies, data_directory=None):
    """Return each quantity's mean over seeded studies of one design and noise."""
    design = table.designs[design_label]
    noise = get_noise(noise_name, data_directory)
    cell_seed = zlib.crc32(f"{design_label} {noise_name}".encode())
    with warnings.catch_warnings():
        # Heavy tails produce outliers, which the analyses rightly report.
        warnings.simplefilter("ignore", UserWarning)
        records = [
            table.measure(design, noise, np.random.default_rng([cell_seed, index]))
            for index in range(n_studies)
        ]
    values = pd.DataFrame(records, columns=list(table.quantities), dtype=float)
    return values.mean().to_dict()


def compute_excess(quantity, value):
    """Return how far `value` lies outside its range. It is negative inside."""
    return max(quantity.low - value, value - quantity.high)


def format_section(table, means_by_cell):
    """Format a table as Markdown. `means_by_cell` maps (design, noise) to the means."""
    paragraphs = [f"## {table.title}", table.description.strip()]
    for subheading, noise_names in table.noises.items():
        columns = {
            design_label: {
                quantity.label: _format_worst(
                    quantity,
                    [means_by_cell[design_label, name][key] for name in noise_names],
                )
                for key, quantity in table.quantities.items()
            }
            for design_label in table.designs
        }
        cells = pd.DataFrame(columns).rename_axis("Quantity")
        if len(table.designs) > max(len(table.quantities), len(STANDARD_DESIGNS)):
            cells = cells.T.rename_axis("Design")
        if len(table.noises) > 1:
            paragraphs.append(f"### {subheading}")
        paragraphs.append(_format_markdown(cells))
    return "\n\n".join(paragraphs)


def _format_worst(quantity, values):
    """Format the value that is nearest to failing, in bold if it fails."""
    worst_value = max(values, key=lambda value: compute_excess(quantity, value))
    if np.isnan(worst_value):
        return ""
    text = f"{worst_value:.1%}" if quantity.is_fraction else f"{worst_value:z.2f}"
    return f"**{text}**" if compute_excess(quantity, worst_value) > 0 else text


def _format_markdown(cells):
    rows = [[cells.index.name, *cells.columns], *cells.itertuples()]
    lines = [f"| {' | '.join(row)} |" for row in rows]
    lines.insert(1, "|---|" + "--:|" * len(cells.columns))
    return "\n".join(lines)
