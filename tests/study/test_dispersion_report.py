"""What a group comparison says about the classes' dispersions."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import geomstats_msvm as gm
from geomstats_msvm.inference.performance import Estimate
from geomstats_msvm.study.dispersion import (
    describe_dispersion,
    describe_dispersion_findings,
    describe_dispersion_method,
    make_dispersion_tables,
)


@pytest.fixture(scope="module")
def dispersion():
    y = np.repeat(["a", "b", "c"], 10)
    X = np.tile(np.random.default_rng(0).normal(size=(10, 30)), (3, 1))
    X *= np.repeat([2, 1, 2], 10)[:, None]
    X[y == "c"] *= -1.05
    return gm.compare_dispersions(None, X, y, 99, random_state=0)


def test_describe_dispersion_names_most_and_least_variable_class(dispersion):
    assert describe_dispersion(dispersion) == (
        "The classes differ in variability (p < 0.01): the variance of class c is 4.41 "
        "times that of class b."
    )
    assert "no evidence" in describe_dispersion(replace(dispersion, p_value=0.3))
    variances = dispersion.variances.mul([1, 0, 1], axis=0)
    text = describe_dispersion(replace(dispersion, variances=variances))
    assert text.endswith("the samples of class b do not vary.")


@pytest.mark.parametrize(
    ("p_value", "means_differ", "lowest_accuracy", "n_sentences"),
    [
        (0.01, False, 0.4, 2),
        (0.01, True, 0.4, 1),
        (0.01, False, 0.3, 1),
        (0.3, False, 0.4, 0),
    ],
)
def test_describe_dispersion_findings_explains_kernel_only_if_means_agree(
    dispersion, p_value, means_differ, lowest_accuracy, n_sentences
):
    performance = SimpleNamespace(
        classes=["a", "b", "c"], balanced_accuracy=Estimate(0.6, lowest_accuracy, 0.8)
    )
    sentences = describe_dispersion_findings(
        replace(dispersion, p_value=p_value), performance, means_differ=means_differ
    )
    assert len(list(sentences)) == n_sentences


def test_describe_dispersion_method_states_permutation_count(dispersion):
    assert "under 99 random permutations" in describe_dispersion_method(dispersion)


def test_make_dispersion_tables_follows_class_order(dispersion):
    tables = make_dispersion_tables(dispersion, ["c", "a", "b"])
    variances = tables["dispersions"]["Fréchet variance"]
    np.testing.assert_allclose(variances / variances["b"], [4.41, 4, 1])
    pairs = tables["dispersion_pairs"]
    assert pairs["Corrected p"].is_monotonic_increasing
    ratios = pairs.set_index("With", append=True)["Ratio of variances"].to_dict()
    expected_ratios = {("c", "a"): 4 / 4.41, ("c", "b"): 1 / 4.41, ("a", "b"): 1 / 4}
    assert ratios == pytest.approx(expected_ratios)


def test_compare_groups_explains_kernel_accuracy_by_dispersion():
    y = np.repeat(["patient", "control"], 20)
    X = np.random.default_rng(0).normal(size=(40, 20))
    X[y == "patient"] *= 2.5
    study = gm.compare_groups(X, y, n_permutations=99, verbose=False)
    expected = gm.compare_dispersions(None, X, y, 99, random_state=0)
    np.testing.assert_allclose(study.dispersion.variances, expected.variances)
    assert study.dispersion.p_value == expected.p_value
    assert not study.differs
    summary = " ".join(study.summary().split())
    assert "variance of class patient is" in summary
    assert "can explain why" in summary
    assert "dispersions" in study.tables()
