"""The input files and the expected results of docs/design.md."""

from pathlib import Path

import numpy as np
import pandas as pd


def write_input_files():
    rng = np.random.default_rng(0)
    numbers = np.arange(40)
    sheet = pd.DataFrame(
        {
            "wing": [f"w{number + 1:02}" for number in numbers],
            "diet": np.where(numbers < 20, "banana", "cactus"),
            "sex": np.where(numbers % 2, "F", "M"),
            "age": 8 + numbers % 10,
        }
    )
    wings = rng.normal(size=(5, 2)) + rng.normal(scale=0.02, size=(40, 5, 2))
    wings[20:, 0] += 0.1
    lines = []
    for name, wing in zip(sheet["wing"], wings, strict=True):
        lines += ["LM=5", *(f"{x:.5f} {y:.5f}" for x, y in wing), f"ID={name}"]
    Path("wings.tps").write_text("\n".join(lines))
    sheet.sample(frac=1, random_state=0).to_csv("flies.csv", index=False)


def check_results(namespace):
    assert namespace["anova"]["diet"].p_value <= 0.01
    study = namespace["study"]
    assert study.differs
    summary = " ".join(study.summary().split())
    assert "y and covariates matched the samples by name" in summary
    assert "There are 40 subjects" in summary
    assert "age as a slope" in summary
