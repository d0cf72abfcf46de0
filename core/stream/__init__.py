"""A stream decides which model takes each record, and when it learns. Begin with `stream.py`."""
