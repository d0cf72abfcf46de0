"""This package turns input messages into output messages, with no I/O and no clock."""
