"""How well a model fits images or a data set."""
