"""NIfTI files of diffusion tensors and voxel maps."""
