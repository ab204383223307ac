"""Run every Python example of the README and the manual, as a reader would.

The examples of a page run in order, in one namespace and in an empty directory. A page
may have a module in ``pages/``, with its name in lower case and underscores for
hyphens. That module can define two functions:

- ``write_input_files()`` writes the files that the examples read, into the working
  directory.
- ``check_results(namespace)`` asserts what the page says about the results.
"""

import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

REPOSITORY_ROOT = Path(__file__).resolve().parents[2]
PAGE_MODULE_DIRECTORY = Path(__file__).with_name("pages")
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


def read_examples(page_path):
    return PYTHON_BLOCK.findall(page_path.read_text(encoding="utf-8"))


def get_module_path(page_path):
    return PAGE_MODULE_DIRECTORY / f"{page_path.stem.lower().replace('-', '_')}.py"


ALL_PAGES = [REPOSITORY_ROOT / "README.md", *sorted(REPOSITORY_ROOT.glob("docs/*.md"))]
PAGES_WITH_EXAMPLES = [page for page in ALL_PAGES if read_examples(page)]


@pytest.mark.parametrize("page_path", PAGES_WITH_EXAMPLES, ids=lambda path: path.stem)
def test_page_examples_run(page_path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module_path = get_module_path(page_path)
    page_functions = runpy.run_path(str(module_path)) if module_path.exists() else {}
    if "write_input_files" in page_functions:
        page_functions["write_input_files"]()

    namespace = {"__name__": "__main__"}
    try:
        for number, source in enumerate(read_examples(page_path), start=1):
            code = compile(source, f"{page_path.name}, example {number}", "exec")
            exec(code, namespace)
        if "check_results" in page_functions:
            page_functions["check_results"](namespace)
    finally:
        plt.close("all")


def test_page_modules_belong_to_pages_with_examples():
    expected_paths = {get_module_path(page) for page in PAGES_WITH_EXAMPLES}
    assert set(PAGE_MODULE_DIRECTORY.glob("*.py")) <= expected_paths


def test_first_study_prints_finding_and_saves_report(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(REPOSITORY_ROOT / "docs/examples/first_study.py"))
    finding = "The classes control and schizophrenia differ"
    assert capsys.readouterr().out.startswith(finding)
    assert f"<h1>{finding}" in (tmp_path / "first_study.html").read_text("utf-8")
