"""This package holds the learners, detectors and scores. It does no I/O, and is private to `awoe`."""
