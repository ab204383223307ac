from pathlib import Path

from numpy.testing import assert_allclose

import geomstats_msvm as gm

FILE_NAMES = ["controls/s01.m3d", "controls/s02.m3d", "patients/s03.m3d"]


def write_input_files():
    mreps = gm.deformed_ellipsoid(twist=[0.1, 0.2, 0.3])
    for file_name, mrep in zip(FILE_NAMES, mreps, strict=True):
        Path(file_name).parent.mkdir(exist_ok=True)
        gm.write_medial_model(file_name, mrep)


def check_results(namespace):
    classic_model = gm.read_medial_model("s01_classic.m3d")
    assert_allclose(classic_model.mrep, namespace["model"].mrep, atol=1e-12)
    population = namespace["population"]
    assert population.names.tolist() == ["s01", "s02", "s03"]
    assert population.labels.tolist() == ["control", "control", "patient"]
