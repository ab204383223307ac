"""Detect outliers, mirror images, duplicates and other input errors among samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from geomstats_msvm._typing import Array, Space
from geomstats_msvm.design.labels import encode_labels
from geomstats_msvm.design.rows import align_rows
from geomstats_msvm.exceptions import MAX_LISTED_ITEMS, ScreeningWarning
from geomstats_msvm.inference.screening_by_space import (
    Evidence,
    find_mirrored_and_misplaced,
    find_near_singular_covariances,
    find_negated_quaternions,
    find_silent_channels,
)
from geomstats_msvm.learning.point_sets import (
    COARSE_MEAN_TOL,
    ScreenedPointSet,
    exclude_strays,
    validate_point_set,
)
from geomstats_msvm.numerics.blocks import use_block_threads
from geomstats_msvm.numerics.manifold.validation import validate_points


class _Category(NamedTuple):
    """How the summary introduces one category of flagged samples."""

    heading: str
    hint: str


# The keys are attributes of `Screening`, in the order of the summary.
_CATEGORIES = {
    "mirrored": _Category(
        heading="Mirrored samples",
        hint="Mirror them back, or their handedness will be mistaken for a difference.",
    ),
    "negated": _Category(
        heading="Opposite signs",
        hint="If these are quaternions, q and -q are one rotation. Pass SciPy's "
        "Rotation, with the space SpecialOrthogonal(3).",
    ),
    "no_signal": _Category(
        heading="Channels with no signal",
        hint="Remove such a channel from every sample, or exclude these samples. "
        "Otherwise poor coverage at one site can be mistaken for a difference.",
    ),
    "outliers": _Category(
        heading="Outliers",
        hint="Check them against their source, then correct or exclude them.",
    ),
    "subgroups": _Category(
        heading="Far subgroups",
        hint="They lie together, so they keep their full weight. Check that they are a "
        "real subtype, and do not share an error.",
    ),
    "duplicates": _Category(
        heading="Duplicates",
        hint="Keep one of each, or a held-out sample will also be in the training set.",
    ),
    "near_singular": _Category(
        heading="Nearly singular covariances",
        hint="Noise in their smallest eigenvalues dominates the distances. Estimate "
        "them with shrinkage, as sklearn.covariance.oas or ledoit_wolf do.",
    ),
}


@dataclass(frozen=True)
class Screening:
    """The result of `screen_samples`. Every index counts from 0.

    Attributes
    ----------
    outliers : ndarray of int
        Strays that are not mirror images, and samples with a misplaced landmark.
    strays : ndarray of int
        Isolated outliers, which the fits and the tests exclude.
    subgroups : ndarray of int
        Samples that lie far from the rest but near each other. They are not excluded.
    mirrored : ndarray of int
        Samples that are mirror images of the majority.
    duplicates : ndarray of int
        Samples that repeat an earlier one.
    near_singular : ndarray of int
        Covariances whose smallest eigenvalues are no more than numerical noise.
    no_signal : ndarray of int
        Covariances with a channel or region that correlates with no other.
    negated : ndarray of int
        Points of a sphere that look like quaternions with the minority's sign.
    evidence : dict of int to str
        What was measured, for each of these samples.
    distances : ndarray, shape=[n_samples]
        Each sample's distance from the centre of its class, in typical distances.
    originals : dict of int to int
        For each duplicate, the first sample that it repeats.
    names : list of str or None
        The samples' names, if they were given.
    """

    outliers: Array
    strays: Array
    subgroups: Array
    mirrored: Array
    duplicates: Array
    near_singular: Array
    no_signal: Array
    negated: Array
    evidence: dict[int, str]
    distances: Array
    originals: dict[int, int]
    names: list[str] | None = None

    @property
    def flagged(self) -> Array:
        """The indices of the samples in any category."""
        return _get_sorted_indices(self.evidence)

    def summary(self, names: Sequence[Any] | None = None) -> str:
        """Describe up to ten flagged samples of each category, and what to do.

        Parameters
        ----------
        names : sequence, optional
            One name for each sample. By default the names given to `screen_samples`
            are used, or else the indices.

        Returns
        -------
        text : str
        """
        n_samples = len(self.distances)
        sample_names = _validate_names(names, n_samples, "names", "samples")
        sample_names = sample_names or self.names
        text_fragments = []
        for fragment in self._list_summary_fragments():
            if isinstance(fragment, str):
                text_fragments.append(fragment)
            elif sample_names:
                text_fragments.append(f"{sample_names[fragment]} (sample {fragment})")
            else:
                text_fragments.append(f"sample {fragment}")
        return "".join(text_fragments)

    def warning(self) -> ScreeningWarning:
        """Return the summary as a warning, which carries the samples' indices."""
        summary_warning = ScreeningWarning(*self._list_summary_fragments())
        summary_warning.names = self.names
        return summary_warning

    def _list_summary_fragments(self) -> list[str | int]:
        """Return the summary as a sequence of text fragments and sample indices."""
        n_samples = len(self.distances)
        fragments: list[str | int] = []
        for attribute_name, category in _CATEGORIES.items():
            sample_indices = getattr(self, attribute_name).tolist()
            if not sample_indices:
                continue
            line_break = "\n" if fragments else ""
            fragments.append(
                f"{line_break}{category.heading}: {len(sample_indices)} of "
                f"{n_samples}. {category.hint}"
            )
            for index in sample_indices[:MAX_LISTED_ITEMS]:
                fragments += ["\n  ", index]
                if attribute_name == "duplicates":
                    fragments += [": repeats ", self.originals[index]]
                else:
                    fragments.append(f": {self.evidence[index]}")
            n_omitted = len(sample_indices) - MAX_LISTED_ITEMS
            if n_omitted > 0:
                fragments.append(f"\n  and {n_omitted} more")
        return fragments or [
            f"None of the {n_samples} samples is an outlier, mirrored or repeated."
        ]


