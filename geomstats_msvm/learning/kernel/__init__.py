"""The parts of `KernelDiscriminant`.

`kernels` computes four kernel matrices. `ridge` regresses the class indicators on each
of them, or `low_rank` does for many samples. `scoring` calibrates each regression, and
`mixture` averages their probabilities.
"""
