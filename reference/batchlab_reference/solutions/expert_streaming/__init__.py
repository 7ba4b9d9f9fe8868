"""The reference solution of the expert-streaming lab."""
