"""What reads topics."""
