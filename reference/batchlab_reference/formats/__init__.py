"""Readers for the files that serving work produces."""
