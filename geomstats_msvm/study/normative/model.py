"""A model of the controls, against which single samples are compared."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from geomstats_msvm._typing import Array, Space
from geomstats_msvm.design.matching import StudyVariables, match_variables
from geomstats_msvm.design.study_design import StudyDesign
from geomstats_msvm.exceptions import (
    NewGroupWarning,
    SampleError,
    emit_warning,
    format_value,
)
from geomstats_msvm.geometry.medial.grids import MedialGrid
from geomstats_msvm.geometry.tensor_population import TensorPopulation
from geomstats_msvm.inference.deviations import DeviationTest, count_required_controls
from geomstats_msvm.inference.monte_carlo import ALPHA
from geomstats_msvm.inference.norm import Norm, NormPrediction
from geomstats_msvm.inference.populations import StudySamples, make_preparation
from geomstats_msvm.inference.typicality_scorer import TypicalityScorer
from geomstats_msvm.learning.point_sets import warn_about_strays
from geomstats_msvm.numerics.blocks import use_block_threads
from geomstats_msvm.study.input_description import describe_input
from geomstats_msvm.study.new_samples import (
    broadcast_covariates,
    broadcast_group,
    gather_new_samples,
)
from geomstats_msvm.study.normative.deviations import Deviations
from geomstats_msvm.study.normative.results import ControlSetup, tabulate_variables
from geomstats_msvm.study.notes import collect_notes, emit_notes, format_notes
from geomstats_msvm.study.samples import gather_samples, make_data_type
from geomstats_msvm.study.steps import fit_preparation_and_data_type
from geomstats_msvm.study.variables import index_by_sample_names


class _NewSamples(NamedTuple):
    """Points that are not yet prepared, with their variables and the reader's notes."""

    points: Array
    variables: StudyVariables
    notes: tuple[str, ...]


