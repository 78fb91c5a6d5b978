"""What the long-running services share."""
