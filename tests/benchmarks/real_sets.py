"""The 22 real labelled data sets, and their folds.

Six come with geomstats. The others are read from a data directory, whose files and
their sources docs/accuracy.md lists.
"""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from geomstats.datasets import utils
from geomstats.geometry.hypersphere import Hypersphere
from geomstats.geometry.pre_shape import PreShapeSpace
from geomstats.geometry.spd_matrices import SPDMatrices
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from geomstats_msvm import MRepSpace


class Dataset(NamedTuple):
    space: object
    X: np.ndarray
    y: np.ndarray
    groups: np.ndarray | None = None


def make_shape_set(landmarks, y, groups=None):
    landmarks = np.asarray(landmarks, dtype=float)
    _, n_landmarks, ambient_dim = landmarks.shape
    preshape_space = PreShapeSpace(n_landmarks, ambient_dim)
    preshape_space.equip_with_group_action("rotations")
    space = preshape_space.equip_with_quotient()
    return Dataset(space, space.projection(landmarks), np.asarray(y), groups)


def make_covariance_set(X, y, groups=None):
    return Dataset(SPDMatrices(X.shape[1]), X, y, groups)


def make_mrep_set(X, y, groups=None):
    return Dataset(MRepSpace.from_samples(X), X, y, groups)


def make_direction_set(X, y, groups=None):
    return Dataset(Hypersphere(X.shape[1] - 1), X, y, groups)


def load_connectomes():
    X, _, y = utils.load_connectomes()
    return make_covariance_set(X, y)


def load_emg(window_length=250, n_trimmed=1000, stride=3):
    """Return the covariance of every `stride`-th window of each gesture."""
    table = utils.load_emg()
    is_new_label = table.label != table.label.shift()
    is_new_recording = table.exp != table.exp.shift()
    gesture_indices = (is_new_label | is_new_recording).cumsum()
    covariances, labels, recordings = [], [], []
    for _, gesture in table.groupby(gesture_indices):
        signal = gesture.filter(regex=r"^c\d").to_numpy(float)[n_trimmed:-n_trimmed]
        for start in range(0, len(signal) - window_length + 1, window_length):
            covariances.append(np.cov(signal[start : start + window_length].T))
            labels.append(gesture.label.iloc[0])
            recordings.append(gesture.exp.iloc[0])
    return make_covariance_set(
        X=np.array(covariances)[::stride],
        y=np.array(labels)[::stride],
        groups=np.array(recordings)[::stride],
    )


def load_hands():
    landmarks, y, _ = utils.load_hands()
    return make_shape_set(landmarks, y)


def load_optical_nerves():
    landmarks, y, monkeys = utils.load_optical_nerves()
    return make_shape_set(landmarks, y, groups=monkeys)


def resample_by_arc_length(outline, n_points=50):
    closed_outline = np.vstack([outline, outline[:1]]).astype(float)
    segment_lengths = np.linalg.norm(np.diff(closed_outline, axis=0), axis=1)
    arc_lengths = np.r_[0, np.cumsum(segment_lengths)]
    positions = np.linspace(0, arc_lengths[-1], n_points, endpoint=False)
    return np.column_stack(
        [np.interp(positions, arc_lengths, axis) for axis in closed_outline.T]
    )


def load_cells(label_name):
    outlines, cell_lines, treatments = utils.load_cells()
    landmarks = [resample_by_arc_length(outline) for outline in outlines]
    y = cell_lines if label_name == "line" else treatments
    return make_shape_set(landmarks, y)


BUILT_IN_LOADERS = {
    "connectomes": load_connectomes,
    "EMG": load_emg,
    "hands": load_hands,
    "optical nerves": load_optical_nerves,
    "cells by treatment": partial(load_cells, "treatment"),
    "cells by line": partial(load_cells, "line"),
}
LANDMARK_SET_NAMES = [
    "apes",
    "mice",
    "mice_outlines",
    "rats",
    "hand_outlines",
    "skulls",
    "larval_heads",
    "larval_tails",
    "salamanders",
    "pupfish",
    "pupfish_sex",
    "pupfish_species",
]
STORED_SETS = {
    "ERP": (make_covariance_set, "erp-covariances/ERP.npz"),
    "ssvep": (make_covariance_set, "ssvep-covariances/ssvep.npz"),
    "hippocampi": (make_mrep_set, "hippocampus-sreps/hippocampus.npz"),
    "household": (make_direction_set, "household-sphere/household.npz"),
} | {
    name: (make_shape_set, f"kendall-landmarks/{name}.npz")
    for name in LANDMARK_SET_NAMES
}
SET_NAMES = [*BUILT_IN_LOADERS, *STORED_SETS]


def load_real_set(name, data_directory):
    """Load one of `SET_NAMES`."""
    if name in BUILT_IN_LOADERS:
        return BUILT_IN_LOADERS[name]()
    make_set, relative_path = STORED_SETS[name]
    with np.load(Path(data_directory) / relative_path) as arrays:
        return make_set(arrays["X"], arrays["y"], arrays.get("groups"))


def make_repeated_folds(real_set):
    """Return five stratified folds for each repeat. Small sets have more repeats."""
    n_samples = len(real_set.y)
    n_repeats = 4 if n_samples < 100 else 2 if n_samples < 300 else 1
    if real_set.groups is None:
        splitter_class, n_splits = StratifiedKFold, 5
    else:
        splitter_class = StratifiedGroupKFold
        n_splits = min(5, len(set(real_set.groups)))
    repeats = []
    for seed in range(n_repeats):
        splitter = splitter_class(n_splits, shuffle=True, random_state=seed)
        repeats.append(list(splitter.split(real_set.X, real_set.y, real_set.groups)))
    return repeats
