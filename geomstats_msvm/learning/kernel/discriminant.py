"""Fisher's discriminant in kernel feature spaces, tuned by leave-one-out."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax, logsumexp
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from geomstats_msvm._typing import Array, Space
from geomstats_msvm.design.rows import align_estimator_arguments
from geomstats_msvm.learning.kernel.kernels import KernelSet
from geomstats_msvm.learning.kernel.low_rank import (
    assign_ordered_folds,
    compute_canonical_order,
    fit_low_rank_regressions,
    select_stratified_subsample,
)
from geomstats_msvm.learning.kernel.mixture import KernelMixture
from geomstats_msvm.learning.kernel.removed_effects import (
    RemovedEffects,
    find_removed_effects,
    rescale_to_held_out,
)
from geomstats_msvm.learning.kernel.repeated_scans import find_repeated_scans
from geomstats_msvm.learning.kernel.ridge import fit_exact_regressions
from geomstats_msvm.learning.point_sets import (
    COARSE_MEAN_TOL,
    TangentPointSet,
    warn_about_strays,
)
from geomstats_msvm.learning.scoring_mixin import AlignedScoreMixin
from geomstats_msvm.learning.training_set import TrainingSet, prepare_training_set
from geomstats_msvm.learning.validation import encode_new_points
from geomstats_msvm.numerics.blocks import map_blocks, use_block_threads
from geomstats_msvm.numerics.strays import merge_sampling_units

# Above about this many samples, the exact fit is slower than the low-rank fit.
_MAX_EXACT_SAMPLES = 2000
# The number of reference samples in the low-rank fit.
_N_REFERENCES = 1000
# More held-out samples than this would hardly change the calibration.
_MAX_HELD_OUT_SAMPLES = 10_000
# From this many centred groups, the low-rank fit keeps each in one fold.
_MIN_FOLD_GROUPS = 20


@dataclass(eq=False, repr=False)
class KernelDiscriminant(AlignedScoreMixin, BaseEstimator):
    """A self-tuning classifier with curved boundaries and calibrated probabilities.

    Choose it when prediction matters more than a direction between the classes. It
    fits Fisher's discriminant in the feature spaces of four kernels on the tangent
    coordinates at the mean, each with several ridges. Exact leave-one-out calibrates
    the probabilities ``p[m]`` of each fit m and gives its log likelihood ``L[m]``. The
    result is ``Σ w[m] p[m]``, with weights proportional to ``exp(L[m] / 10)``,
    raised to a power from 1 to 2 that is also fitted by leave-one-out.

    On an `OutlineSpace`, the four kernels are also fitted to the moduli of the Fourier
    coefficients, which need no alignment, and all the fits are weighted together.

    Above 2,000 samples, the kernels are approximated from 1,000 of them and five folds
    replace leave-one-out, so that time and memory grow linearly.

    Parameters
    ----------
    space : Manifold, optional
        A geomstats manifold with a metric. None means Euclidean space. The class
        ``MRepSpace`` or ``SRepSpace`` itself takes its scale from the training data.
    class_weight : "balanced", dict or None, default="balanced"
        The prior probability of a class is its size times its weight. So "balanced"
        makes the classes equally likely, and None as likely as in the training data.
    balance_factors : bool, default=False
        Whether to weight each innermost factor of a product (each position, radius and
        spoke of an m-rep; each voxel) to variance 1 for all four kernels. Two of them
        do so in any case.
    strays, select_factors : default="auto"
        As for `ManifoldDWD`. Here "auto" is True.

    Attributes
    ----------
    classes_ : ndarray, shape=[n_classes]
        The labels, sorted.
    priors_ : ndarray, shape=[n_classes]
        The prior probabilities.
    kernel_weights_ : dict
        The total weight of each kernel's fits, by the kernel's name.
    strays_ : ndarray of int
        The indices of the training samples that were excluded as isolated outliers.
    selected_factors_ : ndarray of int
        The indices of the factors that the kernels use.
    space_ : Manifold or None
        The space that was used.

    References
    ----------
    Hastie, Tibshirani and Buja (1994). Flexible discriminant analysis by optimal
    scoring. Journal of the American Statistical Association 89.

    Examples
    --------
    A cap of the sphere inside a ring, which no geodesic separates:

    >>> from geomstats.geometry.hypersphere import Hypersphere
    >>> angles = np.arange(40.0)
    >>> radii = np.tile([0.2, 0.8], 20)
    >>> heights = np.sqrt(1 - radii**2)
    >>> X = np.column_stack([radii * np.cos(angles), radii * np.sin(angles), heights])
    >>> model = KernelDiscriminant(Hypersphere(2)).fit(X, ["cap", "ring"] * 20)
    >>> model.predict([[0, 0, 1], [0.8, 0, 0.6], [-0.8, 0, 0.6]]).tolist()
    ['cap', 'ring', 'ring']
    """

    __metadata_request__fit = {
        "subjects": True,
        "removed_covariates": "covariates",
        "removed_groups": "groups",
    }

    space: Space | None = None
    _: KW_ONLY
    class_weight: str | Mapping | None = "balanced"
    balance_factors: bool = False
    strays: bool | str = "auto"
    select_factors: int | str = "auto"

    @use_block_threads()
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        subjects: ArrayLike | None = None,
        *,
        removed_covariates: Any = None,
        removed_groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the classifier. If that fails, the estimator is unchanged.

        Parameters
        ----------
        X : array-like, shape=[n_samples, *space.shape]
            Points of the space.
        y : array-like, shape=[n_samples]
            Labels of any type, of two or more classes.
        subjects : array-like, shape=[n_samples], optional
            The individual that each sample comes from. Its samples are left out
            together, so the probabilities are calibrated for new individuals.
        removed_covariates, removed_groups : array-like or DataFrame, optional
            What `CovariateAdjustment` and `GroupCentering` were fitted with, if X is
            their output. Leave-one-out then undoes their fit too. In a pipeline, these
            are routed from ``covariates`` and ``groups``. They adjust nothing, and are
            ignored if X still has their effect.

        Returns
        -------
        self
        """
        training_set = prepare_training_set(
            self, X, y, subjects=subjects, mean_tol=COARSE_MEAN_TOL, has_full_basis=True
        )
        point_set = training_set.point_set
        covariates, groups = align_estimator_arguments(
            X, covariates=removed_covariates, groups=removed_groups
        )
        removed_effects = find_removed_effects(
            point_set.tangent_space.coordinates,
            is_used=training_set.weights > 0,
            covariates=covariates,
            groups=groups,
        )
        model = _fit_columns(
            training_set, training_set.selected_columns, removed_effects
        )
        selected_factors = training_set.selected_factors

        has_selection = not isinstance(training_set.selected_columns, slice)
        if has_selection and training_set.options.n_selected_factors is None:
            # A linear classifier chose the factors, and kernels on all may be better.
            full_model = _fit_columns(training_set, slice(None), removed_effects)
            selection_log_likelihood = model.mixture.best_log_likelihood
            if full_model.mixture.best_log_likelihood > selection_log_likelihood:
                model = full_model
                selected_factors = np.arange(point_set.operations.n_factors)

        invariant_model = _fit_invariants(training_set, removed_effects)

        warn_about_strays(point_set.stray_indices)
        validate_data(self, X, skip_check_array=True)
        self._model = model
        self._invariant_model = invariant_model
        self._tangent_space = point_set.tangent_space.copy_without_coordinates()
        self._novelty_detector = training_set.novelty_detector
        self.classes_ = training_set.class_labels
        self.priors_ = _compute_priors(training_set.labels, training_set.class_weights)
        self.kernel_weights_ = _get_kernel_weights(model, invariant_model)
        self.strays_ = point_set.stray_indices
        self.selected_factors_ = selected_factors
        self.space_ = point_set.space
        return self

    @use_block_threads()
    def predict_log_proba(self, X: ArrayLike) -> Array:
        """Compute the logarithms of `predict_proba`, which are always finite."""
        check_is_fitted(self)
        model = self._model
        invariant_model = self._invariant_model
        tangent_space = self._tangent_space
        rows = encode_new_points(self, tangent_space.operations, X)
        base_squared_dists = np.empty(len(rows))

        def predict_block(block: slice) -> Array:
            logs = tangent_space.log(rows[block])
            base_squared_dists[block] = np.vecdot(logs, logs)
            log_proba = model.predict_log_proba(logs)
            if invariant_model is None:
                return log_proba
            invariants = tangent_space.operations.compute_invariants(rows[block])
            model_log_probas = [
                log_proba,
                invariant_model.predict_log_proba(invariants),
            ]
            log_weights = _compute_log_weights(model, invariant_model)
            return logsumexp(model_log_probas + log_weights[:, None, None], axis=0)

        blocks = model.mixture.kernel_set.split_points(len(rows))
        equal_prior_log_proba = np.vstack(map_blocks(predict_block, blocks))
        self._novelty_detector.warn_about_novel_points(
            rows, tangent_space.base_row, base_squared_dists
        )
        return log_softmax(equal_prior_log_proba + np.log(self.priors_), axis=1)

    def predict_proba(self, X: ArrayLike) -> Array:
        """Compute the probability of each class, under the priors ``priors_``.

        Parameters
        ----------
        X : array-like, shape=[n_samples, *space.shape]

        Returns
        -------
        probabilities : ndarray, shape=[n_samples, n_classes]
        """
        return np.exp(self.predict_log_proba(X))

    def decision_function(self, X: ArrayLike) -> Array:
        """Compute the log odds.

        Parameters
        ----------
        X : array-like, shape=[n_samples, *space.shape]

        Returns
        -------
        decisions : ndarray, shape=[n_samples] or [n_samples, n_classes]
            With two classes, the log odds of ``classes_[1]``. With more, the log
            probability of each class.
        """
        log_probabilities = self.predict_log_proba(X)
        if len(self.classes_) == 2:
            return log_probabilities[:, 1] - log_probabilities[:, 0]
        return log_probabilities

    def predict(self, X: ArrayLike) -> Array:
        """Predict the most probable label of each point.

        Parameters
        ----------
        X : array-like, shape=[n_samples, *space.shape]

        Returns
        -------
        labels : ndarray, shape=[n_samples]
        """
        class_indices = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[class_indices]


