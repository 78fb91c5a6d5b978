"""The formats of messages: bytes to cells, and values to bytes."""
