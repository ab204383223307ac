"""Closed planar curves as Fourier series, in which they are aligned and compared.

The points of an outline are the complex numbers ``z[j] = Σ c[k] exp(2πi jk / n)``. Its
*spectrum* is ``c[k] |k|^(1/2)``, in the order of `scipy.fft.fft`. A rotation multiplies
the spectrum by ``exp(iφ)``, and a shift t of the starting point by ``exp(ikt)``. Both
preserve its norm, also for a shift by a fraction of the points' spacing.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft

from geomstats_msvm._typing import Array
from geomstats_msvm.geometry.procrustes import compute_sizes

# The order of the derivative that the metric compares. At 0 it compares positions, and
# nearly ignores fine detail. At 1 it compares tangents, and amplifies digitising noise.
_DERIVATIVE_ORDER = 0.5
# The correlation is first evaluated at this many shifts for each point of the outline.
_OVERSAMPLING = 2
# Newton's method doubles its digits, so a step this small leaves only rounding error.
# A larger error would depend on the starting point, and a classifier would amplify it.
_SHIFT_ATOL = 1e-7
# It takes two to five steps from a parabola's vertex; this only bounds the loop.
_MAX_NEWTON_STEPS = 20
# The curvature of a squared correlation, which is at most 1, is rounding error below
# this. Every shift then fits equally well, as for a circle.
_MIN_CURVATURE = 1e-13


class SpectrumAlignment(NamedTuple):
    """Unit spectra at the rotations and starting points that are nearest a base."""

    #: Shape [..., n_points].
    spectra: Array
    #: The distances from the base along the unit sphere, shape=[..., 1].
    angles: Array


def get_frequencies(n_points: int) -> Array:
    """Return the integer frequency k of each entry of a spectrum."""
    return fft.ifftshift(np.arange(n_points) - n_points // 2)


def compute_frequency_weights(n_points: int) -> Array:
    """Compute the weight of each Fourier coefficient in a spectrum.

    It is 0 for the centroid. It is also 0 for the frequency ``n_points / 2``, whose
    sign is undefined, so that it cannot be shifted by a fraction of the spacing.
    """
    frequencies = np.abs(get_frequencies(n_points))
    is_used = (frequencies > 0) & (2 * frequencies < n_points)
    return np.where(is_used, frequencies**_DERIVATIVE_ORDER, 0.0)


def convert_to_complex(points: Array) -> Array:
    """Convert [..., 2] to complex numbers of shape [...]."""
    return points[..., 0] + 1j * points[..., 1]


def convert_to_pairs(numbers: Array) -> Array:
    """Convert complex numbers of shape [...] to [..., 2]."""
    return np.stack([numbers.real, numbers.imag], axis=-1)


def compute_spectra(points: Array) -> Array:
    """Convert points or displacements, [..., n_points, 2], to [..., n_points]."""
    coefficients = fft.fft(convert_to_complex(points), norm="ortho")
    return coefficients * compute_frequency_weights(points.shape[-2])


def compute_points(spectra: Array) -> Array:
    """Invert `compute_spectra`. The points are centred."""
    weights = compute_frequency_weights(spectra.shape[-1])
    coefficients = spectra / np.where(weights > 0, weights, np.inf)
    return convert_to_pairs(fft.ifft(coefficients, norm="ortho"))


def compute_unit_outlines(spectra: Array) -> Array:
    """Convert spectra to centred outlines of centroid size 1."""
    points = compute_points(spectra)
    return points / compute_sizes(points)


def compute_spectrum_norms(spectra: Array) -> Array:
    """Compute the Euclidean norms, shape=[..., 1]."""
    return np.sqrt(np.vecdot(spectra, spectra).real)[..., None]


def compute_signed_areas(points: Array) -> Array:
    """Compute the areas of polygons, [..., n_points, 2], positive if anticlockwise."""
    vertices = convert_to_complex(points - points.mean(axis=-2, keepdims=True))
    return np.vecdot(vertices, np.roll(vertices, -1, axis=-1)).imag / 2


def reverse_where(points: Array, is_reversed: Array) -> Array:
    """Reverse the order of the marked outlines, and keep their first points."""
    reversed_points = np.roll(points[..., ::-1, :], 1, axis=-2)
    return np.where(is_reversed[..., None, None], reversed_points, points)


def compute_unit_spectra(points: Array) -> Array:
    """Compute spectra of norm 1, for the anticlockwise direction of travel."""
    spectra = compute_spectra(reverse_where(points, compute_signed_areas(points) < 0))
    return spectra / compute_spectrum_norms(spectra)


def align_spectra(spectra: Array, base_spectra: Array) -> SpectrumAlignment:
    """Rotate and shift unit spectra to minimise their distances from `base_spectra`.

    The best shift maximises ``|Σ spectra[k] conj(base[k]) exp(ikt)|`` over t, and the
    phase of that sum is the rotation. The leading axes are broadcast.
    """
    cross_spectra = spectra * base_spectra.conj()
    n_points = cross_spectra.shape[-1]
    shifts = _find_best_shifts(cross_spectra.reshape(-1, n_points))
    phase_ramps = _compute_phase_ramps(shifts, n_points)
    aligned_spectra = spectra * phase_ramps.reshape(cross_spectra.shape)
    correlations = np.vecdot(base_spectra, aligned_spectra)
    aligned_spectra *= np.exp(-1j * np.angle(correlations))[..., None]
    # Unlike its cosine, the chord determines a small angle accurately.
    chord_lengths = compute_spectrum_norms(aligned_spectra - base_spectra)
    return SpectrumAlignment(aligned_spectra, angles=2 * np.arcsin(chord_lengths / 2))


def compute_log_spectra(spectra: Array, base_spectra: Array) -> Array:
    """Compute the logarithms on the unit sphere, after `align_spectra`."""
    aligned_spectra, angles = align_spectra(spectra, base_spectra)
    return (aligned_spectra - np.cos(angles) * base_spectra) / np.sinc(angles / np.pi)


def compute_exp_spectra(tangent_spectra: Array, base_spectra: Array) -> Array:
    """Compute the exponentials on the unit sphere."""
    angles = compute_spectrum_norms(tangent_spectra)
    spectra = np.cos(angles) * base_spectra + np.sinc(angles / np.pi) * tangent_spectra
    # Normalise again, so that rounding errors do not accumulate.
    return spectra / compute_spectrum_norms(spectra)


def _compute_phase_ramps(shifts: Array, n_points: int) -> Array:
    """Compute ``exp(ikt)``, [..., n_points], by products, which are faster than exp."""
    max_frequency = n_points // 2
    unit_ramps = np.exp(1j * shifts)[..., None]
    powers = np.cumprod(np.repeat(unit_ramps, max_frequency, axis=-1), axis=-1)
    positive_powers = powers[..., : (n_points - 1) // 2]
    return np.concatenate(
        [np.ones_like(unit_ramps), positive_powers, powers[..., ::-1].conj()], axis=-1
    )


def _find_best_shifts(cross_spectra: Array) -> Array:
    """Maximise the correlation for each row of `cross_spectra`, [n_rows, n_points].

    Every peak that could be the highest is refined, since the two best shifts of a
    nearly symmetric outline can differ by less than the error of the grid.
    """
    row_indices, initial_shifts = _find_candidate_peaks(cross_spectra)
    shifts, squared_heights = _refine_peaks(cross_spectra[row_indices], initial_shifts)
    order = np.lexsort([-squared_heights, row_indices])
    first_positions = np.searchsorted(row_indices, np.arange(len(cross_spectra)))
    return shifts[order[first_positions]]


def _find_candidate_peaks(cross_spectra: Array) -> tuple[Array, Array]:
    """Return the row and the shift of each high peak on a grid, from one FFT."""
    n_points = cross_spectra.shape[-1]
    n_shifts = _OVERSAMPLING * n_points
    spacing = 2 * np.pi / n_shifts
    # Adding one number to all the frequencies changes only the correlation's phase.
    ordered_spectra = fft.fftshift(cross_spectra, axes=-1)
    heights = np.abs(fft.ifft(ordered_spectra, n_shifts, norm="forward"))

    # The second derivative bounds how far a peak rises above the nearest grid point.
    max_curvatures = np.abs(cross_spectra) @ get_frequencies(n_points) ** 2
    min_heights = heights.max(axis=1) - max_curvatures * spacing**2 / 8
    # This comparison is also true for NaN, so that every row has a candidate.
    rows, columns = np.nonzero(~(heights < min_heights[:, None]))
    left_drops = heights[rows, columns] - heights[rows, columns - 1]
    right_drops = heights[rows, columns] - heights[rows, (columns + 1) % n_shifts]
    is_peak = ~(np.minimum(left_drops, right_drops) < 0)
    curvatures = np.maximum(left_drops + right_drops, _MIN_CURVATURE)
    parabola_vertices = columns + (left_drops - right_drops) / (2 * curvatures)
    return rows[is_peak], spacing * parabola_vertices[is_peak]


def _refine_peaks(cross_spectra: Array, initial_shifts: Array) -> tuple[Array, Array]:
    """Return the shifts and squared heights of the peaks, by Newton's method."""
    n_points = cross_spectra.shape[-1]
    derivative_factors = (1j * get_frequencies(n_points)[:, None]) ** np.arange(3)
    max_step = np.pi / (_OVERSAMPLING * n_points)
    shifts = initial_shifts.copy()
    squared_heights = np.empty(len(shifts))
    active = np.arange(len(shifts))
    for _ in range(_MAX_NEWTON_STEPS):
        terms = cross_spectra[active] * _compute_phase_ramps(shifts[active], n_points)
        values, first_derivatives, second_derivatives = (terms @ derivative_factors).T
        # These are half the derivatives of the squared height.
        slopes = (first_derivatives * values.conj()).real
        curvatures = (second_derivatives * values.conj()).real
        curvatures += np.abs(first_derivatives) ** 2
        # Where the height is convex, the modulus still makes the step ascend.
        curvatures = np.abs(curvatures)
        steps = slopes / np.where(curvatures > _MIN_CURVATURE, curvatures, np.inf)
        shifts[active] += np.clip(steps, -max_step, max_step)
        squared_heights[active] = np.abs(values) ** 2
        active = active[np.abs(steps) > _SHIFT_ATOL]
        if not len(active):
            break
    return shifts, squared_heights
