"""Simulated m-reps of bent, twisted and tapered ellipsoids, alone or in pairs."""

from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation
from scipy.stats import truncnorm
from sklearn.utils import check_random_state

from geomstats_msvm._typing import Array
from geomstats_msvm.datasets._labels import make_two_class_labels
from geomstats_msvm.geometry.medial.grids import GridLike, MultiObjectGrid, as_grid
from geomstats_msvm.geometry.vectors import normalise_vectors

_SEMI_AXES = np.array([1.0, 0.5, 0.3])
# The two spokes merge on the edge of the medial ellipse, so the grid's rim lies inside.
_RIM_RADIUS = 0.95
# Deformations are truncated at this many standard deviations, so that no sheet folds.
_MAX_STANDARD_SCORE = 2.5
# The spokes are defined only where the gradient of the radius has a norm below 1.
_MAX_GRADIENT_NORM = 0.99
# Differentiation by a complex step this small is exact up to rounding.
_COMPLEX_STEP = 1e-20
# The mean bend, twist and taper of a complex's objects. As in organs, none is zero.
_MEAN_DEFORMATIONS_BY_OBJECT = {"first": (0.3, 0.5, 0.3), "second": (-0.3, 0.4, -0.3)}
# The mean position of the second object in class 0, relative to the first.
_SECOND_OBJECT_OFFSET = np.array([0.0, 1.5, 0.0])


def deformed_ellipsoid(
    bend: Any = 0.0, twist: Any = 0.0, taper: Any = 0.0, grid: GridLike = (7, 3)
) -> Array:
    """Return the m-rep of an ellipsoid with the given deformations.

    The ellipsoid has semi-axes 1, 0.5 and 0.3. The point (x, y, 0) of its
    medial sheet moves to::

        (x,  s y cos(twist x),  s y sin(twist x) + bend x^2),    s = exp(taper x)

    and its radius r becomes s r. The spokes are those of Blum's medial axis,
    ``-grad r +- sqrt(1 - |grad r|^2) N`` with N the sheet's normal, so they are
    normal to the boundary. Where a strong deformation would make ``|grad r|``
    exceed 0.99, it is clipped to that value.

    Parameters
    ----------
    bend, twist, taper : float or array-like
        Broadcast against each other. The twist is in radians per unit length.
    grid : MedialGrid or (n_rows, n_columns)

    Returns
    -------
    mreps : ndarray, shape (..., n_atoms, 10)

    Examples
    --------
    >>> deformed_ellipsoid(twist=[-0.5, 0.5]).shape
    (2, 21, 10)
    """
    deformations = np.array(np.broadcast_arrays(bend, twist, taper), dtype=float)
    if not np.isfinite(deformations).all():
        raise ValueError("bend, twist and taper must be finite.")
    u, v = _RIM_RADIUS * as_grid(grid).disc.T

    # The derivatives of x, y, z and r along u and v, shape (..., n_atoms, 2, 4).
    step_along_u = _evaluate_sheet(u + 1j * _COMPLEX_STEP, v, deformations)
    step_along_v = _evaluate_sheet(u, v + 1j * _COMPLEX_STEP, deformations)
    increments = np.stack([step_along_u, step_along_v], axis=-2).imag
    sheet_tangents = increments[..., :3] / _COMPLEX_STEP
    radius_derivatives = increments[..., 3:] / _COMPLEX_STEP

    radius_gradients = (np.linalg.pinv(sheet_tangents) @ radius_derivatives)[..., 0]
    gradient_norms = np.linalg.norm(radius_gradients, axis=-1, keepdims=True)
    radius_gradients *= _MAX_GRADIENT_NORM / np.maximum(
        gradient_norms, _MAX_GRADIENT_NORM
    )
    clipped_norms = np.minimum(gradient_norms, _MAX_GRADIENT_NORM)
    normal_components = normalise_vectors(
        np.cross(sheet_tangents[..., 0, :], sheet_tangents[..., 1, :])
    )
    normal_components *= np.sqrt(1 - clipped_norms**2)
    up_directions = normal_components - radius_gradients
    down_directions = -normal_components - radius_gradients
    return np.concatenate(
        [_evaluate_sheet(u, v, deformations), up_directions, down_directions], axis=-1
    )


