"""The worker and what surrounds it. Private to `awoe`."""
