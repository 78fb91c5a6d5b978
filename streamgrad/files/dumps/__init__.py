"""Files of Kafka messages."""
