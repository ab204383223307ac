"""The sampling variation of a classifier's control points and of their direction."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from geomstats_msvm._typing import Array, Seed
from geomstats_msvm.design.resampling import generate_resample_counts
from geomstats_msvm.design.study_design import StudyDesign
from geomstats_msvm.design.validation import resolve_class_pair
from geomstats_msvm.exceptions import collect_warnings
from geomstats_msvm.inference.models import (
    call_with_metadata,
    fit_clone,
    get_geodesic_classifier,
    list_steps,
    make_design,
)
from geomstats_msvm.inference.parallel import parallel_map
from geomstats_msvm.inference.preparation import (
    add_adjustment_steps,
    fit_label_free_steps,
)
from geomstats_msvm.inference.shares import (
    compute_factor_proportions,
    make_midpoint_tangent_space,
)
from geomstats_msvm.numerics.manifold.mean import compute_frechet_mean
from geomstats_msvm.numerics.manifold.operations import Operations
from geomstats_msvm.numerics.manifold.tangent_space import TangentSpace


class _ResampleFit(NamedTuple):
    """A resample's two control points, and the factors of X that its fit selected."""

    control_points: Array
    selected_factors: Array | None


@dataclass(frozen=True, eq=False)
class SamplingVariation:
    """The result of :func:`sampling_variation`.

    Attributes
    ----------
    variation : float
        Sen's V: the sum of the two control points' variances, a squared distance.
    relative_variation : float
        V over the squared distance between the control points of the whole sample.
    variances : ndarray, shape=[2]
        The variance of each control point.
    angles : ndarray, shape=[n_resamples]
        The angle in radians between each resample's direction and the whole sample's.
    shares : ndarray, shape=[n_resamples, n_factors]
        Each factor's share of each resample's direction.
    selection_rates : ndarray, shape=[n_factors]
        The proportion of the resamples whose direction uses each factor.
    """

    variation: float
    relative_variation: float
    variances: Array
    angles: Array = field(repr=False)
    shares: Array = field(repr=False)
    selection_rates: Array = field(repr=False)


def sampling_variation(
    model: Any,
    X: Any,
    y: ArrayLike,
    n_resamples: int = 200,
    groups: ArrayLike | None = None,
    leave_out: int | None = None,
    classes: tuple[Any, Any] | None = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: bool = True,
    *,
    covariates: Any = None,
    subjects: ArrayLike | None = None,
) -> SamplingVariation:
    r"""Estimate the stability of the control points and direction by resampling.

    Sen's sampling variation is :math:`V = \operatorname{Var} c_0 + \operatorname{Var}
    c_1` over the resamples. Each variance is taken in the tangent space at that control
    point of the whole sample, and directions are compared at their midpoint. A tangent
    classifier has no control points, so the ``ends`` of its geodesic are used instead.

    Parameters
    ----------
    model : estimator
        A classifier that has a separating geodesic, or a pipeline or parameter search
        around one. It is not changed. Leading steps with the tag ``ignores_labels``
        are fitted once, so that all resamples share a pose. Every later step is fitted
        to each resample, and its ``inverse_transform`` maps the geodesic back.
    X, y, groups, covariates, subjects, n_jobs, random_state, verbose
        As in :func:`out_of_fold_scores`. Groups and subjects are resampled as a whole.
    n_resamples : int
        The number of refits.
    leave_out : int, optional
        Leave out this many random samples or groups each time, as Sen does. Such
        resamples overlap, so V only serves to compare models. Default: a bootstrap
        within each class, which estimates the variation between studies.
    classes : pair of labels, optional
        The classes whose control points are compared; required with more than two.

    Returns
    -------
    result : SamplingVariation
        The variation, and each resample's angle and factor shares.

    References
    ----------
    Sen (2008). Classification on manifolds. Section 3.5.2.3.

    Examples
    --------
    >>> from geomstats_msvm import ManifoldDWD, make_gaussian_classes
    >>> X, y = make_gaussian_classes((20, 20), 10, gap=2.0, random_state=0)
    >>> result = sampling_variation(ManifoldDWD(), X, y, 20, random_state=0)
    >>> bool(np.degrees(result.angles).max() < 30)
    True
    """
    get_geodesic_classifier(model)  # Raises ValueError if the model has none.
    design = make_design(
        model, X, y, groups=groups, subjects=subjects, covariates=covariates
    )
    class_pair = resolve_class_pair(classes, design.classes)
    resample_counts = generate_resample_counts(
        design, n_resamples, leave_out, random_state
    )

    metadata = design.get_metadata()
    model, X = fit_label_free_steps(model, design.X, metadata)
    adjusted_model = add_adjustment_steps(model, design)
    model, X = fit_label_free_steps(adjusted_model, X, metadata)

    midpoint_space = _fit_whole_sample(model, X, design, class_pair)
    fit_resample = partial(_fit_resample, model, X, design, class_pair)
    resample_fits = parallel_map(
        fit_resample, resample_counts, n_jobs, verbose, description="Resamples"
    )
    return _summarise_resamples(resample_fits, n_resamples, midpoint_space)


