"""The corrected test of each factor, with the change that the report describes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.inference.mean import MeanTestResult
from geomstats_msvm.inference.monte_carlo import ALPHA


@dataclass(frozen=True, eq=False, kw_only=True)
class FactorMap:
    """Where an effect is significant, and the two points between which it is shown.

    A factor is one part of a point, such as a landmark, a voxel or a column. It is
    significant *by itself* if its own statistic survives the correction. Cluster
    enhancement shows only that a factor's cluster contains a difference.

    Attributes
    ----------
    test : FactorTestResult or EdgeTestResult
        The statistic, p-values and explained variance of each factor.
    correction : {"fwer", "fdr"}
        The correction for multiple testing. Only ``"fwer"`` tests clusters.
    start_name, end_name : object
        The names of the two points, such as two class labels.
    end_points : ndarray, shape=[2, *space.shape]
        The start point and the end point.
    level_indices : list of int
        The indices of the two points among the levels of the tested term.
    term_name, difference_title : str
        What captions and figure titles call the tested term and its effect.
    """

    test: Any
    correction: str
    start_name: Any
    end_name: Any
    end_points: Array
    level_indices: list[int]
    term_name: str
    difference_title: str

    @property
    def direction(self) -> str:
        """The direction of every reported change, as in "from control to patient"."""
        return f"from {self.start_name} to {self.end_name}"

    @property
    def variance_label(self) -> str:
        """What a colour bar calls the corrected explained variance."""
        return f"Variance explained by {self.term_name}"

    @property
    def p_values(self) -> Array:
        """Each factor's own corrected p-value, without cluster enhancement."""
        if self.correction == "fdr":
            return self.test.p_values_fdr
        return self.test.p_values_fwer

    @property
    def tests_clusters(self) -> bool:
        """Whether clusters of adjacent factors were tested as well."""
        return self.correction == "fwer" and self.test.tfce is not None

    @property
    def is_significant(self) -> Array:
        """A mask of the factors that are significant by themselves."""
        return self.p_values <= ALPHA

    @property
    def is_in_cluster(self) -> Array:
        """A mask of the factors that belong to a significant cluster."""
        if not self.tests_clusters:
            return np.zeros_like(self.is_significant)
        return self.test.cluster_labels > 0

    @property
    def is_cluster_only(self) -> Array:
        """A mask of the clusters' factors that are not significant by themselves."""
        return self.is_in_cluster & ~self.is_significant

    @property
    def is_marked(self) -> Array:
        """A mask of the factors that are significant by themselves or in a cluster."""
        return self.is_significant | self.is_in_cluster


def make_class_map(
    class_test: MeanTestResult, class_pair: tuple[Any, Any], correction: str
) -> FactorMap | None:
    """Make the map of the classes, which shows the change between `class_pair`.

    The result is None if the space has only one factor.
    """
    if class_test.factor_test is None:
        return None
    first_class, second_class = class_pair
    sorted_classes = class_test.means.classes_.tolist()
    class_indices = [sorted_classes.index(label) for label in class_pair]
    return FactorMap(
        test=class_test.factor_test,
        correction=correction,
        start_name=first_class,
        end_name=second_class,
        end_points=class_test.means.control_points_[class_indices],
        level_indices=class_indices,
        term_name="the classes",
        difference_title="Difference between the class means",
    )
