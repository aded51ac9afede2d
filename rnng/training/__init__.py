"""Training with Lightning: data, the module, checkpoints, and the run that joins them."""
