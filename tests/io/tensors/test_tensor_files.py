"""Tests of reading and writing one subject's tensors and voxel maps."""

import gzip
from itertools import permutations, product
from pathlib import Path

import nibabel
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

from geomstats_msvm import (
    VoxelGrid,
    fractional_anisotropy,
    mean_diffusivity,
    read_tensor_field,
    write_tensor_field,
    write_voxel_map,
)

COMPONENTS_BY_ORDER = {
    "fsl": ["xx", "xy", "xz", "yy", "yz", "zz"],
    "mrtrix": ["xx", "yy", "zz", "xy", "xz", "yz"],
    "nifti": ["xx", "xy", "yy", "xz", "yz", "zz"],
}
ORDERS = list(COMPONENTS_BY_ORDER)
SYMMETRIC_MATRIX_CODE = 1005
VECTOR_CODE = 1007

SHAPE = (5, 4, 3)
COMPONENTS_SHAPE = (*SHAPE, 6)
AFFINE = np.array([[0, -2, 0, 10], [1.5, 0, 0, -7], [0, 0, 3, 1], [0, 0, 0, 1]])
EIGENVECTORS = Rotation.random(60, 0).as_matrix().reshape((*SHAPE, 3, 3))
EIGENVALUES = np.random.default_rng(0).uniform(0.8, 1, (*SHAPE, 3)) * [
    15e-4,
    7e-4,
    5e-4,
]
TENSORS = np.einsum("...ik,...k,...jk->...ij", EIGENVECTORS, EIGENVALUES, EIGENVECTORS)
FLAT_TENSORS = TENSORS.reshape(-1, 3, 3)
IRREGULAR_MASK = EIGENVALUES[..., 0] > 13e-4


def make_components(order, tensors=TENSORS):
    """Return the tensors of all the voxels as six volumes in the stated order."""
    component_volumes = [
        tensors[..., "xyz".index(row_axis), "xyz".index(column_axis)]
        for row_axis, column_axis in COMPONENTS_BY_ORDER[order]
    ]
    return np.stack(component_volumes, axis=-1).reshape(COMPONENTS_SHAPE)


def save_image(path, values, affine=AFFINE, intent="none"):
    image = nibabel.Nifti1Image(values, affine)
    image.header.set_intent(intent)
    image.to_filename(path)
    return path


def save_eigen_files(directory, eigenvectors=EIGENVECTORS):
    """Write FSL's six files, with a prefix that also contains "L1"."""
    for index in range(3):
        save_image(directory / f"a_L1_L{index + 1}.nii.gz", EIGENVALUES[..., index])
        save_image(directory / f"a_L1_V{index + 1}.nii.gz", eigenvectors[..., index])
    return directory / "a_L1_L1.nii.gz"


@pytest.fixture
def fsl_path(tmp_path):
    return save_image(tmp_path / "a.nii", make_components("fsl"))


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("component_shape", [(6,), (1, 6)])
def test_read_tensor_field_reads_each_layout_but_requires_order(
    tmp_path, order, component_shape
):
    components = make_components(order).reshape(SHAPE + component_shape)
    path = save_image(tmp_path / "a.nii.gz", components)
    field = read_tensor_field(path, order)
    assert_allclose(field.to_volume(field.tensors), TENSORS)
    assert_allclose(field.affine, AFFINE)
    with pytest.raises(ValueError, match=f"does not state the order.*order='{order}'"):
        read_tensor_field(path)


def test_read_tensor_field_takes_order_from_symmetric_matrix_intent(tmp_path):
    components = make_components("nifti")[:, :, :, None]
    path = save_image(tmp_path / "a.nii", components, intent=SYMMETRIC_MATRIX_CODE)
    assert_allclose(read_tensor_field(path).tensors, FLAT_TENSORS)


@pytest.mark.parametrize(("true_order", "wrong_order"), list(permutations(ORDERS, 2)))
def test_read_tensor_field_rejects_wrong_order_and_suggests_true_order(
    tmp_path, true_order, wrong_order
):
    path = save_image(tmp_path / "a.nii", make_components(true_order))
    with pytest.raises(ValueError, match=f"a.nii.*Pass order='{true_order}'"):
        read_tensor_field(path, wrong_order)


