"""This package has the worker's metrics, and the logs of every command."""
