from pathlib import Path

import numpy as np
from specimens import make_specimens

CLASS_NAMES = ["lake", "river"]


def write_input_files():
    X, y = make_specimens(n_samples=30, n_landmarks=6, dim=2, noise_std=0.03)
    # The classes differ clearly at one landmark, and one landmark is missing.
    X[y == 1, 0] += 0.3 * (X[y == 1, 1] - X[y == 1, 0])
    X[0, 3] = np.nan
    for index, (landmarks, label) in enumerate(zip(X, y, strict=True)):
        path = Path(CLASS_NAMES[label], f"fish{index:02}.tps")
        path.parent.mkdir(exist_ok=True)
        np.savetxt(path, landmarks, header=f"LM={len(landmarks)}", comments="")


def check_results(namespace):
    assert Path("report.html").is_file()
    assert namespace["study"].differs
    assert namespace["adjusted_study"].differs
    assert np.isnan(namespace["X"]).any()
    assert np.isfinite(namespace["X_complete"]).all()
    assert namespace["result"].p_value < 0.01
