"""Rejection of spaces that would give wrong results, and suggestion of a space."""

import geomstats.backend as gs
import numpy as np
from geomstats.geometry.connection import Connection
from geomstats.geometry.discrete_curves import DiscreteCurvesStartingAtOrigin
from geomstats.geometry.euclidean import EuclideanMetric
from geomstats.geometry.functions import HilbertSphereMetric
from geomstats.geometry.heisenberg import HeisenbergVectors
from geomstats.geometry.invariant_metric import (
    _InvariantMetricMatrix,
    _InvariantMetricVector,
)
from geomstats.geometry.pre_shape import PreShapeMetric
from geomstats.geometry.pullback_metric import PullbackDiffeoMetric
from geomstats.geometry.quotient_metric import QuotientMetric
from geomstats.geometry.rank_k_psd_matrices import RankKPSDMatrices
from geomstats.geometry.sasaki_metric import SasakiMetric

from geomstats_msvm._typing import Array, Space
from geomstats_msvm.numerics.manifold.geometry_kernels.base import MEMBERSHIP_TOL
from geomstats_msvm.numerics.manifold.geometry_kernels.generic import (
    DEFINE_METRIC_HINT,
    REQUIRED_METRIC_METHODS,
    has_base_class,
    make_indefinite_metric_error,
)
from geomstats_msvm.numerics.manifold.metric_calls import is_geomstats_class
from geomstats_msvm.numerics.manifold.registry import SPACE_VALIDATORS
from geomstats_msvm.numerics.manifold.validation import SPACE_SUGGESTERS


def _validate_metric_methods(space: Space, metric: Space) -> None:
    """Raise TypeError if `metric` cannot compute a log, an exp or an inner product."""
    metric_name = type(metric).__name__
    missing_methods = [
        name for name in REQUIRED_METRIC_METHODS if not hasattr(metric, name)
    ]
    if missing_methods:
        raise TypeError(
            f"space: {metric_name} has no {', '.join(missing_methods)}, so "
            f"{type(space).__name__} is not a Riemannian manifold with it. Align the "
            "samples first, and pass the space that the aligned ones lie in."
        )
    requires_log_solver = getattr(type(metric), "log", None) is Connection.log
    if requires_log_solver and not hasattr(metric, "log_solver"):
        raise TypeError(
            f"space: {metric_name} has neither a formula for its log nor a log_solver. "
            + _suggest_other_metric(space, metric)
        )


def _suggest_other_metric(space: Space, metric: Space) -> str:
    """Return the remedy for a metric whose geodesics geomstats cannot compute."""
    if has_base_class(space, "DiscreteSurfaces"):
        return (
            f"Pass shape_space{tuple(space.shape)}, which treats the vertices as "
            "landmarks, or equip the space with L2SurfacesMetric."
        )
    if has_base_class(metric, "FisherRaoMetric") and is_geomstats_class(type(space)):
        return (
            f"The default metric of {type(space).__name__} is the same, and has a log."
        )
    return DEFINE_METRIC_HINT


def _validate_geodesics(space: Space, metric: Space) -> None:
    """Raise ValueError for a space whose log geomstats lacks, or computes wrongly."""
    # On geomstats' main branch, the metric is a pullback, and its logs are correct.
    is_pullback = isinstance(metric, PullbackDiffeoMetric)
    if type(metric) is HilbertSphereMetric and not is_pullback:
        raise ValueError(
            "space: geomstats' logs on HilbertSphere have the wrong length. Multiply "
            "each value by the square root of its quadrature weight, and use "
            "Hypersphere."
        )
    if isinstance(space, RankKPSDMatrices):
        raise ValueError(
            f"space: geomstats has no true geodesics between matrices of rank "
            f"{space.rank} < {space.n}. Use SPDMatrices on a shrinkage estimate such "
            "as sklearn.covariance.oas, or on the subspace that the matrices share."
        )
    if type(metric) is SasakiMetric:
        raise ValueError(
            "space: geomstats' log on TangentBundle is not the inverse of its exp, so "
            "a mean would not converge. Pass X.reshape(len(X), -1), and the "
            "ProductManifold of the base space and a Euclidean space of the vectors, "
            "with point_ndim=1."
        )
    if isinstance(space, HeisenbergVectors) and is_geomstats_class(type(metric)):
        raise ValueError(
            "space: geomstats has no log on HeisenbergVectors. Pass Euclidean(3), in "
            "whose coordinates the group's one-parameter subgroups are straight lines."
        )
    is_curve_space = isinstance(space, DiscreteCurvesStartingAtOrigin)
    if is_curve_space and type(metric) is QuotientMetric:
        raise ValueError(
            "space: geomstats has no exact geodesics between curves up to rotation or "
            "reparametrisation. Resample the curves at equal arc lengths, and pass "
            "them to shape_space as landmarks, or to DiscreteCurvesStartingAtOrigin "
            "without its quotient if their orientation should count."
        )


