"""Tests of reading landmarks from delimited tables, DataFrames and NTS files."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import geomstats_msvm as gm
from geomstats_msvm._coordinate_columns import has_coordinate_columns
from geomstats_msvm._missing_values import MISSING_VALUE_MARKERS

WIDE_TEXT = """id,sex,age,x1,y1,x2,y2,x3,y3
007,f,1.5,1.5,2.5,-3.5,4.5,5.5,6.5
b,m,2.5,7.5,8.5,NA,,11.5,12.5
007,f,1.5,13.5,14.5,15.5,16.5,9999,9999
"""
LONG_TEXT = """id,sex,age,landmark,x,y
007,f,1.5,1,1.5,2.5
007,f,1.5,2,-3.5,4.5
007,f,1.5,3,5.5,6.5
b,m,2.5,3,11.5,12.5
b,m,2.5,1,7.5,8.5
b,m,2.5,2,NA,NA
007,f,1.5,1,13.5,14.5
007,f,1.5,2,15.5,16.5
007,f,1.5,3,,
"""
NTS_TEXT = """"three wings
1 3L 6L 1 -7 DIM=2
007 b
007
x1 y1 x2 y2 x3 y3
1.5 2.5 -3.5 4.5 5.5
6.5 7.5 8.5 -7.0 3 11.5 12.5
' digitised again
13.5 14.5 15.5 1.65e+001 NA NA
"""
# The landmarks that each of the three texts stores.
LANDMARKS = np.array(
    [
        [[1.5, 2.5], [-3.5, 4.5], [5.5, 6.5]],
        [[7.5, 8.5], [np.nan, np.nan], [11.5, 12.5]],
        [[13.5, 14.5], [15.5, 16.5], [np.nan, np.nan]],
    ]
)
REFORMATTERS = {
    "unchanged": lambda text: text,
    "tabs": lambda text: text.replace(",", "\t").replace("\n", "\r\n"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "padded": lambda text: text.replace(",", " ,\xa0").replace("-", "−"),
    "title and blank rows": lambda text: f"Wings, 2019\n,,\n{text},,,\n\n",
    "trailing commas": lambda text: text.replace("\n", ",\n"),
    "R's write.csv": lambda text: "".join(
        f'"{row_number or ""}",{line}\n'
        for row_number, line in enumerate(text.splitlines())
    ),
}


@pytest.fixture
def read_text(tmp_path):
    def read_text(text, file_name="a.csv", encoding="utf-8"):
        path = tmp_path / file_name
        path.write_bytes(text.encode(encoding))
        return gm.read_landmarks(path)

    return read_text


def make_wide_table(landmarks):
    n_samples, n_landmarks, dim = landmarks.shape
    column_names = [
        f"{axis}{index + 1}" for index in range(n_landmarks) for axis in "xyz"[:dim]
    ]
    return pd.DataFrame(landmarks.reshape(n_samples, -1), columns=column_names)


@pytest.mark.parametrize("table_text", [WIDE_TEXT, LONG_TEXT], ids=["wide", "long"])
@pytest.mark.parametrize("reformat_text", REFORMATTERS.values(), ids=REFORMATTERS)
def test_read_landmarks_is_invariant_to_table_formatting(
    read_text, table_text, reformat_text
):
    population = read_text(reformat_text(table_text))
    assert_array_equal(population.landmarks, LANDMARKS)
    assert population.names.tolist() == ["007", "b", "007"]
    assert population.landmark_names.tolist() == ["1", "2", "3"]
    assert population.labels.to_dict("list") == {
        "sex": ["f", "m", "f"],
        "age": [1.5, 2.5, 1.5],
    }
    assert population.notes == ()


@pytest.mark.parametrize(
    "column_template",
    ["{axis}{name}", "{AXIS}_{name}", "{name}.{AXIS}", "{name}_{axis}", "{name}{AXIS}"],
)
@pytest.mark.parametrize(
    "landmark_names", [["1", "2", "10"], ["apex", "yoke", "zygion"]]
)
@pytest.mark.parametrize("axes", ["xy", "xyz"])
def test_read_landmarks_pairs_columns_by_name_in_any_order(
    column_template, landmark_names, axes
):
    landmarks = np.random.default_rng(0).normal(size=(4, 3, len(axes)))
    # The names of these labels start or end with the letter of an axis.
    label_columns = {"year": 2020, "sex": "f", "zone": "a", "family": "b"}
    coordinate_columns = {}
    for axis in reversed(axes):
        for name in sorted(landmark_names):
            column_name = column_template.format(
                axis=axis, AXIS=axis.upper(), name=name
            )
            coordinates = landmarks[:, landmark_names.index(name), axes.index(axis)]
            coordinate_columns[column_name] = coordinates

    population = gm.read_landmarks(pd.DataFrame(label_columns | coordinate_columns))
    assert_array_equal(population.landmarks, landmarks)
    assert population.landmark_names.tolist() == landmark_names
    assert list(population.labels) == list(label_columns)


def test_read_landmarks_names_data_frame_rows_by_id_column_index_or_number():
    table = make_wide_table(LANDMARKS)
    assert gm.read_landmarks(table).names.tolist() == ["table_1", "table_2", "table_3"]
    specimen_ids = ["a", "a", "b"]
    for named_table in (
        table.set_axis(specimen_ids),
        table.assign(FishID=specimen_ids),
    ):
        assert gm.read_landmarks(named_table).names.tolist() == specimen_ids


def test_read_landmarks_treats_constant_id_column_as_label():
    table = make_wide_table(LANDMARKS).assign(site_id=1)
    assert list(gm.read_landmarks(table).labels) == ["site_id"]


def test_read_landmarks_skips_blank_data_frame_row_without_modifying_input():
    table = make_wide_table(LANDMARKS).assign(Specimen=[7, 8, 7], site_id=1)
    table = table.reindex(range(4))
    original_table = table.copy()
    population = gm.read_landmarks(table)
    assert population.names.tolist() == ["7", "8", "7"]
    assert_array_equal(population.landmarks, LANDMARKS)
    assert table.equals(original_table)


def test_read_landmarks_assigns_distinct_names_to_specimens_without_id(read_text):
    population = read_text(WIDE_TEXT.replace("007", "NA"))
    assert population.names.tolist() == ["a_1", "b", "a_3"]


@pytest.mark.parametrize("marker", sorted(MISSING_VALUE_MARKERS))
def test_read_landmarks_treats_every_marker_as_missing_coordinate(read_text, marker):
    population = read_text(WIDE_TEXT.replace("NA,,", f"{marker.upper()},1.5,"))
    assert_array_equal(population.landmarks, LANDMARKS)


@pytest.mark.parametrize("text", ["null", "N.A.", ".", "--", "–", "—"])
def test_read_landmarks_keeps_ambiguous_marker_as_name_and_label(read_text, text):
    population = read_text(WIDE_TEXT.replace("b,m,2.5", f"{text},{text},{text}"))
    assert population.names.tolist() == ["007", text, "007"]
    assert population.labels.to_dict("list") == {
        "sex": ["f", text, "f"],
        "age": ["1.5", text, "1.5"],
    }


def test_read_landmarks_reads_row_names_of_r_write_table(read_text):
    population = read_text(
        '"x1" "y1" "x2" "y2"\n"a b" 1 2 3 4\n"c"  5 6 7 8\n', "a.txt"
    )
    assert population.names.tolist() == ["a b", "c"]
    assert_array_equal(population.landmarks.ravel(), range(1, 9))


@pytest.mark.parametrize(
    ("file_name", "text"),
    [
        ("a.csv", "LM,X (mm),Y (mm)\ntip,1,2\nbase,3,4\n"),
        ("a.nts", "1 2L 2 0 dim=2\ntip base\n1 2\n3 4\n"),
    ],
)
def test_read_landmarks_reads_single_specimen_with_row_per_landmark(
    read_text, file_name, text
):
    population = read_text(text, file_name)
    assert population.landmarks.tolist() == [[[1, 2], [3, 4]]]
    assert population.names.tolist() == ["a"]
    assert population.landmark_names.tolist() == ["tip", "base"]


@pytest.mark.parametrize("file_name", ["a.nts", "a.dta"])
@pytest.mark.parametrize("decimal_mark", [".", ","])
def test_read_landmarks_reads_nts_labels_and_missing_values_across_line_breaks(
    read_text, file_name, decimal_mark
):
    population = read_text(NTS_TEXT.replace(".", decimal_mark), file_name)
    assert_array_equal(population.landmarks, LANDMARKS)
    assert population.names.tolist() == ["007", "b", "007"]


@pytest.mark.parametrize(
    ("text", "old_text", "new_text", "expected_message"),
    [
        (WIDE_TEXT, ",9999,9999", "", "line 4 has 7 cells for 9 columns"),
        (WIDE_TEXT, "b,m", "b,m,n", "line 3 has 10 cells"),
        (WIDE_TEXT, "8.5", "#REF!", r"line 3 \(y1\) is '#REF!'"),
        (WIDE_TEXT, "8.5", '"1,085"', r"line 3 \(y1\).*comma"),
        (WIDE_TEXT, "b,m", '"b,m', "unexpected end"),
        (WIDE_TEXT, "y3", "y4", r"\['x3'\] are not the x, y"),
        (WIDE_TEXT, "age", "z1", r"\['x2', 'y2'\] are not the x, y, z"),
        (WIDE_TEXT, "x1,y1", "x,y", "named landmark"),
        (WIDE_TEXT, "age", "X1", "two columns are named 'x1'"),
        (WIDE_TEXT, "007,f,1.5,13", "Mean,,,13", "line 4 is a summary"),
        (WIDE_TEXT, "x", "v", "header such as x1, y1"),
        (WIDE_TEXT, "b,m", "é,m", "not UTF-8"),
        (LONG_TEXT, "b,m,2.5,2,NA,NA\n", "", "line 5 lacks landmarks"),
        (LONG_TEXT, "007,f,1.5,2,-3.5,4.5\n", "", "lacks landmarks"),
        (LONG_TEXT, "landmark", "k", "column 'landmark'"),
        (NTS_TEXT, "5.5\n6.5", "6.5", "9 labels.*3 rows of 3 × 2 numbers, but 26"),
        (NTS_TEXT, "8.5", "8.5.", "row 2 is '8.5.'"),
        (NTS_TEXT, "DIM=2", "DIM=4", "starts with a header"),
    ],
)
def test_read_landmarks_reports_file_and_cause_of_corrupt_table(
    read_text, text, old_text, new_text, expected_message
):
    with pytest.raises(ValueError, match=f"a.txt: .*{expected_message}"):
        read_text(text.replace(old_text, new_text), "a.txt", encoding="cp1252")


NUMBERED_FEATURES = " ".join(f"x{number}" for number in range(1, 21))


@pytest.mark.parametrize(
    ("column_names", "expected"),
    [
        ("x1 y1 x2 y2 x3 y3", True),
        ("id 1.X 2.X 3.X 1.Y 2.Y 3.Y 1.Z 2.Z 3.Z", True),
        ("Xa Ya Xb Yb Xc Yc Xd Yd", True),
        ("id landmark x y", True),
        ("age x y", False),
        ("x y z", False),
        ("x1 y1 x2 y2", False),
        ("xmin ymin xmax ymax year sex", False),
        (NUMBERED_FEATURES, False),
        (NUMBERED_FEATURES + " y1 y2 y3", False),
        ("acc_x acc_y acc_z gyro_x gyro_y gyro_z mag_x mag_y mag_z", False),
    ],
)
def test_has_coordinate_columns_distinguishes_landmarks_from_features(
    column_names, expected
):
    assert has_coordinate_columns(column_names.split()) is expected


def test_has_coordinate_columns_is_false_for_integer_columns():
    assert not has_coordinate_columns(pd.RangeIndex(6))


@pytest.mark.parametrize(
    ("n_samples", "n_present", "is_rare"),
    [(20, 3, True), (20, 4, False), (100, 9, True), (100, 10, False), (3, 0, False)],
)
def test_read_landmarks_warns_of_rare_landmark_until_it_is_dropped(
    n_samples, n_present, is_rare
):
    landmarks = np.random.default_rng(0).normal(size=(n_samples, 5, 2))
    landmarks[n_present:, 1] = np.nan
    table = make_wide_table(landmarks).rename(columns={"x2": "xtip", "y2": "ytip"})
    with warnings.catch_warnings(record=True) as caught_warnings:
        warnings.simplefilter("always")
        population = gm.read_landmarks(table)
    assert population.notes == tuple(str(item.message) for item in caught_warnings)
    assert len(population.notes) == (1 if is_rare else 0)
    for note in population.notes:
        assert f"tip is in only {n_present} of the {n_samples}" in note
        assert "drop('tip')" in note

    reduced_population = population.drop("tip")
    assert_array_equal(reduced_population.landmarks, landmarks[:, [0, 2, 3, 4]])
    assert reduced_population.landmark_names.tolist() == ["1", "3", "4", "5"]
    assert reduced_population.notes == ()
    assert population.drop(1).notes == population.notes


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("size_std", "n_notes"), [(0, 1), (0.003, 1), (0.01, 0)])
def test_read_landmarks_notes_constant_size_without_warning(size_std, n_notes):
    landmarks = np.random.default_rng(0).normal(size=(10, 5, 2))
    landmarks -= landmarks.mean(axis=1, keepdims=True)
    landmarks /= np.linalg.norm(landmarks, axis=(1, 2), keepdims=True)
    landmarks[::2] *= 1 + 2 * size_std
    landmarks[0, 0] = np.nan
    notes = gm.read_landmarks(make_wide_table(40 * landmarks + 3)).notes
    assert len(notes) == n_notes
    assert all("one size" in note for note in notes)


@pytest.mark.filterwarnings("error")
def test_read_landmarks_agrees_with_pandas_on_real_wings(shared_data):
    csv_path = shared_data / "fly-wings" / "wings.csv"
    table = pd.read_csv(csv_path, index_col="id")
    assert has_coordinate_columns(table.columns)
    for source in (csv_path, table):
        population = gm.read_landmarks(source)
        flat_landmarks = population.landmarks.reshape(263, 18)
        assert_allclose(flat_landmarks, table.iloc[:, 6:], rtol=1e-12)
        assert population.labels.to_dict() == table.iloc[:, :6].to_dict()
        assert "one size" in population.notes[0]


def test_read_landmarks_rejects_point_as_thousands_separator(read_text):
    with pytest.raises(ValueError, match=r"line 2 \(x2\) contains '1.011'.*thousands"):
        read_text("x1,y1,x2,y2\n677,262,1.011,548\n")


@pytest.mark.parametrize(
    "row", ["2,3,1.011,4", "-999,999,1.011,4", "677,262,1.0110,548"]
)
def test_read_landmarks_accepts_three_decimal_digits_among_integers(read_text, row):
    assert read_text(f"x1,y1,x2,y2\n{row}\n").landmarks[0, 1, 0] == 1.011


def test_read_landmarks_treats_null_as_missing_coordinate(read_text):
    assert_array_equal(read_text(WIDE_TEXT.replace("NA", "NULL")).landmarks, LANDMARKS)


def test_mean_test_accepts_null_as_label():
    X = np.random.default_rng(0).normal(size=(12, 3))
    results = [
        gm.mean_test(None, X, [label, "wild"] * 6, random_state=0)
        for label in ("null", "knockout")
    ]
    assert results[0].statistic == results[1].statistic
