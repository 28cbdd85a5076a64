"""What every route shares: guards, error documents, parsing and replies."""
