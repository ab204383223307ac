import pytest

from geomstats_msvm.study import classification


@pytest.fixture(autouse=True)
def limit_cross_validation_repeats(request, monkeypatch):
    """Run a small study's folds once instead of up to ten times, to save time.

    A test that depends on the number of repeats has the mark ``default_repeats``.
    """
    if request.node.get_closest_marker("default_repeats") is None:
        monkeypatch.setattr(classification, "_MAX_REPEATS", 1)
