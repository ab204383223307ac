"""Chapter 4 of Sen (2008): simplices and geodesic hulls on products of spheres.

    python tests/benchmarks/sphere_simplex.py [--repeats 10]

The hulls are computed here with geomstats' own sphere, not with the classifiers.
"""

import numpy as np
import pandas as pd
from common import make_parser, print_table
from ellipsoid_directions import compute_unit_chord
from geomstats.geometry.hypersphere import Hypersphere
from geomstats.geometry.nfold_manifold import NFoldManifold
from scipy.optimize import LinearConstraint, minimize

import geomstats_msvm as gm

SPHERE_METRIC = Hypersphere(2).metric
CLASS_SIZES = (5, 8)


def compute_distance(point_a, point_b):
    return np.sqrt(SPHERE_METRIC.squared_dist(point_a, point_b).sum())


def find_closest_hull_points(class_points, class_means):
    """Minimise the distance between Exp(sum of weights times Log) of each class.

    Return the two points, and the largest deviation of a weight from uniform.
    """
    class_logs = [
        np.array([SPHERE_METRIC.log(point, mean) for point in points])
        for points, mean in zip(class_points, class_means, strict=True)
    ]
    mean_distance = compute_distance(class_means[0], class_means[1])

    def compute_hull_points(weights):
        class_weights = np.split(weights, CLASS_SIZES[:1])
        return [
            SPHERE_METRIC.exp(np.tensordot(class_weights[index], logs, 1), mean)
            for index, (logs, mean) in enumerate(
                zip(class_logs, class_means, strict=True)
            )
        ]

    def compute_objective(weights):
        first_point, second_point = compute_hull_points(weights)
        return (compute_distance(first_point, second_point) / mean_distance) ** 2

    uniform_weights = 1 / np.repeat(CLASS_SIZES, CLASS_SIZES)
    class_indicators = np.repeat(np.eye(2), CLASS_SIZES, axis=1)
    result = minimize(
        compute_objective,
        uniform_weights,
        method="SLSQP",
        bounds=[(0, 1)] * len(uniform_weights),
        constraints=LinearConstraint(class_indicators, 1, 1),
        tol=1e-10,
    )
    assert result.success, result.message
    return compute_hull_points(result.x), np.abs(result.x - uniform_weights).max()


def compute_direction(model, coordinates):
    geodesic = model.separating_geodesic()
    return compute_unit_chord(coordinates, geodesic.points(geodesic.ends))


def run_study(n_spheres, seed):
    X, y = gm.make_sphere_classes(CLASS_SIZES, n_spheres, 0.3, 0.09, random_state=seed)
    space = NFoldManifold(Hypersphere(2), n_spheres)
    class_points = [X[y == 0], X[y == 1]]
    class_means = [gm.frechet_mean(space, points) for points in class_points]
    hull_points, weight_error = find_closest_hull_points(class_points, class_means)
    hull_offsets = [
        compute_distance(hull_point, mean)
        for hull_point, mean in zip(hull_points, class_means, strict=True)
    ]
    mean_distance = compute_distance(class_means[0], class_means[1])

    coordinates = gm.TangentCoordinates(space).fit(X)
    svm = gm.TangentSVM(space, C=1e4).fit(X, y)
    nearest_mean = gm.GeodesicMeanDifference(space).fit(X, y)
    svm_direction = compute_direction(svm, coordinates)
    mean_direction = compute_direction(nearest_mean, coordinates)
    diagnostic = gm.high_dimension_diagnostic(space, X, y)
    return {
        "Simplex deviation": diagnostic.simplex_deviation,
        "Weights": weight_error,
        "Hull points": np.mean(hull_offsets) / mean_distance,
        "SVM's angle, degrees": np.degrees(np.arccos(svm_direction @ mean_direction)),
    }


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--repeats", type=int, default=10)
    n_repeats = parser.parse_args().repeats
    mean_results = {}
    for n_spheres in (10, 100, 1000, 10_000):
        records = [run_study(n_spheres, seed) for seed in range(n_repeats)]
        mean_results[n_spheres] = pd.DataFrame(records).mean()
    print_table("Spheres", pd.DataFrame(mean_results).T, decimals=4)


if __name__ == "__main__":
    main()
