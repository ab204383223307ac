"""Batched operations on a manifold: distances, tangent spaces, means and transport."""
