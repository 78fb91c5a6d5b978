"""A seeded fault simulation of the real worker, reducer, server and rollback logic."""
