"""Atomic writing of files, so that a failed write leaves the destination unchanged."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces ``path`` unless the block raises."""
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: its directory does not exist.")
    # A rename is atomic only within one file system, so both paths share a parent.
    with TemporaryDirectory(dir=path.parent) as temporary_directory:
        # Writers choose the format by the suffix, and some know only lower case.
        temporary_path = Path(temporary_directory, path.name.lower())
        yield temporary_path
        temporary_path.replace(path)
