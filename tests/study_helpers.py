"""Shortcuts for the tests of `compare_groups`."""

from functools import partial
from unittest import mock

import numpy as np

import geomstats_msvm as gm
from geomstats_msvm.study import classification

#: A silent study with the fewest sign flips that can be significant.
run_study = partial(gm.compare_groups, n_permutations=19, verbose=False)


def run_quick_study(*args, **options):
    """Run a study with one repeat of cross-validation, which takes most of its time."""
    with mock.patch.object(classification, "_MAX_REPEATS", 1):
        return run_study(*args, **options)


def make_noise(shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def get_unwrapped_summary(study):
    """Return the summary on one line, so that line breaks cannot split a phrase."""
    return " ".join(study.summary().split())
