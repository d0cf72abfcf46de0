"""The worker and what surrounds it. Private to `awoe`."""

__version__ = "0.1.0"