class _ColumnModel(NamedTuple):
    """A mixture whose input is ``features[:, columns] - column_means``."""

    mixture: KernelMixture
    columns: Array | slice
    column_means: Array

    def predict_log_proba(self, features: Any) -> Array:
        """Compute log probabilities, [n_points, n_classes], with equal priors."""
        centred_features = features[:, self.columns] - self.column_means
        return self.mixture.predict_log_proba(centred_features)


def _compute_log_weights(*models: _ColumnModel) -> Array:
    """Weight models of the same samples as if their fits were in one mixture."""
    return log_softmax([model.mixture.log_total_weight for model in models])


def _get_kernel_weights(
    model: _ColumnModel, invariant_model: _ColumnModel | None
) -> dict[str, float]:
    """Return the total weight of each kernel's fits, by the kernel's name."""
    if invariant_model is None:
        return model.mixture.kernel_weights
    tangent_weight, invariant_weight = np.exp(
        _compute_log_weights(model, invariant_model)
    ).tolist()
    kernel_weights = {}
    for name, weight in model.mixture.kernel_weights.items():
        kernel_weights[name] = tangent_weight * weight
    for name, weight in invariant_model.mixture.kernel_weights.items():
        kernel_weights[f"invariant {name}"] = invariant_weight * weight
    return kernel_weights


