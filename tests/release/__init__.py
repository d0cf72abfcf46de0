"""What the releases stored: format 1 is commit 0f5e408's, and format 2 is 1df8da6's.

All of it must open whole, and then runs under today's rules. If a test fails, mend the code or add a
migration: the fixtures never change.
"""
