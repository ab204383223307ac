"""Simulated labelled points, about as dispersed as real ones, for the benchmarks."""

import numpy as np
from geomstats.geometry.nfold_manifold import NFoldManifold
from geomstats.geometry.spd_matrices import SPDMatrices
from real_sets import Dataset


def simulate_gaussians(n_samples, dim, n_classes=2, gap=3.0):
    """Return unit noise about class centres that lie `gap` apart, and the labels."""
    rng = np.random.default_rng(0)
    y = np.arange(n_samples) % n_classes
    centres = rng.normal(size=(n_classes, dim)) * gap / np.sqrt(2 * dim)
    return centres[y] + rng.normal(size=(n_samples, dim)), y


def map_eigenvalues(function, symmetric_matrices):
    """Apply a scalar function, such as `np.log`, as a matrix function."""
    eigenvalues, eigenvectors = np.linalg.eigh(symmetric_matrices)
    return eigenvectors * function(eigenvalues)[..., None, :] @ eigenvectors.mT


def exponentiate_symmetrised(matrices):
    points = map_eigenvalues(np.exp, matrices + matrices.mT)
    return (points + points.mT) / 2


def simulate_covariances(n_samples, n_channels, n_classes=2):
    """Return covariances whose log-eigenvalues have a standard deviation of 0.7."""
    noise, y = simulate_gaussians(n_samples, n_channels**2, n_classes, gap=5.0)
    noise = noise.reshape(-1, n_channels, n_channels)
    points = exponentiate_symmetrised(noise * 0.5 / np.sqrt(n_channels))
    crosstalk = np.random.default_rng(1).normal(size=(n_channels, n_channels))
    mixing = np.eye(n_channels) + crosstalk / n_channels**0.6
    return Dataset(SPDMatrices(n_channels), mixing @ points @ mixing.T, y)


def simulate_tensor_fields(n_samples, n_voxels):
    dim = 9 * n_voxels
    noise, y = simulate_gaussians(n_samples, dim, gap=0.05 * np.sqrt(dim))
    fields = noise.reshape(n_samples, n_voxels, 3, 3)
    anatomy = np.random.default_rng(1).normal(size=fields.shape[1:])
    for field in fields:
        field[:] = 1e-3 * exponentiate_symmetrised(0.08 * field + 0.2 * anatomy)
    return Dataset(NFoldManifold(SPDMatrices(3), n_voxels), fields, y)
