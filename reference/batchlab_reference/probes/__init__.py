"""Measurements of a device and of a server. Only the back ends import NumPy or torch."""
