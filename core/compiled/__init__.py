"""What the kernels are built with: the compiler's options and cache, state, and vector arithmetic.

Only this package reaches into Numba's internals.
"""
