import geomstats

from geomstats_msvm.study.methods import describe_software


def test_describe_software_states_version_of_imported_geomstats(monkeypatch):
    # A clone of geomstats on the import path has no installed metadata.
    monkeypatch.setattr(geomstats, "__version__", "9.9.9")
    assert "geomstats 9.9.9 (Miolane" in describe_software()
