"""Avro events, bare or framed."""
