"""Tests of the progress bars."""

import os
import subprocess
import sys

from geomstats_msvm import _progress
from geomstats_msvm._progress import make_progress_bar


def test_make_progress_bar_is_shown_only_if_verbose(capsys):
    assert list(make_progress_bar(range(3), verbose=False)) == [0, 1, 2]
    assert capsys.readouterr().err == ""
    assert list(make_progress_bar(range(3), verbose=True, desc="Reading")) == [0, 1, 2]
    assert "Reading" in capsys.readouterr().err


def test_make_progress_bar_obeys_tqdm_disable():
    # tqdm reads the variable when it is imported, so this needs a new process.
    program = (
        f"import runpy; module = runpy.run_path({_progress.__file__!r}); "
        "print(*module['make_progress_bar'](range(3), verbose=True))"
    )
    process = subprocess.run(
        [sys.executable, "-c", program],
        env=os.environ | {"TQDM_DISABLE": "1"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert (process.stdout, process.stderr) == ("0 1 2\n", "")
