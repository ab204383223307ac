"""Simulated tensor fields with a known lesion."""

from collections.abc import Sequence
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation
from sklearn.utils import check_random_state, check_scalar

from geomstats_msvm._typing import Array
from geomstats_msvm.datasets._labels import make_two_class_labels
from geomstats_msvm.exceptions import format_value
from geomstats_msvm.geometry.tensor_measures import mean_diffusivity
from geomstats_msvm.geometry.tensor_population import (
    MAX_TENSORS,
    TensorPopulation,
    make_tensor_field_space,
)

# In mm²/s: along the tract, across it within the slice, and through the slice.
_TRACT_EIGENVALUES = np.array([1.7e-3, 0.4e-3, 0.3e-3])
_BACKGROUND_DIFFUSIVITY = 0.8e-3
_VOXEL_SIZE_MM = 2.0
# These three are in coordinates in which the head is the unit ball.
_TRACT_RADIUS = 0.6
_TRACT_WIDTH = 0.3
_LESION_RADIUS = 0.3


def make_tensor_fields(
    n_samples: int | tuple[int, int] = (15, 15),
    shape: Sequence[int] = (16, 16, 8),
    lesion: str = "orientation",
    *,
    angle: float = 20.0,
    scale: float = 1.3,
    noise: float = 0.15,
    smoothness: float = 0.0,
    subject_spread: float = 0.0,
    lesion_size: int | None = None,
    subject_scales: ArrayLike | None = None,
    metric: str = "affine",
    random_state: int | np.random.RandomState | None = None,
) -> tuple[TensorPopulation, Array, Array]:
    """Simulate the tensor fields of controls, and of patients with a lesion.

    An ellipsoidal head of 2 mm voxels holds a tract that circles the z axis and fades
    into isotropic tissue. Each tensor is a Wishart sample around its group's template.
    That noise rotates with the tensor, so an orientation lesion leaves the
    distribution of the eigenvalues, and so of FA and mean diffusivity, unchanged.

    Parameters
    ----------
    n_samples : int or (int, int)
        Numbers of controls and of patients, or their total.
    shape : (int, int, int)
        Size of the grid, at least 4 on each axis. The head fills about half of it.
    lesion : {"orientation", "size"}
        What differs in the patients, within a ball on the tract.
    angle : float
        Degrees by which an orientation lesion rotates the tensors about z.
    scale : float
        Factor by which a size lesion multiplies the tensors.
    noise : float
        Relative standard deviation of the diffusivity in any direction, in (0, 0.5].
    smoothness : float
        The standard deviation, in voxels, of a Gaussian that smooths the noise but
        keeps its variance. Registered scans have about 1; at 0, voxels are independent.
    subject_spread : float
        The standard deviation of the logarithm of a random factor on each subject's
        tensors, such as 0.04 for ±4%.
    lesion_size : int, optional
        The number of voxels in the lesion. By default it grows with the grid.
    subject_scales : array-like, shape=[n_subjects], optional
        A factor for all of each subject's tensors, controls first. It simulates the
        effect of a covariate: ``1.01 ** (ages - 50)`` adds 1% of diffusivity a year.
    metric : {"affine", "log-euclidean"}
        Metric of each voxel in the returned space.
    random_state : int or RandomState, optional
        Seed.

    Returns
    -------
    population : TensorPopulation
        As :func:`read_tensor_population` returns it, with ``tensors`` in mm²/s.
    y : array, shape=[n_subjects]
        0 for controls, 1 for patients.
    in_lesion : array of bool, shape=[n_voxels]
        The voxels in which the groups differ.

    Examples
    --------
    >>> population, y, in_lesion = make_tensor_fields(lesion="size", random_state=0)
    >>> population.tensors.shape, int(in_lesion.sum())
    ((30, 1104, 3, 3), 28)
    """
    y = make_two_class_labels(n_samples)
    n_subjects = len(y)
    _validate_shape(shape, n_subjects)
    _validate_lesion(lesion, angle, scale)
    _validate_noise(noise, smoothness, subject_spread)
    subject_scales = _validate_subject_scales(subject_scales, n_subjects)
    rng = check_random_state(random_state)

    centre_index = (np.array(shape) - 1) / 2
    voxel_indices = np.moveaxis(np.indices(shape), 0, -1)
    positions = (voxel_indices - centre_index) / (centre_index + 0.5)
    mask = np.linalg.norm(positions, axis=-1) <= 1
    positions = positions[mask]
    space = make_tensor_field_space(len(positions), metric)
    in_lesion = _select_lesion_voxels(positions, lesion_size)

    control_roots = _compute_template_roots(positions, shape)
    patient_roots = control_roots.copy()
    if lesion == "size":
        patient_roots[in_lesion] *= np.sqrt(scale)
    else:
        rotation = Rotation.from_euler("z", angle, degrees=True).as_matrix()
        patient_roots[in_lesion] = rotation @ control_roots[in_lesion]

    tensors = np.empty((n_subjects, len(positions), 3, 3))
    for subject_tensors, label in zip(tensors, y, strict=True):
        template_roots = patient_roots if label == 1 else control_roots
        noise_roots = _sample_wishart_roots(
            mask, degrees_of_freedom=2 / noise**2, smoothness=smoothness, rng=rng
        )
        roots = template_roots @ noise_roots
        np.einsum("vik,vjk->vij", roots, roots, out=subject_tensors)
    random_scales = rng.lognormal(mean=0, sigma=subject_spread, size=n_subjects)
    tensors *= (subject_scales * random_scales)[:, None, None, None]

    affine = np.diag([_VOXEL_SIZE_MM, _VOXEL_SIZE_MM, _VOXEL_SIZE_MM, 1.0])
    affine[:3, 3] = -_VOXEL_SIZE_MM * centre_index
    population = TensorPopulation(
        mask=mask,
        affine=affine,
        tensors=tensors,
        space=space,
        replaced=np.zeros(tensors.shape[:2], dtype=bool),
        dropped=np.zeros_like(mask),
        diffusivity=float(np.median(mean_diffusivity(tensors))),
    )
    return population, y, in_lesion


