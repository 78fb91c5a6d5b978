"""The service that writes a prediction for each event of a topic."""
