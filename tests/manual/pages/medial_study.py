from pathlib import Path

import numpy as np

import geomstats_msvm as gm

ELLIPSOID_SEMI_AXES = np.array([1.0, 0.5, 0.3])


def write_input_files():
    """Write ten models for each group. The patients' spokes are 20% shorter."""
    rng = np.random.default_rng(0)
    for directory_name, radius_ratio in [("controls", 1.0), ("patients", 0.8)]:
        directory = Path(directory_name)
        directory.mkdir()
        bend, twist, taper = rng.normal([0.4, 0.7, 0.4], 0.04, size=(10, 3)).T
        mreps = gm.deformed_ellipsoid(bend=bend, twist=twist, taper=taper)
        mreps[..., 3] *= radius_ratio * rng.lognormal(sigma=0.02, size=(10, 21))
        for index, mrep in enumerate(mreps):
            gm.write_medial_model(directory / f"{directory_name}_{index}.m3d", mrep)


def check_results(namespace):
    study = namespace["study"]
    assert study.differs
    assert "Spoke" in study.summary()  # The default is s-reps.
    assert namespace["result"].factor_test.p_values_tfce.shape == (58,)
    assert namespace["scores"].mean() > 0.9
    # Shorter spokes put the patients' surface inside the controls'.
    assert np.median(namespace["distances"]) < 0
    for file_name in ["report.html", "difference.png", "mean.m3d", "patients.vtp"]:
        assert Path(file_name).is_file()

    vertices = gm.implied_surface(gm.deformed_ellipsoid()).vertices
    relative_radii = np.linalg.norm(vertices / ELLIPSOID_SEMI_AXES, axis=1)
    assert np.abs(relative_radii - 1).max() < 1e-4
