"""The fast engine's compiled loops. Each matrix has a column for each sample, and the caller provides the outputs.

Importing a module compiles its kernels, so those that only some algorithms need have modules of their own.

Some are generators, which pause for each step. To go on with one costs a tenth of a call, since Numba has unpacked its
arrays already. Numba never frees the arrays of one that is left unfinished, so a run may leave only its last ones so.
A generator must call other kernels by address or through their modules, or loading it compiles those again.

None lets the compiler reorder a sum, and long sums go through `products` or BLAS.
So the bits are the same whether a kernel was just compiled or came from the cache.
"""
