"""Tests of reading SlicerSALT's XML headers and their .vtp files."""

import re
import shutil

import numpy as np
import pytest
import pyvista
from numpy.testing import assert_allclose
from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

from geomstats_msvm import (
    EllipticalGrid,
    MedialFileError,
    MedialModel,
    deformed_ellipsoid,
    read_medial_model,
    read_medial_population,
)

HEADER_TEMPLATE = """<s-rep><nRows>7</nRows><nCols>3</nCols>
<upSpoke>{prefix}up.vtp</upSpoke><downSpoke>{prefix}down.vtp</downSpoke>
<crestSpoke>{prefix}crest.vtp</crestSpoke></s-rep>"""
MODEL = MedialModel(deformed_ellipsoid(0.2, 0.5))
DOCTYPE_TEXT = '<!DOCTYPE x [<!ENTITY e SYSTEM "up.vtp">]>'


def write_model(
    directory,
    writer_methods=("SetDataModeToAscii",),
    path_prefix="",
    model=MODEL,
    crest_offset=0.5,
):
    """Write a model as Slicer's converter does, and return the header's path."""
    directory.mkdir(exist_ok=True)
    n_atoms = model.grid.n_atoms
    up_spokes, down_spokes, crest_spokes = np.split(
        model.srep.copy(), [n_atoms, 2 * n_atoms]
    )
    crest_spokes[:, :3] += crest_offset * crest_spokes[:, 4:]
    spokes_by_type = {"up": up_spokes, "down": down_spokes, "crest": crest_spokes}
    for spoke_type, spokes in spokes_by_type.items():
        mesh = pyvista.PolyData(spokes[:, :3].copy())
        mesh["spokeLength"] = spokes[:, 3]
        mesh["spokeDirection"] = spokes[:, 4:]
        writer = vtkXMLPolyDataWriter()
        writer.SetInputData(mesh)
        writer.SetFileName(str(directory / f"{spoke_type}.vtp"))
        for method_name in writer_methods:
            getattr(writer, method_name)()
        writer.Write()
    header_path = directory / "header.XML"
    header_path.write_text(HEADER_TEMPLATE.format(prefix=path_prefix))
    return header_path


def replace_in_file(path, pattern, replacement):
    new_text = re.sub(pattern, replacement, path.read_text(), count=1, flags=re.DOTALL)
    path.write_text(new_text)


