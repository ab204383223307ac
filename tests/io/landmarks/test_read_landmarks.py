"""Tests of reading TPS, Morphologika and 3D Slicer files into a population."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import geomstats_msvm as gm

TPS_TEXT = """LM=3
10.5 20.25
30.0 4.0E+001
-1.00000 -1.00000
CURVES=1
POINTS=2
1.0 2.0
3.0 4.0
IMAGE=C:\\wings\\left one.jpg
ID=0
SCALE=0.5
lm=3
11.5 21.25
nan nan
50.0 60.0
curves=1
points=2
5.0 6.0
7.0 8.0
image=two.tif
id=1
scale=2.0
"""
TPS_LANDMARKS = np.array(
    [
        [[10.5, 20.25], [30, 40], [np.nan, np.nan], [1, 2], [3, 4]],
        [[11.5, 21.25], [np.nan, np.nan], [50, 60], [5, 6], [7, 8]],
    ]
)
MORPHOLOGIKA_TEXT = """[individuals]
2
[landmarks]
3
[Dimensions]
3
[names]
skull a
skull b
[labels]
Sex Age
[labelvalues]
f 12.5
m NA
[groups]
wild 1 zoo 1
[rawpoints]
'skull a
1.5 2.5 3.5
4.5 5.5 6.5
7.5 8.5 9.5

