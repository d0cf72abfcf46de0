"""Each command has a file, which reads its options and calls the code that does the work."""