def _evaluate_sheet(u: Array, v: Array, deformations: Array) -> Array:
    """Compute the position and radius of the medial sheet, shape (..., n_atoms, 4).

    `u` and `v`, shape (n_atoms,), are coordinates in the unit disc, and may be complex.
    `deformations`, shape (3, ...), holds the bend, the twist and the taper.
    """
    bend, twist, taper = deformations[..., None]
    a, b, c = _SEMI_AXES
    x = u * (a - c**2 / a)
    flat_y = v * (b - c**2 / b)
    radius = c * np.sqrt(1 - u**2 - v**2 + (u * c / a) ** 2 + (v * c / b) ** 2)

    taper_scale = np.exp(taper * x)
    y = taper_scale * flat_y * np.cos(twist * x)
    z = taper_scale * flat_y * np.sin(twist * x) + bend * x**2
    return np.stack(np.broadcast_arrays(x, y, z, taper_scale * radius), axis=-1)


def make_ellipsoids(
    n_samples: int | tuple[int, int] = (11, 14),
    grid: GridLike = (7, 3),
    random_state: Any = None,
    *,
    bend: float = 0.2,
    twist: float = 0.4,
    taper: float = 0.2,
    noise: float = 0.0,
    return_parameters: bool = False,
) -> tuple[Array, ...]:
    """Simulate Sen's ellipsoids, whose two classes twist in opposite senses.

    Each sample is a :func:`deformed_ellipsoid` with independent normal bend,
    twist and taper, truncated at 2.5 standard deviations. Only the sign of the
    twist separates the classes. Sen gives the design, but neither the
    ellipsoid's axes nor the sizes of the deformations: those are our choice.

    Parameters
    ----------
    n_samples : int or (int, int)
        The sizes of class 0 (negative twist) and class 1, or their total.
    grid : MedialGrid or (n_rows, n_columns)
    random_state : int, RandomState or None
    bend, twist, taper : float
        The standard deviations of the deformations.
    noise : float
        The standard deviation of independent noise on each atom's log radius
        and spoke directions, and on its position in units of its radius.
    return_parameters : bool
        Whether to return the true deformations too.

    Returns
    -------
    X : ndarray, shape (n_samples, n_atoms, 10)
    y : ndarray, shape (n_samples,)
    parameters : ndarray, shape (n_samples, 3)
        Bend, twist and taper. Only with ``return_parameters``.

    References
    ----------
    Sen (2008), Classification on Manifolds, section 3.3.4.2.

    Examples
    --------
    >>> X, y = make_ellipsoids(random_state=0)
    >>> X.shape, int(y.sum())
    ((25, 21, 10), 14)
    """
    _validate_standard_deviations(bend=bend, twist=twist, taper=taper, noise=noise)
    y = make_two_class_labels(n_samples)
    rng = check_random_state(random_state)
    standard_scores = truncnorm.rvs(
        -_MAX_STANDARD_SCORE, _MAX_STANDARD_SCORE, size=(len(y), 3), random_state=rng
    )
    parameters = np.array([bend, twist, taper]) * standard_scores
    parameters[:, 1] = np.copysign(parameters[:, 1], np.where(y == 1, 1, -1))
    bends, twists, tapers = parameters.T
    X = deformed_ellipsoid(bend=bends, twist=twists, taper=tapers, grid=grid)
    _add_noise(X, noise, rng)
    return (X, y, parameters) if return_parameters else (X, y)


