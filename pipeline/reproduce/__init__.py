"""`awoe reproduce` runs the paper's experiments, and writes a report."""
