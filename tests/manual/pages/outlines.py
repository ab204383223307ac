from pathlib import Path

import numpy as np
from outline_samples import format_tps, make_leaves


def write_input_files():
    leaves, _ = make_leaves(16, seed=0, lobe=0.2)
    for label, class_name in enumerate(["plain", "lobed"]):
        names = [f"{class_name}_{letter}" for letter in "abcdefgh"]
        Path(f"{class_name}.tps").write_text(format_tps(leaves[label::2], names))


def check_results(namespace):
    assert "invariant Gaussian" in namespace["model"].kernel_weights_
    assert namespace["result"].p_value < 0.05
    # The leaves share a pose, with the lobe at the top.
    x, y = namespace["strongest_point"]
    assert np.abs(x) < y / 2