def _fit_columns(
    training_set: TrainingSet[TangentPointSet],
    columns: Array | slice,
    removed_effects: RemovedEffects,
) -> _ColumnModel:
    """Fit a mixture to some tangent coordinates."""
    tangent_space = training_set.point_set.tangent_space
    return _fit_features(
        training_set,
        features=tangent_space.coordinates,
        component_indices=tangent_space.component_indices,
        columns=columns,
        removed_effects=removed_effects,
    )


def _fit_invariants(
    training_set: TrainingSet[TangentPointSet], removed_effects: RemovedEffects
) -> _ColumnModel | None:
    """Fit a mixture to the space's invariants, if it has any."""
    point_set = training_set.point_set
    invariants = point_set.operations.compute_invariants(point_set.rows)
    # Invariants depend on every factor, so they would defeat a fixed selection.
    if invariants is None or training_set.options.n_selected_factors is not None:
        return None
    return _fit_features(
        training_set,
        features=invariants,
        component_indices=np.arange(invariants.shape[1]),
        columns=slice(None),
        removed_effects=removed_effects,
    )


def _fit_features(
    training_set: TrainingSet[TangentPointSet],
    *,
    features: Array,
    component_indices: Array,
    columns: Array | slice,
    removed_effects: RemovedEffects,
) -> _ColumnModel:
    """Fit a mixture to some columns of `features`, without strays and duplicates."""
    has_weight = training_set.weights > 0
    # A slice avoids a copy of the coordinates.
    used_rows = slice(None) if has_weight.all() else has_weight
    coordinates = features[:, columns][used_rows]
    column_means = coordinates.mean(axis=0)
    coordinates = coordinates - column_means

    is_small = len(coordinates) <= _MAX_EXACT_SAMPLES
    fit_mixture = _fit_exact_mixture if is_small else _fit_low_rank_mixture
    mixture = fit_mixture(
        coordinates=coordinates,
        component_indices=component_indices[columns],
        labels=training_set.labels[used_rows],
        sampling_units=training_set.sampling_units[used_rows],
        removed_effects=removed_effects,
    )
    return _ColumnModel(mixture=mixture, columns=columns, column_means=column_means)


