"""Rotations, as matrices or rotation vectors, and rigid motions."""

import numpy as np
from geomstats.geometry import invariant_metric, special_euclidean, special_orthogonal
from scipy.spatial.transform import Rotation

from geomstats_msvm._typing import Array, Space
from geomstats_msvm.numerics.manifold.component_batch import (
    ComponentBatch,
    make_single_batch,
)
from geomstats_msvm.numerics.manifold.geometry_kernels.base import (
    MEMBERSHIP_TOL,
    GeometryKernel,
    Parametrisation,
)
from geomstats_msvm.numerics.manifold.geometry_kernels.euclidean import EuclideanKernel
from geomstats_msvm.numerics.manifold.geometry_kernels.sphere import (
    SphereAnglesKernel,
    compute_sines_and_cosines,
    rescale_sines_to_angles,
    validate_radians,
)
from geomstats_msvm.numerics.manifold.geometry_kernels.stiefel import (
    INVALID_ROTATION_REASON,
    StiefelKernel,
)
from geomstats_msvm.numerics.manifold.invalid_points import raise_if_invalid
from geomstats_msvm.numerics.manifold.registry import (
    get_shared_instance,
    register_builder,
)

# Quaternions are ordered (x, y, z, w). ``_UNIT_PRODUCTS[index] @ q`` is the product of
# q and the unit i, j, k or 1.
_UNIT_PRODUCTS = np.array(
    [
        [[0, 0, 0, 1], [0, 0, 1, 0], [0, -1, 0, 0], [-1, 0, 0, 0]],
        [[0, 0, -1, 0], [0, 0, 0, 1], [1, 0, 0, 0], [0, -1, 0, 0]],
        [[0, 1, 0, 0], [-1, 0, 0, 0], [0, 0, 0, 1], [0, 0, -1, 0]],
        [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]],
    ],
    dtype=float,
)


def _build_outer_product_map() -> Array:
    """Return the linear map, of shape [9, 16], from q qᵀ to the rotation matrix of q.

    Its transpose maps the rotation matrix to ``4 q qᵀ - I``.
    """
    coefficients = np.einsum(
        "jca,bci->ijab", _UNIT_PRODUCTS[:3], _UNIT_PRODUCTS[..., :3]
    )
    return (coefficients + coefficients.mT).reshape(9, 16) / 2


_OUTER_PRODUCT_TO_MATRIX = _build_outer_product_map()


