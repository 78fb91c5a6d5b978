"""Delimited text, with its dialects and local spellings."""
