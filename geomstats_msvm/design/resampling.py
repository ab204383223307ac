"""Cross-validation folds and resamples that keep a design's sampling units whole."""

from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from geomstats_msvm._typing import Array, Seed
from geomstats_msvm.design.folds import Fold, assign_folds
from geomstats_msvm.design.study_design import StudyDesign
from geomstats_msvm.design.term import factorize_rows
from geomstats_msvm.design.validation import validate_count, validate_resample_count


def make_folds(design: StudyDesign, cv: Any, random_state: Seed) -> list[Fold]:
    """Make folds that test each sample once, and train only on comparable samples.

    `cv` is a number of folds, or anything else that scikit-learn's `check_cv` accepts.
    """
    if np.isscalar(cv):
        folds = _make_stratified_folds(design, cv, random_state)
    else:
        splitter = check_cv(cv, design.class_indices, classifier=True)
        groups = design.get_metadata().get("groups")
        folds = list(splitter.split(design.X, design.class_indices, groups))
    folds = [
        (np.extract(design.is_comparable[train_indices], train_indices), test_indices)
        for train_indices, test_indices in folds
    ]
    _validate_folds(design, folds)
    return folds


def make_repeated_folds(
    design: StudyDesign, cv: Any, n_repeats: int, random_state: Seed
) -> list[Fold]:
    """Concatenate the folds of `n_repeats` random partitions.

    There is only one partition if `cv` is not a number, or if each fold tests a single
    sampling unit.
    """
    rng = np.random.default_rng(random_state)
    folds = make_folds(design, cv, rng)
    if np.isscalar(cv) and len(folds) < len(np.unique(design.sampling_units)):
        for _ in range(1, n_repeats):
            folds.extend(make_folds(design, cv, rng))
    return folds


def generate_resample_counts(
    design: StudyDesign, n_resamples: int, leave_out: int | None, random_state: Seed
) -> Array:
    """Generate how often each sample occurs in each resample, [n_resamples, n_samples].

    If `leave_out` is None, this is a stratified bootstrap of the sampling units.
    Otherwise each resample omits `leave_out` random sampling units.
    """
    n_samples = len(design.y)
    n_units = design.sampling_units.max() + 1
    validate_resample_count(n_resamples, "n_resamples", minimum=2, n_samples=n_samples)
    if leave_out is None:
        design.validate_class_sizes(2, "a bootstrap")
        strata = _stratify_sampling_units(design)
    else:
        validate_count(leave_out, "leave_out", 1)
        design.validate_class_sizes(leave_out + 1, f"leave_out={leave_out}")

    rng = np.random.default_rng(random_state)
    resample_counts = np.empty((n_resamples, n_samples), dtype=np.uint8)
    for sample_counts in resample_counts:
        if leave_out is None:
            selected_units = np.concatenate(
                [rng.choice(stratum, size=len(stratum)) for stratum in strata]
            )
        else:
            selected_units = rng.permutation(n_units)[leave_out:]
        unit_counts = np.bincount(selected_units, minlength=n_units)
        sample_counts[:] = unit_counts[design.sampling_units]
    return resample_counts


def _stratify_sampling_units(design: StudyDesign) -> list[Array]:
    """Group the sampling units by the classes that they contain.

    A bootstrap within these strata cannot lose a class.
    """
    n_units = design.sampling_units.max() + 1
    contains_class = np.zeros((n_units, len(design.classes)), dtype=bool)
    contains_class[design.sampling_units, design.canonical_class_indices] = True
    stratum_indices = factorize_rows(contains_class)
    n_strata = stratum_indices.max() + 1
    if n_strata == n_units:
        name = f"{design.sampling_unit_name}s"
        raise ValueError(
            f"{name} allows no bootstrap: whole {name} are resampled, and no two "
            "hold the same classes. Use leave_out=1."
        )
    return [np.flatnonzero(stratum_indices == index) for index in range(n_strata)]


def _make_stratified_folds(
    design: StudyDesign, n_folds: Any, random_state: Seed
) -> list[Fold]:
    validate_count(n_folds, "cv", 2)
    design.validate_class_sizes(2, "cross-validation")
    rng = np.random.default_rng(random_state)
    sort_keys = rng.random(len(design.y))[design.sampling_units]
    if design.sampling_unit_name != "group":
        unit_counts = design.count_units_per_class(design.sampling_units)
        n_folds = min(n_folds, unit_counts.min())

    # Blocks of one class are assigned separately, so they change no other's fold.
    fold_indices = np.empty_like(design.class_indices)
    for sample_mask in (design.is_comparable, ~design.is_comparable):
        if sample_mask.any():
            fold_indices[sample_mask] = assign_folds(
                sampling_units=design.sampling_units[sample_mask],
                labels=design.class_indices[sample_mask],
                sort_keys=sort_keys[sample_mask],
                n_folds=n_folds,
            )

    # Each fold lists its samples in the canonical order.
    sample_order = design.sample_order
    ordered_folds = fold_indices[sample_order]
    return [
        (sample_order[ordered_folds != fold], sample_order[ordered_folds == fold])
        for fold in np.unique(ordered_folds)
    ]


def _validate_folds(design: StudyDesign, folds: list[Fold]) -> None:
    """Raise ValueError if folds skip or repeat a sample, lack a class or leak."""
    tested_indices = np.concatenate([test_indices for _, test_indices in folds])
    if not np.array_equal(np.sort(tested_indices), np.arange(len(design.y))):
        raise ValueError(
            "cv must put each sample in exactly one test fold, and does not. Pass "
            "a number of folds."
        )
    for train_indices, test_indices in folds:
        training_classes = design.class_indices[train_indices]
        missing_classes = np.delete(design.classes, training_classes).tolist()
        if missing_classes:
            raise ValueError(
                f"cv leaves no sample of class {missing_classes[0]!r} in one training "
                "fold. Use stratified folds, or more of them."
            )
        training_individuals = design.individuals[train_indices]
        is_leaked = np.isin(design.individuals[test_indices], training_individuals)
        if is_leaked.any():
            raise ValueError(
                "cv trains on the subject of sample "
                f"{test_indices[is_leaked.argmax()]} and tests on it too. Pass a "
                "number of folds, which keeps each subject whole."
            )