def _validate_geometry(space: Space, metric: Space) -> None:
    """Raise ValueError for a space whose distances ignore a part of its geometry."""
    space_name = type(space).__name__
    if isinstance(metric, PreShapeMetric):
        raise ValueError(
            "space: in PreShapeSpace a rotation counts as a change of shape. Pass its "
            f".quotient, or shape_space{tuple(space.shape)}. If orientation should "
            "count, flatten the pre-shapes and use Hypersphere."
        )
    if getattr(space, "quotient", None) is not None:
        raise ValueError(
            f"space: this {space_name} has a quotient, but its own distances ignore "
            f"it. Pass its .quotient, or a new {space_name} that has none."
        )
    if has_base_class(space, "GraphSpace"):
        raise ValueError(
            "space: the distances of a plain GraphSpace depend on the numbering of the "
            f"nodes. If the nodes of all graphs match, pass Matrices{space.shape}."
        )
    if getattr(space, "group_action", None) is not None:
        raise ValueError(
            f"space: this {space_name} has a group action, but its distances ignore "
            f"it. Pass space.equip_with_quotient(), or a new {space_name} without one."
        )
    if _ignores_metric_matrix(metric):
        raise ValueError(
            "space: geomstats ignores this metric_mat_at_identity. InvariantMetric "
            "supports only a diagonal one, on a group whose points are matrices."
        )
    if _is_indefinite(metric):
        raise make_indefinite_metric_error(metric)


def _ignores_metric_matrix(metric: Space) -> bool:
    """Return whether an invariant metric has a matrix that its inner product omits."""
    if type(metric) not in (_InvariantMetricMatrix, _InvariantMetricVector):
        return False
    metric_matrix = gs.to_numpy(metric.metric_mat_at_identity)
    if type(metric) is _InvariantMetricVector:
        return not np.array_equal(metric_matrix, np.eye(len(metric_matrix)))
    off_diagonals = metric_matrix - np.diag(np.diag(metric_matrix))
    return bool(np.abs(off_diagonals).max() > gs.atol)


def _is_indefinite(metric: Space) -> bool:
    n_negative_directions = getattr(metric, "signature", (0, 0))[1]
    if n_negative_directions:
        return True
    if type(metric) is EuclideanMetric:
        eigenvalues = np.linalg.eigvalsh(gs.to_numpy(metric.metric_matrix()))
        return bool(eigenvalues[0] < 0)
    return False


def _suggest_space(point: Array) -> str | None:
    """Name the space that `point`, with two or more axes, probably belongs to."""
    n_rows, n_columns = point.shape[-2:]
    if n_rows == n_columns:
        suggestion = _suggest_square_matrix_space(point)
        if suggestion is not None:
            return suggestion
    if point.ndim > 2:
        return None

    row_norms = np.linalg.norm(point, axis=-1)
    if np.allclose(row_norms, 1, rtol=0, atol=MEMBERSHIP_TOL):
        return f"NFoldManifold(Hypersphere({n_columns - 1}), {n_rows}) for directions"
    suggestion_by_n_columns = {
        2: f"shape_space({n_rows}, 2) for landmarks",
        3: f"shape_space({n_rows}, 3) for landmarks",
        7: "SRepSpace for s-reps",
        10: "MRepSpace for m-reps",
    }
    return suggestion_by_n_columns.get(n_columns)


def _suggest_square_matrix_space(point: Array) -> str | None:
    matrix_size = point.shape[-1]
    atol = MEMBERSHIP_TOL * np.abs(point).max()
    if np.allclose(point, point.mT, rtol=0, atol=atol, equal_nan=True):
        if point.ndim == 2:
            return f"SPDMatrices({matrix_size}) for covariances"
        if point.ndim == 3:
            n_matrices = len(point)
            return (
                f"NFoldManifold(SPDMatrices({matrix_size}), {n_matrices}) for tensors"
            )

    orthogonality_error = np.abs(point @ point.mT - np.eye(matrix_size)).max()
    if orthogonality_error <= atol:
        space_name = f"SpecialOrthogonal({matrix_size})"
        if point.ndim > 2:
            space_name = f"NFoldManifold({space_name}, {len(point)})"
        return f"{space_name} for rotations"
    return None


SPACE_VALIDATORS.extend(
    [_validate_metric_methods, _validate_geodesics, _validate_geometry]
)
SPACE_SUGGESTERS.append(_suggest_space)
