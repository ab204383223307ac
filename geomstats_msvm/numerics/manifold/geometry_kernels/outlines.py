"""The geometry kernel of closed outlines."""

import numpy as np
from scipy import fft

from geomstats_msvm._typing import Array, Space
from geomstats_msvm.geometry.outline_spectra import (
    align_spectra,
    compute_exp_spectra,
    compute_frequency_weights,
    compute_log_spectra,
    compute_unit_outlines,
    compute_unit_spectra,
)
from geomstats_msvm.geometry.outlines import NO_AREA_REASON, OutlineMetric, has_area
from geomstats_msvm.numerics.manifold.component_batch import (
    ComponentBatch,
    make_single_batch,
)
from geomstats_msvm.numerics.manifold.geometry_kernels.base import GeometryKernel
from geomstats_msvm.numerics.manifold.geometry_kernels.kendall import view_as_complex
from geomstats_msvm.numerics.manifold.invalid_points import raise_if_invalid
from geomstats_msvm.numerics.manifold.registry import (
    get_shared_instance,
    register_builder,
)


class OutlineKernel(GeometryKernel):
    """Outlines, held as unit spectra with interleaved real and imaginary parts.

    A frame is the spectrum of the base point. The coordinates of a tangent vector are
    the inverse Fourier transform of its spectrum, so that each pair of them belongs to
    one point of the base outline.
    """

    has_parallel_transport = False
    has_alignment_jumps = True

    def __init__(self, n_points: int) -> None:
        self.point_shape = (n_points, 2)
        self.n_coords = 2 * n_points
        self.dim = self.n_coords
        self.block_size = max(2**16 // self.n_coords, 1)
        self._is_used_frequency = compute_frequency_weights(n_points) > 0

    def encode_points(self, points: Array, input_eps: float) -> Array:
        raise_if_invalid(~has_area(points), NO_AREA_REASON)
        return _view_as_real(compute_unit_spectra(points))

    def decode_coords(self, point_coords: Array) -> Array:
        return compute_unit_outlines(view_as_complex(point_coords))

    def compute_transported_frame(
        self, base_coords: Array, origin_coords: Array
    ) -> Array:
        """Align the base point with the origin, which approximates the transport."""
        alignment = align_spectra(
            view_as_complex(base_coords), view_as_complex(origin_coords)
        )
        return _view_as_real(alignment.spectra)

    def log(self, point_coords: Array, frame: Array) -> Array:
        log_spectra = compute_log_spectra(
            view_as_complex(point_coords), view_as_complex(frame)
        )
        return _view_as_real(fft.ifft(log_spectra, norm="ortho"))

    def exp(self, tangent_vecs: Array, frame: Array) -> Array:
        tangent_spectra = fft.fft(view_as_complex(tangent_vecs), norm="ortho")
        tangent_spectra *= self._is_used_frequency
        spectra = compute_exp_spectra(tangent_spectra, view_as_complex(frame))
        return _view_as_real(spectra)

    def squared_dist(self, point_coords: Array, frame: Array) -> Array:
        alignment = align_spectra(view_as_complex(point_coords), view_as_complex(frame))
        return alignment.angles[..., 0] ** 2

    def get_coordinate_factors(self) -> Array:
        """Treat each point of the base outline as a factor."""
        return np.arange(self.dim) // 2

    def compute_invariants(self, point_coords: Array) -> Array:
        """Return the moduli of the spectra, which no rotation or shift changes."""
        return np.abs(view_as_complex(point_coords)[..., self._is_used_frequency])

    def approximate_mean(self, point_coords: Array, weights: Array) -> Array:
        """Select a central sample by features that do not depend on its alignment."""
        features = self.compute_invariants(point_coords)
        return self._find_central_points(point_coords, features, weights)


def _view_as_real(numbers: Array) -> Array:
    return np.ascontiguousarray(numbers).view(float)


@register_builder(OutlineMetric)
def _build_outline_batches(space: Space, metric: Space) -> list[ComponentBatch]:
    return [make_single_batch(get_shared_instance(OutlineKernel, space.n_points))]
