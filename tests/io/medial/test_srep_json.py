"""Tests of reading and writing SlicerSALT's .srep.json files."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from geomstats_msvm import (
    EllipticalGrid,
    MedialFileError,
    deformed_ellipsoid,
    read_medial_model,
    sreps_from_mreps,
    write_medial_model,
)


def make_spoke(lps_base, ras_vector):
    return {
        "Direction": {"CoordinateSystem": "RAS", "Value": ras_vector},
        "SkeletalPoint": {"Value": lps_base, "CoordinateSystem": "LPS"},
    }


def make_atom(x, y, has_crest=False):
    atom = {
        "UpSpoke": make_spoke([x, y, 0], [3, 0, 4]),
        "DownSpoke": make_spoke([x, y, 0], [0, 0, -2]),
    }
    if has_crest:
        atom["CrestSpoke"] = make_spoke([x, y, 1], [-x, -y, 0])
    return atom


SKELETON = [
    [make_atom(spine_x, 0), make_atom(rim_x, rim_y, has_crest=True)]
    for spine_x, rim_x, rim_y in [(1, 2, 0), (0, 0, 1), (-1, -2, 0), (0, 0, -1)]
]
JSON_TEXT = json.dumps(
    {
        # Brackets in a string must not count towards the nesting depth.
        "Display": {"Note": '[[[ "' * 40},
        "EllipticalSRep": {"Skeleton": SKELETON, "Steps": 1, "CrestPoints": 4},
    }
)


@pytest.fixture
def read_text(tmp_path):
    def read_text(text, encoding="utf-8"):
        path = tmp_path / "m.SRep.JSON"
        path.write_text(text, encoding=encoding)
        return read_medial_model(path)

    return read_text


def test_read_medial_model_returns_json_atoms_in_slicer_order_and_lps(read_text):
    model = read_text(JSON_TEXT)
    assert model.grid == EllipticalGrid(4, 1)
    assert_array_equal(model.mrep[:, 0], [1, 0, -1, 2, 0, -2, 0])
    assert_allclose(model.srep[0], [1, 0, 0, 5, -0.6, 0, 0.8])
    assert_allclose(model.tips[14:16], [[4, 0, 1], [0, 2, 1]])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_read_medial_model_is_invariant_to_json_encoding(read_text, encoding):
    assert_array_equal(read_text(JSON_TEXT, encoding).srep, read_text(JSON_TEXT).srep)


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected_message"),
    [
        ('"Steps": 1', '"Steps": 2', r"Skeleton\[0\] must be a list of 3"),
        ('"Steps": 1', '"Steps": 1e9', "limit"),
        ('"Steps": 1', '"Steps": true', "Steps must be a number"),
        ('"Steps": 1', '"Steps": 1, "Steps": 1', "occurs twice"),
        ('"CrestPoints": 4', '"CrestPoints": 6', "Skeleton must be a list of 6"),
        ("CrestSpoke", "Other", r"Skeleton\[0\]\[1\]: CrestSpoke is missing"),
        ('"UpSpoke"', '"CrestSpoke": 1, "UpSpoke"', "only the last step"),
        ("RAS", "IJK", "UpSpoke: CoordinateSystem must be"),
        ("[3, 0, 4]", "[3, NaN, 4]", "finite"),
        ("[3, 0, 4]", "[0, 0, 0]", r"up spoke of Skeleton\[0\]\[0\] .* not positive"),
        ("[3, 0, 4]", "[" * 100_000, "limit of 32"),
        ('"CrestPoints": 4}}', "", "truncated .*line 1"),
        ("EllipticalSRep", "markups", "EllipticalSRep is missing"),
    ],
    ids=lambda value: value[:20],
)
def test_medial_file_error_reports_file_and_location_in_json(
    read_text, old_text, new_text, expected_message
):
    with pytest.raises(MedialFileError, match=rf"m\.SRep\.JSON: .*{expected_message}"):
        read_text(JSON_TEXT.replace(old_text, new_text, count=1))


def test_read_medial_model_uses_later_duplicate_of_spine_atom(read_text):
    document = json.loads(JSON_TEXT)
    document["EllipticalSRep"]["Skeleton"][3][0] = make_atom(0.5, 0)
    with pytest.warns(UserWarning, match=r"Skeleton\[1\]\[0\] and Skeleton\[3\]\[0\]"):
        model = read_text(json.dumps(document))
    assert_array_equal(model.mrep[:, 0], [1, 0.5, -1, 2, 0, -2, 0])


@pytest.mark.parametrize("atom_order", ["spine", "lines"])
def test_write_medial_model_round_trips_json_in_either_atom_order(tmp_path, atom_order):
    grid = EllipticalGrid(8, 2, atom_order)
    srep = sreps_from_mreps(deformed_ellipsoid(0.2, 0.5, grid=grid))
    srep[:, :4] += np.random.default_rng(0).uniform(0, 0.01, (len(srep), 4))
    output_path = tmp_path / "m.srep.json"
    write_medial_model(output_path, srep)

    written_model = read_medial_model(output_path)
    first_up, first_down, first_crest = 0, grid.n_atoms, 2 * grid.n_atoms
    for first_spoke in (first_up, first_down):
        assert_allclose(
            written_model.srep[first_spoke + written_model.grid.table],
            srep[first_spoke + grid.table],
        )
    assert_allclose(written_model.srep[first_crest:], srep[first_crest:])


@pytest.mark.parametrize(
    ("file_name", "grid", "expected_message"),
    [
        ("m.srep.json", (7, 3), "Write an .m3d"),
        ("m.m3d", EllipticalGrid(8, 2), "Write a .srep.json"),
        ("m.txt", (7, 3), "must end in"),
    ],
)
def test_write_medial_model_rejects_format_that_cannot_store_grid(
    tmp_path, file_name, grid, expected_message
):
    with pytest.raises(ValueError, match=expected_message):
        write_medial_model(tmp_path / file_name, deformed_ellipsoid(grid=grid))
    assert not list(tmp_path.iterdir())
