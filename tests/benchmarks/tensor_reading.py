"""Time and peak memory of reading 60 simulated subjects from compressed NIfTI.

The files are float32 in FSL's order, and 1% of each subject's tensors are indefinite.
Peak memory is the growth of a fresh process's resident size (Linux).
"""

import resource
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import nibabel
import numpy as np

from geomstats_msvm import SampleWarning, make_tensor_fields, read_tensor_population

VOLUME_SHAPES = [(30, 30, 21), (64, 64, 47)]


def write_subjects(directory, shape):
    population, _, _ = make_tensor_fields((30, 30), shape, random_state=0)
    rng = np.random.default_rng(0)
    rows, columns = np.triu_indices(3)
    for subject, tensors in enumerate(population.tensors):
        tensors[rng.random(len(tensors)) < 0.01, 2, 2] *= -1
        volume = population.to_volume(tensors[:, rows, columns], background=0)
        image = nibabel.Nifti1Image(volume.astype(np.float32), population.affine)
        image.to_filename(Path(directory, f"{subject:02}.nii.gz"))


def read_subjects(directory):
    warnings.simplefilter("ignore", SampleWarning)
    initial_kibibytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    start_time = perf_counter()
    population = read_tensor_population(sorted(Path(directory).iterdir()), "fsl")
    seconds = perf_counter() - start_time
    peak_bytes = 1024 * (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - initial_kibibytes
    )
    result_bytes = population.tensors.nbytes
    return (
        f"{population.n_voxels:,} voxels: {seconds:.1f} s, "
        f"result {result_bytes / 1e6:.0f} MB, peak {peak_bytes / 1e6:.0f} MB "
        f"({peak_bytes / result_bytes:.2f} times the result)"
    )


if __name__ == "__main__":
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for shape in VOLUME_SHAPES:
            with TemporaryDirectory() as directory:
                pool.submit(write_subjects, directory, shape).result()
                print(pool.submit(read_subjects, directory).result())