class NormativeModel(BaseEstimator):
    r"""Find whether and where a single sample deviates from a group of controls.

    The controls' tangent coordinates at their Fréchet mean are regressed on their
    covariates and sites. For a sample :math:`x` with the prediction :math:`\hat x` and
    the leverage :math:`h`, the statistic of a factor is its part of

    .. math:: \|x - \hat x\|^2 \big/ \big((1 + h)\, s^2\big),

    put on a standard normal scale, where :math:`s^2` is that factor's residual variance
    in the controls. The null distribution is that of the largest statistic of each
    control, computed from a fit without that control. The p-values therefore assume
    only that a healthy sample is like another control, and the smallest possible one is
    ``1 / (n_controls + 1)``.

    Parameters
    ----------
    space : Manifold or class, optional
        By default, that of a reader's result as in :func:`compare_groups`, or Euclidean
        space for a matrix.
    neighbours : TensorPopulation, medial grid or sparse matrix, optional
        Which factors are adjacent; by default, those of a reader's result. It adds a
        map after cluster enhancement, which finds weaker deviations that cover many
        adjacent factors.
    preparation, factor_names, unit, edges, networks, connections, atlas, atlas_names
        As in :func:`compare_groups`. Here ``networks`` only orders the figures.

    Attributes
    ----------
    space_ : Manifold or None
        The space that was used.
    n_controls_ : int
        The number of subjects in the null distribution.
    strays_ : ndarray of int
        The indices of the controls that were excluded as isolated outliers.

    References
    ----------
    Westfall and Young (1993). Resampling-based multiple testing: examples and methods
    for p-value adjustment.

    Smith and Nichols (2009). Threshold-free cluster enhancement: addressing problems of
    smoothing, threshold dependence and localisation in cluster inference.

    Examples
    --------
    >>> controls = np.random.default_rng(0).normal(size=(39, 10))
    >>> patient = np.zeros(10)
    >>> patient[3] = -8
    >>> result = NormativeModel().fit(controls).compute_deviations(patient)
    >>> result.p_values
    array([0.025])
    >>> np.flatnonzero(result.factor_p_values_fwer[0] <= 0.05)
    array([3])
    """

    def __init__(
        self,
        space: Space | None = None,
        neighbours: Any = None,
        *,
        preparation: Any = None,
        factor_names: Any = None,
        unit: str = "model units",
        edges: Any = None,
        networks: Any = None,
        connections: str = "correlation",
        atlas: Any = None,
        atlas_names: Any = None,
    ) -> None:
        self.space = space
        self.neighbours = neighbours
        self.preparation = preparation
        self.factor_names = factor_names
        self.unit = unit
        self.edges = edges
        self.networks = networks
        self.connections = connections
        self.atlas = atlas
        self.atlas_names = atlas_names

    @property
    def population(self) -> Any:
        """The controls' population of voxels or None, for a reader's ``reference``."""
        # NotFittedError is an AttributeError, so an unfitted model lacks this property.
        check_is_fitted(self)
        return self._setup.data_type.voxel_population

    def fit(
        self,
        controls: Any,
        covariates: Any = None,
        groups: Any = None,
        *,
        subjects: Any = None,
        exclude: Any = None,
    ) -> Self:
        """Estimate the norm, and the null distribution from the held-out controls.

        Parameters
        ----------
        controls : population, or array-like of shape [n_samples, *space.shape]
            What a reader returns, or points of ``space``.
        covariates, groups, subjects, exclude : optional
            As in :func:`compare_groups`. ``groups`` are sites or scanners. The scans of
            one subject are held out together, and count as one control.

        Returns
        -------
        self

        Raises
        ------
        ValueError
            If there are too few controls for a p-value of 0.05, which takes 19.
        """
        samples = self._add_neighbours_as_grid(gather_samples(controls, self.space))
        data_type = make_data_type(
            samples,
            factor_names=self.factor_names,
            length_unit=self.unit,
            edges=self.edges,
            networks=self.networks,
            connections=self.connections,
            atlas=self.atlas,
            atlas_names=self.atlas_names,
        )
        user_variables = {
            "covariates": covariates,
            "groups": groups,
            "subjects": subjects,
        }
        variables = match_variables(
            index_by_sample_names(user_variables, samples),
            n_samples=len(samples.points),
            names=samples.names,
            label_table=samples.label_table,
            exclude=exclude,
        )
        raw_points = _select_points(samples.points, variables)

        with use_block_threads(), collect_notes(variables.names) as notes:
            design = _make_control_design(raw_points, variables)
            n_subjects = int(design.individuals.max()) + 1
            _validate_control_count(n_subjects, n_subjects)
            preparation = self.preparation
            if preparation is None:
                preparation = make_preparation(samples)
            points, preparation = fit_preparation_and_data_type(
                raw_points, preparation, data_type
            )
            norm = Norm(
                data_type.space,
                points,
                covariates=variables.covariates,
                groups=variables.groups,
                subjects=design.individuals,
            )
            warn_about_strays(norm.stray_indices)
            _validate_control_count(len(norm.held_out_subjects), n_subjects)
            neighbours = data_type.grid if self.neighbours is None else self.neighbours
            deviation_test = DeviationTest(
                norm, points, neighbours=neighbours, connections=self.connections
            )
            typicality_scorer = TypicalityScorer(norm)
        emit_notes(notes)

        self._norm = norm
        self._deviation_test = deviation_test
        self._typicality_scorer = typicality_scorer
        self._setup = ControlSetup(
            data_type=data_type,
            variables=variables,
            input_description=describe_input(variables, design),
            preparation=preparation,
            used_indices=norm.used_indices,
            stray_indices=norm.stray_indices,
            n_controls=len(norm.held_out_subjects),
            has_repeated_scans=n_subjects < len(points),
            pools_variances=deviation_test.pools_variances,
            notes=[*samples.notes, *format_notes(notes)],
        )
        self.space_ = norm.space
        self.n_controls_ = self._setup.n_controls
        self.strays_ = variables.sample_indices[norm.stray_indices]
        return self

    def score_samples(
        self, X: Any, covariates: Any = None, groups: Any = None
    ) -> Array:
        """Compute each sample's typicality: the proportion of controls farther out.

        The distance is a regularised Mahalanobis distance over all the coordinates, so
        it suits diffuse differences, mirror images and misnumbered landmarks.

        Parameters
        ----------
        X : population, or array-like of shape [n_samples, *space.shape]
            The new samples, or a single point.
        covariates, groups : optional
            As in `fit`, or one value for all the samples. The samples of a site that
            has no controls are centred on their own mean, with a warning.

        Returns
        -------
        typicalities : ndarray, shape=[n_samples]
            From 0 to 1. It is at most 0.05 for about 5% of new controls.
        """
        samples = self._read_new_samples(X, covariates, groups, exclude=None)
        with use_block_threads(), collect_notes(samples.variables.names) as notes:
            for group_name, members in self._find_new_groups(samples.variables).items():
                _warn_about_new_group(group_name, members)
            prediction = self._predict_norm(
                self._prepare_points(samples.points), samples.variables
            )
        emit_notes(notes)
        return self._typicality_scorer.score_errors(prediction.errors)

    def compute_deviations(
        self, X: Any, covariates: Any = None, groups: Any = None, *, exclude: Any = None
    ) -> Deviations:
        """Test each new sample, and each of its factors, against the controls.

        A sample's result does not depend on the other samples in `X`.

        Parameters
        ----------
        X, covariates, groups
            As in `score_samples`, but each site must have controls.
        exclude : list, optional
            The samples to skip, by name or, if they have no names, by index.

        Returns
        -------
        result : Deviations
            The p-values and maps, with ``summary()`` and ``save("deviations.html")``.
        """
        samples = self._read_new_samples(X, covariates, groups, exclude)
        variables = samples.variables
        with use_block_threads(), collect_notes(variables.names) as notes:
            for group_name, members in self._find_new_groups(variables).items():
                raise _make_new_group_error(group_name, members, self._norm.group_names)
            points = self._prepare_points(samples.points)
            prediction = self._predict_norm(points, variables)
            maps = self._deviation_test.test_samples(
                points,
                prediction,
                covariates=variables.covariates,
                groups=variables.groups,
            )
        emit_notes(notes)

        tangent_space = self._norm.tangent_space
        expected_rows = tangent_space.exp(prediction.expected_coordinates)
        return Deviations(
            **vars(maps),
            names=variables.names,
            variable_table=tabulate_variables(variables),
            typicalities=self._typicality_scorer.score_errors(prediction.errors),
            points=np.array(points),
            expected_points=tangent_space.operations.decode_rows(expected_rows),
            notes=[*samples.notes, *format_notes(notes)],
            controls=self._setup,
        )

    def _add_neighbours_as_grid(self, samples: StudySamples) -> StudySamples:
        """Let an array of points use the grid in `neighbours`, as a population does."""
        if samples.grid is not None:
            return samples
        if isinstance(self.neighbours, TensorPopulation) and samples.points.ndim == 4:
            space = self.neighbours.space if samples.space is None else samples.space
            return replace(samples, grid=self.neighbours, space=space)
        grid = getattr(self.neighbours, "grid", self.neighbours)
        if isinstance(grid, MedialGrid) and samples.space is not None:
            return replace(samples, grid=grid)
        return samples

    def _read_new_samples(
        self, X: Any, covariates: Any, groups: Any, exclude: Any
    ) -> _NewSamples:
        check_is_fitted(self)
        data_type = self._setup.data_type
        samples = gather_new_samples(X, data_type)
        points = data_type.match_new_points(
            samples.points, samples.factor_names, samples.grid
        )
        control_variables = self._setup.variables
        _validate_presence("covariates", covariates, control_variables.covariates)
        _validate_presence("groups", groups, control_variables.groups)
        user_variables = {
            "covariates": broadcast_covariates(
                covariates, samples, control_variables.covariates
            ),
            "groups": broadcast_group(groups, samples),
        }
        variables = match_variables(
            index_by_sample_names(user_variables, samples),
            n_samples=len(points),
            names=samples.names,
            label_table=samples.label_table,
            exclude=exclude,
        )
        return _NewSamples(
            points=_select_points(points, variables),
            variables=variables,
            notes=samples.notes,
        )

    def _find_new_groups(self, variables: StudyVariables) -> dict[Any, Array]:
        """Return the indices of the samples of each group that has no controls."""
        if variables.groups is None:
            return {}
        return {
            group_name: np.flatnonzero(variables.groups == group_name)
            for group_name in dict.fromkeys(variables.groups.tolist())
            if group_name not in self._norm.group_names
        }

    def _prepare_points(self, points: Array) -> Array:
        preparation = self._setup.preparation
        return points if preparation is None else preparation.transform(points)

    def _predict_norm(self, points: Array, variables: StudyVariables) -> NormPrediction:
        return self._norm.predict(
            points, covariates=variables.covariates, groups=variables.groups
        )