def make_ellipsoid_complexes(
    n_samples: int | tuple[int, int] = (15, 15),
    grid: GridLike = (7, 3),
    random_state: Any = None,
    *,
    shift: float = 0.1,
    turn: float = 0.15,
    bend: float = 0.0,
    spread: float = 0.05,
    noise: float = 0.01,
) -> tuple[Array, Array, MultiObjectGrid]:
    """Simulate pairs of objects, whose classes differ in the pose of the second.

    Each subject has two of :func:`deformed_ellipsoid` side by side, called "first"
    and "second". Each is 2 units long. The pair as a whole has a random pose. By
    default each object has the same shapes in both classes.

    Parameters
    ----------
    n_samples, grid, random_state, noise
        As for :func:`make_ellipsoids`. The grid is that of each object.
    shift : float
        How much further from the first object the second lies in class 1.
    turn : float
        The angle, in radians, by which the second object is rotated in class 1.
    bend : float
        How much more the second object is bent in class 1: a difference in shape.
    spread : float
        The standard deviation between subjects of each object's bend, twist and
        taper, and of its position and angle along each axis.

    Returns
    -------
    X : ndarray, shape (n_samples, 2 * n_atoms, 10)
    y : ndarray, shape (n_samples,)
    grid : MultiObjectGrid

    Examples
    --------
    >>> X, y, grid = make_ellipsoid_complexes(random_state=0)
    >>> X.shape, grid.split(X)["second"].shape
    ((30, 42, 10), (30, 21, 10))
    """
    _validate_standard_deviations(spread=spread, noise=noise)
    if not np.isfinite([shift, turn, bend]).all():
        raise ValueError("shift, turn and bend must be finite.")
    y = make_two_class_labels(n_samples)
    rng = check_random_state(random_state)

    # Each of the three has shape (n_objects, n_samples, 3).
    deformations, offsets, rotation_vectors = spread * rng.standard_normal(
        (3, 2, len(y), 3)
    )
    deformations += np.array(list(_MEAN_DEFORMATIONS_BY_OBJECT.values()))[:, None]
    deformations[1, :, 0] += bend * y
    offsets[1] += _SECOND_OBJECT_OFFSET + np.outer(y, [0, shift, 0])
    rotation_vectors[1, :, 2] += turn * y

    mreps_by_object = deformed_ellipsoid(
        bend=deformations[..., 0],
        twist=deformations[..., 1],
        taper=deformations[..., 2],
        grid=grid,
    )
    X = np.hstack(
        [
            _apply_poses(mreps, Rotation.from_rotvec(vectors), object_offsets)
            for mreps, vectors, object_offsets in zip(
                mreps_by_object, rotation_vectors, offsets, strict=True
            )
        ]
    )
    _add_noise(X, noise, rng)

    # A quaternion of independent normal components is a uniform rotation.
    rotations = Rotation.from_quat(rng.standard_normal((len(y), 4)))
    X = _apply_poses(X, rotations, translations=rng.standard_normal((len(y), 3)))
    return X, y, MultiObjectGrid(dict.fromkeys(_MEAN_DEFORMATIONS_BY_OBJECT, grid))


def _validate_standard_deviations(**value_by_name: float) -> None:
    for name, value in value_by_name.items():
        if not 0 <= value < np.inf:
            raise ValueError(f"{name} must be finite and not negative, not {value}.")


def _add_noise(mreps: Array, noise: float, rng: np.random.RandomState) -> None:
    """Perturb m-reps in place, as `make_ellipsoids` describes for `noise`."""
    errors = noise * rng.standard_normal(mreps.shape)
    mreps[..., :3] += mreps[..., 3:4] * errors[..., :3]
    mreps[..., 3] *= np.exp(errors[..., 3])
    mreps[..., 4:7] = normalise_vectors(mreps[..., 4:7] + errors[..., 4:7])
    mreps[..., 7:] = normalise_vectors(mreps[..., 7:] + errors[..., 7:])


def _apply_poses(mreps: Array, rotations: Rotation, translations: Array) -> Array:
    """Rotate each m-rep about the origin, and then translate it."""
    matrices = rotations.as_matrix().mT
    positions = mreps[..., :3] @ matrices + translations[:, None]
    radii = mreps[..., 3:4]
    up_directions = mreps[..., 4:7] @ matrices
    down_directions = mreps[..., 7:] @ matrices
    return np.concatenate([positions, radii, up_directions, down_directions], axis=-1)
