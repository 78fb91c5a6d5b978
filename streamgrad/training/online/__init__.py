"""Learning one event at a time, as a pipeline does."""
