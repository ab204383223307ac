"""Where one sample deviates from a norm, with control of the family-wise error rate."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from geomstats_msvm._typing import Array
from geomstats_msvm.geometry.tensor_measures import mean_diffusivity
from geomstats_msvm.inference.deviation_components import (
    TensorComponents,
    make_components,
    make_edge_components,
)
from geomstats_msvm.inference.deviation_statistics import ComponentStatistics
from geomstats_msvm.inference.edges import compute_edge_entries, is_covariance_space
from geomstats_msvm.inference.enhancement import ClusterEnhancement, build_adjacency
from geomstats_msvm.inference.norm import Norm, NormPrediction

# Tail probabilities are clipped to where their normal quantiles are finite.
_TAIL_RANGE = (1e-300, 1 - 1e-12)


@dataclass(frozen=True, eq=False, kw_only=True)
class DeviationMaps:
    """The statistics of `DeviationTest.test_samples`; `Deviations` describes them."""

    p_values: Array
    z_scores: Array
    factor_p_values_fwer: Array
    factor_p_values_tfce: Array | None
    #: Whether each z-score has the sign of its deviation, with the shape of `z_scores`.
    is_signed: Array
    has_tensors: bool
    #: For large tensor fields, a signed z-score and its corrected p-value, [n_samples].
    overall_size_z_scores: Array | None
    overall_size_p_values: Array | None


class DeviationTest:
    """Compare a sample's largest statistic with those of the held-out controls.

    A factor's statistic is the normal quantile of the smallest tail probability of its
    components, after Šidák's correction for their number. With neighbours there is a
    second map, after cluster enhancement. The sample's p-value is then that of the
    larger of the two standardised maxima, and no factor's p-value is under it.

    Parameters
    ----------
    norm : Norm
        Fitted to the controls.
    points : ndarray, shape=[n_samples, *space.shape]
        The points that `norm` was fitted to.
    neighbours : TensorPopulation, medial grid or sparse matrix, optional
    connections : {"correlation", "partial correlation"}
        The entries that are tested if the points are covariances.
    """

    def __init__(
        self, norm: Norm, points: Array, *, neighbours: Any, connections: str
    ) -> None:
        self._connections = connections
        self._origin_matrix: Any = None
        if is_covariance_space(norm.space):
            if neighbours is not None:
                raise ValueError(
                    "neighbours does not apply to covariances, whose connections are "
                    "tested one by one. Pass neighbours=None."
                )
            self._origin_matrix = np.array(points[norm.used_indices[0]])
            norm = norm.refit_coordinates(self._compute_entries(points))
            self._components = make_edge_components(len(self._origin_matrix))
        else:
            self._components = make_components(norm.space, norm.tangent_space)
        self._norm = norm
        self._component_counts = np.bincount(self._components.factor_indices)
        self._n_map_factors = (
            self._components.n_factors - self._components.has_overall_size
        )

        self._enhancement = None
        if neighbours is not None:
            adjacency = build_adjacency(neighbours, self._n_map_factors)
            self._enhancement = ClusterEnhancement(adjacency)

        # The columns of a table may have different units, unlike the voxels of a map.
        self.pools_variances = norm.space is not None or neighbours is not None
        self._component_statistics = ComponentStatistics(
            norm, self._components, pool_variances=self.pools_variances
        )
        self._fit_null_distribution()

    def _fit_null_distribution(self) -> None:
        maxima, weights = [], []
        for subject in self._norm.held_out_subjects:
            for tails in self._component_statistics.generate_held_out_tails(subject):
                maxima.append(self._compute_statistics(tails).max(axis=1))
                weights.append(1 / len(subject.row_indices))
        self._null_maxima = np.array(maxima)
        self._null_weights = np.array(weights)

    def _compute_entries(self, matrices: Array) -> Array:
        """Compute the log variances and Fisher's z, relative to those of a control."""
        all_matrices = np.concatenate([matrices, self._origin_matrix[None]])
        entries = compute_edge_entries(all_matrices, self._connections)
        return entries[:-1] - entries[-1]

    def _compute_statistics(self, component_tails: Array) -> Array:
        """Compute a sample's plain map, and any enhanced one: [n_maps, n_factors]."""
        min_tails = np.ones(self._components.n_factors)
        np.minimum.at(min_tails, self._components.factor_indices, component_tails)
        log_complements = np.log1p(-np.clip(min_tails, *_TAIL_RANGE))
        tails = -np.expm1(self._component_counts * log_complements)
        plain = -ndtri(np.clip(tails, *_TAIL_RANGE))
        if self._enhancement is None:
            return plain[None]
        # The overall size has no neighbours. The cube root restores the scale of z.
        enhanced = np.zeros_like(plain)
        map_factors = slice(self._n_map_factors)
        enhanced[map_factors] = self._enhancement.enhance_maps(plain[None, map_factors])
        return np.array([plain, np.cbrt(enhanced)])

    def _compute_p_values(self, statistics: Array) -> Array:
        """Convert one sample's maps, [n_maps, n_factors], to family-wise p-values."""
        # Including the sample in the scales keeps it exchangeable with the controls.
        maxima = np.vstack([self._null_maxima, statistics.max(axis=1)])
        scales = np.where(maxima.std(axis=0) > 0, maxima.std(axis=0), 1.0)
        combined = ((maxima - maxima.mean(axis=0)) / scales).max(axis=1)
        sample_p_value = _rank_statistics(
            combined[-1], combined[:-1], self._null_weights
        )
        map_p_values = [
            _rank_statistics(factor_statistics, null_maxima, self._null_weights)
            for factor_statistics, null_maxima in zip(
                statistics, self._null_maxima.T, strict=True
            )
        ]
        return np.maximum(map_p_values, sample_p_value)

    def test_samples(
        self, points: Array, prediction: NormPrediction, *, covariates: Any, groups: Any
    ) -> DeviationMaps:
        """Test each factor of new points, given the norm's `prediction` for them.

        All their groups must be among those of the controls.
        """
        errors = prediction.errors
        if self._origin_matrix is not None:
            errors = self._norm.predict_coordinates(
                self._compute_entries(points), covariates=covariates, groups=groups
            ).errors
        group_indices = np.zeros(len(errors), dtype=int)
        if groups is not None:
            group_indices[:] = [self._norm.group_names.index(name) for name in groups]

        component_tails = np.array(
            [
                self._component_statistics.compute_tails(error, group_index)
                for error, group_index in zip(errors, group_indices, strict=True)
            ]
        )
        statistics = np.array([self._compute_statistics(t) for t in component_tails])
        p_values = np.array([self._compute_p_values(maps) for maps in statistics])
        z_scores = self._add_signs(statistics[:, 0], errors, component_tails)

        size_z_scores = size_p_values = None
        components = self._components
        if isinstance(components, TensorComponents) and components.has_overall_size:
            sizes = [
                np.median(components.compute_log_scales(error)) for error in errors
            ]
            size_z_scores = _convert_to_signed_z(
                component_tails[:, -1], np.array(sizes)
            )
            size_p_values = p_values[:, 0, -1]

        is_signed = np.zeros(z_scores.shape, dtype=bool)
        is_signed[:, self._components.scalar_factors] = True
        has_enhancement = self._enhancement is not None
        return DeviationMaps(
            p_values=p_values.min(axis=(1, 2)),
            z_scores=self._shape_maps(z_scores),
            factor_p_values_fwer=self._shape_maps(p_values[:, 0]),
            factor_p_values_tfce=(
                self._shape_maps(p_values[:, 1]) if has_enhancement else None
            ),
            is_signed=self._shape_maps(is_signed),
            has_tensors=isinstance(components, TensorComponents),
            overall_size_z_scores=size_z_scores,
            overall_size_p_values=size_p_values,
        )

    def _add_signs(
        self, statistics: Array, errors: Array, component_tails: Array
    ) -> Array:
        """Return z-scores, which have the error's sign in a factor that is a scalar."""
        components = self._components
        factor_components = np.empty(components.n_factors, dtype=int)
        factor_components[components.factor_indices] = np.arange(len(components.dims))
        z_scores = statistics.copy()
        z_scores[:, components.scalar_factors] = _convert_to_signed_z(
            component_tails[:, factor_components[components.scalar_factors]],
            errors[:, components.scalar_columns],
        )
        return z_scores

    def _shape_maps(self, maps: Array) -> Array:
        """Drop the overall size, or arrange the entries of covariances as matrices."""
        if self._origin_matrix is None:
            return maps[:, : self._n_map_factors]
        n_channels = len(self._origin_matrix)
        entry_indices = np.diag(np.arange(n_channels))
        rows, columns = np.triu_indices(n_channels, k=1)
        connection_indices = n_channels + np.arange(len(rows))
        entry_indices[rows, columns] = entry_indices[columns, rows] = connection_indices
        return maps[:, entry_indices]


