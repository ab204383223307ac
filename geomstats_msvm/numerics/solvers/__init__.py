"""Losses and solvers of the SVM and distance-weighted discrimination (DWD).

The modules build on each other in this order:

- `losses` defines the hinge loss and the DWD loss of a margin.
- `margins` defines the linear map from coefficients to margins.
- `convex` minimises a quadratic penalty plus a loss of those margins.
- `hyperplanes` uses it to fit a linear classifier in Euclidean space.
- `iterated` and `intrinsic` use these to fit control points on a manifold. Their
  input and output are in `problem`.

A solver never warns. It returns a record, from which the estimator warns.
"""