class QuaternionKernel(GeometryKernel):
    """3-D rotation matrices, held as unit quaternions of either sign.

    The log of R at the base point B is the rotation vector of ``Bᵀ R``. A frame, of
    shape [n_components, 4, 4], holds three tangent axes of the quaternion sphere,
    followed by the base quaternion.
    """

    point_shape = (3, 3)
    n_coords = 4
    dim = 3
    block_size = 2**13
    is_coordinate_major = True

    def encode_points(self, points: Array, input_eps: float) -> Array:
        n_samples, n_components = points.shape[:2]
        # In this method, the last axis runs over the points.
        matrix_entries = points.reshape(-1, 9).T
        outer_products = (_OUTER_PRODUCT_TO_MATRIX.T @ matrix_entries).reshape(4, 4, -1)
        outer_products += np.eye(4)[..., None]

        # Each row of 4 q qᵀ is a multiple of q, and the largest is the most accurate.
        # One power iteration then projects an inexact matrix onto the nearest rotation.
        pivot_rows = np.einsum("iin->ni", outer_products).argmax(axis=1)
        initial_quaternions = outer_products[pivot_rows, :, np.arange(len(pivot_rows))]
        quaternions = np.einsum("ijn,nj->in", outer_products, initial_quaternions)
        quaternions /= np.linalg.norm(quaternions, axis=0)

        entry_errors = _OUTER_PRODUCT_TO_MATRIX @ (
            (quaternions[:, None] * quaternions).reshape(16, -1)
        )
        entry_errors -= matrix_entries
        max_errors = np.abs(entry_errors).max(axis=0).reshape(n_samples, n_components)
        raise_if_invalid(max_errors > MEMBERSHIP_TOL, INVALID_ROTATION_REASON)
        return quaternions.T.reshape(n_samples, n_components, 4)

    def decode_coords(self, point_coords: Array) -> Array:
        return Rotation.from_quat(point_coords.reshape(-1, 4)).as_matrix()

    def compute_frame(self, base_coords: Array) -> Array:
        return np.einsum("jka,ca->cjk", _UNIT_PRODUCTS, base_coords)

    def compute_transported_frame(
        self, base_coords: Array, origin_coords: Array
    ) -> Array:
        """Reflect the origin's axes along the bisector, which transports them."""
        nearer_signs = np.copysign(1.0, np.vecdot(base_coords, origin_coords))
        base_quaternions = base_coords * nearer_signs[:, None]
        bisectors = (base_quaternions + origin_coords)[:, None]
        frame = self.compute_frame(origin_coords)
        frame -= 2 * (frame @ bisectors.mT) / (bisectors @ bisectors.mT) * bisectors
        frame[:, 3] = base_quaternions
        return frame

    def log(self, point_coords: Array, frame: Array) -> Array:
        local_quaternions = (frame @ point_coords.transpose(1, 2, 0)).transpose(2, 0, 1)
        cosines = local_quaternions[..., 3]
        tangent_vecs = rescale_sines_to_angles(
            local_quaternions[..., :3], np.abs(cosines)
        )
        # A quaternion holds half the angle, and q and -q are the same rotation.
        tangent_vecs *= np.copysign(2.0, cosines)[..., None]
        return tangent_vecs

    def exp(self, tangent_vecs: Array, frame: Array) -> Array:
        local_quaternions = _convert_to_quaternions(tangent_vecs)
        quaternions = np.einsum("ncj,cjk->nck", local_quaternions, frame)
        return quaternions / np.linalg.norm(quaternions, axis=-1, keepdims=True)

    def approximate_mean(self, point_coords: Array, weights: Array) -> Array:
        """Find the rotation nearest to the mean matrix, whatever the signs of q."""
        quaternion_columns = point_coords.transpose(1, 2, 0)
        second_moments = quaternion_columns * weights @ quaternion_columns.mT
        return np.linalg.eigh(second_moments).eigenvectors[..., -1]


def _convert_to_quaternions(rotation_vecs: Array) -> Array:
    vector_parts, scalar_parts = compute_sines_and_cosines(rotation_vecs / 2)
    return np.concatenate([vector_parts, scalar_parts], axis=-1)


class RotationVectorParametrisation(Parametrisation):
    """3-D rotations as their axes times their angles, for `QuaternionKernel`."""

    point_shape = (3,)

    def encode_points(self, points: Array, input_eps: float) -> Array:
        validate_radians(np.linalg.norm(points, axis=-1))
        return _convert_to_quaternions(points)

    def decode_coords(self, point_coords: Array) -> Array:
        return Rotation.from_quat(point_coords.reshape(-1, 4)).as_rotvec()


