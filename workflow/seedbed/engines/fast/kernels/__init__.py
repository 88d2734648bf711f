"""The fast engine's compiled loops. Each matrix has a column for each sample, and the caller provides the outputs.

None uses fast-math, and long sums go through BLAS. So the bits do not depend on how the compiler arranged a loop.
"""
