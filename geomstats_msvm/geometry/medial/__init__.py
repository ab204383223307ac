"""Medial models: their grids, poses, numbering and surfaces."""
