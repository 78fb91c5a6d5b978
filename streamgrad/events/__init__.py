"""Cells, the one shape that all events are decoded into, and streams of them."""
