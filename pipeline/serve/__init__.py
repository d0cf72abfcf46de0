"""`awoe serve` answers from a model file's models, or from copies of a running group's."""
