"""The worker fetches, merges, processes and commits messages in a transactional loop."""
