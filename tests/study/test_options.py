"""`compare_groups` validates every argument before it analyses anything."""

import numpy as np
import pytest
from geomstats.geometry.spd_matrices import SPDMatrices
from study_helpers import make_noise, run_study

import geomstats_msvm as gm
from geomstats_msvm.inference.screened_samples import ScreenedSamples

COVARIANCES = np.array([np.cov(series) for series in make_noise((20, 3, 10))])
LANDMARKS = make_noise((20, 4, 2))


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (
            {"data": make_noise((2000, 2)), "y": np.arange(2000) // 2},
            "1000 classes, and the limit is 200",
        ),
        ({"y": ["a"] * 10 + ["b"] * 9 + ["c"]}, "'c' of y is too small"),
        ({"connections": "nonsense"}, "connections must be"),
        ({"correction": np.str_("holm")}, "correction must be .*; got 'holm'"),
        ({"n_permutations": np.int64(3)}, "n_permutations must be .*; got 3"),
        ({"n_permutations": 10**9}, "n_permutations is limited"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"random_state": -1}, "random_state must be"),
        ({"random_state": "seed"}, "random_state must be"),
        ({"unit": 1}, "unit must be text"),
        ({"preparation": "none"}, "preparation must be"),
        ({"model": gm.TangentCoordinates()}, "model must be a classifier"),
        ({"model": gm.TangentSVM(C=-1)}, "C must be"),
        ({"factor_names": ["a"]}, "factor_names must list 3"),
        ({"edges": "closed"}, "the data are not landmarks"),
        ({"networks": list("aab")}, "not a space of such matrices"),
        (
            {"data": COVARIANCES, "space": SPDMatrices(3), "networks": ["a"]},
            "networks must hold one label for each of the 3 channels",
        ),
        (
            {"data": LANDMARKS, "space": gm.shape_space(4, 2), "edges": [[0, 4]]},
            "edges must be",
        ),
    ],
)
def test_compare_groups_rejects_invalid_argument_before_screening(
    arguments, expected_message, monkeypatch
):
    def fail(*arguments, **options):
        pytest.fail("The first stage of the study has begun.")

    monkeypatch.setattr(ScreenedSamples, "__init__", fail)
    valid_arguments = {"data": make_noise((20, 3)), "y": np.arange(20) % 2}
    with pytest.raises(ValueError, match=expected_message):
        run_study(**valid_arguments | arguments)
