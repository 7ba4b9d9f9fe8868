"""The reference solution of the concurrency lab."""
