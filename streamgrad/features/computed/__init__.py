"""Fields that are computed from others: expressions, and windows over earlier events."""
