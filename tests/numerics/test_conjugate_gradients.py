import numpy as np
from numpy.testing import assert_allclose

from geomstats_msvm.numerics.conjugate_gradients import solve_conjugate_gradients


def test_solve_conjugate_gradients_solves_systems_that_converge_at_different_steps():
    rng = np.random.default_rng(0)
    matrix_roots = rng.normal(size=(4, 12, 12))
    right_hand_sides = rng.normal(size=(4, 12))
    matrices = np.eye(12) + matrix_roots @ matrix_roots.mT
    # These two systems are solved after one step and after none.
    matrices[1] = np.eye(12)
    right_hand_sides[2] = 0

    solutions = solve_conjugate_gradients(
        matvec=lambda vectors: np.matvec(matrices, vectors),
        right_hand_sides=right_hand_sides,
        squared_residual_tol=1e-24,
    )

    expected = np.linalg.solve(matrices, right_hand_sides[..., None])[..., 0]
    assert_allclose(solutions, expected, atol=1e-11)
