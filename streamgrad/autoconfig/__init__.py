"""Infers a config from a sample of events."""
