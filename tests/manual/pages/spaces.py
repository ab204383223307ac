from pathlib import Path

PAGE_PATH = Path(__file__).resolve().parents[3] / "docs" / "spaces.md"


def check_results(namespace):
    leaf_model = namespace["leaf_model"]
    assert leaf_model.score(namespace["leaf_parameters"], namespace["leaf_types"]) > 0.9

    screening = namespace["screening"]
    assert screening.mirrored.tolist() == [3]
    assert screening.outliers.tolist() == [8]
    assert screening.duplicates.tolist() == [21]
    expected_block = f"```text\n{screening.summary()}\n```"
    assert expected_block in PAGE_PATH.read_text(encoding="utf-8")
