"""Bytes, files and tables in; cells out."""
