"""The base class of the seven classifiers: ``fit``, prediction and the geodesic."""

import copy
import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from geomstats_msvm._progress import make_progress_bar
from geomstats_msvm._typing import Array, Space
from geomstats_msvm.exceptions import format_value
from geomstats_msvm.learning.classes import WeightedClasses
from geomstats_msvm.learning.decision_functions import (
    DecisionFunction,
    Evaluation,
    TangentHyperplanes,
)
from geomstats_msvm.learning.fitting import (
    FitResult,
    MarginFitResult,
    ProgressCallback,
    SolverReport,
)
from geomstats_msvm.learning.geodesic import SeparatingGeodesic
from geomstats_msvm.learning.multiclass import JointPredictor, OneVsOnePredictor
from geomstats_msvm.learning.point_sets import warn_about_strays
from geomstats_msvm.learning.scoring_mixin import AlignedScoreMixin
from geomstats_msvm.learning.training_set import TrainingSet
from geomstats_msvm.learning.validation import encode_new_points
from geomstats_msvm.numerics.blocks import use_block_threads
from geomstats_msvm.numerics.manifold.mean import compute_frechet_mean
from geomstats_msvm.numerics.solvers.problem import StopReason

_CONVERGENCE_HINTS = {
    StopReason.MAX_ITER_REACHED: (
        "the control points still moved after max_iter steps. Increase max_iter or, if "
        "the data are very widely spread, shrinkage"
    ),
    StopReason.ILL_CONDITIONED: "the linear problem is ill-conditioned. Decrease C",
    StopReason.DIVERGED: (
        "the objective decreases as the control points move away from the data, so the "
        "solver was stopped. Use a positive shrinkage"
    ),
    StopReason.NOT_SMOOTH: (
        "the objective is not differentiable here, as when a sample is antipodal to a "
        "control point on a sphere. The best points found are kept; a larger shrinkage "
        "keeps them nearer the class means"
    ),
}


