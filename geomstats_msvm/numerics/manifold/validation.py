"""Validation of the type and shape of input arrays, independent of their geometry."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation
from sklearn.utils import check_array

from geomstats_msvm._typing import Array, Space
from geomstats_msvm.exceptions import SampleError

#: Functions that take one point that was passed with ``space=None``, and return a
#: description of the space that it probably belongs to, or None.
SPACE_SUGGESTERS: list[Callable[[Array], str | None]] = []


def resolve_space(space: Space, X: ArrayLike) -> Space:
    """Return ``space.from_samples(X)`` if `space` is such a class, or else `space`."""
    if isinstance(space, type) and hasattr(space, "from_samples"):
        return space.from_samples(validate_points(X))
    return space


def get_euclidean_shape(points: Array) -> tuple[int, ...]:
    """Return the shape of one point for ``space=None``, which requires vectors."""
    point_shape = points.shape[1:]
    if len(point_shape) > 1:
        raise ValueError(
            f"space is None, which means plain vectors, but each sample of X has shape "
            f"{point_shape}. Pass {_suggest_space(points[0])}. To treat the entries as "
            "plain numbers, pass X.reshape(len(X), -1)."
        )
    return point_shape


def _suggest_space(point: Array) -> str:
    for suggester in SPACE_SUGGESTERS:
        suggestion = suggester(point)
        if suggestion is not None:
            return suggestion
    return "the geomstats manifold that they lie on"


def validate_points(
    X: ArrayLike,
    name: str = "X",
    shape: tuple[int, ...] | None = None,
    allow_complex: bool = False,
) -> Array:
    """Convert `X` to a floating-point array with one point for each sample.

    Non-finite values are not rejected here, since the error depends on the space.

    Parameters
    ----------
    X : array-like or Rotation, shape=[n_samples, ...]
        SciPy's rotations are converted to matrices, or to rotation vectors if `shape`
        requires them.
    name : str
        The name of the argument, for error messages.
    shape : tuple of int, optional
        The expected shape of one point.
    allow_complex : bool
        Whether to return a complex array.

    Returns
    -------
    points : ndarray, shape=[n_samples, *shape]
        It may share memory with `X`.
    """
    if isinstance(X, Rotation):
        X = _convert_rotation(X, shape, n_sample_axes=1)
    elif isinstance(X, list | tuple):
        X = [
            _convert_rotation(point, shape, n_sample_axes=0)
            if isinstance(point, Rotation)
            else point
            for point in X
        ]
        _validate_equal_shapes(X, name)
    _validate_not_masked(X, name)

    if allow_complex:
        points = np.asarray(X)
        points = points.astype(np.result_type(points, np.complex64), copy=False)
    elif type(X) is np.ndarray and X.dtype == float and X.ndim > 1 and X.size:
        # check_array would return the same array, more slowly.
        points = X
    else:
        points = check_array(
            X,
            dtype=(np.float64, np.float32),
            allow_nd=True,
            ensure_all_finite=False,
            ensure_2d=shape is None,
            input_name=name,
        )
    if shape is not None and points.shape[1:] != shape:
        raise ValueError(_describe_shape_mismatch(name, points.shape, shape))
    return points


def _convert_rotation(
    rotation: Rotation, point_shape: tuple[int, ...] | None, n_sample_axes: int
) -> Array:
    """Return rotation vectors if they have the axes of a point, or else matrices."""
    n_vector_axes = rotation.as_quat().ndim - n_sample_axes
    if point_shape and len(point_shape) == n_vector_axes:
        return rotation.as_rotvec()
    return rotation.as_matrix()


def _validate_equal_shapes(points: Sequence[Any], name: str) -> None:
    point_shapes = [np.shape(point) for point in points]
    for sample_index, point_shape in enumerate(point_shapes):
        if point_shape != point_shapes[0]:
            is_planar = point_shape[1:] == point_shapes[0][1:] == (2,)
            hint = " For closed curves, use resample_outlines." if is_planar else ""
            raise SampleError(
                f"{name}: ",
                sample_index,
                f" has shape {point_shape}, but the first has {point_shapes[0]}."
                f" All samples must be points of one space.{hint}",
            )


def _validate_not_masked(X: Any, name: str) -> None:
    if np.ma.is_masked(X):
        sample_index = np.argwhere(np.ma.getmaskarray(X))[0, 0]
        raise SampleError(
            f"{name}: ",
            sample_index,
            " has masked entries. Fill them or drop the sample.",
        )


def _describe_shape_mismatch(
    name: str, array_shape: tuple[int, ...], point_shape: tuple[int, ...]
) -> str:
    expected_axes = ", ".join(["n_samples", *(str(length) for length in point_shape)])
    message = (
        f"{name} must have shape ({expected_axes}) for this space; got {array_shape}."
    )
    if array_shape == point_shape:
        return f"{message} Reshape your data: for a single point, pass {name}[None]."
    if array_shape[:-1] == point_shape:
        return (
            f"{message} The sample axis is last: move it first with "
            f"np.moveaxis({name}, -1, 0)."
        )
    return message


def validate_weights(weights: ArrayLike | None, n_samples: int, name: str) -> Array:
    """Return finite, non-negative weights of shape [n_samples], as a new array.

    `weights` may also be a scalar, or None for unit weights. `name` is the name of the
    argument, for error messages.
    """
    if weights is None:
        return np.ones(n_samples)
    sample_weights = np.asarray(weights, dtype=float)
    if sample_weights.shape not in ((), (n_samples,)):
        raise ValueError(
            f"{name} must hold one number for each of the {n_samples} samples; "
            f"got shape {sample_weights.shape}."
        )
    sample_weights = np.full(n_samples, sample_weights)
    is_valid = np.isfinite(sample_weights) & (sample_weights >= 0)
    if not is_valid.all():
        sample_index = np.flatnonzero(~is_valid)[0]
        raise SampleError(
            f"{name}: ",
            sample_index,
            f" has the weight {sample_weights[sample_index]:g}, but weights must be "
            "finite and not negative.",
        )
    if not sample_weights.any():
        raise ValueError(
            f"{name} is zero for all samples; some weight must be positive."
        )
    return sample_weights
