"""The training loop, checkpoints and tensor helpers that the neural models share."""
