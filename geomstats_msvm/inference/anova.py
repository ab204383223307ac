"""The test of means, applied to each term of a formula."""

from collections.abc import Iterator, Mapping
from copy import copy
from typing import Any, NamedTuple

import pandas as pd

from geomstats_msvm._typing import Array, Seed
from geomstats_msvm.design.nesting import FormulaModel, parse_formula
from geomstats_msvm.design.partitions import count_levels
from geomstats_msvm.design.rows import align_rows
from geomstats_msvm.design.strata import NestedDesign
from geomstats_msvm.design.study_design import StudyDesign
from geomstats_msvm.design.validation import validate_samples
from geomstats_msvm.inference.mean import DEFAULT_N_FLIPS, MeanTester, MeanTestResult
from geomstats_msvm.inference.models import get_classifier_space, get_input_space
from geomstats_msvm.inference.populations import (
    extract_samples,
    is_population,
    make_preparation,
)
from geomstats_msvm.inference.preparation import extract_space_and_points
from geomstats_msvm.inference.screened_samples import ScreenedSamples

# The test of a random term has a contrast for each unit, so each sign flip is slow.
_DEFAULT_N_UNIT_FLIPS = 999
_TABLE_COLUMNS = [
    "df",
    "explained_variance",
    "F",
    "p_value",
    "sampling_unit",
    "n_units",
]


class Anova(Mapping[str, MeanTestResult]):
    """The result of :func:`manifold_anova`: a `MeanTestResult` for each term."""

    def __init__(self, results: dict[str, MeanTestResult]) -> None:
        self._results = results

    @property
    def table(self) -> pd.DataFrame:
        """Each term's ``df``, ``explained_variance``, ``F`` and ``p_value``.

        ``sampling_unit`` and ``n_units`` are the name and the number of the independent
        units over which the term is tested. ``corrected_explained_variance`` excludes
        the fraction that chance explains; ``corrected_low`` and ``corrected_high`` are
        the limits of its 95% interval.
        """
        columns = {
            name: [getattr(result, name) for result in self._results.values()]
            for name in _TABLE_COLUMNS
        }
        estimates = [
            result.corrected_explained_variance for result in self._results.values()
        ]
        columns["corrected_explained_variance"] = [
            estimate.value for estimate in estimates
        ]
        columns["corrected_low"] = [estimate.low for estimate in estimates]
        columns["corrected_high"] = [estimate.high for estimate in estimates]
        return pd.DataFrame(columns, index=pd.Index(self, name="term"))

    def __getitem__(self, term: str) -> MeanTestResult:
        """Return a term's result. An interaction's variables may be in any order."""
        if term in self._results:
            return self._results[term]
        for term_name, result in self._results.items():
            if _normalise_term_name(term_name) == _normalise_term_name(term):
                return result
        raise KeyError(f"The terms are {list(self)}, and not {term!r}.")

    def __iter__(self) -> Iterator[str]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def __repr__(self) -> str:
        return self.table.to_string(float_format="{:.3g}".format)


class _AnovaData(NamedTuple):
    """The prepared samples, with the columns that a formula may use in their order."""

    space: Any
    points: Any
    names: list[str] | None
    columns: dict[str, Any]
    subjects: Any
    n_timepoints: Any


def manifold_anova(
    space: Any,
    X: Any,
    formula: str,
    table: Any = None,
    n_permutations: int | None = None,
    *,
    subjects: Any = None,
    neighbours: Any = None,
    regions: Any = None,
    kind: str = "correlation",
    n_timepoints: Any = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
    verbose: bool = True,
) -> Anova:
    """Run :func:`mean_test` for each term of a formula.

    Each term is adjusted for the others that do not contain it, as with sums of squares
    of type II. The order of the terms therefore does not matter.

    ``"diet / tank"``, ``"diet + (1 | tank)"`` and ``subjects="tank"`` all make tanks
    the sampling units. A term that is constant within units is tested on their means,
    and any other within them. In a balanced design, F is then the classical ratio of
    mean squares, such as that of the diets to that of the tanks within diets.

    Parameters
    ----------
    space
        As in :func:`mean_test`. For the result of a reader, None selects its space.
    X : array-like, shape=[n_samples, ...], or the result of a reader
        The result of a reader is aligned or superimposed as in :func:`compare_groups`.
    formula : str
        In formulaic's notation, such as ``"species * site + log(size)"``. Text is
        categorical, and so are a few repeated integers; write ``I(dose)`` for their
        slope. Put a name with spaces between backticks. A formula is Python code, so
        use only one that you trust. Column names and labels are never evaluated.
    table : pandas.DataFrame or dict, optional
        The formula's columns. If the samples have names, the rows of pandas objects are
        matched to them. The formula may also use the labels that a reader found.
    subjects : array-like or str, optional
        Which samples come from one sampling unit, such as an individual or a tank, or
        the name of that column.
    n_timepoints : int, array-like or str, optional
        As in :func:`mean_test`, or the name of that column.
    n_permutations : int, optional
        As in :func:`mean_test`, but the default for a random term is 999.
    neighbours, regions, kind, random_state, n_jobs, verbose
        As in :func:`mean_test`.

    Returns
    -------
    anova : Anova
        ``anova.table`` lists the terms, and ``anova["species:site"]`` is the result of
        one term.

    Raises
    ------
    ValueError
        If a term cannot be tested, or the formula has crossed random effects or a
        random slope.

    Examples
    --------
    >>> import numpy as np
    >>> table = {"arm": np.repeat(["drug", "placebo"], 20), "age": np.arange(40) % 17}
    >>> X = np.random.default_rng(0).normal(size=(40, 30)) + table["age"][:, None] / 9
    >>> anova = manifold_anova(None, X, "arm * I(age)", table, random_state=0)
    >>> (anova.table.p_value < 0.05).to_dict()
    {'arm': False, 'I(age)': True, 'arm:I(age)': False}
    """
    if not isinstance(formula, str) or not (table is None or hasattr(table, "keys")):
        raise ValueError(
            "formula must be text, such as 'species * site + size', and table must be "
            "a pandas table or a dict that holds those columns."
        )
    data = _gather_data(space, X, table, subjects=subjects, n_timepoints=n_timepoints)
    model = parse_formula(formula, data.columns, len(data.points))
    design = _build_design(data, model)
    nested_design = NestedDesign(model, design, _get_subject_name(subjects))
    point_space, points = extract_space_and_points(data.space, design)
    screened_samples = ScreenedSamples(
        point_space, points, design, n_timepoints=data.n_timepoints
    )

    # Building all the terms first reports an untestable one before any test runs.
    effect_terms = nested_design.build_terms(screened_samples.excluded_indices)
    tester = MeanTester(
        design=design,
        screened_samples=screened_samples,
        n_permutations=DEFAULT_N_FLIPS if n_permutations is None else n_permutations,
        is_count_fixed=n_permutations is not None,
        random_state=random_state,
        n_jobs=n_jobs,
        verbose=verbose,
        neighbours=neighbours,
        regions=regions,
        kind=kind,
    )
    # A shallow copy shares the arrays that the tester derived from the samples.
    unit_tester = copy(tester)
    unit_tester.n_permutations = n_permutations or _DEFAULT_N_UNIT_FLIPS
    unit_tester.is_count_fixed = True
    results = {}
    for effect, term in effect_terms:
        term_tester = unit_tester if effect.is_random else tester
        results[effect.name] = term_tester.test_term(effect, term)
    return Anova(results)


