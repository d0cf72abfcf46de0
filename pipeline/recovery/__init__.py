"""This package brings a group's models back from Kafka, by loading a snapshot and replaying the input."""
