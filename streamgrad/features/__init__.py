"""The one definition of how a value becomes a feature."""
