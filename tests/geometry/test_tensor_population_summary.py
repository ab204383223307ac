import numpy as np

from geomstats_msvm import make_tensor_fields


def test_tensor_population_summary_names_replaced_and_flipped_subjects():
    population, _, _ = make_tensor_fields(10, random_state=0)
    population.names = np.array(list("abcdefghij"))
    population.replaced[4, :3] = True
    population.replaced[5, 0] = True
    population.tensors[7] *= np.outer([-1, 1, 1], [-1, 1, 1])

    summary = population.summary()

    assert summary.startswith("10 subjects, 1,104 voxels.")
    assert "replaced: 4 (0.04%), the most (3) in subject 4 (e)." in summary
    assert "subject 7 (h) in x" in summary
