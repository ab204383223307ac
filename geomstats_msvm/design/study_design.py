"""The validated labels, groups, subjects and covariates of a study.

`testability` builds the terms of a `StudyDesign`, and `resampling` its folds and
resamples.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from geomstats_msvm._typing import Array
from geomstats_msvm.design.covariates import CovariateEncoder, EncodedCovariates
from geomstats_msvm.design.formula import Effect
from geomstats_msvm.design.labels import encode_categories, encode_labels
from geomstats_msvm.design.ordering import rank_samples, renumber_sets
from geomstats_msvm.design.partitions import is_same_partition
from geomstats_msvm.design.regression import compute_residual_rank
from geomstats_msvm.design.repeated_names import suggest_subjects
from geomstats_msvm.design.rows import align_rows
from geomstats_msvm.design.term import SampleLayout, cross_tabulate, is_in_mixed_set
from geomstats_msvm.design.validation import validate_samples
from geomstats_msvm.exceptions import SampleError, format_value

#: A report's table of more groups than this would be unreadable.
MAX_SITES = 30
# Numeric labels with more distinct values than this, some unique, are a measurement.
_MAX_NUMERIC_CLASSES = 10


class StudyDesign:
    """Samples with their validated labels, groups, subjects and covariates.

    The arguments are matched to the samples by `align_rows`, unless the caller has
    done so and passes the `names`. Samples that share a name are one subject. If
    `has_classes` is False, `y` only marks the samples that are expected to be similar,
    and need not form classes that can be compared.

    Attributes
    ----------
    X : array-like
        The samples as the caller passed them: an array, a table or a list.
    y : ndarray, shape=[n_samples]
        The labels.
    names : list of str, or None
        The sample names, from the argument or from a pandas index.
    classes, class_counts : ndarray, shape=[n_classes]
        The sorted labels, and the number of samples in each class.
    class_indices : ndarray, shape=[n_samples]
        Each sample's index into `classes`.
    canonical_class_indices : ndarray, shape=[n_samples]
        A numbering of the classes that does not depend on their names.
    groups, subjects : ndarray, shape=[n_samples], or None
        Indices from 0, which do not depend on the names either.
    covariates : ndarray, shape=[n_samples, n_columns], or None
        The encoded covariates.
    covariate_table : pandas.DataFrame
        The covariates before encoding. Each column is float or categorical.
    nuisance_columns : ndarray, shape=[n_samples, n_nuisance_columns]
        The columns that a test adjusts for by regression: the covariates and, if
        subjects cross groups, an indicator for each group.
    nuisance_sources : list of str
        For error messages, the argument from which each nuisance column came.
    sample_order : ndarray, shape=[n_samples]
        The indices that sort the samples by value.
    individuals : ndarray, shape=[n_samples]
        The subjects or, without subjects, a distinct index for each sample.
    layout : SampleLayout
        The individuals, groups and classes, in the form that `Term` takes.
    has_blocks : bool
        Whether the groups have effects to remove. It is False if most samples are in
        groups of a single class; such groups are only kept whole.
    has_sites : bool
        Whether those blocks are few and large, rather than matched sets.
    is_comparable : ndarray of bool, shape=[n_samples]
        False in a block of one class, whose effect is confounded with that class.
    sampling_units : ndarray, shape=[n_samples]
        What folds and resamples keep whole. These are the groups, or the individuals if
        there are no groups, subjects cross them, or a class lies in only one block.
    sampling_unit_name : {"sample", "subject", "group"}
    """

    def __init__(
        self,
        X: Any,
        y: ArrayLike | None,
        groups: ArrayLike | None = None,
        subjects: ArrayLike | None = None,
        covariates: Any = None,
        *,
        names: list[str] | None = None,
        has_classes: bool = True,
    ) -> None:
        if names is None:
            arguments = {
                "y": y,
                "groups": groups,
                "subjects": subjects,
                "covariates": covariates,
            }
            aligned_arguments, names = align_rows(X, arguments)
            y, groups, subjects, covariates = aligned_arguments.values()
        self.X = validate_samples(X)
        self.names = names
        self.has_classes = has_classes

        sample_ranks = rank_samples(self.X)
        self._set_classes(y, sample_ranks)
        # The class breaks ties between duplicate samples.
        sample_ranks = sample_ranks * len(self.classes) + self.canonical_class_indices

        self.groups = _encode_canonically(groups, "groups", sample_ranks)
        if subjects is None and names is not None:
            self._validate_no_suggested_subjects(names)
            if len(set(names)) < len(names):
                subjects = self._infer_subjects_from_names()
        self.subjects = _encode_canonically(subjects, "subjects", sample_ranks)
        sort_keys = [self.groups, self.subjects, sample_ranks]
        self.sample_order = np.lexsort([key for key in sort_keys if key is not None])

        self._set_covariates(covariates)
        self._set_layout()
        self._set_blocks()
        self._set_sampling_units()

    @property
    def class_effect(self) -> Effect:
        """The classes, as a term of a formula."""
        categories = pd.Index(self.classes, dtype=object, tupleize_cols=False)
        labels = pd.Categorical.from_codes(self.class_indices, categories)
        class_indicators = np.eye(len(self.classes))[self.class_indices]
        return Effect(
            name="class",
            variables=pd.DataFrame({"class": labels}),
            columns=class_indicators,
            nuisance_columns=self.nuisance_columns,
            full_model_columns=class_indicators,
        )

    def get_metadata(
        self, sample_indices: Array | slice = slice(None)
    ) -> dict[str, Array]:
        """Return the metadata that an estimator may request, for some samples.

        Without groups, the subjects serve as ``groups`` too, as ``GroupKFold`` expects.
        """
        metadata = {
            "groups": self.subjects if self.groups is None else self.groups,
            "subjects": self.subjects,
            "covariates": self.covariates,
        }
        return {
            keyword: values[sample_indices]
            for keyword, values in metadata.items()
            if values is not None
        }

    def count_units_per_class(self, sampling_units: Array) -> Array:
        """Count the sampling units that have a comparable sample of each class."""
        n_classes = len(self.classes)
        unit_class_keys = sampling_units * n_classes + self.class_indices
        distinct_keys = np.unique(unit_class_keys[self.is_comparable])
        return np.bincount(distinct_keys % n_classes, minlength=n_classes)

    def validate_class_sizes(self, minimum: int, purpose: str) -> None:
        """Raise ValueError if a class lies in fewer than `minimum` sampling units."""
        unit_counts = self.count_units_per_class(self.sampling_units)
        if unit_counts.min() < minimum:
            smallest_class = self.classes.tolist()[unit_counts.argmin()]
            raise ValueError(
                f"Class {smallest_class!r} of y is too small for {purpose}: it has "
                f"{unit_counts.min()} {self.sampling_unit_name}(s) and needs "
                f"{minimum}. Ask for less, or leave that class out."
            )

    def validate_no_confounding(
        self, *, blocks: Array, nuisance_columns: Array, class_indices: Array
    ) -> None:
        """Raise ValueError if the blocks and nuisance columns span a class contrast.

        The arguments have a row for each sample, or for each observation of a term.
        """
        class_indicators = np.eye(len(self.classes))[class_indices]
        sources = np.array(self.nuisance_sources)

        def is_confounded(column_mask: Array) -> bool:
            selected_columns = nuisance_columns[:, column_mask]
            rank = compute_residual_rank(blocks, selected_columns, class_indicators)
            return rank < class_indices.max()

        all_columns = np.ones(len(sources), dtype=bool)
        if not is_confounded(all_columns):
            return
        if is_confounded(~all_columns):
            name = "groups" if self.subjects is None else "subjects"
            raise ValueError(
                f"{name} determines the label in part: some classes never share any of "
                f"the {name} with the others, so they cannot be compared within them."
            )
        confounder = "covariates, taken together,"
        for source in self.nuisance_sources:
            if is_confounded(sources == source):
                confounder = source
                break
        raise ValueError(
            f"{confounder} determines the label, so no analysis can tell its effect "
            "from that of the classes. If it names units that are nested in the "
            "classes, such as tanks or litters, pass it as subjects. Otherwise leave "
            "it out, and report that it is confounded."
        )

    def _set_classes(self, y: ArrayLike | None, sample_ranks: Array) -> None:
        encoded_labels = encode_labels(y, len(sample_ranks))
        self.classes = encoded_labels.categories
        self.class_indices = encoded_labels.indices
        self.y = self.classes[self.class_indices]
        self.class_counts = np.bincount(self.class_indices)
        if self.has_classes:
            self._validate_classes()
        self.canonical_class_indices = renumber_sets(self.class_indices, sample_ranks)

    def _validate_classes(self) -> None:
        n_classes = len(self.classes)
        n_samples = len(self.y)
        if n_classes < 2:
            raise ValueError(
                f"y must hold at least two classes; got {self.classes.tolist()}."
            )
        max_classes = min(_MAX_NUMERIC_CLASSES, max(n_samples / 2, 3))
        is_numeric = self.y.dtype.kind in "iuf"
        if is_numeric and n_classes > max_classes and self.class_counts.min() == 1:
            raise ValueError(
                f"y looks continuous: it holds {n_classes} different numbers for "
                f"{n_samples} samples. Give each sample its class. A measurement "
                "such as age belongs in covariates."
            )

    def _validate_no_suggested_subjects(self, names: list[str]) -> None:
        """Raise SampleError if different names seem to belong to one individual."""
        subjects = suggest_subjects(names)
        if subjects is None:
            return
        has_other_names = is_in_mixed_set(subjects, pd.factorize(np.array(names))[0])
        # Groups that are those individuals already keep their samples together.
        if self.groups is not None and is_same_partition(subjects, self.groups):
            return
        first_subject = subjects[has_other_names.argmax()]
        error = SampleError(
            "subjects is needed, since the names of ",
            np.flatnonzero(subjects == first_subject),
            " look like repeated scans of one individual. Pass each sample's "
            "individual as subjects or, if all the samples are independent, "
            "subjects=range(n_samples).",
        )
        error.names = names
        raise error

    def _infer_subjects_from_names(self) -> Array | None:
        """Treat samples that share a name as one subject, unless that is ambiguous."""
        subjects, _ = pd.factorize(np.array(self.names))
        is_ambiguous = is_in_mixed_set(subjects, self.class_indices) & self.has_classes
        if self.groups is not None:
            crosses_groups = is_in_mixed_set(subjects, self.groups)
            if is_ambiguous.any() and not crosses_groups.any():
                # The groups already keep each name's samples together.
                return None
            is_ambiguous |= crosses_groups
        if is_ambiguous.any():
            raise SampleError(
                "subjects is needed, since names are shared across classes or groups, "
                "by ",
                np.flatnonzero(is_ambiguous),
                ". Pass the names if each is one individual, and otherwise numbers "
                "that tell the individuals apart.",
            )
        return subjects

    def _set_covariates(self, covariates: Any) -> None:
        n_samples = len(self.y)
        self.covariates: Array | None = None
        self.covariate_table = pd.DataFrame(index=range(n_samples))
        self.nuisance_columns: Array = np.empty((n_samples, 0))
        self.nuisance_sources: list[str] = []
        if covariates is None:
            return

        encoder = CovariateEncoder(covariates, n_samples)
        if encoder.matrix.any():
            self.covariates = encoder.matrix.view(EncodedCovariates)
        self.covariate_table = encoder.table
        self.nuisance_columns = encoder.matrix
        self.nuisance_sources = [
            f"covariates: column {format_value(name)}"
            for name in encoder.source_columns
        ]
        self.validate_no_confounding(
            blocks=np.zeros(n_samples, dtype=int),
            nuisance_columns=self.nuisance_columns,
            class_indices=self.class_indices,
        )

    def _set_layout(self) -> None:
        if self.subjects is None:
            self.individuals = np.argsort(self.sample_order)
        else:
            self.individuals = self.subjects
        single_set = np.zeros_like(self.class_indices)
        self.layout = SampleLayout(
            individuals=self.individuals,
            groups=single_set if self.groups is None else self.groups,
            classes=self.canonical_class_indices if self.has_classes else single_set,
        )

    def _set_blocks(self) -> None:
        groups = self.layout.groups
        is_in_mixed_group = is_in_mixed_set(groups, self.class_indices)
        self.has_blocks = bool(groups.any() and is_in_mixed_group.mean() > 0.5)
        self.is_comparable = is_in_mixed_group | (not self.has_blocks)
        counts = cross_tabulate(groups, self.class_indices)
        are_few_and_large = len(counts) <= MAX_SITES and counts.mean() >= 2
        self.has_sites = self.has_blocks and are_few_and_large

    def _set_sampling_units(self) -> None:
        groups = self.layout.groups
        self.sampling_units = self.individuals
        self.sampling_unit_name = "sample" if self.subjects is None else "subject"
        if is_in_mixed_set(self.individuals, groups).any():
            # Groups that subjects cross cannot be blocks, so they become regressors.
            n_groups = groups.max() + 1
            group_indicators = np.eye(n_groups)[groups]
            self.nuisance_columns = np.hstack([self.nuisance_columns, group_indicators])
            self.nuisance_sources += ["groups"] * n_groups
            return
        has_class_in_one_block = (
            self.has_blocks and self.count_units_per_class(groups).min() < 2
        )
        if groups.any() and not has_class_in_one_block:
            self.sampling_units = groups
            self.sampling_unit_name = "group"


def _encode_canonically(
    labels: ArrayLike | None, name: str, sample_ranks: Array
) -> Array | None:
    """Encode groups or subjects as indices that do not depend on their names."""
    if labels is None:
        return None
    encoded_labels = encode_categories(labels, name, len(sample_ranks))
    return renumber_sets(encoded_labels.indices, sample_ranks)
