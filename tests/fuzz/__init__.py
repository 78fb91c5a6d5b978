"""Coverage-guided fuzzing of the decoders: `python -m tests.fuzz FOLDER --seconds N`."""