def _summarise_resamples(
    resample_fits: Iterable[_ResampleFit],
    n_resamples: int,
    midpoint_space: TangentSpace,
) -> SamplingVariation:
    """Compare each resample's fit with the whole sample's, in `midpoint_space`."""
    operations = midpoint_space.operations
    start_vector, end_vector = midpoint_space.coordinates
    whole_direction = end_vector - start_vector
    control_point_spaces = [
        TangentSpace(operations, row, row[None], full_basis=True)
        for row in midpoint_space.exp(midpoint_space.coordinates)
    ]

    # Accumulate sums, since the control points of a tensor field are too large to keep.
    displacement_sums = np.zeros((2, len(whole_direction)))
    squared_norm_sums = np.zeros(2)
    angles = np.empty(n_resamples)
    shares = np.empty((n_resamples, operations.n_factors))
    selection_counts = np.zeros(operations.n_factors)
    for index, resample_fit in enumerate(resample_fits):
        control_rows = operations.encode_points(resample_fit.control_points)
        displacements = np.vstack(
            [
                tangent_space.log(row[None])
                for tangent_space, row in zip(
                    control_point_spaces, control_rows, strict=True
                )
            ]
        )
        displacement_sums += displacements
        squared_norm_sums += np.square(displacements).sum(axis=1)

        start_vector, end_vector = midpoint_space.log(control_rows)
        direction = end_vector - start_vector
        angles[index] = _compute_angle(direction, whole_direction)
        shares[index] = compute_factor_proportions(midpoint_space, direction)
        if resample_fit.selected_factors is None:
            selection_counts[shares[index] > 0] += 1
        else:
            selection_counts[resample_fit.selected_factors] += 1

    mean_correction = np.square(displacement_sums).sum(axis=1) / n_resamples
    sums_of_squares = np.maximum(squared_norm_sums - mean_correction, 0)
    variances = sums_of_squares / (n_resamples - 1)
    variation = float(variances.sum())
    return SamplingVariation(
        variation=variation,
        relative_variation=float(variation / (whole_direction @ whole_direction)),
        variances=variances,
        angles=angles,
        shares=shares,
        selection_rates=selection_counts / n_resamples,
    )


def _compute_angle(first_vector: Array, second_vector: Array) -> float:
    """Return the angle in radians, or a right angle if either vector is zero."""
    norm_product = np.linalg.norm(first_vector) * np.linalg.norm(second_vector)
    cosine = first_vector @ second_vector / (norm_product or 1)
    return np.arccos(np.clip(cosine, -1, 1))


