"""Terms of a formula that have no effect, beside others that have."""

import numpy as np
from calibration_runner import ALPHA, N_PERMUTATIONS, Table, make_error_rate

import geomstats_msvm as gm


def compute_interaction_p_value(noise, rng):
    cells = np.repeat(range(4), [5, 15, 12, 8])
    table = {"a": cells // 2, "b": cells % 2}
    X = noise(rng, 40) * np.where(cells == 0, 1.5, 1)[:, None]
    X += np.column_stack(list(table.values())) @ rng.normal(size=(2, X.shape[1]))
    anova = gm.manifold_anova(None, X, "a * b", table, N_PERMUTATIONS, random_state=rng)
    return anova["a:b"].p_value


def compute_slope_p_value(noise, rng):
    table = {"size": rng.uniform(0, 1, 30)}
    X = noise(rng, 30) * (1 + 2 * table["size"][:, None])
    anova = gm.manifold_anova(None, X, "size", table, N_PERMUTATIONS, random_state=rng)
    return anova["size"].p_value


def compute_trial_p_value(noise, rng):
    subjects, visits = np.divmod(np.arange(72), 3)
    is_attended = (rng.random(72) > 0.2) | (visits == 0)
    subjects, visits = subjects[is_attended], visits[is_attended]
    table = {"id": subjects, "visit": visits, "arm": subjects < 8}
    X = noise(rng, len(visits)) * (1 + table["arm"][:, None] / 2)
    X += 2 * noise(rng, 24)[subjects] + rng.normal(size=(3, X.shape[1]))[visits]
    anova = gm.manifold_anova(
        None, X, "arm * visit", table, N_PERMUTATIONS, subjects="id", random_state=rng
    )
    return anova["arm:visit"].p_value


def measure_term(compute_p_value, noise, rng):
    return {"term": compute_p_value(noise, rng) <= ALPHA}


TABLES = [
    Table(
        name="terms",
        title="False findings for slopes and interactions",
        description="""
The tested term of `manifold_anova` has no effect. One cell of the 2 × 2 design, and one
arm of the trial, has 1.5 times the standard deviation of the others. A cell has 200
studies.
""",
        measure=measure_term,
        quantities={"term": make_error_rate("The term is significant")},
        designs={
            "Unbalanced 2 × 2 interaction": compute_interaction_p_value,
            "Slope along which the standard deviation triples": compute_slope_p_value,
            "Arm × visit, with missed visits": compute_trial_p_value,
        },
        noises={
            "Exponential noise": ("exponential",),
            "Real noise, from hippocampi": ("hippocampi",),
        },
        n_studies=200,
    ),
]
