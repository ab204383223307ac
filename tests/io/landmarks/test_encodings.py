"""Tests that text in another encoding never merges names, nor hides coordinates."""

import pytest

import geomstats_msvm as gm

TRIANGLE = "0 0\n1 0\n0 1\n"
MORPHOLOGIKA_HEADER = "[individuals]\n2\n[landmarks]\n3\n[dimensions]\n2\n"
TEXT_BY_FILE_NAME = {
    "a.tps": f"LM=3\n{TRIANGLE}ID=Müller\nLM=3\n{TRIANGLE}ID=Möller\n",
    "title.tps": f"LM=3 Müller\n{TRIANGLE}LM=3 Möller\n{TRIANGLE}",
    "a.nts": f"1 2L 6 0 dim=2\nMüller Möller\n{2 * TRIANGLE}",
    "a.csv": "id,x1,y1,x2,y2\nMüller,0,0,1,0\nMöller,0,0,1,0\n",
    "names.txt": f"{MORPHOLOGIKA_HEADER}[names]\nMüller\nMöller\n"
    f"[rawpoints]\n{2 * TRIANGLE}",
    "labels.txt": f"{MORPHOLOGIKA_HEADER}[labels]\nfamily\n"
    f"[labelvalues]\nMüller\nMöller\n[rawpoints]\n{2 * TRIANGLE}",
    "a.fcsv": "# columns = x,y,z,label\n0,0,0,Müller\n1,0,0,Möller\n",
    "a.mrk.json": '{"markups": [{"controlPoints": [{"label": "Müller", "position": '
    '[0, 0, 0]}, {"label": "Möller", "position": [1, 0, 0]}]}]}',
}


@pytest.mark.parametrize("file_name", TEXT_BY_FILE_NAME)
def test_read_landmarks_requires_encoding_of_names(tmp_path, file_name):
    path = tmp_path / file_name
    path.write_text(TEXT_BY_FILE_NAME[file_name], encoding="cp1252")
    with pytest.raises(ValueError, match="'M%FCller.*not UTF-8.*encoding='cp1252'"):
        gm.read_landmarks(path)

    population = gm.read_landmarks(path, encoding="cp1252")
    if file_name == "labels.txt":
        names = population.labels["family"]
    elif file_name in ("a.fcsv", "a.mrk.json"):
        names = population.landmark_names
    else:
        names = population.names
    assert names.tolist() == ["Müller", "Möller"]


def test_read_landmarks_rejects_names_that_another_program_merged(tmp_path):
    content = TEXT_BY_FILE_NAME["a.tps"].encode("cp1252")
    (tmp_path / "a.tps").write_bytes(content.decode(errors="replace").encode())
    with pytest.raises(ValueError, match="unknown encoding"):
        gm.read_landmarks(tmp_path / "a.tps")


@pytest.mark.parametrize(
    ("entry_template", "expected_names"),
    [
        ("COMMENT={name}\nID=w{index}", ["w0", "w1"]),
        ("IMAGE=C:\\{name}\\w{index}.jpg\nID={index}", ["w0", "w1"]),
        ("IMAGE={name}.jpg\nID={index}", ["M%FCller", "M%F6ller"]),
    ],
)
def test_read_landmarks_opens_tps_with_invalid_byte_in_comment_or_image_path(
    tmp_path, entry_template, expected_names
):
    records = [
        f"LM=3\n{TRIANGLE}{entry_template.format(name=name, index=index)}\n"
        for index, name in enumerate(["Müller", "Möller"])
    ]
    (tmp_path / "a.tps").write_text("".join(records), encoding="cp1252")
    assert gm.read_landmarks(tmp_path / "a.tps").names.tolist() == expected_names