def _fit_exact_mixture(
    coordinates: Array,
    component_indices: Array,
    labels: Array,
    sampling_units: Array,
    removed_effects: RemovedEffects,
) -> KernelMixture:
    """Use every sample as a reference, and calibrate by leave-one-out.

    This modifies `coordinates`.
    """
    effect_basis = removed_effects.compute_basis()
    rescale_to_held_out(
        coordinates, effect_basis, removed_effects.group_indices, sampling_units
    )
    kernel_set = KernelSet()
    references = kernel_set.fit(coordinates, component_indices)
    repeated_pairs = find_repeated_scans(references.squared_dists, labels)
    sampling_units = merge_sampling_units(repeated_pairs, sampling_units)
    return KernelMixture(
        kernel_set,
        fit_exact_regressions(references, labels, sampling_units, effect_basis),
        class_sizes=np.bincount(labels),
        held_out_labels=labels,
        held_out_units=sampling_units,
    )


def _fit_low_rank_mixture(
    coordinates: Array,
    component_indices: Array,
    labels: Array,
    sampling_units: Array,
    removed_effects: RemovedEffects,
) -> KernelMixture:
    """Use a subsample as the references, and calibrate by cross-validation."""
    # With so many samples, only a small group's centring depends on a held-out sample.
    fold_units = sampling_units
    group_indices = removed_effects.group_indices
    if group_indices is not None and len(np.unique(group_indices)) >= _MIN_FOLD_GROUPS:
        _, first_members, member_groups = np.unique(
            group_indices, return_index=True, return_inverse=True
        )
        group_pairs = np.array([np.arange(len(labels)), first_members[member_groups]])
        fold_units = merge_sampling_units(group_pairs, sampling_units)
    order = compute_canonical_order(coordinates, labels)
    reference_indices = select_stratified_subsample(order, labels, _N_REFERENCES)
    held_out_indices = select_stratified_subsample(order, labels, _MAX_HELD_OUT_SAMPLES)
    kernel_set = KernelSet()
    references = kernel_set.fit(coordinates[reference_indices], component_indices)
    ridge_fits = fit_low_rank_regressions(
        kernel_set,
        references,
        coordinates=coordinates,
        labels=labels,
        fold_indices=assign_ordered_folds(order, labels, fold_units),
        held_out_indices=held_out_indices,
    )
    return KernelMixture(
        kernel_set,
        ridge_fits,
        class_sizes=np.bincount(labels),
        held_out_labels=labels[held_out_indices],
        held_out_units=sampling_units[held_out_indices],
    )


def _compute_priors(labels: Array, class_weights: Array | None) -> Array:
    """Compute the class priors. `class_weights` is None for equal priors."""
    class_sizes = np.bincount(labels)
    if class_weights is None:
        return np.ones(len(class_sizes)) / len(class_sizes)
    weighted_sizes = class_sizes * class_weights
    return weighted_sizes / weighted_sizes.sum()