'skull b
-1 -1 -1
9999 9999 9999
0.25 0.5 0.75
[wireframe]
1 2
2 3
"""
FCSV_TEXT = """# Markups fiducial file version = 5.4
# CoordinateSystem = RAS
# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID
1,-1.5,-2.5,3.5,0,0,0,1,1,1,0,"nasion, upper",,,2,0
2,0,0,0,0,0,0,1,1,1,0,bregma,,,3,0
3,-7.5,-8.5,9.5,0,0,0,1,1,1,0,inion,,,2,0
"""
SLICER_LANDMARKS = np.array([[1.5, 2.5, 3.5], [np.nan] * 3, [7.5, 8.5, 9.5]])
SLICER_NAMES = ["nasion, upper", "bregma", "inion"]


def make_markups_text(point_order=(0, 1, 2), **markup_members):
    """Return a .mrk.json file with the same control points as FCSV_TEXT."""
    control_points = [
        {"label": "nasion, upper", "position": [1.5, 2.5, 3.5]},
        {"label": "bregma", "position": "", "positionStatus": "missing"},
        {"label": "inion", "position": [7.5, 8.5, 9.5], "positionStatus": "defined"},
    ]
    markup = {"controlPoints": [control_points[index] for index in point_order]}
    return json.dumps({"markups": [markup | markup_members]}, indent=1)


def make_tps_text(specimen_ids, first_index=0):
    """Return a TPS record for each ID, with images named p0, p1 and so on."""
    return "".join(
        f"LM=3\n0 0\n{index + 1} 0\n0 2\nIMAGE=p{index}.jpg\nID={specimen_id}\n"
        for index, specimen_id in enumerate(specimen_ids, start=first_index)
    )


MARKUPS_TEXT = make_markups_text()
TEXT_BY_FILE_NAME = {
    "a.tps": TPS_TEXT,
    "a.txt": MORPHOLOGIKA_TEXT,
    "a.fcsv": FCSV_TEXT,
    "a.mrk.json": MARKUPS_TEXT,
}


@pytest.fixture
def write_file(tmp_path):
    def write_file(file_name, text, encoding="utf-8"):
        path = tmp_path / file_name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode(encoding))
        return path

    return write_file


def test_read_landmarks_reads_tps_names_scales_curves_and_missing_values(write_file):
    population = gm.read_landmarks(write_file("a.tps", TPS_TEXT))
    assert_array_equal(population.landmarks, TPS_LANDMARKS * [[[0.5]], [[2]]])
    assert population.names.tolist() == ["left one", "two"]
    assert population.scales.tolist() == [0.5, 2]
    assert population.edges.tolist() == [[3, 4]]
    assert population.has_size
    assert population.labels is None


def test_read_landmarks_can_omit_tps_scales_and_curves(write_file):
    tps_path = write_file("a.tps", TPS_TEXT)
    population = gm.read_landmarks(tps_path, scale=False, curves=False)
    assert_array_equal(population.landmarks, TPS_LANDMARKS[:, :3])


def test_read_landmarks_prefers_tps_ids_that_are_not_serial_numbers(write_file):
    tps_path = write_file("a.tps", re.sub("(?i)id=", "ID=17", TPS_TEXT))
    assert gm.read_landmarks(tps_path).names.tolist() == ["170", "171"]


def test_read_landmarks_removes_size_if_only_some_specimens_have_scale(write_file):
    tps_text = "LM=3\n0 0\n30 0\n0 40\nSCALE=0.1\nLM=3\n0 0\n600 0\n0 800\n"
    expected_message = "1 of the 2 specimens have no scale.*a_2"
    with pytest.warns(UserWarning, match=expected_message) as caught_warnings:
        population = gm.read_landmarks(write_file("a.tps", tps_text))
    assert population.notes == (str(caught_warnings[0].message),)
    assert caught_warnings[0].filename == __file__
    assert not population.has_size
    assert_array_equal(population.scales, [0.1, np.nan])
    metric = gm.shape_space(3, 2, size=True).metric
    assert metric.dist(population.landmarks[0], population.landmarks[1]) < 1e-12


def test_read_landmarks_reads_morphologika_labels_and_wireframe(write_file):
    population = gm.read_landmarks(write_file("a.txt", MORPHOLOGIKA_TEXT))
    assert_array_equal(population.landmarks[0].ravel(), np.arange(1.5, 10))
    assert_array_equal(population.landmarks[1, :, 0], [-1, np.nan, 0.25])
    assert population.labels.loc["skull a"].tolist() == ["f", 12.5, "wild"]
    assert np.isnan(population.labels.loc["skull b", "Age"])
    assert population.edges.tolist() == [[0, 1], [1, 2]]


def test_read_landmarks_converts_both_slicer_formats_to_lps(write_file):
    ras_text = make_markups_text(coordinateSystem="RAS", coordinateUnits="um")
    population = gm.read_landmarks(
        [
            write_file("b.fcsv", FCSV_TEXT),
            write_file("a.mrk.json", MARKUPS_TEXT),
            write_file("c.mrk.json", ras_text),
        ]
    )
    assert_allclose(
        population.landmarks,
        [SLICER_LANDMARKS, SLICER_LANDMARKS, SLICER_LANDMARKS * [-1, -1, 1]],
    )
    assert population.names.tolist() == ["b", "a", "c"]
    assert population.landmark_names.tolist() == SLICER_NAMES


def test_read_landmarks_requires_by_name_for_reordered_control_points(write_file):
    files = [
        write_file("a.mrk.json", make_markups_text(point_order=(2, 0))),
        write_file("b.mrk.json", MARKUPS_TEXT),
    ]
    with pytest.raises(ValueError, match="different orders"):
        gm.read_landmarks(files)
    with pytest.raises(ValueError, match="has 3 landmarks.*has 2 landmarks"):
        gm.read_landmarks(files, by_name=False)
    population = gm.read_landmarks(files, by_name=True)
    assert_array_equal(population.landmarks[0], SLICER_LANDMARKS)


@pytest.mark.parametrize(
    "display_unit", ["m", "cm", "µm", "nm", ["um", "UCUM", "micrometer"]]
)
def test_read_landmarks_ignores_slicer_display_unit(write_file, display_unit):
    markups_text = make_markups_text(coordinateUnits=display_unit)
    population = gm.read_landmarks(write_file("a.mrk.json", markups_text))
    assert_array_equal(population.landmarks[0], SLICER_LANDMARKS)


def test_read_landmarks_assumes_lps_in_fcsv_without_coordinate_system(write_file):
    fcsv_text = FCSV_TEXT.replace("# CoordinateSystem = RAS\n", "")
    population = gm.read_landmarks(write_file("a.fcsv", fcsv_text))
    assert_array_equal(population.landmarks[0, 0], [-1.5, -2.5, 3.5])


def test_read_landmarks_treats_control_point_without_position_as_missing(write_file):
    markups_text = MARKUPS_TEXT.replace('"position": ""', '"id": ""')
    markups_text = markups_text.replace("missing", "defined")
    population = gm.read_landmarks(write_file("a.mrk.json", markups_text))
    assert_array_equal(population.landmarks[0], SLICER_LANDMARKS)


UNLABELLED_MARKUPS_TEXT = re.sub(r'"label": ".*"', '"label": ""', MARKUPS_TEXT)


@pytest.mark.parametrize(
    ("file_texts", "by_name", "expected_names"),
    [
        ([UNLABELLED_MARKUPS_TEXT, MARKUPS_TEXT], None, SLICER_NAMES),
        ([UNLABELLED_MARKUPS_TEXT, UNLABELLED_MARKUPS_TEXT], None, None),
        ([MARKUPS_TEXT, MARKUPS_TEXT.replace("inion", "lambda")], None, None),
        ([MARKUPS_TEXT.replace("inion", "bregma")], None, None),
        ([MARKUPS_TEXT, make_markups_text((2, 1, 0))], False, None),
        ([MARKUPS_TEXT, make_markups_text((2, 0))], True, SLICER_NAMES),
    ],
    ids=["one labelled", "unlabelled", "different", "duplicate", "by order", "by name"],
)
def test_read_landmarks_sets_landmark_names_only_if_files_agree(
    write_file, file_texts, by_name, expected_names
):
    files = [
        write_file(f"{index}.mrk.json", text) for index, text in enumerate(file_texts)
    ]
    landmark_names = gm.read_landmarks(files, by_name=by_name).landmark_names
    if expected_names is None:
        assert landmark_names is None
    else:
        assert landmark_names.tolist() == expected_names


@pytest.mark.parametrize(
    ("specimen_ids", "expected_names"),
    [
        ("a a b b", "a a b b"),
        ("1 1 2 2", "1 1 2 2"),
        ("1 2 1 2", "1 2 1 2"),
        ("0 1 0 1", "p0 p1 p2 p3"),
        ("2 0 1 3", "p0 p1 p2 p3"),
        ("1 1 1 1", "p0 p1 p2 p3"),
    ],
)
def test_read_landmarks_names_replicates_alike_unless_ids_are_serial_numbers(
    write_file, specimen_ids, expected_names
):
    tps_path = write_file("a.tps", make_tps_text(specimen_ids.split()))
    assert gm.read_landmarks(tps_path).names.tolist() == expected_names.split()


def test_read_landmarks_names_replicates_alike_across_files(write_file):
    files = [
        write_file("may.tps", make_tps_text(["a", "b"])),
        write_file("june.tps", make_tps_text(["b", "a"], first_index=2)),
    ]
    assert gm.read_landmarks(files).names.tolist() == ["a", "b", "b", "a"]


def test_read_landmarks_uses_ids_of_single_specimen_files_only_if_repeated(write_file):
    files = [
        write_file(f"{index}.tps", make_tps_text([specimen_id], first_index=index))
        for index, specimen_id in enumerate(["a", "a", "b"])
    ]
    assert gm.read_landmarks(files).names.tolist() == ["a", "a", "b"]
    assert gm.read_landmarks(files[1:]).names.tolist() == ["1", "2"]


def test_read_landmarks_keeps_duplicate_morphologika_names(write_file):
    path = write_file("a.txt", MORPHOLOGIKA_TEXT.replace("skull b", "skull a"))
    assert gm.read_landmarks(path).names.tolist() == ["skull a", "skull a"]


def test_landmark_population_drop_renumbers_edges_and_keeps_numbers(write_file):
    population = gm.read_landmarks(write_file("a.txt", MORPHOLOGIKA_TEXT))
    reduced_population = population.drop(1)
    assert_array_equal(reduced_population.landmarks, population.landmarks[:, 1:])
    assert reduced_population.landmark_names.tolist() == ["2", "3"]
    assert reduced_population.edges.tolist() == [[0, 1]]
    assert_array_equal(
        reduced_population.drop([2]).landmarks, population.landmarks[:, 2:]
    )
    assert population.drop(2).edges is None
    assert population.landmark_names is None


def test_landmark_population_drop_rejects_unknown_landmark(write_file):
    population = gm.read_landmarks(write_file("a.txt", MORPHOLOGIKA_TEXT))
    with pytest.raises(ValueError, match=r"\['0'\], but the landmarks are 1, 2, 3"):
        population.drop(0)


def test_read_landmarks_labels_directories_and_prefixes_serial_numbers(write_file):
    tps_text = re.sub("(?i)image=.*", "", TPS_TEXT)
    directory_by_label = {
        label: write_file(f"{label}/{label}.tps", tps_text).parent
        for label in ("wild", "lab")
    }
    write_file("lab/notes.txt", "Photographed in May.")
    with pytest.warns(UserWarning, match="numbers its own specimens"):
        population = gm.read_landmarks(directory_by_label)
    assert population.labels["label"].to_dict() == {
        "wild/0": "wild",
        "wild/1": "wild",
        "lab/0": "lab",
        "lab/1": "lab",
    }
    assert [path.stem for path in population.paths] == ["wild", "wild", "lab", "lab"]


def use_crlf_line_endings(text):
    return text.replace("\n", "\r\n")


def add_empty_cells_and_lines(text):
    return text.replace("\n", "\t\t\r\r")


def use_decimal_commas(text):
    return re.sub(r"(?<=\d)\.(?=\d)", ",", text)


def use_comma_delimiters(text):
    return re.sub(r"(?m)^[-\d].*", lambda row: row[0].replace(" ", ","), text)


def use_spaced_keys_and_na(text):
    return text.replace("=", " = ").replace("nan", "NA")


@pytest.mark.parametrize("file_name", ["a.tps", "a.txt"])
@pytest.mark.parametrize(
    ("reformat_text", "encoding"),
    [
        (use_crlf_line_endings, "utf-16"),
        (add_empty_cells_and_lines, "utf-8-sig"),
        (use_decimal_commas, "utf-8"),
        (use_comma_delimiters, "ascii"),
        (use_spaced_keys_and_na, "utf-8"),
    ],
)
def test_read_landmarks_is_invariant_to_text_formatting(
    write_file, file_name, reformat_text, encoding
):
    text = TEXT_BY_FILE_NAME[file_name]
    expected = gm.read_landmarks(write_file(file_name, text))
    population = gm.read_landmarks(write_file(file_name, reformat_text(text), encoding))
    assert_array_equal(population.landmarks, expected.landmarks)
    assert_array_equal(population.names, expected.names)
    if expected.labels is None:
        assert population.labels is None
    else:
        assert population.labels.equals(expected.labels)


def test_read_landmarks_requires_missing_option_if_minus_one_is_ambiguous(write_file):
    tps_path = write_file("a.tps", "LM=3\n-1 -1\n1 -1\n0 1\n")
    with pytest.raises(ValueError, match="missing=-1"):
        gm.read_landmarks(tps_path)
    assert gm.read_landmarks(tps_path, missing=[]).landmarks[0, 0, 0] == -1
    assert np.isnan(gm.read_landmarks(tps_path, missing=-1).landmarks[0, 0]).all()


@pytest.mark.parametrize(
    ("file_name", "old_text", "new_text", "expected_message"),
    [
        ("a.tps", "10.5 20.25\n", "", "LM= on line 1 declares 3 points, but 2"),
        ("a.tps", "LM=3", "LM=1e18", "declares 1e18 points"),
        ("a.tps", "LM=3", "LM3=3", "declares 3 coordinates"),
        ("a.tps", "lm=3\n", "", "line 12.*only LM="),
        ("a.tps", "10.5", "1,050", "line 2.*comma"),
        ("a.tps", "10.5", "1_0", "line 2 is '1_0', not a number"),
        ("a.tps", "3.0 4.0\n", "3e999 4.0\n", "line 8.*too large"),
        ("a.tps", "10.5", "10.5 3", "line 2.*the 2 coordinates"),
        ("a.tps", "SCALE=0.5", "SCALE=0", "must be positive"),
        ("a.tps", "ID=0", "SCALE=1", "repeats SCALE="),
        ("a.tps", "CURVES=1", "CURVES=2", "2 blocks of POINTS=, but 1"),
        ("a.tps", "points=2\n5.0 6.0", "points=1", "curves=False"),
        ("a.txt", "4.5 5.5 6.5\n", "", "has 5 rows"),
        (
            "a.txt",
            "7.5 8.5 9.5\n\n'skull b",
            "'skull b\n7.5 8.5 9.5",
            "not have 3 rows",
        ),
        ("a.txt", "skull a\nskull b", "skull b\nskull a", "different orders"),
        ("a.txt", "m NA", "m", "line 14 has 1 values"),
        ("a.txt", "zoo 1", "zoo 1e15", "add up to 2"),
        ("a.txt", "\n1 2\n", "\n0 2\n", "from 1 to 3"),
        ("a.fcsv", "# Markups", "My skull,,,,,,,,,,,\n#", r"line 1 \(x\)"),
        ("a.fcsv", "RAS", "2", "not LPS or RAS"),
        ("a.fcsv", "-1.5,-2.5,3.5", "-1,5,-2,5,3,5", "line 4 does not match"),
        ("a.fcsv", ".5,0,0,0,1,1,1,0,inion,,,2,0", "", "line 6 does not match"),
        ("a.mrk.json", "1.5", "true", "control point 'nasion, upper'"),
        ("a.mrk.json", "markups", "marks", 'no list "markups"'),
    ],
)
def test_read_landmarks_reports_file_and_cause_of_corruption(
    write_file, file_name, old_text, new_text, expected_message
):
    corrupt_text = TEXT_BY_FILE_NAME[file_name].replace(old_text, new_text)
    with pytest.raises(ValueError, match=f"{file_name}.*{expected_message}"):
        gm.read_landmarks(write_file(file_name, corrupt_text))


FUZZ_TOKENS = ["", "0", "-1", "1e999", "9" * 5000, "nan", "\n", "\x00", "é"]
FUZZ_TOKENS += list("=,;\"[]{'#")


def mutate_text(text, rng):
    """Delete, duplicate or replace one random line or token."""
    token_pattern = r".*\n?" if rng.random() < 0.4 else r"[\w.+-]+|[^\w]"
    tokens = re.findall(token_pattern, text)
    token_index = rng.integers(len(tokens))
    fuzz_token = FUZZ_TOKENS[rng.integers(len(FUZZ_TOKENS))]
    tokens[token_index] = rng.choice(["", 2 * tokens[token_index], fuzz_token])
    return "".join(tokens)


def count_changed_landmarks(landmarks, original_landmarks, file_name):
    if file_name != "a.fcsv":
        is_equal = np.isclose(landmarks, original_landmarks, equal_nan=True)
        return np.count_nonzero(~is_equal.all(axis=2))
    # This format declares no row count and has a default coordinate system, so the
    # comparison ignores deleted rows and signs.
    original_rows = np.abs(original_landmarks[0]).tolist()
    mutated_rows = np.abs(landmarks[0]).tolist()
    return sum(row not in original_rows for row in mutated_rows if row[0] > 0)


@pytest.mark.filterwarnings("ignore:.*have no scale")
@pytest.mark.parametrize("file_name", TEXT_BY_FILE_NAME)
def test_read_landmarks_rejects_mutation_or_changes_at_most_one_landmark(
    write_file, file_name
):
    rng = np.random.default_rng(0)
    text = TEXT_BY_FILE_NAME[file_name]
    original = gm.read_landmarks(write_file(file_name, text), scale=False)
    n_mutations = 600
    n_rejected = 0
    for _ in range(n_mutations):
        mutated_path = write_file(file_name, mutate_text(text, rng))
        try:
            population = gm.read_landmarks(mutated_path, scale=False)
        except ValueError as error:
            assert file_name in str(error)
            assert len(str(error)) < 1000
            n_rejected += 1
        else:
            n_changed = count_changed_landmarks(
                population.landmarks, original.landmarks, file_name
            )
            assert n_changed <= 1
    assert 0 < n_rejected < n_mutations


@pytest.mark.parametrize(
    ("file_name", "expected_shape", "first_landmark"),
    [
        ("Phacops_flat_20230619.tps", (144, 21, 3), [10.0, 10.228, 9.978]),
        ("Thylacine2020_NeuroGM.txt", (222, 72, 3), [-17.3105, -47.223, 49.8517]),
        ("rsos170685_si_002.nts", (81, 48, 3), [793.81812, 565.41772, 1843.5122]),
        ("slicer-json", (3, 41, 3), [-109.052, -330.204, -145.974]),
        ("slicer-fcsv", (3, 55, 3), [-259.6454, -155.4971, 99.60452]),
    ],
)
def test_read_landmarks_reads_real_files_as_similar_shapes(
    shared_data, file_name, expected_shape, first_landmark
):
    population = gm.read_landmarks(shared_data / "landmark-files" / file_name)
    assert population.landmarks.shape == expected_shape
    assert len(set(population.names)) == len(population)
    assert population.landmarks[0, 0].tolist() == first_landmark
    assert population.notes == ()
    _, n_landmarks, dim = expected_shape
    space = gm.shape_space(n_landmarks, dim)
    mean_shape = gm.frechet_mean(space, population.landmarks)
    assert np.median(space.metric.dist(population.landmarks, mean_shape)) < 0.2


def test_read_landmarks_reads_real_incomplete_trilobites_for_classification(
    shared_data,
):
    directory = shared_data / "landmark-files"
    with pytest.warns(UserWarning, match="13 of the 300"):
        population = gm.read_landmarks(
            directory / "data_landmark_trilobite_cephala.tps"
        )
    assert np.isnan(population.landmarks[..., 0]).sum() == 34
    metadata = pd.read_csv(
        directory / "meta_landmark_trilobite_cephala.csv", index_col=0
    ).loc[population.names]
    assert_array_equal(np.isfinite(population.scales), metadata["has_scale"])

    geological_ages = metadata["min_age"].to_numpy()
    is_selected = np.isin(geological_ages, ["Famennian", "Tremadocian"])
    X, y = population.landmarks[is_selected], geological_ages[is_selected]
    assert np.isnan(X).any()
    pipeline = make_pipeline(
        gm.LandmarkPreparation(), gm.TangentDWD(gm.shape_space(88, 2))
    )
    assert cross_val_score(pipeline, X, y, scoring="balanced_accuracy").mean() > 0.65
