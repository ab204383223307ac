"""The alignment of closed outlines with their mean."""

from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from geomstats_msvm._typing import Array
from geomstats_msvm.geometry.outline_spectra import (
    align_spectra,
    compute_unit_outlines,
    compute_unit_spectra,
)
from geomstats_msvm.geometry.outlines import OutlineSpace
from geomstats_msvm.learning.transformer import PointTransformer
from geomstats_msvm.numerics.manifold.mean import compute_frechet_mean
from geomstats_msvm.numerics.manifold.operations import Operations
from geomstats_msvm.numerics.manifold.validation import validate_points


class OutlineAlignment(PointTransformer):
    """Align outlines with their mean in position, size, rotation, start and direction.

    No distance in `OutlineSpace` changes, so a classifier does not need this step.
    After it, point j of every outline corresponds to point j of ``mean_``, and so does
    factor j of a test. Studies apply it by default.

    Attributes
    ----------
    mean_ : ndarray, shape=[n_points, 2]
        The Fréchet mean of the training outlines.
    space_ : OutlineSpace

    Examples
    --------
    >>> import numpy as np
    >>> from geomstats_msvm import resample_outlines
    >>> triangle = np.array([[0, 0], [4, 0], [0, 3]])
    >>> X = resample_outlines([triangle, 10 - 2 * triangle])
    >>> first, second = OutlineAlignment().fit_transform(X)
    >>> np.allclose(first, second)
    True
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.input_tags.two_d_array = False
        return tags

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Estimate the mean of X, [n_samples, n_points, 2]; y is ignored."""
        points = validate_points(X)
        if points.shape[2:] != (2,):
            raise ValueError(
                "X must have shape (n_samples, n_points, 2), as the result of "
                f"resample_outlines has; got {points.shape}."
            )
        space = OutlineSpace(points.shape[1])
        operations = Operations(space)
        mean = compute_frechet_mean(operations, operations.encode_points(points))
        self.mean_ = operations.decode_rows(mean.row[None])[0]
        self.space_ = space
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Return the aligned outlines, of shape [n_samples, n_points, 2]."""
        check_is_fitted(self)
        operations = Operations(self.space_)
        valid_points = operations.decode_rows(operations.encode_points(X))
        alignment = align_spectra(
            compute_unit_spectra(valid_points), compute_unit_spectra(self.mean_)
        )
        return compute_unit_outlines(alignment.spectra)
