"""Establish that the landmarks of all the specimens correspond to each other."""

from collections import Counter

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.io.landmarks.specimen import Specimen


def match_landmarks(specimens: list[Specimen], by_name: bool | None) -> Array | None:
    """Match the landmarks to those of the specimen that has the most landmark names.

    Parameters
    ----------
    specimens : list of Specimen
    by_name : bool or None
        True reorders each specimen's landmarks in place, with NaN for absent names.
        False keeps their order. None also keeps it, but raises a ValueError if the
        names are in a different order.

    Returns
    -------
    landmark_names : ndarray of str, shape=[n_landmarks], or None
        None unless the names are unique, non-empty and valid for all the specimens.
    """
    specimen_by_names = {
        tuple(specimen.landmark_names): specimen
        for specimen in specimens
        if any(specimen.landmark_names)
    }
    reference_names = max(specimen_by_names, key=len, default=())
    reference = specimen_by_names.get(reference_names, specimens[0])
    index_by_name = {name: index for index, name in enumerate(reference_names)}
    are_names_unique = len(index_by_name) == len(reference_names)

    for specimen in specimens:
        reference_indices = [
            index_by_name[name]
            for name in specimen.landmark_names
            if name in index_by_name
        ]
        if by_name:
            _reorder_landmarks(specimen, reference, reference_indices)
        elif (
            by_name is None
            and are_names_unique
            and reference_indices != sorted(reference_indices)
        ):
            raise ValueError(
                f"{specimen.location} and {reference.location} list their labels in "
                "different orders. Pass by_name=True to match the landmarks by label, "
                "or by_name=False to match them by order."
            )

    are_names_shared = by_name or len(specimen_by_names) == 1
    if are_names_shared and are_names_unique and "" not in index_by_name:
        return np.array(reference_names)
    return None


def _reorder_landmarks(
    specimen: Specimen, reference: Specimen, reference_indices: list[int]
) -> None:
    """Move each landmark of ``specimen`` to its index in ``reference``."""
    if len(set(reference_indices)) < len(specimen.landmarks):
        raise ValueError(
            f"{specimen.location}: by_name needs a different label on each landmark, "
            f"and each among those of {reference.location}."
        )
    reordered_landmarks = np.full_like(reference.landmarks, np.nan)
    reordered_landmarks[reference_indices] = specimen.landmarks
    specimen.landmarks = reordered_landmarks


def validate_equal_layouts(specimens: list[Specimen]) -> None:
    """Raise a ValueError for the first specimen that differs from the modal layout.

    A layout consists of the shape of the landmark array and the lengths of the curves.
    """
    layouts = [
        (specimen.landmarks.shape, specimen.curve_lengths) for specimen in specimens
    ]
    modal_layout, _ = Counter(layouts).most_common(1)[0]
    reference = specimens[layouts.index(modal_layout)]
    for specimen, layout in zip(specimens, layouts, strict=True):
        if layout == modal_layout:
            continue
        if specimen.curve_lengths != reference.curve_lengths:
            hint = (
                "Resample the curves to equal counts, or pass curves=False. For closed "
                "curves, use read_outlines."
            )
        elif specimen.landmark_names:
            hint = "Pass by_name=True if the labels show which landmarks are missing."
        else:
            hint = "All specimens need the same landmarks; write NaN if one is missing."
        raise ValueError(
            f"{specimen.location} has {_describe_layout(specimen)}, but "
            f"{reference.location} has {_describe_layout(reference)}. {hint}"
        )


def _describe_layout(specimen: Specimen) -> str:
    """Return text such as "12 landmarks in 2-D and curves of [5, 8] points"."""
    n_points, dim = specimen.landmarks.shape
    curve_lengths = list(specimen.curve_lengths)
    description = f"{n_points - sum(curve_lengths)} landmarks in {dim}-D"
    if curve_lengths:
        description += f" and curves of {curve_lengths[:20]} points"
    return description
