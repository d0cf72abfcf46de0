"""A model gives names to an engine's columns and classes. This package also stores and caches models."""
