"""Generalised Procrustes alignment of medial models."""

import warnings
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from geomstats_msvm._typing import Array, Space
from geomstats_msvm.exceptions import (
    SampleError,
    SampleWarning,
    emit_warning,
    format_value,
)
from geomstats_msvm.geometry.medial.correspondence import (
    Correspondence,
    Mismatches,
    mirror_selected_models,
)
from geomstats_msvm.geometry.medial.frames import MeanPose
from geomstats_msvm.geometry.medial.grids import GridLike, MedialGrid, MultiObjectGrid
from geomstats_msvm.geometry.medial.model import infer_grid, validate_on_grid
from geomstats_msvm.geometry.medial_spaces import MedialSpace
from geomstats_msvm.numerics.manifold.operations import Operations
from geomstats_msvm.numerics.manifold.validation import resolve_space

_PARAMETER_CHOICES = {
    "scale": (False, True),
    "renumber": (True, False, "shape"),
    "mirrored": ("refuse", "mirror", "keep"),
    "by_object": (False, True),
}
# A smaller relative change of a space's radius_scale hardly affects its metric.
_RADIUS_SCALE_RTOL = 0.02


@dataclass(eq=False, repr=False)
class MedialAlignment(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Remove the pose of m-reps or s-reps, and repair their numbering.

    Each model is moved and rotated onto the Procrustes mean of the training
    models. The fit minimises ``sum |x - mean x|^2 + sum |r n - mean r n|^2`` over
    positions x and spokes r n. The mean lies in the average pose of the training
    models. No labels are used.

    Fitting tools sometimes number a subject's grid from another corner, or
    exchange its up and down spokes. Each object is tried under every symmetry of
    its grid. Where the models share a pose, the pose decides the numbering.
    Otherwise the best-fitting shape does, if the training models clearly
    distinguish that numbering. A warning names every model that is renumbered.

    Parameters
    ----------
    space : MRepSpace or SRepSpace
        A space, or its class, which is then instantiated from the training models.
    scale : bool
        Whether to remove size too. Every model then gets the geometric mean size
        of the training models, so the units stay as they are.
    grid : MedialGrid or (n_rows, n_columns), optional
        By default, :func:`infer_grid` finds it. Complexes need their
        :class:`MultiObjectGrid`.
    renumber : bool or "shape"
        Whether to check the numbering and look for mirror images. ``"shape"``
        ignores a shared pose, as is right if an earlier alignment matched atom to
        atom and so rotated the misnumbered models by a half turn.
    mirrored : {"refuse", "mirror", "keep"}
        What to do with models that are mirror images of the majority, such as right
        hippocampi among left ones: raise an error that names them, mirror them to
        match, or keep their handedness.
    by_object : bool
        Whether to align each object of a complex alone. By default a complex moves
        as one, so the relative pose of its objects is part of its shape.

    Attributes
    ----------
    renumbered_ : ndarray of bool, shape (n_samples,)
        Which training models were renumbered. :meth:`find_numbering` says how,
        for these or for new models.
    mirrored_ : ndarray of bool, shape (n_samples,)
        Which training models are mirror images of the majority.
    detectable_ : list of str
        The wrong numberings that the training models' shape or pose would reveal,
        in every object.
    grid_ : MedialGrid or None
        None if ``grid`` is None, and either ``renumber`` is False or no grid fits.
    space_ : MRepSpace or SRepSpace

    References
    ----------
    Gower (1975). Generalized Procrustes analysis. Psychometrika 40.

    Examples
    --------
    >>> from geomstats_msvm import MRepSpace, make_ellipsoids
    >>> X, y = make_ellipsoids(random_state=0)
    >>> alignment = MedialAlignment(MRepSpace).fit(X)
    >>> alignment.transform(X).shape
    (25, 21, 10)
    >>> X[1] = X[1].reshape(7, 3, 10)[::-1].reshape(21, 10)
    >>> alignment.find_numbering(X[:2]).tolist()
    ['as given', 'rows reversed']
    """

    ignores_labels = True

    space: Space
    scale: bool = False
    grid: GridLike | None = None
    renumber: bool | str = True
    _: KW_ONLY
    mirrored: str = "refuse"
    by_object: bool = False

    def fit(self, X: Any, y: Any = None) -> Self:
        """Estimate the mean's handedness, numbering, pose and size; y is ignored."""
        self._fit_and_repair(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Fit to models of shape (n_samples, n_rows, n_columns), and align them."""
        repaired_models = self._fit_and_repair(X)
        return self._align_models(repaired_models)

    def transform(self, X: Any) -> Array:
        """Renumber and align models of shape (n_samples, n_rows, n_columns)."""
        models = self._validate_models(X)
        correspondence = self._correspondence
        if correspondence is not None:
            mismatches = correspondence.find_mismatches(models)
            models = self._repair_models(models, correspondence, mismatches)
        return self._align_models(models)

    def find_numbering(self, X: Any) -> Array:
        """Name the change that :meth:`transform` makes to each model's numbering.

        Returns
        -------
        names : ndarray of str, shape (n_samples,), or (n_samples, n_objects)
            Such as ``"as given"``, ``"ends reversed"`` or ``"up and down swapped"``.
            A complex has one for each object.
        """
        models = self._validate_models(X)
        correspondence = self._correspondence
        if correspondence is None:
            n_objects = len(self.grid_.objects) if self.grid_ else 1
            symmetry_names = np.full((len(models), n_objects), "as given")
        else:
            mismatches = correspondence.find_mismatches(models)
            symmetry_indices = self._select_symmetries(correspondence, mismatches)
            symmetry_names = correspondence.get_symmetry_names(symmetry_indices)
        if isinstance(self.grid_, MultiObjectGrid):
            return symmetry_names
        return symmetry_names[:, 0]

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the atoms or spokes, which are those of the input."""
        check_is_fitted(self)
        element_name = self.space_.element_name
        n_elements = self.n_features_in_
        if input_features is None:
            input_features = [f"{element_name}{index}" for index in range(n_elements)]
        if len(input_features) != n_elements:
            raise ValueError(
                f"input_features must name the {n_elements} {element_name}s, but has "
                f"{len(input_features)} names."
            )
        return np.asarray(input_features, dtype=object)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Ignore a pipeline's setting, since a DataFrame cannot hold a 3-D array."""
        return self

    def _fit_and_repair(self, X: Any) -> Array:
        """Fit, and return the training models after mirroring and renumbering."""
        self._validate_parameters()
        space = resolve_space(self.space, X)
        if not isinstance(space, MedialSpace):
            raise ValueError(
                f"space must be an MRepSpace or an SRepSpace, not {space!r}."
            )
        self.space_ = space
        self.n_features_in_ = space.shape[0]
        models = self._validate_models(X)
        self.grid_ = self._resolve_grid(models)

        self.renumbered_ = np.zeros(len(models), dtype=bool)
        self.mirrored_ = np.zeros(len(models), dtype=bool)
        self.detectable_: list[str] = []
        self._correspondence: Correspondence | None = None
        if self.renumber and self.grid_ is not None:
            models = self._fit_correspondence(models, self.grid_)

        overall_pose = MeanPose(models, self.scale)
        self._mean_poses = [overall_pose]
        if self.by_object:
            # Each object's mean keeps its position within the mean complex.
            objects = self._split_rigid_parts(overall_pose.align(models))
            self._mean_poses = [MeanPose(part, self.scale) for part in objects]
        return models

    def _fit_correspondence(self, models: Array, grid: MedialGrid) -> Array:
        """Estimate the majority's numbering and handedness, and repair the models."""
        use_pose = self.renumber != "shape"
        correspondence = Correspondence(
            models, grid, self.space_.radius_scale, use_pose
        )
        mismatches = correspondence.find_mismatches(models)
        self._correspondence = correspondence
        self._modal_mirrored_symmetries = _find_modal_mirrored_symmetries(mismatches)
        self.mirrored_ = mismatches.is_mirrored
        symmetry_indices = self._select_symmetries(correspondence, mismatches)
        self.renumbered_ = np.count_nonzero(symmetry_indices, axis=1) > 0
        self.detectable_ = _find_common_detectable_names(correspondence)

        repaired_models = self._repair_models(models, correspondence, mismatches)
        overruled_indices = np.flatnonzero(correspondence.is_overruled_by_pose)
        if len(overruled_indices):
            cause = (
                " would fit the others far better if rotated or mirrored. All share "
                "a pose, so that counts as a difference in shape. If an earlier "
                "alignment made that pose, pass renumber='shape'."
            )
            emit_warning(SampleWarning("X: ", overruled_indices, cause))
        if self.space_ is self.space and self.renumbered_.any():
            self._warn_if_radius_scale_is_mixed(models, repaired_models)
        return repaired_models

    def _repair_models(
        self, models: Array, correspondence: Correspondence, mismatches: Mismatches
    ) -> Array:
        """Mirror and renumber the models, with a warning that lists the renumbered."""
        self._validate_handedness(mismatches)
        if self.mirrored == "mirror":
            models = mirror_selected_models(models, mismatches.is_mirrored)
        symmetry_indices = self._select_symmetries(correspondence, mismatches)
        if symmetry_indices.any():
            symmetry_names = correspondence.get_symmetry_names(symmetry_indices)
            applied_names = np.unique(symmetry_names[symmetry_indices > 0])
            cause = (
                f" to match the others ({'; '.join(applied_names)}). find_numbering(X) "
                "names each change. Check that all are objects from the same side of "
                "the body."
            )
            renumbered_indices = np.flatnonzero(symmetry_indices.any(axis=1))
            emit_warning(SampleWarning("X: renumbered ", renumbered_indices, cause))
        return correspondence.renumber_models(models, symmetry_indices)

    def _select_symmetries(
        self, correspondence: Correspondence, mismatches: Mismatches
    ) -> Array:
        """Return the grid symmetries to apply, [n_samples, n_objects]; 0 means none."""
        if self.mirrored != "keep":
            return mismatches.symmetry_indices
        # Mirror images that are kept take the most common numbering among them.
        relative_symmetries = correspondence.compute_relative_symmetries(
            mismatches.symmetry_indices, self._modal_mirrored_symmetries
        )
        is_mirrored = mismatches.is_mirrored[:, None]
        return np.where(is_mirrored, relative_symmetries, mismatches.symmetry_indices)

    def _align_models(self, models: Array) -> Array:
        rigid_parts = self._split_rigid_parts(models)
        aligned_parts = [
            mean_pose.align(part)
            for mean_pose, part in zip(self._mean_poses, rigid_parts, strict=True)
        ]
        return np.concatenate(aligned_parts, axis=1)

    def _split_rigid_parts(self, models: Array) -> list[Array]:
        """Return the parts that are aligned separately: each object, or the whole."""
        if self.by_object and self.grid_:
            return list(self.grid_.split(models).values())
        return [models]

    def _validate_models(self, X: Any) -> Array:
        check_is_fitted(self)
        operations = Operations(self.space_)
        return operations.decode_rows(operations.encode_points(X))

    def _validate_parameters(self) -> None:
        for name, choices in _PARAMETER_CHOICES.items():
            value = getattr(self, name)
            if value not in choices:
                raise ValueError(
                    f"{name} must be one of {choices}, not {format_value(value)}."
                )
        if self.mirrored == "mirror" and not self.renumber:
            raise ValueError(
                "mirrored='mirror' needs renumber=True: a mirror image is recognised "
                "together with its numbering."
            )
        if self.by_object and self.grid is None:
            raise ValueError(
                "by_object=True needs the complex's grid=, a MultiObjectGrid."
            )

    def _validate_handedness(self, mismatches: Mismatches) -> None:
        if self.mirrored != "keep" and mismatches.is_partly_mirrored.any():
            raise SampleError(
                "X: in ",
                np.flatnonzero(mismatches.is_partly_mirrored),
                ", some objects are mirror images and others are not. Check that no "
                "file is of the other side of the body, or pass mirrored='keep' to "
                "MedialAlignment.",
            )
        if self.mirrored == "refuse" and mismatches.is_mirrored.any():
            raise SampleError(
                "X holds mirrored models, whose handedness differs from the others': ",
                np.flatnonzero(mismatches.is_mirrored),
                ". Left and right objects may have been pooled, or an axis flipped. "
                "Pass mirrored='mirror' to MedialAlignment to mirror them to match, or "
                "mirrored='keep'. In compare_groups, that step is the preparation.",
            )

    def _warn_if_radius_scale_is_mixed(
        self, models: Array, repaired_models: Array
    ) -> None:
        """Warn if the space's radius_scale was averaged over different numberings."""
        radius_scale = self.space.radius_scale
        unrepaired_scale = self.space.from_samples(models).radius_scale
        repaired_scale = self.space.from_samples(repaired_models).radius_scale
        is_from_unrepaired = np.allclose(radius_scale / unrepaired_scale, 1)
        fits_repaired = np.allclose(
            radius_scale / repaired_scale, 1, rtol=_RADIUS_SCALE_RTOL
        )
        if is_from_unrepaired and not fits_repaired:
            warnings.warn(
                f"{self.renumbered_.sum()} models were renumbered, so the space's "
                "radius_scale averages over different atoms. Pass the class "
                f"{type(self.space).__name__} itself as the classifier's space.",
                stacklevel=5,
            )

    def _resolve_grid(self, models: Array) -> MedialGrid | None:
        if self.grid is not None:
            return validate_on_grid(models, self.grid, "X").grid
        if not self.renumber:
            return None
        try:
            return infer_grid(models)
        except ValueError:
            warnings.warn(
                "No grid fits these models, so their numbering is not checked, and "
                "mirror images are not detected. Pass grid=, or renumber=False.",
                stacklevel=4,
            )
            return None


def _find_modal_mirrored_symmetries(mismatches: Mismatches) -> list[int]:
    """Return for each object the most common symmetry among the mirrored models."""
    mirrored_symmetries = mismatches.symmetry_indices[mismatches.is_mirrored]
    return [
        int(np.bincount(object_symmetries, minlength=1).argmax())
        for object_symmetries in mirrored_symmetries.T
    ]


def _find_common_detectable_names(correspondence: Correspondence) -> list[str]:
    """Return the names of the wrong numberings that are detectable in every object."""
    numberings = correspondence.numberings
    return [
        name
        for name in numberings[0].detectable_names
        if all(name in numbering.detectable_names for numbering in numberings)
    ]
