"""The values of a formula's factors: columns of the table, or Python expressions.

As in formulaic, a *factor* is one operand of a term, such as ``sex`` or ``log(size)``.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from formulaic import ModelSpec
from formulaic.materializers import FactorValues
from formulaic.parser.types import Factor
from formulaic.transforms import TRANSFORMS
from formulaic.utils.layered_mapping import LayeredMapping
from formulaic.utils.stateful_transforms import stateful_eval
from formulaic.utils.variables import Variable, get_required_variables
from pandas.api.types import infer_dtype, is_numeric_dtype

from geomstats_msvm._typing import Array
from geomstats_msvm.design.covariates import is_categorical, read_covariates
from geomstats_msvm.design.formula import factorize_levels
from geomstats_msvm.design.formula_parser import ParsedTerm, make_formula_error
from geomstats_msvm.design.labels import encode_categories
from geomstats_msvm.design.partitions import (
    count_levels,
    has_replicates,
    is_consecutive,
    is_nested_in,
)
from geomstats_msvm.exceptions import SampleError


@dataclass(frozen=True, eq=False)
class EvaluatedFactor:
    """One factor of a formula, with its value for each sample.

    Attributes
    ----------
    name : str
        The factor as it appears in the name of a term.
    variables : pandas.DataFrame
        The values that label its levels. For ``log(size)``, they are the sizes.
    slope_columns : ndarray, shape=[n_samples, n_columns], or None
        The regressors, or None if the factor is categorical.
    is_implicit_slope : bool
        Whether it is a numeric column that the formula does not declare as a slope.
    """

    name: str
    variables: pd.DataFrame
    slope_columns: Array | None = None
    is_implicit_slope: bool = False

    @property
    def is_categorical(self) -> bool:
        """Whether the factor has categories rather than slopes."""
        return self.slope_columns is None

    @cached_property
    def levels(self) -> Array:
        """A level index for each sample, in order of first appearance."""
        if self.slope_columns is None:
            return factorize_levels(self.variables)
        return factorize_levels(pd.DataFrame(self.slope_columns))

    @cached_property
    def key(self) -> bytes:
        """A value that is equal for any two spellings of the same factor."""
        values = self.levels if self.slope_columns is None else self.slope_columns
        return values.tobytes()

    def convert_to_categories(self) -> Self:
        """Return the factor with a category for each of its distinct values."""
        return type(self)(name=self.name, variables=self.variables.astype("category"))


class _ColumnRecorder(Mapping[str, pd.Series]):
    """The columns that an expression may use. Each is validated when it is read."""

    def __init__(self, table: Mapping[str, Any], n_samples: int) -> None:
        self._table = table
        self._n_samples = n_samples
        self.used_columns: dict[str, pd.Series] = {}

    def __getitem__(self, name: str) -> pd.Series:
        if name not in self.used_columns:
            column = _read_labels_or_numbers(name, self._table[name], self._n_samples)
            self.used_columns[name] = column
        # An expression could modify the series in place.
        return self.used_columns[name].copy()

    def __contains__(self, name: object) -> bool:
        return name in self._table

    def __iter__(self) -> Iterator[str]:
        return iter(self._table)

    def __len__(self) -> int:
        return len(self._table)


def evaluate_factors(
    formula: str, terms: list[ParsedTerm], table: Mapping[str, Any], n_samples: int
) -> list[tuple[EvaluatedFactor, ...]]:
    """Evaluate the factors of each term. Those of a random term are categorical."""
    expressions = {}
    for factor in dict.fromkeys(factor for term in terms for factor in term.factors):
        if factor.eval_method is Factor.EvalMethod.PYTHON:
            expressions[factor] = _evaluate_expression(
                formula, factor, table, n_samples
            )
        elif factor.expr not in table:
            cause = f"There is no column {factor.expr!r}."
            raise make_formula_error(formula, list(table), cause)

    fixed_terms = [term.factors for term in terms if not term.is_random]
    fixed_factors = _read_fixed_factors(fixed_terms, expressions, table, n_samples)

    def get_unit_factor(factor: Factor) -> EvaluatedFactor:
        if factor in expressions:
            return expressions[factor].factor.convert_to_categories()
        column = _read_categories(factor.expr, table[factor.expr], n_samples)
        return _build_column_factor(factor, column)

    return [
        tuple(
            get_unit_factor(factor) if term.is_random else fixed_factors[factor]
            for factor in term.factors
        )
        for term in terms
    ]


@dataclass(frozen=True)
class _Expression:
    """An evaluated Python expression, and the names of the columns that it read."""

    factor: EvaluatedFactor
    column_names: list[str]


def _read_fixed_factors(
    terms: list[tuple[Factor, ...]],
    expressions: dict[Factor, _Expression],
    table: Mapping[str, Any],
    n_samples: int,
) -> dict[Factor, EvaluatedFactor]:
    """Read each column that is a factor of `terms`, as categories or as a slope."""
    # The categories of dose would determine I(dose**2), so dose is a slope beside it.
    slope_names = {
        expression.column_names[0]
        for expression in expressions.values()
        if len(expression.column_names) == 1 and not _is_recoding(expression)
    }
    parent_factors = _find_parent_factors(terms)
    factors = {}
    for factor in dict.fromkeys(factor for term in terms for factor in term):
        if factor in expressions:
            factors[factor] = expressions[factor].factor
            continue
        name = factor.expr
        has_slope_dtype = isinstance(
            getattr(table[name], "dtype", None), pd.Float64Dtype
        )
        is_slope = name in slope_names or has_slope_dtype
        if factor not in parent_factors:
            column = _read_column(name, table[name], n_samples, is_slope=is_slope)
        else:
            # The loop below decides whether nested integers are units.
            column = _read_labels_or_numbers(name, table[name], n_samples)
        factors[factor] = _build_column_factor(factor, column, is_slope=is_slope)

    categorical_factors = [value for value in factors.values() if value.is_categorical]
    for factor, evaluated_factor in list(factors.items()):
        if not evaluated_factor.is_implicit_slope:
            continue
        parents = [factors[parent] for parent in parent_factors.get(factor, ())]
        if _is_unit_number(evaluated_factor, parents, categorical_factors):
            column = evaluated_factor.variables[factor.expr].astype(int)
            factors[factor] = _build_column_factor(factor, column.astype("category"))
    return factors


def _is_recoding(expression: _Expression) -> bool:
    """Return whether an expression has a category for each value of its one column."""
    factor = expression.factor
    return factor.is_categorical and list(factor.variables) == expression.column_names


def _find_parent_factors(terms: list[tuple[Factor, ...]]) -> dict[Factor, set[Factor]]:
    """Map each factor that is nested, as b is in ``a / b``, to its parent factors."""
    factor_sets = [set(term) for term in terms]
    parent_factors: dict[Factor, set[Factor]] = {}
    for factor_set in factor_sets:
        for factor in factor_set:
            if {factor} not in factor_sets and factor_set - {factor} in factor_sets:
                parent_factors.setdefault(factor, factor_set - {factor})
    return parent_factors


def _is_unit_number(
    factor: EvaluatedFactor,
    parents: list[EvaluatedFactor],
    categorical_factors: list[EvaluatedFactor],
) -> bool:
    """Return whether a numeric column numbers units, such as tanks or specimens.

    `parents` are the factors in which the formula nests it. Raise ValueError if it may
    equally be a measurement.
    """
    values = factor.variables.iloc[:, 0].to_numpy()
    cell_variables = [factor.variables] + [parent.variables for parent in parents]
    cells = factorize_levels(pd.concat(cell_variables, axis=1))
    if np.any(values % 1) or count_levels(cells) == len(cells):
        return False

    counts_up = values.min() in (0, 1) and is_consecutive(values)
    if not parents:
        return counts_up and any(
            is_nested_in(factor.levels, other.levels) for other in categorical_factors
        )
    has_unique_labels = count_levels(cells) == count_levels(factor.levels)
    if not has_replicates(cells):
        # Most families may have a single member.
        return counts_up and has_unique_labels
    if counts_up or has_unique_labels:
        return True
    raise ValueError(
        f"table: column {factor.name!r} holds repeated integers, and formula nests it "
        f"in {parents[0].name!r}. Write 'C({factor.name})' if they number units, such "
        f"as tanks, or 'I({factor.name})' for a slope."
    )


def _read_labels_or_numbers(name: str, values: Any, n_samples: int) -> pd.Series:
    """Read text as labels and numbers as floats, however few or many are distinct."""
    if np.iterable(values) and infer_dtype(values) in ("string", "categorical"):
        return _read_categories(name, values, n_samples)
    return _read_column(name, values, n_samples, is_slope=True)


def _read_column(
    name: str, values: Any, n_samples: int, *, is_slope: bool
) -> pd.Series:
    """Read a column by the rules for covariates. If `is_slope`, numbers stay so."""
    table = read_covariates(
        {name: values},
        n_samples,
        argument_name="table",
        numeric_columns=[name] if is_slope else [],
    )
    return table[name]


def _read_categories(name: str, values: Any, n_samples: int) -> pd.Series:
    """Read a column of labels, of which there may be as many as there are samples."""
    labels = encode_categories(values, f"table: column {name!r}", n_samples)
    categories = pd.Index(labels.categories, tupleize_cols=False)
    return pd.Series(pd.Categorical.from_codes(labels.indices, categories), name=name)


def _build_column_factor(
    factor: Factor, column: pd.Series, *, is_slope: bool = False
) -> EvaluatedFactor:
    """Build the factor of a validated column. A column of two values is categorical.

    `is_slope` says whether the formula or the column's dtype declares it as a slope.
    """
    variables = column.to_frame(factor.expr)
    if is_categorical(column) or column.nunique() == 2:
        return EvaluatedFactor(name=str(factor), variables=variables.astype("category"))
    return EvaluatedFactor(
        name=str(factor),
        variables=variables,
        slope_columns=variables.to_numpy(float),
        is_implicit_slope=not is_slope,
    )


def _evaluate_expression(
    formula: str, factor: Factor, table: Mapping[str, Any], n_samples: int
) -> _Expression:
    """Evaluate a factor that is Python code, such as ``log(size)``."""
    try:
        # A column may share its name with a function that the expression calls.
        function_names = {
            variable
            for variable in get_required_variables(factor.expr)
            if Variable.Role.CALLABLE in variable.roles
        }
        visible_names = [name for name in table if name not in function_names]
        recorder = _ColumnRecorder(
            {name: table[name] for name in visible_names}, n_samples
        )
        namespace = LayeredMapping(LayeredMapping(recorder, name="data"), TRANSFORMS)
        with np.errstate(all="ignore"):
            result = stateful_eval(factor.expr, namespace, None, None, None)
        values = _convert_result_to_table(result)
    except SampleError:
        raise
    except Exception as error:
        cause = f"{factor.expr} raises {type(error).__name__}: {error}"
        raise make_formula_error(formula, list(table), cause) from error

    if len(values) != n_samples:
        cause = f"{factor.expr} has {len(values)} value(s) for {n_samples} samples."
        raise make_formula_error(formula, list(table), cause)
    is_invalid = (values.isna() | values.isin([-np.inf, np.inf])).any(axis=1)
    if is_invalid.any():
        cause = f"formula: {factor.expr} gives NaN or infinity for "
        raise SampleError(cause, np.flatnonzero(is_invalid), ".")

    used_columns = pd.DataFrame(recorder.used_columns)
    return _Expression(
        factor=_build_expression_factor(factor.expr, values, used_columns),
        column_names=list(used_columns),
    )


def _convert_result_to_table(result: Any) -> pd.DataFrame:
    """Convert an expression's result to float columns, or to a categorical column."""
    if not isinstance(result, FactorValues):
        result = FactorValues(result)
    values = result.__wrapped__
    if not isinstance(values, dict | pd.DataFrame | pd.Series | pd.Categorical):
        values = np.atleast_1d(values)
    table = pd.DataFrame(values).reset_index(drop=True)

    metadata = result.__formulaic_metadata__
    if metadata.kind is Factor.Kind.CATEGORICAL and metadata.encoder is not None:
        # Custom contrasts, as in C(dose, [[-1], [0], [1]]), may span fewer dimensions.
        contrasts = metadata.encoder(
            result,
            reduced_rank=True,
            drop_rows=[],
            encoder_state={},
            model_spec=ModelSpec(formula=[], output="pandas"),
        )
        if contrasts.shape[1] >= table.iloc[:, 0].nunique() - 1:
            return table.astype("category")
        return pd.DataFrame(np.asarray(contrasts, dtype=float))

    is_numeric = table.dtypes.map(is_numeric_dtype).all()
    is_binary = table.shape[1] == 1 and table.iloc[:, 0].nunique() == 2
    return table.astype(float if is_numeric and not is_binary else "category")


def _build_expression_factor(
    name: str, values: pd.DataFrame, used_columns: pd.DataFrame
) -> EvaluatedFactor:
    """Build the factor of an expression, labelled by its column if it has only one."""
    has_one_column = used_columns.shape[1] == 1
    if is_categorical(values.iloc[:, 0]):
        is_recoding = has_one_column and np.array_equal(
            factorize_levels(values), factorize_levels(used_columns)
        )
        if is_recoding:
            return EvaluatedFactor(name=name, variables=used_columns.astype("category"))
        return EvaluatedFactor(name=name, variables=values.iloc[:, 0].to_frame(name))

    if has_one_column and not is_categorical(used_columns.iloc[:, 0]):
        variables = used_columns
    elif values.shape[1] == 1:
        variables = values.iloc[:, 0].to_frame(name)
    else:
        variables = values.add_prefix(f"{name} ")
    slope_columns = values.to_numpy(float)
    return EvaluatedFactor(name=name, variables=variables, slope_columns=slope_columns)
