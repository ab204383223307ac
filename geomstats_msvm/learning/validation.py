"""Validation of the estimators' parameters, and of the points passed after a fit."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from geomstats_msvm._typing import Array
from geomstats_msvm.exceptions import format_value
from geomstats_msvm.numerics.manifold.operations import Operations


def _is_non_negative_number(value: Any) -> bool:
    return isinstance(value, Real) and 0 <= float(value) < np.inf


def _is_positive_number(value: Any) -> bool:
    return _is_non_negative_number(value) and value != 0 and not isinstance(value, bool)


def _is_positive_integer(value: Any) -> bool:
    return isinstance(value, Integral) and _is_positive_number(value)


def _is_boolean(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


@dataclass(frozen=True, kw_only=True)
class _Constraint:
    """The strings that a parameter accepts, and a predicate for its other values."""

    description: str
    strings: tuple[str, ...] = ()
    predicate: Callable[[Any], bool] | None = None

    def is_satisfied_by(self, value: Any) -> bool:
        if isinstance(value, str):
            return value in self.strings
        return self.predicate is not None and self.predicate(value)


_BOOLEAN = _Constraint(description="True or False", predicate=_is_boolean)
_AUTO_SCALE_OR_POSITIVE = _Constraint(
    description="'auto', 'scale' or a positive, finite number",
    strings=("auto", "scale"),
    predicate=_is_positive_number,
)
_PARAMETER_CONSTRAINTS = {
    "C": _AUTO_SCALE_OR_POSITIVE,
    "margin": _AUTO_SCALE_OR_POSITIVE,
    "shrinkage": _Constraint(
        description="a finite number, 0 or more", predicate=_is_non_negative_number
    ),
    "class_weight": _Constraint(
        description="'balanced', None or a dict from labels to weights",
        strings=("balanced",),
        predicate=lambda value: value is None or isinstance(value, Mapping),
    ),
    "max_iter": _Constraint(
        description="a positive integer", predicate=_is_positive_integer
    ),
    "multi_class": _Constraint(
        description="'auto', 'ovo' or 'joint'", strings=("auto", "ovo", "joint")
    ),
    "power": _Constraint(
        description="a positive number", predicate=_is_positive_number
    ),
    "tol": _Constraint(
        description="'auto' or a positive number",
        strings=("auto",),
        predicate=_is_positive_number,
    ),
    "strays": _Constraint(
        description="'auto', True or False", strings=("auto",), predicate=_is_boolean
    ),
    "select_factors": _Constraint(
        description="'auto', a number of factors, or False",
        strings=("auto",),
        predicate=lambda value: _is_boolean(value) or _is_positive_integer(value),
    ),
    "debias": _BOOLEAN,
    "balance_factors": _BOOLEAN,
    "mirror": _BOOLEAN,
}


def validate_parameters(parameters: Mapping[str, Any]) -> None:
    """Raise ValueError if a value violates the constraint on its parameter's name."""
    for name, constraint in _PARAMETER_CONSTRAINTS.items():
        if name in parameters and not constraint.is_satisfied_by(parameters[name]):
            raise ValueError(
                f"{name} must be {constraint.description}; got "
                f"{format_value(parameters[name])}."
            )


def validate_positive_number(value: Any, name: str) -> None:
    """Raise ValueError unless `value` is a positive, finite number."""
    if not _is_positive_number(value):
        raise ValueError(
            f"{name} must be a positive number; got {format_value(value)}."
        )


def encode_new_points(
    estimator: BaseEstimator, operations: Operations, X: ArrayLike
) -> Array:
    """Validate and encode points for a fitted estimator.

    If X is a table, its columns must also match those seen in ``fit``.
    """
    input_shape = getattr(X, "shape", ())
    is_table = len(operations.shape) == 1 and len(input_shape) == 2
    # For a transposed table, `encode_points` raises a more specific error.
    is_transposed = (
        input_shape[:1] == operations.shape and input_shape[1:] != operations.shape
    )
    if is_table and not is_transposed:
        validate_data(estimator, X, reset=False, skip_check_array=True)
    return operations.encode_points(X)