@use_block_threads()
def screen_samples(
    space: Space | None,
    X: ArrayLike,
    *,
    y: ArrayLike | None = None,
    names: Sequence[Any] | None = None,
    factor_names: Sequence[Any] | None = None,
) -> Screening:
    """Find samples that are far from the rest, mirrored, or repeated.

    A sample is far if it lies over four typical distances from the centre of its
    class. In few dimensions, where chance alone would reach that, the threshold is
    higher. A far sample is a stray (an isolated outlier) if it has no near neighbour,
    and otherwise part of a subgroup. A sample is a duplicate if it lies within a
    thousandth of the typical distance from an earlier one, so repeated landmarks are
    found in any pose. The classifiers, the adjusters and the tests use the same
    criteria.

    Landmarks, medial models and tensor fields are also tested for mirror images, each
    landmark for a missing-value code or an exchange with another, and covariances for
    eigenvalues that are only noise and for channels with no signal. Quaternions are
    tested for mixed signs. Invalid points raise the same error as in a fit.

    Parameters
    ----------
    space : Manifold, class or None
        As for the classifiers.
    X : array-like, shape=[n_samples, *space.shape]
    y : array-like, shape=[n_samples], optional
        Class labels. Without them, all the samples are one class.
    names : sequence, optional
        One name for each sample, for the summary.
    factor_names : sequence, optional
        One for each landmark or channel. By default landmarks count from 1, and
        channels from 0, as in the figures.

    Returns
    -------
    screening : Screening

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(30, 50))
    >>> X[4, 7], X[20] = 9999, X[11]
    >>> screening = screen_samples(None, X)
    >>> screening.outliers, screening.duplicates
    (array([4]), array([20]))
    """
    y, names = align_rows(X, {"y": y, "names": names}).arguments.values()
    point_set = validate_point_set(space, X, mean_tol=COARSE_MEAN_TOL)
    n_samples = len(point_set.rows)
    if y is None:
        class_indices = np.zeros(n_samples, dtype=int)
    else:
        class_indices = encode_labels(y, n_samples).indices
    screened_points = exclude_strays(point_set, class_indices)
    return compute_screening(screened_points, X, names=names, factor_names=factor_names)


def compute_screening(
    point_set: ScreenedPointSet,
    X: Any,
    *,
    names: Any = None,
    factor_names: Any = None,
) -> Screening:
    """Combine a sample's outliers and duplicates with the checks for its space.

    `point_set` is the result of `exclude_strays` for the points `X`. The other
    parameters are those of `screen_samples`.
    """
    space, operations = point_set.space, point_set.operations
    names = _validate_names(names, len(point_set.rows), "names", "samples")
    points = validate_points(X, "X", operations.shape, operations.is_complex)
    points = points.astype(np.result_type(points, float), copy=False)
    n_factors = points.shape[1]
    factor_names = _validate_names(factor_names, n_factors, "factor_names", "factors")

    shape_errors = find_mirrored_and_misplaced(space, points, factor_names)
    mirrored, outliers = shape_errors.mirrored, dict(shape_errors.misplaced)
    subgroups: Evidence = {}
    relative_distances = point_set.outliers.relative_distances
    for index in np.flatnonzero(point_set.outliers.is_far).tolist():
        if index in mirrored:
            continue
        distance_text = (
            f"lies {relative_distances[index]:.3g} typical distances from the centre"
        )
        if index in outliers:
            outliers[index] = f"{distance_text}, and {outliers[index]}"
        elif point_set.outliers.is_stray[index]:
            outliers[index] = distance_text
        else:
            subgroups[index] = distance_text

    original_by_duplicate = {
        index: original_index
        for index, original_index in enumerate(point_set.original_indices.tolist())
        if original_index != index
    }
    duplicates = dict.fromkeys(original_by_duplicate, "repeats an earlier sample")
    near_singular = find_near_singular_covariances(space, points)
    no_signal = find_silent_channels(space, points, factor_names)
    negated = find_negated_quaternions(space, points)
    merged_evidence = _merge_evidence(
        [outliers, subgroups, mirrored, duplicates, near_singular, no_signal, negated]
    )
    return Screening(
        outliers=_get_sorted_indices(outliers),
        strays=point_set.stray_indices,
        subgroups=_get_sorted_indices(subgroups),
        mirrored=_get_sorted_indices(mirrored),
        duplicates=_get_sorted_indices(duplicates),
        near_singular=_get_sorted_indices(near_singular),
        no_signal=_get_sorted_indices(no_signal),
        negated=_get_sorted_indices(negated),
        evidence=merged_evidence,
        distances=relative_distances,
        originals=original_by_duplicate,
        names=names,
    )


def _merge_evidence(category_evidence: list[Evidence]) -> Evidence:
    """Join each sample's texts from all categories, in order of sample index."""
    texts_by_sample: dict[int, list[str]] = {}
    for evidence in category_evidence:
        for index, text in evidence.items():
            texts_by_sample.setdefault(index, []).append(text)
    return {index: "; ".join(texts) for index, texts in sorted(texts_by_sample.items())}


def _get_sorted_indices(evidence: Evidence) -> Array:
    return np.array(sorted(evidence), dtype=int)


def _validate_names(
    names: Any, expected_count: int, parameter_name: str, plural_noun: str
) -> list[str] | None:
    """Return `names` as strings, or raise ValueError if their number is wrong."""
    if names is None:
        return None
    if isinstance(names, str | set) or len(names) != expected_count:
        raise ValueError(
            f"{parameter_name} must list one name for each of the {expected_count} "
            f"{plural_noun}, in order."
        )
    return [str(name) for name in names]
