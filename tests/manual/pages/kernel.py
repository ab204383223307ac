from numpy.testing import assert_allclose


def check_results(namespace):
    model = namespace["model"]
    assert_allclose(namespace["probabilities"].sum(axis=1), 1)
    assert_allclose(model.priors_, [0.5, 0.5])
    kernel_names = ["linear", "Gaussian", "Laplace", "whitened Laplace"]
    assert list(model.kernel_weights_) == kernel_names
