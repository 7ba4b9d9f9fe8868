"""Deterministic models of an inference server."""
