"""This package scores learners on a source, without Kafka."""
