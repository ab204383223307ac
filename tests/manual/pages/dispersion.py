from pathlib import Path

import numpy as np

PAGE_PATH = Path(__file__).resolve().parents[3] / "docs" / "dispersion.md"


def check_results(namespace):
    result = namespace["result"]
    printed_values = [result.p_value, result.variances.round(1), result.pairs.round(4)]
    printed_block = "\n".join(["```text", *map(str, printed_values), "```"])
    printed_lines = [line.rstrip() for line in printed_block.splitlines()]
    assert "\n".join(printed_lines) in PAGE_PATH.read_text(encoding="utf-8")
    assert np.flatnonzero(namespace["is_in_cluster"]).max() < 11
    np.testing.assert_allclose(namespace["cluster_variances"], [1, 1, 4], rtol=0.25)
