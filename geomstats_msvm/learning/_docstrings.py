"""The docstring sections that the seven classifiers share."""

import inspect
from collections.abc import Callable

_DESCRIPTIONS = {
    "space": """Manifold, optional
    A geomstats manifold with a metric. None means Euclidean space. The class
    ``MRepSpace`` or ``SRepSpace`` itself takes its scale from the training data.""",
    "C": """float, "auto" or "scale", default="auto"
    The weight of the loss, as in scikit-learn's ``SVC``. "scale" is 10 over the
    Fréchet variance of the training data. "auto" selects among multiples of that
    by leave-one-out cross-validation.""",
    "multi_class": """"auto", "ovo" or "joint", default="auto"
    With more than two classes, "ovo" (one-vs-one) fits each pair separately, which is
    more accurate, and "joint" fits one score or control point for each class. "auto"
    is "ovo" with `debias`, and "joint" without.""",
    "strays": """"auto" or bool
    Whether to exclude strays, with a `StrayWarning`. A stray is an isolated outlier of
    its class; a cluster of outliers is kept. "auto" follows `debias`.""",
    "select_factors": """"auto", int or bool, default="auto"
    How many factors (atoms, voxels, landmarks or columns) to use: those that differ
    most between the classes. True keeps them all, unless inner cross-validation shows
    that fewer are clearly better. False keeps them all. "auto" follows `debias`.""",
    "selected_factors_": """ndarray of int
    The factors that the classifier uses. Its geodesic changes no others.""",
    "margin": """float, "auto" or "scale", default="auto"
    The unit of margins, a squared distance. "scale" is the mean squared distance
    between class means. "auto" lowers that until the control points lie about as
    far apart as the class means, and halves it if one still moves outside its
    class.""",
    "shrinkage": """float, default=1.0
    The weight of the penalty on each control point's distance from its class mean. At
    0 the points can diverge from the data on a sphere; the fit then stops and
    warns.""",
    "power": """float, default=1.0
    The power of the inverse margins in the loss. Large powers approach the SVM.""",
    "class_weight": """"balanced", dict or None, default="balanced"
    Weights by label. "balanced" gives every class the same total weight.""",
    "debias": """bool, default=True
    Whether to correct the high-dimensional bias against small or high-variance
    classes. It also decides "auto" for ``strays``, ``select_factors`` and
    ``multi_class``, so that False, with ``class_weight=None``, gives the method as
    published.""",
    "balance_factors": """bool, default=False
    Whether to weight each component of a product (each position, radius and spoke
    of an m-rep; each voxel) to variance 1 in the training data. Distances and
    scores are then in those units.""",
    "tol": """float or "auto", default="auto"
    The solver stops at a step this small, relative to the distance between the
    control points. "auto" is 1e-5, or 1e-3 for each pair under one-vs-one.""",
    "max_iter": """int, default=200
    The maximum number of evaluations of the logs for one margin. Reaching it emits a
    ``ConvergenceWarning``.""",
    "verbose": """bool, default=False
    Whether to show a progress bar while fitting.""",
    "classes_": """ndarray, shape=[n_classes]
    The labels, sorted.""",
    "space_": """Manifold or None
    The space, completed from the training data if a class was given.""",
    "control_points_": """ndarray, shape=[n_classes, *space.shape]
    One point of the space for each class. Under one-vs-one, the mean of that class's
    `pair_control_points_`.""",
    "pair_control_points_": """ndarray, shape=[n_pairs, 2, *space.shape]
    Under one-vs-one only, the control points that decide between each pair of classes,
    in the order of ``itertools.combinations(classes_, 2)``.""",
    "base_point_": """ndarray, shape=[*space.shape]
    The base point of the tangent space: the mean of the training data without
    strays.""",
    "sample_weight_": """ndarray, shape=[n_samples]
    The weight that each training sample had in the fit. Duplicates within a class
    count as one sample with their summed weight, and a stray has weight 0.""",
    "strays_": """ndarray of int
    The indices of the training samples that were excluded as strays, that is, as
    isolated outliers.""",
    "C_": """float
    The value of C that was used.""",
    "margin_": """float, or ndarray of shape=[n_pairs] under one-vs-one
    The margin that was used.""",
    "objective_": """float
    The objective at the solution, summed over any pairs; for the iterated methods,
    that of the last linear fit.""",
    "n_iter_": """int
    The number of evaluations of the logs or, for the tangent methods, of Newton steps;
    under one-vs-one, the maximum over the pairs.""",
    "offsets_": """ndarray, shape=[n_classes], or shape=[n_pairs, 2] under one-vs-one
    The constant added to each class's score. That score is minus the squared distance
    to the control point or, for the tangent methods, a linear function.""",
    "factor_weights_": """ndarray, shape=[n_components]
    With `balance_factors`, the weight of each component, in the order of a point's
    entries. An m-rep has four components in each atom.""",
}

_SECTIONS_TEMPLATE = """Parameters
----------
{parameters}

Attributes
----------
{attributes}

References
----------
Sen (2008). Classification on Manifolds. PhD thesis, University of North Carolina at
Chapel Hill.

Examples
--------
>>> from geomstats.geometry.hypersphere import Hypersphere
>>> X = [[1, 0, 0], [0.8, 0.6, 0], [0, 0, 1], [0, 0.6, 0.8]]
>>> model = {name}(Hypersphere(2)).fit(X, ["low", "low", "high", "high"])
>>> model.predict([[0.6, 0.8, 0], [0.28, 0, 0.96]]).tolist()
['low', 'high']"""

_LEADING_ATTRIBUTES = ["classes_", "space_"]
_TRAILING_ATTRIBUTES = [
    "offsets_",
    "sample_weight_",
    "strays_",
    "selected_factors_",
    "factor_weights_",
]


def complete_docstring[Classifier: type](
    specific_attributes: list[str],
) -> Callable[[Classifier], Classifier]:
    """Return a class decorator that appends the shared sections to a docstring.

    The parameters come from the class's signature. The attributes are those of every
    classifier, and `specific_attributes`.
    """
    attributes = _LEADING_ATTRIBUTES + specific_attributes + _TRAILING_ATTRIBUTES

    def append_sections(classifier: Classifier) -> Classifier:
        parameters = list(inspect.signature(classifier).parameters)
        sections = _SECTIONS_TEMPLATE.format(
            name=classifier.__name__,
            parameters=_format_entries(parameters),
            attributes=_format_entries(attributes),
        )
        summary = inspect.cleandoc(classifier.__doc__ or "")
        classifier.__doc__ = f"{summary}\n\n{sections}\n"
        return classifier

    return append_sections


def _format_entries(names: list[str]) -> str:
    return "\n".join(f"{name} : {_DESCRIPTIONS[name]}" for name in names)
