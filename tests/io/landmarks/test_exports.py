"""Tests of reading what MorphoJ, geomorph, ShapeWorks and writers of NTS export."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import geomstats_msvm as gm
from geomstats_msvm._coordinate_columns import has_coordinate_columns
from tests.specimens import make_specimens

pytestmark = pytest.mark.filterwarnings("error")

SPECIMEN_NAMES = ["a", "b", "c", "d"]


def make_landmarks(dim, n_coordinates=18):
    landmarks, _ = make_specimens(len(SPECIMEN_NAMES), n_coordinates // dim, dim)
    return landmarks


def centre_landmarks(landmarks):
    return landmarks - landmarks.mean(axis=1, keepdims=True)


def compute_sizes(landmarks):
    return np.sqrt((centre_landmarks(landmarks) ** 2).sum(axis=(1, 2)))


def make_numbered_table(landmarks, prefix="RawCoord"):
    rows = landmarks.reshape(len(landmarks), -1)
    return pd.DataFrame(rows).rename(columns=lambda index: f"{prefix}{index + 1}")


def format_rows(rows):
    return "".join(" ".join(map(str, row)) + " \n" for row in rows.tolist())


def write_particles(directory, landmarks_by_path):
    for relative_path, landmarks in landmarks_by_path.items():
        path = directory / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(format_rows(landmarks))


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize(("sep", "decimal"), [("\t", "."), (",", "."), (";", ",")])
@pytest.mark.parametrize("id_column", ["Id", "Identifier"])
def test_read_landmarks_reads_morphoj_export(tmp_path, dim, sep, decimal, id_column):
    landmarks = make_landmarks(dim)
    table = make_numbered_table(landmarks)
    table.insert(0, id_column, SPECIMEN_NAMES)
    table.insert(1, "Individual", [1, 1, 2, 2])
    table["Centroid Size"] = compute_sizes(landmarks)
    table.to_csv(tmp_path / "a.txt", sep=sep, decimal=decimal, index=False)

    population = gm.read_landmarks(tmp_path / "a.txt")
    assert_array_equal(population.landmarks, landmarks)
    assert population.names.tolist() == SPECIMEN_NAMES
    assert list(population.labels) == ["Individual", "Centroid Size"]


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_read_landmarks_infers_dimension_from_log_size_despite_missing_value(dim, unit):
    landmarks = unit * make_landmarks(dim)
    log_sizes = np.log(compute_sizes(landmarks))
    landmarks[0, 1] = np.nan
    table = make_numbered_table(landmarks).assign(**{"Log.Centroid.Size": log_sizes})
    assert_array_equal(gm.read_landmarks(table).landmarks, landmarks)


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize("prefix", ["ProcCoord", "proc_coord_", "coords.", "V", "X"])
def test_read_landmarks_infers_dimension_from_rounded_centred_values(dim, prefix):
    landmarks = centre_landmarks(make_landmarks(dim))
    landmarks = (landmarks / compute_sizes(landmarks)[:, None, None]).round(3)
    table = make_numbered_table(landmarks, prefix).sort_index(axis=1)
    assert_array_equal(gm.read_landmarks(table).landmarks, landmarks)


@pytest.mark.parametrize("dim", [2, 3])
def test_read_landmarks_prefers_raw_to_procrustes_coordinates(dim):
    landmarks = make_landmarks(dim)
    table = make_numbered_table(centre_landmarks(landmarks), "ProcCoord")
    population = gm.read_landmarks(table.join(make_numbered_table(landmarks)))
    assert_array_equal(population.landmarks, landmarks)
    assert population.labels is None


@pytest.mark.parametrize(("dim", "n_coordinates"), [(2, 6), (2, 16), (3, 15)])
def test_read_landmarks_infers_dimension_from_column_count(dim, n_coordinates):
    landmarks = make_landmarks(dim, n_coordinates)
    population = gm.read_landmarks(make_numbered_table(landmarks))
    assert_array_equal(population.landmarks, landmarks)


def make_ambiguous_tables():
    landmarks = make_landmarks(2)
    table = make_numbered_table(landmarks)
    # Each block of six coordinates is centred in both dimensions.
    blocks = landmarks.reshape(-1, 3, 6)
    centred_table = make_numbered_table(centre_landmarks(blocks))
    return {
        "no size": table,
        "size in other units": table.assign(Csize=1.02 * compute_sizes(landmarks)),
        "text as size": table.assign(Csize="large"),
        "centred in both": centred_table,
        "centred in both and rounded": centred_table.round(3),
        "unknown order": make_numbered_table(make_landmarks(2, 16), "V"),
    }


@pytest.mark.parametrize("case", make_ambiguous_tables())
def test_read_landmarks_requires_dim_for_ambiguous_table(case):
    table = make_ambiguous_tables()[case]
    with pytest.raises(ValueError, match="ass dim=2 or dim=3"):
        gm.read_landmarks(table)
    landmarks = gm.read_landmarks(table, dim=2).landmarks
    assert landmarks.shape[2] == 2
    assert_array_equal(landmarks.reshape(4, -1), table.filter(regex=r"\d"))


@pytest.mark.parametrize(
    ("dropped_columns", "options", "expected_message"),
    [
        ([], {"dim": 3}, "dim=3, but the file shows its landmarks to be 2-D"),
        ([], {"dim": 4}, "dim must be the integer 2 or 3"),
        ([], {"encoding": "windows"}, "encoding is 'windows'"),
        (["ProcCoord3", "ProcCoord4"], {}, "'ProcCoord5' is where number 3"),
        (["ProcCoord18"], {}, "length 17 cannot be"),
        (["ProcCoord18"], {"dim": 2}, "not a multiple of 2"),
    ],
)
def test_read_landmarks_rejects_inconsistent_numbered_table(
    dropped_columns, options, expected_message
):
    table = make_numbered_table(centre_landmarks(make_landmarks(2)), "ProcCoord")
    with pytest.raises(ValueError, match=expected_message):
        gm.read_landmarks(table.drop(columns=dropped_columns), **options)


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize(
    "template",
    [
        "coords.{n}.{A}",
        "X{n}.{A}",
        "coords.{A}{n}",
        "shape.{a}.{n}",
        "Proc{A}{n}",
        None,
    ],
)
def test_read_landmarks_reads_and_recognises_prefixed_columns(dim, template):
    landmarks = make_landmarks(dim)
    columns = pd.MultiIndex.from_product([range(1, 18 // dim + 1), list("xyz"[:dim])])
    if template is not None:
        columns = [template.format(n=n, a=axis, A=axis.upper()) for n, axis in columns]
    table = pd.DataFrame(landmarks.reshape(4, -1), SPECIMEN_NAMES, columns)
    for label_name, value in {"day1": 1, "index2": 2, "sex": "f"}.items():
        table[label_name if template else (label_name, "")] = value

    assert has_coordinate_columns(table.columns)
    population = gm.read_landmarks(table)
    assert_array_equal(population.landmarks, landmarks)
    assert population.names.tolist() == SPECIMEN_NAMES
    assert list(population.labels) == ["day1", "index2", "sex"]


@pytest.mark.parametrize(
    ("prefixes", "expected"),
    [
        *[(prefix, True) for prefix in ("RawCoord", "ProcCoord", "coords.", "x y")],
        *[
            (prefix, False)
            for prefix in ("x", "V", "feature_", "PC", "PCoord", "max day")
        ],
    ],
)
def test_has_coordinate_columns_with_many_covariates(prefixes, expected):
    columns = [f"{prefix}{n}" for prefix in prefixes.split() for n in range(1, 11)]
    covariates = [f"item{number}" for number in range(30)]
    assert has_coordinate_columns(covariates + columns) is expected


def test_has_coordinate_columns_is_false_for_genes_that_resemble_axes():
    genes = "P2RX1 P2RY1 P2RX2 P2RY2 P2RX4 P2RY4 TP53 EGFR MYC KRAS PTEN SOX2 NPY"
    assert not has_coordinate_columns(genes.split())


@pytest.mark.parametrize(
    "template",
    [
        "{name}_{frame}.particles",
        "{name}.{frame}.particles",
        "{frame}/{name}.particles",
    ],
)
@pytest.mark.parametrize("pattern", ["", "**/*.particles"])
def test_read_landmarks_counts_each_shapeworks_specimen_once(
    tmp_path, template, pattern
):
    landmarks = make_landmarks(3)
    for name, points in zip(SPECIMEN_NAMES, landmarks, strict=True):
        points_by_frame = {"world": points, "local": points + 1}
        for frame, frame_points in points_by_frame.items():
            path = template.format(name=name, frame=frame)
            write_particles(tmp_path, {path: frame_points})
    population = gm.read_landmarks(tmp_path / pattern)
    assert_array_equal(population.landmarks, landmarks)
    assert population.names.tolist() == SPECIMEN_NAMES
    assert "world particles were read" in population.notes[0]

    local_pattern = tmp_path / template.format(name="*", frame="local")
    local_population = gm.read_landmarks(local_pattern)
    assert_array_equal(local_population.landmarks, landmarks + 1)
    assert local_population.names.tolist() == SPECIMEN_NAMES


def test_read_landmarks_keeps_labels_of_shapeworks_directories(tmp_path):
    first, second = make_landmarks(3)[:2]
    for frame in ("local", "world"):
        write_particles(tmp_path / "local", {f"0_{frame}.particles": first})
        write_particles(tmp_path / "alien", {f"0_{frame}.particles": second})
    population = gm.read_landmarks({key: tmp_path / key for key in ("local", "alien")})
    assert_array_equal(population.landmarks, [first, second])
    assert population.labels["label"].tolist() == ["local", "alien"]


def test_read_landmarks_does_not_mistake_class_directory_for_frame(tmp_path):
    points = make_landmarks(3)[0]
    write_particles(tmp_path, {"local/0.particles": points, "zoo/0.particles": points})
    assert gm.read_landmarks(tmp_path).names.tolist() == ["local", "zoo"]


@pytest.mark.parametrize(
    "other_path",
    [
        "mean.particles",
        "a_wptsFeatures.particles",
        "iter10_p128/a_world.particles",
        "checkpoints/last/a_world.particles",
        "split1_2pts_w_init/a_world.particles",
    ],
)
def test_read_landmarks_warns_of_skipped_shapeworks_file(tmp_path, other_path):
    final, other = make_landmarks(3)[:2]
    write_particles(tmp_path, {"a_world.particles": final, other_path: other})
    with pytest.warns(UserWarning, match=f"were not read.*{other_path}"):
        assert_array_equal(gm.read_landmarks(tmp_path).landmarks, [final])


def test_read_landmarks_never_mixes_shapeworks_frames(tmp_path):
    first, second, third = make_landmarks(3)[:3]
    write_particles(tmp_path, {"a_local.particles": first, "b_world.particles": third})
    with pytest.raises(ValueError, match=r"a_\*.particles has only local"):
        gm.read_landmarks(tmp_path)
    write_particles(tmp_path, {"b_local.particles": second})
    assert_array_equal(gm.read_landmarks(tmp_path).landmarks, [first, second])


@pytest.mark.parametrize("extension", [".nts", ".NTS", ".dta"])
@pytest.mark.parametrize(
    "header", ['"scan\n1 6 3 0 dim=3', "1 1L 18 0 9999 Dim=3\nscan"]
)
def test_read_landmarks_reads_directory_of_nts_files(tmp_path, extension, header):
    landmarks = make_landmarks(3)
    for name, points in zip(SPECIMEN_NAMES, landmarks, strict=True):
        (tmp_path / (name + extension)).write_text(f"{header}\n{format_rows(points)}")
    population = gm.read_landmarks(tmp_path)
    assert_array_equal(population.landmarks, landmarks)
    assert population.names.tolist() == SPECIMEN_NAMES


def test_read_landmarks_warns_of_nts_file_beside_tps_file(tmp_path):
    (tmp_path / "a.tps").write_text("LM=3\n0 0\n1 0\n0 1\n")
    (tmp_path / "sizes.nts").write_text("1 1 1 0\n1.15\n")
    with pytest.warns(UserWarning, match="Only the .tps files.*not sizes.nts"):
        assert len(gm.read_landmarks(tmp_path)) == 1


@pytest.mark.parametrize(
    ("header", "has_missing_code"),
    [
        ("1 1L 8 0", False),
        ("1 1L 8 dim=2", False),
        ("1 1L 8 0 -7 Dim=2", False),
        ("1 1L 8 0 dim=2 -7", False),
        ("1 1L 8 1 dim=2", False),
        ("1 1L 8 0 dim=2 wings of 2019, 4 landmarks", False),
        ("1 1L 8 1 -7", True),
        ("1 1L 8 1 dim = 2 -7.0", True),
        ('1\t1l\t8\t1\t-7\tDIM=2\t"comment', True),
        ("1,1L,8,1,-7,dim=2,,", True),
    ],
)
def test_read_landmarks_reads_nts_header_variants(tmp_path, header, has_missing_code):
    (tmp_path / "a.dta").write_text(f"{header}\nleft wing\n0 0 1 0 0 1 -7 -7\n")
    population = gm.read_landmarks(tmp_path / "a.dta")
    last_point = [np.nan, np.nan] if has_missing_code else [-7, -7]
    assert_array_equal(population.landmarks, [[[0, 0], [1, 0], [0, 1], last_point]])
    assert population.names.tolist() == ["left wing"]


@pytest.mark.parametrize(
    "text",
    [
        "1 2B 6 0\na 0 1 2 3 4 5\nb 6 7 8 9 10 11",
        "1 2E 6L 0\nx1 y1 x2 y2 x3 y3\n0 1 2 3 4 5 a\n6 7 8 9 10 11 b",
        "1 2L 6 0 dim=2 a b 0 1 2 3 4 5 6 7 8 9 10 11",
    ],
)
def test_read_landmarks_reads_nts_label_positions(tmp_path, text):
    (tmp_path / "a.nts").write_text(text)
    population = gm.read_landmarks(tmp_path / "a.nts")
    assert_array_equal(population.landmarks, np.arange(12).reshape(2, 3, 2))
    assert population.names.tolist() == ["a", "b"]


def test_read_landmarks_does_not_mistake_extra_nts_row_for_label(tmp_path):
    (tmp_path / "a.nts").write_text("1 2L 6 0\na b\n" + "0 1 2 3 4 5\n" * 3)
    with pytest.raises(ValueError, match="but 20 follow"):
        gm.read_landmarks(tmp_path / "a.nts")


def test_read_landmarks_requires_dim_for_ambiguous_nts_file(tmp_path):
    landmarks = make_landmarks(3)
    path = tmp_path / "a.nts"
    path.write_text("1 4 18 0\n" + format_rows(landmarks.reshape(4, -1)))
    with pytest.raises(ValueError, match="9 landmarks in 2-D or 6 in 3-D"):
        gm.read_landmarks(path)
    assert_allclose(gm.read_landmarks(path, dim=3).landmarks, landmarks)
