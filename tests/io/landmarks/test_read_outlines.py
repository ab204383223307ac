import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from outline_samples import format_tps, make_leaves

import geomstats_msvm as gm

TRIANGLE = "POINTS=3\n0 0\n4 0\n0 3\n"
# The second and third sides are listed out of order, and one runs backwards.
SIDES = "CURVES=3\nPOINTS=2\n0 0\n4 0\nPOINTS=2\n0 0\n0 3\nPOINTS=2\n4 0\n0 3\n"
EXPECTED_TRIANGLE = gm.resample_outlines([[[0, 0], [4, 0], [0, 3]]])


@pytest.fixture
def read_text(tmp_path):
    def write_and_read(text, **options):
        path = tmp_path / "shapes.tps"
        path.write_text(text)
        return gm.read_outlines(path, **options)

    return write_and_read


def test_read_outlines_resamples_any_lengths_into_outline_population(tmp_path):
    leaves, _ = make_leaves(4, seed=0)
    paths = {"oak": tmp_path / "oak.tps", "elm": tmp_path / "elm.TPS"}
    paths["oak"].write_text(format_tps(leaves[:2], ["a", "b"]) + "\nSCALE=0,5")
    paths["elm"].write_text(format_tps(leaves[2:], ["c", "d"], key="curves"))
    population = gm.read_outlines(paths, 40)
    assert_allclose(population.outlines, gm.resample_outlines(leaves, 40))
    assert population.labels.index.tolist() == ["a", "b", "c", "d"]
    assert population.labels["label"].tolist() == ["oak", "oak", "elm", "elm"]
    assert_array_equal(population.scales, [np.nan, 0.5, np.nan, np.nan])
    assert population.paths[2].name == "elm.TPS"
    assert population.notes == ()
    assert repr(population) == "OutlinePopulation(4 outlines of 40 points)"
    for path in paths.values():
        with pytest.raises(ValueError, match="read_outlines"):
            gm.read_landmarks(path)


@pytest.mark.parametrize(
    ("text", "block"),
    [
        (f"LM=1\n9 9\n{SIDES}OUTLINES=1\n{TRIANGLE}", None),
        (f"LM=0\nOUTLINES=2\nPOINTS=3\n0 0\n1 0\n0 1\n{TRIANGLE}", 2),
        (f"LM=0\n{SIDES}", "joined"),
    ],
)
def test_read_outlines_selects_or_joins_blocks(read_text, text, block):
    outlines = read_text(text, block=block).outlines
    assert_allclose(outlines, EXPECTED_TRIANGLE, atol=1e-12)


@pytest.mark.parametrize(
    ("text", "block", "message"),
    [
        (f"LM=0\n{SIDES}", None, "line 1 has 3 blocks of POINTS=. Pass block=1"),
        (f"LM=0\n{SIDES}", 4, "block is 4, but .* is number 3"),
        ("LM=1\n0 0", None, "neither OUTLINES= nor CURVES="),
        ("LM=0\nCURVES=1\nPOINTS=0", None, "POINTS=0"),
        ("LM3=0\nCURVES=1\nPOINTS=1\n0 0 0", None, "is 3-D"),
        ("LM=0\nOUTLINES=1\nPOINTS=4\n0 0", None, "declares 4 points, but 1"),
        ("LM=0\nOUTLINES=1\nPOINTS=3\n0 0\nNA NA\n1 1", None, "line 1: .* point 2"),
        ("# nothing", None, "has no specimen"),
    ],
)
def test_read_outlines_names_the_file_in_errors(read_text, text, block, message):
    with pytest.raises(ValueError, match=f"shapes.tps.*{message}"):
        read_text(text, block=block)


@pytest.mark.parametrize("block", [0, True, 1.0, "first"])
def test_read_outlines_rejects_invalid_block(read_text, block):
    with pytest.raises(ValueError, match="block must be"):
        read_text(f"LM=0\nOUTLINES=1\n{TRIANGLE}", block=block)


def test_read_outlines_warns_only_of_open_curves(read_text):
    (leaf,), _ = make_leaves(1, seed=0)
    curves = [leaf[:-5], leaf[: len(leaf) // 2], leaf[:: len(leaf) // 3][:3]]
    with pytest.warns(gm.SampleWarning, match="The curves of half end far"):
        population = read_text(format_tps(curves, ["gap", "half", "coarse"]))
    assert len(population.notes) == 1