def _rank_statistics(statistics: Array, null_values: Array, weights: Array) -> Array:
    """Compute (1 + the controls that reach each statistic) / (1 + all the controls).

    `null_values` has an entry for each scan. The `weights` of a subject's sum to 1.
    """
    order = np.argsort(null_values)
    tail_weights = np.append(weights[order][::-1].cumsum()[::-1], 0)
    # Rounding makes the weights of whole subjects add up to an exact integer.
    counts = 1 + tail_weights.round(9)
    return counts[np.searchsorted(null_values[order], statistics)] / counts[0]


def _convert_to_signed_z(two_sided_tails: Array, signs: Array) -> Array:
    return np.copysign(ndtri(np.maximum(two_sided_tails, _TAIL_RANGE[0]) / 2), signs)


def count_required_controls(alpha: float) -> int:
    """Return the fewest controls with which a p-value can be as small as `alpha`."""
    return math.ceil(1 / alpha) - 1


def classify_tensor_changes(expected: Array, observed: Array) -> Array:
    """Label each pair of tensors, [n_pairs, 3, 3], "size", "shape" or "orientation".

    Size is the change in mean diffusivity, and shape the change in the sorted
    eigenvalues relative to it. Orientation is the part of the affine-invariant distance
    that a rotation can remove. The result names the largest, on the log scale.
    """
    eigenvalue_changes = np.log(
        np.linalg.eigvalsh(observed) / np.linalg.eigvalsh(expected)
    )
    size_changes = np.log(mean_diffusivity(observed) / mean_diffusivity(expected))
    shape_changes = eigenvalue_changes - size_changes[:, None]
    whitening = np.linalg.inv(np.linalg.cholesky(expected))
    relative_logs = np.log(np.linalg.eigvalsh(whitening @ observed @ whitening.mT))
    mean_squares = [
        size_changes**2,
        np.mean(shape_changes**2, axis=1),
        np.mean(relative_logs**2 - eigenvalue_changes**2, axis=1),
    ]
    return np.array(["size", "shape", "orientation"])[np.argmax(mean_squares, axis=0)]
