import numpy as np
import pytest
from autograd import elementwise_grad
from autograd import numpy as anp
from numpy.testing import assert_allclose

from geomstats_msvm.numerics.solvers.losses import DWDLoss


@pytest.mark.parametrize("power", [0.5, 1.0, 4.0])
def test_dwd_loss_matches_published_formula_and_its_autograd_derivatives(power):
    def evaluate_formula(margin):
        tail_scale = power**power / (power + 1) ** (power + 1)
        tail_values = tail_scale / anp.abs(margin) ** power
        return anp.where(margin <= power / (power + 1), 1 - margin, tail_values)

    first_derivative = elementwise_grad(evaluate_formula)
    second_derivative = elementwise_grad(first_derivative)
    margins = np.linspace(-2.03, 5, 50)
    loss = DWDLoss(power)

    derivatives = loss.compute_derivatives(
        margins, multipliers=margins, smoothing_width=1.0
    )

    assert_allclose(loss.compute_values(margins), evaluate_formula(margins))
    assert_allclose(derivatives.slopes, -first_derivative(margins))
    assert_allclose(derivatives.curvatures, second_derivative(margins), atol=1e-12)
