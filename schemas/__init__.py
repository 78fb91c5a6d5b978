"""The Avro schemas of our records."""
