"""What is stored: packed arrays, model files, and snapshots in the state topic."""
