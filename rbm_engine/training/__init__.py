"""Training: `run.train` is the way in, and `recipe.options.TrainingOptions` says what it can be asked."""
