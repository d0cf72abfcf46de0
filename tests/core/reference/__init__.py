"""Slow, plain versions of the kernels: an object for each node, lists for windows."""
