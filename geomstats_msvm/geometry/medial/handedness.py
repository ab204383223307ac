"""Detection of mirror images, such as right hippocampi among left ones.

A flat organ is nearly its own mirror image with the up and down spokes exchanged. So a
model is compared with its mirror image under the best numbering of each.
`symmetries.py` defines templates and misfits.
"""

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.geometry.medial.symmetries import (
    Misfits,
    Symmetries,
    compute_stray_threshold,
    is_clearly_worse,
)

# A shape is chiral if reflection increases the misfit by this many times the median
# misfit, and by this many standard deviations of the increase. The latter is about 1.3
# for a twist that varies through zero, and 3.9 for real hippocampi.
_CHIRALITY_THRESHOLD = 2.0
# A few models can agree by chance, so the latter rises by this / n_samples.
_SMALL_SAMPLE_PENALTY = 15.0
# Fewer models have no typical misfit against which to judge a mirror image.
_MIN_SAMPLES = 4


class Handedness:
    """The mean shape of one object, with the handedness of most of its frames.

    Parameters
    ----------
    frames : ndarray, shape=[n_samples, n_vectors, 3]
    symmetries : Symmetries
    initial_index : int
        The frame that initialises the mean. Its handedness wins a tie.

    Attributes
    ----------
    is_chiral : bool
        Whether the shape differs clearly from its mirror image.
    """

    def __init__(
        self, frames: Array, symmetries: Symmetries, initial_index: int
    ) -> None:
        n_samples = len(frames)
        self._symmetries = symmetries
        self._template = symmetries.compute_template(
            frames, initial_template=frames[initial_index], may_mirror=True
        )
        misfits = symmetries.compute_misfits(frames, self._template)
        direct_misfits = misfits.direct.min(axis=1)
        mirrored_misfits = misfits.mirrored.min(axis=1)
        n_mirrored = np.count_nonzero(mirrored_misfits < direct_misfits)
        if 2 * n_mirrored > n_samples:
            self._template = -self._template

        best_misfits = np.minimum(direct_misfits, mirrored_misfits)
        reflected_misfits = np.maximum(direct_misfits, mirrored_misfits)
        self._stray_threshold = compute_stray_threshold(best_misfits)

        min_effect_size = _CHIRALITY_THRESHOLD + _SMALL_SAMPLE_PENALTY / n_samples
        # Reflecting a file also reverses the orientation of its numbering. If exactly
        # the models of one handedness have that orientation, it is not by chance.
        if 0 < n_mirrored < n_samples and not _requires_renumbering(misfits):
            min_effect_size = 0
        (is_reflection_worse,) = is_clearly_worse(
            changed_misfits=reflected_misfits[:, None],
            baseline_misfits=best_misfits,
            min_relative_increase=_CHIRALITY_THRESHOLD,
            min_effect_size=min_effect_size,
        )
        self.is_chiral = n_samples >= _MIN_SAMPLES and bool(is_reflection_worse)

    def compute_mirror_ratios(self, frames: Array) -> Array:
        """Divide each frame's distance from the mean by that of its mirror image.

        The result has shape [n_samples]. It is 1 for a stray, and for every frame if
        the mean shape is not chiral.
        """
        if not self.is_chiral:
            return np.ones(len(frames))
        misfits = self._symmetries.compute_misfits(frames, self._template)
        min_misfit = np.finfo(float).eps
        direct_misfits = np.maximum(misfits.direct.min(axis=1), min_misfit)
        mirrored_misfits = np.maximum(misfits.mirrored.min(axis=1), min_misfit)
        # A correctly numbered model that fits neither handedness is not a mirror image.
        is_stray = np.minimum(direct_misfits, mirrored_misfits) > self._stray_threshold
        is_stray &= misfits.direct.argmin(axis=1) == 0
        return np.where(is_stray, 1.0, np.sqrt(direct_misfits / mirrored_misfits))


def _requires_renumbering(misfits: Misfits) -> bool:
    """Return whether any frame, reflected or not, fits best in another numbering."""
    best_symmetries = np.minimum(misfits.direct, misfits.mirrored).argmin(axis=1)
    return bool(best_symmetries.any())
