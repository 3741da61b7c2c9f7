"""What comes from files and goes to people: text, tables, tensors and users' Python."""
