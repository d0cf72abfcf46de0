"""Learners, detectors and scores: arrays in, arrays out. Private to `awoe`."""
