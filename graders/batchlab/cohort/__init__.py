"""Grading many submissions: isolated, in parallel, and with nothing lost."""
