"""Tests of a design's permutations, folds and resamples."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal, assert_equal
from scipy.stats import chisquare
from sklearn.model_selection import KFold, ShuffleSplit

from geomstats_msvm.design.folds import assign_folds_within_blocks
from geomstats_msvm.design.resampling import generate_resample_counts, make_folds
from geomstats_msvm.design.study_design import StudyDesign
from geomstats_msvm.design.testability import build_class_term

Y = np.tile([0, 1, 2, 2], 6)
GROUPS = np.repeat(np.arange(6), 4)
SMALL_X = np.arange(6.0)[:, None]
SMALL_Y = ["a", "a", "b", "b", "b", "b"]


def make_tied_samples(rng):
    """Make samples with few distinct values, which tie in some or all columns."""
    return rng.integers(0, 3, (24, 3)).astype(float)


def make_design(groups=None, subjects=None):
    X = make_tied_samples(np.random.default_rng(0))
    return StudyDesign(X, Y, groups=groups, subjects=subjects)


def generate_relabellings(design, n_permutations):
    """Return each sample's class index under each permutation, the identity first."""
    term = build_class_term(design)
    class_indices = term.columns.argmax(axis=1)
    permutations = term.generate_permutations(n_permutations, random_state=0)
    return class_indices[permutations][:, term.observation_indices]


def assert_same_rows_in_any_order(actual_columns, expected_columns):
    actual_rows = np.column_stack(actual_columns).tolist()
    expected_rows = np.column_stack(expected_columns).tolist()
    assert sorted(actual_rows) == sorted(expected_rows)


