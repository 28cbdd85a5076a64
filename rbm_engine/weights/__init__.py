"""An RBM's weights and biases, from the files that other programs save."""
