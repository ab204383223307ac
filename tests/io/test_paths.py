"""Tests of finding a study's files and naming its samples."""

from pathlib import Path

import numpy as np
import pytest

from geomstats_msvm.io.paths import (
    derive_sample_names,
    find_files,
    validate_distinct_sources,
    validate_ordered_paths,
)


@pytest.fixture
def unsorted_files(tmp_path):
    files = [tmp_path / "b", tmp_path / "a"]
    for file in files:
        file.touch()
    return files


@pytest.mark.parametrize(
    ("file_names", "expected_names"),
    [
        (["c/s.1.NII.GZ", "p/s.2.nii"], ["s.1", "s.2"]),
        (["s1/dti/t.nii", "s2/dti/t.nii"], ["s1", "s2"]),
        (["x/c/1.nii", "x/c/2.nii", "x/p/1.nii"], ["c/1", "c/2", "p/1"]),
        (["x/1.nii", "x/1.nii.gz"], ["1.nii", "1.nii.gz"]),
        (["x/only.nii"], ["only"]),
    ],
)
def test_derive_sample_names_distinguishes_files(file_names, expected_names):
    files = [Path(file_name) for file_name in file_names]
    sample_names = derive_sample_names(files, extensions=(".nii", ".nii.gz"))
    assert sample_names.tolist() == expected_names


def test_find_files_keeps_order_of_iterable(unsorted_files):
    file_list = find_files((str(file) for file in unsorted_files), extensions=())
    assert file_list.files == unsorted_files
    assert file_list.labels is None


def test_find_files_rejects_duplicate_file(unsorted_files, tmp_path):
    with pytest.raises(ValueError, match=r"paths\[0\] and paths\[2\] are the same"):
        find_files([*unsorted_files, tmp_path / "." / "b"], extensions=())


@pytest.mark.parametrize(
    ("paths", "expected_message"),
    [({Path("a"), Path("b")}, "no order"), (Path("a"), "must be a list")],
)
def test_validate_ordered_paths_rejects_set_and_single_path(paths, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        validate_ordered_paths(paths)


def test_validate_distinct_sources_rejects_empty_list():
    with pytest.raises(ValueError, match="empty"):
        validate_distinct_sources([])


def test_validate_ordered_paths_shows_numpy_string_as_plain_value():
    with pytest.raises(ValueError, match=r"not 'a\.nii'\.$"):
        validate_ordered_paths(np.str_("a.nii"))
