"""Read and parse text files, within limits on their size and nesting depth.

Invalid content raises a ``ValueError`` with the cause. The caller adds the file name.
"""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

# These limits bound the memory, time and recursion that a corrupt file can cost.
MAX_FILE_BYTES = 64 * 2**20
MAX_NESTING_DEPTH = 32
MAX_ENTRIES = 2_000_000

#: The sign of each axis that converts a coordinate system of 3D Slicer to LPS.
SIGNS_TO_LPS = {"LPS": (1, 1, 1), "RAS": (-1, -1, 1)}

# Stricter than float(), which also accepts "nan", "inf" and "1_0".
_NUMBER_PATTERN = re.compile(r"[+-]?(\d++\.?\d*+|\.\d++)([eE][+-]?\d++)?", re.ASCII)
# The surrogates to which the error handler "surrogateescape" maps invalid bytes.
_INVALID_BYTE_PATTERN = re.compile(r"[\udc80-\udcff]")
_UNDECODED_PATTERN = re.compile(r"[\udc80-\udcff\N{REPLACEMENT CHARACTER}]")
# Matches everything in JSON except the brackets and braces outside its strings.
_NON_BRACKET_PATTERN = re.compile(
    r'(?:"(?:[^"\\]++|\\.)*+"?|[^"\[\]{}]++)++', re.DOTALL
)


def read_bytes(path: Path) -> bytes:
    """Return the content of a regular file of 1 to `MAX_FILE_BYTES` bytes."""
    n_bytes = path.stat().st_size
    if not path.is_file():
        raise ValueError("this is not a regular file.")
    if n_bytes > MAX_FILE_BYTES:
        raise ValueError(
            f"the file has {n_bytes} bytes; the limit is {MAX_FILE_BYTES}."
        )
    if n_bytes == 0:
        raise ValueError("the file is empty.")
    return path.read_bytes()


def decode_text(content: bytes, encoding: str | None = None) -> str:
    """Decode text, and convert all line endings to line feeds.

    The default ``encoding`` is UTF-8, UTF-16 or UTF-32, with or without a byte order
    mark. Each invalid byte becomes its own surrogate, so that distinct names stay
    distinct and a comment cannot make a file unreadable. Text that is returned to the
    user must first pass `validate_decoded` or `escape_invalid_bytes`.
    """
    text = content.decode(encoding or json.detect_encoding(content), "surrogateescape")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def has_invalid_bytes(text: str) -> bool:
    """Return whether `decode_text` could not decode some byte of ``text``."""
    return not text.isascii() and _INVALID_BYTE_PATTERN.search(text) is not None


def validate_decoded(text: str) -> None:
    """Raise a ValueError that quotes the first word that could not be decoded.

    A replacement character shows that an earlier program could not decode it.
    """
    if not _UNDECODED_PATTERN.search(text):
        return
    words = re.split(r"[\s,;]", text)
    invalid_word = escape_invalid_bytes(next(filter(_UNDECODED_PATTERN.search, words)))
    raise ValueError(f"{invalid_word[:60]!r} has a character in an unknown encoding.")


def escape_invalid_bytes(text: str) -> str:
    """Write each invalid byte in hexadecimal, as in ``M%FCller``."""
    return _INVALID_BYTE_PATTERN.sub(lambda match: f"%{ord(match[0]) & 0xFF:X}", text)


def read_text(path: Path) -> str:
    """Return the decoded content of a file, with any invalid bytes escaped."""
    return escape_invalid_bytes(decode_text(read_bytes(path)))


def format_value(value: Any) -> str:
    """Return the repr of an argument, with NumPy scalars shown as plain values."""
    with np.printoptions(legacy="1.25"):
        return repr(value)


def validate_entry_count(text: str, delimiters: str) -> None:
    """Raise a ValueError if ``text`` has over `MAX_ENTRIES` of the ``delimiters``."""
    n_entries = sum(text.count(delimiter) for delimiter in delimiters)
    if n_entries > MAX_ENTRIES:
        raise ValueError(f"the file has more than the limit of {MAX_ENTRIES} entries.")


def parse_number(token: str, field_name: str) -> float:
    """Parse a decimal number. An error message refers to it as ``field_name``."""
    if not _NUMBER_PATTERN.fullmatch(token):
        raise ValueError(
            f"{field_name} is {token[:40]!r}, not a number such as 1.5 or 2e-3."
        )
    return float(token)


def parse_count(token: str, field_name: str) -> int:
    """Parse a non-negative integer, which may be written as a decimal number."""
    number = parse_number(token, field_name)
    if number < 0 or not number.is_integer():
        raise ValueError(f"{field_name} is {token[:40]!r}, not a non-negative integer.")
    return int(number)


def parse_json(text: str) -> Any:
    """Parse JSON that has no duplicate keys. Every number is returned as a float."""
    validate_entry_count(text, delimiters=",[{")
    if _compute_json_depth(text) > MAX_NESTING_DEPTH:
        raise ValueError(f"the nesting depth exceeds the limit of {MAX_NESTING_DEPTH}.")
    try:
        return json.loads(text, parse_int=float, object_pairs_hook=_build_json_object)
    except json.JSONDecodeError as error:
        raise ValueError(f"the file is truncated or is not JSON ({error}).") from None


def _compute_json_depth(text: str) -> int:
    """Compute the maximum nesting depth of JSON, without parsing it."""
    brackets = np.frombuffer(_NON_BRACKET_PATTERN.sub("", text).encode(), dtype="S1")
    is_opening = np.isin(brackets, [b"[", b"{"])
    depths = np.where(is_opening, 1, -1).cumsum()
    return int(depths.max(initial=0))


def _build_json_object(key_value_pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build the dict of a JSON object, and raise a ValueError on a duplicate key."""
    json_object = dict(key_value_pairs)
    if len(json_object) < len(key_value_pairs):
        key_counts = Counter(key for key, _ in key_value_pairs)
        duplicate_key, _ = key_counts.most_common(1)[0]
        raise ValueError(f"{duplicate_key[:40]} occurs twice in one object.")
    return json_object


def parse_xml(content: bytes, root_tag: str) -> Element:
    """Parse XML that defines no entities, and return its ``root_tag`` element."""
    text = escape_invalid_bytes(decode_text(content)).lstrip()
    if "<!DOCTYPE" in text:
        raise ValueError("a DOCTYPE, which can define entities, is not allowed.")
    validate_entry_count(text, delimiters="<=")
    try:
        root = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise ValueError(f"the file is truncated or is not XML ({error}).") from None

    too_deep_query = "/".join(["*"] * MAX_NESTING_DEPTH)
    if root.find(too_deep_query) is not None:
        raise ValueError(f"the nesting depth exceeds the limit of {MAX_NESTING_DEPTH}.")
    if root.tag != root_tag:
        raise ValueError(f"the root is <{root.tag[:40]}>, not <{root_tag}>.")
    return root


def find_single_element(parent: Element, query: str) -> Element:
    """Return the element that matches the XPath ``query``, which must be unique."""
    matching_elements = parent.findall(query)
    if not matching_elements:
        raise ValueError(f"<{query}> is missing.")
    if len(matching_elements) > 1:
        raise ValueError(f"<{query}> occurs {len(matching_elements)} times.")
    return matching_elements[0]
