"""The geodesic that separates two classes."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from geomstats_msvm._typing import Array
from geomstats_msvm.learning.decision_functions import BoundaryCrossing
from geomstats_msvm.numerics.blocks import split_range, use_block_threads
from geomstats_msvm.numerics.manifold.operations import Operations

# The most entries of the samples that are projected at a time: 32 MiB.
_MAX_BLOCK_ENTRIES = 2**22
# The secant method converges in a few steps; this only bounds the loop.
_MAX_SECANT_STEPS = 100
# The next three are fractions of a sample's length scale.
# A projection this near t = 0 is already exact, and too small to divide by.
_ZERO_TIME_RTOL = 1e-12
# The secant method stops at a step this small.
_SECANT_STEP_RTOL = 1e-7
# The log of a point this far ahead gives the velocity, without parallel transport.
_LOOKAHEAD_FRACTION = 0.01
# The floor on the second derivative of d²/2, which is 1 in flat space.
_MIN_SECOND_DERIVATIVE = 1e-3


class SeparatingGeodesic:
    """A geodesic across the boundary between two classes, parametrised by arc length.

    A *score* is the arc length from the boundary, positive towards the second class.
    A fitted classifier's ``separating_geodesic`` method returns this object.

    Attributes
    ----------
    classes : tuple
        The labels on the negative and on the positive side.
    ends : ndarray, shape=[2]
        The scores of the two control points or, for a tangent classifier, of the
        two class means in its tangent space.
    joins_means : bool
        Whether it passes through the two class means, as that of
        `GeodesicMeanDifference` does. Otherwise it is a classifier's direction.
    title : str or None
        Its name in figures if it is neither, such as the effect of a covariate. Its
        ``classes`` then name its two ends.

    Examples
    --------
    >>> from geomstats_msvm import GeodesicMeanDifference
    >>> model = GeodesicMeanDifference().fit([[0, 0], [4, 0]], ["low", "high"])
    >>> geodesic = model.separating_geodesic("low", "high")
    >>> geodesic.project([[3, 7]])
    array([1.])
    >>> geodesic.points([-2, 0])
    array([[0., 0.],
           [2., 0.]])
    """

    title: str | None = None

    def __init__(
        self,
        crossing: BoundaryCrossing,
        classes: tuple,
        encode_points: Callable[[ArrayLike], Array],
    ) -> None:
        self._encode_points = encode_points
        self._tangent_space = crossing.tangent_space
        self._direction = crossing.direction
        self._boundary_time = crossing.boundary_time
        self.classes = classes
        self.ends = crossing.class_times - crossing.boundary_time
        self.joins_means = crossing.joins_means

    @property
    def operations(self) -> Operations:
        """The operations of the space, in the metric that the model was fitted with."""
        return self._tangent_space.operations

    @use_block_threads()
    def points(self, scores: ArrayLike) -> Array:
        """Return the points of the geodesic that have the given scores.

        Parameters
        ----------
        scores : array-like, shape=[...]
            Arc lengths from the boundary.

        Returns
        -------
        points : ndarray, shape=[..., *space.shape]
        """
        times = np.asarray(scores, dtype=float) + self._boundary_time
        if not np.isfinite(times).all():
            raise ValueError("scores must be finite, but hold NaN or infinity.")
        output_shape = times.shape + self.operations.shape
        if not times.size:
            return np.empty(output_shape)
        rows = self._compute_rows(times.ravel())
        return self.operations.decode_rows(rows).reshape(output_shape)

    @use_block_threads()
    def project(self, X: ArrayLike) -> Array:
        """Return the score of the geodesic's nearest point to each sample.

        Scores of the training samples overstate the separation; see
        `out_of_fold_scores`.

        Parameters
        ----------
        X : array-like, shape=[n_samples, *space.shape]

        Returns
        -------
        scores : ndarray, shape=[n_samples]
        """
        rows = self._encode_points(X)
        if not self._direction.any():
            return np.zeros(len(rows))
        blocks = split_range(len(rows), _MAX_BLOCK_ENTRIES // rows.shape[1])
        times = [self._find_nearest_times(rows[block]) for block in blocks]
        return np.concatenate(times) - self._boundary_time

    def _compute_rows(self, times: Array) -> Array:
        return self._tangent_space.exp(np.outer(times, self._direction))

    def _find_nearest_times(self, rows: Array) -> Array:
        """Minimise d²(geodesic(t), row) over t for each row, by the secant method.

        The residual is the component of the row's log along the geodesic at t. It is
        zero at the minimum. The first step is the projection in the tangent space.
        """
        times = self._tangent_space.log(rows) @ self._direction
        squared_dists = self.operations.compute_squared_distances(
            rows, self._tangent_space.base_row
        )
        class_separation = abs(self.ends[1] - self.ends[0])
        length_scales = np.maximum(np.sqrt(squared_dists), class_separation)
        lookaheads = _LOOKAHEAD_FRACTION * length_scales

        steps = times.copy()
        previous_residuals = times.copy()
        active = np.flatnonzero(np.abs(steps) > _ZERO_TIME_RTOL * length_scales)
        for _ in range(_MAX_SECANT_STEPS):
            if not len(active):
                break
            current_rows = self._compute_rows(times[active])
            rows_ahead = self._compute_rows(times[active] + lookaheads[active])
            residuals = self.operations.compute_log_inner_products(
                rows[active], rows_ahead, current_rows
            )
            residuals /= lookaheads[active]
            slopes = (previous_residuals[active] - residuals) / steps[active]
            secant_steps = residuals / np.maximum(slopes, _MIN_SECOND_DERIVATIVE)
            max_steps = length_scales[active] / 2
            steps[active] = np.clip(secant_steps, -max_steps, max_steps)
            previous_residuals[active] = residuals
            times[active] += steps[active]
            step_tols = _SECANT_STEP_RTOL * length_scales[active]
            active = active[np.abs(steps[active]) > step_tols]
        return times
