"""The linear family: a weight for each feature."""
