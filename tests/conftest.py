import os
from pathlib import Path

import pytest

# These are read when NumPy and Matplotlib are first imported. The workers of
# pytest-xdist already use every core, so more threads would only contend.
os.environ["MPLBACKEND"] = "Agg"
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    """The directory of real files, which is not part of the repository."""
    if not SHARED_DATA.is_dir():
        pytest.skip("the real data is not beside this clone")
    return SHARED_DATA
