"""The page at `/`, and the offline API docs."""
