"""What a value means, whatever format it came from."""
