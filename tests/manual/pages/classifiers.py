import numpy as np


def check_results(namespace):
    assert namespace["X"].shape == (86, 28, 28)
    assert namespace["space"].belongs(namespace["points"], atol=1e-9).all()
    is_second_class = namespace["labels"] == namespace["model"].classes_[1]
    np.testing.assert_array_equal(namespace["distances"] > 0, is_second_class)
