"""Terms, operators, and the reader and printer that turn them into and out of text."""
