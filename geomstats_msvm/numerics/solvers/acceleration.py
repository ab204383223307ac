"""Anderson acceleration of a fixed-point iteration.

See Walker and Ni (2011), Anderson acceleration for fixed-point iterations.
"""

from collections import deque

import numpy as np

from geomstats_msvm._typing import Array

# Older steps were taken too far away to describe the iteration at the current point.
_HISTORY_LENGTH = 6
# Successive steps are nearly parallel, so their least-squares problem needs a ridge.
_RELATIVE_RIDGE = 1e-6


class AndersonAccelerator:
    """Combines a proposed step with the previous ones, so that their errors cancel."""

    def __init__(self) -> None:
        self._proposed_steps: deque[Array] = deque(maxlen=_HISTORY_LENGTH)
        self._taken_steps: deque[Array] = deque(maxlen=_HISTORY_LENGTH)

    def accelerate_step(self, proposed_step: Array) -> Array:
        """Return the step to take instead of `proposed_step`, and record both."""
        step = proposed_step
        if self._proposed_steps:
            step = self._extrapolate_step(proposed_step)
            if np.vdot(step, proposed_step) <= 0:
                # The iteration is leaving a saddle point, to which the extrapolation
                # would return. Restart the acceleration.
                step = proposed_step
                self._proposed_steps.clear()
                self._taken_steps.clear()
        self._proposed_steps.append(proposed_step)
        self._taken_steps.append(step)
        return step

    def _extrapolate_step(self, proposed_step: Array) -> Array:
        """Regress the proposal on the changes between proposals, and correct it."""
        proposal_changes = np.diff(
            np.array(self._proposed_steps), axis=0, append=proposed_step[None]
        )
        flat_changes = proposal_changes.reshape(len(proposal_changes), -1)
        gram_matrix = flat_changes @ flat_changes.T
        ridges = _RELATIVE_RIDGE * gram_matrix.diagonal() + np.finfo(float).tiny
        gram_matrix += np.diag(ridges)
        weights = np.linalg.solve(gram_matrix, flat_changes @ proposed_step.ravel())
        corrections = np.array(self._taken_steps) + proposal_changes
        return proposed_step - np.tensordot(weights, corrections, axes=1)
