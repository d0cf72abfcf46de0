"""Scoring learners without Kafka: `awoe evaluate`, and the paper's study in `awoe reproduce`."""
