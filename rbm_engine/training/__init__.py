"""Training: `run.train` is the way in, and `options.TrainingOptions` says what it can be asked."""
