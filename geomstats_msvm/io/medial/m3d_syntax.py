"""The syntax of Pablo's files: ``key = value;`` entries and ``key { ... }`` blocks."""

import re
from collections.abc import Iterable
from typing import Any

from geomstats_msvm.io.text import (
    MAX_NESTING_DEPTH,
    parse_count,
    parse_number,
    validate_entry_count,
)

# Every quantifier is possessive, so matching takes linear time on any input.
_COMMENT = r"\#(?!include\b)[^\n]*+"
_SEPARATOR_PATTERN = re.compile(rf"(?:[\s;]++|{_COMMENT})*+")
_TOKEN_PATTERN = re.compile(
    rf"""
    (?: (?P<block_end> \}} )
      | (?P<key> [^\s=;{{}}\#]++ ) (?: \s++ | {_COMMENT} )*+
        (?: (?P<block_start> \{{ )
          | = \s*+ (?: (?P<array> \{{ [^{{}}]*+ \}} ) | (?P<value> [^;\n]*+ ) ; )
        )
    )
    {_SEPARATOR_PATTERN.pattern}
    """,
    re.VERBOSE,
)
# Text that would end a value early, or turn it into an array.
_INVALID_VALUE_PATTERN = re.compile(r"[;\r\n]|^\s*\{")
_INDENT = "   "


class Block(dict):
    """The entries of a block, each of which is text or a nested block.

    The getters raise a ValueError with the location of an entry that is missing,
    duplicated or of the wrong type. Entries that are never accessed are not validated.
    """

    def __init__(self, name: str, line_number: int) -> None:
        self.name = name
        self.line_number = line_number
        #: The line of the last occurrence of each key that occurs more than once.
        self.duplicate_lines: dict[str, int] = {}

    def locate_key(self, key: str) -> str:
        """Return text such as "r in primitive[0][0] (line 7)", for error messages."""
        if not self.name:
            return key
        return f"{key} in {self.name} (line {self.line_number})"

    def get_block(self, key: str) -> Block:
        """Return a nested block."""
        return self._get_entry(key, Block)

    def get_text(self, key: str) -> str:
        """Return a value as it is written in the file."""
        return self._get_entry(key, str)

    def get_count(self, key: str) -> int:
        """Return a value as a non-negative integer."""
        return parse_count(self.get_text(key), self.locate_key(key))

    def get_number(self, key: str) -> float:
        """Return a value as a float."""
        return parse_number(self.get_text(key), self.locate_key(key))

    def get_numbers(self, keys: Iterable[str]) -> list[float]:
        """Return several values as floats."""
        return [parse_number(self.get_text(key), self.locate_key(key)) for key in keys]

    def get_array(self, key: str) -> list[float]:
        """Return the elements of a value of the form ``{ count type v1 v2 ... }``."""
        tokens = self.get_text(key).strip("{}").split()
        return [parse_number(token, self.locate_key(key)) for token in tokens[2:]]

    def to_dict(self) -> dict:
        """Return a copy that consists of ordinary nested dicts."""
        return {
            key: value.to_dict() if isinstance(value, Block) else value
            for key, value in self.items()
        }

    def _get_entry(self, key: str, expected_type: type) -> Any:
        if key not in self:
            raise ValueError(f"{self.locate_key(key)} is missing.")
        if key in self.duplicate_lines:
            raise ValueError(f"line {self.duplicate_lines[key]}: {key} occurs twice.")
        entry = self[key]
        if not isinstance(entry, expected_type):
            type_name = "a block" if expected_type is Block else "a value"
            raise ValueError(f"{self.locate_key(key)} must be {type_name}.")
        return entry


def parse_blocks(text: str) -> Block:
    """Parse text whose lines end in line feeds, and return the unnamed root block."""
    validate_entry_count(text, delimiters="={")
    root = Block(name="", line_number=1)
    open_blocks = [root]
    leading_separator = _SEPARATOR_PATTERN.match(text)
    position = leading_separator.end() if leading_separator else 0
    line_number = 1 + text.count("\n", 0, position)

    while position < len(text):
        token = _TOKEN_PATTERN.match(text, position)
        current_block = open_blocks[-1]
        if token is None or (token["block_end"] and current_block is root):
            raise ValueError(
                f"line {line_number}: {_describe_syntax_error(text, position)}"
            )
        key = token["key"]
        if key in current_block:
            current_block.duplicate_lines[key] = line_number

        if token["block_end"]:
            open_blocks.pop()
        elif token["block_start"]:
            if len(open_blocks) > MAX_NESTING_DEPTH:
                raise ValueError(
                    f"line {line_number}: the nesting depth exceeds the limit of "
                    f"{MAX_NESTING_DEPTH}."
                )
            current_block[key] = Block(name=key[:60], line_number=line_number)
            open_blocks.append(current_block[key])
        else:
            current_block[key] = token["array"] or token["value"].rstrip()
        line_number += text.count("\n", position, token.end())
        position = token.end()

    unclosed_block = open_blocks[-1]
    if unclosed_block is not root:
        raise ValueError(
            f"the file is truncated: {unclosed_block.name}, opened on line "
            f"{unclosed_block.line_number}, is never closed."
        )
    return root


def _describe_syntax_error(text: str, position: int) -> str:
    """Return the cause of a failure to parse ``text`` at ``position``."""
    excerpt = text[position : position + 60].partition("\n")[0]
    if excerpt.startswith("#include"):
        return "#include is not supported. Replace it with the other file's text."
    return (
        f"expected 'key = value;' or 'key {{', but found {excerpt!r}. The file is "
        "truncated, corrupt or not in Pablo's format."
    )


def format_blocks(entries: dict, indent: str = "") -> str:
    """Format nested dicts in Pablo's syntax."""
    formatted_entries = []
    for key, value in entries.items():
        if isinstance(value, dict):
            block_body = format_blocks(value, indent + _INDENT)
            formatted_entries.append(f"{indent}{key} {{\n{block_body}{indent}}}\n")
        elif isinstance(value, str) and _INVALID_VALUE_PATTERN.search(value):
            raise ValueError(
                f"{key} is {str(value)!r}, but a value cannot start with a brace or "
                "contain a semicolon or line break."
            )
        else:
            formatted_entries.append(f"{indent}{key} = {value};\n")
    return "".join(formatted_entries)