def test_read_tensor_field_rejects_wrong_order_that_is_definite_in_mask(tmp_path):
    tensors = TENSORS.copy()
    tensors[0, 0] = 1e-3 * np.array([[1, 0, 0.6], [0, 0.5, 0], [0.6, 0, 1]])
    mask = np.zeros(SHAPE)
    mask[0, 0] = 1
    path = save_image(tmp_path / "a.nii", make_components("fsl", tensors))
    with pytest.raises(ValueError, match="Pass order='fsl'"):
        read_tensor_field(path, "nifti", mask)


def test_read_tensor_field_requires_mask_if_background_is_noise(tmp_path):
    components = np.random.default_rng(0).normal(0, 1e-3, COMPONENTS_SHAPE)
    components[0] = make_components("fsl")[0]
    path = save_image(tmp_path / "a.nii", components)
    with pytest.raises(ValueError, match="indefinite in every order"):
        read_tensor_field(path, "fsl")
    field = read_tensor_field(path, "fsl", mask=np.indices(SHAPE)[0] == 0)
    assert_allclose(field.tensors, TENSORS[0].reshape(-1, 3, 3))


@pytest.mark.parametrize(
    ("file_name", "dtype", "image_class"),
    [
        ("A.NII.GZ", "<f4", nibabel.Nifti1Image),
        ("é [1].v2.nii", ">f8", nibabel.Nifti1Image),
        ("visit_L1.nii.gz", "<f4", nibabel.Nifti2Image),
        ("scaled.nii", "<i2", nibabel.Nifti1Image),
    ],
)
def test_read_tensor_field_is_invariant_to_file_name_dtype_and_nifti_version(
    tmp_path, file_name, dtype, image_class
):
    header = image_class.header_class(endianness=dtype[0])
    header.set_data_dtype(dtype)
    path = tmp_path / file_name
    image_class(make_components("fsl"), AFFINE, header).to_filename(path)
    assert_allclose(
        read_tensor_field(str(path), "fsl").tensors, FLAT_TENSORS, atol=1e-7
    )


def test_read_tensor_field_excludes_zero_and_nan_voxels_by_default(tmp_path):
    components = make_components("fsl")
    components[0] = 0
    components[1] = np.nan
    field = read_tensor_field(save_image(tmp_path / "a.nii", components), "fsl")
    assert_array_equal(field.mask, np.indices(SHAPE)[0] > 1)


def test_read_tensor_field_accepts_mask_file_with_nan_background(tmp_path, fsl_path):
    mask_values = np.where(IRREGULAR_MASK, 255, np.nan)[..., None]
    mask_path = save_image(tmp_path / "mask.nii", mask_values)
    field = read_tensor_field(fsl_path, "fsl", mask_path)
    assert_allclose(field.tensors, TENSORS[IRREGULAR_MASK])


def test_read_tensor_field_rejects_invalid_masks(tmp_path, fsl_path):
    displaced_mask_path = save_image(
        tmp_path / "mask.nii", np.ones(SHAPE), affine=AFFINE * [-1, 1, 1, 1]
    )
    for mask, expected_message in [
        (displaced_mask_path, "affines of .*a.nii and the mask"),
        (nibabel.load(displaced_mask_path), "affines of .*a.nii and the mask"),
        (fsl_path, "must be 3-D"),
        (np.ones((3, 4, 5)), "mask has shape"),
        (np.zeros(SHAPE), "mask is empty"),
        ({1, 2}, "not a set"),
    ]:
        with pytest.raises(ValueError, match=expected_message):
            read_tensor_field(fsl_path, "fsl", mask)


@pytest.mark.parametrize("axis_order", list(permutations(range(3))))
def test_read_tensor_field_accepts_mask_with_flipped_or_permuted_axes(
    tmp_path, axis_order
):
    rotation = np.eye(4)
    rotation[:3, :3] = Rotation.from_rotvec([0.2, 0.3, -0.1]).as_matrix()
    oblique_affine = rotation @ AFFINE
    path = save_image(tmp_path / "a.nii", make_components("fsl"), oblique_affine)
    mask_image = nibabel.Nifti1Image(IRREGULAR_MASK.astype("u1"), oblique_affine)
    mask_path = tmp_path / "mask.nii"
    for axis_signs in product([1, -1], repeat=3):
        orientation = np.column_stack([axis_order, axis_signs])
        reoriented_image = mask_image.as_reoriented(orientation)
        reoriented_image.to_filename(mask_path)
        for mask in (reoriented_image, mask_path):
            assert_array_equal(
                read_tensor_field(path, "fsl", mask).mask, IRREGULAR_MASK
            )


