import numpy as np
import pandas as pd
import pytest
from outline_samples import format_tps, make_leaves, retrace_outlines

import geomstats_msvm as gm

N_POINTS = 32


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    leaves, y = make_leaves(16, seed=0, lobe=0.2)
    names = [f"leaf_{letter}" for letter in "abcdefghijklmnop"]
    path = tmp_path_factory.mktemp("outlines") / "leaves.tps"
    path.write_text(format_tps(retrace_outlines(leaves, seed=0), names))
    labels = pd.Series(np.array(["plain", "lobed"])[y], index=names)
    population = gm.read_outlines(path, N_POINTS)
    return gm.compare_groups(
        population, labels[::-1], n_permutations=199, verbose=False
    )


def test_compare_groups_marks_the_lobe_on_a_closed_outline(study):
    assert study.differs
    assert "16 outlines" in study.summary()
    assert "closed outlines of 32 points" in study.methods()

    (line,) = study.figures()["map"].axes[0].lines
    drawn_outline = line.get_xydata()
    assert np.array_equal(drawn_outline[0], drawn_outline[-1])
    # Without noise, an aligned leaf is farthest from the plain one at its lobe.
    leaves, _ = make_leaves(2, seed=0, lobe=0.2, noise=0)
    alignment = gm.OutlineAlignment().fit([drawn_outline[:-1]])
    plain, lobed = alignment.transform(gm.resample_outlines(leaves, N_POINTS))
    lobe_index = np.linalg.norm(lobed - plain, axis=1).argmax()
    assert study.factor_test.statistics.argmax() == lobe_index


def test_study_predicts_new_outlines(study):
    leaves, _ = make_leaves(4, seed=1, lobe=0.2)
    X = gm.resample_outlines(retrace_outlines(leaves, seed=1), N_POINTS)
    assert study.predict(X)["label"].tolist() == ["plain", "lobed"] * 2
