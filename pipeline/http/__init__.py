"""One HTTP server answers for `awoe serve` and for a worker's health and metrics."""
