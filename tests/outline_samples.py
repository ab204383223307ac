"""Simulated closed outlines, and the changes of tracing that must not matter."""

import numpy as np


def make_leaves(n_samples, seed, *, lobe=0.1, noise=0.015):
    """Return leaves with a clear axis. Those of class 1 have a lobe on one side."""
    rng = np.random.default_rng(seed)
    y = np.arange(n_samples) % 2
    harmonics = np.arange(1, 7)
    leaves = []
    for label in y:
        angles = np.linspace(-np.pi, np.pi, rng.integers(60, 120), endpoint=False)
        radii = 1 + 0.12 * np.cos(3 * angles) + 0.1 * np.sin(2 * angles)
        phases = np.outer(angles, harmonics) + rng.uniform(0, 2 * np.pi, len(harmonics))
        radii += np.cos(phases) @ rng.normal(scale=noise, size=len(harmonics))
        radii += label * lobe * np.exp(-(((angles - np.pi / 2) / 0.25) ** 2))
        leaves.append(radii[:, None] * np.c_[1.6 * np.cos(angles), np.sin(angles)])
    return leaves, y


def make_blobs(n_samples, seed):
    """Return outlines with no axis. Class 1 has stronger ripples, of random phase."""
    rng = np.random.default_rng(seed)
    y = np.arange(n_samples) % 2
    harmonics = np.arange(2, 8)
    angles = np.linspace(0, 2 * np.pi, 100, endpoint=False)
    blobs = []
    for label in y:
        amplitudes = rng.uniform(0.02, 0.25, len(harmonics)) / harmonics
        amplitudes[-1] = rng.uniform(0.005, 0.015) + 0.012 * label
        phases = np.outer(angles, harmonics) + rng.uniform(0, 2 * np.pi, len(harmonics))
        radii = 1 + np.cos(phases) @ amplitudes
        blobs.append(radii[:, None] * np.c_[np.cos(angles), np.sin(angles)])
    return blobs, y


def retrace_outlines(outlines, seed):
    """Translate, scale, rotate and restart each outline, and reverse every other."""
    rng = np.random.default_rng(seed)
    retraced_outlines = []
    for index, outline in enumerate(outlines):
        vertices = np.roll(outline @ [1, 1j], rng.integers(len(outline)))
        vertices *= np.exp(rng.normal() + 1j * rng.uniform(0, 2 * np.pi))
        points = np.c_[vertices.real, vertices.imag] + rng.normal(scale=10, size=2)
        retraced_outlines.append(points[::-1] if index % 2 else points)
    return retraced_outlines


def format_tps(outlines, names, key="OUTLINES"):
    """Return the text of a TPS file with one block for each specimen."""
    lines = []
    for outline, name in zip(outlines, names, strict=True):
        lines += ["LM=0", f"{key}=1", f"POINTS={len(outline)}"]
        lines += [f"{x} {y}" for x, y in outline]
        lines.append(f"ID={name}")
    return "\n".join(lines)
