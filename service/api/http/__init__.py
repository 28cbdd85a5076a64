"""What the routes share: guards, error documents, parsing and replies."""
