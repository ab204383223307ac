"""Read spokes from VTK's XML PolyData (``.vtp``) files.

VTK allocates as much memory as a file declares. It therefore reads a sanitised copy,
which has only the three arrays that define the spokes, with validated sizes.
"""

import binascii
import re
import struct
from base64 import b64decode
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from geomstats_msvm._extras import import_extra
from geomstats_msvm._typing import Array
from geomstats_msvm.geometry.medial.grids import MAX_ATOMS
from geomstats_msvm.geometry.medial.model import find_first_invalid_row
from geomstats_msvm.io.medial.errors import prefix_errors
from geomstats_msvm.io.text import (
    MAX_FILE_BYTES,
    find_single_element,
    parse_count,
    parse_number,
    parse_xml,
    read_bytes,
)

# The number of components of each required array, by its XPath query within a Piece.
_N_COMPONENTS_BY_QUERY = {
    "Points/DataArray": 3,
    "PointData/DataArray[@Name='spokeLength']": 1,
    "PointData/DataArray[@Name='spokeDirection']": 3,
}
_COPIED_ATTRIBUTES = ("type", "Name", "NumberOfComponents", "format", "offset")
# An underscore marks the start of the appended data.
_RAW_DATA_START_PATTERN = re.compile(rb"<AppendedData\s+encoding=[\"']raw[\"']\s*>\s*_")
_CLOSING_TAGS = b"</AppendedData></VTKFile>"
# The length of a compression header of three 64-bit integers, encoded in base64.
_MAX_COMPRESSION_HEADER_BYTES = 32
# The size that is assumed for a smaller block, so that the block count is limited too.
_MIN_BLOCK_BYTES = 16


class _VtpDocument(NamedTuple):
    """A parsed file, whose arrays may be stored in a final ``AppendedData`` element."""

    root: Element
    appended_data: bytes
    #: Whether the appended data is raw bytes rather than base64.
    is_raw: bool


def read_spokes(path: Path) -> Array:
    """Read the spokes of one file, as rows of an s-rep with shape [n_spokes, 7]."""
    pyvista = import_extra("pyvista")
    with prefix_errors(path.name), TemporaryDirectory() as temporary_directory:
        document = _parse_document(read_bytes(path))
        sanitised_path = Path(temporary_directory, "spokes.vtp")
        sanitised_path.write_bytes(_build_sanitised_file(document))

        with pyvista.VtkErrorCatcher(send_to_logging=False) as error_catcher:
            reader = pyvista.XMLPolyDataReader(sanitised_path).reader
            reader.Update()
        mesh = pyvista.wrap(reader.GetOutput())
        if error_catcher.events or len(mesh.point_data) < 2:
            raise ValueError(
                "its points, lengths or directions are truncated or corrupt."
            )

        spoke_columns = [mesh.points, mesh["spokeLength"], mesh["spokeDirection"]]
        spokes = np.column_stack(spoke_columns).astype(float)
        invalid_spoke = find_first_invalid_row(spokes)
        if invalid_spoke:
            (spoke_index,) = invalid_spoke.array_index
            raise ValueError(f"spoke {spoke_index} has {invalid_spoke.reason}.")
    return spokes


def _parse_document(content: bytes) -> _VtpDocument:
    """Parse the XML of a file, and separate its appended data."""
    raw_data_start = _RAW_DATA_START_PATTERN.search(content)
    if raw_data_start is None:
        root = parse_xml(content, root_tag="VTKFile")
        appended_text = root.findtext("AppendedData", "").strip()
        # The first character is the underscore.
        appended_data = appended_text[1:].encode()
        return _VtpDocument(root=root, appended_data=appended_data, is_raw=False)

    if not content.rstrip().endswith(b"</VTKFile>"):
        raise ValueError("the file is truncated.")
    # Raw bytes are not valid XML, so only the text before them is parsed.
    data_offset = raw_data_start.end()
    root = parse_xml(content[:data_offset] + _CLOSING_TAGS, root_tag="VTKFile")
    return _VtpDocument(root=root, appended_data=content[data_offset:], is_raw=True)


