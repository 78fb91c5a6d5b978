"""The join of decisions and outcomes."""
