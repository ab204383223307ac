"""Estimators and transformers."""
