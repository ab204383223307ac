"""Validation of a study's options, so that none fails after the work has begun."""

from numbers import Integral
from typing import Any

import numpy as np

from geomstats_msvm.design.validation import validate_resample_count
from geomstats_msvm.exceptions import format_value
from geomstats_msvm.inference.models import list_steps, validate_classifier
from geomstats_msvm.learning.base import ManifoldClassifier
from geomstats_msvm.learning.kernel.discriminant import KernelDiscriminant
from geomstats_msvm.learning.validation import validate_parameters
from geomstats_msvm.study.factor_map import ALPHA

# With fewer sign flips, no p-value can be as small as ALPHA.
_MIN_PERMUTATIONS = round(1 / ALPHA) - 1


def validate_options(
    *,
    n_samples: int,
    n_permutations: Any,
    correction: Any,
    random_state: Any,
    n_jobs: Any,
    preparation: Any,
    model: Any = None,
) -> None:
    """Raise ValueError for an invalid option of `compare_groups`.

    `make_data_type` validates the options that depend on the type of the data.
    """
    if n_permutations is not None:
        validate_resample_count(
            n_permutations,
            "n_permutations",
            minimum=_MIN_PERMUTATIONS,
            n_samples=n_samples,
        )
    if correction not in ("fwer", "fdr"):
        raise ValueError(
            f"correction must be 'fwer' or 'fdr'; got {format_value(correction)}."
        )
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(
            "n_jobs must be None or a whole number other than 0; got "
            f"{format_value(n_jobs)}."
        )
    _validate_random_state(random_state)
    _validate_preparation(preparation)
    if model is not None:
        _validate_model(model)


def _validate_random_state(random_state: Any) -> None:
    try:
        np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise ValueError(
            "random_state must be a whole number of at least 0, a NumPy generator or "
            f"None; got {format_value(random_state)}."
        ) from error


def _validate_preparation(preparation: Any) -> None:
    if preparation is None or preparation == "passthrough":
        return
    if isinstance(preparation, type) or not hasattr(preparation, "fit_transform"):
        raise ValueError(
            "preparation must be a transformer, such as LandmarkPreparation(), or "
            f"'passthrough'; got {format_value(preparation)}."
        )


def _validate_model(model: Any) -> None:
    """Validate a classifier's type and, if it is this package's, its parameters."""
    validate_classifier(model)
    classifier = list_steps(model)[-1]
    if isinstance(classifier, ManifoldClassifier | KernelDiscriminant):
        validate_parameters(vars(classifier))
