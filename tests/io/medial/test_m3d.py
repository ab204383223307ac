"""Tests of reading and writing Pablo's .m3d files."""

import contextlib
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from geomstats_msvm import (
    MedialFileError,
    MedialModel,
    SRepSpace,
    deformed_ellipsoid,
    read_medial_model,
    sreps_from_mreps,
    write_medial_model,
)
from geomstats_msvm.io.text import MAX_FILE_BYTES

# A rotation of 90° about z maps the bisector to +y and the normal to -x.
ATOMS_TEXT = "".join(
    f"""primitive[{row}][{column}]{{
  type = EndPrimitive; x = {row}; y = {column}; z = 0.5;
  r = 2; theta = 60; elongation = 1.5;
  qx = 0; qy = 0; qz = 0.707107; qw = 0.707107;
}}
"""
    for row in (1, 0)
    for column in (0, 1)
)
FIGURE_TEXT = (
    f"figure[0] {{ type = QuadFigure; numRows = 2; numColumns=2;\n{ATOMS_TEXT}}}\n"
)
WORLD_TEXT = """world { imagePath = C:/scans/no. #1 {left}.mhd;
origin { x = 10; y = 20; z = 30; } bound { x = 110; y = -30; z = 80; }
spacing { x = 1; y = -1; z = 2; } }
"""
M3D_TEXT = f"""pabloVersion = 1 2009/07/24 19:36:23;  # a comment; with {{ marks
PGAStats {{ primitive[0][0] {{ x = 9; }} mean = {{ 3 d 1 2
3 }}; }}
model {{
figureCount = 1;
{FIGURE_TEXT}transformation {{ scale = 1; rotation {{ w = 1; x = 0; }} }}
{WORLD_TEXT}}}"""


@pytest.fixture(scope="module")
def read_content(tmp_path_factory):
    directory = tmp_path_factory.mktemp("m3d")

    def read_content(content, file_name="model.m3d", **options):
        path = directory / file_name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_medial_model(path, **options)

    return read_content


def test_read_medial_model_computes_spokes_of_quaternion_atoms(read_content):
    model = read_content(M3D_TEXT)
    sin_theta = np.sqrt(0.75)
    expected_atom = [0, 1, 0.5, 2, sin_theta, 0.5, 0, -sin_theta, 0.5, 0]
    assert_allclose(model.mrep[1], expected_atom, atol=1e-12)
    expected_crest_spoke = [1, 1, 0.5, 3, 0, 1, 0]
    assert_allclose(model.srep[10], expected_crest_spoke, atol=1e-12)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("line_ending", ["\n", "\r\n", "\r"])
def test_read_medial_model_is_invariant_to_m3d_encoding(
    read_content, encoding, line_ending
):
    text = M3D_TEXT.replace("scans", "données").replace("\n", line_ending)
    model = read_content(text.encode(encoding), file_name="MODEL.M3D")
    assert_array_equal(model.srep, read_content(M3D_TEXT).srep)


def test_read_medial_model_keeps_names_in_another_encoding_distinct(read_content):
    for name, expected_name in {"Müller": "M%FCller", "Möller": "M%F6ller"}.items():
        text = re.sub(r"\bmodel\s*\{", f"model {{ name = {name};", M3D_TEXT, count=1)
        assert read_content(text.encode("cp1252")).header["name"] == expected_name


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected_message"),
    [
        ("theta = 60;", "", r"theta in primitive\[1\]\[0\] \(line 7\) is missing"),
        (" elongation = 1.5;", "", "elongation .* is missing"),
        (
            "numRows = 2",
            "numRows = 3",
            r"must be StandardPrimitive|\[2\]\[0\].* is missing",
        ),
        ("primitive[1][1]", "primitive[1][2]", r"primitive\[1\]\[2\] .* outside"),
        ("r = 2;", "r = 2; r = 3;", "line 9: r occurs twice"),
        ("r = 2;", "r = 2,5;", "'2,5', not a number"),
        ("r = 2;", "r = nan;", "'nan', not a number"),
        ("r = 2;", "r = 1e999;", r"spoke of primitive\[1\]\[0\] .* finite"),
        ("r = 2;", "r = -2;", "not positive"),
        ("r = 2;", "r { }", "must be a value"),
        ("z = 0.5;", "z = 0.5", "line 8: expected"),
        ("qz = 0.707107", "qz = 0", "not a unit quaternion"),
        ("QuadFigure", "TubeFigure", "tube"),
        ("figureCount = 1;", "#include other.m3d", "line 5: #include"),
        ("figureCount = 1", "figureCount = 2", "2 figures"),
        ("transformation", "figure[1] { } transformation", "2 figures"),
        ("scale = 1", "scale = 2", "scale in transformation .* not the identity"),
        ("x = 0; }", "x = 0.1; }", "x in rotation .* not the identity"),
        ("scale = 1;", "matrix = { 1 d 2 };", "not the identity"),
        ("numRows = 2", "numRows = 999999999999", "limit is 20000"),
        ("model {", "a {" * 40, "limit of 32"),
        ("model {", "} model {", "line 4: expected"),
    ],
)
def test_medial_file_error_reports_file_and_location_in_m3d(
    read_content, old_text, new_text, expected_message
):
    with pytest.raises(MedialFileError, match=rf"model\.m3d: .*({expected_message})"):
        read_content(M3D_TEXT.replace(old_text, new_text, count=1))