@pytest.mark.parametrize("voxel_size", [50, 0.05], ids=["microns", "millimetres"])
def test_read_tensor_field_accepts_mask_without_length_unit(voxel_size):
    image = nibabel.Nifti1Image(make_components("fsl"), np.diag([50, 50, 50, 1]))
    image.header.set_xyzt_units("micron")
    mask_affine = np.diag([voxel_size, voxel_size, voxel_size, 1])
    mask_image = nibabel.Nifti1Image(np.ones(SHAPE), mask_affine)
    assert read_tensor_field(image, "fsl", mask_image).n_voxels == 60


@pytest.mark.parametrize("unit_factor", [1e-6, 1, 1e3])
def test_read_tensor_field_flags_bad_tensors_in_any_unit(tmp_path, unit_factor):
    bad_eigenvalues = [0, -1e-4, 1e-9, 1.0, np.nan, np.inf, -np.inf]
    tensors = FLAT_TENSORS.copy()
    tensors[:7] = [np.diag([1e-3, 1e-3, eigenvalue]) for eigenvalue in bad_eigenvalues]
    tensors[7] = 0
    tensors[8] = np.diag([np.inf, -np.inf, 1])
    path = save_image(tmp_path / "a.nii", unit_factor * make_components("fsl", tensors))
    field = read_tensor_field(path, "fsl", mask=np.ones(SHAPE))
    assert_array_equal(np.flatnonzero(field.bad), range(9))


def test_read_tensor_field_flags_clamped_background_that_outnumbers_brain(tmp_path):
    tensors = TENSORS.copy()
    tensors[1:] = 1e-9 * np.eye(3)
    path = save_image(tmp_path / "a.nii", make_components("fsl", tensors))
    assert_array_equal(read_tensor_field(path, "fsl").bad, np.arange(60) >= 12)


def test_read_tensor_field_flags_inflated_tensors_but_not_free_water(tmp_path):
    tensors = FLAT_TENSORS.copy()
    tensors[:3] *= np.array([10, 30, 100])[:, None, None]
    free_water_diffusivities = np.array([3e-3, 4.5e-3])
    tensors[3:5] = free_water_diffusivities[:, None, None] * np.eye(3)
    path = save_image(tmp_path / "a.nii", make_components("fsl", tensors))
    assert_array_equal(np.flatnonzero(read_tensor_field(path, "fsl").bad), range(3))


def test_read_tensor_field_reconstructs_tensors_from_eigen_files(tmp_path):
    assert_allclose(read_tensor_field(save_eigen_files(tmp_path)).tensors, FLAT_TENSORS)


def test_read_tensor_field_reports_missing_eigen_file(tmp_path):
    l1_path = save_eigen_files(tmp_path)
    (tmp_path / "a_L1_V3.nii.gz").unlink()
    with pytest.raises(FileNotFoundError, match="a_L1_V3"):
        read_tensor_field(l1_path)


def test_read_tensor_field_flags_voxel_with_non_orthonormal_eigenvectors(tmp_path):
    eigenvectors = EIGENVECTORS.copy()
    eigenvectors[0, 0, 0] *= 0.8
    l1_path = save_eigen_files(tmp_path, eigenvectors)
    field = read_tensor_field(l1_path, mask=np.ones(SHAPE))
    assert_array_equal(np.flatnonzero(field.bad), [0])


def test_read_tensor_field_rejects_mostly_non_orthonormal_eigenvectors(tmp_path):
    with pytest.raises(ValueError, match="not orthonormal"):
        read_tensor_field(save_eigen_files(tmp_path, 0.8 * EIGENVECTORS))


@pytest.mark.parametrize("file_name", ["truncated.nii", "truncated.nii.gz"])
def test_read_tensor_field_rejects_truncated_file(tmp_path, file_name):
    path = save_image(tmp_path / file_name, make_components("fsl"))
    content = path.read_bytes()
    n_bytes = len(content)
    for truncated_length in [0, 1, 100, 348, 352, 1000, n_bytes - 9, n_bytes - 1]:
        path.write_bytes(content[:truncated_length])
        with pytest.raises(ValueError, match=f"Cannot read .*{file_name}"):
            read_tensor_field(path, "fsl")


