"""Convert between symmetric tensors and the six components that a file stores.

Tools store the components in different orders, and most headers do not state which. A
wrong order makes most tensors indefinite, which is how it is detected.
"""

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.geometry.tensor_measures import is_positive_definite
from geomstats_msvm.geometry.voxel_grid import VOLUME_INDICES_BY_ORDER
from geomstats_msvm.io.text import format_value

# The orders are compared on a regular subsample of at most this many voxels.
_MAX_SAMPLE_SIZE = 5000
# If the subsample has fewer tensors than this, all the tensors are used.
_MIN_SAMPLE_SIZE = 100
# An order is plausible if more than this fraction of its tensors is positive definite.
_MIN_DEFINITE_FRACTION = 0.5
# The requested order is rejected if its fraction is this far below the best order's.
_MAX_DEFINITE_FRACTION_DEFICIT = 0.1


def convert_to_tensors(components: Array, order: str) -> Array:
    """Convert components of shape [n_voxels, 6] to tensors, [n_voxels, 3, 3]."""
    return np.take(components, VOLUME_INDICES_BY_ORDER[order], axis=1)


def convert_to_components(tensors: Array, order: str) -> Array:
    """Convert tensors of shape [n_voxels, 3, 3] to components, [n_voxels, 6]."""
    _, entry_indices = np.unique(VOLUME_INDICES_BY_ORDER[order], return_index=True)
    return tensors.reshape(-1, 9)[:, entry_indices]


def has_nonzero_component(components: Array) -> Array:
    """Return whether any value along the last axis is neither zero nor NaN."""
    return np.asarray((np.abs(components) > 0).any(axis=-1))


def validate_component_order(
    order: str | None, volume: Array, masked_components: Array, source_name: str
) -> str:
    """Return ``order`` if the values support it, or else raise a ValueError.

    Parameters
    ----------
    order : str or None
        The order that the caller or the header states. None is always an error, whose
        message names the order that fits best.
    volume : ndarray, shape=[nx, ny, nz, 6]
        The components of the whole file.
    masked_components : ndarray, shape=[n_voxels, 6]
        The components inside the mask.
    source_name : str
        The name of the file in error messages.
    """
    # The whole file is tested first, because a mask with one oblique tract can be
    # definite in a wrong order. The mask decides if the file is mostly background.
    for components in (volume.reshape(-1, 6, order="F"), masked_components):
        definite_fractions = _estimate_definite_fractions(components, source_name)
        best_order = max(definite_fractions, key=lambda key: definite_fractions[key])
        best_fraction = definite_fractions[best_order]
        if best_fraction > _MIN_DEFINITE_FRACTION:
            break
    else:
        raise ValueError(
            f"Most tensors of {source_name} are indefinite in every order. Check that "
            "it contains diffusion tensors and not their logarithms, and pass a brain "
            "mask."
        )

    min_fraction = max(
        _MIN_DEFINITE_FRACTION, best_fraction - _MAX_DEFINITE_FRACTION_DEFICIT
    )
    if order is None:
        cause = (
            f"The header of {source_name} does not state the order of its six volumes."
        )
    elif definite_fractions[order] > min_fraction:
        return order
    else:
        cause = (
            f"In order {format_value(order)}, {definite_fractions[order]:.1%} of the "
            f"tensors of {source_name} are positive definite."
        )
    equivalent_order = " (or 'tortoise')" if best_order == "mrtrix" else ""
    raise ValueError(
        f"{cause} Pass order={best_order!r}{equivalent_order}, in which "
        f"{best_fraction:.1%} are positive definite, if that matches the tool that "
        "wrote it."
    )


def _estimate_definite_fractions(
    components: Array, source_name: str
) -> dict[str, float]:
    """Estimate, for each order, the fraction of nonzero tensors that are definite."""
    stride = 1 + len(components) // _MAX_SAMPLE_SIZE
    sample = components[::stride].astype(float)
    sample = sample[has_nonzero_component(sample)]
    if len(sample) < _MIN_SAMPLE_SIZE:
        sample = components[has_nonzero_component(components)].astype(float)
    if len(sample) == 0:
        raise ValueError(
            f"{source_name} contains only zeros or NaN in the voxels to read."
        )
    return {
        order: is_positive_definite(sample[:, volume_indices]).mean()
        for order, volume_indices in VOLUME_INDICES_BY_ORDER.items()
    }
