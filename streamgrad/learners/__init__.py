"""Losses, and the families of models that learn by them."""