def test_read_tensor_field_rejects_gzip_checksum_mismatch(tmp_path, fsl_path):
    content = bytearray(gzip.compress(fsl_path.read_bytes(), compresslevel=0))
    content[2000] ^= 1
    gzip_path = tmp_path / "a.nii.gz"
    gzip_path.write_bytes(content)
    with pytest.raises(ValueError, match="CRC"):
        read_tensor_field(gzip_path, "fsl")


@pytest.mark.parametrize(
    ("field_name", "field_value", "expected_message"),
    [
        ("dim", [4, 30000, 30000, 30000, 6, 1, 1, 1], "exceeds the limit"),
        ("dim", [4, 300, 300, 300, 6, 1, 1, 1], "truncated"),
        ("dim", [4, 5, -4, 3, 6, 1, 1, 1], "not that of a volume"),
        ("vox_offset", 1e15, "declares a length"),
        ("srow_x", [0, 0, 0, 0], "singular"),
        ("datatype", 32, "not real numbers"),
    ],
)
def test_read_tensor_field_rejects_invalid_header(
    fsl_path, field_name, field_value, expected_message
):
    content = fsl_path.read_bytes()
    header_size = nibabel.Nifti1Header.sizeof_hdr
    header = nibabel.Nifti1Header(content[:header_size])
    header[field_name] = field_value
    fsl_path.write_bytes(header.binaryblock + content[header_size:])
    with pytest.raises(ValueError, match=f"a.nii.*{expected_message}"):
        read_tensor_field(fsl_path, "fsl")


def test_read_tensor_field_returns_field_or_names_file_for_mutated_header(fsl_path):
    content = np.frombuffer(fsl_path.read_bytes(), np.uint8)
    rng = np.random.default_rng(0)
    for _ in range(300):
        mutated_content = content.copy()
        mutated_content[rng.integers(352, size=4)] = rng.integers(256, size=4)
        fsl_path.write_bytes(mutated_content.tobytes())
        try:
            field = read_tensor_field(fsl_path, "fsl")
        except ValueError as error:
            assert "a.nii" in str(error)
        else:
            assert field.tensors.shape[1:] == (3, 3)


@pytest.mark.parametrize(
    ("values", "expected_message"),
    [
        (EIGENVALUES, r"has shape \(5, 4, 3, 3\)"),
        (np.zeros(COMPONENTS_SHAPE), "only zeros"),
    ],
)
def test_read_tensor_field_rejects_image_without_tensors(
    tmp_path, values, expected_message
):
    with pytest.raises(ValueError, match=expected_message):
        read_tensor_field(save_image(tmp_path / "a.nii", values), "fsl")


def test_read_tensor_field_rejects_unknown_order(fsl_path):
    with pytest.raises(ValueError, match="order must be"):
        read_tensor_field(fsl_path, "dipy")


def test_read_tensor_field_suggests_mrconvert_for_mif(tmp_path):
    with pytest.raises(ValueError, match="mrconvert"):
        read_tensor_field(tmp_path / "a.mif", "mrtrix")


@pytest.mark.parametrize("file_name", ["a.nrrd", "A.NHDR"])
def test_read_tensor_field_suggests_itk_for_nrrd(tmp_path, file_name):
    with pytest.raises(ValueError, match="itk.imread.*order='fsl'") as error_info:
        read_tensor_field(tmp_path / file_name)
    assert "mrconvert" not in str(error_info.value)


@pytest.mark.parametrize(
    "image_class",
    [nibabel.Nifti1Image, nibabel.Nifti2Image, nibabel.Nifti1Pair, nibabel.MGHImage],
)
def test_read_tensor_field_reads_image_in_memory_without_modifying_it(
    tmp_path, image_class
):
    components = make_components("fsl").astype("f4")
    components.flags.writeable = False
    field = read_tensor_field(image_class(components, AFFINE), "fsl")
    assert_allclose(field.to_volume(field.tensors), TENSORS, rtol=1e-6)
    write_tensor_field(tmp_path / "a.nii", field.tensors, field)
    assert_allclose(nibabel.load(tmp_path / "a.nii").affine, AFFINE, atol=1e-6)