@pytest.mark.parametrize(
    "writer_methods",
    [
        ["SetDataModeToAscii"],
        ["SetDataModeToBinary", "SetHeaderTypeToUInt64", "SetByteOrderToBigEndian"],
        ["SetDataModeToAppended"],
        ["SetCompressorTypeToNone"],
        ["EncodeAppendedDataOff"],
    ],
    ids=str,
)
def test_read_medial_model_reads_each_vtp_encoding_unless_truncated(
    tmp_path, writer_methods
):
    header_path = write_model(tmp_path, writer_methods)
    assert_allclose(read_medial_model(header_path).srep, MODEL.srep, atol=1e-9)
    spoke_path = tmp_path / "down.vtp"
    content = spoke_path.read_bytes()
    for truncated_length in range(1, len(content) - 2, 199):
        spoke_path.write_bytes(content[:truncated_length])
        with pytest.raises(MedialFileError, match=r"header\.XML: down\.vtp: "):
            read_medial_model(header_path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_read_medial_model_is_invariant_to_xml_text_encoding(tmp_path, encoding):
    header_path = write_model(tmp_path, ["SetDataModeToAppended"])
    for path in tmp_path.iterdir():
        path.write_text(path.read_text(), encoding=encoding, newline="\r\n")
    assert_allclose(read_medial_model(header_path).srep, MODEL.srep)


def test_read_medial_model_keeps_crest_bases_with_unequal_offsets(tmp_path):
    crest_offsets = np.linspace(0.01, 0.02, 16)[:, None]
    model = read_medial_model(write_model(tmp_path, crest_offset=crest_offsets))
    crest_spokes = model.srep[42:]
    expected_bases = MODEL.srep[42:, :3] + crest_offsets * crest_spokes[:, 4:]
    assert_allclose(crest_spokes[:, :3], expected_bases, atol=1e-9)


@pytest.mark.parametrize(
    "prefix_template", ["{other}/", "../other/", "C:\\old\\", "deleted/"]
)
def test_read_medial_model_does_not_follow_stale_paths(tmp_path, prefix_template):
    other_directory = tmp_path / "other"
    write_model(other_directory, model=MedialModel(deformed_ellipsoid()))
    path_prefix = prefix_template.format(other=other_directory)
    header_path = write_model(tmp_path / "subject", path_prefix=path_prefix)
    assert_allclose(read_medial_model(header_path).srep, MODEL.srep, atol=1e-9)
    header_path.with_name("up.vtp").unlink()
    with pytest.raises(MedialFileError, match="up.vtp. Put that file beside"):
        read_medial_model(header_path)


def test_read_medial_model_finds_spoke_files_in_subdirectory(tmp_path):
    header_path = write_model(tmp_path / "model", path_prefix="model/")
    header_path = header_path.rename(tmp_path / "header.xml")
    assert_allclose(read_medial_model(header_path).srep, MODEL.srep, atol=1e-9)


def test_read_medial_model_infers_grid_if_header_does_not_fit_spokes(tmp_path):
    model = MedialModel(deformed_ellipsoid(grid=EllipticalGrid(24, 2, "lines")))
    header_path = write_model(tmp_path, model=model)
    expected_message = "header's grid does not fit"
    with pytest.warns(UserWarning, match=expected_message):
        assert read_medial_model(header_path).grid == model.grid
    with pytest.warns(UserWarning, match=expected_message) as caught_warnings:
        population = read_medial_population(tmp_path)
    assert population.notes == (str(caught_warnings.pop(UserWarning).message),)


@pytest.mark.parametrize(
    ("file_name", "pattern", "replacement", "expected_message"),
    [
        ("header.XML", "^", DOCTYPE_TEXT, "DOCTYPE"),
        ("up.vtp", "<VTKFile", DOCTYPE_TEXT + "<VTKFile", "DOCTYPE"),
        ("header.XML", "up.vtp", "notes.txt", "must name a .vtp"),
        ("header.XML", "up.vtp", "down.vtp", "one file for two types"),
        ("header.XML", "<nCols>3</nCols>", "", "<nCols> is missing"),
        ("header.XML", ">7<", ">99999<", "limit"),
        ("header.XML", "<nCols>", "<a>" * 40 + "</a>" * 40 + "<nCols>", "limit of 32"),
        ("up.vtp", 'Points="21"', 'Points="2000000000"', "limit"),
        ("up.vtp", 'Points="21"', 'Points="20"', "63 numbers, not 60"),
        ("up.vtp", 'Name="spokeLength"', 'Name="r"', "spokeLength.* is missing"),
        ("up.vtp", "(<Piece.*</Piece>)", r"\1\1", "occurs 2 times"),
        ("up.vtp", r'(Name="spokeLength"[^>]*>\s*)', r"\1-", "spoke 0 .* not positive"),
        ("up.vtp", 'type="Float64"', 'type="Int32"', "Float32 or Float64"),
    ],
    ids=lambda value: value[:20],
)
def test_medial_file_error_reports_file_and_location_in_xml(
    tmp_path, file_name, pattern, replacement, expected_message
):
    header_path = write_model(tmp_path)
    replace_in_file(tmp_path / file_name, pattern, replacement)
    with pytest.raises(MedialFileError, match=f"{file_name}: .*{expected_message}"):
        read_medial_model(header_path)


@pytest.mark.parametrize(
    ("replacement", "expected_message"),
    [
        (r"_/////w\2\3", "declares more"),
        (r"_\1\g<2>AAAAAAAA\3", "is not valid base64"),
        (r"_\1\g<2>AAAAAAAA", "directions are truncated or corrupt"),
    ],
    ids=["huge block count", "inserted bytes", "overwritten bytes"],
)
def test_read_medial_model_rejects_corrupt_compressed_array(
    tmp_path, replacement, expected_message
):
    header_path = write_model(tmp_path, ["SetDataModeToAppended"])
    # The first group is the number of blocks in base64.
    replace_in_file(tmp_path / "up.vtp", r"_(AQAAAA)(.{40})(.{8})", replacement)
    with pytest.raises(MedialFileError, match=expected_message):
        read_medial_model(header_path)


def test_read_medial_model_rejects_crest_file_of_other_grid(tmp_path):
    write_model(tmp_path / "other", model=MedialModel(deformed_ellipsoid(grid=(5, 3))))
    header_path = write_model(tmp_path)
    shutil.copy(tmp_path / "other" / "crest.vtp", tmp_path)
    with pytest.raises(MedialFileError, match=r"\(21, 21, 12\)"):
        read_medial_model(header_path)


@pytest.mark.parametrize("model_name", ["hippo", "mcfHippo", "mcfEll"])
def test_read_medial_model_reads_real_xml_and_m3d_alike(shared_data, model_name):
    m3d_model = read_medial_model(shared_data / "m3d-slicer" / f"{model_name}.m3d")
    header_path = shared_data / "slicer-srep-xml" / model_name / "header.xml"
    xml_model = read_medial_model(header_path)
    assert xml_model.grid == m3d_model.grid
    assert_allclose(xml_model.srep, m3d_model.srep, rtol=0, atol=1e-8)


def test_read_medial_model_agrees_with_vtk_on_real_compressed_file(
    shared_data, tmp_path
):
    refined_directory = shared_data / "slicer-srep-xml" / "srep_after_refine"
    # The refined model has no crest file, so that of the unrefined model is used.
    with pytest.raises(MedialFileError, match="crest.vtp"):
        read_medial_model(refined_directory / "refined_header.xml")
    crest_path = shared_data / "slicer-srep-xml" / "mcfHippo" / "crest.vtp"
    for path in [*refined_directory.iterdir(), crest_path]:
        shutil.copyfile(path, tmp_path / path.name)

    up_spokes = read_medial_model(tmp_path / "refined_header.xml").srep[:25]
    mesh = pyvista.read(tmp_path / "refined_up.vtp")
    expected_columns = [mesh.points, mesh["spokeLength"], mesh["spokeDirection"]]
    assert_allclose(up_spokes, np.column_stack(expected_columns))
