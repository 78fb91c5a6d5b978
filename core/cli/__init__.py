"""The streamgrad command."""