def _validate_shape(shape: Sequence[int], n_subjects: int) -> None:
    if np.shape(shape) != (3,) or np.array(shape).dtype.kind != "i" or min(shape) < 4:
        raise ValueError(
            f"shape must be three integers of at least 4, not {format_value(shape)}."
        )
    if n_subjects * np.prod(shape, dtype=float) > MAX_TENSORS:
        raise ValueError(f"n_samples × shape exceeds the limit of {MAX_TENSORS:,}.")


def _validate_lesion(lesion: str, angle: float, scale: float) -> None:
    if lesion not in ("orientation", "size"):
        raise ValueError(
            f"lesion must be 'orientation' or 'size', not {format_value(lesion)}."
        )
    if not np.isfinite([angle, scale]).all():
        raise ValueError(f"angle and scale must be finite, not {angle} and {scale}.")
    check_scalar(scale, "scale", Real, min_val=0, include_boundaries="neither")


def _validate_noise(noise: float, smoothness: float, subject_spread: float) -> None:
    if not np.isfinite(noise):
        raise ValueError(f"noise must be finite, not {noise}.")
    check_scalar(
        noise, "noise", Real, min_val=0, max_val=0.5, include_boundaries="right"
    )
    if not (0 <= smoothness < np.inf and 0 <= subject_spread < np.inf):
        raise ValueError("smoothness and subject_spread must be finite, and 0 or more.")


def _validate_subject_scales(
    subject_scales: ArrayLike | None, n_subjects: int
) -> Array:
    """Return the scales as an array, shape=[n_subjects]. The default is 1."""
    if subject_scales is None:
        return np.ones(n_subjects)
    scales = np.asarray(subject_scales)
    if scales.shape != (n_subjects,) or not np.all((scales > 0) & np.isfinite(scales)):
        raise ValueError(
            f"subject_scales must be {n_subjects} positive, finite numbers."
        )
    return scales


