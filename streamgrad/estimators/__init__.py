"""Models that learn in Python, in the manner of scikit-learn and of River."""
