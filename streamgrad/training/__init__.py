"""Fitting a model with no pipeline."""
