"""The terms of a formula, each with the columns that its test adjusts for."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from geomstats_msvm._typing import Array
from geomstats_msvm.design.covariates import standardise_columns
from geomstats_msvm.design.term import factorize_rows


class FormulaTerm(NamedTuple):
    """The variables of one term, and its columns of the design matrix."""

    variables: pd.DataFrame
    columns: Array
    #: What identifies each of its factors. By default, the variables' names do.
    factor_keys: frozenset | None = None

    def contains(self, other: FormulaTerm) -> bool:
        """Return whether this term has all the factors of `other`, and more."""
        other_keys = other.factor_keys or frozenset(other.variables)
        return other_keys < (self.factor_keys or frozenset(self.variables))


@dataclass(frozen=True, eq=False)
class Effect:
    """One term of a formula, independent of the samples' groups and subjects.

    Attributes
    ----------
    name : str
    variables : pandas.DataFrame
        The term's variables. Categorical ones have pandas' categorical dtype.
    columns : ndarray, shape=[n_samples, n_columns]
        The term's columns of the design matrix.
    nuisance_columns : ndarray, shape=[n_samples, n_nuisance_columns]
        The columns of the other terms that do not contain this one.
    full_model_columns : ndarray, shape=[n_samples, n_model_columns]
        The columns of all the terms.
    is_random : bool
        Whether the levels are sampling units, whose pairs are of no interest.
    """

    name: str
    variables: pd.DataFrame
    columns: Array
    nuisance_columns: Array
    full_model_columns: Array
    is_random: bool = False

    @property
    def is_categorical(self) -> bool:
        """Whether all the variables are categorical."""
        return self.variables.select_dtypes(exclude="category").empty

    @property
    def has_classes(self) -> bool:
        """Whether the term is a single, fixed categorical variable."""
        is_single_variable = self.variables.shape[1] == 1
        return self.is_categorical and is_single_variable and not self.is_random


def build_effects(terms: dict[str, FormulaTerm]) -> list[Effect]:
    """Build each term's effect, adjusted as for sums of squares of type II."""
    full_model_columns = np.hstack([term.columns for term in terms.values()])
    effects = []
    for name, term in terms.items():
        nuisance_columns = [np.empty((len(full_model_columns), 0))]
        for other_name, other_term in terms.items():
            if other_name != name and not other_term.contains(term):
                nuisance_columns.append(other_term.columns)
        effect = Effect(
            name=name,
            variables=term.variables,
            columns=term.columns,
            nuisance_columns=np.hstack(nuisance_columns),
            full_model_columns=full_model_columns,
        )
        effects.append(effect)
    return effects


def build_interaction_columns(variables: pd.DataFrame) -> Array:
    """Build the design columns of one variable, or of the interaction of several."""
    n_samples = len(variables)
    interaction_columns = np.ones((n_samples, 1))
    for _, variable in variables.items():
        dummy_table = pd.get_dummies(variable.to_frame(), drop_first=True)
        variable_columns = standardise_columns(dummy_table.to_numpy(float))
        products = interaction_columns[..., None] * variable_columns[:, None]
        interaction_columns = products.reshape(n_samples, -1)
    return interaction_columns


def factorize_levels(variables: pd.DataFrame) -> Array:
    """Return a level index for each sample, equal where all the variables are equal."""
    # The constant column covers a table without variables.
    index_columns = [np.zeros(len(variables), dtype=int)]
    for _, variable in variables.items():
        value_indices, _ = pd.factorize(variable)
        index_columns.append(value_indices)
    return factorize_rows(np.column_stack(index_columns))
