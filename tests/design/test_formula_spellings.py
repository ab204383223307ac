"""Tests that a formula's result depends on its columns, and not on their spelling."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import geomstats_msvm as gm

N_SAMPLES = 48
RNG = np.random.default_rng(0)
X = RNG.normal(size=(N_SAMPLES, 1))
TABLE = pd.DataFrame(
    {
        "g": RNG.choice(["a", "__b", "{c}"], N_SAMPLES),
        "site": RNG.choice(["p", "q"], N_SAMPLES),
        "sex": RNG.choice(["F", "M"], N_SAMPLES),
        "dose": RNG.choice([1, 2, 4], N_SAMPLES),
        **{
            name: RNG.uniform(20, 60, N_SAMPLES)
            for name in ["age", "size", "centroid size", "cs", "C", "a:b", "1 / 0"]
        },
    }
)


def compute_f_ratios(formula, table=TABLE):
    return gm.manifold_anova(None, X, formula, table, 1).table.F


@pytest.mark.parametrize(
    ("formula", "plain_formula", "u", "v"),
    [
        ("size + `centroid size`", "u + v", TABLE["size"], TABLE["centroid size"]),
        ("age + I(cs / age**2)", "u + v", TABLE.age, TABLE.cs / TABLE.age**2),
        ("dose + I(cs / dose)", "u + v", TABLE.dose, TABLE.cs / TABLE.dose),
        ("dose + I(dose**2)", "I(u) + I(v)", TABLE.dose, TABLE.dose**2),
        ("C(age > 40) + size", "u + v", TABLE.age > 40, TABLE["size"]),
        ("I(age > 40) * age", "u * v", TABLE.age > 40, TABLE.age),
        ("g:site + g:sex", "u + v", TABLE.g + TABLE.site, TABLE.g + TABLE.sex),
        ("sex:g + site:g", "u + v", TABLE.g + TABLE.sex, TABLE.g + TABLE.site),
        ("C(g):age + g + I(age)", "u:v + u + v", TABLE.g, TABLE.age),
        ("C + C(dose, contr.poly)", "u + v", TABLE.C, TABLE.dose),
        ("C(dose, [[1], [2], [4]]) + age", "I(u) + v", TABLE.dose, TABLE.age),
        ("`a:b` * `1 / 0`", "u * v", TABLE["a:b"], TABLE["1 / 0"]),
        ("y ~ 0 + log(cs) + Q('a:b')", "u + v", np.log(TABLE.cs), TABLE["a:b"]),
        ("I(~(age > 40)) + g - 1", "u + v", TABLE.age > 40, TABLE.g),
        (
            "np.where(age > 40, 'x', g) + cs",
            "u + v",
            TABLE.g.mask(TABLE.age > 40, "x"),
            TABLE.cs,
        ),
        ("{(age - 40).abs()} + cs", "u + v", abs(TABLE.age - 40), TABLE.cs),
        (
            "I(`size` / `centroid size`) + g",
            "u + v",
            TABLE["size"] / TABLE["centroid size"],
            TABLE.g,
        ),
    ],
)
def test_manifold_anova_gives_f_ratios_of_plain_names(formula, plain_formula, u, v):
    expected_ratios = compute_f_ratios(plain_formula, {"u": u, "v": v})
    assert_allclose(compute_f_ratios(formula), expected_ratios)


def test_manifold_anova_tests_all_columns_of_basis_as_one_term():
    quadratic_fit = np.polynomial.Polynomial.fit(TABLE.age, X[:, 0], deg=2)(TABLE.age)
    explained_sum = np.square(quadratic_fit - X.mean()).sum()
    residual_sum = np.square(quadratic_fit - X[:, 0]).sum()
    expected_ratio = (explained_sum / 2) / (residual_sum / (N_SAMPLES - 3))
    for formula in ["poly(age, 2)", "bs(age, df=2, degree=2)"]:
        assert_allclose(compute_f_ratios(formula), expected_ratio)


def test_manifold_anova_never_evaluates_column_names_or_labels(tmp_path):
    code = f"open({str(tmp_path / 'created')!r}, 'w')"
    labels = TABLE.sex.replace("F", code)
    table = {code: TABLE.age, "sex": labels, "unused": [None] * N_SAMPLES}
    expected_ratios = compute_f_ratios("age + sex")
    assert_allclose(compute_f_ratios(f"`{code}` + C(sex)", table), expected_ratios)
    assert_allclose(compute_f_ratios(". - unused", table), expected_ratios)
    assert list(tmp_path.iterdir()) == []


def test_anova_finds_term_whatever_its_spacing_and_order():
    anova = gm.manifold_anova(None, X, "sex * I(age**2) + `a:b`", TABLE, 1)
    assert list(anova) == ["sex", "I(age ** 2)", "sex:I(age ** 2)", "`a:b`"]
    assert anova["I(age**2) : sex"] is anova["sex:I(age ** 2)"]
    assert anova["a:b"] is anova["`a:b`"]