@pytest.mark.parametrize("has_groups", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_study_design_randomness_ignores_order_names_and_units(seed, has_groups):
    rng = np.random.default_rng(seed)
    X = make_tied_samples(rng)
    sample_order = rng.permutation(len(Y))
    reordered_X = X[sample_order]
    reordered_y = Y[sample_order]
    class_names = np.array(["z", "a", "m"])
    original_design = StudyDesign(X, Y, groups=GROUPS if has_groups else None)
    transformed_design = StudyDesign(
        reordered_X * [1e-9, 1, 1e9],
        class_names[reordered_y],
        groups=-GROUPS[sample_order] if has_groups else None,
    )

    def assert_same_value_per_sample(actual_table, expected_table):
        for actual, expected in zip(actual_table, expected_table, strict=True):
            assert_same_rows_in_any_order(
                [reordered_X, reordered_y, actual], [X, Y, expected]
            )

    original_class_indices = np.argsort(class_names)
    assert_same_value_per_sample(
        original_class_indices[generate_relabellings(transformed_design, 20)],
        generate_relabellings(original_design, 20),
    )
    for leave_out in (None, 2):
        assert_same_value_per_sample(
            generate_resample_counts(transformed_design, 20, leave_out, random_state=0),
            generate_resample_counts(original_design, 20, leave_out, random_state=0),
        )
    actual_folds = make_folds(transformed_design, cv=3, random_state=0)
    expected_folds = make_folds(original_design, cv=3, random_state=0)
    fold_pairs = zip(actual_folds, expected_folds, strict=True)
    for (_, actual_test), (_, expected_test) in fold_pairs:
        assert_same_rows_in_any_order(
            [reordered_X[actual_test], reordered_y[actual_test]],
            [X[expected_test], Y[expected_test]],
        )


def test_generate_permutations_is_uniform_within_groups():
    groups = np.array([0, 1, 0, 1, 0, 1, 1, 1])
    y = np.array([0, 0, 1, 0, 1, 1, 1, 1])
    design = StudyDesign(np.arange(8.0)[:, None], y, groups=groups)
    relabellings = generate_relabellings(design, 9000)
    assert_array_equal(relabellings[0], y)
    assert (relabellings[:, groups == 0].sum(axis=1) == 2).all()
    relabelling_counts = Counter(tuple(labels) for labels in relabellings[1:])
    assert len(relabelling_counts) == 3 * 10
    assert chisquare(list(relabelling_counts.values())).pvalue > 0.01


def test_generate_permutations_relabels_all_subjects_if_one_changes_class():
    subjects = np.repeat(np.arange(11), 2)
    y = [0] * 10 + [1] * 10 + [0, 1]
    design = StudyDesign(np.arange(22.0), y, subjects=subjects)
    relabellings = generate_relabellings(design, 99)
    assert (relabellings[:, :20:2] == relabellings[:, 1:20:2]).all()
    assert (relabellings[:, 20] != relabellings[:, 21]).all()
    assert relabellings.std(axis=0).min() > 0.4


@pytest.mark.parametrize(
    ("n_permutations", "expected_message"),
    [
        (0, "n_permutations .* at least 1"),
        (9.5, "n_permutations .* whole"),
        (10**9, "limited to 10,000,000"),
    ],
)
def test_term_rejects_invalid_n_permutations(n_permutations, expected_message):
    term = build_class_term(make_design())
    with pytest.raises(ValueError, match=expected_message):
        term.generate_permutations(n_permutations, random_state=0)
    with pytest.raises(ValueError, match=expected_message):
        term.generate_sign_flips(n_permutations, random_state=0)


def test_generate_resample_counts_preserves_class_sizes():
    sample_counts = generate_resample_counts(make_design(), 50, None, random_state=0)
    assert (sample_counts @ np.eye(3)[Y] == [6, 6, 12]).all()
    assert sample_counts.max() > 1


def test_generate_resample_counts_keeps_groups_whole():
    design = make_design(groups=GROUPS)
    bootstrap_counts = generate_resample_counts(design, 50, None, random_state=0)
    counts_by_group = bootstrap_counts.reshape(50, 6, 4)
    assert (counts_by_group == counts_by_group[..., :1]).all()
    subsample_counts = generate_resample_counts(design, 50, leave_out=2, random_state=0)
    assert (subsample_counts.sum(axis=1) == 16).all()


@pytest.mark.parametrize(
    ("n_resamples", "leave_out", "expected_message"),
    [(1, None, "n_resamples"), (9, 2, "'a' .* leave_out=2")],
)
def test_generate_resample_counts_rejects_invalid_request(
    n_resamples, leave_out, expected_message
):
    design = StudyDesign(SMALL_X, SMALL_Y)
    with pytest.raises(ValueError, match=expected_message):
        generate_resample_counts(design, n_resamples, leave_out, random_state=0)


def test_make_folds_keeps_groups_whole():
    design = make_design(groups=GROUPS)
    for train_indices, test_indices in make_folds(design, cv=3, random_state=0):
        assert set(GROUPS[train_indices]).isdisjoint(GROUPS[test_indices])


def test_make_folds_keeps_subjects_whole_if_they_cross_groups():
    subjects = np.repeat(np.arange(6), 4)
    design = make_design(groups=np.arange(24) % 2, subjects=subjects)
    for train_indices, test_indices in make_folds(design, cv=3, random_state=0):
        assert set(subjects[train_indices]).isdisjoint(subjects[test_indices])


def test_make_folds_reduces_fold_count_for_small_class_or_few_sites():
    assert len(make_folds(make_design(), cv=10, random_state=0)) == 6
    assert len(make_folds(make_design(groups=GROUPS % 2), cv=5, random_state=0)) == 2


def test_make_folds_accepts_iterable_of_folds():
    expected_folds = list(KFold(3).split(Y))
    folds = make_folds(make_design(), cv=iter(expected_folds), random_state=0)
    assert_equal(folds, expected_folds)


@pytest.mark.parametrize(
    ("groups", "cv", "expected_message"),
    [
        ([0, 0, 1, 1, 2, 2], 2, "'a' .* 1 group"),
        (None, 1, "cv .* at least 2"),
        (None, KFold(3), "no sample of class 'a'"),
        (None, ShuffleSplit(random_state=0), "exactly one test fold"),
    ],
)
def test_make_folds_rejects_invalid_cv(groups, cv, expected_message):
    design = StudyDesign(SMALL_X, SMALL_Y, groups=groups)
    with pytest.raises(ValueError, match=expected_message):
        make_folds(design, cv, random_state=0)


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_make_folds_rejects_splitter_that_divides_subject():
    indices = np.arange(12)
    design = StudyDesign(
        indices[:, None], indices % 2, groups=[0] * 12, subjects=indices % 6
    )
    with pytest.raises(ValueError, match="trains on the subject"):
        make_folds(design, cv=None, random_state=0)


def test_assign_folds_within_blocks_splits_sites_but_not_pairs():
    site_blocks = np.repeat([0, 1], 15)
    pair_blocks = np.repeat(np.arange(2, 7), 2)
    blocks = np.concatenate([site_blocks, pair_blocks])
    y = np.concatenate([np.arange(30) % 3 == 0, np.arange(10) % 2])
    sort_keys = np.random.default_rng(0).random(40)
    fold_indices = assign_folds_within_blocks(blocks, y, sort_keys, n_folds=5)
    assert np.bincount(fold_indices).tolist() == [8] * 5
    assert (pd.Series(y).groupby([fold_indices, blocks]).nunique() == 2).all()
