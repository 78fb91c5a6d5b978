"""What is said of a model, as plain values and pictures."""
