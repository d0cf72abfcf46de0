"""`awoe-plus` has several different experts, and learns how far to trust each."""
