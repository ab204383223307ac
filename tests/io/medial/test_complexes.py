"""Tests of reading studies that have several objects for each subject."""

import pytest
from numpy.testing import assert_allclose

import geomstats_msvm as gm
from geomstats_msvm import MedialFileError, read_medial_population, write_medial_model

LABEL_BY_SUBJECT = {"s1": "control", "s10": "control", "s2": "patient"}
GRID = gm.MultiObjectGrid({"hippocampus": (3, 3), "caudate": (4, 3)})
OBJECT_NAMES = list(GRID.objects)
MODELS = {
    (subject, object_name): gm.MedialModel(
        gm.deformed_ellipsoid(0.1 * subject_index, grid=object_grid), object_grid
    )
    for subject_index, subject in enumerate(LABEL_BY_SUBJECT)
    for object_name, object_grid in GRID.objects.items()
}


def write_models(directory, path_template="{label}/{subject}_{object}.m3d"):
    """Write all the models, and return the directory of each label."""
    for (subject, object_name), model in MODELS.items():
        path = directory / path_template.format(
            label=LABEL_BY_SUBJECT[subject], subject=subject, object=object_name
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        write_medial_model(path, model)
    return {label: directory / label for label in ("control", "patient")}


def assert_contains_all_models(population):
    assert population.grid == GRID
    assert sorted(population.names) == sorted(LABEL_BY_SUBJECT)
    for object_name, sreps in population.grid.split(population.sreps).items():
        expected_sreps = [MODELS[name, object_name].srep for name in population.names]
        assert_allclose(sreps, expected_sreps, atol=1e-12)


@pytest.mark.parametrize(
    "path_template",
    [
        "{label}/{subject}_{object}.m3d",
        "{label}/{object}-{subject}.m3d",
        "{label}/{object}/{subject}.m3d",
        "{label}/{subject}/{object}.m3d",
        "{label}/{subject}/{object}/model.m3d",
        "{label}/{object}/{subject}.{object}.M3D",
    ],
)
def test_read_medial_population_groups_objects_in_any_layout(tmp_path, path_template):
    directory_by_label = write_models(tmp_path / "caudate study", path_template)
    population = read_medial_population(directory_by_label, objects=OBJECT_NAMES)
    assert_contains_all_models(population)
    expected_labels = [LABEL_BY_SUBJECT[name] for name in population.names]
    assert population.labels.tolist() == expected_labels
    assert all("hippocampus" in str(path) for path in population.paths[:, 0])


def test_read_medial_population_groups_objects_by_name_not_by_position(tmp_path):
    write_models(tmp_path)
    other_object_path = tmp_path / "s1_putamen.m3d"
    write_medial_model(other_object_path, gm.deformed_ellipsoid())
    files = sorted(tmp_path.rglob("*caudate*"))
    files += sorted(tmp_path.rglob("*hippo*"), reverse=True)
    files.append(other_object_path)
    assert_contains_all_models(read_medial_population(files, objects=OBJECT_NAMES))


def test_read_medial_population_selects_longest_matching_substring(tmp_path):
    write_models(tmp_path)
    for path in list(tmp_path.rglob("*.m3d")):
        new_name = path.name.replace("hippocampus", "Left_Obj").replace(
            "caudate", "obj"
        )
        path.rename(path.with_name(new_name))
    substrings = {"hippocampus": "left_obj", "caudate": "obj"}
    assert_contains_all_models(read_medial_population(tmp_path, objects=substrings))


def test_read_medial_population_reads_figures_as_objects(tmp_path):
    write_models(tmp_path, "{subject}.{object}.m3d")
    files = []
    for subject in LABEL_BY_SUBJECT:
        hippocampus_text = (tmp_path / f"{subject}.hippocampus.m3d").read_text()
        caudate_text = (tmp_path / f"{subject}.caudate.m3d").read_text()
        unclosed_model = hippocampus_text.rstrip().removesuffix("}")
        _, _, caudate_figure = caudate_text.partition("figure[0]")
        path = tmp_path / f"{subject}.m3d"
        path.write_text(f"{unclosed_model}figure[1]{caudate_figure}")
        files.append(path)
    figure_indices = {"hippocampus": 0, "caudate": 1}
    assert_contains_all_models(read_medial_population(files, objects=figure_indices))


@pytest.mark.parametrize(
    ("objects", "expected_message"),
    [
        (None, "different grids.*pass objects="),
        (["hippocampus", "putamen"], "No file has 'putamen'"),
        (["caudate", "s1"], "could contain caudate or s1"),
        ("caudate", "objects must"),
        (set(OBJECT_NAMES), "objects must"),
        ([], "objects must"),
        (["a", "a"], "objects must"),
    ],
)
def test_read_medial_population_rejects_invalid_objects(
    tmp_path, objects, expected_message
):
    with pytest.raises(MedialFileError, match=expected_message):
        read_medial_population(write_models(tmp_path), objects=objects)


def test_read_medial_population_rejects_two_files_for_one_object(tmp_path):
    directory_by_label = write_models(tmp_path)
    (tmp_path / "control/s10_caudate.m3d").rename(tmp_path / "control/s1-caudate.m3d")
    with pytest.raises(MedialFileError, match="both contain one subject's caudate"):
        read_medial_population(directory_by_label, objects=OBJECT_NAMES)


def test_read_medial_population_reports_subject_with_missing_object(tmp_path):
    directory_by_label = write_models(tmp_path)
    (tmp_path / "control/s10_caudate.m3d").unlink()
    with pytest.raises(MedialFileError, match="No caudate .* 1 of 3 .*s10_hippo"):
        read_medial_population(directory_by_label, objects=OBJECT_NAMES)


def test_read_medial_population_requires_world_option_if_origins_differ(tmp_path):
    write_models(tmp_path)
    for path in tmp_path.rglob("*.m3d"):
        origin = 5 if "caudate" in path.name else 0
        model = gm.read_medial_model(path)
        model.header["world"] = {
            "origin": dict.fromkeys("xyz", origin),
            "bound": dict.fromkeys("xyz", origin + 1),
        }
        write_medial_model(path, model)
    with pytest.raises(MedialFileError, match="different origins"):
        read_medial_population(tmp_path, objects=OBJECT_NAMES)

    as_stored = read_medial_population(tmp_path, objects=OBJECT_NAMES, world=False)
    in_world = read_medial_population(tmp_path, objects=OBJECT_NAMES, world=True)
    x_offsets = in_world.mreps[0, :, 0] - as_stored.mreps[0, :, 0]
    assert_allclose(x_offsets, [0] * 9 + [5] * 12, atol=1e-12)


def test_write_medial_model_rejects_complex(tmp_path):
    X, _, grid = gm.make_ellipsoid_complexes(2, random_state=0)
    with pytest.raises(ValueError, match="Write each of"):
        write_medial_model(tmp_path / "both.m3d", X[0], grid)
