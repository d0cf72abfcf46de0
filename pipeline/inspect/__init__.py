"""This is what `awoe inspect` shows of a model."""
