"""The references that a methods paragraph cites."""

from importlib.resources import files


def find_references(paragraph: str) -> list[str]:
    """Return the full reference of each citation that occurs in `paragraph`.

    Each line of ``references.txt`` has the form "citation | full reference".
    """
    bibliography = (files(__package__) / "references.txt").read_text("utf-8")
    entries = [line.split(" | ") for line in bibliography.splitlines()]
    return [reference for citation, reference in entries if citation in paragraph]


def append_references(paragraph: str) -> str:
    """Return `paragraph` followed by its references, separated by blank lines."""
    return "\n\n".join([paragraph, *find_references(paragraph)])
