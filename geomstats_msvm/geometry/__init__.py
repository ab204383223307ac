"""Spaces of medial models, landmark shapes and tensor fields, and their geometry."""
