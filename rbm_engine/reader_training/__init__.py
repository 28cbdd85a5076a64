"""Teaching the line reader: its loss and optimiser, keyed fields, and a whole run of training."""
