from pathlib import Path


def check_results(namespace):
    assert namespace["study"].differs
    assert len(namespace["clusters"]) == 1
    for file_name in ("map.pdf", "findings.csv", "methods.txt", "export_checksums.txt"):
        assert Path("results", file_name).is_file()
