"""Classifiers for data on manifolds, built on geomstats and scikit-learn."""

from geomstats_msvm._version import __version__ as __version__
from geomstats_msvm.datasets.ellipsoids import (
    deformed_ellipsoid,
    make_ellipsoid_complexes,
    make_ellipsoids,
)
from geomstats_msvm.datasets.high_dimension import (
    make_gaussian_classes,
    make_sphere_classes,
)
from geomstats_msvm.datasets.tensor_phantom import make_tensor_fields
from geomstats_msvm.datasets.toy_examples import (
    make_cylinder_example,
    make_sphere_example,
)
from geomstats_msvm.exceptions import (
    NewGroupWarning,
    SampleError,
    SampleWarning,
    ScreeningWarning,
    StrayWarning,
)
from geomstats_msvm.geometry.medial.grids import (
    EllipticalGrid,
    MultiObjectGrid,
    RectangularGrid,
)
from geomstats_msvm.geometry.medial.model import (
    MedialModel,
    infer_grid,
    mreps_from_sreps,
    sreps_from_mreps,
)
from geomstats_msvm.geometry.medial.surface import Surface, implied_surface
from geomstats_msvm.geometry.medial_spaces import MedialMetric, MRepSpace, SRepSpace
from geomstats_msvm.geometry.outlines import OutlineSpace, resample_outlines
from geomstats_msvm.geometry.scalar_population import ScalarPopulation
from geomstats_msvm.geometry.shapes import centroid_size, shape_space
from geomstats_msvm.geometry.tensor_measures import (
    axial_diffusivity,
    fractional_anisotropy,
    mean_diffusivity,
    radial_diffusivity,
)
from geomstats_msvm.geometry.tensor_population import TensorPopulation
from geomstats_msvm.geometry.voxel_clusters import cluster_table
from geomstats_msvm.geometry.voxel_grid import VoxelGrid
from geomstats_msvm.inference.anova import Anova, manifold_anova
from geomstats_msvm.inference.direction import (
    DirectionTestResult,
    direction_permutation_test,
)
from geomstats_msvm.inference.dispersion import DispersionResult, compare_dispersions
from geomstats_msvm.inference.edges import EdgeTestResult, edge_permutation_test
from geomstats_msvm.inference.factors import FactorTestResult, factor_permutation_test
from geomstats_msvm.inference.high_dimension import (
    HighDimensionDiagnostic,
    high_dimension_diagnostic,
)
from geomstats_msvm.inference.mean import MeanTestResult, mean_test
from geomstats_msvm.inference.performance import Performance, estimate_performance
from geomstats_msvm.inference.scores import out_of_fold_scores
from geomstats_msvm.inference.screening import Screening, screen_samples
from geomstats_msvm.inference.shares import factor_shares
from geomstats_msvm.inference.stability import SamplingVariation, sampling_variation
from geomstats_msvm.io.landmarks.outlines import OutlinePopulation, read_outlines
from geomstats_msvm.io.landmarks.population import LandmarkPopulation, read_landmarks
from geomstats_msvm.io.medial.errors import MedialFileError
from geomstats_msvm.io.medial.files import read_medial_model, write_medial_model
from geomstats_msvm.io.medial.population import MedialPopulation, read_medial_population
from geomstats_msvm.io.medial.surface_files import write_surface
from geomstats_msvm.io.tensors.atlas import read_atlas
from geomstats_msvm.io.tensors.files import (
    TensorField,
    read_tensor_field,
    write_tensor_field,
)
from geomstats_msvm.io.tensors.nifti import write_voxel_map
from geomstats_msvm.io.tensors.population import read_tensor_population
from geomstats_msvm.io.tensors.scalar_maps import read_scalar_population
from geomstats_msvm.learning.adjustment import CovariateAdjustment, GroupCentering
from geomstats_msvm.learning.alignment import MedialAlignment
from geomstats_msvm.learning.classifiers import (
    GeodesicMeanDifference,
    IterativeTangentDWD,
    IterativeTangentSVM,
    ManifoldDWD,
    ManifoldSVM,
    TangentDWD,
    TangentSVM,
)
from geomstats_msvm.learning.geodesic import SeparatingGeodesic
from geomstats_msvm.learning.kernel.discriminant import KernelDiscriminant
from geomstats_msvm.learning.landmarks import LandmarkPreparation
from geomstats_msvm.learning.outlines import OutlineAlignment
from geomstats_msvm.learning.tangent_coordinates import TangentCoordinates, frechet_mean
from geomstats_msvm.numerics.manifold import fast_kernels  # noqa: F401
from geomstats_msvm.study.compare import compare_groups
from geomstats_msvm.study.comparison import GroupComparison
from geomstats_msvm.study.normative.deviations import Deviations
from geomstats_msvm.study.normative.model import NormativeModel
from geomstats_msvm.study.trend.estimate import estimate_trend
from geomstats_msvm.study.trend.trend_study import TrendStudy

__all__ = [
    "Anova",
    "CovariateAdjustment",
    "Deviations",
    "DirectionTestResult",
    "DispersionResult",
    "EdgeTestResult",
    "EllipticalGrid",
    "FactorTestResult",
    "GeodesicMeanDifference",
    "GroupCentering",
    "GroupComparison",
    "HighDimensionDiagnostic",
    "IterativeTangentDWD",
    "IterativeTangentSVM",
    "KernelDiscriminant",
    "LandmarkPopulation",
    "LandmarkPreparation",
    "MRepSpace",
    "ManifoldDWD",
    "ManifoldSVM",
    "MeanTestResult",
    "MedialAlignment",
    "MedialFileError",
    "MedialMetric",
    "MedialModel",
    "MedialPopulation",
    "MultiObjectGrid",
    "NewGroupWarning",
    "NormativeModel",
    "OutlineAlignment",
    "OutlinePopulation",
    "OutlineSpace",
    "Performance",
    "RectangularGrid",
    "SRepSpace",
    "SampleError",
    "SampleWarning",
    "SamplingVariation",
    "ScalarPopulation",
    "Screening",
    "ScreeningWarning",
    "SeparatingGeodesic",
    "StrayWarning",
    "Surface",
    "TangentCoordinates",
    "TangentDWD",
    "TangentSVM",
    "TensorField",
    "TensorPopulation",
    "TrendStudy",
    "VoxelGrid",
    "axial_diffusivity",
    "centroid_size",
    "cluster_table",
    "compare_dispersions",
    "compare_groups",
    "deformed_ellipsoid",
    "direction_permutation_test",
    "edge_permutation_test",
    "estimate_performance",
    "estimate_trend",
    "factor_permutation_test",
    "factor_shares",
    "fractional_anisotropy",
    "frechet_mean",
    "high_dimension_diagnostic",
    "implied_surface",
    "infer_grid",
    "make_cylinder_example",
    "make_ellipsoid_complexes",
    "make_ellipsoids",
    "make_gaussian_classes",
    "make_sphere_classes",
    "make_sphere_example",
    "make_tensor_fields",
    "manifold_anova",
    "mean_diffusivity",
    "mean_test",
    "mreps_from_sreps",
    "out_of_fold_scores",
    "radial_diffusivity",
    "read_atlas",
    "read_landmarks",
    "read_medial_model",
    "read_medial_population",
    "read_outlines",
    "read_scalar_population",
    "read_tensor_field",
    "read_tensor_population",
    "resample_outlines",
    "sampling_variation",
    "screen_samples",
    "shape_space",
    "sreps_from_mreps",
    "write_medial_model",
    "write_surface",
    "write_tensor_field",
    "write_voxel_map",
]
