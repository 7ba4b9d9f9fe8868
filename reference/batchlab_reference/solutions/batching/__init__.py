"""The batching lab: `model` gives the expected values, and `scripts/` is a full submission."""
