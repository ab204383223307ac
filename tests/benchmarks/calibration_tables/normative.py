"""False findings of `NormativeModel`, and its typicality, in new healthy subjects."""

from dataclasses import replace

import numpy as np
from calibration_runner import ALPHA, Quantity, Table, make_error_rate

import geomstats_msvm as gm

N_CONTROLS = 39
N_NEW_SUBJECTS = 18


def measure_healthy_subjects(design, noise, rng):
    design = replace(design, class_sizes=(N_CONTROLS, 0), std_ratio=1)
    study = design.simulate(noise, rng, n_new=N_NEW_SUBJECTS)
    model = gm.NormativeModel().fit(study.X, **study.arguments)
    result = model.compute_deviations(study.new.X, **study.new.arguments)
    is_healthy = study.new.y == 0
    rates = {
        "deviation": np.mean(result.p_values[is_healthy] <= ALPHA),
        "typicality": np.mean(result.typicalities[is_healthy] <= ALPHA),
    }
    if design.has_sites:
        # The samples of a new site are centred together, so all must be healthy.
        arguments = {"groups": study.new.arguments["groups"][is_healthy] + 3}
        if design.has_covariates:
            covariates = study.new.arguments["covariates"]
            arguments["covariates"] = {
                name: column[is_healthy] for name, column in covariates.items()
            }
        typicalities = model.score_samples(study.new.X[is_healthy], **arguments)
        rates["new_sites"] = np.mean(typicalities <= ALPHA)
    return rates


TABLES = [
    Table(
        name="normative",
        title="One subject against controls",
        description=f"`NormativeModel` is fitted to {N_CONTROLS} controls, and scores "
        f"{N_NEW_SUBJECTS} new healthy subjects, in each of 100 studies.",
        measure=measure_healthy_subjects,
        quantities={
            "deviation": make_error_rate("Any factor flagged"),
            "typicality": Quantity("Typicality at most 0.05", low=0.02, high=0.09),
            "new_sites": Quantity("The same, at new sites", low=0.02, high=0.09),
        },
        n_studies=100,
    ),
]
