"""Validation and integer encoding of labels: classes, groups, subjects and regions."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import column_or_1d

from geomstats_msvm._missing_values import MISSING_VALUE_MARKERS
from geomstats_msvm._typing import Array
from geomstats_msvm.exceptions import SampleError


class EncodedLabels(NamedTuple):
    """The sorted distinct labels, and each item's index into them."""

    categories: Array
    indices: Array


def encode_labels(y: ArrayLike | None, n_samples: int) -> EncodedLabels:
    """Validate and encode the class labels `y`."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None.")
    labels = _convert_to_array(y)
    if labels.ndim != 1:
        labels = column_or_1d(labels, warn=True)
    if len(labels) != n_samples:
        raise ValueError(
            "X and y have inconsistent numbers of samples: "
            f"{n_samples} points, but {len(labels)} labels."
        )

    encoded_labels = encode_categories(labels, "y", n_samples)
    n_classes = len(encoded_labels.categories)
    has_fractions = labels.dtype.kind == "f" and np.any(encoded_labels.categories % 1)
    if has_fractions and n_classes > max(n_samples / 2, 2):
        raise ValueError(
            f"Unknown label type: continuous. y holds {n_classes} different "
            f"numbers for {n_samples} samples; give each sample its class."
        )
    return encoded_labels


def encode_categories(
    values: Any, name: str, n_items: int, item_name: str = "sample"
) -> EncodedLabels:
    """Validate and encode one label for each of `n_items` items.

    Error messages call the argument `name`, and an item `item_name`. Only the labels of
    samples are checked by `validate_labels`.
    """
    labels = _convert_to_array(values)
    if labels.shape not in [(n_items,), (n_items, 1)]:
        raise ValueError(
            f"{name} must hold one label for each of the {n_items} {item_name}s; got "
            f"shape {labels.shape}."
        )
    labels = labels.ravel()
    if item_name == "sample":
        validate_labels(labels, name)
    elif pd.isna(labels).any():
        missing_index = pd.isna(labels).argmax()
        raise ValueError(f"{name} is missing for {item_name} {missing_index}.")

    if labels.dtype != object:
        categories, indices = np.unique(labels, return_inverse=True)
        return EncodedLabels(categories=categories, indices=indices)
    try:
        sorted_labels = sorted(set(labels))
    except TypeError:
        # Labels of mixed types have no natural order.
        sorted_labels = sorted(set(labels), key=repr)
    index_by_label = {label: index for index, label in enumerate(sorted_labels)}
    return EncodedLabels(
        categories=np.fromiter(sorted_labels, dtype=object),
        indices=np.array([index_by_label[label] for label in labels]),
    )


def is_missing_value(values: Array) -> Array:
    """Return a mask of the values that are NaN, infinite or a missing-value marker."""
    if values.dtype.kind in "fmM":
        return ~np.isfinite(values)
    if values.dtype.kind not in "OU":
        return np.zeros(len(values), dtype=bool)

    value_indices, distinct_values = pd.factorize(values)
    distinct_texts = [_normalise_text(value) for value in distinct_values]
    markers = MISSING_VALUE_MARKERS | {"inf", "-inf"}
    # In a column that also has "+", "-" is a value.
    if "+" not in distinct_texts:
        markers |= {"-"}
    is_marker = [text in markers for text in distinct_texts]
    # factorize encodes None and NaN as -1, which indexes this last entry.
    is_marker.append(True)
    return np.array(is_marker)[value_indices]


def validate_labels(labels: Array, name: str) -> None:
    """Raise SampleError for a missing label, or for two spellings of one label."""
    is_missing = is_missing_value(labels)
    if is_missing.any():
        missing_label = labels.tolist()[is_missing.argmax()]
        raise SampleError(
            f"{name}: ",
            np.flatnonzero(is_missing),
            f": the label {missing_label!r} is missing, NaN or infinity. Fill it in, "
            "or drop the sample. If it is a real label, rename it.",
        )
    if labels.dtype.kind in "OU":
        _validate_spelling(labels, name)


def _validate_spelling(labels: Array, name: str) -> None:
    """Raise SampleError if two labels differ only in case, white space or type."""
    spelling_indices, spellings = pd.factorize(labels)
    normalised_texts = np.array([_normalise_text(spelling) for spelling in spellings])
    text_indices, distinct_texts = pd.factorize(normalised_texts)
    # If only the case distinguishes any labels, as in AA, Aa and aa, it is intended.
    if len(distinct_texts) <= 1 or len(distinct_texts) == len(spellings):
        return

    most_ambiguous_text = np.bincount(text_indices).argmax()
    variant_indices = np.flatnonzero(text_indices == most_ambiguous_text)
    variant_counts = np.bincount(spelling_indices)[variant_indices]
    variants_by_count = variant_indices[variant_counts.argsort(kind="stable")]
    rarest_spelling = spellings.tolist()[variants_by_count[0]]
    commonest_spelling = spellings.tolist()[variants_by_count[-1]]
    raise SampleError(
        f"{name}: ",
        np.flatnonzero(spelling_indices == variants_by_count[0]),
        f": {rarest_spelling!r} differs from {commonest_spelling!r} only in its case, "
        "spaces or type. Spell them alike or, if they are two, rename one.",
    )


def _normalise_text(value: Any) -> str:
    return str(value).strip().casefold()


def _convert_to_array(values: Any) -> Array:
    """Convert to an array, keeping tuples whole and numbers among strings numeric.

    An array of objects holds no NumPy strings or numbers, so messages can show them.
    """
    if isinstance(values, list | tuple):
        value_types = {type(value) for value in values}
        has_strings = any(issubclass(value_type, str) for value_type in value_types)
        if tuple in value_types or (has_strings and len(value_types) > 1):
            values = np.fromiter(values, dtype=object)
    array = np.asarray(values)
    if array.dtype != object:
        return array
    plain_values = (
        value.item() if isinstance(value, np.str_ | np.number | np.bool_) else value
        for value in array.flat
    )
    return np.fromiter(plain_values, dtype=object).reshape(array.shape)
