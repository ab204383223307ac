"""Warnings and errors carry their samples, so that no code parses a message."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV

import geomstats_msvm as gm
from geomstats_msvm.exceptions import collect_warnings, emit_warning


@pytest.fixture
def labelled_samples():
    return gm.make_gaussian_classes((15, 15), 30, gap=1.0, random_state=0)


def test_sample_error_lists_samples_and_survives_pickling(labelled_samples):
    X, y = labelled_samples
    X[[3, 20], 1] = np.nan
    with pytest.raises(gm.SampleError, match="X: sample 3: .*\nsample 20") as caught:
        gm.TangentDWD().fit(X, y)
    restored_error = pickle.loads(pickle.dumps(caught.value))
    assert restored_error.samples.tolist() == [3, 20]
    assert "NaN" in restored_error.cause
    assert str(restored_error) == str(caught.value)


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_stray_warning_of_folds_is_emitted_once_with_caller_index(
    labelled_samples, n_jobs
):
    X, y = labelled_samples
    X[17] *= 50
    with pytest.warns(gm.StrayWarning) as caught:
        gm.estimate_performance(gm.TangentDWD(), X, y, n_jobs=n_jobs)
    stray_indices = [
        warning.message.samples.tolist()
        for warning in caught
        if warning.category is gm.StrayWarning
    ]
    assert stray_indices == [[17]]


def test_sample_warning_of_search_has_no_inner_fold_index(labelled_samples, recwarn):
    X, y = labelled_samples
    X[17] *= 50
    gm.estimate_performance(GridSearchCV(gm.TangentDWD(), {"power": [1]}), X, y)
    reported_indices = {
        index for warning in recwarn for index in warning.message.samples
    }
    assert reported_indices <= {17}


def test_compare_groups_error_keeps_class_label_that_resembles_sample():
    X, _ = gm.make_gaussian_classes((15, 15), 30, random_state=0)
    sample_names = [f"m{index}" for index in range(30)]
    y = pd.Series(["a"] * 15 + ["b"] * 14 + ["sample 3"], sample_names)
    with pytest.raises(ValueError, match="Class 'sample 3' of y"):
        gm.compare_groups(X, y, verbose=False)


def test_collect_warnings_maps_indices_and_reemits_at_caller():
    with (
        pytest.warns(gm.SampleWarning, match="X: sample 7 is unusual") as caught,
        collect_warnings(np.array([5, 7]), reemit=True) as collected_warnings,
    ):
        emit_warning(gm.SampleWarning("X: ", np.array([1]), " is unusual."))
    assert collected_warnings[0].samples.tolist() == [7]
    assert [warning.filename for warning in caught] == [__file__]
