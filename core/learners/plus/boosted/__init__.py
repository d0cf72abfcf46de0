"""These gradient-boosted trees are refitted a few at a time."""
