"""Generators of simulated data."""
