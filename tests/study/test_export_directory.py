"""An export replaces the previous export, and no other file."""

from pathlib import Path

import pytest

import geomstats_msvm as gm
from geomstats_msvm.study.export_directory import MANIFEST_NAME, replace_export


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_group_comparison_export_keeps_user_files_with_export_names(tmp_path):
    X, y = gm.make_gaussian_classes((8, 8), 1, gap=3, random_state=0)
    study = gm.compare_groups(X, y, n_permutations=19, verbose=False)
    user_files = {"sites.csv": b"sites", "pairs.csv": b"pairs", "map.tiff": b"map"}
    for file_name, content in user_files.items():
        (tmp_path / file_name).write_bytes(content)

    study.export(tmp_path, "svg")
    study.export(tmp_path, "svg")

    assert user_files.items() <= read_directory(tmp_path).items()


def test_replace_export_overwrites_and_deletes_unmodified_files(tmp_path):
    replace_export(tmp_path, {"map.pdf": b"old map", "terms.csv": b"old terms"})
    paths = replace_export(tmp_path, {"terms.csv": b"new terms"})
    assert paths == [tmp_path / "terms.csv"]
    assert read_directory(tmp_path).keys() == {"terms.csv", MANIFEST_NAME}
    assert paths[0].read_bytes() == b"new terms"


def test_replace_export_keeps_modified_file_that_it_does_not_need(tmp_path):
    replace_export(tmp_path, {"map.pdf": b"map"})
    (tmp_path / "map.pdf").write_bytes(b"annotated map")
    for _ in range(2):
        replace_export(tmp_path, {"terms.csv": b"terms"})
        assert (tmp_path / "map.pdf").read_bytes() == b"annotated map"


@pytest.mark.parametrize("file_name", ["terms.csv", "sites.csv", MANIFEST_NAME])
def test_replace_export_raises_before_writing_if_user_file_conflicts(
    tmp_path, file_name
):
    replace_export(tmp_path, {"map.pdf": b"map", "terms.csv": b"terms"})
    (tmp_path / file_name).write_bytes(b"user content")
    expected_files = read_directory(tmp_path)
    new_files = dict.fromkeys(["classes.csv", "terms.csv", "sites.csv"], b"new")

    with pytest.raises(FileExistsError, match=f"{file_name}.*Nothing was written"):
        replace_export(tmp_path, new_files)

    assert read_directory(tmp_path) == expected_files


def test_replace_export_rejects_export_of_version_without_manifest(tmp_path):
    old_files = {"methods.txt": b"methods", "map.pdf": b"map"}
    for file_name, content in old_files.items():
        (tmp_path / file_name).write_bytes(content)
    with pytest.raises(FileExistsError, match="methods.txt.*version of geomstats-msvm"):
        replace_export(tmp_path, {"methods.txt": b"methods"})
    assert read_directory(tmp_path) == old_files


def test_replace_export_recovers_from_interrupted_export(tmp_path, monkeypatch):
    replace_export(tmp_path, {"classes.csv": b"first", "terms.csv": b"first"})
    original_replace = Path.replace

    def replace_unless_terms(source, target):
        if target.name == "terms.csv":
            raise OSError("No space left on device")
        return original_replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_unless_terms)
        with pytest.raises(OSError, match="No space"):
            replace_export(tmp_path, {"classes.csv": b"second", "terms.csv": b"second"})

    replace_export(tmp_path, {"scores.csv": b"third"})
    assert read_directory(tmp_path).keys() == {"scores.csv", MANIFEST_NAME}
