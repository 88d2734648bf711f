"""`engine: fast`: the same algorithms behind SB3's classes, on compiled kernels."""
