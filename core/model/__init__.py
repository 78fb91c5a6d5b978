"""The weights: how they learn, merge and are stored."""
