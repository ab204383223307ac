import numpy as np
from pandas.testing import assert_frame_equal


def check_results(namespace):
    predictions = namespace["predictions"]
    assert predictions.columns.tolist() == ["label", "control", "patient", "typicality"]
    assert np.mean(predictions["typicality"] <= 0.05) < 0.2
    assert_frame_equal(namespace["single_prediction"], predictions[:1])

    is_patient = namespace["cohort_labels"] == "patient"
    expected_sensitivity = np.mean(predictions["label"][is_patient] == "patient")
    assert np.isclose(namespace["sensitivity"].value, expected_sensitivity)
    assert namespace["aucs"].min() > 0.9
