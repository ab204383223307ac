"""Timing, tables and command-line options that the benchmarks share."""

import argparse
import time
from pathlib import Path

import numpy as np

DEFAULT_DATA_DIRECTORY = Path(__file__).resolve().parents[3] / "shared" / "data"

# After a call, OpenBLAS's threads busy-wait for about this long and slow the next one.
BLAS_IDLE_SECONDS = 0.12


def make_parser(module_docstring, requires_data=False):
    """Return a parser whose help text is the benchmark's docstring."""
    parser = argparse.ArgumentParser(
        description=module_docstring, formatter_class=argparse.RawTextHelpFormatter
    )
    if requires_data:
        parser.add_argument(
            "data_directory", type=Path, help="the directory of the stored data sets"
        )
    return parser


def measure_seconds(call, clock=time.process_time):
    """Return the duration of one call, which takes no arguments."""
    start_time = clock()
    call()
    return clock() - start_time


def measure_best_seconds(call_by_name, n_runs, clock=time.process_time):
    """Return each call's shortest duration, by name.

    The calls are interleaved, so that a load on the machine slows all of them alike.
    """
    best_seconds = dict.fromkeys(call_by_name, np.inf)
    for _ in range(n_runs):
        for name, call in call_by_name.items():
            time.sleep(BLAS_IDLE_SECONDS)
            best_seconds[name] = min(best_seconds[name], measure_seconds(call, clock))
    return best_seconds


def print_row(cells):
    """Print one row of a Markdown table."""
    print("|", " | ".join(str(cell) for cell in cells), "|", flush=True)


def print_header(column_names):
    """Print the header of a Markdown table."""
    print()
    print_row(column_names)
    print("|---" * len(column_names) + "|")


def print_table(title, table, decimals=3):
    """Print a DataFrame of numbers as a Markdown table, with NaN as an empty cell."""
    print_header([title, *table.columns])
    for row_name, row in table.iterrows():
        cells = ["" if np.isnan(value) else f"{value:.{decimals}f}" for value in row]
        print_row([row_name, *cells])
