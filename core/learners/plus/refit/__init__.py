"""Gradient-boosted trees that are fitted afresh, now and then, to a long window of labelled rows."""
