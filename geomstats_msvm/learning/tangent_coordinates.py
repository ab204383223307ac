"""The Fréchet mean, and a transformer to orthonormal tangent coordinates at it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from geomstats_msvm._typing import Array, Space
from geomstats_msvm.design.rows import align_estimator_arguments
from geomstats_msvm.exceptions import SampleWarning, emit_warning
from geomstats_msvm.learning.point_sets import (
    balance_factors,
    validate_point_set,
    warn_if_mean_not_converged,
)
from geomstats_msvm.learning.validation import (
    encode_new_points,
    validate_parameters,
    validate_positive_number,
)
from geomstats_msvm.numerics.blocks import use_block_threads
from geomstats_msvm.numerics.manifold.mean import compute_frechet_mean
from geomstats_msvm.numerics.manifold.operations import Operations
from geomstats_msvm.numerics.manifold.tangent_space import TangentSpace
from geomstats_msvm.numerics.manifold.validation import validate_weights


@use_block_threads()
def frechet_mean(
    space: Space | None,
    X: ArrayLike,
    weights: ArrayLike | None = None,
    tol: float = 1e-10,
    max_iter: int = 200,
) -> Array:
    """Compute the point that minimises ``Σ weights[i] d²(point, X[i])``.

    Parameters
    ----------
    space : Manifold or None
        A geomstats manifold with a metric. None means Euclidean space.
    X : array-like, shape=[n_samples, *space.shape]
    weights : array-like, shape=[n_samples], optional
    tol : float, default=1e-10
        The error allowed, relative to the points' root mean squared distance from
        the mean, so that it does not depend on their units.
    max_iter : int, default=200
        The maximum number of steps. Reaching it emits a ``ConvergenceWarning``.

    Returns
    -------
    mean : ndarray, shape=[*space.shape]

    Examples
    --------
    >>> from geomstats.geometry.spd_matrices import SPDMatrices
    >>> frechet_mean(SPDMatrices(2), [[[1, 0], [0, 1]], [[4, 0], [0, 9]]]).round(9)
    array([[2., 0.],
           [0., 3.]])
    """
    validate_positive_number(tol, "tol")
    validate_parameters({"max_iter": max_iter})
    (weights,) = align_estimator_arguments(X, weights=weights)
    operations = Operations.from_points(space, X)
    rows = operations.encode_points(X)
    weights = validate_weights(weights, len(rows), "weights")
    result = compute_frechet_mean(
        operations, rows, weights, tol=tol, max_iter=max_iter, subset=weights > 0
    )
    warn_if_mean_not_converged(result)
    return operations.decode_rows(result.row[None])[0]


@dataclass(eq=False, repr=False)
class TangentCoordinates(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator
):
    """Logs at the training mean, in coordinates where the metric is the dot product.

    The length of a sample's features is its geodesic distance from the mean, so any
    scikit-learn estimator can follow. Each feature is the coordinate of the sample's
    log along one axis of an orthonormal basis at the mean:

    - For vectors, an entry minus its mean; for positive numbers such as radii, the
      logarithm of their ratio to the mean.
    - For landmarks, the displacement of one landmark along one axis, after position,
      size and rotation are removed. There are more than ``space.dim`` features. With
      size, the last one is the log of the centroid size over the mean's.
    - For an SPD matrix X with the affine metric, an entry of the lower triangle of
      ``log(L⁻¹ X L⁻ᵀ)``, row by row, times √2 off the diagonal. L is the Cholesky
      factor of the mean, so entry (i, j) mixes the channels up to i and depends on
      their order. **It is not the connection between channels i and j**; for those,
      use `edge_permutation_test`. With the log-Euclidean metric it is the entry of
      ``log X`` minus its mean.
    - On spheres and all other spaces, the axes have no meaning of their own.

    A product has its components' features, each times the root of its weight. They
    are grouped by type, so find those of one atom or voxel through ``factors_``.

    Parameters
    ----------
    space : Manifold, optional
        A geomstats manifold with a metric. None means Euclidean space.
    balance_factors : bool, default=False
        Whether to weight each component of a product, such as one atom's radius, to
        variance 1.

    Attributes
    ----------
    space_ : Manifold or None
        The space that was used. If ``space`` is a class such as `MRepSpace`, it is
        the instance made from the training data.
    base_point_ : ndarray, shape=[*space.shape]
        The Fréchet mean of the training data.
    factors_ : ndarray, shape=[n_features]
        The atom, voxel, landmark or other factor that each feature describes.

    Examples
    --------
    >>> import numpy as np
    >>> from geomstats.geometry.hypersphere import Hypersphere
    >>> features = TangentCoordinates(Hypersphere(2)).fit_transform(np.eye(3)[:2])
    >>> np.degrees(np.linalg.norm(features, axis=1)).round(9)
    array([45., 45.])
    """

    ignores_labels = True

    space: Space | None = None
    balance_factors: bool = False

    @use_block_threads()
    def fit(
        self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Compute the mean of X, of shape [n_samples, *space.shape]; y is ignored."""
        validate_parameters(vars(self))
        (sample_weight,) = align_estimator_arguments(X, sample_weight=sample_weight)
        point_set = validate_point_set(self.space, X, sample_weight)
        if self.balance_factors:
            point_set = balance_factors(point_set)
        base_row = point_set.compute_mean().row
        tangent_space = TangentSpace(
            point_set.operations, base_row, base_row[None], full_basis=True
        )

        validate_data(self, X, skip_check_array=True)
        self._tangent_space = tangent_space
        self.space_ = point_set.space
        self.base_point_ = point_set.operations.decode_rows(base_row[None])[0]
        self.factors_ = tangent_space.factor_indices
        self._n_features_out = len(self.factors_)
        return self

    def fit_transform(self, X: ArrayLike, y: Any = None, **fit_params: Any) -> Array:
        """Fit to X and map it to features. `fit_params` are passed to `fit`."""
        features = self.fit(X, y, **fit_params).transform(X)
        if len(features) == 1:
            message = (
                "X has 1 sample, which is its own mean, so all its coordinates are 0. "
                "Call fit on the training samples, and transform on this one."
            )
            emit_warning(SampleWarning(message))
        return features

    @use_block_threads()
    def transform(self, X: ArrayLike) -> Array:
        """Map points to features, of shape [n_samples, n_features]."""
        check_is_fitted(self)
        rows = encode_new_points(self, self._tangent_space.operations, X)
        return self._tangent_space.log(rows)

    @use_block_threads()
    def inverse_transform(self, X: ArrayLike) -> Array:
        """Map features to points, of shape [n_samples, *space.shape]."""
        check_is_fitted(self)
        features = check_array(X, dtype=np.float64, input_name="X")
        if features.shape[1] != self._n_features_out:
            raise ValueError(
                f"X must have the {self._n_features_out} columns that transform "
                f"returns; got {features.shape[1]}."
            )
        rows = self._tangent_space.exp(features)
        return self._tangent_space.operations.decode_rows(rows)
