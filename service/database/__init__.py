"""Names and metadata, in SQLite or PostgreSQL."""