class ManifoldClassifier(AlignedScoreMixin, BaseEstimator, ABC):
    """The base class of the seven classifiers.

    A subclass implements the first three steps of `fit`.
    """

    space: Space | None
    class_weight: str | Mapping | None
    debias: bool
    balance_factors: bool
    verbose: bool
    strays: bool | str

    __metadata_request__fit = {"subjects": True}

    @use_block_threads()
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        subjects: ArrayLike | None = None,
    ) -> Self:
        """Fit the classifier. If an error is raised, the estimator is unchanged.

        Parameters
        ----------
        X : array-like, shape=[n_samples, *space.shape]
            Points of the space.
        y : array-like, shape=[n_samples]
            Labels of any type, of two or more classes.
        sample_weight : array-like, shape=[n_samples], optional
            Weights, which multiply the class weights. Zero excludes a sample.
        subjects : array-like, shape=[n_samples], optional
            The individual of each sample. The cross-validation that selects factors
            keeps the samples of one individual in one fold.

        Returns
        -------
        self
        """
        # 1. Validate the input, exclude isolated outliers (strays), and select factors
        # of a product manifold, such as voxels.
        training_set = self._prepare_training_set(X, y, sample_weight, subjects)

        # 2. Fit the decision function: control points, or tangent hyperplanes.
        with make_progress_bar(
            verbose=self.verbose, desc=type(self).__name__, unit=" passes"
        ) as progress_bar:
            fit_result = self._fit_decision_function(training_set, progress_bar.update)

        # 3. Add the offsets that debias the class scores.
        offsets = self._compute_offsets(training_set, fit_result)
        decision_function = replace(
            fit_result.decision_function,
            offsets=fit_result.decision_function.offsets + offsets,
        )

        # 4. Store the result. The warnings come first, since a filter may raise them.
        warn_about_strays(training_set.point_set.stray_indices)
        self._warn_if_not_converged(fit_result)
        # This only sets n_features_in_ and feature_names_in_.
        validate_data(self, X, skip_check_array=True)
        self._store_training_summary(training_set)
        self._store_decision_function(
            decision_function, fit_result.weight_norms, training_set.classes
        )
        if isinstance(fit_result, MarginFitResult):
            self._store_solver_report(fit_result.solver_report, training_set.classes)
        return self

    @abstractmethod
    def _prepare_training_set(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        subjects: ArrayLike | None,
    ) -> TrainingSet:
        """Validate and preprocess the input, and keep only what the solver needs."""

    @abstractmethod
    def _fit_decision_function(
        self, training_set: TrainingSet, on_progress: ProgressCallback
    ) -> FitResult:
        """Run the solver."""

    @abstractmethod
    def _compute_offsets(self, training_set: TrainingSet, fit_result: Any) -> Array:
        """Return the constant to add to each score, from this class's `FitResult`."""

    def _warn_if_not_converged(self, fit_result: FitResult) -> None:
        if not isinstance(fit_result, MarginFitResult):
            return
        for stop_reason, hint in _CONVERGENCE_HINTS.items():
            if stop_reason in fit_result.solver_report.stop_reasons:
                message = f"{type(self).__name__} did not converge: {hint}."
                # The frames are this method, fit, its decorator, and the caller.
                warnings.warn(message, ConvergenceWarning, stacklevel=4)

    def _store_training_summary(self, training_set: TrainingSet) -> None:
        point_set = training_set.point_set
        self.classes_ = training_set.class_labels
        self.space_ = point_set.space
        self.strays_ = point_set.stray_indices
        self.selected_factors_ = training_set.selected_factors
        self.sample_weight_ = np.zeros(len(point_set.is_kept))
        self.sample_weight_[point_set.is_kept] = training_set.weights
        self._novelty_detector = training_set.novelty_detector

    def _store_decision_function(
        self,
        decision_function: DecisionFunction,
        weight_norms: list[float],
        classes: WeightedClasses,
    ) -> None:
        # An earlier fit may have set attributes that this one does not.
        for name in ("factor_weights_", "pair_control_points_"):
            self.__dict__.pop(name, None)
        operations = decision_function.operations
        self._operations = operations
        if self.balance_factors:
            self.factor_weights_ = operations.factor_weights

        self._predictor: JointPredictor | OneVsOnePredictor
        if classes.is_joint:
            self._predictor = JointPredictor(decision_function, weight_norms[0])
            self.offsets_ = decision_function.offsets
        else:
            self._predictor = OneVsOnePredictor(
                decision_function, np.array(weight_norms), classes.n_classes
            )
            self.offsets_ = decision_function.offsets.reshape(-1, 2)

        if isinstance(decision_function, TangentHyperplanes):
            base_row = decision_function.tangent_space.base_row
            self.base_point_ = operations.decode_rows(base_row[None])[0]
        else:
            self._store_control_points(decision_function.control_points)

    def _store_control_points(self, control_rows: Array) -> None:
        operations = self._operations
        control_points = operations.decode_rows(control_rows)
        if isinstance(self._predictor, JointPredictor):
            self.control_points_ = control_points
            return
        self.pair_control_points_ = control_points.reshape((-1, 2) + operations.shape)
        mean_rows = [
            compute_frechet_mean(operations, control_rows[score_indices]).row
            for score_indices in self._predictor.class_score_indices
        ]
        self.control_points_ = operations.decode_rows(np.array(mean_rows))

    def _store_solver_report(
        self, report: SolverReport, classes: WeightedClasses
    ) -> None:
        self.C_ = report.C
        self.objective_ = sum(report.objectives)
        self.n_iter_ = max(report.n_iters)
        if report.margins is not None:
            margins = report.margins
            self.margin_ = margins[0] if classes.is_joint else np.array(margins)

    @use_block_threads()
    def decision_function(self, X: ArrayLike) -> Array:
        """Compute signed distances to the boundary, which are exact in flat space.

        Parameters
        ----------
        X : array-like, shape=[n_samples, *space.shape]

        Returns
        -------
        decisions : ndarray, shape=[n_samples] or [n_samples, n_classes]
            With two classes, positive for ``classes_[1]``. With more, one column for
            each class; the largest is the prediction. Under one-vs-one, a column is
            the minimum of that class's signed distances to the others.
        """
        rows = self._encode_points(X)
        distances = self._predictor.compute_distances(rows)
        self._warn_about_novel_points(rows, distances)
        if len(self.classes_) == 2:
            return distances.values[:, 1] - distances.values[:, 0]
        return distances.values

    @use_block_threads()
    def predict(self, X: ArrayLike) -> Array:
        """Predict the label of each point.

        Parameters
        ----------
        X : array-like, shape=[n_samples, *space.shape]

        Returns
        -------
        labels : ndarray, shape=[n_samples]
        """
        rows = self._encode_points(X)
        class_indices = self._predictor.predict_classes(rows)
        self._warn_about_novel_points(rows, class_indices)
        return self.classes_[class_indices.values]

    @use_block_threads()
    def mean_decisions(self, X: ArrayLike) -> Array:
        """Compute each class's mean signed distance to its boundaries with the others.

        In flat space these are linear in X, unlike the minimum distances of one-vs-one.
        So their mean over some samples does not depend on those samples' variance.

        Parameters
        ----------
        X : array-like, shape=[n_samples, *space.shape]

        Returns
        -------
        decisions : ndarray, shape=[n_samples, n_classes]
        """
        rows = self._encode_points(X)
        distances = self._predictor.compute_distances(rows, reduction=np.mean)
        self._warn_about_novel_points(rows, distances)
        return distances.values

    @use_block_threads()
    def separating_geodesic(
        self, class_a: Any = None, class_b: Any = None
    ) -> SeparatingGeodesic:
        """Return the geodesic that leads from one class to another.

        Parameters
        ----------
        class_a, class_b : label, optional
            The classes on the negative and the positive side. With two classes
            they default to ``classes_``.

        Returns
        -------
        geodesic : SeparatingGeodesic
        """
        check_is_fitted(self)
        labels = self.classes_.tolist()
        if class_a is None and class_b is None and len(labels) == 2:
            class_a, class_b = labels
        if class_a not in labels or class_b not in labels or class_a == class_b:
            raise ValueError(
                f"class_a and class_b must be two different labels among {labels}; "
                f"got {format_value(class_a)} and {format_value(class_b)}."
            )
        crossing = self._predictor.compute_crossing(
            labels.index(class_a), labels.index(class_b)
        )
        # Bind a copy of the estimator, so that refitting does not affect the geodesic.
        encode_points = partial(encode_new_points, copy.copy(self), self._operations)
        return SeparatingGeodesic(crossing, (class_a, class_b), encode_points)

    def _encode_points(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        return encode_new_points(self, self._operations, X)

    def _warn_about_novel_points(self, rows: Array, evaluation: Evaluation) -> None:
        anchor = self._predictor.decision_function.anchor
        self._novelty_detector.warn_about_novel_points(
            rows, anchor, evaluation.anchor_squared_dists
        )
