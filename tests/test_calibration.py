"""A small, seeded run of the calibration benchmark."""

import importlib
from pathlib import Path

import numpy as np
import pytest

import geomstats_msvm as gm

BENCHMARK_DIRECTORY = Path(__file__).with_name("benchmarks")


@pytest.fixture
def import_benchmark(monkeypatch):
    """Return a function that imports a module as the benchmarks import each other."""
    monkeypatch.syspath_prepend(BENCHMARK_DIRECTORY)
    return importlib.import_module


def test_measure_cell_finds_means_calibrated_with_all_nuisance_effects(
    import_benchmark,
):
    table = import_benchmark("calibration").load_tables()["means"]
    measure_cell = import_benchmark("calibration_runner").measure_cell
    rates = measure_cell(table, "All three", "Gaussian", n_studies=20)
    # A true 5% exceeds 3 of 20 studies once in 60 seeds.
    assert max(rates["mean"], rates["factor"], rates["fdr"]) <= 0.15
    assert min(rates["distance"], rates["variance"]) >= 0.85
    assert rates["uncorrected"] == pytest.approx(0.05, abs=0.012)


@pytest.mark.parametrize("table_name", ["effects", "covariances", "terms"])
def test_table_measures_each_of_its_quantities(import_benchmark, table_name):
    table = import_benchmark("calibration").load_tables()[table_name]
    measure_cell = import_benchmark("calibration_runner").measure_cell
    means = measure_cell(table, list(table.designs)[-1], "Gaussian", n_studies=1)
    assert all(value >= 0 for value in means.values())


@pytest.mark.parametrize("shift", [0, 1])
def test_is_direction_significant_agrees_with_direction_test(import_benchmark, shift):
    studies = import_benchmark("calibration_studies")
    tables = import_benchmark("calibration_tables.direction")
    study = studies.Design(class_sizes=(3, 9), std_ratio=1).simulate(
        studies.draw_gaussian_noise, np.random.default_rng(0), shift=shift
    )
    model = gm.GeodesicMeanDifference()
    result = gm.direction_permutation_test(model, study.X, study.y, 19, random_state=0)
    is_significant = tables.is_direction_significant(model, study, random_state=0)
    assert is_significant == (result.p_value <= 0.05) == bool(shift)


def test_format_section_prints_worst_noise_and_marks_failures(import_benchmark):
    runner = import_benchmark("calibration_runner")
    table = runner.Table(
        name="example",
        title="Example",
        description="The method.",
        measure=None,
        quantities={
            "error": runner.make_error_rate("Errors"),
            "coverage": runner.make_coverage("Coverage"),
        },
        designs={"Sites": None},
        noises={"Any noise": ("first", "second")},
    )
    means_by_cell = {
        ("Sites", "first"): {"error": 0.09, "coverage": 0.99},
        ("Sites", "second"): {"error": 0.05, "coverage": 0.93},
    }
    section = runner.format_section(table, means_by_cell)
    assert section.endswith("| Errors | **9.0%** |\n| Coverage | 93.0% |")

    replace_section = import_benchmark("calibration").replace_section
    expected_page = f"# Page\n\n{section}\n\n## Power\n"
    assert replace_section("# Page\n\n## Power\n", section) == expected_page
    stale_page = "# Page\n\n## Example\n\n### Old\n\n## Power\n"
    assert replace_section(stale_page, section) == expected_page
