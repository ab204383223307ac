"""The base class of the transformers that map points to points."""

from typing import Any

from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.metaestimators import available_if

from geomstats_msvm._typing import Array


def _has_tabular_output(transformer: Any) -> bool:
    """Return False once a fit has shown that the points are matrices."""
    fitted_space = getattr(transformer, "space_", None)
    point_shape = getattr(fitted_space, "shape", ())
    # `LandmarkPreparation` has no space, and its points are always matrices.
    is_fitted_to_landmarks = hasattr(transformer, "mean_")
    return len(point_shape) < 2 and not is_fitted_to_landmarks


class PointTransformer(TransformerMixin, BaseEstimator):
    """A transformer that uses no labels. ``set_output`` applies only to vectors."""

    ignores_labels = True

    @available_if(_has_tabular_output)
    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the columns, which are those of the input."""
        return OneToOneFeatureMixin.get_feature_names_out(self, input_features)