def test_read_tensor_field_reads_tortoise_in_mrtrix_order_and_voxel_axes(tmp_path):
    path = save_image(tmp_path / "a_DT.nii", 1e6 * make_components("mrtrix"))
    field = read_tensor_field(path, "tortoise")
    assert_allclose(field.to_volume(field.tensors), 1e6 * TENSORS)
    assert_array_equal(field.tensor_axes, np.eye(3))
    assert not field.bad.any()
    with pytest.raises(ValueError, match="'mrtrix' .or 'tortoise'"):
        read_tensor_field(path)


@pytest.mark.parametrize("order", ORDERS)
def test_read_tensor_field_reads_files_written_by_first_release(order):
    directory = Path(__file__).parent / "release_0_1_0"
    for mask in (None, directory / "map.nii.gz"):
        field = read_tensor_field(directory / f"{order}.nii.gz", order, mask)
        assert_array_equal(field.mask, IRREGULAR_MASK)
        assert_allclose(field.tensors, TENSORS[IRREGULAR_MASK], rtol=1e-9)
        assert_array_equal(field.affine, AFFINE)
        assert field.affine_code == 4
        assert not field.bad.any()


@pytest.mark.parametrize(
    ("file_stem", "order", "fitting_tool"),
    [
        ("tensor_ants", None, "dipy"),
        ("tensor_dipy_5d", None, "dipy"),
        ("tensor_dipy_fslorder_4d", "fsl", "dipy"),
        ("tensor_mrtrix", "mrtrix", "mrtrix"),
    ],
)
def test_read_tensor_field_reproduces_anisotropy_of_real_files(
    shared_data, file_stem, order, fitting_tool
):
    directory = shared_data / "dti-small64"
    field = read_tensor_field(directory / f"{file_stem}.nii.gz", order)
    expected_map = nibabel.load(directory / f"fa_{fitting_tool}.nii.gz").get_fdata()
    anisotropies = fractional_anisotropy(field.tensors)
    assert_allclose(anisotropies, expected_map.ravel(), atol=1e-6)
    assert field.bad.sum() == 28


@pytest.mark.parametrize(
    ("map_name", "compute_measure"),
    [("FA", fractional_anisotropy), ("MD", mean_diffusivity)],
)
def test_read_tensor_field_reproduces_maps_of_real_eigen_files(
    shared_data, map_name, compute_measure
):
    directory = shared_data / "dti-fsl-eigen"
    tensors = read_tensor_field(directory / "dti_L1.nii.gz").tensors
    expected_map = nibabel.load(directory / f"dti_{map_name}.nii.gz").get_fdata()
    assert_allclose(compute_measure(tensors), expected_map.ravel(), rtol=1e-5)


def test_tensor_field_axes_align_real_fits_of_mrtrix_and_dipy(shared_data):
    def read_in_voxel_axes(file_name, order):
        field = read_tensor_field(shared_data / "dti-small64" / file_name, order)
        return field.tensor_axes @ field.tensors @ field.tensor_axes.T

    mrtrix_tensors = read_in_voxel_axes("tensor_mrtrix.nii.gz", "mrtrix")
    dipy_tensors = read_in_voxel_axes("tensor_dipy_fslorder_4d.nii.gz", "fsl")
    difference_norms = np.linalg.matrix_norm(mrtrix_tensors - dipy_tensors)
    assert np.median(difference_norms / np.linalg.matrix_norm(dipy_tensors)) < 0.01


@pytest.mark.parametrize("order", ORDERS)
def test_write_tensor_field_uses_order_of_grid(tmp_path, order):
    grid = VoxelGrid(IRREGULAR_MASK, AFFINE, order, affine_code=4)
    output_path = tmp_path / "a.nii.gz"
    write_tensor_field(output_path, TENSORS[IRREGULAR_MASK], grid)

    image = nibabel.load(output_path)
    expected_components = make_components(order) * IRREGULAR_MASK[..., None]
    assert_allclose(image.get_fdata().squeeze(), expected_components)
    assert_allclose(image.affine, AFFINE)
    is_nifti_order = order == "nifti"
    assert image.ndim == (5 if is_nifti_order else 4)
    assert (image.header["intent_code"] == SYMMETRIC_MATRIX_CODE) == is_nifti_order
    assert read_tensor_field(output_path, order).affine_code == 4


