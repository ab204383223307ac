from pathlib import Path

import numpy as np


def check_results(namespace):
    study = namespace["study"]
    assert study.differs
    assert study.curvature_test.p_value > 0.05
    assert namespace["by_habitat"].interaction.test.p_value > 0.05
    assert Path("trend.html").is_file()
    axis_lengths = np.linalg.svd(namespace["shapes"], compute_uv=False)
    assert np.all(np.diff(axis_lengths[:, 1] / axis_lengths[:, 0]) > 0)
