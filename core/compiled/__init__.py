"""Kernels are built with these: the compiler's options and cache, states, and vector arithmetic.

Only this package reaches into Numba's internals.
"""
