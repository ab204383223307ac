"""Run a complete comparison of classes in one call."""

from typing import Any

from geomstats_msvm._typing import Seed, Space
from geomstats_msvm.inference.dispersion import DispersionTester
from geomstats_msvm.inference.models import get_classifier_space
from geomstats_msvm.inference.populations import make_preparation
from geomstats_msvm.study.axes import compute_principal_axes
from geomstats_msvm.study.classification import (
    cross_validate_classifiers,
    fit_calibrator,
    fit_classifiers,
    make_classifier,
    make_kernel_pipeline,
    make_study_pipeline,
)
from geomstats_msvm.study.comparison import GroupComparison
from geomstats_msvm.study.notes import collect_notes, emit_notes, format_notes
from geomstats_msvm.study.options import validate_options
from geomstats_msvm.study.results import ComparisonSetup
from geomstats_msvm.study.samples import gather_samples, make_data_type
from geomstats_msvm.study.screening_step import screen_study
from geomstats_msvm.study.steps import (
    make_stage_bar,
    resolve_seed,
    start_stage,
)
from geomstats_msvm.study.terms import run_term_tests
from geomstats_msvm.study.variables import build_class_design, match_class_variables

_N_STAGES = 4


def compare_groups(
    data: Any,
    y: Any = None,
    space: Space | None = None,
    covariates: Any = None,
    subjects: Any = None,
    groups: Any = None,
    random_state: Seed = 0,
    *,
    by: Any = None,
    classes: Any = None,
    exclude: Any = None,
    model: Any = None,
    preparation: Any = None,
    factor_names: Any = None,
    unit: str = "model units",
    edges: Any = None,
    networks: Any = None,
    connections: str = "correlation",
    n_timepoints: Any = None,
    atlas: Any = None,
    atlas_names: Any = None,
    correction: str = "fwer",
    n_permutations: int | None = None,
    n_jobs: int | None = None,
    verbose: bool = True,
) -> GroupComparison:
    """Test whether and where the classes differ, and estimate the accuracy.

    This prepares the samples, screens them, runs :func:`mean_test` for the classes and
    for each other term, compares the classes' dispersions, and estimates the
    performance of three classifiers. Every result is adjusted for the covariates,
    groups and subjects.

    A pandas ``y``, ``covariates``, ``subjects`` or ``groups`` is matched by name if the
    data have names, as those from files do, and otherwise by position. Each may also
    name a column of ``data.labels``. A list or an array is in the samples' order.

    Parameters
    ----------
    data : population, or array-like of shape [n_samples, *space.shape]
        What :func:`read_landmarks`, :func:`read_medial_population`,
        :func:`read_tensor_population` or :func:`read_scalar_population` returns, or
        points of ``space``.
    y : array-like, pandas.Series, dict or str, optional
        The labels, of two or more classes. By default, those in ``data.labels``.
    space : Manifold or class, optional
        By default, Kendall's shape space for landmarks, `SRepSpace` for medial models,
        a tensor population's own space, and Euclidean space for a matrix.
    covariates, subjects, groups : array-like, pandas object, dict or str, optional
        As in :func:`mean_test`, or by name as above. A list of names picks covariates.
        The ``groups`` are blocks such as sites, not the classes that are compared.
    random_state : int or numpy.random.Generator, optional
        The seed of the folds and permutations, which the report states.
    by : array-like, pandas.Series, dict or str, optional
        A second variable, such as site, sex, visit or size. The study adjusts for it,
        tests its interaction with the classes, and shows the difference at each level.
    classes : list of labels, optional
        Compare only these classes. Changes are reported from an earlier to a later one.
    exclude : list, optional
        The samples to exclude, by name or, if they have no names, by index.
    model : estimator, optional
        The classifier that predicts, and whose accuracy and separating geodesic are
        reported. By default `KernelDiscriminant` predicts, and `ManifoldDWD` gives the
        geodesic. If its ``space`` is None, it gets that of the study.
    preparation : transformer or "passthrough", optional
        A step that uses no labels and returns points of ``space``. By default it is
        `MedialAlignment` for medial models and `LandmarkPreparation` for landmarks.
    factor_names : sequence, optional
        A name for each channel, landmark or column, for the tables and figures.
    unit : str
        The unit of length in figures of medial models, whose files do not record it.
    edges : array-like of shape [n_edges, 2], or str, optional
        The landmarks to join, as in
        :func:`~geomstats_msvm.visualization.plot_landmarks`.
    networks : array-like, shape=[n_channels], optional
        The network of each channel. It orders the figures, and each pair of networks is
        tested, as with ``regions`` in :func:`mean_test`.
    connections : {"correlation", "partial correlation"}
        The entries that are tested for covariances, as ``kind`` in :func:`mean_test`.
    n_timepoints : array-like, pandas.Series, dict or str, optional
        As in :func:`mean_test`, or by name as above.
    atlas : path-like or nibabel image, optional
        An image of integer labels, by which the findings in voxels name their regions.
    atlas_names : dict, optional
        The regions' names by label, as ``names`` in :func:`read_atlas`.
    correction : {"fwer", "fdr"}
        Whether the p-values of each factor (landmark, voxel or column) control the
        family-wise error rate or the false discovery rate.
    n_permutations : int, optional
        The number of random sign flips. By default 9,999, or 999 if the data hold more
        than 200,000 numbers. Ten times as many are used if a p-value is then within
        its Monte Carlo error of 0.05.
    n_jobs : int, optional
        The number of joblib workers. It does not change the result.
    verbose : bool
        Whether to show a progress bar.

    Returns
    -------
    study : GroupComparison
        It holds each step's result, and has ``summary()`` and ``save("report.html")``.

    Examples
    --------
    >>> from geomstats_msvm import make_tensor_fields
    >>> population, y, _ = make_tensor_fields(shape=(8, 8, 4), random_state=0)
    >>> study = compare_groups(population, y, n_permutations=99, verbose=False)
    >>> study.finding
    'The classes 0 and 1 differ (p < 0.01).'
    """
    if space is None and model is not None:
        space = get_classifier_space(model)

    # Extract the points, and choose the steps that suit their data type.
    samples = gather_samples(data, space)
    validate_options(
        n_samples=len(samples.points),
        n_permutations=n_permutations,
        correction=correction,
        random_state=random_state,
        n_jobs=n_jobs,
        preparation=preparation,
        model=model,
    )
    seed = resolve_seed(random_state)
    data_type = make_data_type(
        samples,
        factor_names=factor_names,
        length_unit=unit,
        edges=edges,
        networks=networks,
        connections=connections,
        atlas=atlas,
        atlas_names=atlas_names,
    )
    if preparation is None:
        preparation = make_preparation(samples)
    classifier = make_classifier(model, samples.space)

    # Match the labels and other variables to the samples, and build the design.
    variables = match_class_variables(
        samples,
        y=y,
        covariates=covariates,
        subjects=subjects,
        groups=groups,
        by=by,
        classes=classes,
        exclude=exclude,
        n_timepoints=n_timepoints,
    )
    with collect_notes(variables.names) as design_notes:
        design, variables, by_name = build_class_design(samples.points, variables)
    class_order = design.classes.tolist() if classes is None else classes
    class_order = list(dict.fromkeys(class_order))

    progress_bar = make_stage_bar(_N_STAGES, verbose=verbose)
    with progress_bar, collect_notes(variables.names) as analysis_notes:
        start_stage(progress_bar, "Screening")
        setup, mean_tester = screen_study(
            design,
            variables,
            data_type=data_type,
            preparation=preparation,
            correction=correction,
            n_permutations=n_permutations,
            seed=seed,
            n_jobs=n_jobs,
        )
        screened_samples = mean_tester.screened_samples
        principal_axes = compute_principal_axes(screened_samples.point_set)

        start_stage(progress_bar, "Testing the means")
        term_tests = run_term_tests(mean_tester, by_name, variables.groups)
        dispersion = DispersionTester(design, screened_samples).test_classes(
            mean_tester.n_permutations,
            is_count_fixed=mean_tester.is_count_fixed,
            random_state=seed,
        )
        # Each of these is as large as the data, and the fits need the memory.
        del screened_samples, mean_tester

        start_stage(progress_bar, "Cross-validating")
        pipeline = make_study_pipeline(preparation, classifier, samples.space, design)
        held_out = cross_validate_classifiers(
            pipeline,
            samples.space,
            design,
            positive_class=class_order[-1],
            seed=seed,
            n_jobs=n_jobs,
        )

        start_stage(progress_bar, "Fitting the classifier")
        fitted = fit_classifiers(pipeline, samples.space, design, variables)
        if model is None:
            predictor = make_kernel_pipeline(fitted)
            performance, calibrator = held_out.kernel, None
        else:
            predictor, performance = fitted.model, held_out.model
            calibrator = fit_calibrator(predictor, design, held_out.model_scores)

    notes = design_notes + analysis_notes
    emit_notes(notes)
    return GroupComparison(
        anova=term_tests.anova,
        interaction=term_tests.interaction,
        dispersion=dispersion,
        axes=principal_axes,
        predictor=predictor,
        performance=performance,
        calibrator=calibrator,
        model=fitted.model,
        kernel=fitted.kernel,
        model_performance=held_out.model,
        kernel_performance=held_out.kernel,
        baseline=held_out.nearest_mean,
        setup=ComparisonSetup(**vars(setup), class_order=class_order),
        notes=[*samples.notes, *format_notes(notes)],
    )
