"""The figure of samples' scores along a continuous variable."""

from typing import Any

import numpy as np

from geomstats_msvm._typing import Array
from geomstats_msvm.visualization._style import get_class_colour
from geomstats_msvm.visualization.statistics import draw_class_scatter

_SUBJECT_LINE_COLOUR = "0.75"


def draw_trend_scores(
    ax: Any,
    *,
    x: Array,
    scores: Array,
    subjects: Array,
    level_indices: Array,
    level_names: list[str],
    x_label: str,
) -> None:
    """Draw each sample's score against `x`, and join the samples of each subject.

    With `level_names`, each sample has the colour of its entry in `level_indices`.
    """
    subject_indices, scan_counts = np.unique(subjects, return_counts=True)
    for subject in subject_indices[scan_counts > 1]:
        sample_indices = np.flatnonzero(subjects == subject)
        sample_indices = sample_indices[np.argsort(x[sample_indices])]
        ax.plot(
            x[sample_indices],
            scores[sample_indices],
            color=_SUBJECT_LINE_COLOUR,
            linewidth=0.7,
            zorder=0,
        )
    if level_names:
        draw_class_scatter(
            ax,
            points=np.column_stack([x, scores]),
            class_indices=level_indices,
            class_names=level_names,
        )
    else:
        ax.scatter(x, scores, s=16, alpha=0.8, color=get_class_colour(0), linewidths=0)
    ax.set_xlabel(x_label, parse_math=False)
    ax.set_ylabel("Held-out score along the trend")
