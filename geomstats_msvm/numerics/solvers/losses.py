"""The losses V(u) of a margin u: the SVM's hinge loss, and the DWD loss.

Throughout the solvers, the *slope* of a loss is −V′(u), which lies between 0 and 1, and
its *curvature* is V″(u).
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from geomstats_msvm._typing import Array


class LossDerivatives(NamedTuple):
    """The derivatives of a loss V at each margin."""

    #: −V′, of shape [n_margins].
    slopes: Array
    #: V″, of shape [n_margins].
    curvatures: Array


class Loss(Protocol):
    """A convex, non-increasing loss V that equals 1 − u for small margins u."""

    @property
    def knot(self) -> float:
        """The margin up to which V(u) = 1 − u."""

    def compute_values(self, margins: Array) -> Array:
        """Compute V at each margin."""

    def compute_derivatives(
        self, margins: Array, multipliers: Array, smoothing_width: float
    ) -> LossDerivatives:
        """Compute −V′ and V″ at each margin, after smoothing V if it has a kink.

        The kink is replaced by a quadratic on an interval of `smoothing_width`,
        positioned so that the slopes at the knot equal `multipliers`. If those are the
        slopes at the optimum, the smoothing does not move the optimum. A
        differentiable loss ignores both parameters.
        """


@dataclass(frozen=True)
class HingeLoss:
    """V(u) = max(0, 1 − u)."""

    knot = 1.0

    def compute_values(self, margins: Array) -> Array:
        return np.maximum(1 - margins, 0.0)

    def compute_derivatives(
        self, margins: Array, multipliers: Array, smoothing_width: float
    ) -> LossDerivatives:
        unclipped_slopes = multipliers + (1 - margins) / smoothing_width
        is_quadratic = (unclipped_slopes > 0) & (unclipped_slopes < 1)
        return LossDerivatives(
            slopes=np.minimum(np.maximum(unclipped_slopes, 0.0), 1.0),
            curvatures=is_quadratic / smoothing_width,
        )


@dataclass(frozen=True)
class DWDLoss:
    """V(u) = 1 − u up to u = q/(q+1), and q^q / ((q+1)^(q+1) u^q) above.

    q is `power`. See Wang and Zou (2018), Another look at distance-weighted
    discrimination.
    """

    power: float

    @property
    def knot(self) -> float:
        return self.power / (self.power + 1)

    def compute_values(self, margins: Array) -> Array:
        knot_ratios = self.knot / np.maximum(margins, self.knot)
        linear_part = np.maximum(self.knot - margins, 0.0)
        return linear_part + knot_ratios**self.power / (self.power + 1)

    def compute_derivatives(
        self, margins: Array, multipliers: Array, smoothing_width: float
    ) -> LossDerivatives:
        knot = self.knot
        knot_ratios = knot / np.maximum(margins, knot)
        slopes = knot_ratios ** (self.power + 1)
        curvature_scales = (margins > knot) * ((self.power + 1) / knot)
        return LossDerivatives(
            slopes=slopes, curvatures=slopes * knot_ratios * curvature_scales
        )
