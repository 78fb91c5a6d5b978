"""Answering from a model, and keeping it current."""
