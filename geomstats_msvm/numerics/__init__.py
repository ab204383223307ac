"""Numerical routines that do not depend on any estimator."""
