"""Tests of reading studies that have one medial model for each subject."""

import pytest
from numpy.testing import assert_allclose

from geomstats_msvm import (
    MedialFileError,
    MedialModel,
    deformed_ellipsoid,
    read_medial_model,
    read_medial_population,
    sreps_from_mreps,
    write_medial_model,
)

MREPS = deformed_ellipsoid(twist=[0.1, 0.2, 0.3])
FILE_NAMES = ["control [1]/a.m3d", "control [1]/b/model.M3D", "patient/a.m3d"]


@pytest.fixture
def study_directory(tmp_path):
    """A directory with three models, a hidden file and an unrelated file."""
    for file_name, mrep in zip(FILE_NAMES, MREPS, strict=True):
        (tmp_path / file_name).parent.mkdir(exist_ok=True)
        write_medial_model(tmp_path / file_name, mrep)
    (tmp_path / "patient" / "._a.m3d").write_bytes(b"\0\5")
    (tmp_path / "patient" / "notes.txt").write_text("scanned twice")
    return tmp_path


def test_read_medial_population_searches_directory_recursively(study_directory):
    assert_allclose(read_medial_population(study_directory).mreps, MREPS)


def test_read_medial_population_keeps_order_of_iterable(study_directory):
    files = (study_directory / file_name for file_name in reversed(FILE_NAMES))
    population = read_medial_population(files)
    assert_allclose(population.mreps, MREPS[::-1])
    assert population.labels is None


def test_read_medial_population_uses_dict_keys_as_labels(study_directory):
    population = read_medial_population(
        {"p": f"{study_directory}/p*/*.m3d", "c": study_directory / "control [1]"}
    )
    assert population.labels.tolist() == ["p", "c", "c"]
    expected_names = ["patient/a", "control [1]/a", "control [1]/b/model"]
    assert population.names.tolist() == expected_names
    expected_order = [2, 0, 1]
    expected_paths = [study_directory / FILE_NAMES[index] for index in expected_order]
    assert population.paths.tolist() == expected_paths
    expected_sreps = sreps_from_mreps(MREPS[expected_order])
    assert_allclose(population.sreps, expected_sreps, atol=1e-12)


def test_read_medial_population_rejects_different_grid_of_same_size(study_directory):
    write_medial_model(study_directory / "z.m3d", deformed_ellipsoid(grid=(3, 7)))
    expected_message = r"z\.m3d and .*a\.m3d have different grids"
    with pytest.raises(MedialFileError, match=expected_message):
        read_medial_population(study_directory)


def test_read_medial_population_requires_world_option_if_units_differ(study_directory):
    for file_name, image_extent in zip(FILE_NAMES, [100, 100, 200], strict=True):
        model = read_medial_model(study_directory / file_name)
        model.header["world"] = {
            "origin": dict.fromkeys("xyz", 0),
            "bound": dict.fromkeys("xyz", image_extent),
            "spacing": dict.fromkeys("xyz", 1),
        }
        write_medial_model(study_directory / file_name, model)
    with pytest.raises(MedialFileError, match="different units"):
        read_medial_population(study_directory)
    assert_allclose(read_medial_population(study_directory, world=False).mreps, MREPS)
    world_radii = read_medial_population(study_directory, world=True).mreps[..., 3]
    assert_allclose(world_radii, MREPS[..., 3] * [[100], [100], [200]])


def test_read_medial_population_rejects_flipped_y_axis(study_directory):
    flipped_model = MedialModel(deformed_ellipsoid(), header={"yDirection": -1})
    write_medial_model(study_directory / "z.m3d", flipped_model)
    with pytest.raises(MedialFileError, match="yDirection"):
        read_medial_population(study_directory)


def test_read_medial_population_rejects_duplicate_file(study_directory):
    paths = {"all": study_directory, "patient": study_directory / "patient"}
    with pytest.raises(MedialFileError, match="same file"):
        read_medial_population(paths)


def test_read_medial_population_rejects_duplicate_model(study_directory):
    write_medial_model(study_directory / "duplicate.m3d", MREPS[0])
    with pytest.raises(MedialFileError, match="same model"):
        read_medial_population(study_directory)


def test_read_medial_population_rejects_set_of_paths(study_directory):
    file_set = {study_directory / file_name for file_name in FILE_NAMES}
    for paths in (file_set, frozenset(file_set), {"control": file_set}):
        with pytest.raises(MedialFileError, match="set, which has no order"):
            read_medial_population(paths)


def test_read_medial_population_rejects_label_without_files(study_directory):
    with pytest.raises(FileNotFoundError, match="patients"):
        read_medial_population({0: study_directory, 1: study_directory / "patients"})


def test_read_medial_population_rejects_directory_of_mixed_formats(study_directory):
    (study_directory / "header.xml").write_text("<s-rep/>")
    with pytest.raises(MedialFileError, match="several formats"):
        read_medial_population(study_directory)
