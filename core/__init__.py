"""Online machine learning on Kafka."""
