"""One module a file format. Each gives plain arrays or a table, and knows nothing of what they mean."""
