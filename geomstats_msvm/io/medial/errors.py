"""The error that the readers and writers of medial models raise."""

from collections.abc import Iterator
from contextlib import contextmanager


class MedialFileError(ValueError):
    """A medial model's file is corrupt, or has content that cannot be represented."""


@contextmanager
def prefix_errors(location: object) -> Iterator[None]:
    """Re-raise a ValueError as a MedialFileError whose message starts with a location.

    Nested blocks produce messages such as "a.srep.json: Skeleton[0][1]: <cause>".
    """
    try:
        yield
    except ValueError as error:
        raise MedialFileError(f"{location}: {error}") from None
