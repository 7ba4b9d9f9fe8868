"""Sweeps and probe results that a candidate hands in, and whether they can be believed."""
