"""Measure whether each p-value, probability, interval and typicality is calibrated.

    python tests/benchmarks/calibration.py [TABLE ...] [--studies N] [--write]

This prints the named tables, or all of them. With --write it also replaces their
sections in docs/error-rates.md. The modules of calibration_tables define the tables.

Each cell is cached when it is complete, so an interrupted run continues. The cache does
not detect changes in the code: after one, pass --refresh.
"""

import importlib
import json
import pkgutil
import re
import sys
import time
from itertools import product
from pathlib import Path
from tempfile import gettempdir

import calibration_tables
from calibration_runner import format_section, measure_cell
from common import DEFAULT_DATA_DIRECTORY, make_parser

PAGE_PATH = Path(__file__).resolve().parents[2] / "docs" / "error-rates.md"
DEFAULT_CACHE_DIRECTORY = Path(gettempdir()) / "geomstats-msvm-calibration"
# A table that the page does not have yet is inserted before this heading.
FIRST_HEADING_AFTER_TABLES = "## Power"


def load_tables():
    """Return the ``TABLES`` of all the modules of `calibration_tables`, by name."""
    tables = {}
    for module_info in pkgutil.iter_modules(calibration_tables.__path__):
        module = importlib.import_module(f"calibration_tables.{module_info.name}")
        tables.update({table.name: table for table in module.TABLES})
    return tables


def measure_table(table, options):
    """Return the means of each (design, noise), measuring those not in the cache."""
    n_studies = options.studies or table.n_studies
    cache_path = options.cache / f"{table.name}-{n_studies}.json"
    cache = {}
    if cache_path.exists() and not options.refresh:
        cache = json.loads(cache_path.read_text())

    means_by_cell = {}
    for design_label, noise_name in product(table.designs, table.noise_names):
        cache_key = f"{design_label}; {noise_name}"
        if cache.get(cache_key, {}).keys() != table.quantities.keys():
            start_time = time.process_time()
            cache[cache_key] = measure_cell(
                table, design_label, noise_name, n_studies, options.data
            )
            cache_path.write_text(json.dumps(cache, indent=1))
            seconds = time.process_time() - start_time
            print(f"{table.name}: {cache_key}: {seconds:.0f} s", file=sys.stderr)
        means_by_cell[design_label, noise_name] = cache[cache_key]
    return means_by_cell


def replace_section(page_text, section_text):
    """Replace the section of the same second-level heading, or else insert it."""
    sections = re.split(r"^(?=## )", page_text, flags=re.MULTILINE)
    headings = [section.partition("\n")[0] for section in sections]
    heading = section_text.partition("\n")[0]
    if heading in headings:
        sections[headings.index(heading)] = f"{section_text}\n\n"
    else:
        sections.insert(
            headings.index(FIRST_HEADING_AFTER_TABLES), f"{section_text}\n\n"
        )
    return "".join(sections)


def main():
    tables = load_tables()
    parser = make_parser(__doc__)
    parser.add_argument("tables", nargs="*", choices=list(tables))
    parser.add_argument("--studies", type=int, help="the number in each cell")
    parser.add_argument("--write", action="store_true", help="update the page")
    parser.add_argument("--refresh", action="store_true", help="ignore cached cells")
    parser.add_argument("--cache", type=Path, default=DEFAULT_CACHE_DIRECTORY)
    parser.add_argument("--data", type=Path, default=DEFAULT_DATA_DIRECTORY)
    options = parser.parse_args()
    if options.write and options.studies:
        parser.error("--write needs each table's own number of studies, not --studies.")

    options.cache.mkdir(parents=True, exist_ok=True)
    for name in options.tables or tables:
        section_text = format_section(
            tables[name], measure_table(tables[name], options)
        )
        print(section_text, end="\n\n", flush=True)
        if options.write:
            page_text = replace_section(PAGE_PATH.read_text("utf-8"), section_text)
            PAGE_PATH.write_text(page_text, "utf-8")


if __name__ == "__main__":
    main()
