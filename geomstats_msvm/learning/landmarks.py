"""Imputation of missing landmarks, and reflection of mirrored specimens."""

from collections import defaultdict
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from geomstats_msvm._typing import Array
from geomstats_msvm.exceptions import SampleError
from geomstats_msvm.geometry.shapes import validate_landmarks
from geomstats_msvm.geometry.superimposition import (
    compute_reference_shape,
    find_mirrored_specimens,
)
from geomstats_msvm.geometry.thin_plate import (
    compute_spanned_axes,
    evaluate_thin_plate_spline,
)
from geomstats_msvm.learning.transformer import PointTransformer
from geomstats_msvm.learning.validation import validate_parameters

# An interpolating spline oscillates near landmarks that almost coincide in the mean.
# This smoothing cut the largest error by 60% on trilobites, and cost nothing on skulls.
_SPLINE_SMOOTHING = 1e-4


class LandmarkPreparation(PointTransformer):
    """Estimate missing landmarks and, on request, undo mirror images.

    `fit` finds the mean shape of the training specimens, from the landmarks that each
    has. `transform` warps that mean onto a specimen's known landmarks by a thin-plate
    spline, and takes the missing ones from it. Known landmarks keep their position and
    units. No labels are used. In a ``Pipeline``, held-out specimens do not affect the
    mean.

    Parameters
    ----------
    mirror : bool, default=False
        Whether to reflect each specimen that lies at least twice as near to the mean
        when reflected, such as a left wing among right ones. The mean has the
        handedness of most training specimens.

    Attributes
    ----------
    mean_ : ndarray, shape=[n_landmarks, dim]
        Centred and of size 1. Stray and mirrored specimens hardly affect it.

    References
    ----------
    Gunz, Mitteroecker, Neubauer, Weber and Bookstein (2009). Principles for the virtual
    reconstruction of hominin crania. Journal of Human Evolution 57.

    Examples
    --------
    >>> import numpy as np
    >>> square = [[1, 1], [2, 1], [2, 2], [1, 2]]
    >>> incomplete = [[1, 1], [5, 1], [5, 3], [np.nan, np.nan]]
    >>> LandmarkPreparation().fit([square]).transform([incomplete])[0, 3].round(3)
    array([1., 3.])
    """

    def __init__(self, mirror: bool = False) -> None:
        self.mirror = mirror

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.three_d_array = True
        tags.input_tags.two_d_array = False
        return tags

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Estimate the mean of X, [n_samples, n_landmarks, dim]; y is ignored."""
        validate_parameters(vars(self))
        mean_shape = compute_reference_shape(validate_landmarks(X))
        missing_indices = np.flatnonzero(np.isnan(mean_shape[:, 0]))
        if len(missing_indices):
            raise ValueError(
                f"X: landmark {missing_indices[0] + 1} is missing from every training "
                "sample that has enough other landmarks to be aligned. Remove it with "
                "the drop method of the result of read_landmarks."
            )
        if not mean_shape.any():
            raise ValueError("X: all the landmarks of each sample coincide.")
        self.mean_ = mean_shape
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Return a complete copy of X, with mirror images reflected if ``mirror``."""
        check_is_fitted(self)
        landmarks = validate_landmarks(X)
        if landmarks.shape[1:] != self.mean_.shape:
            raise ValueError(
                f"X must have samples of shape {self.mean_.shape}, as in fit; got "
                f"{landmarks.shape[1:]}."
            )
        # Only the observed landmarks decide which specimens are mirrored.
        is_mirrored = np.zeros(len(landmarks), dtype=bool)
        if self.mirror:
            is_mirrored = find_mirrored_specimens(landmarks, self.mean_)
        self._impute_missing_landmarks(landmarks)

        x_coordinates = landmarks[is_mirrored, :, 0]
        x_centroids = x_coordinates.mean(axis=1, keepdims=True)
        landmarks[is_mirrored, :, 0] = 2 * x_centroids - x_coordinates
        return landmarks

    def _impute_missing_landmarks(self, landmarks: Array) -> None:
        """Impute in place, with one spline for each pattern of missing landmarks."""
        is_missing = np.isnan(landmarks[..., 0])
        samples_by_pattern: dict[bytes, list[int]] = defaultdict(list)
        for sample_index in np.flatnonzero(is_missing.any(axis=1)):
            samples_by_pattern[is_missing[sample_index].tobytes()].append(sample_index)

        spanned_dim = len(compute_spanned_axes(self.mean_))
        for sample_indices in samples_by_pattern.values():
            missing_mask = is_missing[sample_indices[0]]
            source = self.mean_[~missing_mask]
            n_observed = len(source)
            if (
                n_observed <= spanned_dim
                or len(compute_spanned_axes(source)) < spanned_dim
            ):
                subspace_name = "plane" if spanned_dim == 3 else "line"
                raise SampleError(
                    "X: ",
                    sample_indices[0],
                    f" has {n_observed} of its {len(missing_mask)} landmarks, but "
                    f"estimating the others takes {spanned_dim + 1} that do not lie in "
                    f"one {subspace_name}. Drop the sample.",
                )
            # Targets and estimates have shape [n_landmarks, n_samples, dim].
            targets = landmarks[np.ix_(sample_indices, ~missing_mask)].swapaxes(0, 1)
            estimates = evaluate_thin_plate_spline(
                source, targets, self.mean_[missing_mask], _SPLINE_SMOOTHING
            )
            landmarks[np.ix_(sample_indices, missing_mask)] = estimates.swapaxes(0, 1)
