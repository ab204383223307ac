"""The tensor fields of a study, and the manifold on which they lie."""

from dataclasses import dataclass
from pathlib import Path

from geomstats.geometry import spd_matrices as spd
from geomstats.geometry.nfold_manifold import NFoldManifold

from geomstats_msvm._typing import Array, Space
from geomstats_msvm.exceptions import format_value
from geomstats_msvm.geometry.tensor_flips import find_flipped_fields
from geomstats_msvm.geometry.voxel_grid import VoxelGrid

#: The limit on ``n_subjects * n_voxels``.
MAX_TENSORS = 10**9

_METRIC_BY_NAME = {
    "affine": spd.SPDAffineMetric,
    "log-euclidean": spd.SPDLogEuclideanMetric,
}


@dataclass(eq=False, repr=False, kw_only=True)
class TensorPopulation(VoxelGrid):
    """The tensor fields of all subjects, with the :class:`VoxelGrid` that they share.

    Attributes
    ----------
    tensors : array, shape=[n_subjects, n_voxels, 3, 3]
        Positive definite tensors: the ``X`` of an estimator.
    space : NFoldManifold
        ``n_voxels`` copies of ``SPDMatrices(3)``: the ``space`` of an estimator.
    replaced : array of bool, shape=[n_subjects, n_voxels]
        True where a bad tensor was replaced by an imputed one.
    dropped : array of bool, shape=[nx, ny, nz]
        The voxels removed from the mask because they are bad in too many subjects.
    diffusivity : float
        The median subject's median mean diffusivity, in the files' units.
    paths : tuple of Path
        Each subject's file. Empty for simulated fields and for images made in memory.
    names : array of str, shape=[n_subjects], or None
        Each subject's name, which is that of its file without the extension, or that of
        its directory if the files' names repeat. None where there are no files.
    notes : tuple of str
        The text of each warning that the reader issued.
    """

    tensors: Array
    space: Space
    replaced: Array
    dropped: Array
    diffusivity: float
    paths: tuple[Path, ...] = ()
    names: Array | None = None
    notes: tuple[str, ...] = ()

    def summary(self) -> str:
        """Describe the kept and dropped voxels, replaced tensors and flipped axes."""
        n_replaced_by_subject = self.replaced.sum(axis=1)
        summary = (
            f"{len(self.replaced)} subjects, {self.n_voxels:,} voxels. Voxels dropped "
            f"as bad in too many subjects: {self.dropped.sum():,}. Bad tensors "
            f"replaced: {n_replaced_by_subject.sum():,} ({self.replaced.mean():.2%})"
        )
        if n_replaced_by_subject.any():
            worst_subject = self._format_subject(n_replaced_by_subject.argmax())
            summary += (
                f", the most ({n_replaced_by_subject.max():,}) in {worst_subject}"
            )
        summary += "."

        flipped_fields = find_flipped_fields(self.tensors)
        if flipped_fields:
            flipped_subjects = ", ".join(
                f"{self._format_subject(field.subject)} in {field.axis}"
                for field in flipped_fields
            )
            summary += (
                f" Tensors flipped against those of the others: {flipped_subjects}. "
                "Check the signs of their b-vectors, and fit them again."
            )
        return summary

    def _format_subject(self, subject_index: int) -> str:
        if self.names is None:
            return f"subject {subject_index}"
        return f"subject {subject_index} ({self.names[subject_index]})"


def make_tensor_field_space(n_voxels: int, metric: str = "affine") -> Space:
    """Create ``NFoldManifold(SPDMatrices(3), n_voxels)`` with the named metric."""
    # Unlike a dict, a list can be searched for an unhashable value.
    if metric not in list(_METRIC_BY_NAME):
        raise ValueError(
            f"metric must be 'affine' or 'log-euclidean', not {format_value(metric)}."
        )
    voxel_space = spd.SPDMatrices(3, equip=False)
    voxel_space.equip_with_metric(_METRIC_BY_NAME[metric])
    return NFoldManifold(voxel_space, n_voxels)
