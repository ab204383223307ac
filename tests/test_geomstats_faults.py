"""Run the examples of docs/geomstats-faults.md, so that the page stays correct."""

import doctest
import re
from importlib.util import find_spec
from pathlib import Path

import pytest

PAGE_PATH = Path(__file__).resolve().parents[1] / "docs" / "geomstats-faults.md"
PAGE_TEXT = PAGE_PATH.read_text(encoding="utf-8")
# The text before the first subsection holds the imports that all examples share.
INTRODUCTION, *SECTIONS = re.split(r"^### ", PAGE_TEXT, flags=re.MULTILINE)
SECTION_BY_TITLE = {
    section.splitlines()[0]: section for section in SECTIONS if ">>>" in section
}
FIXED_MARKER = "This is fixed on the main branch."
# The main branch also reports version 2.8.0, but only it has this subpackage.
IS_MAIN_BRANCH = find_spec("geomstats.metric_geometry") is not None


# The examples make geomstats compute NaN.
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("title", SECTION_BY_TITLE)
def test_geomstats_bug_reproduces_unless_documented_as_fixed(title):
    section = SECTION_BY_TITLE[title]
    examples = doctest.DocTestParser().get_doctest(
        INTRODUCTION + section, globs={}, name=title, filename=PAGE_PATH.name, lineno=0
    )
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    is_reproduced = runner.run(examples).failed == 0
    is_fixed = IS_MAIN_BRANCH and FIXED_MARKER in section
    assert is_reproduced == (not is_fixed)
