"""Readers of landmark files."""