def _select_lesion_voxels(positions: Array, lesion_size: int | None) -> Array:
    """Return a mask, shape=[n_voxels], of the voxels nearest to the lesion's centre."""
    distances = np.linalg.norm(positions - [_TRACT_RADIUS, 0, 0], axis=1)
    if lesion_size is None:
        # On a coarse grid, the ball may contain the centre of no voxel.
        return distances <= max(_LESION_RADIUS, distances.min())
    check_scalar(
        lesion_size, "lesion_size", Integral, min_val=0, max_val=len(positions)
    )
    distance_ranks = distances.argsort(kind="stable").argsort()
    return distance_ranks < lesion_size


def _compute_template_roots(positions: Array, shape: Sequence[int]) -> Array:
    """Compute A, shape=[n_voxels, 3, 3], where A Aᵀ is the controls' mean tensor."""
    x, y, _ = positions.T
    tract_distances = (np.hypot(x, y) - _TRACT_RADIUS) / _TRACT_WIDTH
    tract_weights = np.exp(-(tract_distances**4))
    tract_contrast = _TRACT_EIGENVALUES - _BACKGROUND_DIFFUSIVITY
    eigenvalues = _BACKGROUND_DIFFUSIVITY + tract_weights[:, None] * tract_contrast
    # The direction of the tract, which is an ellipse in voxel coordinates.
    tangent_angles = np.arctan2(x * shape[1], -y * shape[0])
    eigenvectors = Rotation.from_rotvec(np.outer(tangent_angles, [0, 0, 1])).as_matrix()
    return eigenvectors * np.sqrt(eigenvalues)[:, None, :]


def _sample_wishart_roots(
    mask: Array,
    degrees_of_freedom: float,
    smoothness: float,
    rng: np.random.RandomState,
) -> Array:
    """Sample Cholesky factors of Wishart matrices with mean I, shape=[n_voxels, 3, 3].

    This is the Bartlett decomposition. SciPy's sampler loops over the matrices.
    """
    n_voxels = mask.sum()
    diagonal_dofs = degrees_of_freedom - np.arange(3)
    if smoothness:
        normal_fields = _sample_smooth_normal_fields(mask, smoothness, rng)
        off_diagonals = normal_fields[:, :3]
        # The cube root of a chi-square variable is very nearly normal.
        root_variances = 2 / (9 * diagonal_dofs)
        cube_roots = 1 - root_variances + normal_fields[:, 3:] * np.sqrt(root_variances)
        squared_diagonals = diagonal_dofs * np.abs(cube_roots) ** 3
    else:
        off_diagonals = rng.standard_normal((n_voxels, 3))
        squared_diagonals = rng.chisquare(diagonal_dofs, size=(n_voxels, 3))
    roots = np.zeros((n_voxels, 3, 3))
    roots[:, [1, 2, 2], [0, 0, 1]] = off_diagonals
    roots[:, [0, 1, 2], [0, 1, 2]] = np.sqrt(squared_diagonals)
    return roots / np.sqrt(degrees_of_freedom)


def _sample_smooth_normal_fields(
    mask: Array, smoothness: float, rng: np.random.RandomState
) -> Array:
    """Sample six smooth Gaussian fields of unit variance, shape=[n_voxels, 6]."""

    def smooth_volume(volume: Array) -> Array:
        return gaussian_filter(volume, sigma=smoothness, mode="wrap", axes=(0, 1, 2))

    smooth_fields = smooth_volume(rng.standard_normal((*mask.shape, 6)))[mask]
    # Smoothing multiplies the standard deviation by the norm of its impulse response.
    impulse = np.zeros(mask.shape)
    impulse[0, 0, 0] = 1
    return smooth_fields / np.linalg.norm(smooth_volume(impulse))
