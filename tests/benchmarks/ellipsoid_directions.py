"""How much of each classifier's direction is twist, bend and taper?

The simulated classes differ in twist alone. A direction is the chord between the two
extreme projections, in the tangent space at the mean. The fraction that a deformation
explains is its squared cosine with that direction.

    python tests/benchmarks/ellipsoid_directions.py [--n-studies 30]
"""

import warnings

import numpy as np
import pandas as pd
from common import make_parser, print_table
from sklearn.exceptions import ConvergenceWarning

import geomstats_msvm as gm

SETTINGS = {
    "Default deformations: twist 0.4, bend 0.2, taper 0.2": {},
    "Weak twist: twist 0.2, bend 0.4, taper 0.4": {
        "twist": 0.2,
        "bend": 0.4,
        "taper": 0.4,
    },
}
CLASSIFIER_CLASSES = [
    gm.GeodesicMeanDifference,
    gm.TangentSVM,
    gm.TangentDWD,
    gm.IterativeTangentSVM,
    gm.IterativeTangentDWD,
    gm.ManifoldSVM,
    gm.ManifoldDWD,
]


def compute_unit_chord(coordinates, end_points):
    start_features, end_features = coordinates.transform(end_points)
    chord = end_features - start_features
    return chord / np.linalg.norm(chord)


def run_study(seed, setting):
    """Yield a record for each classifier."""
    X, y = gm.make_ellipsoids(random_state=seed, **setting)
    X_new, y_new = gm.make_ellipsoids(400, random_state=10_000 + seed, **setting)
    space = gm.MRepSpace.from_samples(X)
    coordinates = gm.TangentCoordinates(space).fit(X)
    amounts = [-0.1, 0.1]
    deformations = np.array(
        [
            compute_unit_chord(coordinates, gm.deformed_ellipsoid(twist=amounts)),
            compute_unit_chord(coordinates, gm.deformed_ellipsoid(bend=amounts)),
            compute_unit_chord(coordinates, gm.deformed_ellipsoid(taper=amounts)),
        ]
    )
    # By symmetry the three deformations are orthogonal, so their fractions add up.
    assert np.allclose(deformations @ deformations.T, np.eye(3), atol=0.05)
    for classifier_class in CLASSIFIER_CLASSES:
        with warnings.catch_warnings(record=True) as caught_warnings:
            warnings.simplefilter("always", ConvergenceWarning)
            model = classifier_class(space).fit(X, y)
        geodesic = model.separating_geodesic()
        scores = geodesic.project(X)
        end_points = geodesic.points([scores.min(), scores.max()])
        direction = compute_unit_chord(coordinates, end_points)
        twist, bend, taper = (deformations @ direction) ** 2
        yield {
            "classifier": classifier_class.__name__,
            "twist": twist,
            "bend": bend,
            "taper": taper,
            "other": 1 - twist - bend - taper,
            "accuracy": model.score(X_new, y_new),
            "warned": bool(caught_warnings),
        }


if __name__ == "__main__":
    parser = make_parser(__doc__)
    parser.add_argument("--n-studies", type=int, default=30)
    n_studies = parser.parse_args().n_studies
    for title, setting in SETTINGS.items():
        records = [
            record for seed in range(n_studies) for record in run_study(seed, setting)
        ]
        by_classifier = pd.DataFrame(records).groupby("classifier", sort=False)
        table = by_classifier.mean().assign(minimum_twist=by_classifier.twist.min())
        print_table(title, table)
