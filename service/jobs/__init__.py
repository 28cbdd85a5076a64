"""Work that runs in a worker process and outlives a crash."""
