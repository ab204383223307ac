"""The input and the output of the solvers that fit control points.

A classifier has one *control point* for each class, and assigns a sample to the class
whose control point is nearest. Points are stored as *rows*, the flat encoding that
`Operations` uses.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from geomstats_msvm._typing import Array
from geomstats_msvm.numerics.manifold.operations import Operations
from geomstats_msvm.numerics.solvers.losses import Loss
from geomstats_msvm.numerics.solvers.margins import MarginIndex


class StopReason(Enum):
    """The reason why a solver stopped."""

    CONVERGED = auto()
    MAX_ITER_REACHED = auto()
    #: Newton's method did not converge on the convex problem.
    ILL_CONDITIONED = auto()
    #: The objective kept decreasing as the control points moved away from the data.
    DIVERGED = auto()
    #: A control point exceeded the caller's limit on its distance from its class mean.
    FAR_FROM_MEAN = auto()
    #: No step decreased the objective, however short it was.
    NOT_SMOOTH = auto()

    @classmethod
    def from_convex_solver(cls, converged: bool) -> StopReason:
        """Return the reason for a solver whose last step solved a convex problem."""
        return cls.CONVERGED if converged else cls.ILL_CONDITIONED


@dataclass(frozen=True)
class ControlPointProblem:
    """Labelled samples on a manifold, and the settings of the solver."""

    operations: Operations
    #: The samples, [n_samples, row_length].
    rows: Array
    #: The samples' classes.
    margin_index: MarginIndex
    #: The Fréchet mean of each class, [n_classes, row_length].
    class_means: Array
    loss: Loss
    #: C times the weight of each margin, [n_margins].
    costs: Array
    #: The tolerance on the control points, relative to the distance between them.
    tol: float
    max_iter: int
    #: Called after each iteration, to report progress.
    on_iteration: Callable[[], object]


class ControlPointSolution(NamedTuple):
    """Control points cₐ and offsets oₐ, for the class scores oₐ − d²(cₐ, x)."""

    #: The control points, [n_classes, row_length].
    points: Array
    objective: float
    n_iter: int
    stop_reason: StopReason = StopReason.CONVERGED
    #: The offsets, [n_classes], or 0 for none.
    offsets: Array | float = 0.0
