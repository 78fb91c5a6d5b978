"""Prometheus's metrics, and the health probes."""
