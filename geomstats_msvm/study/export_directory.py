"""Replace an earlier export in a directory, without destroying any other file.

The directory holds a manifest, which lists the SHA-256 checksum of each exported file
in the format of ``sha256sum``. A file is overwritten or deleted only if its name and
its current checksum are in the manifest.
"""

import re
from collections.abc import Iterable, Mapping
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from geomstats_msvm.exceptions import format_truncated_list
from geomstats_msvm.io.atomic_write import write_atomically

MANIFEST_NAME = "export_checksums.txt"
_MANIFEST_HEADER = "# The next geomstats-msvm export replaces these files if unchanged."
_MANIFEST_LINE = re.compile(r"^(?P<checksum>[0-9a-f]{64})  (?P<name>.+)$", re.MULTILINE)


class _ManifestEntry(NamedTuple):
    file_name: str
    checksum: str


def replace_export(directory: Path, file_contents: Mapping[str, bytes]) -> list[Path]:
    """Write files to `directory`, and delete what remains of the previous export.

    Parameters
    ----------
    directory : pathlib.Path
        It is created if it does not exist.
    file_contents : mapping of str to bytes
        The content of each file, by file name.

    Returns
    -------
    paths : list of pathlib.Path
        The files of `file_contents`. The manifest is not among them.

    Raises
    ------
    FileExistsError
        Before anything is written, if a file name belongs to a file that the manifest
        does not list, or that was modified after it was exported.
    """
    directory.mkdir(parents=True, exist_ok=True)
    previous_entries = _find_unmodified_entries(directory)
    replaceable_names = {entry.file_name for entry in previous_entries}
    _validate_no_conflicts(directory, file_contents.keys() - replaceable_names)

    new_entries = {
        _make_entry(file_name, content) for file_name, content in file_contents.items()
    }
    # If the export is interrupted, the manifest covers both versions of each file.
    _write_manifest(directory, previous_entries | new_entries)
    for file_name, content in file_contents.items():
        with write_atomically(directory / file_name) as temporary_path:
            temporary_path.write_bytes(content)
    # A figure of the previous study must not be mistaken for one of this study.
    for stale_name in replaceable_names - file_contents.keys():
        (directory / stale_name).unlink()
    _write_manifest(directory, new_entries)
    return [directory / file_name for file_name in file_contents]


def _make_entry(file_name: str, content: bytes) -> _ManifestEntry:
    return _ManifestEntry(file_name=file_name, checksum=sha256(content).hexdigest())


def _find_unmodified_entries(directory: Path) -> set[_ManifestEntry]:
    """Return the manifest's entries whose files still have the listed checksum."""
    listed_entries = _read_manifest(directory)
    listed_names = {entry.file_name for entry in listed_entries}
    current_entries = {
        _make_entry(path.name, path.read_bytes())
        for path in directory.iterdir()
        if path.name in listed_names and path.is_file(follow_symlinks=False)
    }
    return listed_entries & current_entries


def _read_manifest(directory: Path) -> set[_ManifestEntry]:
    manifest_path = directory / MANIFEST_NAME
    if not manifest_path.exists(follow_symlinks=False):
        return set()
    manifest_text = ""
    if manifest_path.is_file(follow_symlinks=False):
        manifest_text = manifest_path.read_text(encoding="utf-8", errors="replace")
    if not manifest_text.startswith(_MANIFEST_HEADER):
        raise FileExistsError(
            f"Cannot export to {directory}: its {MANIFEST_NAME} was not written by "
            "export. Nothing was written. Rename that file, or pass another directory."
        )
    return {
        _ManifestEntry(file_name=match["name"], checksum=match["checksum"])
        for match in _MANIFEST_LINE.finditer(manifest_text)
    }


def _write_manifest(directory: Path, entries: set[_ManifestEntry]) -> None:
    lines = [f"{entry.checksum}  {entry.file_name}\n" for entry in sorted(entries)]
    manifest_text = f"{_MANIFEST_HEADER}\n{''.join(lines)}"
    with write_atomically(directory / MANIFEST_NAME) as temporary_path:
        temporary_path.write_bytes(manifest_text.encode())


def _validate_no_conflicts(directory: Path, file_names: Iterable[str]) -> None:
    """Raise FileExistsError if any of `file_names` exists in `directory`."""
    conflicting_names = sorted(
        file_name
        for file_name in file_names
        if (directory / file_name).exists(follow_symlinks=False)
    )
    if not conflicting_names:
        return
    if (directory / MANIFEST_NAME).exists():
        reason = "These files were modified after the last export, or are not from it."
    else:
        reason = (
            f"The directory has no {MANIFEST_NAME}, so these files are either your own "
            "or from a version of geomstats-msvm that did not record its exports."
        )
    raise FileExistsError(
        f"Cannot export to {directory}: that would overwrite "
        f"{format_truncated_list(conflicting_names)}. {reason} Nothing was written. "
        "Pass a new directory, or move these files and any older export out of it."
    )
