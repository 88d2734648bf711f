"""The fast engine's compiled loops. Each matrix has a column for each sample, and the caller provides the outputs.

Importing a module compiles its kernels, so those that only some algorithms need have modules of their own.

None lets the compiler reorder a sum, and long sums go through `products` or BLAS.
So the bits are the same whether a kernel was just compiled or came from the cache.
"""
