"""This package wraps Kafka's clients, its topics and the embedded broker."""
