"""A task says what a label is, what a model's outputs are, and how they are scored and published."""
