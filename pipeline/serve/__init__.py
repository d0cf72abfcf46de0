"""The models that `awoe serve` answers from: a model file's, or copies of a running group's."""
