"""The one HTTP server, which answers for `awoe serve` and for a worker's health and metrics."""
