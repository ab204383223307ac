"""Collection and reporting of the points that do not belong to their manifold.

A parametrisation validates a whole block of points, and raises at the first check that
fails. The functions here turn that into one error that lists every invalid sample.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.exceptions import MAX_LISTED_ITEMS, SampleError


class InvalidComponent(NamedTuple):
    """One invalid component of one sample."""

    sample_index: int
    component_index: int
    #: Empty if enough earlier samples are invalid that this one will not be listed.
    reason: str


class InvalidPointsError(ValueError):
    """Some points of a block are not on their manifold.

    `is_invalid`, of shape [n_samples, n_components], marks them.
    ``describe_point(sample_index, component_index)`` returns the reason for one point:
    its first sentence states the error, and any further ones state the remedy.
    """

    def __init__(
        self, is_invalid: Array, describe_point: Callable[[int, int], str]
    ) -> None:
        sample_index, component_index = np.argwhere(is_invalid)[0]
        super().__init__(describe_point(sample_index, component_index))
        self.is_invalid = is_invalid
        self.describe_point = describe_point


def raise_if_invalid(
    is_invalid: Array, reason: str | Callable[[Any], str], values: Array | None = None
) -> None:
    """Raise `InvalidPointsError` if any point is marked as invalid.

    Parameters
    ----------
    is_invalid : ndarray of bool, shape=[n_samples, n_components]
    reason : str or callable
        The text that follows the point's name. With `values`, it is a format string
        or a function, and receives the invalid point's value.
    values : ndarray, shape=[n_samples, n_components, ...], optional
    """

    def describe_point(sample_index: int, component_index: int) -> str:
        point_value = None if values is None else values[sample_index, component_index]
        if callable(reason):
            return reason(point_value)
        return reason if values is None else reason.format(point_value)

    if is_invalid.any():
        raise InvalidPointsError(is_invalid, describe_point)


def find_invalid_components(
    validate_block: Callable[[Array], object], block: Array
) -> list[InvalidComponent]:
    """Find one invalid component in each invalid sample of `block`.

    `validate_block` stops at its first failed check, so it is called again without the
    samples that failed, until the remaining ones pass.
    """
    invalid_components = []
    remaining_samples = np.arange(len(block))
    while len(remaining_samples):
        try:
            validate_block(block[remaining_samples])
            break
        except InvalidPointsError as error:
            failed_rows = np.flatnonzero(error.is_invalid.any(axis=1))
            for rank, row_index in enumerate(failed_rows):
                component_index = int(error.is_invalid[row_index].argmax())
                reason = ""
                if rank < MAX_LISTED_ITEMS:
                    reason = error.describe_point(row_index, component_index)
                invalid_components.append(
                    InvalidComponent(
                        sample_index=int(remaining_samples[row_index]),
                        component_index=component_index,
                        reason=reason,
                    )
                )
            remaining_samples = np.delete(remaining_samples, failed_rows)
    return invalid_components


def make_sample_error(
    name: str, description_by_sample: dict[int, str], hint: str
) -> SampleError:
    """Build an error with a line for each invalid sample, and each remedy only once.

    `name` is the name of the argument, and `hint` is appended to the message.
    """
    fragments: list[str | int] = []
    listed_remedies = set()
    for sample_index in sorted(description_by_sample)[:MAX_LISTED_ITEMS]:
        description = description_by_sample[sample_index]
        first_sentence, _, remedy = description.partition(". ")
        if remedy in listed_remedies:
            description = f"{first_sentence}."
        elif remedy:
            listed_remedies.add(remedy)
        line_prefix = "\n" if fragments else f"{name}: "
        fragments += [line_prefix, sample_index, description]

    n_omitted = len(description_by_sample) - MAX_LISTED_ITEMS
    if n_omitted > 0:
        fragments.append(f"\n{n_omitted} more samples are invalid.")
    return SampleError(*fragments, hint)
