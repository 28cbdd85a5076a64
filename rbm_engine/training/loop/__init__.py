"""What every stage of training shares: the epoch loop, batches, optimisers, checkpoints and progress."""
