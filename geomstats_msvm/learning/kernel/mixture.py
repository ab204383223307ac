"""The average of the regressions' probabilities, weighted by held-out likelihood."""

from itertools import chain

import numpy as np
from scipy.special import log_softmax, logsumexp

from geomstats_msvm._typing import Array
from geomstats_msvm.learning.kernel.kernels import KERNEL_NAMES, KernelSet
from geomstats_msvm.learning.kernel.ridge import RidgeFit
from geomstats_msvm.learning.kernel.scoring import fit_exponent, fit_optimal_scoring
from geomstats_msvm.numerics.blocks import make_consecutive_slices

# Held-out likelihoods are noisy, so averaging is more accurate than selecting. A fit
# whose log likelihood is lower by this much gets 1 / e of the best fit's weight.
_TEMPERATURE = 10.0


class KernelMixture:
    """A weighted average of calibrated regressions, with equal class priors.

    Parameters
    ----------
    kernel_set : KernelSet
    ridge_fits : list of list of RidgeFit
        Indexed by kernel, and then by ridge.
    class_sizes : ndarray, shape=[n_classes]
        The number of training samples in each class.
    held_out_labels, held_out_units : ndarray of int, shape=[n_held_out]
        The class and the sampling unit of each sample with a held-out prediction.

    Attributes
    ----------
    best_log_likelihood : float
        The largest held-out log likelihood of any regression.
    log_total_weight : float
        The logarithm of the regressions' total weight before it is normalised, by
        which mixtures of the same samples are averaged.
    kernel_weights : dict
        The total weight of each kernel's regressions, by the kernel's name.
    """

    def __init__(
        self,
        kernel_set: KernelSet,
        ridge_fits: list[list[RidgeFit]],
        *,
        class_sizes: Array,
        held_out_labels: Array,
        held_out_units: Array,
    ) -> None:
        self.kernel_set = kernel_set
        fits = list(chain.from_iterable(ridge_fits))
        # A subject with samples in two classes is informative about both.
        unit_class_codes = held_out_units * len(class_sizes) + held_out_labels
        n_sampling_units = len(np.unique(unit_class_codes))
        held_out_predictions = np.array([fit.held_out_predictions for fit in fits])
        calibration = fit_optimal_scoring(
            explained_scatters=np.array([fit.explained_scatter for fit in fits]),
            class_sizes=class_sizes,
            held_out_predictions=held_out_predictions,
            held_out_labels=held_out_labels,
            n_sampling_units=n_sampling_units,
        )
        log_likelihoods = n_sampling_units * calibration.log_likelihoods
        self.best_log_likelihood = float(log_likelihoods.max())
        self.log_total_weight = float(logsumexp(log_likelihoods / _TEMPERATURE))
        self._log_weights = log_softmax(log_likelihoods / _TEMPERATURE)
        held_out_log_odds = (held_out_predictions @ calibration.weights).swapaxes(0, 1)
        self._exponent = fit_exponent(
            self._average_fits(held_out_log_odds + calibration.intercepts),
            held_out_labels,
            n_sampling_units,
        )

        # Compose each regression with its calibration, to map kernels to log odds.
        intercepts = np.array([fit.intercept for fit in fits])
        self._intercepts = (intercepts[:, None] @ calibration.weights)[:, 0]
        self._intercepts += calibration.intercepts
        coefficients = (
            np.array([fit.coefficients for fit in fits]) @ calibration.weights
        )

        # For each kernel, an array of shape [n_references, n_ridges * n_classes].
        self._kernel_coefficients = []
        self.kernel_weights = {}
        fit_slices = make_consecutive_slices(list(map(len, ridge_fits)))
        for kernel_name, fit_slice in zip(KERNEL_NAMES, fit_slices, strict=True):
            self._kernel_coefficients.append(np.hstack(list(coefficients[fit_slice])))
            total_weight = np.exp(self._log_weights[fit_slice]).sum()
            self.kernel_weights[kernel_name] = float(total_weight)

    def predict_log_proba(self, coordinates: Array) -> Array:
        """Compute log probabilities, [n_points, n_classes], at centred coordinates."""
        kernel_matrices = self.kernel_set.compute_matrices(coordinates)
        kernel_log_odds = [
            matrix @ coefficients
            for matrix, coefficients in zip(
                kernel_matrices, self._kernel_coefficients, strict=True
            )
        ]
        n_fits, n_classes = self._intercepts.shape
        log_odds = np.hstack(kernel_log_odds).reshape(-1, n_fits, n_classes)
        log_averages = self._average_fits(log_odds + self._intercepts)
        return log_softmax(self._exponent * log_averages, axis=1)

    def _average_fits(self, log_odds: Array) -> Array:
        """Convert [n_points, n_fits, n_classes] to the log of the mean probability."""
        fit_log_probabilities = log_softmax(log_odds, axis=2)
        return logsumexp(fit_log_probabilities + self._log_weights[:, None], axis=1)
