"""This package pauses, restores and resets a group, and keeps its checkpoints."""
