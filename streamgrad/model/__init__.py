"""A version of a model: its parameters, how they merge, and how they are stored."""