def test_read_medial_model_rejects_m3d_truncated_at_any_length(read_content):
    for truncated_length in range(0, len(M3D_TEXT), 3):
        with pytest.raises(MedialFileError):
            read_content(M3D_TEXT[:truncated_length])


def test_read_medial_model_rejects_file_over_size_limit(tmp_path):
    path = tmp_path / "large.m3d"
    with open(path, "wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(MedialFileError, match="the limit is"):
        read_medial_model(path)


def test_read_medial_model_rejects_file_over_entry_limit(read_content):
    with pytest.raises(MedialFileError, match="entries"):
        read_content("a=1;" * 2_000_001)


def test_read_medial_model_selects_figure_and_ignores_transformation(read_content):
    second_figure = FIGURE_TEXT.replace("figure[0]", "figure[1]")
    second_figure = second_figure.replace("r = 2", "r = 7")
    text = M3D_TEXT.replace(FIGURE_TEXT, FIGURE_TEXT + second_figure)
    text = text.replace("scale = 1", "scale = 3")
    model = read_content(text, figure=1, ignore_transformation=True)
    assert_allclose(model.mrep[:, 3], 7)


def test_read_medial_model_accepts_transformation_matrix_only_if_identity(read_content):
    matrix_text = "matrix = { 16 2\n 1 0 0 0\n 0 1 0 0\n 0 0 1 0\n 0 0 0 1 };"
    text = M3D_TEXT.replace("scale = 1; rotation { w = 1; x = 0; }", matrix_text)
    assert matrix_text in text
    assert_allclose(read_content(text).srep, read_content(M3D_TEXT).srep)
    with pytest.raises(MedialFileError, match="matrix in .* not the identity"):
        read_content(text.replace("1 0 0 0", "1 0 0 5"))


def test_read_medial_model_treats_missing_world_spacing_as_zero(read_content):
    stored_model = read_content(M3D_TEXT)
    text = M3D_TEXT.replace("spacing { x = 1; y = -1; z = 2; }", "")
    assert_allclose(read_content(text).srep, stored_model.srep)
    expected_tips = [10, 20, 30] + 100 * stored_model.tips
    assert_allclose(read_content(text, world=True).tips, expected_tips)


def test_read_medial_model_converts_tips_to_world_coordinates(read_content):
    expected_tips = [9.5, 19.5, 29] + read_content(M3D_TEXT).tips * [100, -100, 100]
    assert_allclose(read_content(M3D_TEXT, world=True).tips, expected_tips)


def test_read_medial_model_requires_world_block_for_world_option(read_content):
    with pytest.raises(MedialFileError, match="world in model .* is missing"):
        read_content(M3D_TEXT.replace(WORLD_TEXT, ""), world=True)


@pytest.mark.parametrize("quaternion", [False, True])
@pytest.mark.parametrize("theta", ["60", "90", "120", "0"])
def test_write_medial_model_round_trips_m3d_atoms_and_header(
    read_content, tmp_path, quaternion, theta
):
    text = "coordSystem { yDirection = -1; }" + M3D_TEXT.replace("60", theta)
    model = read_content(text)
    output_path = tmp_path / "output.m3d"
    write_medial_model(output_path, model, quaternion=quaternion)
    written_model = read_medial_model(output_path)
    assert_allclose(written_model.srep, model.srep, atol=1e-12)
    assert written_model.header == model.header | {"name": "default"}
    assert ("qx" in output_path.read_text()) == quaternion


@pytest.fixture
def offset_srep():
    """An s-rep whose spokes do not start at their atoms."""
    srep = sreps_from_mreps(deformed_ellipsoid(0.2, 0.5))
    srep[:, :4] += np.random.default_rng(0).uniform(0, 0.02, (58, 4))
    return srep


def test_write_medial_model_keeps_tips_for_readers_that_ignore_bases(
    read_content, tmp_path, offset_srep
):
    output_path = tmp_path / "output.m3d"
    write_medial_model(output_path, offset_srep)
    text = output_path.read_text()
    assert_allclose(read_content(text).srep, offset_srep, atol=1e-14)
    model_without_bases = read_content(re.sub("base.*", "", text))
    assert_allclose(model_without_bases.tips, MedialModel(offset_srep).tips)


def test_write_medial_model_rejects_offset_quaternion_atoms_and_keeps_file(
    tmp_path, offset_srep
):
    output_path = tmp_path / "output.m3d"
    write_medial_model(output_path, offset_srep)
    original_text = output_path.read_text()
    with pytest.raises(ValueError, match="not a quaternion atom"):
        write_medial_model(output_path, offset_srep, quaternion=True)
    assert output_path.read_text() == original_text
    assert list(tmp_path.iterdir()) == [output_path]


def test_write_medial_model_writes_quaternion_for_nearly_equal_spokes(tmp_path):
    mrep = deformed_ellipsoid()
    mrep[10, 4:] = np.array([2, 3, 6, 2 + 1e-14, 3, 6]) / 7
    output_path = tmp_path / "output.m3d"
    write_medial_model(output_path, mrep, grid=(7, 3), quaternion=True)
    assert_allclose(read_medial_model(output_path).mrep, mrep, atol=1e-9)


def test_write_medial_model_rejects_name_that_would_add_entry(tmp_path):
    model = MedialModel(deformed_ellipsoid(), header={"name": "a; figureCount = 2"})
    with pytest.raises(ValueError, match="semicolon"):
        write_medial_model(tmp_path / "output.m3d", model)


SYNTAX_TOKENS = ["{", "}", "=", ";", "#", "\n", "\x00", ""]
NUMBER_TOKENS = ["1e999", "-1e308", "0", "1e-320", "9" * 400]
KEY_TOKENS = ["r", "model", "x {}"]
SPECIAL_TOKENS = st.sampled_from(SYNTAX_TOKENS + NUMBER_TOKENS + KEY_TOKENS)
FUZZ_TOKENS = SPECIAL_TOKENS | st.text(max_size=5)


@pytest.fixture(scope="module")
def tokens_by_atom_type(read_content, tmp_path_factory):
    """The tokens of a valid file with each type of atom."""
    model = read_content(M3D_TEXT)
    model.srep[8:, :3] += 0.1
    spoke_path = tmp_path_factory.mktemp("fuzz") / "spokes.m3d"
    write_medial_model(spoke_path, model)
    token_pattern = re.compile(r"[^\s=;{}]+\s*|.\s*")
    return {
        "quaternion": token_pattern.findall(M3D_TEXT),
        "spoke": token_pattern.findall(spoke_path.read_text()),
    }


@pytest.mark.filterwarnings("error")
@settings(max_examples=400, deadline=None, derandomize=True)
@given(
    atom_type=st.sampled_from(["quaternion", "spoke"]),
    world=st.booleans(),
    replacements=st.lists(st.tuples(st.integers(0, 999), FUZZ_TOKENS), max_size=4),
)
def test_read_medial_model_returns_valid_model_or_rejects_mutated_m3d(
    read_content, tokens_by_atom_type, atom_type, world, replacements
):
    tokens = list(tokens_by_atom_type[atom_type])
    for token_index, new_token in replacements:
        tokens[token_index % len(tokens)] = new_token
    with contextlib.suppress(MedialFileError):
        model = read_content("".join(tokens), world=world)
        assert SRepSpace(len(model.srep)).belongs(model.srep)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(content=st.binary() | st.lists(FUZZ_TOKENS).map("".join))
def test_read_medial_model_rejects_random_content(read_content, content):
    with pytest.raises(MedialFileError):
        read_content(content)


def test_read_medial_model_reads_real_hippocampus(shared_data):
    model = read_medial_model(shared_data / "m3d-slicer" / "hippo.m3d")
    assert_allclose(model.tips[0], [0.166168, 0.944987, 0.874017], atol=1e-6)
    assert_allclose(model.mrep[0, 3], 0.049469, atol=1e-6)


def test_write_medial_model_round_trips_real_m3d_files(shared_data, tmp_path):
    input_paths = list(shared_data.glob("m3d-slicer/*.m3d"))
    assert len(input_paths) == 4
    for input_path in input_paths:
        model = read_medial_model(input_path)
        output_path = tmp_path / input_path.name
        write_medial_model(output_path, model)
        assert_allclose(read_medial_model(output_path).srep, model.srep, atol=1e-15)
