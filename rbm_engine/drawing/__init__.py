"""Pictures of weights, images and training, each as the bytes of a PNG."""
