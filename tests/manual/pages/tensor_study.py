import nibabel
import numpy as np
from numpy.testing import assert_allclose

from geomstats_msvm import fractional_anisotropy


def check_results(namespace):
    in_lesion = namespace["in_lesion"]
    is_significant = namespace["is_significant"]
    assert is_significant[in_lesion].all()
    assert is_significant[~in_lesion].mean() < 0.01
    assert len(namespace["study"].tables()["findings"]) == 1

    assert namespace["named_clusters"]["regions"].tolist() == ["right (100%)"]
    assert namespace["fa_test"].p_value > 0.05

    control_anisotropy = fractional_anisotropy(namespace["control_mean"])
    patient_anisotropy = fractional_anisotropy(namespace["patient_mean"])
    anisotropy_changes = np.abs(patient_anisotropy - control_anisotropy)
    assert anisotropy_changes[in_lesion].max() < anisotropy_changes[~in_lesion].max()

    input_affine = nibabel.load("s00_tensor.nii.gz").affine
    for path in ("p_tfce.nii.gz", "shares.nii.gz", "mean_of_patients.nii.gz"):
        assert_allclose(nibabel.load(path).affine, input_affine)
