"""JSON events."""
