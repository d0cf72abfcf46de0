"""The worker's metrics, and the logs of every command."""
