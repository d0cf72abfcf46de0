"""`awoe-plus`: several experts of different habits, and a stack that learns how far to trust each."""
