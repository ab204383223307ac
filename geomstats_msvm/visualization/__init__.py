"""Plotting functions. Each one accepts ``ax`` and returns the artists that it drew."""

from geomstats_msvm.visualization.covariances import plot_covariance_change
from geomstats_msvm.visualization.landmarks import plot_landmark_change, plot_landmarks
from geomstats_msvm.visualization.medial import (
    MedialDrawing,
    plot_atom_values,
    plot_medial_model,
    plot_significant_atoms,
)
from geomstats_msvm.visualization.medial_difference import (
    animate_medial_difference,
    plot_medial_difference,
)
from geomstats_msvm.visualization.outlines import plot_outline_change, plot_outlines
from geomstats_msvm.visualization.sphere import plot_sphere_classifier
from geomstats_msvm.visualization.statistics import plot_permutation_null, plot_scores
from geomstats_msvm.visualization.tensors import (
    plot_tensor_change,
    plot_tensor_difference,
    plot_tensor_glyphs,
)
from geomstats_msvm.visualization.voxel_maps import plot_glass_brain, plot_voxel_map

__all__ = [
    "MedialDrawing",
    "animate_medial_difference",
    "plot_atom_values",
    "plot_covariance_change",
    "plot_glass_brain",
    "plot_landmark_change",
    "plot_landmarks",
    "plot_medial_difference",
    "plot_medial_model",
    "plot_outline_change",
    "plot_outlines",
    "plot_permutation_null",
    "plot_scores",
    "plot_significant_atoms",
    "plot_sphere_classifier",
    "plot_tensor_change",
    "plot_tensor_difference",
    "plot_tensor_glyphs",
    "plot_voxel_map",
]
