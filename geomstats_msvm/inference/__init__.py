"""Tests, stability and diagnostics, built on the estimators."""
