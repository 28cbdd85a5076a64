"""Routes that answer at once for a batch of images."""