def _fit_whole_sample(
    model: Any, X: Any, design: StudyDesign, class_pair: tuple[Any, Any]
) -> TangentSpace:
    """Fit all samples, and return the tangent space midway between the control points.

    It is tangent to the space of X, and its ``coordinates`` are the two points' logs.
    """
    fitted_model = fit_clone(model, X, design.y, design.get_metadata())
    *transformers, classifier = list_steps(fitted_model)
    first_class, second_class = class_pair
    geodesic = classifier.separating_geodesic(first_class, second_class)
    midpoint_space = make_midpoint_tangent_space(geodesic, full_basis=True)
    if all(_is_space_preserving(step) for step in transformers):
        return midpoint_space
    operations = Operations.from_points(getattr(transformers[0], "space_", None), X)
    control_points = _compute_input_control_points(fitted_model, X, design, class_pair)
    control_rows = operations.encode_points(control_points)
    midpoint_row = compute_frechet_mean(operations, control_rows).row
    return TangentSpace(operations, midpoint_row, control_rows, full_basis=True)


def _fit_resample(
    model: Any,
    X: Any,
    design: StudyDesign,
    class_pair: tuple[Any, Any],
    sample_counts: Array,
) -> _ResampleFit:
    """Fit the resample that holds each sample `sample_counts` times."""
    # The fit to the whole sample has already issued the warnings.
    with collect_warnings():
        if hasattr(model, "separating_geodesic"):
            # Use weights: repeated rows would validate each other in leave-one-out.
            fit_params = {}
            if design.subjects is not None:
                fit_params["subjects"] = design.subjects
            fitted_model = clone(model).fit(X, design.y, sample_counts, **fit_params)
        else:
            sample_indices = np.repeat(
                design.sample_order, sample_counts[design.sample_order]
            )
            fitted_model = fit_clone(
                model,
                _safe_indexing(X, sample_indices),
                design.y[sample_indices],
                design.get_metadata(sample_indices),
            )
        control_points = _compute_input_control_points(
            fitted_model, X, design, class_pair
        )
    *transformers, classifier = list_steps(fitted_model)
    selected_factors = None
    if all(_is_space_preserving(step) for step in transformers):
        selected_factors = getattr(classifier, "selected_factors_", None)
    return _ResampleFit(
        control_points=control_points, selected_factors=selected_factors
    )


def _is_space_preserving(step: Any) -> bool:
    """Return whether a step moves points within their space, as an adjustment does."""
    return hasattr(step, "space") and not hasattr(step, "inverse_transform")


def _compute_input_control_points(
    fitted_model: Any, X: Any, design: StudyDesign, class_pair: tuple[Any, Any]
) -> Array:
    """Map the ends of a fitted model's geodesic back to the space of its input X."""
    *transformers, classifier = list_steps(fitted_model)
    first_class, second_class = class_pair
    geodesic = classifier.separating_geodesic(first_class, second_class)
    control_points = geodesic.points(geodesic.ends)

    # Step i maps step_inputs[i] to step_inputs[i + 1].
    step_inputs = [X]
    for step in transformers:
        step_output = call_with_metadata(
            step, "transform", step_inputs[-1], metadata=design.get_metadata()
        )
        step_inputs.append(step_output)

    for index, step in reversed(list(enumerate(transformers))):
        if _is_space_preserving(step):
            continue
        if not hasattr(step, "inverse_transform"):
            raise ValueError(
                f"model: {type(step).__name__} has no inverse_transform, so directions "
                "from different resamples cannot be compared. If it uses no labels, "
                "apply it to X first."
            )
        control_points = np.asarray(step.inverse_transform(control_points))
        if not hasattr(step, "space"):
            # Set the components that the step discards to their mean, not to zero.
            reconstruction = step.inverse_transform(np.asarray(step_inputs[index + 1]))
            discarded = np.asarray(step_inputs[index]) - np.asarray(reconstruction)
            control_points = control_points + np.mean(discarded, axis=0)
    return control_points
