"""These options decide what is predicted. They are saved with the models."""
