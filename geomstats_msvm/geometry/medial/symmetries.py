"""The ways to renumber a medial model, and its fit to a mean shape under each.

A *template* is the frame of a mean shape; `frames.py` defines frames. A *misfit* is the
squared Procrustes distance between a frame and a template, both scaled to size 1.
"""

from typing import NamedTuple

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.geometry.medial.grids import MedialGrid
from geomstats_msvm.geometry.procrustes import compute_sizes, rotate_onto

# A smaller misfit is rounding error.
_MISFIT_ATOL = 1e-10
# A model at five times the median distance from the mean is a stray: an isolated
# outlier, which is no evidence about the others.
_STRAY_MISFIT_RATIO = 5.0**2
# The mean shape converges in a few iterations. This limit only stops a cycle.
_MAX_ITERATIONS = 50


class Misfits(NamedTuple):
    """The misfits of frames under each symmetry, shape=[n_samples, n_symmetries]."""

    #: Of the frames as they are.
    direct: Array
    #: Of their mirror images.
    mirrored: Array


class Symmetries:
    """The grid's symmetries, each with and without an exchange of up and down spokes.

    Symmetry 0 is the identity.

    Attributes
    ----------
    names : ndarray of str, shape=[n_symmetries]
    permutations : ndarray of int, shape=[n_symmetries, n_vectors]
        The order into which each symmetry puts the vectors of a frame.
    compositions : ndarray of int, shape=[n_symmetries, n_symmetries]
        ``compositions[a, b]`` is the symmetry that applies a and then b.
    """

    def __init__(self, grid: MedialGrid, is_mrep: bool) -> None:
        permutation_by_name = _make_frame_permutations(grid, is_mrep)
        self.names = np.array(list(permutation_by_name))
        self.permutations = np.array(list(permutation_by_name.values()))
        self.compositions = _make_composition_table(self.permutations)

    def renumber_frames(self, frames: Array, symmetry_indices: Array) -> Array:
        """Apply one symmetry to each frame, shape=[n_samples, n_vectors, 3]."""
        sample_indices = np.arange(len(frames))[:, None]
        return frames[sample_indices, self.permutations[symmetry_indices]]

    def compute_cross_products(self, frames: Array, template: Array) -> Array:
        """Compute ``frameᵀ template`` under each symmetry, with both at size 1.

        The result has shape [n_samples, n_symmetries, 3, 3].
        """
        # To permute the one template inversely costs less than to permute every frame.
        inverse_permutations = np.argsort(self.permutations, axis=1)
        unit_templates = template[inverse_permutations] / compute_sizes(template)
        unit_frames = frames / compute_sizes(frames)
        return np.tensordot(unit_frames, unit_templates, axes=(1, 1)).swapaxes(1, 2)

    def compute_misfits(self, frames: Array, template: Array) -> Misfits:
        """Compute the misfits of frames, after the optimal rotation."""
        cross_products = self.compute_cross_products(frames, template)
        singular_values = np.linalg.svd(cross_products, compute_uv=False)
        leading_sums = singular_values[..., :2].sum(axis=-1)
        # A reflection negates the determinant, and with it this term.
        last_terms = np.copysign(singular_values[..., 2], np.linalg.det(cross_products))
        return Misfits(
            direct=2 - 2 * (leading_sums + last_terms),
            mirrored=2 - 2 * (leading_sums - last_terms),
        )

    def compute_template(
        self, frames: Array, initial_template: Array, may_mirror: bool
    ) -> Array:
        """Compute the mean shape of frames, each under its best symmetry.

        The algorithm alternates between choosing each frame's symmetry (and reflection,
        if `may_mirror`) and averaging, until the choices repeat.
        """
        unit_frames = frames / compute_sizes(frames)
        template = initial_template
        previous_choices = np.full(len(frames), -1)
        for _ in range(_MAX_ITERATIONS):
            misfits = self.compute_misfits(unit_frames, template)
            if may_mirror:
                choices = np.hstack([misfits.direct, misfits.mirrored]).argmin(axis=1)
            else:
                choices = misfits.direct.argmin(axis=1)
            if np.array_equal(choices, previous_choices):
                break
            previous_choices = choices

            is_mirrored, symmetry_indices = np.divmod(choices, len(self.permutations))
            matched_frames = self.renumber_frames(unit_frames, symmetry_indices)
            # In 3-D, negation is a reflection.
            matched_frames *= np.where(is_mirrored, -1, 1)[:, None, None]
            template = rotate_onto(matched_frames, template).mean(axis=0)
        return template


def compute_stray_threshold(misfits: Array) -> float:
    """Compute the misfit above which a model is a stray among these."""
    return _STRAY_MISFIT_RATIO * (np.median(misfits) + _MISFIT_ATOL)


def is_clearly_worse(
    changed_misfits: Array,
    baseline_misfits: Array,
    min_relative_increase: float,
    min_effect_size: float,
) -> Array:
    """Return which changes increase the misfit of nearly every model except strays.

    Parameters
    ----------
    changed_misfits : ndarray, shape=[n_samples, n_changes]
        The misfits after each change.
    baseline_misfits : ndarray, shape=[n_samples]
        The misfits before it.
    min_relative_increase : float
        The median increase must exceed this multiple of the median baseline misfit.
    min_effect_size : float
        The mean increase must exceed this multiple of its standard deviation.

    Returns
    -------
    is_worse : ndarray of bool, shape=[n_changes]
    """
    is_inlier = baseline_misfits <= compute_stray_threshold(baseline_misfits)
    increases = (changed_misfits - baseline_misfits[:, None])[is_inlier]
    typical_misfit = np.median(baseline_misfits) + _MISFIT_ATOL
    is_large = np.median(increases, axis=0) > min_relative_increase * typical_misfit
    is_consistent = increases.mean(axis=0) > min_effect_size * increases.std(axis=0)
    return is_large & is_consistent


def _make_frame_permutations(grid: MedialGrid, is_mrep: bool) -> dict[str, Array]:
    """Return each symmetry's permutation of a frame's vectors, by name."""
    n_atoms = grid.n_atoms
    rim_atoms = grid.rim
    crest_spoke_by_atom = np.zeros(n_atoms, dtype=int)
    crest_spoke_by_atom[rim_atoms] = np.arange(2 * n_atoms, grid.n_spokes)

    permutation_by_name = {}
    for grid_name, atom_order in grid.symmetries.items():
        up_spokes = atom_order
        down_spokes = atom_order + n_atoms
        swapped_name = f"{grid_name}, up and down swapped".removeprefix("as given, ")
        spoke_order_by_name = {
            grid_name: np.concatenate([up_spokes, down_spokes]),
            swapped_name: np.concatenate([down_spokes, up_spokes]),
        }
        for name, spoke_order in spoke_order_by_name.items():
            if is_mrep:
                position_order = atom_order
            else:
                # An s-rep also has crest spokes, and one position for each spoke.
                crest_spokes = crest_spoke_by_atom[atom_order[rim_atoms]]
                spoke_order = np.concatenate([spoke_order, crest_spokes])
                position_order = spoke_order
            permutation_by_name[name] = np.concatenate(
                [position_order, len(position_order) + spoke_order]
            )
    return permutation_by_name


def _make_composition_table(permutations: Array) -> Array:
    """Tabulate the index of ``first[second]`` for each pair in a permutation group."""
    index_by_key = {
        permutation.tobytes(): index for index, permutation in enumerate(permutations)
    }
    return np.array(
        [
            [index_by_key[first[second].tobytes()] for second in permutations]
            for first in permutations
        ]
    )