@pytest.mark.parametrize(
    ("order", "component_shape", "intent_code"),
    [
        ("nifti", (6,), 0),
        ("nifti", (1, 6), 0),
        ("nifti", (1, 6), SYMMETRIC_MATRIX_CODE),
        ("fsl", (1, 6), VECTOR_CODE),
    ],
)
def test_write_tensor_field_keeps_shape_and_intent_of_input(
    tmp_path, order, component_shape, intent_code
):
    components = make_components(order).reshape(SHAPE + component_shape)
    input_path = save_image(tmp_path / "input.nii", components, intent=intent_code)
    field = read_tensor_field(input_path, order)
    write_tensor_field(tmp_path / "output.nii", field.tensors, field)
    written_image = nibabel.load(tmp_path / "output.nii")
    assert_allclose(written_image.get_fdata(), components)
    assert written_image.header["intent_code"] == intent_code


def test_write_tensor_field_keeps_existing_file_on_failure(fsl_path, monkeypatch):
    def write_to_full_disk(image, path):
        path.write_bytes(b"partial content")
        raise OSError("disk full")

    original_content = fsl_path.read_bytes()
    field = read_tensor_field(fsl_path, "fsl")
    with pytest.raises(ValueError, match=r"shape \(60, 3, 3\)"):
        write_tensor_field(fsl_path, field.tensors[1:], field)
    with pytest.raises(ValueError, match="not symmetric"):
        write_tensor_field(fsl_path, np.triu(field.tensors), field)
    monkeypatch.setattr(nibabel.Nifti1Image, "to_filename", write_to_full_disk)
    with pytest.raises(OSError, match="disk full"):
        write_tensor_field(fsl_path, field.tensors, field)
    assert fsl_path.read_bytes() == original_content
    assert list(fsl_path.parent.iterdir()) == [fsl_path]


@pytest.mark.parametrize(
    ("length_unit", "qform_code", "sform_code"),
    [("micron", 1, 1), ("mm", 1, 4), ("unknown", 0, 0), ("meter", 1, 0), ("mm", 0, 2)],
)
@pytest.mark.parametrize("image_class", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_write_tensor_field_and_write_voxel_map_keep_units_qform_and_sform(
    tmp_path, image_class, length_unit, qform_code, sform_code
):
    # The qform differs from the sform in its handedness and its translation.
    qform = AFFINE.copy()
    qform[:3, 0] *= -1
    qform[:3, 3] *= 2
    image = image_class(make_components("fsl"), None)
    image.header.set_qform(qform, qform_code)
    image.header.set_sform(AFFINE, sform_code)
    image.header.set_xyzt_units(length_unit)
    input_path = tmp_path / "input.nii"
    image.to_filename(input_path)
    field = read_tensor_field(input_path, "fsl")

    write_tensor_field(tmp_path / "tensors.nii", field.tensors, field)
    assert (tmp_path / "tensors.nii").read_bytes() == input_path.read_bytes()

    write_voxel_map(tmp_path / "map.nii", field.bad, field)
    map_header = nibabel.load(tmp_path / "map.nii").header
    assert map_header["qform_code"] == qform_code
    assert map_header["sform_code"] == sform_code
    assert map_header.get_xyzt_units()[0] == length_unit
    assert_array_equal(map_header.get_qform(), image.header.get_qform())
    assert_array_equal(map_header.get_sform(), image.header.get_sform())


def test_write_voxel_map_writes_nan_outside_mask(tmp_path):
    values = EIGENVALUES[..., 0]
    output_path = tmp_path / "P.NII"
    grid = VoxelGrid(IRREGULAR_MASK, AFFINE)
    write_voxel_map(output_path, values[IRREGULAR_MASK], grid)
    image = nibabel.load(output_path)
    assert_array_equal(image.get_fdata(), np.where(IRREGULAR_MASK, values, np.nan))
    assert_allclose(image.affine, AFFINE)


def test_write_voxel_map_uses_affine_modified_after_reading(tmp_path, fsl_path):
    field = read_tensor_field(fsl_path, "fsl")
    field.affine = np.diag([2.0, 2, 2, 1])
    write_voxel_map(tmp_path / "map.nii", field.bad, field)
    assert_array_equal(nibabel.load(tmp_path / "map.nii").affine, field.affine)
