"""This package stores packed arrays, model files, and snapshots in the state topic."""
