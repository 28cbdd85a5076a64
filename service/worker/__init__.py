"""The process that runs jobs, and its supervisor."""
