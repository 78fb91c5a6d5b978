"""Protobuf events."""
