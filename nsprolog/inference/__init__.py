"""From a question to its results: the one path that every entry point takes."""
