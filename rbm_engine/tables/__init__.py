"""A table's file to its cells, and its cells to columns of known kinds."""
