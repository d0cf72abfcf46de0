"""The command line: options in, one call out; a file per command."""
