"""Costs, verdicts and metrics."""
