"""The protocol's ports on real Kafka, and a local broker."""
