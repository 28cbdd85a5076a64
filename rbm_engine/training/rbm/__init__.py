"""Training RBMs without labels, and stacking them."""
