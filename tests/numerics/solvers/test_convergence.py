"""Difficult problems, each of which needs one safeguard of the solvers."""

import numpy as np
import pytest
from geomstats.geometry.hypersphere import Hypersphere
from geomstats.geometry.spd_matrices import SPDMatrices
from scipy.linalg import expm
from sklearn.svm import SVC
from spaces import make_gaussian_samples

import geomstats_msvm as gm

pytestmark = pytest.mark.filterwarnings("ignore::geomstats_msvm.StrayWarning")


def project_offsets_from_pole(offsets):
    X = offsets + [0, 0, 1]
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def make_tensor_classes(n_classes, noise_std):
    rng = np.random.default_rng(0)
    y = np.arange(15 * n_classes) % n_classes
    noise = noise_std * rng.normal(size=(len(y), 3, 3))
    matrix_logs = noise + 0.3 * rng.normal(size=(n_classes, 3, 3))[y]
    return expm(matrix_logs + matrix_logs.mT), y


def test_manifold_svm_tolerates_few_objective_increases_without_damping():
    X, y = make_tensor_classes(n_classes=3, noise_std=0.3)
    model = gm.ManifoldSVM(SPDMatrices(3), C=100.0, multi_class="joint").fit(X, y)
    assert model.n_iter_ < 30


def test_manifold_svm_does_not_count_convex_solver_error_as_increase():
    X, y = make_tensor_classes(n_classes=2, noise_std=0.15)
    model = gm.ManifoldSVM(SPDMatrices(3), C=1e6, tol=1e-9).fit(X, y)
    assert model.n_iter_ < 20


def test_iterative_tangent_dwd_converges_quickly_with_parallel_boundaries():
    y = np.arange(45) % 3
    noise = 0.06 * np.random.default_rng(0).normal(size=(45, 3))
    X = project_offsets_from_pole(noise + np.outer(y, [0.3, 0, 0]))
    model = gm.IterativeTangentDWD(Hypersphere(2), C=100.0, multi_class="joint")
    assert model.fit(X, y).n_iter_ < 10


def test_iterative_tangent_svm_escapes_cycle_of_tangent_spaces():
    rng = np.random.default_rng(0)
    y = np.arange(30) % 2
    noise = 0.7 * rng.normal(size=(30, 3))
    X = project_offsets_from_pole(noise + 0.5 * rng.normal(size=(2, 3))[y])
    model = gm.IterativeTangentSVM(Hypersphere(2), C=100.0, multi_class="joint")
    assert model.fit(X, y).n_iter_ < 50


@pytest.mark.parametrize("seed", [0, 2])
def test_tangent_svm_with_huge_c_equals_hard_margin_svc(seed):
    X, y = make_gaussian_samples(60, 100, class_separation=0.5, seed=seed)
    model = gm.TangentSVM(C=1e13, debias=False).fit(X, y)
    expected = SVC(kernel="linear", C=1e6, tol=1e-9).fit(X, y).decision_function(X)
    assert np.corrcoef(model.decision_function(X), expected)[0, 1] > 1 - 1e-6
