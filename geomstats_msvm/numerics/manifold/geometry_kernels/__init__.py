"""Geometry kernels: a generic one that calls geomstats, and fast closed-form ones."""
