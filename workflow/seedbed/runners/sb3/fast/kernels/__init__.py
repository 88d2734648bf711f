"""The fast engine's compiled loops. Each matrix has a column for each sample, and the caller provides the outputs.

None lets the compiler reorder a sum, and long sums go through BLAS.
So the bits are the same whether a kernel was just compiled or came from the cache.
"""