def _build_sanitised_file(document: _VtpDocument) -> bytes:
    """Return the content of a file that has only the validated arrays of the spokes."""
    source_piece = find_single_element(document.root, "PolyData/Piece")
    n_points = parse_count(source_piece.get("NumberOfPoints", ""), "NumberOfPoints")
    if not 0 < n_points <= MAX_ATOMS:
        raise ValueError(f"it has {n_points} points; the limit is 1 to {MAX_ATOMS}.")

    root = Element("VTKFile", document.root.attrib)
    poly_data = SubElement(root, "PolyData")
    piece = SubElement(poly_data, "Piece", NumberOfPoints=str(n_points))
    parent_by_tag = {tag: SubElement(piece, tag) for tag in ("Points", "PointData")}
    for query, n_components in _N_COMPONENTS_BY_QUERY.items():
        source_array = find_single_element(source_piece, query)
        _validate_array(source_array, document, n_points, n_components)
        attributes = {
            name: value
            for name, value in source_array.items()
            if name in _COPIED_ATTRIBUTES
        }
        parent_tag = query.partition("/")[0]
        array_copy = SubElement(parent_by_tag[parent_tag], "DataArray", attributes)
        array_copy.text = f"\n{_get_inline_data(source_array)}\n"

    xml_head = ElementTree.tostring(root).removesuffix(b"</VTKFile>")
    encoding = "raw" if document.is_raw else "base64"
    opening_tag = f'<AppendedData encoding="{encoding}">_'.encode()
    return xml_head + opening_tag + document.appended_data + b"\n" + _CLOSING_TAGS


def _get_inline_data(array: Element) -> str:
    """Return the text inside a ``DataArray`` element."""
    return (array.text or "").strip()


def _validate_array(
    array: Element, document: _VtpDocument, n_points: int, n_components: int
) -> None:
    """Raise a ValueError unless a ``DataArray`` has the expected type and size."""
    array_name = array.get("Name", "Points")[:40]
    if array.get("NumberOfComponents", "1") != str(n_components):
        raise ValueError(f"{array_name} must have {n_components} components.")
    if array.get("type") not in ("Float32", "Float64"):
        raise ValueError(f"the type of {array_name} must be Float32 or Float64.")

    if array.get("format") == "ascii":
        tokens = _get_inline_data(array).split(maxsplit=3 * MAX_ATOMS)
        values = [parse_number(token, array_name) for token in tokens]
        expected_count = n_components * n_points
        if len(values) != expected_count:
            raise ValueError(
                f"{array_name} has {len(values)} numbers, not {expected_count}."
            )
        return

    if array.get("format") == "appended":
        offset = parse_count(array.get("offset", ""), f"the offset of {array_name}")
        header_end = offset + _MAX_COMPRESSION_HEADER_BYTES
        leading_bytes = document.appended_data[offset:header_end]
        is_base64 = not document.is_raw
    else:
        leading_bytes = _get_inline_data(array)[:_MAX_COMPRESSION_HEADER_BYTES].encode()
        is_base64 = True
    if document.root.get("compressor"):
        _validate_uncompressed_size(document.root, leading_bytes, is_base64, array_name)


def _validate_uncompressed_size(
    root: Element, leading_bytes: bytes, is_base64: bool, array_name: str
) -> None:
    """Raise a ValueError if a compressed array declares over `MAX_FILE_BYTES`.

    The array starts with three integers: the number of blocks, the uncompressed size of
    a block, and that of the last block.
    """
    byte_order = ">" if root.get("byte_order") == "BigEndian" else "<"
    integer_code = "Q" if root.get("header_type") == "UInt64" else "I"
    header_struct = struct.Struct(f"{byte_order}3{integer_code}")
    header_bytes = leading_bytes
    if is_base64:
        n_base64_characters = header_struct.size * 4 // 3
        try:
            header_bytes = b64decode(leading_bytes[:n_base64_characters])
        except binascii.Error:
            raise ValueError(f"{array_name} is not valid base64.") from None
    if len(header_bytes) < header_struct.size:
        raise ValueError(f"{array_name} is truncated.")

    n_blocks, block_size, last_block_size = header_struct.unpack_from(header_bytes)
    total_size = n_blocks * max(block_size, _MIN_BLOCK_BYTES)
    if max(total_size, last_block_size) > MAX_FILE_BYTES:
        raise ValueError(
            f"{array_name} declares more than the limit of {MAX_FILE_BYTES} bytes."
        )
