import numpy as np


def check_results(namespace):
    result = namespace["result"]
    assert result.p_value < 0.05
    assert namespace["significant_factors"].tolist() == [0, 1, 2]
    assert result.factor_test.p_values_fwer.min() >= result.p_value

    assert result.corrected_explained_variance.value < result.explained_variance
    assert result.pairs.distance[0] < result.pairs.sample_distance[0]
    assert namespace["uncorrected"].p_value < 0.05 < namespace["corrected"].p_value

    assert namespace["direction_test"].p_value < 0.05
    assert namespace["performance"].n_repeats == 5
    np.testing.assert_allclose(namespace["shares"].sum(), 1)
