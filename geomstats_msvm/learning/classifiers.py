"""The seven classifiers: the nearest mean, and three solvers with two losses each."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from geomstats_msvm._typing import Array, Space
from geomstats_msvm.learning._docstrings import complete_docstring
from geomstats_msvm.learning.base import ManifoldClassifier
from geomstats_msvm.learning.fitting import (
    MarginFitResult,
    MeanFitResult,
    ProgressCallback,
    fit_class_means,
    fit_intrinsic_control_points,
    fit_iterated_control_points,
    fit_tangent_hyperplanes,
)
from geomstats_msvm.learning.offsets import (
    compute_prior_offsets,
    convert_shifts_to_offsets,
    estimate_mean_squared_errors,
    limit_mean_offsets,
)
from geomstats_msvm.learning.point_sets import (
    COARSE_MEAN_TOL,
    PointSet,
    TangentPointSet,
)
from geomstats_msvm.learning.reduction import ReducedSample, reduce_training_set
from geomstats_msvm.learning.training_set import (
    TrainingSet,
    build_training_set,
    prepare_training_set,
)
from geomstats_msvm.numerics.solvers.losses import DWDLoss, HingeLoss

# The tolerance of the overall mean where it only sets C, the margins and the offsets.
_INITIAL_MEAN_TOL = 1e-3

_SOLVER_ATTRIBUTES = ["C_", "objective_", "n_iter_"]
_TANGENT_ATTRIBUTES = ["base_point_", *_SOLVER_ATTRIBUTES]
_ITERATED_ATTRIBUTES = ["control_points_", "pair_control_points_", *_SOLVER_ATTRIBUTES]
_INTRINSIC_ATTRIBUTES = [*_ITERATED_ATTRIBUTES, "margin_"]


@complete_docstring(["control_points_"])
@dataclass(eq=False, repr=False)
class GeodesicMeanDifference(ManifoldClassifier):
    """The nearest class mean (Sen's GMD).

    Each control point is the Fréchet mean of its class. Classes count equally
    whatever their sizes, so ``"balanced"`` and None are the same; a dict of class
    weights moves the boundaries as prior odds would.
    """

    space: Space | None = None
    class_weight: str | Mapping | None = "balanced"
    debias: bool = True
    balance_factors: bool = False
    verbose: bool = False
    strays: bool | str = field(default=False, kw_only=True)

    def _prepare_training_set(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        subjects: ArrayLike | None,
    ) -> TrainingSet[PointSet]:
        # The tangent space serves only to find strays, duplicates and an initial value
        # for each class mean, so its base point need not be accurate.
        training_set = build_training_set(
            self,
            X,
            y,
            sample_weight=sample_weight,
            subjects=subjects,
            mean_tol=COARSE_MEAN_TOL if self.strays else None,
        )
        return training_set.with_point_set(
            training_set.point_set.without_tangent_space()
        )

    def _fit_decision_function(
        self, training_set: TrainingSet[PointSet], on_progress: ProgressCallback
    ) -> MeanFitResult:
        return fit_class_means(training_set, on_progress)

    def _compute_offsets(
        self, training_set: TrainingSet[PointSet], fit_result: MeanFitResult
    ) -> Array:
        classes = training_set.classes
        offsets = np.zeros(classes.n_classes)
        has_boundary = fit_result.weight_norms[0] > 0
        if not has_boundary:
            return offsets
        if self.debias:
            squared_errors = estimate_mean_squared_errors(
                fit_result.class_variances, classes.mean_matrix
            )
            offsets += limit_mean_offsets(
                squared_errors,
                fit_result.mean_squared_dists,
                class_sizes=np.count_nonzero(classes.mean_matrix, axis=1),
            )
        if isinstance(self.class_weight, Mapping) and classes.class_weights is not None:
            offsets += compute_prior_offsets(
                training_set.point_set,
                classes,
                class_means=fit_result.decision_function.control_points,
                mean_squared_dists=fit_result.mean_squared_dists,
                priors=classes.class_weights,
            )
        return offsets


@dataclass(eq=False, repr=False, kw_only=True)
class _MarginClassifier(ManifoldClassifier):
    """The base class of the SVM and DWD classifiers."""

    multi_class: str = "auto"
    strays: bool | str = "auto"
    select_factors: int | str = "auto"

    def _compute_offsets(
        self, training_set: TrainingSet, fit_result: MarginFitResult
    ) -> Array:
        return convert_shifts_to_offsets(
            fit_result.boundary_shifts,
            training_set.classes.subproblems,
            fit_result.pairwise_weight_norms,
        )


class _TangentClassifier(_MarginClassifier):
    """A margin classifier that is linear in the tangent space at the mean."""

    def _prepare_training_set(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        subjects: ArrayLike | None,
    ) -> TrainingSet[TangentPointSet]:
        return prepare_training_set(
            self, X, y, sample_weight=sample_weight, subjects=subjects
        )


class _ControlPointClassifier(_MarginClassifier):
    """A margin classifier that predicts the class of the nearest control point."""

    def _prepare_training_set(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        subjects: ArrayLike | None,
    ) -> TrainingSet[ReducedSample]:
        training_set = prepare_training_set(
            self,
            X,
            y,
            sample_weight=sample_weight,
            subjects=subjects,
            mean_tol=_INITIAL_MEAN_TOL,
        )
        return reduce_training_set(training_set)


@complete_docstring(_TANGENT_ATTRIBUTES)
@dataclass(eq=False, repr=False)
class TangentSVM(_TangentClassifier):
    """A support vector machine in the tangent space at the mean (Sen's TSVM).

    With two classes it minimises ``½|w|² + C Σ wᵢ max(0, 1 − yᵢ(w·xᵢ + b))`` over
    the logs xᵢ of the samples, as scikit-learn's linear ``SVC`` does.
    """

    space: Space | None = None
    C: float | str = "auto"
    class_weight: str | Mapping | None = "balanced"
    debias: bool = True
    balance_factors: bool = False
    verbose: bool = False

    def _fit_decision_function(
        self, training_set: TrainingSet[TangentPointSet], on_progress: ProgressCallback
    ) -> MarginFitResult:
        return fit_tangent_hyperplanes(
            training_set, on_progress, loss=HingeLoss(), C=self.C
        )


@complete_docstring(_TANGENT_ATTRIBUTES)
@dataclass(eq=False, repr=False)
class TangentDWD(_TangentClassifier):
    """Distance-weighted discrimination in the tangent space at the mean (TDWD).

    With two classes it minimises ``½|w|² + C Σ wᵢ V(yᵢ(w·xᵢ + b))`` over the logs
    xᵢ of the samples. At power 1, V(u) is 1 − u up to u = ½ and 1/(4u) above.
    """

    space: Space | None = None
    C: float | str = "auto"
    power: float = 1.0
    class_weight: str | Mapping | None = "balanced"
    debias: bool = True
    balance_factors: bool = False
    verbose: bool = False

    def _fit_decision_function(
        self, training_set: TrainingSet[TangentPointSet], on_progress: ProgressCallback
    ) -> MarginFitResult:
        return fit_tangent_hyperplanes(
            training_set, on_progress, loss=DWDLoss(self.power), C=self.C
        )


@complete_docstring(_ITERATED_ATTRIBUTES)
@dataclass(eq=False, repr=False)
class IterativeTangentSVM(_ControlPointClassifier):
    """A support vector machine in a moving tangent space (Sen's ITanSVM).

    Starting at the class means, it fits `TangentSVM`'s problem at the midpoint of
    the control points, and moves them to the nearest pair that the hyperplane bisects.
    """

    space: Space | None = None
    C: float | str = "auto"
    class_weight: str | Mapping | None = "balanced"
    debias: bool = True
    balance_factors: bool = False
    tol: float | str = "auto"
    max_iter: int = 200
    verbose: bool = False

    def _fit_decision_function(
        self, training_set: TrainingSet[ReducedSample], on_progress: ProgressCallback
    ) -> MarginFitResult:
        return fit_iterated_control_points(
            training_set,
            on_progress,
            loss=HingeLoss(),
            C=self.C,
            tol=self.tol,
            max_iter=self.max_iter,
        )


@complete_docstring(_ITERATED_ATTRIBUTES)
@dataclass(eq=False, repr=False)
class IterativeTangentDWD(_ControlPointClassifier):
    """Distance-weighted discrimination in a moving tangent space (ITanDWD).

    Starting at the class means, it fits `TangentDWD`'s problem at the midpoint of
    the control points, and moves them to the nearest pair that the hyperplane bisects.
    """

    space: Space | None = None
    C: float | str = "auto"
    power: float = 1.0
    class_weight: str | Mapping | None = "balanced"
    debias: bool = True
    balance_factors: bool = False
    tol: float | str = "auto"
    max_iter: int = 200
    verbose: bool = False

    def _fit_decision_function(
        self, training_set: TrainingSet[ReducedSample], on_progress: ProgressCallback
    ) -> MarginFitResult:
        return fit_iterated_control_points(
            training_set,
            on_progress,
            loss=DWDLoss(self.power),
            C=self.C,
            tol=self.tol,
            max_iter=self.max_iter,
        )


@complete_docstring(_INTRINSIC_ATTRIBUTES)
@dataclass(eq=False, repr=False)
class ManifoldSVM(_ControlPointClassifier):
    """A support vector machine on the manifold itself (Sen's MSVM).

    The control points cₐ of K classes with means Mₐ minimise::

        (2/K) Σ_{a<b} d²(cₐ, c_b) + shrinkage Σₐ d²(cₐ, Mₐ)
            + (C margin²/2) Σᵢ wᵢ Σ_{b≠yᵢ} V((d²(c_b, xᵢ) − d²(c_yᵢ, xᵢ)) / margin)

    with the hinge loss V(u) = max(0, 1 − u).
    """

    space: Space | None = None
    C: float | str = "auto"
    margin: float | str = "auto"
    shrinkage: float = 1.0
    class_weight: str | Mapping | None = "balanced"
    debias: bool = True
    balance_factors: bool = False
    tol: float | str = "auto"
    max_iter: int = 200
    verbose: bool = False

    def _fit_decision_function(
        self, training_set: TrainingSet[ReducedSample], on_progress: ProgressCallback
    ) -> MarginFitResult:
        return fit_intrinsic_control_points(
            training_set,
            on_progress,
            loss=HingeLoss(),
            C=self.C,
            margin=self.margin,
            shrinkage=self.shrinkage,
            tol=self.tol,
            max_iter=self.max_iter,
        )


@complete_docstring(_INTRINSIC_ATTRIBUTES)
@dataclass(eq=False, repr=False)
class ManifoldDWD(_ControlPointClassifier):
    """Distance-weighted discrimination on the manifold itself (Sen's MDWD).

    The control points cₐ of K classes with means Mₐ minimise::

        (2/K) Σ_{a<b} d²(cₐ, c_b) + shrinkage Σₐ d²(cₐ, Mₐ)
            + (C margin²/2) Σᵢ wᵢ Σ_{b≠yᵢ} V((d²(c_b, xᵢ) − d²(c_yᵢ, xᵢ)) / margin)

    where, at power 1, V(u) is 1 − u up to u = ½ and 1/(4u) above. Every sample
    influences the boundary, which suits few samples in many dimensions.
    """

    space: Space | None = None
    C: float | str = "auto"
    margin: float | str = "auto"
    shrinkage: float = 1.0
    power: float = 1.0
    class_weight: str | Mapping | None = "balanced"
    debias: bool = True
    balance_factors: bool = False
    tol: float | str = "auto"
    max_iter: int = 200
    verbose: bool = False

    def _fit_decision_function(
        self, training_set: TrainingSet[ReducedSample], on_progress: ProgressCallback
    ) -> MarginFitResult:
        return fit_intrinsic_control_points(
            training_set,
            on_progress,
            loss=DWDLoss(self.power),
            C=self.C,
            margin=self.margin,
            shrinkage=self.shrinkage,
            tol=self.tol,
            max_iter=self.max_iter,
        )
