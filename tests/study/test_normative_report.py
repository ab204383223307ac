"""The report of deviations, for each data type."""

import numpy as np
import pandas as pd
import pytest
from geomstats.geometry.spd_matrices import SPDMatrices

import geomstats_msvm as gm


def compute_tensor_deviations():
    population, _, _ = gm.make_tensor_fields(
        (21, 1), shape=(8, 8, 4), angle=50, random_state=0
    )
    X = population.tensors
    return (
        gm.NormativeModel(neighbours=population).fit(X[:20]).compute_deviations(X[20:])
    )


def compute_landmark_deviations():
    rng = np.random.default_rng(0)
    corners_and_centre = np.insert(np.argwhere(np.ones((2, 2, 2))) * 2.0, 4, 1, axis=0)
    X = corners_and_centre * [3, 2, 1] + 0.02 * rng.normal(size=(22, 9, 3))
    X[21, 4] += 0.1
    model = gm.NormativeModel(gm.shape_space(9, 3, size=True)).fit(X[:20])
    return model.compute_deviations(X[20:])


def compute_medial_deviations():
    X, _ = gm.make_ellipsoids((22, 2), random_state=0)
    X[21, 4, 3] *= 2
    return gm.NormativeModel(gm.MRepSpace).fit(X[:20]).compute_deviations(X[20:22])


def compute_covariance_deviations():
    series = np.random.default_rng(1).normal(size=(22, 4, 300))
    series[21, 1] += 0.6 * series[21, 3]
    X = series @ series.mT
    model = gm.NormativeModel(SPDMatrices(4), factor_names=list("abcd")).fit(X[:20])
    return model.compute_deviations(X[20:])


@pytest.mark.parametrize(
    ("compute_deviations", "column", "expected_value"),
    [
        (compute_tensor_deviations, "Deviates in", "orientation"),
        (compute_landmark_deviations, "Landmark", 5),
        (compute_medial_deviations, "Atom", 4),
        (compute_covariance_deviations, "With", "d"),
    ],
)
def test_deviations_tables_and_figures_show_the_lesion(
    compute_deviations, column, expected_value
):
    result = compute_deviations()
    assert result.finding == "1 of 2 samples deviates from the 20 controls."
    tables = result.tables()
    assert tables["findings"].index.unique().tolist() == ["1"]
    assert tables["findings"][column].iloc[0] == expected_value
    assert len(tables["cohort"]) == len(tables["findings"])
    assert {"cohort", "sample_1_norm", "sample_1_map"} <= set(result.figures())
    assert "shows no significant deviation" in result.select(0).summary()


def test_deviations_save_and_export_keep_names_as_text(tmp_path):
    rng = np.random.default_rng(0)
    names = [f"s{index}" for index in range(20)] + ["<b>x</b>"]
    table = pd.DataFrame(rng.normal(size=(21, 2)), index=names, columns=["=a", "$b_$"])
    table.iloc[20, 0] = -9
    covariates = pd.DataFrame(
        {"age": [*range(20, 60, 2), 41], "sex": list("FMF") * 7}, index=names
    )
    model = gm.NormativeModel().fit(table[:20], covariates)
    result = model.compute_deviations(table[20:], covariates)

    page = result.save(tmp_path / "deviations.html").read_text("utf-8")
    assert "<h1>&lt;b&gt;x&lt;/b&gt; deviates from the 20 controls" in page
    assert "Its norm is that for age 41 and sex F." in page
    assert "20 to 58, median 39" in page
    assert "<b>" not in page
    assert "Westfall, P. H." in result.methods()
    paths = result.export(tmp_path / "export", "svg")
    assert {"findings.csv", "sample_0_map.svg", "methods.txt"} <= {
        p.name for p in paths
    }
    findings = pd.read_csv(tmp_path / "export/findings.csv")
    assert findings.loc[0, ["Feature", "Observed"]].tolist() == ["'=a", -9]
