"""Training as a job."""
