"""Speed beside the peers, measured in one run. docs/benchmarks.md has the method."""
