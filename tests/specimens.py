"""Seeded landmark configurations, in arbitrary positions and orientations."""

import numpy as np
from scipy.stats import special_ortho_group


def apply_random_poses(X, seed):
    """Rotate and translate each specimen of ``X`` independently."""
    n_samples, _, dim = X.shape
    rng = np.random.default_rng(seed)
    rotations = special_ortho_group.rvs(dim, n_samples, random_state=rng)
    translations = 10 * rng.normal(size=(n_samples, 1, dim))
    return X @ rotations + translations


def make_specimens(
    n_samples, n_landmarks, dim, noise_std=0.1, log_size_difference=0.0, seed=0
):
    """Return the landmarks and labels of two alternating classes that differ in shape.

    ``noise_std`` is the standard deviation of each coordinate and of the log size. The
    mean log size of class 1 exceeds that of class 0 by ``log_size_difference``.
    """
    rng = np.random.default_rng(seed)
    y = np.arange(n_samples) % 2
    class_indicator = y[:, None, None]
    template, class_effect = rng.normal(size=(2, n_landmarks, dim))

    noise = rng.normal(size=(n_samples, n_landmarks, dim))
    deviations = noise + 0.5 * class_indicator * class_effect
    shapes = template + noise_std * deviations

    size_noise = rng.normal(size=class_indicator.shape)
    log_sizes = log_size_difference * class_indicator + noise_std * size_noise
    return apply_random_poses(5 * np.exp(log_sizes) * shapes, seed), y
