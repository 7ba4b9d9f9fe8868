"""The read and follow-up questions, asked one at a time."""
