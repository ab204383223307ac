from pathlib import Path

import geomstats_msvm as gm


def write_input_files():
    X, y, grid = gm.make_ellipsoid_complexes(16, random_state=0)
    directories = [Path("controls"), Path("patients")]
    for directory in directories:
        directory.mkdir()
    object_models = grid.split(X).values()
    for object_name, models in zip(
        ["hippocampus", "caudate"], object_models, strict=True
    ):
        for subject_index, model in enumerate(models):
            file_name = f"s{subject_index:02}_{object_name}.m3d"
            gm.write_medial_model(directories[y[subject_index]] / file_name, model)


def check_results(namespace):
    assert len(namespace["X"]) == 16
    assert set(namespace["test"].regions.index) == {"hippocampus", "caudate"}
