"""Figures of classifier scores and of permutation tests."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import gaussian_kde
from sklearn.decomposition import PCA

from geomstats_msvm._typing import Array
from geomstats_msvm.design.study_design import StudyDesign
from geomstats_msvm.inference.corrections import format_p_value
from geomstats_msvm.inference.direction import DirectionTestResult
from geomstats_msvm.inference.edges import EdgeTestResult
from geomstats_msvm.inference.factors import FactorTestResult
from geomstats_msvm.inference.mean import MeanTestResult
from geomstats_msvm.inference.models import expand_binary_scores
from geomstats_msvm.inference.performance import Performance
from geomstats_msvm.inference.roc import RocCurve
from geomstats_msvm.inference.scores import (
    compute_score_contrast,
    cross_validate_models,
    get_pair_columns,
    out_of_fold_scores,
)
from geomstats_msvm.visualization._decorations import add_legend
from geomstats_msvm.visualization._style import (
    get_class_colour,
    get_or_create_axes,
    shrink_axes_to_fit_labels,
)

_GOLDEN_RATIO = (1 + 5**0.5) / 2
# Five markers and seven colours distinguish 35 classes.
_CLASS_MARKERS = "os^Dv"
_CURVE_STYLES = ("-", "--", "-.")
# Narrower axes get smaller and shorter labels. The width is in inches.
_MIN_WIDE_AXES_WIDTH = 3
# A class whose range of scores is below this fraction of the overall range gets no
# density estimate, which would be singular or too narrow to see.
_MIN_RELATIVE_SCORE_RANGE = 1e-3


def plot_scores(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    cv: Any = 5,
    groups: ArrayLike | None = None,
    classes: tuple[Any, Any] | None = None,
    unit: str | None = None,
    covariates: Any = None,
    subjects: ArrayLike | None = None,
    ax: Any = None,
    **options: Any,
) -> list[Any]:
    """Plot the out-of-fold scores of each class.

    For a pair of classes, each class has a row, with a dot for each sample below a
    kernel density estimate. The dashed line is the decision boundary. For more classes,
    the figure is a scatter plot of the first two principal components of the class
    scores, which for three classes loses no information.

    Parameters
    ----------
    model : estimator or Performance
        A classifier, which is cloned and fitted on each fold. Alternatively, the result
        of :func:`~geomstats_msvm.estimate_performance`, without ``X`` and ``y``.
    X, y, groups, covariates, subjects : array-like, optional
        As for :func:`~geomstats_msvm.out_of_fold_scores`.
    cv : int, splitter or None, default=5
        The cross-validation folds. None plots the training scores, which in high
        dimensions separate the classes even for pure noise.
    classes : pair of labels, optional
        Plot the second class's score minus the first's, for the samples of every class.
    unit : str, optional
        The unit of distance in the space, such as ``"mm"``, for the axis label of a
        pair of classes.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is created.
    **options
        Passed to :func:`~geomstats_msvm.out_of_fold_scores`.

    Returns
    -------
    dots : list of matplotlib.collections.PathCollection
        One collection for each class, in sorted order.

    Examples
    --------
    >>> from geomstats_msvm import TangentDWD, make_gaussian_classes
    >>> X, y = make_gaussian_classes((10, 15), 500, gap=0.4, random_state=0)
    >>> plot_scores(TangentDWD(), X, y)[0].axes.get_xlabel()
    'Out-of-fold score'
    """
    score_type = "Out-of-fold"
    if isinstance(model, Performance):
        design = StudyDesign(model.scores, model.y)
        class_scores = expand_binary_scores(model.scores)
        scores = compute_score_contrast(class_scores, get_pair_columns(classes, design))
    elif cv is None:
        score_type = "Training"
        design = StudyDesign(
            X, y, groups=groups, subjects=subjects, covariates=covariates
        )
        class_scores = _compute_training_scores(model, design)
        scores = compute_score_contrast(class_scores, get_pair_columns(classes, design))
    else:
        design = StudyDesign(
            X, y, groups=groups, subjects=subjects, covariates=covariates
        )
        scores = out_of_fold_scores(
            model,
            X,
            y,
            cv=cv,
            groups=groups,
            classes=classes,
            covariates=covariates,
            subjects=subjects,
            **options,
        )

    if ax is None:
        height = 1 + 0.9 * len(design.classes) if scores.ndim == 1 else 5
        ax = get_or_create_axes(None, figsize=(6, height))
    return draw_scores(
        ax,
        scores,
        class_indices=design.class_indices,
        class_names=[str(class_label) for class_label in design.classes.tolist()],
        score_type=score_type,
        unit=unit,
    )


def draw_scores(
    ax: Any,
    scores: Array,
    *,
    class_indices: Array,
    class_names: list[str],
    score_type: str = "Out-of-fold",
    unit: str | None = None,
) -> list[Any]:
    """Draw the figure of `plot_scores`, with the classes in the order of their names.

    `scores` has shape [n_samples] or [n_samples, n_classes].
    """
    class_counts = np.bincount(class_indices, minlength=len(class_names))
    names_with_counts = [
        f"{class_name} (n = {class_count})"
        for class_name, class_count in zip(class_names, class_counts, strict=True)
    ]
    if scores.ndim == 1:
        dots = _draw_score_rows(ax, scores, class_indices, names_with_counts)
        unit_suffix = f" ({unit})" if unit else ""
        ax.set_xlabel(f"{score_type} score{unit_suffix}", parse_math=False)
        ax.locator_params("x", nbins=5)
    else:
        legend_labels = names_with_counts if _is_wide(ax) else class_names
        points = _project_class_scores(scores)
        dots = draw_class_scatter(ax, points, class_indices, legend_labels)
        ax.set(xticks=[], yticks=[])
        ax.set_xlabel(f"{score_type} scores, axis 1")
        ax.set_ylabel(f"{score_type} scores, axis 2")
    shrink_axes_to_fit_labels(ax)
    return dots


def plot_permutation_null(result: Any, *, ax: Any = None) -> Any:
    """Plot a permutation test's null distribution, and mark the observed statistic.

    Parameters
    ----------
    result : MeanTestResult, DirectionTestResult, FactorTestResult or EdgeTestResult
        For a test of each factor or edge, the figure shows the maximum statistic.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    bars : matplotlib.container.BarContainer
        The histogram.

    Examples
    --------
    >>> from geomstats_msvm import factor_permutation_test, make_gaussian_classes
    >>> X, y = make_gaussian_classes((10, 15), 50, gap=1.0, random_state=0)
    >>> bars = plot_permutation_null(factor_permutation_test(None, X, y))
    >>> int(bars.datavalues.sum())
    999
    """
    statistic_name = _get_statistic_name(result)
    null_statistics = result.null_distribution
    bin_edges = _compute_bin_edges(null_statistics, result.statistic)

    ax = get_or_create_axes(ax, figsize=(6, 3))
    is_wide = _is_wide(ax)
    _, _, bars = ax.hist(null_statistics, bin_edges, color="0.65", label="By chance")
    p_value_text = format_p_value(result)
    ax.axvline(
        result.statistic,
        ymax=0.72,
        label=f"Observed, {p_value_text}" if is_wide else p_value_text,
        color=get_class_colour(1),
        linewidth=2,
    )
    ax.set(xlabel=statistic_name, ylabel="Resamples")
    if not is_wide:
        ax.locator_params(nbins=3)
    # The legend lies above the tallest bar and the line.
    ax.set_ylim(0, 1.45 * bars.datavalues.max())
    font_size = "medium" if is_wide else "x-small"
    ax.legend(loc="upper center", fontsize=font_size, handlelength=1, frameon=False)
    shrink_axes_to_fit_labels(ax)
    return bars


def draw_roc_curves(ax: Any, curves: dict[int, RocCurve], labels: list[str]) -> None:
    """Draw ROC curves, given by class index. A single one gets its confidence band."""
    lines = []
    for class_index, curve in curves.items():
        colour = get_class_colour(class_index)
        line_style = _CURVE_STYLES[class_index % len(_CURVE_STYLES)]
        # Every curve starts at the origin, even if it then rises vertically.
        (line,) = ax.plot(
            np.append(0, curve.false_positive_rates),
            np.append(0, curve.sensitivities),
            color=colour,
            linestyle=line_style if len(curves) > 1 else "-",
        )
        lines.append(line)
        if len(curves) == 1:
            ax.fill_between(
                curve.false_positive_rates,
                curve.low,
                curve.high,
                color=colour,
                alpha=0.2,
                linewidth=0,
            )
    ax.plot([0, 1], [0, 1], color="0.5", linestyle="--", linewidth=0.8)
    ax.set(xlim=(-0.02, 1), ylim=(0, 1.02), xlabel="1 − specificity")
    ax.set_ylabel("Sensitivity")
    add_legend(ax, lines, labels, loc="lower right", fontsize="small")


def draw_class_scatter(
    ax: Any, points: Array, class_indices: Array, class_names: list[str]
) -> list[Any]:
    """Draw `points`, shape=[n_samples, 2], by class, with a legend above them."""
    dots = []
    for class_index in range(len(class_names)):
        x, y = points[class_indices == class_index].T
        class_dots = ax.scatter(
            x,
            y,
            s=16,
            alpha=0.8,
            color=get_class_colour(class_index),
            marker=_CLASS_MARKERS[class_index % len(_CLASS_MARKERS)],
            linewidths=0,
        )
        dots.append(class_dots)
    is_wide = _is_wide(ax)
    legend = add_legend(
        ax,
        dots,
        class_names,
        fontsize="small" if is_wide else "xx-small",
        ncols=3 if is_wide else 2,
        loc="upper center",
        borderaxespad=0.1,
        handlelength=1,
        handletextpad=0.1,
        columnspacing=0.5,
    )
    # Raise the upper limit, so that the legend covers no sample.
    legend_height = legend.get_window_extent().height
    legend_fraction = min(1.25 * legend_height / ax.bbox.height, 0.6)
    bottom, top = ax.get_ylim()
    ax.set_ylim(bottom, bottom + (top - bottom) / (1 - legend_fraction))
    return dots


def _is_wide(ax: Any) -> bool:
    return ax.bbox.width / ax.figure.dpi > _MIN_WIDE_AXES_WIDTH


def _compute_training_scores(model: Any, design: StudyDesign) -> Array:
    """Fit a clone on all samples; return its scores, shape=[n_samples, n_classes]."""
    single_fold = (design.sample_order, design.sample_order)
    result = cross_validate_models(
        model, design, [single_fold], n_jobs=None, verbose=False
    )
    # The first two axes index the models and the repeats, and both have length 1.
    return result.scores[0, 0]


def _project_class_scores(class_scores: Array) -> Array:
    """Project scores, shape=[n_samples, n_classes], on two principal components.

    The projection ignores the labels, since a supervised one would separate even noise.
    """
    centred_scores = class_scores - class_scores.mean(axis=1, keepdims=True)
    has_variance = np.ptp(centred_scores, axis=0).any()
    if not has_variance:
        return centred_scores[:, :2]
    return PCA(n_components=2).fit_transform(centred_scores)


def _draw_score_rows(
    ax: Any, scores: Array, class_indices: Array, row_labels: list[str]
) -> list[Any]:
    """Draw a row of jittered dots and a density estimate for each class."""
    font_size = "medium" if _is_wide(ax) else "x-small"
    dots = []
    for row, row_label in enumerate(row_labels):
        row_scores = np.sort(scores[class_indices == row])
        colour = get_class_colour(row)
        # Multiples of the golden ratio, modulo 1, are an even jitter without a seed.
        jitter = np.arange(len(row_scores)) * _GOLDEN_RATIO % 1
        dot_heights = row - 0.05 - 0.2 * jitter
        row_dots = ax.scatter(row_scores, dot_heights, s=14, color=colour, linewidths=0)
        dots.append(row_dots)
        if np.ptp(row_scores) > _MIN_RELATIVE_SCORE_RANGE * np.ptp(scores):
            _draw_density(ax, row_scores, baseline=row, colour=colour)
        ax.text(
            0.02,
            row + 0.47,
            row_label,
            transform=ax.get_yaxis_transform(),
            fontsize=font_size,
            bbox={"facecolor": "white", "linewidth": 0, "pad": 0.5},
            clip_on=True,
            parse_math=False,
        )
    ax.axvline(0, color="0.3", linestyle="--", linewidth=1)
    ax.set(yticks=[], ylim=(-0.35, len(row_labels) - 0.25))
    return dots


def _draw_density(ax: Any, scores: Array, *, baseline: float, colour: str) -> None:
    """Fill a Gaussian kernel density estimate, scaled to a fixed height."""
    kde = gaussian_kde(scores)
    tail_length = 3 * np.sqrt(kde.covariance.item())
    score_grid = np.linspace(
        scores.min() - tail_length, scores.max() + tail_length, 200
    )
    densities = kde(score_grid)
    heights = baseline + 0.42 * densities / densities.max()
    ax.fill_between(
        score_grid, baseline, heights, color=colour, alpha=0.35, linewidth=0
    )


def _get_statistic_name(result: Any) -> str:
    if isinstance(result, DirectionTestResult):
        return "Held-out gap (SE)" if result.kind == "held-out" else "Training gap"
    if isinstance(result, MeanTestResult):
        return "Combined evidence"
    if isinstance(result, FactorTestResult | EdgeTestResult):
        return "Largest statistic"
    raise ValueError(
        "result must come from mean_test, direction_permutation_test, "
        "factor_permutation_test or edge_permutation_test; got "
        f"{type(result).__name__}."
    )


def _compute_bin_edges(null_statistics: Array, observed_statistic: float) -> Array:
    """Compute up to √n bins, each at least a hundredth as wide as the plotted range."""
    plotted_range = np.ptp(np.append(null_statistics, observed_statistic))
    # The padding keeps the bar visible if all the null statistics are equal.
    padding = max(plotted_range / 100, 1e-4 * abs(observed_statistic)) or 0.5
    lower_edge = null_statistics.min() - padding
    upper_edge = null_statistics.max() + padding
    n_visible_bins = 100 * (upper_edge - lower_edge) / (plotted_range + 2 * padding)
    n_bins = int(np.clip(n_visible_bins, 1, len(null_statistics) ** 0.5))
    return np.linspace(lower_edge, upper_edge, n_bins + 1)