def _make_control_design(points: Array, variables: StudyVariables) -> StudyDesign:
    """Validate the controls' variables, and find the samples that share a subject."""
    return StudyDesign(
        points,
        np.zeros(len(points), dtype=int),
        **variables.get_design_arguments(),
        names=variables.names.tolist(),
        has_classes=False,
    )


def _select_points(points: Array, variables: StudyVariables) -> Array:
    # Indexing copies the points, so it is skipped if all of them take part.
    if len(variables.sample_indices) == len(points):
        return points
    return points[variables.sample_indices]


def _validate_presence(name: str, values: Any, control_values: Any) -> None:
    """Raise ValueError if only the new samples, or only the controls, have `name`."""
    if values is None and control_values is not None:
        raise ValueError(
            f"{name} must be given for the new samples, since fit had {name} for the "
            "controls."
        )
    if values is not None and control_values is None:
        raise ValueError(
            f"{name} cannot be adjusted for, since fit had no {name} for the controls. "
            "Pass them to fit too."
        )


def _validate_control_count(n_usable: int, n_subjects: int) -> None:
    """Raise ValueError if no p-value could be as small as `ALPHA`."""
    n_required = count_required_controls(ALPHA)
    if n_usable >= n_required:
        return
    cause = f"controls has {n_subjects} subjects"
    if n_usable < n_subjects:
        cause += (
            f", of which {n_usable} can be predicted from the others. The remainder "
            "are strays, duplicates, or alone in their site or category, or there are "
            "too many covariates"
        )
    hint = f" Add {n_required - n_usable} or more." if n_usable else ""
    raise ValueError(
        f"{cause}. At least {n_required} controls are needed to reach p = {ALPHA}, "
        f"since the smallest p-value is 1 / (controls + 1).{hint}"
    )


def _make_new_group_error(
    group_name: Any, members: Array, known_names: list
) -> SampleError:
    return SampleError(
        "groups, ",
        members,
        f": the site {format_value(group_name)} has no controls, so its effect cannot "
        f"be told from a deviation. The controls' sites are {known_names}. Correct the "
        "name, or add a few controls from that site to fit.",
    )


def _warn_about_new_group(group_name: Any, members: Array) -> None:
    if len(members) > 1:
        consequence = (
            "its samples are centred on their own mean. That removes any deviation "
            "which they share."
        )
    else:
        consequence = (
            "its only sample is compared with the average site. The site's effect then "
            "counts as a deviation."
        )
    cause = f": the site {format_value(group_name)} has no controls, so {consequence}"
    emit_warning(NewGroupWarning("groups, ", members, cause))
