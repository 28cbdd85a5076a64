"""Whether the service is well, and how busy."""
