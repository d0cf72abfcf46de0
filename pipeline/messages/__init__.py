"""Decoding input messages and encoding output messages, a batch at a time."""