def _gather_data(
    space: Any, X: Any, table: Any, *, subjects: Any, n_timepoints: Any
) -> _AnovaData:
    """Extract and prepare the points, and match the other arguments to them."""
    names = None
    columns = {}
    if is_population(X):
        is_model = hasattr(space, "fit")
        samples = extract_samples(X, get_classifier_space(space) if is_model else space)
        space = space if is_model else samples.space
        names = samples.names
        if samples.label_table is not None:
            columns = _get_columns(samples.label_table)
        preparation = make_preparation(samples)
        X = samples.points
        if preparation != "passthrough":
            X = preparation.fit_transform(X)
    X = validate_samples(X, get_input_space(space))

    if isinstance(table, pd.Series):
        table = table.to_frame()
    if isinstance(subjects, str) and subjects in columns:
        # A table with a row for each subject is matched through these labels.
        is_overridden = table is not None and subjects in table
        subjects = subjects if is_overridden else columns[subjects]
    arguments = {"table": table, "subjects": subjects, "n_timepoints": n_timepoints}
    aligned_arguments, sample_names = align_rows(X, arguments, names=names)
    table, subjects, n_timepoints = aligned_arguments.values()
    if table is not None:
        columns |= _get_columns(table)
    return _AnovaData(
        space=space,
        points=X,
        names=sample_names,
        columns=columns,
        subjects=_resolve_column("subjects", subjects, columns),
        n_timepoints=_resolve_column("n_timepoints", n_timepoints, columns),
    )


def _resolve_column(argument_name: str, value: Any, columns: dict[str, Any]) -> Any:
    """Return the column that `value` names, or `value` itself if it is not text."""
    if not isinstance(value, str):
        return value
    if value not in columns:
        raise ValueError(
            f"{argument_name} names {value!r}, but table has {list(columns)}."
        )
    return columns[value]


def _get_columns(table: Any) -> dict[str, Any]:
    """Return a table's columns without their index, by their names as text."""
    if isinstance(table, pd.DataFrame) and table.columns.has_duplicates:
        duplicate_name = table.columns[table.columns.duplicated()][0]
        raise ValueError(f"table has two columns named {duplicate_name!r}.")
    return {
        str(name): getattr(column, "array", column) for name, column in table.items()
    }


def _build_design(data: _AnovaData, model: FormulaModel) -> StudyDesign:
    """Build the design, whose classes are the samples that the screening compares."""
    subjects: Array | None = data.subjects
    has_shared_names = data.names is not None and len(set(data.names)) < len(data.names)
    if subjects is None and model.unit_terms and not has_shared_names:
        # The formula states the units, so the design need not ask for them.
        subjects = max((term.levels for term in model.unit_terms), key=count_levels)
    return StudyDesign(
        data.points,
        model.factorize_categories(),
        subjects=subjects,
        names=data.names,
        has_classes=False,
    )


def _get_subject_name(subjects: Any) -> str:
    """Return the name of the column of subjects, or "subject" if it has none."""
    name = getattr(subjects, "name", subjects)
    return name if isinstance(name, str) else "subject"


def _normalise_term_name(name: str) -> list[str]:
    """Return a key that ignores spaces, backticks and the order of an interaction."""
    return sorted(str(name).replace(" ", "").replace("`", "").split(":"))
