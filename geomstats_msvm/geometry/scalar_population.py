"""The scalar maps of a study, such as those of fractional anisotropy."""

from dataclasses import dataclass
from pathlib import Path

from geomstats_msvm._typing import Array
from geomstats_msvm.geometry.voxel_grid import VoxelGrid


@dataclass(eq=False, repr=False, kw_only=True)
class ScalarPopulation(VoxelGrid):
    """The scalar maps of all subjects, with the :class:`VoxelGrid` that they share.

    Attributes
    ----------
    values : array, shape=[n_subjects, n_voxels]
        The ``X`` of an estimator, whose ``space`` is None.
    replaced : array of bool, shape=[n_subjects, n_voxels]
        True where a missing value was replaced by its voxel's mean.
    dropped : array of bool, shape=[nx, ny, nz]
        The voxels removed from the mask because too many subjects lack them.
    is_zero_missing : bool
        Whether zeros were read as background, which they are without a mask.
    paths, names, notes
        As in :class:`TensorPopulation`.
    """

    values: Array
    replaced: Array
    dropped: Array
    is_zero_missing: bool
    paths: tuple[Path, ...] = ()
    names: Array | None = None
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"<ScalarPopulation: {len(self.values)} maps of {self.n_voxels} voxels>"

    def summary(self) -> str:
        """Count the kept and dropped voxels, and the replaced values."""
        return (
            f"{len(self.values)} subjects, {self.n_voxels:,} voxels. Voxels dropped as "
            f"missing in too many subjects: {self.dropped.sum():,}. Missing values "
            f"replaced: {self.replaced.sum():,} ({self.replaced.mean():.2%})."
        )
