"""The worker: its transactional loop, recovery, and resetting a stopped group."""
