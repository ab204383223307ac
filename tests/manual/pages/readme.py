from pathlib import Path


def check_results(namespace):
    assert Path("report.html").is_file()
    assert namespace["shapes"].shape == (2, *namespace["X"].shape[1:])
