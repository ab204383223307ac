"""The tables of a trend's report."""

import numpy as np
import pandas as pd

from geomstats_msvm.study.tables import (
    make_flagged_table,
    make_map_tables,
    make_term_table,
    split_estimate,
)
from geomstats_msvm.study.trend.results import TrendResults


def make_tables(study: TrendResults) -> dict[str, pd.DataFrame]:
    """Make every table that applies to the study, by name."""
    tables = {
        "variable": _make_variable_table(study),
        "flagged": make_flagged_table(study),
        "terms": make_term_table(study.anova),
        "levels": _make_level_table(study),
        **make_map_tables(study.setup.data_type, study.map),
        "scores": _make_score_table(study),
    }
    return {name: table for name, table in tables.items() if table is not None}


def _make_variable_table(study: TrendResults) -> pd.DataFrame:
    x = study.x
    columns = {
        "Samples": len(x),
        "Mean": x.mean(),
        "Standard deviation": x.std(),
        "Minimum": x.min(),
        "Maximum": x.max(),
    }
    return pd.DataFrame(columns, index=pd.Index([x.name], name="Variable"))


def _make_level_table(study: TrendResults) -> pd.DataFrame | None:
    """Tabulate the length of the slope at each level of ``by``."""
    if study.interaction is None or study.interaction.levels is None:
        return None
    levels = study.interaction.levels
    rates = [[np.nan] * 3 if line is None else line.rate for line in levels["line"]]
    columns = {
        "Samples": levels["n_samples"],
        **split_estimate(f"Distance per unit of {study.x.name}", np.transpose(rates)),
        "Corrected p": levels["p_value"],
    }
    return pd.DataFrame(columns)


def _make_score_table(study: TrendResults) -> pd.DataFrame:
    columns = {
        "Variable": study.x.to_numpy(),
        "Adjusted variable": study.held_out.adjusted_x,
        "Fold": study.held_out.folds,
        "Score": study.held_out.scores,
    }
    return pd.DataFrame(columns, index=study.setup.variables.names.rename("Sample"))
