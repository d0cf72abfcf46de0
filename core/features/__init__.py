"""Holds the row that a model works on, and derives inputs from it. Nothing here predicts."""
