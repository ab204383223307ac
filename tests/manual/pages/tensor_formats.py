from pathlib import Path

import nibabel
import numpy as np
from numpy.testing import assert_array_equal

import geomstats_msvm as gm


def write_input_files():
    simulated, _, _ = gm.make_tensor_fields((2, 2), (6, 5, 4), random_state=0)
    grid = gm.VoxelGrid(simulated.mask, simulated.affine, order="fsl")
    for subject_index, tensors in enumerate(simulated.tensors):
        directory = Path("subjects", f"s{subject_index}")
        directory.mkdir(parents=True)
        gm.write_tensor_field(directory / "dti_tensor.nii.gz", tensors, grid)
    gm.write_voxel_map(
        "white_matter.nii.gz", np.ones(grid.n_voxels), grid, background=0
    )


def check_results(namespace):
    population = namespace["population"]
    assert population.names.tolist() == ["s0", "s1", "s2", "s3"]
    written_field = gm.read_tensor_field("first_subject.nii.gz", order="fsl")
    assert_array_equal(written_field.tensors, population.tensors[0])
    map_image = nibabel.load("mean_fa.nii.gz")
    assert map_image.get_data_dtype() == np.float64
    assert_array_equal(
        map_image.get_fdata(), population.to_volume(namespace["mean_fa"])
    )