class RigidMotionParametrisation(Parametrisation):
    """The rotation or the translation of a rigid motion.

    Both read the entries of the whole motion, and decode to a whole motion with ones in
    the other's entries. The product of the two is the motion.

    Parameters
    ----------
    part_parametrisation : Parametrisation
        That of the rotation, or the `EuclideanKernel` of the translation.
    point_shape : tuple of int
        The shape of a homogeneous matrix, or of a vector that ends in the translation.
    ambient_dim : int
    """

    def __init__(
        self,
        part_parametrisation: Parametrisation,
        point_shape: tuple[int, ...],
        ambient_dim: int,
    ) -> None:
        self._part_parametrisation = part_parametrisation
        self.point_shape = point_shape
        self._is_matrix = len(point_shape) == 2
        is_translation = isinstance(part_parametrisation, EuclideanKernel)
        self.is_multiplier = is_translation

        self._part_index: tuple
        if self._is_matrix and is_translation:
            self._part_index = np.s_[..., :ambient_dim, ambient_dim]
        elif self._is_matrix:
            self._part_index = np.s_[..., :ambient_dim, :ambient_dim]
        elif is_translation:
            self._part_index = np.s_[..., -ambient_dim:]
        else:
            self._part_index = np.s_[..., :-ambient_dim]

    def encode_points(self, points: Array, input_eps: float) -> Array:
        if self._is_matrix:
            expected_last_row = np.eye(self.point_shape[0])[-1]
            last_row_errors = np.abs(points[..., -1, :] - expected_last_row)
            raise_if_invalid(
                last_row_errors.max(axis=-1) > MEMBERSHIP_TOL,
                "is not a rigid motion, whose last row is zeros and then 1. If that "
                "row holds the translation, transpose the matrix.",
            )
        part_points = points[self._part_index]
        return self._part_parametrisation.encode_points(part_points, input_eps)

    def decode_coords(self, point_coords: Array) -> Array:
        points = np.ones(point_coords.shape[:-1] + self.point_shape)
        if self._is_matrix:
            points[..., -1, :-1] = 0
        part_view = points[self._part_index]
        part_entries = self._part_parametrisation.decode_coords(point_coords)
        part_view[...] = part_entries.reshape(part_view.shape)
        return points


def _build_rotation_batch(space: Space) -> ComponentBatch:
    """Build the batch of SO(n), or of the rotations of SE(n)."""
    is_matrix = len(space.shape) == 2
    if space.n == 3:
        kernel = get_shared_instance(QuaternionKernel)
        if is_matrix:
            return make_single_batch(kernel)
        parametrisation = get_shared_instance(RotationVectorParametrisation)
        return make_single_batch(kernel, parametrisation)
    if is_matrix:
        return make_single_batch(get_shared_instance(StiefelKernel, space.n, space.n))
    # geomstats has rotation vectors only in two and three dimensions.
    return make_single_batch(get_shared_instance(SphereAnglesKernel, 1))


@register_builder(invariant_metric.BiInvariantMetric)
def _build_rotation_batches(space: Space, metric: Space) -> list[ComponentBatch]:
    return [_build_rotation_batch(space)]


@register_builder(special_euclidean.SpecialEuclideanMatricesCanonicalLeftMetric)
def _build_rigid_motion_batches(space: Space, metric: Space) -> list[ComponentBatch]:
    point_shape = tuple(space.shape)

    def embed_parametrisation(part_parametrisation: Parametrisation) -> Parametrisation:
        return get_shared_instance(
            RigidMotionParametrisation, part_parametrisation, point_shape, space.n
        )

    rotation_batch = _build_rotation_batch(space)
    # For matrices, geomstats' metric counts the squared angle twice.
    rotation_weight = 2.0 if len(point_shape) == 2 else 1.0
    translation_kernel = get_shared_instance(EuclideanKernel, (space.n,))
    return [
        make_single_batch(
            rotation_batch.kernel,
            embed_parametrisation(rotation_batch.parametrisation),
            weight=rotation_weight,
        ),
        make_single_batch(
            translation_kernel,
            embed_parametrisation(translation_kernel),
            factor_index=1,
        ),
    ]


@register_builder(invariant_metric._InvariantMetricVector)
def _build_vector_group_batches(space: Space, metric: Space) -> list[ComponentBatch]:
    if isinstance(space, special_orthogonal._SpecialOrthogonalVectors):
        return _build_rotation_batches(space, metric)
    if isinstance(space, special_euclidean._SpecialEuclideanVectors) and metric.left:
        return _build_rigid_motion_batches(space, metric)
    return []
