"""This package holds the worker and the other commands. It is private to `awoe`."""

__version__ = "0.1.0"
